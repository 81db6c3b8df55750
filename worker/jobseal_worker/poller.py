"""A poller's slot: one event loop that makes the phase calls of many generations at once."""

import asyncio
import logging

from jobseal.executor.generation import run_phase
from jobseal.executor.hooks import Hook
from jobseal.executor.packs.holding import LedgerPack
from jobseal.executor.packs.phases import run_pack_phase
from jobseal.model.packs import is_pack
from jobseal.storage.ledger import Operation, attempts
from jobseal.storage.ledger.attempts import Claim, Outcome
from jobseal_worker import django_db
from jobseal_worker.async_executor import TICK, AsyncExecutor
from jobseal_worker.slot import Slot, Worker
from jobseal_worker.slot_state import SlotState
from jobseal_worker.telemetry import AttemptTelemetry

log = logging.getLogger("jobseal")

STRAGGLERS = 200  # threads that outlived their timeouts, before the process is replaced
_ROLES = {"submitting": "send", "polling": "poll", "accepting": "accept", "cancelling": "cancel"}


class Poller(Slot):
    def __init__(self, worker: Worker, state: SlotState) -> None:
        super().__init__(worker, state)
        self.runtime.hooks = [Hook(django_db.around_role), *self.runtime.hooks]
        # The value says whether the task may still return a reference.
        self.stragglers: dict[asyncio.Task[None], bool] = {}
        # One slot runs all generations. The other is free for jobs suspected of a crash, so that they delay no others.
        self._executors = [
            _PhaseCalls(self, "generations", worker.options.concurrency),
            _PhaseCalls(self, "suspects", 1),
        ]

    def serve(self) -> None:
        for executor in self._executors:
            executor.serve()
        if self.clogged:
            log.warning("Replacing the slot: %d roles have outlived their timeouts", len(self.stragglers))
            self.retire()

    def on_abort_signal(self) -> None:
        """Phase calls are not interrupted, because a submit that is cut short leaves its job in doubt."""

    def accepting(self) -> bool:
        return super().accepting() and not self.clogged

    @property
    def clogged(self) -> bool:
        return len(self.stragglers) >= STRAGGLERS


class _PhaseCalls(AsyncExecutor):
    slot: Poller
    linger = 3.0

    def claim(self, token: str, room: int) -> Operation[tuple[list[Claim], float | None]]:
        claims, due = yield from attempts.claim_phases(self.slot.worker.id, token, room, alone=self.name == "suspects")
        if not (claims or self.tasks) or (len(claims) == room and due == 0):
            return claims, due
        # A finished phase call often makes the next one due at once. Those that fall due meanwhile share one claim.
        return claims, TICK / 5

    def busy(self) -> bool:
        return super().busy() or (any(self.slot.stragglers.values()) and not self.slot.clogged)

    async def run_claim(self, claim: Claim) -> None:
        with AttemptTelemetry(claim, _ROLES.get(claim.record.get("phase", ""), "step")) as telemetry:
            outcome = telemetry.ended(await self._run_phase(claim))
        await self.finish(claim, outcome)

    async def finish(self, claim: Claim, outcome: Outcome) -> bool:
        settled = await super().finish(claim, outcome)
        if not settled and outcome.kind == "submitted" and is_pack(claim.record):
            # A job would keep this among its events, but a pack that a reviewer has settled is gone.
            message = "Pack %s reached its provider as %s after its lease had ended. If it was rerun, cancel that."
            log.warning(message, claim.id, outcome.value)
        return settled

    async def _run_phase(self, claim: Claim) -> Outcome:
        if not is_pack(claim.record):
            return await run_phase(self.slot.runtime, claim, self)
        return await run_pack_phase(self.slot.runtime, claim, self, LedgerPack(self.slot.ledger, claim, self.accepting))

    # Called by `run_phase`.

    async def mark_submit(self, claim: Claim, pin: str | None) -> bool:
        return await self.slot.ledger.arun(attempts.mark_submit(claim, pin), while_=lambda: True) == "go"

    def straggling(self, claim: Claim, outcome: "asyncio.Future[Outcome | None]") -> None:
        async def record() -> None:
            if late := await outcome:
                await self.finish(claim, late)

        task = asyncio.create_task(record())
        self.slot.stragglers[task] = claim.record.get("phase") == "submitting"
        task.add_done_callback(self.slot.stragglers.pop)
