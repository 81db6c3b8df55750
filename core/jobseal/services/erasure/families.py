"""The jobs that are erased together, because they carry the same data.

A job's *family* is the job, its children, its retries and the jobs that it retries, the jobs that got its result from
the cache, the jobs that quote its denial, and the same again for each of those. A stub keeps these links, so a family
can be walked halfway through its erasure.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jobseal.base import limits
from jobseal.model import consent, tags
from jobseal.model.erasure import Selection
from jobseal.model.jobs import JobFilter
from jobseal.model.kinds import FINAL
from jobseal.storage.ledger import Operation, erasure, jobs

Record = Mapping[str, Any]

_MERGED = ("debounced", "duplicate")  # the job in `retried_as` was submitted separately, with an input of its own
_ELDERS = ("parent", "retry_of", "cached_from")


@dataclass
class Family:
    root: str
    members: dict[str, Record]  # in the order in which they were found
    readers: dict[str, str]  # a member's id -> its unfinished parent, which is no member
    packed: set[str]

    @property
    def unfinished(self) -> list[str]:
        return [id for id, record in self.members.items() if record["state"] not in FINAL]

    @property
    def orphans(self) -> set[str]:
        """Those with a parent that is no member, and that may still look for them."""
        outside = {id for id, record in self.members.items() if record.get("parent", id) not in self.members}
        return {id for id in outside if "request" in self.members[id]}

    def to_erase(self) -> list[str]:
        """The root comes last. Until it is erased its tags lead to the rest, should the erasure be interrupted."""
        orphans, newest_first = self.orphans, reversed(self.members.items())
        return [id for id, job in newest_first if "erased" not in job or ("request" in job and id not in orphans)]


def roots_in(selection: Selection, found: Sequence[Record]) -> Operation[list[str]]:
    """Leaves out the jobs that belong to the family of another selected job, so that each family is judged whole."""
    found = [record for record in found if "erased" not in record]
    elders = yield from _records(record[link] for record in found for link in _ELDERS if link in record)
    selected = {
        id: record
        for id, record in elders.items()
        if "erased" not in record and selection.covers(record.get("tenant"), tags.read(record.get("tags")))
    }
    # A job from a backup of the database may not know of its retry.
    retries = {record.get("retried_as") for record in selected.values()}
    return [
        record["id"]
        for record in found
        if not ("retry_of" in record and record["id"] in retries)
        and selected.keys().isdisjoint((record.get("parent"), record.get("cached_from")))
    ]


def walk(roots: Sequence[str]) -> Operation[list[Family]]:
    families = []
    for id, record in (yield from _records(roots)).items():
        members, waiting = {id: record}, [record]
        while waiting:
            relatives = yield from _relatives(member := waiting.pop())
            if member.get("code") == "denied" and member.get("parent", id) not in members:
                relatives |= yield from _quoting(member)
            waiting += [each for each in relatives.values() if each["id"] not in members]
            members |= relatives
        outside = {id: job["parent"] for id, job in members.items() if job.get("parent", id) not in members}
        parents = yield from _records(outside.values())
        going = {id for id, parent in parents.items() if parent["state"] not in FINAL}
        readers = {id: parent for id, parent in outside.items() if parent in going and "erased" not in members[id]}
        cancelled_rows = [id for id, job in members.items() if "pack" in job and job["state"] == "cancelled"]
        families.append(Family(id, members, readers, (yield from erasure.still_packed(cancelled_rows))))
    return families


def _relatives(record: Record) -> Operation[dict[str, Record]]:
    retries = [record.get("retry_of"), None if record.get("cause") in _MERGED else record.get("retried_as")]
    found = yield from _records(filter(None, retries))
    if "open_children" in record:
        found |= yield from _listed(JobFilter(parent=record["id"]))
    if "cache_ttl" in record and "cached_from" not in record and record["state"] == "succeeded":
        found |= yield from _listed(JobFilter(cached_from=record["id"]))
    return found


def _quoting(denied: Record) -> Operation[dict[str, Record]]:
    """The children of its parent's retries that show its denial. A fresh retry's child has no other link to it."""

    def quotes(child: Record) -> bool:
        if "erased" in child:
            return "request" in child and child["request"] == denied.get("request")
        return any(denial.job == denied["id"] for denial in consent.earlier_denials(child))

    found: dict[str, Record] = {}
    parent = denied["parent"]
    while parent := (yield from _records([parent])).get(parent, {}).get("retried_as"):
        children = yield from _listed(JobFilter(parent=parent, tool=denied["tool"]))
        found |= {id: child for id, child in children.items() if quotes(child)}
    return found


def _records(ids: Iterable[str]) -> Operation[dict[str, Record]]:
    return {id: job.record for id, job in (yield from jobs.get_many(list(ids))).items() if job}


def _listed(where: JobFilter) -> Operation[dict[str, Record]]:
    found: dict[str, Record] = {}
    cursor = None
    while True:
        page, cursor = yield from jobs.page(where, cursor, limits.PAGE_ITEMS)
        found |= {job.record["id"]: job.record for job in page}
        if cursor is None:
            return found
