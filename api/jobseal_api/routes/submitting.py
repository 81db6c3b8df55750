"""The catalog, and making jobs."""

import asyncio
import json
from dataclasses import replace
from functools import partial
from typing import Any

from fastapi import Response

from jobseal.base.errors import JobsealError, field_errors
from jobseal.model import rules
from jobseal.model.jobs import JobInfo
from jobseal.model.kinds import CODE
from jobseal.model.layout import Layout
from jobseal.model.options import Options
from jobseal.model.record import JobRequest
from jobseal.model.tools import CatalogInfo, ToolInfo
from jobseal_api import auth
from jobseal_api.auth import Authenticated, Caller
from jobseal_api.bodies import IdempotencyKey, Preparation, Prepared, Prospect, Submission, unquoted

router = auth.router("Submitting")


@router.get("/tools")
async def list_tools(caller: Authenticated) -> CatalogInfo:
    """The tools that the key may use, with their JSON Schemas, and why any failed to load."""
    catalog = caller.deployment.catalog.info()
    if caller.actor.tools is not None:
        catalog.tools = [tool for tool in catalog.tools if caller.may_call(tool)]
        catalog.load_errors = [error for error in catalog.load_errors if caller.actor.may_use(error.tool or "")]
    return catalog


@router.get("/tools/{name}")
async def get_tool(name: str, caller: Authenticated) -> ToolInfo:
    """One tool, as `name` or `name@version`. For one that failed to load, the error gives the cause."""
    return caller.spec(name).info


@router.post("/snapshots")
async def prepare_snapshot(
    body: Preparation, caller: Authenticated, idempotency_key: IdempotencyKey = None
) -> Prepared:
    """Validate and seal a call without making a job. However often the snapshot is submitted, it makes one."""
    caller.must_be("submitter", "prepare calls")
    options = caller.options(body.tenant).changed(intent=body.intent, idempotency_key=unquoted(idempotency_key))
    request = await _prepare(caller, body.tool, body.input, options)
    snapshot = await asyncio.to_thread(caller.deployment.admission.snapshot, request)  # it pins its files
    return Prepared(
        snapshot=snapshot,
        id=request.id,
        fingerprint=request.fingerprint,
        input=snapshot.input,
        preflight=Prospect(**rules.describe(request.rule, request.name), needs_confirmation=request.effect != "read"),
    )


@router.post("/jobs", status_code=202, response_model=JobInfo)
async def submit_job(
    body: Submission,
    caller: Authenticated,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Admit a job. With the same `Idempotency-Key` and request, the answer is the same job."""
    caller.must_be("submitter", "submit jobs")
    options = caller.options(body.tenant)
    if (given := body.options()) or idempotency_key is not None:
        options = options.changed(idempotency_key=unquoted(idempotency_key), **given)
    if body.snapshot is None and body.tool is not None:
        request = await _prepare(caller, body.tool, body.input or {}, options)
    elif body.snapshot is not None and body.tool is None and body.input is None:
        request = await _open(caller, body.snapshot, body, options)
    else:
        raise field_errors("invalid_request", "Bad request", [("tool", "Give `tool` with `input`, or `snapshot`")])
    if request.effect != "read" and not body.confirm and rules.verdict(request.rule) != "blocked":
        raise JobsealError("confirmation_required", f"`{request.tool}` has the effect `{request.effect}`.")
    job = await caller.run(caller.deployment.admission.admit_and_read(request))
    return Response(job.model_dump_json(), 202, {"Location": f"/v1/jobs/{job.id}"}, "application/json")


async def _prepare(caller: Caller, tool: str, input: dict[str, Any], options: Options) -> JobRequest:
    spec = caller.spec(tool)
    caller.check_overrides(options.given, spec.declared.queue, spec.declared.timeout)
    preparing = partial(caller.deployment.preparer.prepare, spec, input, options, as_json=True)
    return await asyncio.to_thread(preparing) if spec.signature.takes_files else preparing()


async def _open(caller: Caller, snapshot: str, body: Submission, options: Options) -> JobRequest:
    request = await asyncio.to_thread(caller.deployment.admission.reopen, snapshot, caller.key.mode)
    theirs = request.tenant == caller.key.tenant and request.principal in (caller.key.principal, CODE)
    if not (theirs or caller.key.role == "admin") or body.tenant not in (None, request.tenant):
        raise JobsealError("forbidden", "The snapshot was prepared by another key or for another tenant.")
    caller.actor.must_have(request.tool, request.alias)
    if request.principal == CODE:
        request.principal = caller.key.principal  # or the key could approve what it submitted
    elif request.principal != caller.key.principal and request.approval:
        raise JobsealError("forbidden", "A snapshot that needs approval can be submitted only by the key that made it.")
    if body.dry_run:  # a job of its own, which leaves the snapshot unspent
        label = f"{request.name}@{request.version}"
        input = caller.spec(label).free(Layout.read(request.unset).applied(json.loads(request.call)["input"]))
        rehearsal = await _prepare(
            caller, label, input, replace(options, tenant=request.tenant, mode=request.mode or "full")
        )
        rehearsal.keep_unset(request.unset)
        return rehearsal
    caller.check_overrides(options.given, request.queue, request.timeout / 1000)
    sealed = replace(request)
    request.apply(options)
    request.intent = request.intent or sealed.intent
    if sealed.after:
        request.after, request.when = sealed.after, sealed.when
    request.start_by = min(filter(None, [sealed.start_by, request.start_by]), default=None)
    if options.idempotency_key and not request.key:
        request.set_key(options.idempotency_key, request.id)
    return request
