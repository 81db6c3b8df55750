"""Batches for code that holds the secret, the API among it."""

import asyncio
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from jobseal.base import limits, money
from jobseal.base.action import Action
from jobseal.base.copies import writing
from jobseal.base.errors import JobsealError
from jobseal.catalog.prepare import Preparer
from jobseal.catalog.spec import Spec
from jobseal.model import rules
from jobseal.model.actor import TRUSTED
from jobseal.model.artifact import Artifact
from jobseal.model.batches import BatchInfo, BatchOptions, BatchRow, Content
from jobseal.model.bulk import BulkOutcome
from jobseal.model.jobs import Page, Preflight, RetryOptions
from jobseal.model.options import Options
from jobseal.model.record import JobRequest
from jobseal.services.batches import exporting, operations
from jobseal.services.batches.results import Results
from jobseal.services.batches.submitting import Checked
from jobseal.services.jobs import caller
from jobseal.services.jobs.direct import DirectJobs
from jobseal.storage.ledger import Operation, batches
from jobseal.storage.ledger.batches import StoredBatch
from jobseal.storage.tables.writing import Format

POLL = 0.2


class DirectBatchTarget:
    """`jobs` is called only to load rows, so checking them needs neither Redis nor the secret."""

    def __init__(
        self, preparer: Preparer, jobs: Callable[[], DirectJobs], spec: Spec, options: Options, *, as_json: bool
    ) -> None:
        self._preparer = preparer
        self._jobs = jobs
        self._spec = spec
        self._options = Options(tenant=options.tenant, principal=options.principal, mode=options.mode)
        self._as_json = as_json
        self._batch: StoredBatch | None = None

    def check(self, inputs: list[dict[str, Any]]) -> Checked:
        outcomes = [self._prepared(input) for input in inputs]
        estimates = [
            float(money.Amount(request.estimate, request.estimate_rounding or 0))
            for request in outcomes
            if isinstance(request, JobRequest) and request.estimate is not None
        ]
        said = rules.describe(rules.rule_for(self._spec.declared, self._options.mode), self._spec.name)
        estimate = money.total(estimates) if estimates else None
        return Checked(outcomes, estimate, Preflight(**said), operations.code_of(self._spec))

    def keep(self, source: IO[bytes]) -> Artifact:
        return self._preparer.files.of(self._options.tenant).put(source, "rows.jsonl.gz")

    def open(self, batch_options: BatchOptions, content: Content) -> BatchInfo:
        caller.raise_if_suspended()
        if content.source:
            self._preparer.files.of(self._options.tenant).require(content.source)
        self._batch = self._jobs().ledger.run(
            operations.open_(self._jobs().sealer, self._spec, batch_options, content, self._options)
        )
        return self._batch.info()

    def load(self, id: str, first: int, rows: list[Any]) -> int:
        ledger = self._jobs().ledger
        self._batch = self._batch or ledger.run(batches.get(id, self._options.tenant))
        return ledger.run(operations.load(self._jobs().admission, self._batch, first, rows))

    def _prepared(self, input: dict[str, Any]) -> JobRequest | JobsealError:
        try:
            return self._preparer.prepare(self._spec, input, self._options, as_json=self._as_json)
        except JobsealError as error:
            if error.status >= 500:  # not the row's fault, and no reason to skip it
                raise
            return error


class DirectBatches:
    def __init__(self, jobs: DirectJobs, tenant: str, scope: str | None = None) -> None:
        self._jobs = jobs
        self._tenant = tenant
        self._scope = scope

    def info(self, reference: str, wait: float) -> Action[BatchInfo]:
        ledger, end = self._jobs.ledger, time.monotonic() + min(wait, limits.WAIT_SECONDS)
        read = partial(batches.get, reference, self._tenant, self._scope)

        def run() -> BatchInfo:
            batch = ledger.run(read()).info()
            with caller.waiting(ledger, f"b:{batch.id}") as check:
                while not batch.settled and time.monotonic() < end:
                    check()
                    time.sleep(POLL)
                    batch = ledger.run(read()).info()
            return batch

        async def arun() -> BatchInfo:
            batch = (await ledger.arun(read())).info()
            async with caller.awaiting(ledger, f"b:{batch.id}") as check:
                while not batch.settled and time.monotonic() < end:
                    await check()
                    await asyncio.sleep(POLL)
                    batch = (await ledger.arun(read())).info()
            return batch

        return Action(run, arun)

    def rows(self, id: str, cursor: str | None) -> Action[Page[BatchRow]]:
        return self._jobs.ledger.action(batches.rows(id, cursor, limits.PAGE_ITEMS))

    def cancel(self, id: str) -> Action[BatchInfo]:
        return self._shown(batches.cancel(id, TRUSTED))

    def proceed(self, id: str, allow_changed: bool) -> Action[BatchInfo]:
        def proceeding() -> Operation[StoredBatch]:
            batch, jobs = (yield from batches.get(id, self._tenant, self._scope)), self._jobs
            return (yield from operations.proceed(jobs.sealer, jobs.catalog, batch, allow_changed=allow_changed))

        return self._shown(proceeding())

    def set_budget(self, id: str, budget: float | None) -> Action[BatchInfo]:
        return self._shown(batches.set_budget(id, budget))

    def retry(self, id: str, cursor: str | None, cancelled: bool, how: RetryOptions) -> Action[BulkOutcome]:
        caller.raise_if_suspended()
        retrying = operations.retry(self._jobs.admission, id, TRUSTED, cursor, cancelled, how)
        return self._jobs.ledger.action(retrying)

    def export(self, id: str, format: Format) -> Iterator[bytes]:
        return self.results(id).write(format)

    def results(self, id: str) -> Results:
        return exporting.read(self._jobs, self._jobs.ledger.run(batches.get(id, self._tenant, self._scope)))

    def download(self, tenant: str, job: str, file: Artifact, path: Path) -> None:
        with self._jobs.files.of(tenant).bind(file).open() as content, writing(path) as copy:
            shutil.copyfileobj(content, copy)

    def _shown(self, operation: Operation[StoredBatch]) -> Action[BatchInfo]:
        def shown() -> Operation[BatchInfo]:
            return (yield from operation).info()

        return self._jobs.ledger.action(shown())
