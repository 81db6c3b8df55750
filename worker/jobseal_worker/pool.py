"""Celery's prefork pool, made to say how its processes ended and to notice it promptly."""

import os
import time
from typing import Any

from celery.concurrency import asynpool, prefork

from jobseal_worker.wakeups import TASKS

_AsynPool: Any = asynpool.AsynPool  # its stubs leave out the private methods that are overridden here
_started: dict[int, Any] = {}  # billiard's handle of each process, kept after the pool has forgotten it


class _Pool(_AsynPool):  # type: ignore[misc]
    timeout: float | None
    soft_timeout: float | None

    def apply_async(self, func: Any, args: Any = (), *more: Any, **options: Any) -> Any:
        """Celery's time limits are for ordinary tasks. A job has its own."""
        if not args or args[0] not in TASKS.values():
            return super().apply_async(func, args, *more, **options)
        limits, self.timeout, self.soft_timeout = (self.timeout, self.soft_timeout), None, None
        try:
            return super().apply_async(func, args, *more, **options | {"timeout": None, "soft_timeout": None})
        finally:
            self.timeout, self.soft_timeout = limits

    def _create_worker_process(self, i: int) -> Any:
        process = super()._create_worker_process(i)
        _started[process.pid] = process._popen
        return process

    def _track_child_process(self, proc: Any, hub: Any) -> None:
        # A slot that has died but is not reaped yet has no sentinel left, and Celery raises on that at a reconnect.
        if getattr(proc, "_sentinel_poll", 0) is not None:
            super()._track_child_process(proc, hub)

    def register_with_event_loop(self, hub: Any) -> None:
        super().register_with_event_loop(hub)
        # Celery counts a dead slot as busy until the pool is next looked after, which it does every 5 s.
        hub.call_repeatedly(0.25, self.maintain_pool)


def supervised(pool: type[Any]) -> type[Any] | None:
    """The pool class with these changes, or None if its tasks do not each have a process."""
    return type(pool.__name__, (pool,), {"Pool": _Pool}) if issubclass(pool, prefork.TaskPool) else None


def exit_code(pid: int) -> int | None:
    """Of a slot that has died. Only the pool may reap it, so this peeks at the zombie or asks what the pool saw."""
    handle = _started.pop(pid, None)
    for _ in range(20):
        if handle and handle.returncode is not None:
            return int(handle.returncode)
        try:
            if seen := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                return seen.si_status if seen.si_code == os.CLD_EXITED else -seen.si_status
        except (ChildProcessError, AttributeError):
            pass
        time.sleep(0.005)
    return None
