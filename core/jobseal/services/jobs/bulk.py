"""Acting on many jobs, and saying truly what became of each."""

from collections.abc import Callable, Iterable

from jobseal.base import limits
from jobseal.base.errors import JobsealError, is_denial
from jobseal.base.seal import Sealer
from jobseal.model.actor import Actor
from jobseal.model.bulk import BulkOutcome, Refusal, Unchanged, why_not_cancelled
from jobseal.model.jobs import JobFilter, JobInfo, RetryOptions
from jobseal.model.merging import was_merged
from jobseal.model.views import Stored
from jobseal.services.jobs import approvals, operations, retrying
from jobseal.services.jobs.admission import Admission
from jobseal.storage.ledger import Operation, jobs, journal

Done = JobInfo | Unchanged


def matching(where: JobFilter, cursor: str | None, actor: Actor) -> Operation[tuple[list[JobInfo], str | None]]:
    """One page of jobs, without those that were retried or erased, and the cursor of the next."""
    found, cursor = yield from jobs.page(where, cursor, limits.BULK_JOBS, actor.home)
    return [job for job in map(Stored.info, found) if not (job.retried_as or job.erased_at)], cursor


def each(
    ids: Iterable[str], actor: Actor, act: Callable[[str], Operation[Done]], next_cursor: str | None = None
) -> Operation[BulkOutcome]:
    """Act on each job. If one is refused, the others are still tried."""
    outcome = BulkOutcome(items=[], refused=[], next_cursor=next_cursor)
    for id in dict.fromkeys(ids):
        try:
            done = yield from act(id)
        except JobsealError as error:
            if is_denial(error):
                yield from journal.refused(error, actor.principal, actor.scope, job=id)
            outcome.refused.append(Refusal(id=id, code=error.code, message=error.message, next=error.next))
            continue
        if isinstance(done, Unchanged):
            outcome.unchanged.append(done)
        else:
            outcome.items.append(done)
    return outcome


def cancel(id: str, actor: Actor) -> Operation[Done]:
    before = (yield from operations.accessible(id, actor)).info()
    after = yield from operations.cancel(id, actor)
    already = why_not_cancelled(before, after)
    return Unchanged(id=id, message=already) if already else after


def retry(admission: Admission, id: str, actor: Actor, how: RetryOptions) -> Operation[Done]:
    before = (yield from jobs.get(id, actor.scope)).record
    new = yield from retrying.retry(admission, id, actor, how)
    if "retried_as" in before and not was_merged(before):
        return Unchanged(id=id, message="Already retried.")
    return new


def release(sealer: Sealer, id: str, actor: Actor) -> Operation[Done]:
    before = (yield from operations.current(id, actor.scope)).record
    after = yield from approvals.release(sealer, id, actor)
    return Unchanged(id=id, message="Already released.") if "release" in before else after
