"""The ledger's operations for the holder of a pack: filling it, marking it as sent, and settling its rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from jobseal.base import limits
from jobseal.base.stored_json import from_json
from jobseal.model.packs import Packing
from jobseal.storage.ledger.attempts import Claim, NoteType, Outcome, for_lua, given
from jobseal.storage.ledger.calls import Call, Operation, call

ROWS_PER_CALL = 64  # which keeps a script to some milliseconds

Mark = Literal["go", "changed", "paused", "stale"]


class Page(NamedTuple):
    rows: list[Claim]
    place: int  # where the next page begins
    open_for: float | None  # the seconds for which more rows may yet come, or None if these are the last


class Room(NamedTuple):
    """In tokens: what is left of a quota, and the whole of it."""

    left: float
    whole: float


class Note(NamedTuple):
    number: int
    type: NoteType
    data: str
    name: str | None


@dataclass
class Ending:
    """What became of one row. Without an outcome, it only has notes. A `free` row is not charged its estimate."""

    id: str
    outcome: Outcome | None
    notes: Sequence[Note] = ()
    free: bool = False


def rows(
    pack: Claim, packing: Packing, after: int, most: int = ROWS_PER_CALL, *, full: bool = False, close: bool = False
) -> Operation[Page | None]:
    """The pack's next rows, or None if its lease is gone. See `pack_rows.lua`."""
    arguments = {"id": pack.id, "token": pack.token, "after": after, "limit": min(most, ROWS_PER_CALL)}
    arguments |= {"size": packing.size, "wait": round(packing.wait * 1000), "full": full, "close": close}
    if not (reply := (yield Call("pack_rows", arguments, detects_rewinds=True))):
        return None
    claims, place, again = reply
    return Page([_row(pack, claim) for claim in claims], place, None if again < 0 else again / 1000)


def members(pack: Claim, ids: Sequence[str]) -> Operation[list[Claim]]:
    """Those of the jobs that the pack has yet to settle."""
    found: list[Claim] = []
    while ids:
        claims, seen = yield call("pack_members", id=pack.id, ids=",".join(ids[:ROWS_PER_CALL]))
        found += (_row(pack, claim) for claim in claims)
        ids = ids[seen:]
    return found


def room(pack: Claim, quota: str, declared: int | None, need: int | None = None) -> Operation[Room | None]:
    """None means that the pack must wait."""
    reply = yield call("pack_room", id=pack.id, token=pack.token, quota=quota, declared=declared, need=need)
    return Room(*(float("inf") if tokens < 0 else tokens for tokens in reply)) if reply else None


def mark(pack: Claim, rows: int, tokens: int = 0, pin: str | None = None) -> Operation[Mark]:
    """Write the submit marker. Unless the pack is repeatable, it is on disk before this returns."""
    arguments = {"id": pack.id, "token": pack.token, "rows": rows, "tokens": tokens, "pin": pin}
    reply: tuple[Mark, int] = yield Call(
        "mark_pack", arguments, durable=lambda reply: reply[1] > 0, starts=lambda reply: int(reply[1])
    )
    return reply[0]


def finish_rows(pack: Claim, endings: Iterable[Ending]) -> Operation[int | None]:
    """Returns how many rows the pack has left, or None if its lease is gone."""
    for text in list(_in_pieces(endings)) or [b"[]"]:
        left: int = yield call("finish_rows", id=pack.id, token=pack.token, endings=text)
    return None if left < 0 else left


def _row(pack: Claim, claim: list[Any]) -> Claim:
    """A row has no lease of its own, and is held under its pack's."""
    return Claim(from_json(claim[0]) | {"token": pack.token}, claim[1] or "", ref=pack.ref)


def _in_pieces(endings: Iterable[Ending]) -> Iterator[bytes]:
    texts: list[bytes] = []
    size = notes = 0
    for ending in endings:
        fields = (vars(ending.outcome) if ending.outcome else {}) | {"id": ending.id, "free": ending.free}
        texts.append(for_lua(fields | {"notes": [given(note._asdict()) for note in ending.notes]}))
        size, notes = size + len(texts[-1]), notes + len(ending.notes)
        if len(texts) == ROWS_PER_CALL or size >= limits.MB or notes >= 4 * ROWS_PER_CALL:
            yield b"[%b]" % b",".join(texts)
            texts, size, notes = [], 0, 0
    if texts:
        yield b"[%b]" % b",".join(texts)
