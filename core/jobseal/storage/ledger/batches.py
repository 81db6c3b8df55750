"""The ledger's operations on batches."""

import json
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from jobseal.base import canonical, money
from jobseal.base.errors import JobsealError
from jobseal.base.seal import Sealer
from jobseal.model.actor import Actor
from jobseal.model.batches import BatchInfo, BatchOptions, BatchRow, Content
from jobseal.model.jobs import Page
from jobseal.model.kinds import Mode
from jobseal.model.record import integer, moment
from jobseal.model.views import Stored
from jobseal.storage.ledger import jobs, moved_families, recall
from jobseal.storage.ledger.calls import Call, Operation, admitting_call, always, call, durable_call
from jobseal.storage.ledger.refusals import accepted

ROWS_AT_ONCE = 25  # in one script
ALIKE_ROWS_AT_ONCE = 64


@dataclass(frozen=True)
class Piece:
    """The rows that one script loads. Each is a sealed request or a `skipped_row`."""

    rows: list[str]
    alike: bool  # they are all ready at once, and stand in the same queue


@dataclass(frozen=True)
class NewBatch:
    name: str
    tenant: str
    named_tool: str  # what the submitter called the tool, which may be an alias
    tool: str
    queue: str
    kind: str
    contract: str
    content: Content
    budget: float | None
    sealed_options: str
    sealed_webhook: str | None
    pilot: int | None
    code: str  # stands for the tool's version and code
    made_by: str | None  # the job that submits it
    mode: Mode = "full"
    retention: int | None = None  # its tool's own, in milliseconds


@dataclass(frozen=True)
class StoredBatch:
    record: dict[str, Any]

    @property
    def id(self) -> str:
        return str(self.record["id"])

    def info(self) -> BatchInfo:
        record = self.record
        counts = {name[2:]: integer(n) for name, n in record.items() if name.startswith("n:") and integer(n)}
        loaded, total = integer(record.get("loaded")), integer(record.get("total"))
        in_review = counts.get("needs_review", 0) + integer(record.get("behind_review"))
        held_back = integer(record.get("held_back"))
        going: Any = "needs_review" if 0 < in_review == integer(record.get("open")) - held_back else "running"
        return BatchInfo(
            id=self.id,
            name=record["name"],
            tool=record["named"],
            tenant=record["tenant"],
            # Release 0.1 stored no mode, but its contract says whether the rows need approval.
            mode=record.get("mode") or ("ask" if record["contract"].endswith("x") else "full"),
            state=record.get("outcome") or ("loading" if loaded < total and "stopped" not in record else going),
            waiting=record.get("waiting") or None,
            stopped_by=record.get("stopped_by"),
            total=total,
            loaded=loaded,
            skipped=record["skipped"],
            counts=counts,
            held_back=held_back,
            cost=money.read(record, "spent") or 0,
            cached=integer(record.get("cached")),
            saved=money.read(record, "saved") or 0,
            reserved=money.read(record, "reserved") or 0,
            budget=money.read(record, "budget"),
            created_at=moment(record.get("created")),
            finished_at=moment(record["ended"]) if "ended" in record else None,
        )

    def options(self, sealer: Sealer) -> BatchOptions:
        """The options are verified, because each row's job is sealed with them."""
        seal, _, body = self.record.get("terms", "").partition(" ")
        if not sealer.verify("batch", body, seal) or json.loads(body)["name"] != self.record["name"]:
            raise JobsealError("unverified_job", "The batch's record was changed.", "Submit it under another name.")
        return BatchOptions.model_validate_json(body)


def create(batch: NewBatch, *, allow_changed: bool, reuse_name: bool) -> Operation[StoredBatch]:
    """Create the batch, or return the one that already has this name and these rows."""
    source = batch.content.source
    record = {
        "queue": batch.queue,
        "kind": batch.kind,
        "name": batch.name,
        "tenant": batch.tenant,
        "named": batch.named_tool,
        "tool": batch.tool,
        "contract": batch.contract,
        "total": batch.content.total,
        "digest": batch.content.digest,
        "source": source and source.model_dump_json(),
        **money.fields("budget", batch.budget),
        "terms": batch.sealed_options,
        "webhook": batch.sealed_webhook,
        "pilot": batch.pilot,
        "code": batch.code,
        "made_by": batch.made_by,
        "mode": batch.mode,
        "retention": batch.retention,
    }
    text = canonical.plain({name: value for name, value in record.items() if value is not None})
    sha256 = source.sha256 if source else None
    opening = admitting_call(
        "batch_open",
        id=secrets.token_hex(16),
        record=text,
        source=sha256,
        allow_changed=allow_changed,
        reuse_name=reuse_name,
    )
    return _parsed((yield opening))


