"""Batches."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from jobseal.base import limits
from jobseal.base.errors import JobsealError, field_errors
from jobseal.catalog.spec import Spec
from jobseal.model.batches import BatchInfo, BatchOptions, BatchRow, Plan
from jobseal.model.bulk import BulkOutcome
from jobseal.model.jobs import Page, RetryOptions
from jobseal.model.kinds import State
from jobseal.services.batches import operations
from jobseal.services.batches.direct import DirectBatches, DirectBatchTarget
from jobseal.services.batches.submitting import Submission
from jobseal.storage.ledger import batches
from jobseal.storage.ledger.batches import StoredBatch
from jobseal.storage.tables import writing
from jobseal.storage.tables.table import Table
from jobseal_api import auth
from jobseal_api.auth import Authenticated, Caller
from jobseal_api.bodies import BatchCheck, BatchRetry, BatchRows, BatchSubmission, Budget, Cursor, Proceeding, Tenant

router = auth.router("Batches")

Limit = Annotated[int, Query(ge=1, le=limits.PAGE_ITEMS)]


@router.post("/batches/check")
async def check_batch(body: BatchCheck, caller: Authenticated) -> Plan:
    """Validate rows, total their estimates, and say how a file was read. Nothing is admitted."""
    caller.must_be("submitter", "check batches")
    return await asyncio.to_thread(lambda: _submission(caller, body).check())


class SubmittedBatch(BatchInfo):
    warning: str | None = Field(description="Which encoding the `file` was read in, if that was a guess.")


@router.post("/batches", status_code=202)
async def submit_batch(body: BatchSubmission, caller: Authenticated, response: Response) -> SubmittedBatch:
    """Create a batch from `rows` or a `file`, or resume the batch that has this name.

    If you give `content` instead, send the rows in further requests.
    """
    caller.must_be("submitter", "submit batches")
    spec, options = (
        _confirmed(caller, body.tool, body.confirm),
        BatchOptions(**body.model_dump(include=set(BatchOptions.model_fields))),
    )
    caller.check_overrides(options.options(), spec.declared.queue, spec.declared.timeout)
    await _must_cover_namesake(caller, body)
    warning = None
    if body.content and body.rows is None and body.file is None:
        if body.fingerprint is not None:
            raise field_errors("invalid_request", "Bad request", [("fingerprint", "It needs `rows` or `file`")])
        batch = await asyncio.to_thread(_target(caller, spec, body.tenant).open, options, body.content)
    else:
        submission = await asyncio.to_thread(_submission, caller, body)
        batch = await asyncio.to_thread(
            submission.submit, options, skip_invalid=body.skip_invalid, patient=False, fingerprint=body.fingerprint
        )
        warning = submission.plan.warning
        if body.file:
            await caller.run(batches.hold(batch.id, body.file.sha256))
    response.headers["Location"] = f"/v1/batches/{batch.id}"
    return SubmittedBatch(**dict((await _batch(caller, batch.id)).info()), warning=warning)


@router.post("/batches/{id}/rows")
async def load_rows(id: str, body: BatchRows, caller: Authenticated) -> BatchInfo:
    """Add rows in order, starting from the batch's `loaded` count. Rows that are already loaded are skipped."""
    caller.must_be("submitter", "submit batches")
    batch = await _steerable(caller, id)
    options = batch.options(caller.deployment.sealer)
    name, _, version = options.tool.partition("@")
    spec = _confirmed(caller, options.tool if caller.deployment.catalog.find(name, version) else name, body.confirm)
    target = _target(caller, spec, options.tenant)

    def load() -> None:
        requests = iter(target.check([row.input for row in body.rows if row.input is not None]).outcomes)
        rows = [(row.skipped or "It was skipped.") if row.input is None else next(requests) for row in body.rows]
        target.load(batch.id, body.first, [row.message if isinstance(row, JobsealError) else row for row in rows])

    await asyncio.to_thread(load)
    return (await _batch(caller, batch.id)).info()


@router.get("/batches")
async def list_batches(
    caller: Authenticated, tenant: Tenant | None = None, cursor: Cursor | None = None, limit: Limit = 50
) -> Page[BatchInfo]:
    """Newest first."""
    return await caller.run(batches.page(caller.tenant(tenant) if tenant else caller.scope, cursor, limit))


@router.get("/batches/{id}")
async def get_batch(
    id: str, caller: Authenticated, tenant: Tenant | None = None, wait: Annotated[float, Query(ge=0)] = 0
) -> BatchInfo:
    """Get a batch by id or name. With `wait`, the reply is delayed up to that many seconds until it settles."""
    return await DirectBatches(caller.deployment.jobs, caller.tenant(tenant), caller.scope).info(id, wait).arun()


@router.get("/batches/{id}/rows")
async def list_rows(
    id: str, caller: Authenticated, state: State | None = None, cursor: Cursor | None = None, limit: Limit = 100
) -> Page[BatchRow]:
    """Each row with its latest job, in order."""
    return await caller.run(batches.rows((await _batch(caller, id)).id, cursor, limit, [state] if state else []))


