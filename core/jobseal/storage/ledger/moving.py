"""The ledger's side of moving finished jobs to the database. `services/history/moving.py` has the order of events."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from pydantic_core import to_json

from jobseal.model.job_copy import JobCopy
from jobseal.storage.ledger import recall
from jobseal.storage.ledger.calls import Call, Operation, call

AT_ONCE = 200  # jobs in one script


@dataclass(frozen=True)
class Copy:
    """One round of copying."""

    version: int
    jobs: list[JobCopy] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)
    more: bool = True
    ledger_is_behind: bool = False  # then `version` is the last copy that it knows of
    database_is_behind: bool = False  # then `version` is the last copy that it had


def begin_copy(known: int) -> Operation[Copy]:
    """`known` is the version of the last copy that the database has."""
    status, version, *rest = yield Call("copy_begin", {"known": known, "limit": AT_ONCE}, detects_rewinds=True)
    if status != "ok":
        return Copy(version, ledger_is_behind=status == "behind", database_is_behind=status == "lost")
    rows, more = rest
    jobs = [JobCopy.parse(record, data, details, version) for record, data, details, _ in rows]
    return Copy(version, jobs, [row[-1] for row in rows], bool(more))


def copy_again(known: int) -> Operation[None]:
    """Accept a database that has gone back to the copy `known`."""
    yield call("copy_again", known=known)


def end_copy(copy: Copy, refused: Collection[str]) -> Operation[None]:
    """`refused` are the jobs that the database did not take."""
    pairs = zip(copy.jobs, copy.digests, strict=True)
    entries = ",".join(f"{job.id} {digest}" for job, digest in pairs if job.id not in refused)
    drained = not (copy.more or refused)
    yield call("copy_end", version=copy.version, jobs=entries, refused=",".join(refused), drained=drained)


def drop(after: float) -> Operation[tuple[int, int]]:
    """Returns how many jobs were looked at, and how many were dropped."""
    looked_at, dropped = yield call("drop", after=round(after * 1000), limit=AT_ONCE)
    return looked_at, dropped


def forget(jobs: Sequence[JobCopy]) -> Operation[list[str]]:
    """The caller holds the database's lock, and these are its rows. Returns the ids of those that may be deleted."""
    return list((yield call("forget", jobs=_records(jobs))))


def catch_up(jobs: Sequence[JobCopy], seq: int, retried_rows: Collection[JobCopy] = ()) -> Operation[list[str]]:
    """Leave a marker for each job that Redis has forgotten. Returns the ids of those that it has in an older state."""
    retried = to_json({row.id: row.record["state"] for row in retried_rows})
    return list((yield call("catch_up", jobs=_records(jobs), retried=retried, seq=seq)))


def sweep_markers(expired: Collection[str] = (), done: int | None = None) -> Operation[tuple[int, list[str]] | None]:
    """Remove the markers that the last piece showed to be left over. Returns the next piece's end and ids, if any."""
    piece = yield call("sweep_markers", expired=",".join(expired), done=done)
    return (piece[0], piece[1]) if piece else None


def adopt(jobs: Sequence[JobCopy]) -> Operation[None]:
    for group in recall.in_groups(jobs):
        yield call("adopt", jobs=group)


def caught_up(version: int, seq: int) -> Operation[None]:
    yield call("catch_up", jobs="[]", seq=seq, through=version)


def _records(jobs: Sequence[JobCopy]) -> bytes:
    return to_json([{"record": job.record, "version": job.version} for job in jobs])
