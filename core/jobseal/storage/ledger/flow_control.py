"""The ledger's operations on limits, queues and tenants."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from jobseal.base import canonical, money
from jobseal.model.flow import TenantChange, parse_rate, parse_tokens
from jobseal.model.record import integer
from jobseal.model.views import pairs
from jobseal.storage.ledger.calls import Operation, call, durable_call

QueueAction = Literal["pause", "resume"]


class Limits(NamedTuple):
    overrides: dict[str, dict[str, Any]]  # what operators have set, by the limiter's name
    running: dict[str, int]  # the jobs in flight under each limit that was asked for
    tokens: dict[str, int]  # the tokens that count against each of them now


class Lane(NamedTuple):
    """Those of a lane's ready jobs that wait for one reason."""

    queue: str
    tool: str
    kind: Literal["tool", "generation"]
    depth: int
    oldest_at: int  # when the job that has waited longest became ready
    waiting: str  # why its jobs wait


@dataclass(frozen=True)
class Queues:
    lanes: list[Lane]  # those that have ready jobs
    in_flight: dict[str, int]  # by lane: the generations and packs that await their next phase call
    paused: set[str]
    slots: dict[str, int]  # of the live workers that serve each queue
    polled: set[str]  # the queues that a live poller serves


@dataclass(frozen=True)
class Tenant:
    backlog: int
    max_backlog: int | None
    budget: float | None
    spent: float
    reserved: float


def encode_limit(given: Mapping[str, Any]) -> str:
    """A limit's `rate`, `concurrency` and `tokens`, whichever are given, as the scripts read them. 0 is no limit."""
    fields = {name: value or 0 for name, value in given.items() if name in ("rate", "concurrency", "tokens", "key")}
    if "rate" in given:
        fields["count"], fields["period"] = parse_rate(given["rate"]) if given["rate"] else (0, 0)
    if "tokens" in given:
        fields["token_count"], fields["token_period"] = parse_tokens(given["tokens"]) if given["tokens"] else (0, 0)
    return canonical.dumps(fields)


def limits(names: Collection[str]) -> Operation[Limits]:
    flat, loads = yield call("limits", gates=",".join(names))
    overrides = {name[:-1]: json.loads(text) for name, text in pairs(flat).items() if name.endswith("!")}
    running, tokens = ({name: load[part] for name, load in zip(names, loads, strict=True)} for part in (0, 1))
    return Limits(overrides, running, tokens)


def override_limit(limiter: str, override: Mapping[str, Any] | None) -> Operation[None]:
    """With None, the limiter goes back to what the code declares."""
    yield durable_call("limits", gate=limiter, override="none" if override is None else encode_limit(override))


def recheck_throttled(cursor: str | None) -> Operation[str | None]:
    """Look again at some of the jobs that limits hold back. Returns the cursor for the rest, or None at the end.

    Without a cursor, this does nothing unless a limit has changed. The cursor "0" starts a pass in any case.
    """
    reply: str = yield call("recheck_throttled", cursor=cursor)
    return None if reply == "0" else reply


def queues(name: str | None = None, action: QueueAction | None = None) -> Operation[Queues]:
    """Read all queues, after applying `action` to the one that is named."""
    rows, in_flight, after, *rest = yield (durable_call if action else call)("queues", queue=name, action=action)
    while after:
        more_rows, more_in_flight, after, *rest = yield call("queues", after=after)
        rows, in_flight = rows + more_rows, in_flight + more_in_flight
    fields, capacity = rest
    lanes = []
    for lane, kind, depth, oldest_at, waiting in rows:
        queue, tool, *_ = lane.split("/")
        lanes.append(Lane(queue, tool, kind, depth, oldest_at, waiting))
    paused = {field.removeprefix("paused:") for field in fields if field.startswith("paused:")}
    slots = {lane.removesuffix("/tool"): integer(n) for lane, n in pairs(capacity).items() if lane.endswith("/tool")}
    polled = {lane.removesuffix("/generation") for lane in pairs(capacity) if lane.endswith("/generation")}
    return Queues(lanes, dict(in_flight), paused, slots, polled)


def held(tenant: str | None) -> Operation[int]:
    """How many jobs wait to be released, in one tenant or in all."""
    return int((yield call("held", tenant=tenant)))


def tenant(name: str, change: TenantChange | None = None) -> Operation[Tenant]:
    """Read a tenant's backlog and spending, after applying `change`."""
    changes = change.model_dump(exclude_unset=True, exclude={"reset_spent"}) if change else {}
    if "budget" in changes:
        changes |= money.fields("budget", changes["budget"])
    if change and change.reset_spent:
        changes |= money.fields("spent", 0)
    changes = {field: "none" if value is None else str(value) for field, value in changes.items()}
    text = canonical.plain(changes) if changes else None
    return _tenant(pairs((yield (durable_call if changes else call)("tenant", tenant=name, changes=text))))


def restricted_tenants(after: str | None, limit: int) -> Operation[dict[str, Tenant]]:
    """Those that have a budget or a cap, in the order of their names."""
    rows = yield call("restricted_tenants", after=after, limit=limit)
    return {name: _tenant(pairs(flat)) for name, flat in rows}


def _tenant(record: Mapping[str, Any]) -> Tenant:
    return Tenant(
        backlog=integer(record.get("backlog")),
        max_backlog=integer(record.get("max_backlog")) or None,
        budget=money.read(record, "budget"),
        spent=money.read(record, "spent") or 0,
        reserved=money.read(record, "reserved") or 0,
    )
