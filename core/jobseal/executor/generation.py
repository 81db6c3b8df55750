"""One phase call of a generation: it calls the role that the phase needs, and reports the outcome.

`model/transitions.py` says which phase follows each outcome.
"""

import asyncio
import json
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol, TypeGuard

from jobseal.base import canonical, limits, scrub, values
from jobseal.base.errors import JobsealError
from jobseal.catalog import results
from jobseal.catalog.restore import Unverified, recognise
from jobseal.catalog.spec import Spec
from jobseal.executor import caching, groups, outage, outcomes, pins, return_values
from jobseal.executor.abort import Abort
from jobseal.executor.context import Context, SecretMissing
from jobseal.executor.outcomes import describe, failure, milliseconds
from jobseal.executor.reports import Notes
from jobseal.executor.roles import RoleTimeout, call_role
from jobseal.executor.runtime import Runtime
from jobseal.model.kinds import Role
from jobseal.model.responses import Failed, Pending, Ready, ToolError, Unavailable
from jobseal.storage.ledger import providers
from jobseal.storage.ledger.attempts import Claim, Outcome

LONGEST_PAUSE = 60  # between tries of a role that fails


class GenerationStore(Notes, Protocol):
    """What a phase call needs from the ledger before it ends."""

    async def mark_submit(self, claim: Claim, pin: str | None) -> bool:
        """Write the submit marker durably, before the submit is sent. False means that it must not be."""

    def straggling(self, claim: Claim, outcome: "asyncio.Future[Outcome | None]") -> None:
        """A role outlived its timeout. If it yet brings an outcome, record that."""


async def run_phase(runtime: Runtime, claim: Claim, store: GenerationStore) -> Outcome:
    try:
        # Only the submit uses the input. After it the work is paid for, and no validator may stand in its way.
        call = PhaseCall(runtime, claim, store, recognise(runtime.sealer, runtime.catalog, claim.record, claim.call))
        if claim.record.get("phase") == "submitting" and "intent" not in claim.record:  # it has no submit marker
            return await call.submit()
        pins.read(runtime.sealer, claim)
    except Unverified as error:
        return failure("unverified", error.code, str(error))
    return await call.after_the_marker()


