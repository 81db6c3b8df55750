"""The ledger's operations for an attempt that waits for other jobs."""

from jobseal.base import limits
from jobseal.base.stored_json import from_json
from jobseal.model.steps import Child
from jobseal.storage.ledger import moved_families
from jobseal.storage.ledger.attempts import Claim
from jobseal.storage.ledger.calls import Operation, call
from jobseal.storage.ledger.refusals import accepted


def find_child(id: str, place: str) -> Operation[str | None]:
    child: str | None = yield call("find_child", id=id, place=place)
    return child


def children(id: str, *, latest: bool = False) -> Operation[list[Child]]:
    """The job's own children, and those that it joined. With `latest`, each is read as its last retry."""
    found: list[Child] = []
    cursor = None
    while cursor != "":
        cursor, *rows = yield call("read_children", id=id, cursor=cursor, latest=latest)
        if cursor == "moved":
            found = yield from moved_families.children(id, latest=latest)
            break
        found += (Child(*row) for row in from_json(rows[0]))
    # A child whose place is not its id is among both.
    placed = {child.first for child in found if child.place != child.first}
    return [child for child in found if child.place != child.first or child.first not in placed]


def open_children(id: str) -> Operation[list[str]]:
    """What the job must wait for before all its children have ended. A very long list is cut short."""
    cursor, targets = yield call("open_children", id=id, cursor="0")
    while cursor != "0" and len(targets) < limits.UPSTREAM:
        cursor, more = yield call("open_children", id=id, cursor=cursor)
        targets += more
    return list(targets)


def wait_in_slot(claim: Claim, target: str, *, done: bool = False) -> Operation[None]:
    """Raises `would_deadlock` if the target cannot end for as long as the attempt holds its slot."""
    accepted((yield call("wait_in_slot", id=claim.id, token=claim.token, target=target, done=done)))
