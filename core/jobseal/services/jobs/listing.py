"""Listing a page of jobs."""

from jobseal.base import limits
from jobseal.model import causes
from jobseal.model.jobs import JobFilter, JobInfo, Page
from jobseal.storage.ledger import Operation, jobs


def page(
    where: JobFilter, cursor: str | None, limit: int, home: str | None = None, *, retried: bool | None = None
) -> Operation[Page[JobInfo]]:
    """No store can be asked for `retried` or for a derived cause, so with those it reads on to fill the page."""
    sifts = retried is not None or causes.is_derived(where.cause)
    items: list[JobInfo] = []
    for _ in range(limits.FAILURES_COUNTED // limits.PAGE_ITEMS if sifts else 1):
        found, cursor = yield from jobs.page(where, cursor, limits.PAGE_ITEMS if sifts else limit, home)
        for job in found:
            if retried in (None, "retried_as" in job.record):
                items.append(job.info())
            if len(items) == limit and job is not found[-1]:
                return Page[JobInfo](items=items, next_cursor=str(job.record["seq"]))
        if cursor is None or len(items) == limit:
            break
    return Page[JobInfo](items=items, next_cursor=cursor)
