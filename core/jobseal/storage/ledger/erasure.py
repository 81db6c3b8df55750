"""The ledger's side of erasing. `services/erasure/eraser.py` has the order of events."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from jobseal.base.errors import JobsealError
from jobseal.base.pieces import in_pieces
from jobseal.model.artifact import Artifact
from jobseal.model.job_copy import JobCopy
from jobseal.model.kinds import CODE
from jobseal.model.record import integer
from jobseal.storage.ledger import moved, recall
from jobseal.storage.ledger.calls import Operation, call, durable_call, sealing_call

_AT_ONCE = 50
_LISTED_AT_ONCE = 500
_LINKS = ("children", "joiners", "holds", "parameters")  # the details that making a stub needs


@dataclass
class Left:
    """What erasures have yet to do outside Redis. It is stored, so that the next takes up what one has left undone."""

    files: set[str] = field(default_factory=set)  # each TENANT/SHA256
    rows: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))  # by batch


def erase(ids: Sequence[str], orphans: Collection[str], actor: str) -> Operation[None]:
    """Erase finished jobs in this order, wherever they lie. `orphans` are those whose parent is not being erased."""
    start = 0
    while piece := ids[start : start + _AT_ONCE]:
        _, left = yield from recall.as_many_as_possible(piece)
        outdated = yield from moved.copies(left.intersection(piece))
        start += yield from _erase(piece, orphans, outdated.values(), actor)


def erase_again(copies: Sequence[JobCopy]) -> Operation[None]:
    """For jobs whose data a restore of the database has brought back."""
    while piece := copies[:_AT_ONCE]:
        children = [copy.id for copy in piece if "parent" in copy.record]  # their parents may not have been erased
        copies = copies[(yield from _erase([copy.id for copy in piece], children, piece, CODE)) :]


def erased_since(version: int) -> Operation[list[str]]:
    """The erased jobs that have left Redis, and whose stubs a database with this last copy does not have."""
    found: list[str] = []
    place = None
    while place != 0:
        place, ids = yield call("erased_markers", known=version, place=place)
        found += ids
    return found


def _erase(ids: Sequence[str], orphans: Collection[str], outdated: Iterable[JobCopy], actor: str) -> Operation[int]:
    """Returns how many of the ids it has dealt with."""
    links = {
        copy.id: vars(copy)
        | {"data": {}, "details": {name: each for name, each in copy.details.items() if name in _LINKS}}
        for copy in outdated
    }
    spared = ",".join(id for id in ids if id in orphans)
    done = yield durable_call("erase", ids=",".join(ids), orphans=spared, outdated=to_json(links), actor=actor)
    if not done:
        raise JobsealError("wrong_state", f"Job {ids[0]} changed while it was being erased.", "Erase it again.")
    return int(done)


def still_packed(ids: Sequence[str]) -> Operation[set[str]]:
    found = set()
    for piece in _joined(ids):
        found.update((yield call("still_packed", ids=piece)))
    return found


def erase_deliveries(tenant: str, subjects: Sequence[str], since: int) -> Operation[None]:
    """`subjects` are jobs or batches, none of which is older than `since`."""
    for piece in _joined(subjects):
        before = None
        while before != 0:
            before = yield call("erase_deliveries", tenant=tenant, subjects=piece, since=since, before=before)


def erase_deliveries_of(records: Iterable[Mapping[str, Any]]) -> Operation[None]:
    by_tenant = defaultdict(list)
    for record in records:
        by_tenant[record["tenant"]].append(record)
    for tenant, own in by_tenant.items():
        since = min(integer(record.get("created")) for record in own)
        yield from erase_deliveries(tenant, [record["id"] for record in own], since)


def erase_entries(tenant: str | None, tags: str | None) -> Operation[None]:
    cursor = "0"
    while (cursor := (yield call("erase_entries", cursor=cursor, tenant=tenant, tags=tags))) != "0":
        pass


def erase_batch(id: str, sealed_options: str) -> Operation[None]:
    yield sealing_call("erase_batch", id=id, terms=sealed_options)


def replace_source(id: str, was: str, source: Artifact) -> Operation[bool]:
    """Returns False if the batch's source is no longer `was`."""
    new = {"source": source.model_dump_json(), "sha256": source.sha256}
    return bool((yield durable_call("erase_batch", id=id, source_was=was, **new)))


def left() -> Operation[Left]:
    found, cursor = Left(), None
    while cursor != "0":
        cursor, entries = yield call("erasure_left", cursor=cursor or "0")
        for kind, subject, *row in map(str.split, entries):
            if kind == "file":
                found.files.add(subject)
            else:
                found.rows[subject].add(int(row[0]))
    return found


def files_done(files: Collection[str]) -> Operation[None]:
    for piece in _joined([f"file {file}" for file in files]):
        yield call("erasure_left", done=piece)


def rows_done(batch: str, rows: Collection[int]) -> Operation[None]:
    for piece in _joined([f"row {batch} {row}" for row in rows]):
        yield call("erasure_left", done=piece)


def uncopied(through: int) -> Operation[int]:
    """How many jobs that ended by this time the database has yet to get in their present form."""
    return int((yield call("uncopied", through=through)))


def _joined(names: Sequence[str]) -> Iterator[str]:
    return map(",".join, in_pieces(names, _LISTED_AT_ONCE))
