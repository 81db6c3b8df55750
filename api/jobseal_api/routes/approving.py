"""Approvals and holds."""

from typing import Annotated

from fastapi import Query

from jobseal.model.bulk import BulkOutcome
from jobseal.model.jobs import JobInfo, Page, Ruling
from jobseal.services.jobs import approvals, bulk
from jobseal.storage.ledger import Operation, jobs
from jobseal_api import auth
from jobseal_api.auth import Authenticated, Caller
from jobseal_api.bodies import BulkRelease, BulkRuling, Paging
from jobseal_api.choosing import act_on

router = auth.router("Approving")


@router.get("/approvals")
async def list_approvals(query: Annotated[Paging, Query()], caller: Authenticated) -> Page[JobInfo]:
    """The jobs that await approval, newest first."""
    where = caller.narrow(query).model_copy(update={"state": "awaiting_approval"})
    found, cursor = await caller.run(jobs.page(where, query.cursor, query.limit, caller.key.tenant))
    return Page[JobInfo](items=[job.info() for job in found], next_cursor=cursor)


@router.post("/jobs/{id}/approve")
async def approve_job(id: str, body: Ruling, caller: Authenticated) -> JobInfo:
    """Let the job run, exactly as it was shown."""
    caller.must_be("approver", "approve jobs")
    return await caller.run(_decide(caller, id, body, approve=True))


@router.post("/jobs/{id}/deny")
async def deny_job(id: str, body: Ruling, caller: Authenticated) -> JobInfo:
    """End the job as `cancelled`, with the code `denied`."""
    caller.must_be("approver", "deny jobs")
    return await caller.run(_decide(caller, id, body, approve=False))


@router.post("/approvals")
async def decide_jobs(body: BulkRuling, caller: Authenticated) -> BulkOutcome:
    """Approve or deny up to 100 jobs. Give each job's approval id and fingerprint; a filter is not accepted."""
    caller.must_be("approver", "approve jobs")

    def decide(id: str) -> Operation[JobInfo]:
        return _decide(caller, id, body.jobs[id], approve=body.approve)

    return await caller.run(bulk.each(body.jobs, caller.actor, decide))


@router.post("/jobs/{id}/release")
async def release_job(id: str, caller: Authenticated) -> JobInfo:
    """Release a held job, so that it can start."""
    caller.must_be("approver", "release jobs")
    return await caller.run(approvals.release(caller.deployment.sealer, id, caller.actor))


@router.post("/holds/release")
async def release_jobs(body: BulkRelease, caller: Authenticated) -> BulkOutcome:
    """Release up to 100 held jobs, by their ids or by filters."""
    caller.must_be("approver", "release jobs")
    return await act_on(caller, body, lambda id: bulk.release(caller.deployment.sealer, id, caller.actor), held=True)


def _decide(caller: Caller, id: str, ruling: Ruling, *, approve: bool) -> Operation[JobInfo]:
    deployment = caller.deployment
    return approvals.decide(deployment.sealer, deployment.settings, id, caller.actor, ruling, approve=approve)
