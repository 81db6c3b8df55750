"""Finds the threads and child processes that a job left running."""

import concurrent.futures.thread
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import filterfalse, islice
from pathlib import Path

import psutil

from jobseal.storage.ledger import marks

DAEMONS = 100  # the most daemon threads that jobs may leave; more indicates a leak, not library helpers


class LeakDetector:
    """Threads and processes that existed at the start, or that a resource started, are not leaks.

    Daemon threads, such as a connection pool's or an error reporter's, are tolerated too, except after a job is
    cancelled or times out. At that point any of them may still be doing that job's work.
    """

    def __init__(self) -> None:
        self._clean_at: str | None = None
        self._daemons: set[threading.Thread] = set()
        self.after_abort = False
        self.reset_baseline()

    def reset_baseline(self) -> None:
        self._threads = set(threading.enumerate()) - self._daemons
        self._children = _children()

    @contextmanager
    def allowing_new(self) -> Iterator[None]:
        threads, children = set(threading.enumerate()), _children()
        try:
            yield
        finally:
            self._threads |= set(threading.enumerate()) - threads
            self._children |= _children() - children

    def find(self) -> list[str]:
        threads = set(threading.enumerate()) - self._threads
        self._daemons = {thread for thread in threads if thread.daemon}
        if not self.after_abort and len(self._daemons) <= DAEMONS:
            threads -= self._daemons
        self.after_abort = False
        found = [f"thread {thread.name}" for thread in islice(filterfalse(_harmless, threads), 3)]
        # Listing children reads every process on the machine. When a resource has children, every job would pay for
        # that, so skip it unless a process has started since.
        last = _last_pid() if self._children else None
        unchanged, self._clean_at = last is not None and last == self._clean_at, last
        for pid in () if unchanged else _children() - self._children:
            with suppress(psutil.Error, ChildProcessError):
                if os.waitpid(pid, os.WNOHANG)[0] == 0:  # a child that has ended is reaped here, and is not a leak
                    found.append(f"process {psutil.Process(pid).name()}")
        return found


def _harmless(thread: threading.Thread) -> bool:
    """Whether the thread is about to end, or is an idle pool thread such as `asyncio.to_thread` leaves."""
    if thread.name in ("fsspecIO", marks.THREAD):  # the artifact store's own, and the ledger's
        return True
    for _ in range(3):
        frame = sys._current_frames().get(thread.ident or 0)
        if frame is None or frame.f_code is concurrent.futures.thread._worker.__code__:
            return True
        with suppress(RuntimeError, AssertionError):  # a thread that C code started cannot be joined
            thread.join(0.01)
    return False


def _children() -> set[int]:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # one system call, in the usual case of none
    except ChildProcessError:
        return set()
    except AttributeError:  # macOS has no waitid before Python 3.13
        pass
    return {child.pid for child in psutil.Process().children()}


def _last_pid() -> str | None:
    try:
        return Path("/proc/sys/kernel/ns_last_pid").read_text()
    except OSError:
        return None
