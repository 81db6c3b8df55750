"""Finds the unfinished jobs and the schedules that this process's code could not run. It changes nothing."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from jobseal.base.errors import JobsealError
from jobseal.base.pieces import in_pieces
from jobseal.catalog import restore
from jobseal.catalog.restore import Unverified
from jobseal.model import contract, snapshot
from jobseal.model.kinds import FINAL, STATES
from jobseal.model.options import Options
from jobseal.model.record import has_progress, sealed_text
from jobseal.model.views import Stored
from jobseal.services.deploys import judging
from jobseal.services.jobs import retrying
from jobseal.services.jobs.admission import Admission
from jobseal.services.jobs.restating import EarlierCall
from jobseal.services.schedules import Schedules
from jobseal.services.workflows import past
from jobseal.storage.ledger import families, jobs, lanes
from jobseal.storage.ledger.client import Ledger
from jobseal.storage.outbox import visiting
from jobseal.storage.outbox.tables import Outbox, Row, Table


@dataclass(frozen=True)
class Finding:
    kind: Literal["job", "schedule", "tool"]
    id: str
    tool: str
    state: str
    verdict: Literal["runs", "migrates", "stranded"]
    reason: str = ""


def findings(ledger: Ledger, admission: Admission) -> Iterator[Finding]:
    """One for each unfinished job and each schedule, and one for whatever failed to load."""
    for error in admission.catalog.load_errors():
        yield Finding("tool", error.source, error.tool or "", "not loaded", "stranded", error.cause)
    known = ledger.run(lanes.every()).parameters
    for stored in _unfinished(ledger):
        if (lane := contract.lane_of(stored.record)) not in known:
            known = ledger.run(lanes.every()).parameters
        finding = _of_job(admission, stored, known.get(lane, ()))
        if finding.verdict != "stranded" and stored.record["repeatable"] == "1" and has_progress(stored.record):
            finding = _with_its_children(ledger, admission, stored, finding)
        yield finding
    yield from _of_schedules(ledger, admission)


def in_the_outbox(app: str, outbox: Outbox | None, admission: Admission) -> list[Finding]:
    """One for each row. Call this first, so that a row which is admitted meanwhile is seen as a job."""

    def judge(table: Table) -> list[Finding]:
        return [_of_row(admission, row) for row in visiting.every_row(table, app)]

    return visiting.each_table(outbox, judge)


def _of_row(admission: Admission, row: Row) -> Finding:
    """It is judged as the queued job that it will become."""
    try:
        request = snapshot.read(admission.sealer, row.snapshot)
    except JobsealError as error:
        return Finding("job", row.job, "", "outbox", "stranded", error.message)
    record = {name: str(value) for name, value in request.record().items()} | {"state": "queued"}
    record["seal"] = admission.sealer.seal("job", sealed_text(record))
    stored = Stored(record | {"created": str(row.created)}, {"call": request.call})
    return replace(_of_job(admission, stored, request.parameters.split(",")), state="outbox")


def _unfinished(ledger: Ledger) -> Iterator[Stored]:
    """Jobs change state meanwhile. So the ids are listed twice over, which is quick, before any job is read."""
    ids: dict[str, int] = {}
    for state in [state for state in STATES if state not in FINAL] * 2:
        ids |= ledger.run(jobs.newest(state, sys.maxsize))
    for stored in _read(ledger, sorted(ids, key=ids.__getitem__)):
        if stored.record["state"] not in FINAL and "unverified" not in stored.record:
            yield stored


def _read(ledger: Ledger, ids: Sequence[str]) -> Iterator[Stored]:
    for piece in in_pieces(ids, lanes.PAGE):
        yield from filter(None, ledger.run(jobs.get_many(piece)).values())


def _of_job(admission: Admission, stored: Stored, parameters: Collection[str]) -> Finding:
    record = stored.record
    found = partial(Finding, "job", record["id"], f"{record.get('tool')}@{record.get('version')}", _state(record))
    try:
        spec = judging.runner_of(admission, stored, parameters)
    except Unverified as error:
        if error.code != "contract_mismatch":
            return found("stranded", str(error))
        try:
            migrates = retrying.can_migrate(admission, stored)
        except JobsealError as refusal:
            return found("stranded", f"{error} {refusal.message}")
        return found("migrates" if migrates else "stranded", str(error))
    try:
        if record["state"] != "generating":
            restore.check_rules(admission.catalog, record, spec)
    except Unverified as error:
        return found("stranded", str(error))
    return found("runs")


def _with_its_children(ledger: Ledger, admission: Admission, parent: Stored, finding: Finding) -> Finding:
    """A parent runs again from its start, and must then recognise each child that has effects, even a finished one."""
    children = ledger.run(families.children(parent.record["id"]))
    if "resumes" in parent.record:
        with suppress(Unverified):  # its worker will send it to review whatever the code
            children += ledger.run(past.read(admission.sealer, parent.record, at_rest=False)).kept.values()
    for child in _read(ledger, [child.first for child in children if child.effect != "read"]):
        record = child.record
        call = EarlierCall(admission, child, Options(record["tenant"], record["principal"]))
        try:
            if not call.fits():
                call.restated(None)
                finding = replace(finding, verdict="migrates") if call.migrated() else finding
        except JobsealError as error:
            reason = f"It could not recognise its child {record['id']}. {error.message}"
            return replace(finding, verdict="stranded", reason=reason)
    return finding


def _state(record: Mapping[str, Any]) -> str:
    return "held" if record.get("waiting") == "held" else str(record["state"])


def _of_schedules(ledger: Ledger, admission: Admission) -> Iterator[Finding]:
    service = Schedules(admission)
    _, _, every = ledger.run(service.read())
    for id, schedule in sorted((every or {}).items()):
        found = partial(Finding, "schedule", id, schedule.tool, "schedule")
        try:
            _, migrated = service.prepared(schedule)
        except JobsealError as error:
            yield found("stranded", error.message)
        else:
            yield found("migrates" if migrated else "runs")
