"""A slot's process tree: marking it, measuring it and killing it."""

import ctypes
import mmap
import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from jobseal.executor.commands import scratch
from jobseal.executor.commands.scratch import MARK

_PR_SET_CHILD_SUBREAPER = 36
_PF_FORKNOEXEC, _PF_KTHREAD = 0x40, 0x200000  # a process's flags: it has not run `exec`; it is the kernel's
_marks: list[mmap.mmap] = []  # kept for as long as the process lives


def mark_tree(slot: str) -> None:
    """Make this process's descendants findable in three ways, because a process can escape any one of them.

    They are found by process group, by ancestry (orphans are reparented to this process instead of init), and by a mark
    in their environment or, for a fork, in its memory map.
    """
    with suppress(PermissionError):
        os.setpgid(0, 0)
    os.environ[MARK] = slot
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        # Other processes can read only the environment that a program started with, which for a fork is the worker's.
        with suppress(AttributeError, OSError), os.fdopen(os.memfd_create(f"{MARK}={slot}"), "r+b") as mark:
            mark.truncate(1)
            _marks.append(mmap.mmap(mark.fileno(), 1))
    ignore_terminal()
    _allow_multiprocessing()
    _restore_sigterm_in_forks()


def ignore_terminal() -> None:
    """Outside the terminal's foreground group, a write to it or a read from it would stop the process."""
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)


def _allow_multiprocessing() -> None:
    """Celery's pool marks its processes as daemons, which may have no children lest those be orphaned."""
    this = multiprocessing.current_process()
    config = this._config  # type: ignore[attr-defined]
    config["daemon"] = False
    config["authkey"] = multiprocessing.process.AuthenticationString(bytes(this.authkey))  # type: ignore[attr-defined]


def ignore_signal(number: int, frame: object) -> None:
    """A signal handler. Unlike SIG_IGN, the programs that a tool starts do not inherit it."""


def _restore_sigterm_in_forks() -> None:
    """A busy slot ignores SIGTERM. Its forks must not, even if the signal arrives just as they are created."""

    def in_child() -> None:
        if signal.getsignal(signal.SIGTERM) is ignore_signal:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        unblock()

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])

    os.register_at_fork(
        before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]),
        after_in_parent=unblock,
        after_in_child=in_child,
    )


def kill_tree(pid: int) -> None:
    """Kill a live slot and its descendants. Call `sweep` once the slot is dead."""
    _signal_group(pid, signal.SIGSTOP)  # so that no new process starts between the listing and the kill
    descendants = _descendants(pid)
    _signal_group(pid, signal.SIGKILL)
    for process in descendants:
        with suppress(psutil.Error):
            process.kill()


def kill_descendants() -> None:
    """Call this just before a slot exits, because its descendants cannot be traced by ancestry afterwards."""
    for process in _descendants(os.getpid()):
        with suppress(psutil.Error):
            process.kill()


def sweep(pid: int, slot: str) -> bool:
    """Kill the processes that a dead slot left. Returns True if there were none; otherwise call it again."""
    _signal_group(pid, signal.SIGKILL)
    left = [process for process in map(_process, psutil.pids()) if process and _belongs(process, pid, slot)]
    for process in left:
        with suppress(psutil.Error):
            process.kill()
    if not left:
        scratch.clear(slot)
    return not left


def tree_memory(pid: int) -> int:
    """Resident bytes. Pages that forked children share are counted once, where the system can tell."""
    descendants, total = _descendants(pid), 0
    for process in filter(None, [_process(pid), *descendants]):
        with suppress(psutil.Error):
            usage = process.memory_full_info() if descendants else process.memory_info()
            total += getattr(usage, "pss", usage.rss)
    return total


def describe_exit(code: int | None) -> str:
    if code is None:
        return "died"
    if code >= 0:
        return f"exited with status {code}"
    hint = ", perhaps for want of memory" if code == -signal.SIGKILL else ""
    name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
    return f"was killed by {name}{hint}"


def _belongs(process: psutil.Process, group: int, slot: str) -> bool:
    try:
        marked = os.getpgid(process.pid) == group or process.environ().get(MARK) == slot
        return (marked or _is_fork_of(process.pid, slot)) and process.status() != psutil.STATUS_ZOMBIE
    except (psutil.Error, OSError):
        return False


def _is_fork_of(pid: int, slot: str) -> bool:
    """The flag is read first, since listing every process's memory would delay the job's outcome."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:  # noqa: PTH123 (for every process, so kept cheap)
        flags = int(stat.read(1024).rpartition(b")")[2].split()[6])
    if flags & (_PF_FORKNOEXEC | _PF_KTHREAD) != _PF_FORKNOEXEC:
        return False
    return f"memfd:{MARK}={slot} ".encode() in Path(f"/proc/{pid}/maps").read_bytes()


def _process(pid: int) -> psutil.Process | None:
    try:
        return psutil.Process(pid)
    except psutil.Error:
        return None


def _descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def _signal_group(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)
