"""How a chaos run talks to jobseal."""

import time

from jobseal import JobsealError
from jobseal.model.jobs import JobFilter
from jobseal.storage.ledger import jobs


def acknowledged(request):
    """Tries until it gets an answer, as a careful caller would."""
    for _ in range(1200):
        try:
            return request()
        except JobsealError as error:
            if not error.retryable:
                raise
            time.sleep(0.1)
    raise AssertionError("A request was never acknowledged")


def cancel(job):
    """It may be too late for that."""
    try:
        acknowledged(job.cancel)
    except JobsealError as error:
        assert error.code == "wrong_state", error


def listed(cluster, tenant, **where):
    cursor = None
    while True:
        page, cursor = cluster.ledger.run(jobs.page(JobFilter(tenant=tenant, **where), cursor, 500))
        yield from (stored.info() for stored in page)
        if not cursor:
            return
