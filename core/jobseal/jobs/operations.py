"""What takes both the ledger and the catalog or the secret. The API and `App` share these flows."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from pydantic import ValidationError

from jobseal import canonical, limits
from jobseal.artifacts.artifact import Binding
from jobseal.errors import JobsealError, field_errors
from jobseal.jobs.records import BulkOutcome, Decision, FailureGroup, Failures, JobFilter, JobInfo, Refusal
from jobseal.ledger import jobs
from jobseal.ledger.scripts import Flow
from jobseal.ledger.views import Stored
from jobseal.running import results
from jobseal.snapshots.order import Options, Order, sealed_text
from jobseal.snapshots.prepare import prepare
from jobseal.snapshots.restore import Unverified, verify
from jobseal.tools.codec import problems

if TYPE_CHECKING:
    from jobseal.deployment import Deployment

BULK_PAGE = 100


def admit(deployment: Deployment, order: Order, retry_of: str | None = None, confirm: bool = False) -> Flow[str]:
    return jobs.admit(order, deployment.sealer.seal("job", sealed_text(vars(order))), retry_of, confirm)


def read(id: str, tenant: str | None = None) -> Flow[JobInfo]:
    return (yield from jobs.get(id, tenant)).info()


def cancel(id: str, tenant: str | None = None) -> Flow[JobInfo]:
    return (yield from jobs.cancel(id, tenant)).info()


def retry(deployment: Deployment, id: str, tenant: str | None, principal: str, *, confirm: bool) -> Flow[JobInfo]:
    """Prepare the job's call afresh, for today's code. A job has one retry, so asking twice gives the same one."""
    stored = yield from jobs.get(id, tenant)
    old = stored.info()
    if old.retried_as:
        return (yield from read(old.retried_as))
    try:
        # Sealing it again without this check would bless whatever was written into Redis.
        call = verify(deployment, stored.record, stored.data.get("call", ""))
    except Unverified as error:
        raise JobsealError("unverified_job", str(error), "Submit the call afresh.") from None
    spec = deployment.spec_for(old.tool, old.version) or deployment.catalog.get(old.tool)
    if not confirm and not old.dry_run and spec.declared.effect != call["effect"]:
        raise JobsealError("confirmation_required", f"The tool's effect is now `{spec.declared.effect}`.")
    options = Options(tenant=old.tenant, priority=old.priority, dry_run=old.dry_run, principal=principal)
    order = prepare(deployment, spec, call["input"], options, as_json=True)
    order.unset = stored.record.get("unset", "")
    return (yield from read((yield from admit(deployment, order, id, confirm))))


def resolve(deployment: Deployment, id: str, tenant: str | None, actor: str, decision: Decision) -> Flow[JobInfo]:
    job = yield from read(id, tenant)
    value = None
    files: dict[str, str] = {}
    if job.state == "needs_review" and decision.outcome == "succeeded":
        value, files = _given_result(deployment, job, decision)
    elif decision.outcome == "attach":
        value = _given_reference(job, decision)
    stored = yield from jobs.resolve(id, decision, actor, value, files)
    return stored.info()


def for_each(where: JobFilter, cursor: str | None, act: Callable[[JobInfo], Flow[JobInfo]]) -> Flow[BulkOutcome]:
    """Act on one page of jobs. One that is refused holds up no other."""
    found, next_cursor = yield from jobs.page(where, cursor, BULK_PAGE)
    outcome = BulkOutcome(items=[], refused=[], next_cursor=next_cursor)
    for job in map(Stored.info, found):
        if job.retried_as:
            continue
        try:
            outcome.items.append((yield from act(job)))
        except JobsealError as error:
            outcome.refused.append(Refusal(id=job.id, code=error.code, message=error.message))
    return outcome


def failures(where: JobFilter) -> Flow[Failures]:
    """The failed and unreviewed jobs that were not retried, by cause."""
    groups: dict[tuple[str, str, str], FailureGroup] = {}
    complete = True
    for state in [where.state] if where.state else ["needs_review", "failed"]:
        cursor = None
        for _ in range(limits.FAILURES_COUNTED // limits.PAGE_ITEMS):
            found, cursor = yield from jobs.page(where.model_copy(update={"state": state}), cursor, limits.PAGE_ITEMS)
            for job in map(Stored.info, found):
                if job.error and not job.retried_as:
                    key = (job.state, job.tool, job.error.cause)
                    groups.setdefault(key, FailureGroup.of(job, job.error)).count += 1
            if cursor is None:
                break
        complete &= cursor is None
    return Failures(items=sorted(groups.values(), key=lambda group: -group.count), complete=complete)


def _given_result(deployment: Deployment, job: JobInfo, decision: Decision) -> tuple[str, dict[str, str]]:
    """A result that a reviewer gives is held to the tool's return type, like one from the tool."""
    binding = Binding(deployment.store(job.tenant))
    value = results.jsonable(decision.result)
    if spec := deployment.spec_for(job.tool, job.version, dry_run=job.dry_run):
        try:
            value = spec.result.dump(spec.result.read(results.write(value), binding))
        except ValidationError as error:
            subject = f"Bad `result` (`--result` on the command line) for `{job.tool}`"
            raise field_errors("invalid_result", subject, problems(error)) from None
    for artifact in binding.found:
        binding.store.require(artifact)
    text = results.write(value)
    if len(text) > limits.INLINE_RESULT_BYTES:
        raise JobsealError("too_large", f"The result is over {limits.INLINE_RESULT_BYTES:,} bytes.")
    return text, {artifact.name: results.listing(artifact, job.attempt) for artifact in binding.found}


def _given_reference(job: JobInfo, decision: Decision) -> str:
    ref = job.generation.ref if decision.ref is None and job.generation else decision.ref
    if ref is None and job.generation:
        raise JobsealError("invalid_request", "`attach` needs `ref`, the provider's reference.")
    text = canonical.plain(results.jsonable(ref))
    if len(text) > limits.REFERENCE_BYTES:
        raise JobsealError("too_large", f"The reference is over {limits.REFERENCE_BYTES:,} bytes.")
    return text
