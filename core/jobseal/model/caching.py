"""The result cache's documents: a job's terms, a kept result, and what a tool with its own key supplies."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field

from jobseal.base import canonical, limits
from jobseal.base.seal import Sealer


def _seconds(span: object) -> float:
    if isinstance(span, timedelta):
        return span.total_seconds()
    if isinstance(span, int | float) and not isinstance(span, bool):
        return span
    if isinstance(span, str) and (form := re.fullmatch(r"(\d{1,9})([smhd])", span, re.ASCII)):
        return int(form[1]) * limits.SECONDS_IN[form[2]]
    raise ValueError('Must say how long a result is kept: "90s", "15m", "12h", "30d", seconds or a timedelta')


Lifetime = Annotated[float, BeforeValidator(_seconds), Field(ge=1, le=limits.CACHE_SECONDS)]


@dataclass(frozen=True)
class CacheKey:
    """For an adapter whose tools share their entries, because they send the same requests."""

    request: Callable[[dict[str, Any]], Any]
    """From the validated arguments to JSON values that stand for the call. The order of keys counts."""
    parse: Callable[[Any], Any]
    """From the `answer` that another tool kept to this tool's result. If it raises, the job runs."""
    made_from: Sequence[Any] = ()
    """The values, functions and classes that shape an answer. They stand in for the tool's source text."""


@dataclass(frozen=True)
class Answered:
    """What a tool with a `CacheKey` returns. A bare result from such a tool is not kept."""

    result: Any
    answer: Any


class Entry(BaseModel):
    """A kept result. The result's own text is stored beside it."""

    key: str
    job: str
    at: int  # in milliseconds
    code_digest: str
    result_digest: str
    result_artifact: str | None = None
    annotations: str | None = None
    shared: bool = False  # its key is a `CacheKey`, so the job that takes it may be another tool's
    answer: str | None = None  # JSON
    files: dict[str, str] = {}  # each artifact's listing, by name

    def sealed(self, sealer: Sealer) -> tuple[str, str]:
        """The seal, and the text that it covers."""
        body = self.model_dump_json(exclude_defaults=True)
        return sealer.seal("cache-entry", body), body

    @classmethod
    def verified(cls, sealer: Sealer, key: str, seal: str, body: str, result: str) -> Self | None:
        """The entry, if a worker made it for this key and this result."""
        if not sealer.verify("cache-entry", body, seal):
            return None
        entry = cls.model_validate_json(body)
        return entry if (entry.key, entry.result_digest) == (key, canonical.digest(result)) else None


class Cleared(BaseModel):
    removed: int = Field(description="How many cached results.")


def terms(record: Mapping[str, Any]) -> str:
    """What a job's `cache_seal` is made over.

    These fields are outside the job's own seal, so that a worker of release 0.1 can still verify and run the job.
    """
    names = ("id", "tenant", "fingerprint", "cache_key", "cache_ttl", "code_digest", "refresh")
    return "\n".join(str(record.get(name, "")) for name in names)


def has_sealed_terms(sealer: Sealer, record: Mapping[str, Any]) -> bool:
    return "cache_key" in record and sealer.verify("cache-terms", terms(record), record.get("cache_seal", ""))
