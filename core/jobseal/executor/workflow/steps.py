"""Takes one step, or one undo, as far as it can go now: runs it, finds out what became of it, or sends it to review."""

import asyncio
import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

from jobseal.base import money
from jobseal.base.action import Action, Script
from jobseal.base.errors import JobsealError
from jobseal.catalog.results import as_far_as_possible
from jobseal.catalog.spec import Spec
from jobseal.executor import django_orm, groups, outcomes
from jobseal.executor.journal import Journal
from jobseal.executor.runtime import Runtime
from jobseal.executor.suspension import Wait
from jobseal.executor.workflow import failures, transactions
from jobseal.executor.workflow.functions import Function, StepDefinition, codec_of
from jobseal.executor.workflow.values import StepValues
from jobseal.model.responses import Aborted, Retry, ToolError, Unavailable
from jobseal.model.steps import Entry, Failure, StepVerdict
from jobseal.services.workflows import verdicts

_REWOUND = "The ledger has gone back in time, and it may have run in the time that was forgotten."
_INTERRUPTIONS = {
    "cancelled": "The job was cancelled while it ran.",
    "shutdown": "Its worker was shut down while it ran.",
    "out_of_memory": "Its process ran out of memory while it ran.",
}
_CRASHED = "Its process was lost while it ran."
_TIME_TO_CANCEL = 2  # seconds that an async step has to end once it is cancelled, before the whole attempt is stopped


@dataclass
class RunningStep:
    """What the context needs while a step's function runs."""

    name: str
    token: str
    may_repeat: bool  # an earlier try may have streamed chunks
    tries: int
    failures: int  # the retries that it has used
    cost: float = 0


running: ContextVar[RunningStep | None] = ContextVar("jobseal_step", default=None)


@dataclass(frozen=True)
class Surroundings:
    runtime: Runtime
    spec: Spec
    journal: Journal
    values: StepValues
    context_for: Callable[[RunningStep | None], Any]

    @property
    def ending(self) -> bool:
        """The job has failed or was cancelled, and runs only to settle its steps and undo them."""
        return "ending" in self.journal.claim.record


class _Nothing(Exception):
    """The function was not really called."""


