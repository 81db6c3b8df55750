"""One run of a Lua script, and what the client has to guarantee around it. Only this package builds calls."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(slots=True)
class Call:
    script: str
    arguments: Mapping[str, Any]

    durable: Callable[[Any], bool] | None = None
    """Tells from the reply whether the write must reach the disk before the caller goes on."""

    starts: Callable[[Any], int] | None = None
    """For a script that can start unrepeatable work. Reads that start's number from the reply, or gives 0."""

    admits: bool = False
    """It adds new work, so it is refused if the server is unsuitable. Work that was admitted may always finish."""

    seals: bool = False
    """It stores something sealed, so the process must hold the secret that the ledger uses."""

    detects_rewinds: bool = False
    """The ledger is first compared with its marks, if that is due, even though the call starts no work."""

    locates: bool = False
    """It says whether to ask the database. Where there is one, a restart of Redis must have been noticed first."""

    allow_oom: bool = False
    """It runs even when Redis is full, whatever the script's own flags say."""

    meanwhile: Callable[[], object] | None = None
    """Work for a sync caller to do while Redis runs the script. It may be called any number of times, or never."""


@dataclass(slots=True)
class Query:
    """A read of the database. `name` is `MODULE.FUNCTION` in `storage/database`, which is imported only then."""

    name: str
    arguments: Mapping[str, Any]

    optional: bool = False
    """A process that has no database gets None, and no error."""

    version: int = 0
    """The last copy that Redis knows the database to have. One that lacks it is refused, since it would mislead."""


Operation = Generator[Call | Query, Any, T]
"""A generator that yields calls and queries, and is sent their replies. They are combined with `yield from`."""


def always(reply: object) -> bool:
    """For `Call.durable`, where every reply must wait for the disk."""
    return True


def call(script: str, /, **arguments: object) -> Call:
    return Call(script, arguments)


def durable_call(script: str, /, **arguments: object) -> Call:
    return Call(script, arguments, durable=always)


def sealing_call(script: str, /, **arguments: object) -> Call:
    return Call(script, arguments, durable=always, seals=True)


def admitting_call(script: str, /, **arguments: object) -> Call:
    return Call(script, arguments, durable=always, admits=True, seals=True)
