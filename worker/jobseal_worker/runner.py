"""A worker's slot, which runs tools one at a time.

After a wake-up the slot claims a job and runs it. One ledger call then records the outcome and claims the next job.
This repeats until no work is left or a second has passed, and then the slot returns to Celery. While jobs are short,
each of those calls records and claims a whole slice of them.
"""

import logging
import math
import time
from functools import partial
from typing import NoReturn

import psutil

from jobseal.base.errors import JobsealError
from jobseal.executor import outcomes
from jobseal.executor.abort import Abort
from jobseal.executor.attempt import run_attempt
from jobseal.executor.packs.local import LocalPack
from jobseal.model.packs import is_pack
from jobseal.storage.ledger import Operation, attempts, packs
from jobseal.storage.ledger.attempts import Claim, Finished, Outcome
from jobseal.storage.ledger.packs import Ending
from jobseal_worker import django_db, slices
from jobseal_worker.shared_executor import SharedExecutor
from jobseal_worker.slot import STINT, Slot, Worker
from jobseal_worker.slot_state import SlotState, Status, parse_token
from jobseal_worker.telemetry import AttemptTelemetry, holds_exception, report_if_final

log = logging.getLogger("jobseal")


class Runner(Slot):
    def __init__(self, worker: Worker, state: SlotState) -> None:
        self._abort: Abort | None = None
        self._shared: SharedExecutor | None = None
        self._row_endings: list[Ending] = []  # of the pack that has just run
        self._sizer = slices.SliceSizer()
        super().__init__(worker, state)
        if any(spec.declared.shared for spec in worker.app.deployment.catalog.runnable()):
            self._shared = SharedExecutor(self, lambda: self.jobs and self._recycle_reason())

    def serve(self) -> None:
        if self._shared:
            self._run_shared(self._shared)
        asked = time.monotonic()
        end = asked + STINT
        try:
            claim = self.ledger.run(attempts.claim(self.worker.id, self.next_token()), while_=self.accepting)
        except JobsealError:
            return  # shutdown during an outage; if the claim reached Redis, the supervisor hands it back
        claims = [claim] if claim else []
        while claims:
            finished = self._run_all(claims, asked)
            asked = time.monotonic()
            more = asked < end and self.accepting()
            # Retry for as long as Redis is down, so that a finished result is never dropped.
            claims = self.ledger.run(self._finish(claims, finished, more), while_=lambda: True)

    def on_abort_signal(self) -> None:
        if not (request := self.state.abort_request(self.status.seq)):
            return
        if self._abort:
            self._abort.trip(request.reason)
            self._abort.interrupt(insist=request.insist)
        elif self._shared and request.reason != "cancelled":
            self._shared.on_abort_request(request)

    def _run_shared(self, executor: SharedExecutor) -> None:
        """Run the jobs of shared tools for as long as there are any, then replace the slot if necessary."""
        before = self.jobs
        executor.serve()
        self.publish(Status(oldest_seq=self.seq + 1, seq=self.status.seq))
        if self.jobs > before and (reason := self._reason_to_retire()):
            log.info("Replacing the slot after its shared jobs: %s", reason)
            self.retire()

    def _run_all(self, claims: list[Claim], asked: float) -> list[Finished]:
        """Run the jobs in turn for as long as the slice may go on. Returns an outcome for each, begun or not."""
        first, last = (parse_token(claim.token)[1] for claim in (claims[0], claims[-1]))
        began = time.monotonic()
        slice_end, break_off_at = (last, slices.break_off_at(asked, began)) if first < last else (0, math.inf)
        finished: list[Finished] = []
        kept = 0
        for claim in claims:
            status = self._running_status(claim, first, slice_end, break_off_at, kept)
            if not self.state.begin(status):
                break
            self.status = status
            with self.reporter.collecting(claim):
                outcome = self.variables.run(partial(self._run, claim))
                self.status = self.status._replace(running=False)
                self.state.end()
                self._settle_rows(claim)
                reason = self._reason_to_retire()
                self.ledger.run(self.reporter.flush(claim), while_=lambda: True)
            if reason:
                self._retire(claim, outcome, reason)
            finished.append(Finished(claim.id, claim.token, outcome))
            before, began = began, time.monotonic()
            if claim.count("repeatable") and "tool" in claim.record:
                self._sizer.observe(claim.record["tool"], began - before)
            if not slice_end or not (size := self.state.keep(finished[-1], kept)):
                break
            kept += size
            if began >= break_off_at or not self.accepting() or (outcome.error and holds_exception(claim)):
                break
        if slice_end:  # the slot is about to finish them itself
            self.publish(self.status._replace(break_off_at=math.inf, finished_bytes=kept))
        if left := claims[len(finished) :]:
            self._sizer.back_off()
        return finished + [Finished(claim.id, claim.token, Outcome("unstarted")) for claim in left]

    def _run(self, claim: Claim) -> Outcome:
        self._abort = Abort(
            self.status.deadline, lambda deadline: self.publish(self.status._replace(deadline=deadline))
        )
        self.jobs += 1
        django_db.before_job()
        with AttemptTelemetry(claim, "run") as telemetry:
            try:
                self.on_abort_signal()  # a cancel may have come between the claim and now
                return telemetry.ended(self._attempt(claim, self._abort))
            finally:
                if self._abort.reason:
                    self.leaks.after_abort = True
                self._abort = None
                self.process_state.restore()
                django_db.after_job()

    def _attempt(self, claim: Claim, abort: Abort) -> Outcome:
        if not is_pack(claim.record):
            return run_attempt(self.runtime, claim, abort, self.reporter)
        pack = LocalPack(
            self.runtime, claim, abort, self.reporter, lambda some: self.ledger.run(packs.finish_rows(claim, some))
        )
        outcome = pack.run()
        self._row_endings = pack.endings
        return outcome

    def _settle_rows(self, claim: Claim) -> None:
        """The attempt's deadline no longer applies, so this can wait for as long as Redis is down."""
        endings, self._row_endings = self._row_endings, []
        if endings:
            self.ledger.run(packs.finish_rows(claim, endings), while_=lambda: True)

    def _running_status(self, claim: Claim, first: int, slice_end: int, break_off_at: float, kept: int) -> Status:
        """The status that tells the supervisor this attempt's deadline and memory limit."""
        spec = self.spec_of(claim)
        timeout = claim.count("timeout") / 1000
        return Status(
            oldest_seq=first,
            seq=parse_token(claim.token)[1],
            running=True,
            deadline=time.monotonic() + timeout,
            timeout=timeout,
            backoff=outcomes.pause(None, spec, claim.count("failures")) if spec else 0,
            memory=(spec and spec.declared.memory) or self.worker.options.memory_limit or 0,
            read_only=claim.record.get("effect") == "read",
            slice_end=slice_end,
            break_off_at=break_off_at,
            finished_bytes=kept,
        )

    def _finish(self, claims: list[Claim], finished: list[Finished], more: bool) -> Operation[list[Claim]]:
        """Record the outcomes. With `more`, claim and return the next job or slice in the same call."""
        following: list[Claim] = []
        if more:
            token, slice = self.next_token(), self._sizer.next()
            self.seq += slice.most - 1 if slice else 0
            if not (following := (yield from attempts.finish_and_claim(finished, self.worker.id, token, slice))):
                self._sizer.start_over()
        else:
            yield from attempts.finish_many(finished, self.worker.id)
        for claim, each in zip(claims, finished, strict=True):
            if each.outcome.error:
                yield from report_if_final(claim)
        return following

    def _reason_to_retire(self) -> str | None:
        """Why this process should be replaced before it runs another job, or None."""
        if left := self.leaks.find():
            return f"it left {', '.join(left)} running (start what should stay in an @app.resource)"
        return self._recycle_reason()

    def _recycle_reason(self) -> str | None:
        options = self.worker.options
        if options.recycle_after_jobs and self.jobs >= options.recycle_after_jobs:
            return f"the slot has run {self.jobs} jobs"
        if options.recycle_above_memory and psutil.Process().memory_info().rss > options.recycle_above_memory:
            return "the slot has grown past its memory allowance"
        return None

    def _retire(self, claim: Claim, outcome: Outcome, reason: str) -> NoReturn:
        """Exit the slot, leaving the outcome for the supervisor to record once the slot's processes are gone.

        This ensures that nothing the job started can still act after the job has reached its final state.
        """
        tool = claim.record.get("tool")
        log.info("Replacing the slot after job %s (%s): %s", claim.id, tool, reason, extra={"job_id": claim.id})
        self.state.save_outcomes({claim.held: outcome})
        self.retire()
