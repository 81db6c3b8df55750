"""A job's stream: the chunks that readers see, and the form in which the ledger keeps them.

A stored chunk is one line of JSON. Plain text is a string, so that a token takes few bytes. Any other chunk is an
object with the fields of `Chunk` that are set.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic_core import to_json

from jobseal.base import canonical, limits, values
from jobseal.base.errors import JobsealError
from jobseal.base.stored_json import from_json

TRUNCATED = '{"type":"truncated"}'

_TEXT_CHARS = limits.CHUNK_BYTES // 8  # JSON writes a character in at most six bytes


class Chunk(BaseModel):
    """One piece of a job's stream."""

    id: str = Field(description="A cursor: pass it as `cursor` or `Last-Event-ID` to read on from here.")
    type: Literal["text", "data", "restart", "truncated"] = Field(
        default="text",
        description="The tool sent `text` or `data`. After `restart`, its work began again. "
        "After `truncated`, the stream was full.",
    )
    text: str = Field(default="", description="Empty unless the type is `text`.")
    data: Any = Field(default=None, description="Null unless the type is `data`.")
    channel: str | None = Field(default=None, description="The tool's own label, or a command's `stdout` or `stderr`.")
    step: str | None = Field(default=None, description="The step or role that sent it, or that alone began again.")
    attempt: int | None = Field(default=None, description="For a `restart` of the whole job, the attempt that began.")


class StreamPage(BaseModel):
    items: list[Chunk]
    more: bool = Field(description="Further chunks can be read at once.")
    ended: bool = Field(description="The job has settled, and no chunk follows these.")


def encode(value: object, channel: str | None = None, step: str | None = None) -> Iterator[str]:
    """The stored chunks for what a tool sent: one, unless it is a text that is empty or too long for one."""
    if channel is not None and not (isinstance(channel, str) and re.fullmatch(limits.NAME_PATTERN, channel)):
        raise ValueError("A `channel` is a name of up to 64 letters, digits and `_.-`.")
    labels = {name: label for name, label in (("channel", channel), ("step", step)) if label}
    if not isinstance(value, str):
        yield _encode_data(value, labels)
        return
    text = value.encode(errors="backslashreplace").decode()  # a lone surrogate could never be served
    for start in range(0, len(text), _TEXT_CHARS):
        part = text[start : start + _TEXT_CHARS]
        yield canonical.dumps({"text": part} | labels if labels else part)


def restart(step: str) -> str:
    """The mark that says that one step begins again. The ledger itself marks a new attempt of the whole job."""
    return canonical.dumps({"type": "restart", "step": step})


def fields_of(stored: str) -> dict[str, Any]:
    value = from_json(stored)
    return {"text": value} if isinstance(value, str) else dict(value)


def from_fields(fields: dict[str, Any]) -> str:
    return to_json(fields["text"] if fields.keys() == {"text"} else fields).decode()


def decode(number: int, stored: str) -> Chunk:
    return Chunk(id=str(number), **fields_of(stored))


def position(cursor: str | None) -> int:
    """How many chunks come before the ones that follow the cursor."""
    if cursor and not re.fullmatch(r"[0-9]{1,14}", cursor):
        raise JobsealError("invalid_request", "The `cursor` is not the id of a chunk.")
    return int(cursor or 0)


def _encode_data(value: object, labels: dict[str, str]) -> str:
    if isinstance(value, bytes | bytearray | memoryview):
        raise TypeError("A chunk is text or a JSON value. Decode the bytes, or store them with `ctx.save`.")
    try:
        data = values.jsonable(value)
        canonical.check_depth(data)
        stored = to_json({"type": "data", "data": data} | labels, inf_nan_mode="strings")
    except (ValueError, JobsealError) as error:
        raise ValueError(f"The chunk cannot be written as JSON: {str(error).rstrip('.')}.") from None
    if len(stored) > limits.CHUNK_BYTES:
        raise ValueError(f"A chunk that is not text may have {limits.CHUNK_BYTES:,} bytes. Put more in `ctx.save`.")
    return stored.decode()
