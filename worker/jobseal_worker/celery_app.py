"""The Celery app of a worker or poller: its two tasks, its settings, and the step that starts the supervisor."""

import logging
import os
import signal
import socket
import tempfile
import warnings
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from billiard.exceptions import WorkerLostError
from celery import Celery, bootsteps, signals
from celery.exceptions import SecurityWarning
from celery.worker import consumer, state
from celery.worker.request import Request
from kombu import Queue

from jobseal.app import App
from jobseal.ledger import pools
from jobseal_worker import pool, transport
from jobseal_worker.lanes import Lanes
from jobseal_worker.options import WorkerOptions
from jobseal_worker.poller import Poller
from jobseal_worker.runner import Runner
from jobseal_worker.slot import Slot, Worker
from jobseal_worker.supervisor import Supervisor

log = logging.getLogger("jobseal")

TASKS = {"tool": "jobseal.run", "generation": "jobseal.poll"}  # as `lua/include/wake.lua` names them


def connect(app: App) -> Celery:
    """A Celery app on the app's Redis, under its prefix. It reaches the fleet, and has no tasks yet."""
    ledger = app._deployment.ledger
    transport.Channel.url = ledger.url
    celery = Celery(app.name, set_as_current=False, fixups=[])
    for name in ("CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL", "CELERY_RESULT_BACKEND"):
        os.environ.pop(name, None)  # they would override the settings below
    celery.conf.update(
        broker_url="redis://" + pools.address(ledger.url).partition("://")[2].split(",")[0].split("/")[0],
        broker_transport=f"{transport.__name__}:Transport",
        broker_transport_options={
            "global_keyprefix": ledger.keys("celery"),
            "ack_emulation": False,  # a lost wake-up needs no redelivery
            "priority_steps": [0],
            "health_check_interval": 5,
        },
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        task_ignore_result=True,
        worker_consumer=f"{__name__}:Consumer",
        worker_disable_prefetch=True,  # so that a wake-up goes to a worker with a free slot
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=True,  # wake-ups are acknowledged early: silences a warning
        worker_lost_wait=0.05,
        worker_proc_alive_timeout=30,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )
    return celery


def run(app: App, options: WorkerOptions) -> int:
    """Run a worker or poller until it is told to stop. Returns its exit status."""
    worker = Worker(app, options, Path(tempfile.mkdtemp(prefix="jobseal-slots-", dir=_private_folder())))
    lanes = Lanes(worker)
    celery = connect(app)
    # Celery needs one queue even if there is no lane yet.
    celery.conf.task_queues = [Queue(name) for name in sorted(lanes.names) or [f"idle/{options.kind}"]]
    celery.conf.task_default_queue = celery.conf.task_queues[0].name
    _add_task(celery, worker)
    celery.steps["worker"].add(_supervision(worker, lanes, afterwards := ExitStack()))
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps the logging that is set up already
    warnings.filterwarnings("ignore", category=SecurityWarning)  # it advises a --uid that only `celery` has
    controller = celery.Worker(
        hostname=f"{options.service}-{os.getpid()}@{socket.gethostname()}",
        pool_cls=pool.TaskPool,
        concurrency=options.processes,
        without_mingle=True,
        without_gossip=True,
        quiet=True,
    )
    with afterwards:
        controller.start()
    return int(controller.exitcode or 0)


def _private_folder() -> str | None:
    """Memory where there is some: cleaners of /tmp would take the boards of a worker that runs for weeks."""
    return "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class WakeUp(Request):
    def on_failure(self, exc_info: Any, send_failed_event: bool = True, return_ok: bool = False) -> None:
        """A slot that died or retired is the supervisor's business, and no failure of the wake-up."""
        if isinstance(getattr(exc_info.exception, "exc", exc_info.exception), WorkerLostError):
            state.task_ready(self)
        else:
            super().on_failure(exc_info, send_failed_event, return_ok)


class Consumer(consumer.Consumer):
    def start(self) -> None:
        """Whatever goes wrong in Celery's loop, connect afresh. It only carries wake-ups, so that costs nothing,
        whereas Celery would end the worker."""
        self.channel_errors = (Exception,)
        super().start()

    def ensure_connected(self, conn: Any) -> Any:
        """Try twice a second, for ever. Celery's own pauses grow to half a minute."""
        self.first_connection_attempt = False
        return conn.ensure_connection(
            max_retries=None, interval_start=0.5, interval_step=0, interval_max=0.5, callback=state.maybe_shutdown
        )


def _add_task(celery: Celery, worker: Worker) -> None:
    @cache
    def slot() -> Slot:
        """Made in the pool process, at its first wake-up."""
        return (Runner if worker.options.kind == "tool" else Poller)(worker)

    @celery.task(name=TASKS[worker.options.kind], Request=WakeUp, shared=False, send_events=False)
    def wake_up(*args: Any, **kwargs: Any) -> None:
        with slot().awake():
            slot().serve()

    @signals.worker_process_shutdown.connect(weak=False)
    def close_resources(**_: Any) -> None:
        if slot.cache_info().currsize:
            slot().close()


def _supervision(worker: Worker, lanes: Lanes, afterwards: ExitStack) -> type[bootsteps.StartStopStep]:
    class Supervision(bootsteps.StartStopStep):
        requires = ("celery.worker.components:Pool",)

        def start(self, parent: Any) -> None:
            self.supervisor = supervisor = Supervisor(worker, lanes, parent)
            _drain_on_signals(supervisor)
            afterwards.callback(supervisor.stop)
            log.info("Ready with %d processes for %d tool versions", worker.options.processes, len(lanes.names))

        def close(self, parent: Any) -> None:
            """Celery calls this and `stop` before it waits for running tasks, so the supervisor must outlive both."""
            self.supervisor.drain()

    return Supervision


def _drain_on_signals(supervisor: Supervisor) -> None:
    """SIGTERM and SIGINT drain. SIGQUIT, or a second SIGINT, ends the drain and stops the running jobs.

    These replace Celery's cold shutdown, which would end the slots with no grace and no record of why.
    """

    def handle(number: int, frame: object) -> None:
        again = number == signal.SIGINT and state.should_stop is not None
        supervisor.drain(at_once=again or number == signal.SIGQUIT)
        state.should_stop = 0  # type: ignore[assignment]  # an exit status; the stubs say None

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, handle)
