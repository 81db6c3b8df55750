"""Celery's prefork pool, made to start slots, to say promptly how they ended, and to stop without delay."""

import os
import signal
import time
from contextlib import suppress
from functools import partial
from typing import Any

import billiard
from billiard.connection import wait
from billiard.pool import WorkersJoined
from celery.concurrency import asynpool, prefork

from jobseal.base import limits
from jobseal_worker import startup
from jobseal_worker.startup import SlotPlan
from jobseal_worker.wakeups import TASKS

_untyped_asynpool: Any = asynpool  # its stubs leave out the private methods that are overridden here
_started: dict[int, Any] = {}  # billiard's handle of each process, kept after the pool has forgotten it


class _Results(_untyped_asynpool.ResultHandler):  # type: ignore[misc]
    def on_stop_not_started(self) -> None:
        """At shutdown, read the processes' messages until the last process has exited.

        Celery reads only while it knows of a task, and it has just forgotten the tasks that were sent but not yet
        acknowledged. A process that ran such a task would wait 30 s for its reply to be read. Reading also saves each
        process the second that it would wait for its exit message to be acknowledged.
        """
        readable = dict(self.fileno_to_outq)
        with suppress(WorkersJoined):
            while True:
                if self.check_timeouts:
                    self.check_timeouts()
                self.join_exited_workers(shutdown=True)
                pipes = {each.outq._reader: fd for fd, each in readable.items() if each.exitcode is None}
                for pipe in wait(list(pipes), 0.01):
                    self._flush_outqueue(pipes[pipe], partial(_forget, readable), readable, self.on_state_change)


class _Pool(_untyped_asynpool.AsynPool):  # type: ignore[misc]
    ResultHandler = _Results
    timeout: float | None
    soft_timeout: float | None

    def __init__(self, plan: SlotPlan, method: str, own_celery: bool, **options: Any) -> None:
        self.starting: set[int] = set()  # the processes that have not yet said that they are ready
        self.failures = 0  # how many processes in a row have failed to become ready
        self.has_been_ready = False
        celery, hostname = options["initargs"]
        # Our own Celery app cannot be pickled, so a spawned process creates it again.
        self._slot_arguments = options["initializer"], None if own_celery and method != "fork" else celery, hostname
        self._plan = plan
        if plan.loader:  # the import may load a model
            options["proc_alive_timeout"] = max(options["proc_alive_timeout"], limits.RESOURCE_SETUP_SECONDS)
        super().__init__(**options, context=billiard.get_context(method))

    @property
    def ready(self) -> int:
        return len(self._pool) - len(self.starting)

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
        self._initializer, self._initargs = startup.enter, (self._plan, self.failures, *self._slot_arguments)
        process = super()._create_worker_process(i)
        _started[process.pid] = process._popen
        self.starting.add(process.pid)
        return process

    def get_process_queues(self) -> Any:
        """Celery may not have freed the pipes of a slot that died during a reconnect, and stops if it finds none."""
        if None not in self._queues.values():
            self._queues[self.create_process_queues()] = None
        return super().get_process_queues()

    def on_process_alive(self, pid: int) -> None:
        super().on_process_alive(pid)
        self.starting.discard(pid)
        self.failures, self.has_been_ready = 0, True

    def _join_exited_workers(self, shutdown: bool = False) -> Any:
        if codes := super()._join_exited_workers(shutdown):
            failed = self.starting - {process.pid for process in self._pool}
            self.starting -= failed
            self.failures += len(failed)
            self._forget_closed_pipes()
        return codes

    def _forget_closed_pipes(self) -> None:
        """Celery keeps the descriptor of a killed slot's pipe, and listens to it again after a reconnect.

        By then it may be the pipe that gives another slot its work, which is then never seen to be writable.
        """
        for descriptor, process in list(self._fileno_to_outq.items()):
            if process.dead:
                del self._fileno_to_outq[descriptor]

    def join(self) -> None:
        """A process that is still importing the app has been given no work, and is not waited for."""
        for process in self._pool:
            if process.pid in self.starting and not process.outq._reader.poll(0) and process.exitcode is None:
                process._controlled_termination = True
                os.kill(process.pid, signal.SIGKILL)
        super().join()

    def _track_child_process(self, proc: Any, hub: Any) -> None:
        # A slot that has died but is not reaped yet has no sentinel left, and Celery raises on that at a reconnect.
        if getattr(proc, "_sentinel_poll", 0) is not None:
            super()._track_child_process(proc, hub)

    def register_with_event_loop(self, hub: Any) -> None:
        super().register_with_event_loop(hub)
        # Celery counts a dead slot as busy until the pool is next looked after, which it does every 5 s.
        hub.call_repeatedly(0.25, self.maintain_pool)


def has_processes(pool: type[Any]) -> bool:
    return issubclass(pool, prefork.TaskPool)


def supervised(pool: type[Any], plan: SlotPlan, method: str, *, own_celery: bool) -> type[Any]:
    """The pool class with these changes. `method` is how it starts its processes."""
    return type(pool.__name__, (pool,), {"Pool": staticmethod(partial(_Pool, plan, method, own_celery))})


def is_failing(pool: Any) -> bool:
    """No slot is ready, and the last that tried could not load the app."""
    own: _Pool | None = pool._pool
    return bool(own and own.failures and own.starting and own.ready <= 0)


def unready(pool: Any) -> str | None:
    own: _Pool | None = pool._pool
    if is_failing(pool):
        return "Its slots cannot load the app. The log says why."
    return "Its slots are loading the app." if own and own.starting and not own.has_been_ready else None


def exit_code(pid: int) -> int | None:
    """The exit code of a dead slot. Only the pool may reap it, so this inspects the zombie or asks the pool."""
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


def _forget(processes: dict[int, Any], descriptor: int) -> None:
    processes.pop(descriptor, None)
