"""The ledger's operations on the result cache. Entries are written by `finish`, and removed by `purge`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jobseal.base import canonical
from jobseal.base.stored_json import from_json
from jobseal.storage.ledger.attempts import Claim
from jobseal.storage.ledger.calls import Call, Operation, call

AT_ONCE = 50


@dataclass(frozen=True)
class Hit:
    """A job and the entry under its key. Neither has been verified."""

    record: dict[str, Any]
    call: str
    seal: str
    body: str
    result: str


@dataclass(frozen=True)
class Verdict:
    """What becomes of a hit. Without a `result`, the job goes past this entry."""

    id: str
    seal: str
    forged: bool = False
    result: str | None = None
    cached_from: str | None = None
    artifact: str | None = None
    annotations: str | None = None
    files: dict[str, str] | None = None


def due() -> Operation[tuple[list[Hit], float | None]]:
    """Move waiting duplicates on. Returns some hits, and the seconds until there is more to do, if there will be."""
    # It needs the ledger's secret, since with another one every entry would look forged.
    rows, later = yield Call("cache_due", {"limit": AT_ONCE}, seals=True)
    hits = [Hit(from_json(record), *(text or "" for text in rest)) for record, *rest in rows]
    return hits, None if later < 0 else later / 1000


def deliver(verdicts: Sequence[Verdict]) -> Operation[None]:
    plain = [{name: value for name, value in vars(verdict).items() if value} for verdict in verdicts]
    yield call("cache_deliver", verdicts=canonical.plain(plain))


def clear(tenant: str | None, tool: str | None) -> Operation[int]:
    """Returns how many entries were removed."""
    cursor, removed = "0", 0
    while True:
        cursor, count = yield call("cache_clear", cursor=cursor, tenant=tenant, tool=tool)
        removed += int(count)
        if cursor == "0":
            return removed


def note_key(claim: Claim, sealed_key: str) -> Operation[None]:
    yield call("cache_note", id=claim.id, token=claim.token, key=sealed_key)


def exclude(claim: Claim) -> Operation[None]:
    """Keep this job's result out of the cache."""
    yield call("cache_note", id=claim.id, token=claim.token, uncacheable=True)
