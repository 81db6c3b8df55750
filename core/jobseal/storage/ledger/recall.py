"""Bringing moved jobs back into Redis, for a script that has to change them or build on them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pydantic_core import to_json

from jobseal.base import limits
from jobseal.base.errors import JobsealError
from jobseal.base.pieces import in_pieces
from jobseal.model.job_copy import JobCopy
from jobseal.model.resuming import Terms
from jobseal.storage.ledger import moved
from jobseal.storage.ledger.calls import Call, Operation, call

_AT_ONCE = 50
_TRIES = 3


def and_repeat(request: Call) -> Operation[list[Any]]:
    """Make the call. Whenever it is refused for want of a job that has moved, recall that job and make it again."""
    tried = set()
    while (reply := (yield request))[0] in ("job_not_found", "no_upstream") and reply[1] not in tried:
        tried.add(reply[1])
        if not (yield from jobs([reply[1]])):
            break
    return list(reply)


def jobs(ids: Iterable[str], *, with_children: bool = False) -> Operation[bool]:
    """Have the jobs in Redis for the next minute, with their ancestors and retries. Returns whether any of them exists.

    `with_children` adds all that a retry which resumes them would read.
    """
    found, left = yield from as_many_as_possible(ids := list(ids), with_children=with_children)
    for id in left.intersection(ids):
        message = f"The database's record of job {id} is older than the job's last change, or was edited."
        raise JobsealError("wrong_state", message, "Nothing can be built on it. `jobseal history verify` says more.")
    return found


def as_many_as_possible(ids: Sequence[str], *, with_children: bool = False) -> Operation[tuple[bool, set[str]]]:
    """The same, but it also returns the ids of those that stay in the database, since their rows cannot be trusted."""
    status = yield from moved.status()
    if not (status.in_use or status.has_moved):
        return False, set()
    for _ in range(_TRIES):
        family = yield from _family(ids, with_children)
        # Whoever finds one of the jobs back in Redis must find its relatives there too, so those go first.
        for group in in_groups([copy for copy in reversed(family.values()) if copy.version]):
            yield call("recall", jobs=group)
        left = set[str]()
        for piece in in_pieces(list(family), 4 * _AT_ONCE):
            left.update((yield call("recall_hold", ids=",".join(piece))))
        if not left:
            break
    return bool(family), left


def in_groups(copies: Sequence[JobCopy]) -> Iterator[bytes]:
    """As JSON lists, each small enough for one script."""
    group: list[bytes] = []
    for number, copy in enumerate(copies, 1):
        group.append(to_json(vars(copy)))
        if number == len(copies) or len(group) == _AT_ONCE or sum(map(len, group)) > limits.MB:
            yield b"[" + b",".join(group) + b"]"
            group = []


def _family(ids: Sequence[str], with_children: bool) -> Operation[dict[str, JobCopy]]:
    """In the order in which they were found."""
    family: dict[str, JobCopy] = {}
    wanted, seen = dict.fromkeys(ids, with_children), set[tuple[str, bool]]()
    while wanted:
        seen |= wanted.items()
        family |= yield from moved.copies(id for id in wanted if id not in family)
        relatives = {each for id, deep in wanted.items() if id in family for each in _relatives(family[id], deep)}
        wanted = dict(sorted(relatives - seen))  # where a job is wanted both ways, the deep one is last and stays
    return family


def _relatives(copy: JobCopy, deep: bool) -> Iterator[tuple[str, bool]]:
    """Each with whether its children are wanted."""
    record = copy.record
    yield from ((id, False) for id in (record.get("parent"), *record.get("keeps", "").split(",")) if id)
    if "retried_as" in record:
        yield record["retried_as"], deep
    deep &= record["state"] != "succeeded"
    if terms := Terms.of(record):
        yield terms.job, deep
    if deep:
        joined = (entry.partition(" ")[0] for entry in copy.details.get("joined", {}).values())
        yield from ((id, True) for id in (*copy.children(), *joined))