class PhaseCall:
    def __init__(self, runtime: Runtime, claim: Claim, store: GenerationStore, spec: Spec) -> None:
        self.runtime = runtime
        self.claim = claim
        self.store = store
        self.spec = spec
        self.cancel_requested = "cancel" in claim.record
        self.time_left = (claim.count("deadline") - claim.count("now")) / 1000
        self.failed_enough = claim.count("tries") + 1 >= limits.ROLE_FAILURES

    @cached_property
    def ctx(self) -> Context:
        """That of the role which was called last."""
        return self._context()

    async def submit(self) -> Outcome:
        try:
            # In a thread, since validators and the execution identity are the user's code and may be slow.
            restoring = asyncio.to_thread(self.runtime.restore, self.claim)
            call = await asyncio.wait_for(restoring, self.spec.role_timeout("submit"))
        except TimeoutError:
            return failure("failed", "timeout", outcomes.SLOW_RESTORE)
        except ToolError as error:  # from its execution identity
            return outcomes.declared(error)
        try:
            pin = pins.make(self.runtime.sealer, self.claim, call)
        except Exception as error:
            return failure("failed", "not_submitted", f"The request cannot be written: {describe(error)}", error=error)
        self.claim = replace(self.claim, pin=pin)
        if not await self.store.mark_submit(self.claim, self.claim.pin):
            return failure("cancelled", "cancelled", "The job was cancelled before it was sent.")
        return await self._submit(**call.arguments)

    async def _submit(self, /, *args: Any, **kwargs: Any) -> Outcome:
        try:
            return await self._sent(await self._call("submit", *args, **kwargs))
        except Exception as error:
            # One task's word that it sent nothing does not cover a task beside it.
            outcome = None if groups.others_acted(error) else outcomes.chosen(error, self.spec, self.claim)
            return outcome or await self.find(role_failed("submit", error), error)

    async def after_the_marker(self) -> Outcome:
        match self.claim.record.get("phase"):
            case "submitting":
                return await self.find("The poller stopped during the submit")
            case "polling":
                return await self.poll()
            case "accepting":
                return await self.accept()
            case "cancelling":
                return await self.cancel()
        return failure("unverified", "bad_record", "The job's phase was changed by hand.")

    async def find(self, why: str, error: BaseException | None = None) -> Outcome:
        """The submit may or may not have arrived. It is never sent again to find out."""
        found = "it has no `find` role"
        if self._has("find"):
            try:
                ref = await self._call("find")
                if ref is not None:
                    return self._submitted(ref)
                found = "`find` found nothing, which proves nothing"
            except Exception as failed:
                if not self.failed_enough:
                    return self._again("find", failed)
                found = role_failed("find", failed)
        message = f"{why}. The provider may have the job and may charge for it: {found}."
        advice = (
            f"Look for submit token {self.ctx.submit_token} at the provider. Then `jobseal resolve {self.claim.id}` "
            "with `attach --ref REF` if it is there, or `rerun` or `failed` if it is not."
        )
        outcome = failure("unknown", "submit_unknown", message, effects="possible", error=error, next=advice)
        return outcomes.with_health(outcome, error)

    async def poll(self) -> Outcome:
        """A job that is cancelled or out of time is polled once more, because a completed result wins."""
        stopping = "cancelled" if self.cancel_requested else "timeout" if self.time_left <= 0 else None
        try:
            outcome = await self._follow(await self._call("poll", self._ref), "provider_failed")
        except outcomes.TurnedAway as refusal:
            delay = outcomes.pause(None, self.spec, self.claim.count("attempt") - 1)
            return failure("unavailable", "unavailable", str(refusal), delay=delay)
        except outcomes.WorkLost as lost:
            return self._lost(lost)
        except Exception as error:
            if _gives_up(error):
                return outcomes.declared(error)
            outcome = self._again("poll", error)
            if stopping == "timeout":
                # The provider may well have finished. Cancelling blindly would throw that away and hide the fault.
                advice = f"Mend the cause, then `jobseal resolve {self.claim.id} attach` polls it again."
                message = (
                    f"The job reached its deadline with its outcome unknown, because {role_failed('poll', error)}."
                )
                return (
                    failure("unknown", "poll_failed", message, error=error, next=advice)
                    if self.failed_enough
                    else outcome
                )
        if stopping and outcome.kind in ("pending", "error"):
            return replace(outcome, kind="abandon", code=stopping)
        return outcome

    async def accept(self) -> Outcome:
        try:
            return await self._fetch(await self._unpack())
        except outcomes.WorkLost as lost:
            return self._lost(lost)
        except Exception as error:
            if _gives_up(error):
                return outcomes.declared(error)
            # The deadline is the provider's, which has met it. Our own store is waited for as long as it takes.
            ours = outage.is_trouble(error)
            hopeless = isinstance(error, JobsealError) and not error.retryable and not ours
            overdue = self.cancel_requested or (self.time_left <= 0 and not ours)
            if not hopeless and not (self.failed_enough and overdue):
                return self._again("accept", error)
            advice = f"Mend the cause, then `jobseal resolve {self.claim.id} attach` fetches it again at no charge."
            message = f"The provider finished, but {role_failed('accept', error)}."
            return failure("unknown", "accept_failed", message, effects="applied", error=error, next=advice)

    async def _fetch(self, stored: dict[str, Any]) -> Outcome:
        outcome = await asyncio.to_thread(self._store, await self._call("accept", self._ref, stored["output"]))
        if code := self.claim.record.get("stopping"):
            message = f"{stored['failure']} What it made is kept in the job's artifacts."
            return failure("cancelled" if code == "cancelled" else "failed", code, message, effects="applied")
        return outcome

    async def cancel(self) -> Outcome:
        """The role may answer as `poll` does, for a provider that takes a while to stop or finishes first."""
        code = "timeout" if self.claim.record.get("stopping") == "timeout" else "cancelled"
        why = f"The provider did not finish within {self.claim.count('timeout') / 1000:g} s"
        why = why if code == "timeout" else "The job was cancelled"
        if not self._has("cancel"):
            message = f"{why}. It has no `cancel` role, so the provider may go on and charge for it."
            return failure("unknown" if code == "timeout" else "cancelled", code, message)
        try:
            answer = await self._call("cancel", self._ref)
            if isinstance(answer, Pending) and self.time_left <= 0:
                return failure("unknown", "cancel_failed", f"{why}, but the provider has not confirmed it.")
            if isinstance(answer, Pending | Ready) or (isinstance(answer, Failed) and answer.output is not None):
                return await self._follow(answer, code)
        except Exception as error:
            if not self.failed_enough or (isinstance(error, Unavailable) and self.time_left > 0):
                return self._again("cancel", error)
            return failure("unknown", "cancel_failed", f"{why}, but {role_failed('cancel', error)}.", error=error)
        message = f"{why}, and the provider was told to stop."
        return failure("failed" if code == "timeout" else "cancelled", code, message)

    async def _sent(self, answer: object) -> Outcome:
        """A provider that does the work within the request gives its outcome in place of a reference."""
        if isinstance(answer, Ready | Failed):
            return await self._follow(answer, "provider_failed")
        return self._submitted(answer)

    async def _follow(self, answer: object, code_if_failed: str) -> Outcome:
        if isinstance(answer, Ready):
            return Outcome("ready", value=await self._pack({"output": answer.output}), expires=bool(answer.expires))
        if isinstance(answer, Failed):
            if answer.output is None:
                return failure("failed", code_if_failed, str(answer.message), effects="possible")
            partial = {"output": answer.output, "failure": scrub.message(str(answer.message), limits.MESSAGE_CHARS)}
            return Outcome("ready", value=await self._pack(partial), code=code_if_failed)
        if not isinstance(answer, Pending):
            raise TypeError(f"it must return Pending, Ready or Failed, not {type(answer).__name__}")
        if answer.progress is not None or answer.message is not None:
            self.ctx.progress(answer.progress, answer.message)
        wait = self.spec.declared.poll_every if answer.after is None else answer.after
        return Outcome("pending", delay=milliseconds(min(wait, self.time_left)))

    async def _call(self, role: Role, /, *args: Any, **kwargs: Any) -> Any:
        # Each call has its own context, so that one which outlives its timeout stays aborted.
        self.ctx = self._context()
        try:
            return await call_role(self.runtime, self.ctx, self.spec, role, *args, **kwargs)
        except RoleTimeout as timeout:
            self.store.straggling(self.claim, asyncio.ensure_future(self._late(role, timeout.straggler)))
            raise
        except ExceptionGroup as group:
            if role == "submit":
                raise
            cause = groups.cause(group)  # any other role may be called again, whatever its other tasks did
        raise cause

    def _store(self, value: Any) -> Outcome:
        """It does not wait for the store, since `accept` can be called again."""
        value, answer = caching.unwrap(value)
        result = results.encode(self.ctx._store, self.spec, results.settled(value))
        return return_values.store_result(self.ctx, result, 0, answer)

    async def _late(self, role: Role, straggler: "asyncio.Future[Any]") -> Outcome | None:
        await asyncio.wait([straggler])
        if role != "submit" or straggler.cancelled() or straggler.exception():
            return None
        return await self._sent(straggler.result())

    def _context(self) -> Context:
        return Context(self.runtime, self.claim, Abort(), self.store)

    def _has(self, role: Role) -> bool:
        return callable(getattr(self.spec.target, role, None))

    @property
    def _ref(self) -> Any:
        return json.loads(self.claim.ref or "null")

    def _submitted(self, ref: Any) -> Outcome:
        try:
            text = results.write(ref := values.jsonable(ref))
        except ValueError:
            text = ""
        if ref is None or not 0 < len(text) <= limits.REFERENCE_BYTES:
            # A reviewer needs what it did return in order to attach the job to the work that is being charged for.
            wanted = f"the provider's reference, as JSON of at most {limits.REFERENCE_BYTES:,} bytes"
            raise ValueError(f"it must return {wanted}, and not {scrub.message(repr(ref), 1000)}")
        delay = milliseconds(min(self.spec.declared.poll_every, self.time_left))
        return Outcome("submitted", value=text, handle=providers.handle(ref), delay=delay)

    def _lost(self, lost: outcomes.WorkLost) -> Outcome:
        if lost.repeatable or self.cancel_requested:  # the ledger cancels the job in place of the retry
            delay = outcomes.pause(lost, self.spec, self.claim.count("failures"))
            return failure("retry", "provider_lost", str(lost), effects="possible", delay=delay)
        advice = f"If it may run again, `jobseal resolve {self.claim.id} rerun`. Otherwise resolve it as `failed`."
        return failure("unknown", "provider_lost", str(lost), effects="possible", next=advice)

    def _again(self, role: Role, error: Exception) -> Outcome:
        pause = outcomes.pause(error, self.spec, self.claim.count("tries"), longest=LONGEST_PAUSE)
        delay = min(pause, self.time_left) if role == "poll" and self.time_left > 0 else pause
        outcome = failure("error", f"{role}_failed", f"{role_failed(role, error)}.", delay=delay, error=error)
        return outcomes.with_health(outcome, error)

    async def _pack(self, stored: dict[str, Any]) -> str:
        """A provider's output may hold whole files. Those wait for `accept` in the store, and not in Redis."""
        text = results.write_for_python(stored)
        if len(text) <= limits.INLINE_RESULT_BYTES:
            return text
        try:
            return canonical.plain({"file": vars(await self.ctx.asave(text.encode(), name="provider-output.json"))})
        except outage.NotStored:
            if len(text) > limits.LEDGER_RESULT_MOST_BYTES:
                raise
            return text  # the provider may not give it a second time

    async def _unpack(self) -> Any:
        stored = json.loads(self.claim.output or "")
        return (
            json.loads(await asyncio.to_thread(self.ctx.artifact(stored["file"]).read)) if "file" in stored else stored
        )


def _gives_up(error: Exception) -> TypeGuard[ToolError]:
    """A poller that lacks a credential is no reason to drop work that the provider is charging for."""
    return isinstance(error, ToolError) and not isinstance(error, SecretMissing)


def role_failed(role: Role, error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return f"A task of `{role}` failed with {describe(error).rstrip('.')}"
    if isinstance(error, RoleTimeout):
        return str(error)
    if isinstance(error, Unavailable | outcomes.InDoubt | JobsealError):
        return f"`{role}` failed: {str(error).rstrip('.')}"
    return f"`{role}` failed with {describe(error).rstrip('.')}"
