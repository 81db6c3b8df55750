"""Runs many leased jobs at once on one slot's event loop: a poller's phase calls, or the jobs of shared tools."""

import asyncio
import logging
import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jobseal.base import limits
from jobseal.base.errors import JobsealError
from jobseal.storage.ledger import Operation
from jobseal.storage.ledger.attempts import Claim, Finished, NoteType, Outcome
from jobseal_worker import django_db
from jobseal_worker.finisher import Finisher
from jobseal_worker.slot import BLOCKED, Slot
from jobseal_worker.slot_state import Status, try_lock
from jobseal_worker.telemetry import report_if_final

log = logging.getLogger("jobseal")

TICK = 0.1  # how soon new work is seen while the loop is running
STALL = 60.0  # code that blocks the loop for this long gets the process killed


class AsyncExecutor(ABC):
    """Runs up to `size` tasks at once. Within a worker, only one slot at a time runs the executor of a given `name`."""

    linger = 0.0  # if no work is due within this many seconds, the slot returns to Celery

    def __init__(self, slot: Slot, name: str, size: int) -> None:
        self.slot = slot
        self.tasks: dict[asyncio.Task[None], int] = {}  # each with the sequence number of its claim
        self.name = name
        self._size = size
        self._finisher = Finisher(slot.ledger)
        self._claiming = 0

    @abstractmethod
    def claim(self, token: str, room: int) -> Operation[tuple[list[Claim], float | None]]:
        """Claim up to `room` jobs. Also returns the seconds until it is worth asking again, if that is known."""

    @abstractmethod
    async def run_claim(self, claim: Claim) -> None:
        """Do the work, and `finish` it."""

    def accepting(self) -> bool:
        return self.slot.accepting()

    def busy(self) -> bool:
        return bool(self.tasks)

    def enforce(self) -> float:
        """Enforce the running tasks' deadlines, and return the time of the next deadline."""
        return math.inf

    def serve(self) -> None:
        with self._exclusive() as mine:
            try:
                if mine:
                    self.slot.runtime.wait(self.drive())
            finally:
                if self.tasks:  # these tasks would resume in the middle of whatever the slot does next
                    log.exception("Replacing the slot: its event loop broke off")
                    self.slot.exit()

    async def drive(self) -> None:
        publisher = asyncio.create_task(self._publish_periodically())
        try:
            while self.accepting():
                room = self._size - len(self.tasks)
                due = await self._take(room) if room > 0 else TICK / 5
                if not self.busy() and (due is None or due > self.linger):
                    break
                await asyncio.sleep(TICK if due is None else min(due, TICK))
            while self.busy():
                await asyncio.sleep(TICK / 5)
        finally:
            publisher.cancel()
            await asyncio.wait([publisher])

    async def finish(self, claim: Claim, outcome: Outcome) -> bool:
        """Returns whether this settled the attempt. It waits out any outage."""
        await self.slot.ledger.arun(self.slot.reporter.flush(claim), while_=lambda: True)
        settled = await self._finisher.finish(Finished(claim.id, claim.token, outcome))
        await self.slot.ledger.arun(report_if_final(claim), while_=lambda: True)
        return settled

    async def _take(self, room: int) -> float | None:
        operation = self.claim(self.slot.next_token(), min(room, limits.SLICE_JOBS))
        self._claiming = self.slot.seq
        claims: list[Claim] = []
        due = None
        with suppress(JobsealError):  # shutdown during an outage; the supervisor hands back any claims made
            claims, due = await self.slot.ledger.arun(operation, while_=self.accepting)
        for claim in claims:
            task = asyncio.create_task(self._run_task(claim))
            self.tasks[task] = self.slot.seq
            task.add_done_callback(self._on_task_done)
        self._claiming = 0
        if claims:
            django_db.before_job()
            # Publish before any task starts, or a crash would look like a job that had not begun.
            self._publish_status()
        return due

    async def _run_task(self, claim: Claim) -> None:
        with self.slot.reporter.collecting(claim):
            try:
                await self.run_claim(claim)
            except Exception:
                message = "The work on job %s broke off; the supervisor hands its lease back"
                log.exception(message, claim.id, extra={"job_id": claim.id})

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        del self.tasks[task]
        if self.tasks:  # a remaining task may depend on a variable or signal handler that it has set
            self.slot.process_state.restore_folder()
        else:
            self.slot.process_state.restore()

    async def _publish_periodically(self) -> None:
        while True:
            self._publish_status()
            await asyncio.sleep(TICK)

    def _publish_status(self) -> None:
        now, seq = time.monotonic(), self.slot.seq
        oldest_seq = min([*self.tasks.values(), self._claiming or seq + 1])
        deadline = max(now + BLOCKED, min(self.enforce(), now + STALL))
        memory = self.slot.worker.options.memory_limit or 0
        self.slot.publish(Status(oldest_seq, seq, running=True, deadline=deadline, memory=memory, loop_ran_at=now))

    @contextmanager
    def _exclusive(self) -> Iterator[bool]:
        descriptor = os.open(self.slot.worker.folder / f"{self.name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            yield try_lock(descriptor)
        finally:
            os.close(descriptor)

    # The `Notes` protocol, which a task's context calls.

    def add(self, claim: Claim, type: NoteType, data: str, name: str | None = None) -> None:
        self.slot.reporter.add(claim, type, data, name)

    def record(self, claim: Claim, type: NoteType, data: str, name: str | None = None) -> bool:
        self.add(claim, type, data, name)  # waiting for Redis here would stop the whole loop
        return False

    async def pace(self, provider: str) -> None:
        await self.slot.reporter.pace(provider)
