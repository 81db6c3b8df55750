"""The API's batch routes: a target that rows are loaded into, and the backend of a `Batch` handle."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from jobseal.base import limits
from jobseal.base.action import Action
from jobseal.base.errors import JobsealError, field_errors
from jobseal.client.remote import Remote, segment
from jobseal.model.artifact import Artifact
from jobseal.model.batches import BatchInfo, BatchOptions, BatchRow, Content, Plan
from jobseal.model.bulk import BulkOutcome
from jobseal.model.jobs import Page, RetryOptions
from jobseal.model.source import chunks
from jobseal.services.batches.results import Results
from jobseal.services.batches.submitting import Checked
from jobseal.storage.tables.writing import Format


class RemoteBatchTarget:
    def __init__(self, remote: Remote, tool: str, tenant: str | None, confirm: bool) -> None:
        self._remote = remote
        self._tool = tool
        self._tenant = tenant
        self._confirm = confirm

    def check(self, inputs: list[dict[str, Any]]) -> Checked:
        if not inputs:
            return Checked([], None, None)
        body = {"tool": self._tool, "tenant": self._tenant, "rows": inputs}
        plan = self._remote.http.request(Plan.model_validate, "POST", "/v1/batches/check", body=body, waits=120).run()
        outcomes: list[Any] = list(inputs)
        # There are more invalid rows than one reply can list.
        if len({problem.row for problem in plan.problems}) < plan.invalid:
            halves = self.check(inputs[: len(inputs) // 2]), self.check(inputs[len(inputs) // 2 :])
            return Checked(halves[0].outcomes + halves[1].outcomes, plan.estimate, plan.preflight)
        for row in {problem.row for problem in plan.problems}:
            wrong = ((each.column or "", each.message) for each in plan.problems if each.row == row)
            outcomes[row - 1] = field_errors("invalid_input", "Bad row", wrong)
        return Checked(outcomes, plan.estimate, plan.preflight)

    def keep(self, source: IO[bytes]) -> Artifact:
        return self._remote.upload(chunks(source), "rows.jsonl.gz", None, self._tenant).run()

    def open(self, batch_options: BatchOptions, content: Content) -> BatchInfo:
        body = batch_options.model_dump(exclude_defaults=True) | {"content": content, "confirm": self._confirm}
        return self._remote.http.request(BatchInfo.model_validate, "POST", "/v1/batches", body=body).run()

    def load(self, id: str, first: int, rows: list[Any]) -> int:
        loadable = [{"skipped" if isinstance(row, str) else "input": row} for row in rows]
        body = {"first": first, "rows": loadable, "confirm": self._confirm}
        path = f"/v1/batches/{id}/rows"
        return self._remote.http.request(BatchInfo.model_validate, "POST", path, body=body, waits=120).run().loaded


class RemoteBatches:
    def __init__(self, remote: Remote, tenant: str | None = None) -> None:
        self._http = remote.http
        self._tenant = tenant

    def page(self, cursor: str | None, limit: int) -> Action[Page[BatchInfo]]:
        query = {"cursor": cursor, "limit": limit, "tenant": self._tenant}
        return self._http.request(Page[BatchInfo].model_validate, "GET", "/v1/batches", query=query)

    def info(self, reference: str, wait: float) -> Action[BatchInfo]:
        if not reference:
            raise JobsealError("batch_not_found", "No batch is named.")
        query = {"wait": f"{wait:.3f}", "tenant": self._tenant}
        return self._http.request(BatchInfo.model_validate, "GET", _batch(reference), query=query, waits=wait)

    def rows(self, id: str, cursor: str | None, state: str | None = None) -> Action[Page[BatchRow]]:
        query = {"cursor": cursor, "limit": limits.PAGE_ITEMS, "state": state}
        return self._http.request(Page[BatchRow].model_validate, "GET", f"{_batch(id)}/rows", query=query)

    def cancel(self, id: str) -> Action[BatchInfo]:
        return self._http.request(BatchInfo.model_validate, "POST", f"{_batch(id)}/cancel")

    def proceed(self, id: str, allow_changed: bool) -> Action[BatchInfo]:
        body = {"allow_changed": allow_changed}
        return self._http.request(BatchInfo.model_validate, "POST", f"{_batch(id)}/proceed", body=body)

    def set_budget(self, id: str, budget: float | None) -> Action[BatchInfo]:
        return self._http.request(BatchInfo.model_validate, "POST", f"{_batch(id)}/budget", body={"budget": budget})

    def retry(self, id: str, cursor: str | None, cancelled: bool, how: RetryOptions) -> Action[BulkOutcome]:
        body = {"cursor": cursor, "cancelled": cancelled} | how.model_dump(exclude_defaults=True)
        return self._http.request(BulkOutcome.model_validate, "POST", f"{_batch(id)}/retry", body=body, once=True)

    def export(self, id: str, format: Format) -> Iterator[bytes]:
        return self._http.stream(f"{_batch(id)}/export?format={format}")

    def results(self, id: str) -> Results:
        def lines() -> Iterator[bytes]:
            # The reply is taken whole, since its reader may download files between rows and leave it idle for long.
            with tempfile.TemporaryFile() as file:
                file.writelines(self._http.stream(f"{_batch(id)}/results"))
                file.seek(0)
                yield from file

        return Results.parse(lines())

    def download(self, tenant: str, job: str, file: Artifact, path: Path) -> None:
        self._http.download(f"/v1/jobs/{segment(job)}/artifacts/{segment(file.name)}", file.sha256, path).run()


def _batch(reference: str) -> str:
    return f"/v1/batches/{segment(reference)}"
