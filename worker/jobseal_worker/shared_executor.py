"""Runs the jobs of shared tools on one slot's event loop.

Each job has its own timeout and can be cancelled alone, but if the process dies they all die.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from jobseal.executor.abort import Abort
from jobseal.executor.attempt import arun_attempt, killed
from jobseal.executor.loop import wrapper
from jobseal.storage.ledger import Operation, attempts, fleet, watch
from jobseal.storage.ledger.attempts import Claim, Held, Outcome
from jobseal_worker.async_executor import TICK, AsyncExecutor
from jobseal_worker.grace import kill_after
from jobseal_worker.slot import STINT, Slot
from jobseal_worker.slot_state import NO_JOB, AbortRequest
from jobseal_worker.telemetry import AttemptTelemetry

log = logging.getLogger("jobseal")


class BlockedTheLoop(Exception):
    """Raised in a shared job that blocks the loop, since no other job's timeout or cancel can be enforced meanwhile."""


@dataclass
class _Job:
    claim: Claim
    abort: Abort
    kill_at: float = math.inf


class SharedExecutor(AsyncExecutor):
    """`recycle_due` says whether the process should be replaced."""

    def __init__(self, slot: Slot, recycle_due: Callable[[], object]) -> None:
        super().__init__(slot, "shared", slot.worker.options.shared)
        self._recycle_due = recycle_due
        self._grace = slot.runtime.settings.grace
        self._running: dict[Held, _Job] = {}
        self._ended: dict[Held, Outcome] = {}  # not yet in the ledger
        self._current_job: _Job | None = None
        self._since = 0.0
        self._rewound_at = 0
        self._watcher: asyncio.Task[None] | None = None

    async def drive(self) -> None:
        self._since = time.monotonic()
        try:
            await super().drive()
        finally:
            if watcher := self._watcher:
                self._watcher = None
                watcher.cancel()
                await asyncio.wait([watcher])

    def accepting(self) -> bool:
        return super().accepting() and not self._recycle_due()

    def claim(self, token: str, room: int) -> Operation[tuple[list[Claim], float | None]]:
        if most := self.slot.worker.options.recycle_after_jobs:
            room = min(room, most - self.slot.jobs)
        polite = time.monotonic() > self._since + STINT
        claims = yield from attempts.claim_shared(self.slot.worker.id, token, room, polite=polite)
        self.slot.jobs += len(claims)
        # Register them now, so that the supervisor knows their deadlines before any can block the loop.
        for claim in claims:
            self._running[claim.held] = _Job(claim, Abort(time.monotonic() + claim.count("timeout") / 1000))
        if claims and not self._watcher:
            self._watcher = asyncio.create_task(self._watch())
        return claims, 0 if len(claims) == room else TICK / 5

    async def run_claim(self, claim: Claim) -> None:
        job = self._running[claim.held]
        try:
            reset = wrapper.set(self._marking(job))
            running = asyncio.create_task(self._run(job))
            wrapper.reset(reset)
            outcome = await running
        finally:
            del self._running[claim.held]
            if job.abort.reason:
                self.slot.leaks.after_abort = True
        await self.slot.ledger.arun(self.slot.reporter.flush(claim), while_=lambda: True)
        self._ended[claim.held] = outcome
        try:
            await self.finish(claim, outcome)
        finally:
            self._ended.pop(claim.held, None)

    def enforce(self) -> float:
        now, soonest = time.monotonic(), math.inf
        for job in self._running.values():
            if now >= job.abort.deadline:
                job.abort.trip("timeout")
            if job.abort.reason:
                job.kill_at = min(job.kill_at, now + kill_after(self._grace))
                if now >= job.kill_at and job.abort.reason != "shutdown":  # then the supervisor kills them all
                    self._die(job, "did not stop within the grace")
            soonest = min(soonest, now if job.abort.reason else job.abort.deadline)
        return soonest

    def on_abort_request(self, request: AbortRequest) -> None:
        """Called from a signal handler. Any reason other than a shutdown means that the loop is blocked."""
        if request.reason == "shutdown":
            for job in list(self._running.values()):
                job.abort.trip("shutdown")
        if (current_job := self._current_job) and current_job.abort.interruptible and request.insist:
            current_job.abort.check()
            raise BlockedTheLoop("It held up the other jobs of its process. Await, or do not make the tool `shared`.")

    async def _run(self, job: _Job) -> Outcome:
        with AttemptTelemetry(job.claim, "run") as telemetry:
            return telemetry.ended(await arun_attempt(self.slot.runtime, job.claim, job.abort, self))

    def _marking(self, job: _Job) -> Callable[..., None]:
        """A wrapper for the job's loop callbacks, which records that this job's code is running."""
        state, name = self.slot.state, job.claim.id.encode()

        def call(callback: Callable[..., object], *arguments: Any) -> None:
            self._current_job = job
            state.set_current_job(name)
            try:
                callback(*arguments)
            finally:
                state.set_current_job(NO_JOB)
                self._current_job = None

        return call

    async def _watch(self) -> None:
        ledger, worker = self.slot.ledger, self.slot.worker.id
        async with watch.subscriber(ledger).listen(ledger.keys("worker_channel", worker)) as notified:
            while True:
                await notified(watch.RECHECK)
                before = list(self._running.values())  # a job that is claimed meanwhile may be missing from the reply
                leases = await ledger.arun(fleet.leases(worker), while_=lambda: True)
                cancelling = {(lease.job, lease.token): lease.cancel_requested for lease in leases}
                for job in (job for job in before if job.claim.held in self._running):
                    if cancelling.get(job.claim.held):
                        job.abort.trip("cancelled")
                    elif job.claim.held not in cancelling and not await self._was_forgotten(job):
                        self._die(job, "has lost its lease, so another attempt may be running")
                await asyncio.sleep(TICK)  # so that a burst of cancels causes only one read

    async def _was_forgotten(self, job: _Job) -> bool:
        """Whether the ledger was rewound to before the job's claim. If so, the job is allowed to finish."""
        if job.claim.count("now") > self._rewound_at:
            rewind = await self.slot.ledger.alast_rewind(while_=lambda: True)
            self._rewound_at = rewind.at if rewind else 0
        return job.claim.count("now") <= self._rewound_at or job.claim.held not in self._running

    def _die(self, job: _Job, why: str) -> NoReturn:
        """Exit the whole process, because an asyncio task cannot be killed."""
        claim, spec = job.claim, self.slot.spec_of(job.claim)
        message = "Killing the shared process and its %d jobs: job %s %s"
        log.warning(message, len(self._running), claim.id, why, extra={"job_id": claim.id})
        self.slot.state.set_current_job(claim.id.encode())
        self.slot.state.save_outcomes(self._ended | {claim.held: killed(job.abort.reason or "shutdown", claim, spec)})
        self.slot.exit()
