"""The ledger's operations on the files that jobs, batches and schedules refer to."""

from collections.abc import Sequence

from jobseal.base.pieces import in_pieces
from jobseal.storage.ledger import moved
from jobseal.storage.ledger.calls import Operation, call

_PER_CALL = 500


def not_held(tenant: str, hashes: Sequence[str]) -> Operation[list[str]]:
    """Those of the tenant's files that nothing in the ledger or the database refers to."""
    held = set()
    for piece in in_pieces(hashes, _PER_CALL):
        files = [f"{tenant}/{sha256}" for sha256 in piece]
        held.update((yield call("held_files", files=",".join(files))))
        held.update((yield from _held_by_moved_jobs(files)))
    return [sha256 for sha256 in hashes if f"{tenant}/{sha256}" not in held]


def mark_for_deletion(tenant: str, sha256: str) -> Operation[bool]:
    """Returns whether the file may be deleted now."""
    file = f"{tenant}/{sha256}"
    return bool((yield call("mark_for_deletion", file=file))) and not (yield from _held_by_moved_jobs([file]))


def _held_by_moved_jobs(files: list[str]) -> Operation[set[str]]:
    status = yield from moved.status()
    held: set[str] | None = yield from status.query("jobs.held", names=files)
    return held or set()
