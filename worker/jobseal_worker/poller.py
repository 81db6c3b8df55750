"""A poller's slot: one event loop that drives the steps of many generations at once."""

import asyncio
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jobseal.errors import JobsealError
from jobseal.ledger import attempts, fleet
from jobseal.ledger.attempts import Claim, NoteType, Outcome
from jobseal.ledger.scripts import Flow
from jobseal.running.step import run_step
from jobseal_worker.board import Status, try_lock
from jobseal_worker.observing import Observed
from jobseal_worker.slot import Slot, Worker

log = logging.getLogger("jobseal")

TICK = 0.1  # how soon new work is seen while the loop is running
LINGER = 3.0  # with nothing due for this long, the slot goes back to Celery
STALL = 60.0  # a role that blocks the loop for this long gets the process killed
STRAGGLERS = 200  # threads that outlived their timeouts, before the process is replaced
_ROLES = {"submitting": "send", "polling": "poll", "accepting": "accept", "cancelling": "cancel"}


class Poller(Slot):
    def __init__(self, worker: Worker) -> None:
        super().__init__(worker)
        self._steps: dict[asyncio.Task[None], int] = {}  # with the turn that claimed each
        self._stragglers: dict[asyncio.Task[None], bool] = {}  # and whether it may yet bring a reference
        self._claiming = 0

    def serve(self) -> None:
        # One slot drives the crowd. The other is free for suspects, so that they hold up nobody.
        for part in ("crowd", "suspects"):
            with self._sole(part) as mine:
                if mine:
                    self.runtime.wait(self._drive(alone=part == "suspects"))
        if self._clogged:
            log.warning("Replacing the slot: %d roles have outlived their timeouts", len(self._stragglers))
            self.retire()

    def on_abort_signal(self) -> None:
        """Steps are not interrupted: a submit that is cut short leaves its job in doubt."""

    def accepting(self) -> bool:
        return super().accepting() and not self._clogged

    @property
    def _clogged(self) -> bool:
        return len(self._stragglers) >= STRAGGLERS

    async def _drive(self, *, alone: bool) -> None:
        pulse = asyncio.create_task(self._pulse())
        try:
            while self.accepting():
                room = (1 if alone else self.worker.options.concurrency) - len(self._steps)
                due = await self._claim(room, alone) if room > 0 else TICK
                if not self._steps and not any(self._stragglers.values()) and (due is None or due > LINGER):
                    break
                await self._pause(TICK if due is None else min(due, TICK))
            while self._steps or (any(self._stragglers.values()) and not self._clogged):
                await self._pause(TICK)
        finally:
            pulse.cancel()
            await asyncio.wait([pulse])

    async def _claim(self, room: int, alone: bool) -> float | None:
        flow = attempts.claim_steps(self.worker.id, self.next_token(), min(room, fleet.BATCH), alone=alone)
        self._claiming = self.turn
        claims: list[Claim] = []
        due = None
        with suppress(JobsealError):  # shutting down with Redis away; the supervisor hands back what arrived
            claims, due = await self.ledger.arun(flow, while_=self.accepting)
        for claim in claims:
            step = asyncio.create_task(self._step(claim))
            self._steps[step] = self.turn
            step.add_done_callback(self._steps.pop)
        self._claiming = 0
        return due

    async def _pause(self, seconds: float) -> None:
        """A step that has just ended often makes another due at once."""
        await asyncio.sleep(min(seconds, TICK / 5) if self._steps else seconds)

    async def _pulse(self) -> None:
        while True:
            floor = min([*self._steps.values(), self._claiming or self.turn + 1])
            self.post(Status(floor, self.turn, running=True, deadline=time.monotonic() + STALL, timeout=STALL))
            await asyncio.sleep(0.25)

    async def _step(self, claim: Claim) -> None:
        with self.reporter.attending(claim):
            try:
                with Observed(claim, _ROLES.get(claim.record.get("phase", ""), "step")) as observed:
                    outcome = observed.ended(await run_step(self.runtime, claim, self))
                await self.ledger.arun(self._finish(claim, outcome), while_=lambda: True)
            except Exception:
                log.exception(
                    "A step of job %s broke off; the supervisor hands its lease back",
                    claim.id,
                    extra={"job_id": claim.id},
                )

    def _finish(self, claim: Claim, outcome: Outcome) -> Flow[None]:
        yield from self.reporter.flush(claim)
        yield from attempts.finish(claim.id, claim.token, outcome)

    @contextmanager
    def _sole(self, part: str) -> Iterator[bool]:
        descriptor = os.open(self.worker.folder / f"{part}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            yield try_lock(descriptor)
        finally:
            os.close(descriptor)

    # What a step calls

    def add(self, claim: Claim, type: NoteType, data: str, name: str | None = None) -> None:
        self.reporter.add(claim, type, data, name)

    def record(self, claim: Claim, type: NoteType, data: str, name: str | None = None) -> bool:
        self.reporter.add(claim, type, data, name)  # waiting for Redis here would stop the whole loop
        return False

    async def pace(self, provider: str) -> None:
        await self.reporter.pace(provider)

    async def intend(self, claim: Claim, pin: str | None) -> bool:
        return await self.ledger.arun(attempts.intend(claim, pin), while_=lambda: True) == "go"

    def straggling(self, claim: Claim, outcome: "asyncio.Future[Outcome | None]") -> None:
        async def record() -> None:
            if late := await outcome:
                await self.ledger.arun(attempts.finish(claim.id, claim.token, late), while_=lambda: True)

        task = asyncio.create_task(record())
        self._stragglers[task] = claim.record.get("phase") == "submitting"
        task.add_done_callback(self._stragglers.pop)
