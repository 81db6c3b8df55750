"""Carries Pydantic AI's own errors through the journal, so that fallbacks and hooks see their types in a replay too."""

from typing import Any

from pydantic_ai import exceptions
from pydantic_core import to_jsonable_python

from jobseal.executor.origins import STEP_CAUSE
from jobseal.executor.workflow.failures import ENTRY, with_subclasses
from jobseal.model.responses import ToolError

CARRIED = (exceptions.AgentRunError, exceptions.UserError)
PASSING = (
    exceptions.ModelRateLimitError,
    exceptions.ModelUnavailableError,
    exceptions.ModelServerError,
    exceptions.ModelConnectionError,
)
_LONGEST = 2000  # characters of an attribute, such as the body of a provider's response


class AgentError(ToolError):
    """The recorded form of one of `CARRIED`."""

    next = "Mend the cause, and retry the job. It goes on from this step."
    kinds: list[str]
    attributes: dict[str, Any]


def is_passing(error: Exception) -> bool:
    if isinstance(error, exceptions.ModelQuotaExceededError):
        return False
    status = error.status_code if isinstance(error, exceptions.ModelHTTPError) else 0
    return isinstance(error, PASSING) or status in (408, 429) or status >= 500


def recorded(error: Exception) -> AgentError:
    """A response's headers are left out, since they may hold credentials."""
    public = {name: None if name == "headers" else each for name, each in vars(error).items() if name[0] != "_"}
    attributes = {name: _bounded(each) for name, each in public.items()}
    return AgentError(str(error), kinds=_kinds_of(type(error)), attributes=attributes)


def rebuilt(failure: AgentError) -> Exception:
    """Its class is one that is loaded already, and the nearest to the recorded one."""
    kinds = set(failure.kinds)
    known = [each for base in CARRIED for each in with_subclasses(base) if set(_kinds_of(each)) <= kinds]
    kind = max(known, key=lambda each: len(each.__mro__))
    error = kind.__new__(kind)  # its own `__init__` may take anything
    Exception.__init__(error, str(failure))
    vars(error).update(failure.attributes, message=str(failure))
    vars(error).update({name: vars(failure)[name] for name in (ENTRY, STEP_CAUSE)})
    return error


def _bounded(value: object) -> Any:
    plain = to_jsonable_python(value, bytes_mode="base64", fallback=str)
    return plain if len(text := str(plain)) <= _LONGEST else text[:_LONGEST]


def _kinds_of(kind: type) -> list[str]:
    return [each.__qualname__ for each in kind.__mro__ if issubclass(each, CARRIED)]
