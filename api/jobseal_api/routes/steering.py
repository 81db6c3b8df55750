"""Cancelling, steering, retrying and resolving: one job, or many."""

from typing import Any

from jobseal.base.errors import JobsealError
from jobseal.model.bulk import BulkOutcome
from jobseal.model.jobs import Decision, JobInfo, RetryOptions
from jobseal.services.jobs import bulk, operations, retrying, reviews, steering
from jobseal.storage.ledger import Operation
from jobseal_api import auth
from jobseal_api.auth import Authenticated, Caller
from jobseal_api.bodies import BulkCancel, BulkResolution, BulkRetry, IdempotencyKey, Retrying, Steering, unquoted
from jobseal_api.choosing import act_on

router = auth.router("Steering")


@router.post("/jobs/{id}/cancel")
async def cancel_job(id: str, caller: Authenticated) -> JobInfo:
    """Cancel a job. It is cancelled once its code has stopped; if it completes first, it keeps its result."""
    caller.must_be("submitter", "cancel jobs")
    return await caller.run(operations.cancel(id, caller.actor))


@router.post("/jobs/{id}/steer")
async def steer_job(id: str, body: Steering, caller: Authenticated, idempotency_key: IdempotencyKey = None) -> JobInfo:
    """Send a message to an agent or other steerable tool. Calls that it had planned but not started are dropped.
    With the same `Idempotency-Key`, a repeat sends nothing more."""
    caller.must_be("submitter", "steer jobs")
    deployment, key = caller.deployment, unquoted(idempotency_key)
    return await caller.run(steering.steer(deployment.sealer, deployment.catalog, id, caller.actor, body.message, key))


@router.post("/jobs/{id}/retry", status_code=202)
async def retry_job(id: str, caller: Authenticated, body: Retrying | None = None) -> JobInfo:
    """Run a failed or cancelled job's call again as a new, linked job, which keeps the steps and children that
    succeeded. A job has one retry, however often this is called.
    A queued job that no live worker can run is replaced by one prepared for today's code."""
    caller.must_be("submitter", "retry jobs")
    if body and body.input:  # it makes a new call, so the key must be one that could submit it
        old = (await caller.run(operations.accessible(id, caller.actor, up_to="ask"))).info()
        caller.spec(old.alias or old.tool)
    return await caller.run(retrying.retry(caller.deployment.admission, id, caller.actor, body or Retrying()))


@router.post("/jobs/{id}/resolve")
async def resolve_job(id: str, body: Decision, caller: Authenticated) -> JobInfo:
    """Settle a job that needs review."""
    caller.must_be("approver", "resolve jobs")
    return await caller.run(_resolve(caller, id, body))


@router.get("/jobs/{id}/result-schema")
async def get_result_schema(id: str, caller: Authenticated) -> dict[str, Any]:
    """The JSON Schema of the result that resolves the job, or its step under review. It is empty if that is unknown."""
    caller.must_be("approver", "resolve jobs")
    deployment = caller.deployment
    return await caller.run(reviews.result_schema(deployment.sealer, deployment.catalog, id, caller.actor))


@router.post("/jobs/cancel")
async def cancel_jobs(body: BulkCancel, caller: Authenticated) -> BulkOutcome:
    """Cancel up to 100 jobs, by their ids or by filters. Filters pass over the jobs that have finished."""
    caller.must_be("submitter", "cancel jobs")
    if body.ids is None and not body.has_filter:
        raise JobsealError("invalid_request", "Say which jobs to cancel.", "Give a filter, such as a tag or a tool.")
    return await act_on(caller, body, lambda id: bulk.cancel(id, caller.actor), lambda job: not job.finished_at)


@router.post("/failures/retry")
async def retry_jobs(body: BulkRetry, caller: Authenticated) -> BulkOutcome:
    """Retry up to 100 jobs, by their ids or by filters."""
    caller.must_be("submitter", "retry jobs")
    admission, how = caller.deployment.admission, RetryOptions(confirm=body.confirm, fresh=body.fresh)
    return await act_on(
        caller, body, lambda id: bulk.retry(admission, id, caller.actor, how), state=body.state or "failed"
    )


@router.post("/failures/resolve")
async def resolve_jobs(body: BulkResolution, caller: Authenticated) -> BulkOutcome:
    """Resolve up to 100 jobs, by their ids and attempts or by filters."""
    caller.must_be("approver", "resolve jobs")
    if body.state not in (None, "needs_review"):
        raise JobsealError("invalid_request", "Only jobs whose `state` is `needs_review` can be resolved.")
    attempts, cursor = body.attempts, None
    if attempts is None:
        where = caller.narrow(body).model_copy(update={"state": "needs_review"})
        found, cursor = await caller.run(bulk.matching(where, body.cursor, caller.actor))
        attempts = {job.id: job.attempt for job in found}

    def resolve(id: str) -> Operation[JobInfo]:
        return _resolve(caller, id, Decision(attempt=attempts[id], outcome=body.outcome, result=body.result))

    return await caller.run(bulk.each(attempts, caller.actor, resolve, cursor))


def _resolve(caller: Caller, id: str, decision: Decision) -> Operation[JobInfo]:
    deployment = caller.deployment
    return reviews.resolve(deployment.sealer, deployment.catalog, deployment.files, id, caller.actor, decision)