class StepCall:
    """`step` is None for an entry that the replay has not reached, which only a reviewer can settle."""

    def __init__(
        self, around: Surroundings, step: StepDefinition | None, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.raised: BaseException | None = None  # what the function last raised in this attempt
        self.former_name: str | None = None  # of a recorded step that may be this one
        self._around = around
        self._journal = around.journal
        self._abort = around.values.reports.abort
        self._step = step
        self._args, self._kwargs = args, kwargs
        self._cleared = False  # it is known not to have run in time that the ledger has forgotten
        self._spent = 0.0

    def advance(self, entry: Entry) -> Script[Entry]:
        """The entry comes back unsettled if it must wait for its next try, or if the job is ending without it."""
        ending = self._around.ending
        if self.former_name:
            why = failures.because("renamed", f"It may have run as `{self.former_name}`, whose function is gone.")
            yield from self.review(entry.but(attempt=self._journal.claim.count("attempt")), why)
        if entry.state == "started":
            entry = yield from self._after_interruption(entry)
        elif entry.fatal and entry.failure and entry.failure.unexpected and not ending:
            entry = entry.but(state="unstarted", failures=0, fatal=False, handled=False)
        while not entry.settled:
            if ending and entry.kind == "step" and not entry.may_need_undoing:
                break
            if self._step is None:
                yield from self.review(entry, failures.because("diverged", "The workflow no longer reaches it."))
            if entry.state == "waiting" and (entry.due or 0) > self._journal.now():
                break
            assert self._step is not None
            entry = yield from self._try(self._step, entry)
        return entry

    def settle_unreached(self, entry: Entry) -> Script[None]:
        """For a step that an earlier attempt left started, and that this one ends without."""
        yield from self._after_interruption(entry)

    def review(self, entry: Entry, why: Failure, also: str = "") -> Script[NoReturn]:
        """The entry stays `started` until a reviewer has settled it."""
        yield from self._save(entry.but(state="started", failure=why))
        id, is_undo = self._journal.claim.id, entry.kind == "undo"
        if is_undo:
            said = f"The undo of `{entry.name}` is not known to have worked."
            choices = "`succeeded` if it is undone, `rerun` to try again, or `failed` to go on without it"
        else:
            said = f"The step `{entry.name}` may or may not have taken effect."
            choices = "`succeeded --result JSON` if it did, `rerun` if it did not, or `failed` to give it up"
        extra = {name: why.body[name] for name in ("traceback",) if name in why.body}
        outcome = outcomes.failure(
            "unknown",
            "undo_failed" if is_undo else "step_unknown",
            f"{said} {why.body['message']} {also}".strip(),
            effects="possible",
            next=f"Find out, then `jobseal resolve {id}` as {choices}.",
            details=why.body.get("details", {}) | {"step": entry.name, "submit_token": entry.token},
            **extra,
        )
        outcome.step, outcome.cause = entry.id, why.cause
        self._journal.suspension.halt(outcome)

    def _try(self, step: StepDefinition, before: Entry) -> Script[Entry]:
        self._abort.check()
        self._journal.suspension.raise_if_begun()
        claim = self._journal.claim
        entry = self._journal.begin_again(before) if before.kept_from and not before.tries else before
        entry = entry.but(
            state="started",
            tries=before.tries + 1,
            attempt=claim.count("attempt"),
            lease=claim.token,
            repeatable=step.repeatable,
            effect=step.effect,
            due=None,
            failure=None,
            kept_from=None,
            loose=False,
        )
        if step.effect != "read" or step.timeout:
            self._journal.put(entry)
            try:
                written = yield self._journal.save()
                if self._abort.notice() or (written.cancelled and step.effect != "read"):
                    raise Aborted(self._abort.reason or "cancelled")
            except BaseException:
                self._journal.put(before)
                raise
            if written.rewound_at and not (step.repeatable or self._cleared):
                # The attempt that was forgotten may still be inside this step, until its worker stops it.
                longest = min(claim.count("timeout") / 1000, step.timeout or math.inf)
                longest += _TIME_TO_CANCEL + self._around.runtime.settings.grace
                entry = entry.but(due=written.rewound_at + outcomes.milliseconds(longest))
                return (yield from self._in_doubt(entry, failures.because("ledger_rewound", _REWOUND), counts=False))
        try:
            value = yield self._call(step.function, entry, step.timeout)
        except Exception as error:
            return (yield from self._after_error(step, entry, before, error))
        return (yield from self._succeed(entry, value))

    def _after_error(self, step: StepDefinition, entry: Entry, before: Entry, error: Exception) -> Script[Entry]:
        self.raised, cause = error, groups.cause(error)
        if self._abort.notice() and not isinstance(cause, ToolError | Retry | Unavailable):
            raise Aborted(self._abort.reason or "cancelled")  # whatever it raised, the abort is the cause
        partly_done = step.effect != "read" and groups.others_acted(error)
        if isinstance(cause, ToolError):
            effects = "possible" if partly_done and cause.effects == "none" else outcomes.declared(cause).effects
            entry = entry if effects == "none" else entry.but(effects=effects)
            return (yield from self._fail(entry, failures.declared(cause)))
        if isinstance(cause, _Nothing):
            return (yield from self._fail(entry, failures.because("exception", str(cause), unexpected=True)))
        if isinstance(cause, Retry) and not partly_done:
            why = failures.because("retries_exhausted", str(cause), raised=cause)
            return (yield from self._again_or_fail(entry, why, cause))
        if isinstance(cause, Unavailable) and not partly_done:
            self._journal.put(before.but(tries=entry.tries, cost=self._cost(entry)))
            self._postpone(cause)
        if isinstance(cause, _TimedOut):
            return (yield from self._in_doubt(entry, _timeout(step), counts=True))
        return (yield from self._in_doubt(entry, failures.unexpected(error), counts=True))

    def _after_interruption(self, entry: Entry) -> Script[Entry]:
        """An earlier attempt left it started."""
        job = yield self._journal.action(self._journal.read_job())
        if verdict := verdicts.on(self._around.runtime.sealer, job, entry):
            return (yield from self._follow(entry, verdict))
        code = self._journal.claim.record.get("code", "")
        if entry.failure:
            why, counts = entry.failure, entry.failure.code != "ledger_rewound"
        elif code == "timeout":
            why, counts = _timeout(self._step), True
        else:
            why, counts = failures.because(code or "crashed", _INTERRUPTIONS.get(code, _CRASHED)), False
        # A replacement does not hear what became of the attempts of the job that it replaced.
        may_be_running = f"lost:{entry.lease}" in job.data or entry.kept_from is not None
        return (yield from self._in_doubt(entry, why, counts=counts, may_be_running=may_be_running))

    def _in_doubt(self, entry: Entry, why: Failure, *, counts: bool, may_be_running: bool = False) -> Script[Entry]:
        """With `counts`, running it again uses one of its retries."""
        step, did_nothing, note = self._step, entry.effect == "read", ""
        if step and step.find and not did_nothing:
            yield from self._save(entry := entry.but(failure=why if counts else entry.failure))
            try:
                if (found := (yield self._call(step.find, entry, step.timeout))) is not None:
                    return (yield from self._succeed(entry, found))
                note = "`find` did not find it."
            except Retry:
                if (entry.due or 0) > self._journal.now():
                    yield from self._save(entry.but(failure=why))
                    self._journal.suspension.wait(Wait(time=entry.due))
                did_nothing = not may_be_running
                note = "`find` did not find it, but its worker is not known to be dead, and may yet do it."
            except Unavailable as error:
                self._postpone(error)
            except Exception as error:
                self._abort.check()
                note = f"`find` failed with {outcomes.describe(error).rstrip('.')}."
        if not (did_nothing or (entry.repeatable and (step is None or step.repeatable))):
            yield from self.review(entry, why, note)
        self._cleared = True
        entry = entry if did_nothing else entry.but(effects="possible")
        if counts:
            return (yield from self._again_or_fail(entry, why, None))
        return self._journal.put(entry.but(state="unstarted", failure=None))

    def _follow(self, entry: Entry, verdict: StepVerdict) -> Script[Entry]:
        entry = entry.but(attempt=self._journal.claim.count("attempt"))  # so that the verdict is used only once
        if verdict.outcome == "rerun":
            self._cleared = True
            return self._journal.put(entry.but(state="unstarted", failures=0, failure=None))
        if verdict.outcome == "failed":
            why = failures.because("given_up", f"A reviewer, {verdict.by}, gave it up.")
            return (yield from self._end(entry, state="failed", failure=why, effects="possible"))
        if entry.kind == "undo":
            return (yield from self._succeed(entry, None))
        try:
            value = self._around.values.given(self._codec(entry), verdict.result)
        except JobsealError as error:
            yield from self.review(entry, failures.because(error.code, f"The reviewer's result is refused. {error}"))
        return (yield from self._succeed(entry, value))

    def _succeed(self, entry: Entry, value: Any) -> Script[Entry]:
        try:
            kept = yield self._around.values.keep(self._codec(entry), None if entry.kind == "undo" else value)
        except JobsealError as error:
            details = {"returned": as_far_as_possible(value)[:4000]}
            why = failures.because(error.code, f"It returned. {error.message}", unexpected=True, details=details)
            if entry.effect != "read":
                yield from self.review(entry, why)
            return (yield from self._fail(entry, why))
        return (yield from self._end(entry, kept.files, state="succeeded", failure=None, due=None, **kept.fields))

    def _again_or_fail(self, entry: Entry, why: Failure, asked: Retry | None) -> Script[Entry]:
        if self._step and entry.failures < self._step.retries:
            due = self._journal.now() + outcomes.milliseconds(outcomes.pause(asked, self._around.spec, entry.failures))
            return (
                yield from self._save(entry.but(state="waiting", due=due, failures=entry.failures + 1, failure=why))
            )
        if entry.effects != "none" and entry.undo is not None:  # its undo would need a result
            yield from self.review(entry, why)
        return (yield from self._fail(entry, why))

    def _fail(self, entry: Entry, why: Failure) -> Script[Entry]:
        if entry.kind == "undo":
            yield from self.review(entry, why)
        return (yield from self._end(entry, state="failed", failure=why))

    def _end(self, entry: Entry, files: list[str] | None = None, **outcome: Any) -> Script[Entry]:
        entry = self._journal.end(entry, files or (), cost=self._cost(entry), **outcome)
        yield self._journal.save()
        if self._abort.reason == "timeout" and self._abort.cut_short:
            self._journal.suspension.wait(Wait(time=self._journal.now()))  # only the step's own time had run out
        return entry

    def _save(self, entry: Entry) -> Script[Entry]:
        entry = self._journal.put(entry.but(cost=self._cost(entry)))
        yield self._journal.save()
        return entry

    def _postpone(self, error: Unavailable) -> NoReturn:
        """The whole job waits, as a tool's would, and the provider's health hears of it."""
        outcome = outcomes.chosen(error, self._around.spec, self._journal.claim)
        assert outcome is not None
        self._journal.suspension.halt(outcome)

    def _cost(self, entry: Entry) -> float:
        spent, self._spent = self._spent, 0
        return money.total([entry.cost, spent]) if spent else entry.cost

    def _codec(self, entry: Entry) -> Any:
        return self._step.function.about.result if self._step and entry.kind == "step" else codec_of(Any)

    def _call(self, function: Function, entry: Entry, timeout: float | None) -> Action[Any]:
        def start(step: RunningStep) -> Any:
            context = [self._around.context_for(step)] if function.about.takes_context else []
            return function.call(*context, *self._args, **self._kwargs)

        def run() -> Any:
            with self._running(entry) as step, self._abort.exposed(timeout):
                with django_orm.allowing_sync_queries():
                    value = start(step)
                if not inspect.iscoroutine(value):
                    return value
                if not asyncio._get_running_loop():
                    return self._around.runtime.wait(value)
                value.close()
                raise _Nothing(f"`{function.about.name}` gave a coroutine. Write it as an `async def`.")

        async def arun() -> Any:
            if not function.about.is_async:
                return run()
            try:
                with self._running(entry) as step, self._abort.at_most(timeout and timeout + _TIME_TO_CANCEL):
                    async with asyncio.timeout(timeout) as limit:
                        return await start(step)
            except TimeoutError:
                if limit.expired():
                    raise _TimedOut from None
                raise

        return Action(run, arun)

    @contextmanager
    def _running(self, entry: Entry) -> Iterator[RunningStep]:
        may_repeat = entry.tries > 1 or "code" in self._journal.claim.record
        step = RunningStep(entry.name, entry.token, may_repeat, entry.tries, entry.failures)
        reset = running.set(step)
        try:
            with transactions.committed_by_its_end(entry.name):
                yield step
        finally:
            running.reset(reset)
            self._spent += step.cost


class _TimedOut(Exception):
    pass


def _timeout(step: StepDefinition | None) -> Failure:
    whose = f"its timeout of {step.timeout:g} s" if step and step.timeout else "the workflow's timeout"
    return failures.because("timeout", f"It ran past {whose}.", unexpected=True)
