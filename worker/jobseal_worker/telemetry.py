"""The log lines, the tracing span and the failure report of one attempt or phase call."""

import logging
from contextlib import ExitStack
from typing import Any, Self

from jobseal.base import logs, sentry, tracing
from jobseal.executor import outcomes
from jobseal.services import failure_reports
from jobseal.storage.ledger import Operation, failures
from jobseal.storage.ledger.attempts import Claim, Held, Outcome

log = logging.getLogger("jobseal")

_failed: dict[Held, tuple[BaseException | None, Any]] = {}
"""The exception and the Sentry scope of each attempt that has failed, until the ledger has said what follows."""


class AttemptTelemetry:
    """A context manager in which every log line and Sentry event names the job, and spans belong to its trace."""

    def __init__(self, claim: Claim, verb: str) -> None:
        self._claim = claim
        self._verb = verb
        self._raised: dict[str | None, BaseException] = {}
        self._scope: Any = None
        self._stack: ExitStack | None = None

    def __enter__(self) -> Self:
        record = self._claim.record
        self._log_token = logs.job.set(record)
        if sentry.is_set_up():
            self._stack = stack = ExitStack()
            stack.callback(outcomes.last_raised.reset, outcomes.last_raised.set(self._raised))
            self._scope = stack.enter_context(sentry.job_scope(record))
        self._span = tracing.working(self._verb, record)
        self._report = self._span.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._raised.clear()  # a traceback keeps the tool's variables alive, and they may fill a GPU
        self._span.__exit__(*error)
        if self._stack:
            self._stack.__exit__(*error)
        logs.job.reset(self._log_token)

    def ended(self, outcome: Outcome) -> Outcome:
        self._report(outcome.kind, outcome.message)
        if outcome.error:
            _failed[self._claim.held] = self._raised.get(outcome.error), self._scope
        level = logging.WARNING if outcome.message else logging.DEBUG
        if log.isEnabledFor(level):
            claim, said = self._claim, outcome.message or outcome.kind
            log.log(
                level, "Job %s (%s), attempt %d: %s", claim.id, claim.record.get("tool"), claim.count("attempt"), said
            )
        return outcome


def holds_exception(claim: Claim) -> bool:
    """Whether only this process could send the attempt's failure to Sentry in full."""
    return _failed.get(claim.held, (None, None))[0] is not None


def report_if_final(claim: Claim) -> Operation[None]:
    """Call this once the attempt's outcome has been recorded."""
    if seen := _failed.pop(claim.held, None):
        for stored in (yield from failures.take(claim.id)):
            failure_reports.report(stored, *seen)
