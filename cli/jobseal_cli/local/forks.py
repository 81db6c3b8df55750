"""Services that are forks of this process, so that they have its app without importing anything.

Importing a script would run its submits again, and a notebook or a test's own app cannot be imported at all.
"""

import atexit
import gc
import os
import signal
import socket
import stat
import sys
import traceback
import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from jobseal.base.parentage import die_with_parent


class Fork:
    """Calls `main` in a new process, which keeps only the sockets in `keep`. It is used as a `Popen` is."""

    def __init__(self, main: Callable[[], object], keep: Collection[int]) -> None:
        self.returncode: int | None = None
        parent = os.getpid()
        # Until the child has its own handlers, a signal to it would run the caller's.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT])
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about forks with threads
                self.pid = os.fork()
            if self.pid == 0:
                _live(main, parent, keep)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self) -> int | None:
        return self._reap(0)

    def send_signal(self, number: int, /) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)

    def _reap(self, flags: int) -> int | None:
        if self.returncode is None:
            try:
                pid, status = os.waitpid(self.pid, flags)
            except ChildProcessError:  # the caller's own code has reaped it
                pid, status = self.pid, 0
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode


def _live(main: Callable[[], object], parent: int, keep: Collection[int]) -> NoReturn:
    status = 1
    try:
        os.setsid()
        die_with_parent(parent)
        _leave_the_caller(keep)
        main()
        status = 0
    except SystemExit as error:
        status = error.code if isinstance(error.code, int) else int(error.code is not None)
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        os._exit(status)


def _leave_the_caller(keep: Collection[int]) -> None:
    """Give up whatever would make this process act in the caller's name."""
    gc.freeze()  # or the caller's garbage would be finalised here too
    atexit._clear()  # noqa: SLF001
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    _disconnect({0, 1, 2, *keep})
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # The caller's streams may hold its unwritten text, or belong to Jupyter or pytest.
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout, sys.stderr = (os.fdopen(n, "w", 1, errors="backslashreplace", closefd=False) for n in (1, 2))


def _disconnect(keep: Collection[int]) -> None:
    """Two processes on one connection would read each other's replies.

    Each socket is swapped for one whose peer has hung up, which makes a client's pool connect afresh.
    """
    dead, peer = socket.socketpair()
    peer.close()
    with dead:
        for descriptor in [int(path.name) for path in Path("/dev/fd").iterdir()]:
            with suppress(OSError):  # the listing's own descriptor is closed by now
                if descriptor not in (dead.fileno(), *keep) and stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                    os.dup2(dead.fileno(), descriptor, inheritable=False)
