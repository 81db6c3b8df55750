"""Records the exception that a step raised, and makes it again for each replay."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

from jobseal.base import canonical
from jobseal.catalog.signature import details_model
from jobseal.executor import origins, outcomes
from jobseal.model.responses import StepFailed, ToolError
from jobseal.model.steps import Entry, Failure
from jobseal.storage.ledger.attempts import Outcome

E = TypeVar("E", bound=Exception)

ENTRY = "_jobseal_entry"  # on an exception: the id of the entry that it was made from


def declared(error: ToolError) -> Failure:
    return _from(outcomes.declared(error), type=_name_of(type(error)))


def unexpected(error: BaseException) -> Failure:
    return _from(outcomes.failure("error", "exception", outcomes.describe(error), error=error), unexpected=True)


def because(code: str, message: str, *, unexpected: bool = False, **extra: Any) -> Failure:
    return _from(outcomes.failure("failed", code, message, **extra), unexpected=unexpected)


def exception_of(entry: Entry) -> Exception:
    failure = entry.failure
    assert failure is not None, "an entry is stored as failed only with its failure"
    error: Exception
    if failure.type is None:
        error = StepFailed(entry.name, failure.code, failure.body["message"])
        if traceback := failure.body.get("traceback"):
            error.add_note(traceback)
    else:
        error = _tool_error(failure, entry)
    vars(error).update({ENTRY: entry.id, origins.STEP_CAUSE: failure.cause})
    return error


def _tool_error(failure: Failure, entry: Entry) -> ToolError:
    """Its class is found by name, or by its code if a deploy has moved it."""
    known = list(with_subclasses(ToolError))
    named = [each for each in known if _name_of(each) == failure.type] or [c for c in known if c.code == failure.code]
    kind = named[-1] if named else ToolError
    details = failure.body.get("exact_details") or failure.body.get("details") or {}
    with suppress(Exception):  # or else they stay JSON
        details = dict(details_model(kind).model_validate_json(canonical.plain(details)))
    error = kind.__new__(kind)  # its own `__init__` may take anything
    Exception.__init__(error, failure.body["message"])
    vars(error).update(details, next=failure.body.get("next", kind.next), effects=entry.effects)
    if kind.code != failure.code:
        error.code = failure.code
    return error


def _from(outcome: Outcome, **more: Any) -> Failure:
    return Failure(code=str(outcome.code), cause=str(outcome.cause), body=json.loads(str(outcome.error)), **more)


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def with_subclasses(kind: type[E]) -> Iterator[type[E]]:
    yield kind
    for each in kind.__subclasses__():
        yield from with_subclasses(each)
