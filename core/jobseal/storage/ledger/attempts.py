"""The ledger's operations for the worker that runs a job: claiming it, noting its progress and finishing it."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic_core import PydanticSerializationError, to_json

from jobseal.base import limits
from jobseal.base.pieces import in_pieces
from jobseal.base.stored_json import from_json
from jobseal.model.record import integer
from jobseal.model.responses import Blame, Effects, Trouble
from jobseal.storage.ledger.calls import Call, Operation, call
from jobseal.storage.ledger.unconfirmed import UnconfirmedChildren

NoteType = Literal["progress", "log", "chunk", "warning", "artifact", "checkpoint", "command", "charge", "used"]
Held = tuple[str, str]  # a lease: the job's id and the token
Intent = Literal["go", "cancelled", "stale"]
OutcomeKind = Literal[
    # Of any attempt
    "succeeded", "failed", "cancelled", "retry", "unavailable", "error", "timeout", "unverified", "unknown",
    "waiting",
    # Of a workflow that has undone its steps
    "undone",
    # Seen from outside it
    "crashed", "shutdown", "unstarted",
    # Of a generation's phase call
    "submitted", "pending", "ready", "abandon",
    # Of a provider's pack, or one of its rows
    "deferred",
]  # fmt: skip

_START = re.compile(r'"start":"?(\d+)')  # in the record of a claim that is not repeatable


@dataclass(slots=True)
class Claim:
    """A leased job. The text fields are JSON, exactly as stored."""

    record: dict[str, Any]
    call: str
    checkpoint: str | None = None
    ref: str | None = None
    output: str | None = None
    pin: str | None = None
    unconfirmed: UnconfirmedChildren | None = None

    @property
    def id(self) -> str:
        return str(self.record["id"])

    @property
    def token(self) -> str:
        return str(self.record["token"])

    @property
    def held(self) -> Held:
        return self.record["id"], self.record["token"]

    def count(self, field: str) -> int:
        return integer(self.record.get(field))


@dataclass
class Outcome:
    """How an attempt or a phase call ended. `lua/modules/settlement.lua` decides what follows."""

    kind: OutcomeKind
    value: str | None = None  # JSON: the result, the provider's reference or its output
    artifact: str | None = None  # the name of the artifact that holds a large result
    annotations: str | None = None  # JSON: the zones of the result's times, and where it holds secrets
    masked: str | None = None  # JSON: the result as an event may show it, if that differs
    cache: str | None = None  # JSON: the cache's entries for the result
    wake: str | None = None  # JSON: what else a workflow waits for; see `lua/modules/waking.lua`
    step: str | None = None  # the entry that needs review
    code: str | None = None
    cause: str | None = None
    message: str | None = None
    error: str | None = None  # JSON: the error's text and details
    effects: Effects | None = None
    delay: int = 0  # in milliseconds
    retry_after: int | None = None  # the milliseconds for which the provider asked all callers to wait
    expires: bool = False  # the provider will not keep its output for long
    health: Trouble | None = None  # what the call showed of the provider
    blame: Blame | None = None
    handle: str | None = None  # what the provider's webhook would call the job


@dataclass
class Finished:
    """An outcome, and the lease that it ends."""

    id: str
    token: str
    outcome: Outcome

    def __post_init__(self) -> None:
        self.json = for_lua({"id": self.id, "token": self.token, **vars(self.outcome)})

    @classmethod
    def read(cls, text: bytes) -> "Finished":
        fields = from_json(text)
        return cls(fields.pop("id"), fields.pop("token"), Outcome(**fields))


class Slice(NamedTuple):
    """What a slot may claim at once. See `lua/modules/slices.lua`."""

    most: int
    tools: str  # those whose jobs have been short, separated by commas


def claim(worker: str, token: str) -> Operation[Claim | None]:
    rows = yield _starting("claim", {"worker": worker, "token": token}, _last_start)
    return _claim(rows[0]) if rows else None


def finish(id: str, token: str, outcome: Outcome, worker: str | None = None) -> Operation[bool]:
    """Returns whether this call settled the attempt. A repeated call does not, nor does one whose lease is gone."""
    return (yield from finish_many([Finished(id, token, outcome)], worker))[0]


def finish_many(finished: Sequence[Finished], worker: str | None = None) -> Operation[list[bool]]:
    settled: list[int] = []
    for piece in in_pieces(finished, limits.SLICE_JOBS):
        reply = yield call("finish", finished=_listed(piece), worker=worker)
        settled += reply[0]
    return list(map(bool, settled))


def finish_and_claim(
    finished: Sequence[Finished], worker: str, next_token: str, slice: Slice | None = None
) -> Operation[list[Claim]]:
    """Claims the best job, or a slice of jobs whose tokens count up from `next_token`."""
    arguments: dict[str, Any] = {"finished": _listed(finished), "worker": worker, "next_token": next_token}
    if slice:
        arguments |= {"most": slice.most, "short": slice.tools}
    _, rows = yield _starting("finish", arguments, lambda reply: _last_start(reply[1][:1]))
    return [_claim(row) for row in rows]


def claim_shared(worker: str, token: str, limit: int, *, polite: bool = False) -> Operation[list[Claim]]:
    arguments = {"worker": worker, "token": token, "limit": limit, "polite": polite}
    return [_claim(row) for row in (yield _starting("claim_shared", arguments, _last_start))]


def claim_phases(worker: str, token: str, limit: int, *, alone: bool) -> Operation[tuple[list[Claim], float | None]]:
    """Returns the claims, and the seconds until another phase call is due, or None if there is no other."""
    rows, due = yield call("claim_phases", worker=worker, token=token, limit=limit, alone=alone)
    return [_claim(row) for row in rows], None if due < 0 else due / 1000


def mark_submit(claim: Claim, pin: str | None = None) -> Operation[Intent]:
    arguments = {"id": claim.id, "token": claim.token, "pin": pin}
    reply: tuple[Intent, int] = yield _starting("mark_submit", arguments, lambda reply: int(reply[1]))
    return reply[0]


def note(claim: Claim, number: int, type: NoteType, data: str, name: str | None = None) -> Operation[bool]:
    """Record something about the attempt, and return whether its lease still holds."""
    return bool((yield call("note", id=claim.id, token=claim.token, number=number, type=type, name=name, data=data)))


def given(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that have a value, since Lua takes `null` for true. Redis cannot store a `true`, so that becomes 1."""
    return {
        name: 1 if value is True else value
        for name, value in fields.items()
        if value is not None and value is not False and value != ""
    }


def for_lua(fields: Mapping[str, Any]) -> bytes:
    """JSON on one line. Lua refuses half of a surrogate pair, which an error's text may hold."""
    try:
        return to_json(given(fields))
    except PydanticSerializationError:
        return json.dumps(given(fields), ensure_ascii=False).encode(errors="replace")


def _listed(finished: Sequence[Finished]) -> bytes:
    return b"[%b]" % b",".join([each.json for each in finished])


def _claim(row: list[Any]) -> Claim:
    record, stored_call, *rest = row
    return Claim(from_json(record), stored_call or "", *rest)


def _starting(script: str, arguments: dict[str, Any], number: Callable[[Any], int]) -> Call:
    """The record that unrepeatable work may have started must be on disk before the work begins."""
    return Call(script, arguments, durable=lambda reply: number(reply) > 0, starts=number)


def _last_start(rows: list[Any]) -> int:
    return max((int(found[1]) for row in rows if (found := _START.search(row[0]))), default=0)
