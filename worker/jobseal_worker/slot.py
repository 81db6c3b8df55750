"""What a pool process needs in order to hold leases, whether it runs tools or drives generations."""

import os
import secrets
import signal
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from jobseal.app import App
from jobseal.base import sentry, tracing
from jobseal.catalog.spec import Spec
from jobseal.executor.runtime import Runtime
from jobseal.storage.ledger.attempts import Claim
from jobseal_worker import app_loading, processes
from jobseal_worker.leaks import LeakDetector
from jobseal_worker.options import WorkerOptions
from jobseal_worker.process_state import JobVariables, ProcessState
from jobseal_worker.reporter import Reporter
from jobseal_worker.slot_state import SlotState, Status

EXIT_RECYCLE = 155  # billiard replaces a process that exits so without reporting an error
ABORT_SIGNAL = signal.SIGUSR2
NODE_CHARS = 55
STINT = 1.0  # seconds, after which the slot goes back to Celery, which may have other uses for it
BLOCKED = 1.0  # an event loop that has not run for this many seconds counts as blocked
TEARDOWN = 10.0  # seconds for a slot's resources to close


@dataclass(frozen=True)
class Worker:
    """One boot of a worker or poller. The main process and each slot have this, each with its own `app`."""

    app: App
    options: WorkerOptions
    folder: Path  # holds the slots' state files
    node: str  # Celery's name for it
    boot: str = field(default_factory=lambda: secrets.token_hex(4))

    @cached_property
    def id(self) -> str:
        """At most 64 bytes, or Redis could not pack the records of its jobs."""
        return f"{self.node[:NODE_CHARS]}~{self.boot}"


class Slot(ABC):
    imported_the_app = False

    def __init__(self, worker: Worker, state: SlotState) -> None:
        self.worker = worker
        self.ledger = worker.app.deployment.ledger
        signal.signal(ABORT_SIGNAL, lambda number, frame: self.on_abort_signal())
        self.state = state
        processes.ignore_terminal()  # Celery has reset those signals
        self.reporter = Reporter(self.ledger)
        self.leaks = LeakDetector()
        self.process_state = ProcessState()
        self.variables = JobVariables()
        deployment = worker.app.deployment
        self.runtime = Runtime(
            deployment.jobs,
            deployment.hooks,
            deployment.resources,
            during_setup=self._making_a_resource,
            flush=self.reporter.flush,
        )
        self.seq = 0
        self.jobs = 0
        self.status = Status()

    @abstractmethod
    def serve(self) -> None:
        """Do the work that a wake-up announces, if there is any."""

    @abstractmethod
    def on_abort_signal(self) -> None:
        """Called when the supervisor has written an abort request to the slot's state."""

    def next_token(self) -> str:
        self.seq += 1
        return self.state.token(self.seq)

    def spec_of(self, claim: Claim) -> Spec | None:
        """The tool that the claim's record names. The record has not been verified yet."""
        return self.runtime.catalog.find(claim.record.get("tool", ""), claim.record.get("version", ""))

    def publish(self, status: Status) -> None:
        self.status = status
        self.state.publish(status)

    def accepting(self) -> bool:
        return not self.state.draining

    @contextmanager
    def awake(self) -> Iterator[None]:
        # A service manager may send SIGTERM to every process at once, but only the supervisor decides when work stops.
        before = signal.signal(signal.SIGTERM, processes.ignore_signal)
        signal.signal(signal.SIGINT, processes.ignore_signal)  # in place of billiard's SIG_IGN
        self.process_state = ProcessState(self.process_state.umask)  # ordinary tasks may have changed it on purpose
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, before)
            self.publish(Status(oldest_seq=self.seq + 1, seq=self.status.seq))
            self.state.wipe_kept()

    def close(self) -> None:
        """Tear the resources down, with the supervisor ready to kill a teardown that hangs."""
        self.publish(self.status._replace(running=False, closing_by=time.monotonic() + TEARDOWN))
        self.runtime.close()
        tracing.flush()
        sentry.flush()
        if self.imported_the_app:
            app_loading.run_exit_handlers()

    def retire(self) -> NoReturn:
        self.close()
        self.exit()

    def exit(self) -> NoReturn:
        """Exit at once. The supervisor kills the rest of the process tree, and Celery starts a new slot."""
        processes.kill_descendants()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(EXIT_RECYCLE)

    @contextmanager
    def _making_a_resource(self) -> Iterator[None]:
        with self.leaks.allowing_new(), self.process_state.keeping_changes(), self.variables.keeping_changes():
            yield
