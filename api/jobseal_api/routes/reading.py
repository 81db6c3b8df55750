"""Reading jobs."""

from typing import Annotated

from fastapi import Query

from jobseal.base import limits
from jobseal.model.costs import CostQuery, Costs
from jobseal.model.failure_groups import Failures
from jobseal.model.jobs import JobFilter, JobInfo, Page
from jobseal.services import costs
from jobseal.services.jobs import failures, listing
from jobseal_api import auth
from jobseal_api.auth import Authenticated
from jobseal_api.bodies import Listing

router = auth.router("Reading")


@router.get("/jobs")
async def list_jobs(query: Annotated[Listing, Query()], caller: Authenticated) -> Page[JobInfo]:
    """List jobs, newest first. If few jobs match, a page may be short or empty while `next_cursor` leads to more."""
    where = caller.narrow(query)
    return await caller.run(listing.page(where, query.cursor, query.limit, caller.key.tenant, retried=query.retried))


@router.get("/costs")
async def sum_costs(query: Annotated[CostQuery, Query()], caller: Authenticated) -> Costs:
    """Add up the costs of the matching jobs that are still kept. Each job counts with its own cost, and only once."""
    return await caller.run(costs.total(caller.narrow(query), caller.key.tenant))


@router.get("/failures")
async def group_failures(query: Annotated[JobFilter, Query()], caller: Authenticated) -> Failures:
    """Jobs that failed or need review, and were not retried, grouped by their cause."""
    return await caller.run(failures.grouped(caller.narrow(query), caller.key.tenant))


@router.get("/jobs/{id}")
async def get_job(
    id: str,
    caller: Authenticated,
    wait: Annotated[float, Query(ge=0, description="Seconds. More than 60 counts as 60.")] = 0,
) -> JobInfo:
    """Get a job. With `wait`, the reply is delayed up to that many seconds until it is final or needs review."""
    return await caller.deployment.jobs.info(id, min(wait, limits.WAIT_SECONDS), caller.scope).arun()