@router.get(
    "/batches/{id}/export",
    response_class=StreamingResponse,
    responses={200: {"content": {kind: {} for kind in writing.MEDIA_TYPES.values()}}},
)
async def export_batch(id: str, caller: Authenticated, format: writing.Format = "csv") -> StreamingResponse:
    """The original columns in their order, with each row's latest state, result, error and cost."""
    batches = DirectBatches(caller.deployment.jobs, caller.key.tenant, caller.scope)
    chunks = await asyncio.to_thread(batches.export, id, format)
    headers = {"Content-Disposition": f'attachment; filename="results.{format}"', "X-Content-Type-Options": "nosniff"}
    return StreamingResponse(chunks, media_type=writing.MEDIA_TYPES[format], headers=headers)


@router.get(
    "/batches/{id}/results",
    response_class=StreamingResponse,
    responses={200: {"content": {writing.MEDIA_TYPES["jsonl"]: {}}}},
)
async def get_results(id: str, caller: Authenticated) -> StreamingResponse:
    """What a client makes a frame or a folder from: a line about the columns, and then a line for each row."""
    batches = DirectBatches(caller.deployment.jobs, caller.key.tenant, caller.scope)
    results = await asyncio.to_thread(batches.results, id)
    return StreamingResponse(writing.in_chunks(results.lines()), media_type=writing.MEDIA_TYPES["jsonl"])


@router.post("/batches/{id}/cancel")
async def cancel_batch(id: str, caller: Authenticated) -> BatchInfo:
    """Cancel the batch: no more rows start, and running rows are cancelled."""
    caller.must_be("submitter", "cancel batches")
    return (await caller.run(batches.cancel((await _steerable(caller, id)).id, caller.actor))).info()


@router.post("/batches/{id}/proceed")
async def proceed_with_batch(id: str, caller: Authenticated, body: Proceeding | None = None) -> BatchInfo:
    """Run the rows that `first` held back."""
    caller.must_be("submitter", "proceed with batches")
    batch, deployment = await _steerable(caller, id), caller.deployment
    proceeding = operations.proceed(deployment.sealer, deployment.catalog, batch, **(body or Proceeding()).model_dump())
    info = (await caller.run(proceeding)).info()
    await caller.acted("batch_proceeded", batch=batch.id)
    return info


@router.post("/batches/{id}/retry")
async def retry_batch(id: str, caller: Authenticated, body: BatchRetry | None = None) -> BulkOutcome:
    """Retry up to 100 of its failed rows."""
    caller.must_be("submitter", "retry batches")
    batch, body = await _steerable(caller, id), body or BatchRetry()
    admission, how = caller.deployment.admission, RetryOptions(confirm=body.confirm, fresh=body.fresh)
    return await caller.run(operations.retry(admission, batch.id, caller.actor, body.cursor, body.cancelled, how))


@router.post("/batches/{id}/budget")
async def set_batch_budget(id: str, body: Budget, caller: Authenticated) -> BatchInfo:
    """Change the batch's budget. Null removes the budget."""
    caller.must_be("submitter", "change batches")
    batch = await caller.run(batches.set_budget((await _steerable(caller, id)).id, body.budget))
    await caller.acted("batch_budget_set", batch=batch.id, budget=body.budget)
    return batch.info()


async def _batch(caller: Caller, reference: str) -> StoredBatch:
    return await caller.run(batches.get(reference, caller.key.tenant, caller.scope))


async def _steerable(caller: Caller, reference: str) -> StoredBatch:
    batch = await _batch(caller, reference)
    caller.actor.must_have(batch.record["tool"], batch.record["named"])
    caller.must_cover(batch.record["named"], batch.info().mode, "batch")
    return batch


async def _must_cover_namesake(caller: Caller, body: BatchSubmission) -> None:
    """Submitting a batch again resumes it, and may change its budget."""
    try:
        batch = await caller.run(batches.get(body.name, caller.tenant(body.tenant), caller.scope))
    except JobsealError as error:
        if error.code != "batch_not_found":
            raise
    else:
        caller.must_cover(batch.record["named"], batch.info().mode, "batch")


def _confirmed(caller: Caller, tool: str, confirm: bool) -> Spec:
    spec = caller.spec(tool)
    if spec.declared.effect != "read" and not confirm:
        raise JobsealError("confirmation_required", f"`{spec.name}` has the effect `{spec.declared.effect}`.")
    return spec


def _target(caller: Caller, spec: Spec, tenant: str | None) -> DirectBatchTarget:
    deployment = caller.deployment
    return DirectBatchTarget(deployment.preparer, lambda: deployment.jobs, spec, caller.options(tenant), as_json=True)


def _submission(caller: Caller, body: BatchCheck | BatchSubmission) -> Submission:
    spec, store = caller.spec(body.tool), caller.deployment.files.of(caller.tenant(body.tenant))
    rows: Any
    if body.file and body.rows is None:
        rows = Table(store.bind(body.file).path, spec.info.input_schema, body.reading, body.constants, None)
    elif body.rows is not None and not body.file:
        rows = [body.constants | row for row in body.rows]
    else:
        raise field_errors("invalid_request", "Bad request", [("rows", "Give either `rows` or `file`")])
    return Submission(_target(caller, spec, body.tenant), rows)
