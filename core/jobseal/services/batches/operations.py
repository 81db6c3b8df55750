"""Opening, loading and retrying batches. The API and `App` share these operations."""

from collections.abc import Sequence

from jobseal.base import canonical, limits
from jobseal.base.errors import JobsealError
from jobseal.base.seal import Sealer
from jobseal.catalog import source_text
from jobseal.catalog.registry import Catalog
from jobseal.catalog.spec import Spec
from jobseal.model import rules, signing
from jobseal.model.actor import Actor
from jobseal.model.batches import BatchOptions, Content
from jobseal.model.bulk import BulkOutcome
from jobseal.model.jobs import RetryOptions
from jobseal.model.options import Options
from jobseal.model.record import JobRequest
from jobseal.services.batches.pieces import Pieces
from jobseal.services.jobs import bulk, caller
from jobseal.services.jobs.admission import Admission, resolve_upstream
from jobseal.storage.ledger import Operation, batches, journal
from jobseal.storage.ledger.batches import NewBatch, StoredBatch
from jobseal.storage.ledger.refusals import refusal

_NOT_FOR_ROWS = {"first", "allow_changed", "reuse_name"}


def open_(
    sealer: Sealer, spec: Spec, batch_options: BatchOptions, content: Content, options: Options
) -> Operation[StoredBatch]:
    """Create the batch, or continue the one that has this name and these rows."""
    options = options.changed(**batch_options.options() | {"tenant": None})
    rule, runs = rules.rule_for(spec.declared, options.mode), spec.alias.base if spec.alias else spec
    if rules.verdict(rule) == "blocked":
        yield from journal.refused(error := rules.refusal(rule, spec.name), options.principal, options.tenant)
        raise error
    if runs.declared.debounce or runs.declared.unique:
        option = "debounce" if runs.declared.debounce else "unique"
        message = f"Each row of a batch has a job of its own, but `{spec.name}` has `{option}`, which merges jobs."
        raise JobsealError("invalid_request", message, "Submit the calls one by one.")
    if runs.declared.packing and "timeout" in options.given:
        raise JobsealError("invalid_request", "The jobs of a pack share the tool's `timeout`.", "Leave it out.")
    after = yield from resolve_upstream(options.given.get("after", ()), options.tenant, check=True)
    own = {"tool": spec.label, "tenant": options.tenant, "after": after, "webhook": None}
    body = batch_options.model_copy(update=own).model_dump_json(exclude_none=True, exclude=_NOT_FOR_ROWS)
    new = NewBatch(
        name=batch_options.name,
        tenant=options.tenant,
        named_tool=spec.name,
        tool=runs.name,
        queue=options.given.get("queue", runs.declared.queue),
        kind=runs.declared.kind,
        contract=runs.contract_if(approval=rules.verdict(rule) == "approval_needed"),
        content=content,
        budget=batch_options.budget,
        sealed_options=f"{sealer.seal('batch', body)} {body}",
        sealed_webhook=signing.seal_url(sealer, options.tenant, options.given.get("webhook")),
        pilot=batch_options.first,
        code=code_of(spec),
        made_by=caller.job_id(),
        mode=options.mode,
        retention=runs.retention,
    )
    batch = yield from batches.create(
        new, allow_changed=bool(batch_options.allow_changed), reuse_name=bool(batch_options.reuse_name)
    )
    if batch_options.budget is not None and batch.info().budget != batch_options.budget:
        return (yield from batches.set_budget(batch.id, batch_options.budget))
    return batch


def proceed(sealer: Sealer, catalog: Catalog, batch: StoredBatch, *, allow_changed: bool) -> Operation[StoredBatch]:
    """Let the rows after the pilot run, unless other code would run them than the pilot has tried."""
    name, _, version = batch.options(sealer).tool.partition("@")
    spec = catalog.find(name, version)
    if "pilot" in batch.record and spec and code_of(spec) != batch.record["code"] and not allow_changed:
        raise refusal("tool_changed", batch.record["name"])
    return (yield from batches.proceed(batch.id))


def code_of(spec: Spec) -> str:
    runs, fixed = (spec.alias.base, source_text.digest(spec.alias.fixed)) if spec.alias else (spec, "")
    return canonical.digest(f"{spec.label} {runs.code_digest} {fixed}")[:16]


def load(admission: Admission, batch: StoredBatch, first: int, rows: Sequence[JobRequest | str]) -> Operation[int]:
    """Admit rows, given as requests or as the reasons to skip them. Returns how many the batch now has."""
    batch_options, loaded, end = batch.options(admission.sealer), first, first + len(rows)
    shared, stem = Options().changed(**batch_options.options()), batch.id[:24]
    for index, row in enumerate(rows, first + 1):
        if isinstance(row, JobRequest):
            if row.tenant != batch_options.tenant:
                raise JobsealError("forbidden", "The rows are for another tenant than the batch.")
            if rules.verdict(row.rule) == "blocked":
                raise rules.refusal(row.rule, row.name)
            row.apply(shared)
            row.id, row.batch, row.row = f"{stem}{index:08x}", batch.id, index

    max_backlog = admission.settings.max_backlog
    pieces = Pieces(admission, rows, has_pilot="pilot" in batch.record)
    while piece := pieces.take():
        # A wait for the disk can take a second. Rows are stored in order, so waiting for the last piece covers all.
        is_last = first + len(piece.rows) == end
        loaded = yield from batches.load(
            batch.id, first, piece, max_backlog=max_backlog, durable=is_last, meanwhile=pieces.prepare
        )
        first += len(piece.rows)
    return loaded


def retry(
    admission: Admission, id: str, actor: Actor, cursor: str | None, cancelled: bool, how: RetryOptions
) -> Operation[BulkOutcome]:
    found = yield from batches.rows(id, cursor, limits.BULK_JOBS, ["failed", *["cancelled"] * cancelled])
    ids = [row.job.id for row in found.items if row.job]
    return (yield from bulk.each(ids, actor, lambda job: bulk.retry(admission, job, actor, how), found.next_cursor))
