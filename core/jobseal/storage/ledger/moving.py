"""The ledger's side of moving finished jobs to the database. `services/history/moving.py` has the order of events."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from pydantic_core import to_json

from jobseal.base.pieces import in_pieces
from jobseal.model.job_copy import JobCopy
from jobseal.storage.ledger import recall
from jobseal.storage.ledger.calls import Call, Operation, call

AT_ONCE = 50  # jobs in one script, which keeps it to a few milliseconds

Standing = Literal["ok", "behind", "lost", "requeuing"]
"""How the ledger stands to the database. See `lua/copy_begin.lua`."""


class Read(NamedTuple):
    looked_at: int  # how many of the ids
    jobs: list[JobCopy]
    digests: dict[str, str]


def waiting(limit: int) -> Operation[list[str]]:
    """The ids of the next jobs to copy."""
    return list((yield Call("copy_list", {"limit": limit}, detects_rewinds=True)))


def read(ids: Sequence[str], most_bytes: int) -> Operation[Read]:
    """The first of these jobs, until they come to that size."""
    done, jobs, digests = 0, [], {}
    while done < len(ids) and most_bytes > 0:
        looked_at, rows = yield call("copy_read", ids=",".join(ids[done : done + AT_ONCE]))
        done += looked_at
        for *parts, digest in rows:
            jobs.append(job := JobCopy.parse(*parts))
            digests[job.id] = digest
            most_bytes -= sum(map(len, parts))
    return Read(done, jobs, digests)


def begin_copy(known: int, *, drained: bool) -> Operation[tuple[Standing, int]]:
    """`known` is the version of the last copy that the database has. Returns this copy's too, if it may go on."""
    arguments = {"known": known, "limit": AT_ONCE, "drained": drained}
    standing, version = yield Call("copy_begin", arguments, detects_rewinds=True)
    return standing, version


def outdated(digests: Mapping[str, str]) -> Operation[set[str]]:
    """Those of the jobs that have changed since they were read, or that no longer need a copy."""
    found = set()
    for jobs in _listed(digests):
        found.update((yield call("copy_check", jobs=jobs)))
    return found


def copy_again(known: int) -> Operation[None]:
    """Accept a database that has gone back to the copy `known`."""
    yield call("copy_again", known=known)


def end_copy(version: int, digests: Mapping[str, str], refused: Collection[str], *, drained: bool) -> Operation[None]:
    """`digests` are of the jobs that the database has committed, and `refused` are those that it did not take."""
    *earlier, last = _listed(digests) or [""]
    for jobs in earlier:
        yield call("copy_end", version=version, jobs=jobs)
    yield call("copy_end", version=version, jobs=last, refused=",".join(refused), drained=drained)


def drop(after: float) -> Operation[tuple[int, int]]:
    """Returns how many jobs were looked at, and how many were dropped."""
    looked_at, dropped = yield call("drop", after=round(after * 1000), limit=AT_ONCE)
    return looked_at, dropped


def forget(jobs: Sequence[JobCopy]) -> Operation[list[str]]:
    """The caller holds the database's lock, and these are its rows. Returns the ids of those that may be deleted."""
    gone = []
    for some in in_pieces(jobs, AT_ONCE):
        gone += yield call("forget", jobs=_records(some))
    return gone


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


def _listed(digests: Mapping[str, str]) -> list[str]:
    return [",".join(some) for some in in_pieces([f"{id} {digest}" for id, digest in digests.items()], AT_ONCE)]


def _records(jobs: Sequence[JobCopy]) -> bytes:
    return to_json([{"record": job.record, "version": job.version} for job in jobs])