def load(
    id: str, first: int, piece: Piece, *, max_backlog: int | None, durable: bool, meanwhile: Callable[[], object]
) -> Operation[int]:
    """Admit rows from the number `first` on, and return how many the batch now has."""
    rows = f"[{','.join(piece.rows)}]"
    arguments = {"id": id, "first": first, "rows": rows, "alike": piece.alike, "max_backlog": max_backlog}
    loading = Call("batch_load", arguments, always if durable else None, admits=True, seals=True, meanwhile=meanwhile)
    return int(accepted((yield from recall.and_repeat(loading))))


def skipped_row(reason: str) -> str:
    return canonical.plain({"skipped": reason})


def get(reference: str, tenant: str, scope: str | None = None) -> Operation[StoredBatch]:
    """Find a batch by its id, or by its name within `tenant`."""
    plain = reference.encode(errors="replace")[:300].decode(errors="ignore") or "-"
    return _parsed((yield call("batch_get", reference=plain, tenant=tenant, scope=scope)))


def page(tenant: str | None, cursor: str | None, limit: int) -> Operation[Page[BatchInfo]]:
    found, cursor = yield from stored_page(tenant, cursor, limit)
    return Page[BatchInfo](items=[batch.info() for batch in found], next_cursor=cursor)


def stored_page(
    tenant: str | None, cursor: str | None, limit: int = 100
) -> Operation[tuple[list[StoredBatch], str | None]]:
    views, before = yield call("batch_list", tenant=tenant or "*", before=jobs.position(cursor), limit=min(limit, 100))
    return [StoredBatch(json.loads(view)) for view in views], str(before) if before else None


def hold(id: str, sha256: str) -> Operation[None]:
    """Keep the uploaded file that the batch's rows were read from with the batch."""
    yield durable_call("batch_hold", id=id, sha256=sha256)


def rows(id: str, cursor: str | None, limit: int, states: Sequence[str] = ()) -> Operation[Page[BatchRow]]:
    """In the order of the file. With `states`, only the rows whose latest job is in one of them."""
    first, items = jobs.position(cursor) or 0, list[BatchRow]()
    for _ in range(200):
        count = min(limit - len(items), ROWS_AT_ONCE)
        found = accepted((yield call("batch_rows", id=id, first=first, limit=count, states=",".join(states))))
        moved = yield from moved_families.rows(row[2] for row in found if len(row) > 2)
        for index, row in enumerate(found, first + 1):
            if len(row) > 2 and row[2] in moved:
                job, whole = moved[row[2]][0].stored().info(), moved[row[2]][1]
                if not states or job.state in states:
                    items.append(BatchRow(index=index, job=job, skipped=None, cost=whole or job.cost))
            elif row and row[0]:
                job = Stored.parse(row[0]).info()
                cost = float(money.Amount(*row[1])) or job.cost
                items.append(BatchRow(index=index, job=job, skipped=None, cost=cost))
            elif row:
                items.append(BatchRow(index=index, job=None, skipped=row[1] or "Its job is missing.", cost=None))
        first += len(found)
        if not found:
            return Page[BatchRow](items=items, next_cursor=None)
        if len(items) == limit or len(found) < count:
            break
    more = first < integer((yield from get(id, "-")).record.get("loaded"))
    return Page[BatchRow](items=items, next_cursor=str(first) if more else None)


def cancel(id: str, actor: Actor) -> Operation[StoredBatch]:
    return _parsed((yield durable_call("batch_steer", id=id, cancel_by=actor.principal)))


def proceed(id: str) -> Operation[StoredBatch]:
    return _parsed((yield durable_call("batch_steer", id=id, proceed=True)))


def set_budget(id: str, budget: float | None) -> Operation[StoredBatch]:
    amount, rounding = ("none", None) if budget is None else money.parts(budget)
    return _parsed((yield durable_call("batch_steer", id=id, budget=amount, budget_rounding=rounding)))


def _parsed(reply: list[Any]) -> StoredBatch:
    return StoredBatch(json.loads(accepted(reply)))
