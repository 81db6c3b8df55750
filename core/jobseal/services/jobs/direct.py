"""Jobs for code that holds the secret: straight to the ledger, with no API between."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from jobseal.base import limits
from jobseal.base.action import Action, in_thread
from jobseal.base.errors import JobsealError
from jobseal.base.seal import Sealer
from jobseal.base.settings import Settings
from jobseal.catalog import results
from jobseal.catalog.registry import Catalog
from jobseal.model.actor import TRUSTED, Actor
from jobseal.model.erasure import EraseOptions, Erasure
from jobseal.model.jobs import Decision, Event, JobArtifact, JobFilter, JobInfo, Page, RetryOptions, Ruling, SignedUrl
from jobseal.model.record import JobRequest
from jobseal.model.steps import Step
from jobseal.model.streams import StreamPage
from jobseal.services.erasure.eraser import Eraser
from jobseal.services.jobs import (
    approvals,
    caller,
    listing,
    operations,
    retrying,
    reviews,
    signals,
    steering,
    step_lists,
)
from jobseal.services.jobs.admission import Admission
from jobseal.services.jobs.handle import Job, replacement_of
from jobseal.services.jobs.streaming import StreamRead
from jobseal.services.links import Links
from jobseal.storage.blobs.store import Files
from jobseal.storage.ledger import Operation, jobs, watch
from jobseal.storage.ledger.client import Ledger
from jobseal.storage.outbox.tables import Outbox


class DirectJobs:
    """The backend of the handles that `submit` and `app.job` give. It acts with every right."""

    def __init__(
        self, ledger: Ledger, sealer: Sealer, catalog: Catalog, files: Files, settings: Settings, outbox: Outbox | None
    ) -> None:
        self.ledger = ledger
        self.sealer = sealer
        self.catalog = catalog
        self.files = files
        self.settings = settings
        self.outbox = outbox
        self.admission = Admission(sealer, catalog, files, settings)
        self.links = Links(sealer, files, settings)

    def submit(self, request: JobRequest) -> Job[Any]:
        caller.raise_if_suspended()
        try:
            return Job(self, self.ledger.run(self.admission.admit(request)))
        except JobsealError as error:
            _name_the_job(error, request)
            raise

    async def asubmit(self, request: JobRequest) -> Job[Any]:
        caller.raise_if_suspended()
        try:
            return Job(self, await self.ledger.arun(self.admission.admit(request)))
        except JobsealError as error:
            _name_the_job(error, request)
            raise

    def info(self, id: str, wait: float, tenant: str | None = None) -> Action[JobInfo]:
        return Action(partial(self._wait, id, wait, tenant), partial(self._await, id, wait, tenant))

    def result(self, job: JobInfo) -> Action[Any]:
        return in_thread(partial(results.load, self.catalog, self.files, job))

    def events(self, id: str, cursor: str | None) -> Action[Page[Event]]:
        def page() -> Operation[Page[Event]]:
            return (yield from jobs.events(id, None, cursor, limits.PAGE_ITEMS)).page

        return self.ledger.action(page())

    def page(self, where: JobFilter, cursor: str | None) -> Action[Page[JobInfo]]:
        return self.ledger.action(listing.page(where, cursor, limits.PAGE_ITEMS))

    def chunks(self, id: str, cursor: str | None, wait: float, tenant: str | None = None) -> Action[StreamPage]:
        read = StreamRead(self.ledger, id, tenant, cursor, wait)
        return Action(read.run, read.arun)

    def cancel(self, id: str) -> Action[JobInfo]:
        return self.ledger.action(operations.cancel(id))

    def retry(self, id: str, how: RetryOptions) -> Action[JobInfo]:
        return self._starting(retrying.retry(self.admission, id, TRUSTED, how))

    def signal(self, id: str, name: str, value: Any, idempotency_key: str | None) -> Action[JobInfo]:
        sending = signals.send(self.sealer, self.catalog, self.files, id, TRUSTED, name, value, idempotency_key)
        return self.ledger.action(sending) if idempotency_key else self._starting(sending)

    def steps(self, id: str) -> Action[list[Step]]:
        return self.ledger.action(step_lists.steps(self.sealer, id, TRUSTED))

    def resolve(self, id: str, decision: Decision) -> Action[JobInfo]:
        return self._starting(reviews.resolve(self.sealer, self.catalog, self.files, id, TRUSTED, decision))

    def decide(self, id: str, ruling: Ruling, approve: bool) -> Action[JobInfo]:
        return self._starting(approvals.decide(self.sealer, self.settings, id, TRUSTED, ruling, approve=approve))

    def steer(self, id: str, message: str, idempotency_key: str | None) -> Action[JobInfo]:
        return self.ledger.action(steering.steer(self.sealer, self.catalog, id, TRUSTED, message, idempotency_key))

    def release(self, id: str) -> Action[JobInfo]:
        return self._starting(approvals.release(self.sealer, id, TRUSTED))

    def erase(self, id: str, how: EraseOptions, actor: Actor = TRUSTED) -> Action[Erasure]:
        return in_thread(lambda: self.eraser.job(id, operations.current(id), how, actor))

    @property
    def eraser(self) -> Eraser:
        return Eraser(self.ledger, self.sealer, self.catalog, self.files, self.settings, self.outbox)

    def download(self, job: JobInfo, artifact: JobArtifact, path: Path) -> Action[Path]:
        return in_thread(lambda: self.files.of(job.tenant).bind(artifact.reference()).copy_to(path))

    def url(self, job: JobInfo, artifact: JobArtifact, expires: float) -> Action[SignedUrl]:
        return in_thread(partial(self.links.to_file, job.tenant, artifact.reference(), expires))

    def watch_url(self, id: str, expires: float) -> Action[SignedUrl]:
        return in_thread(partial(self.links.to_job, id, expires))

    def stream_url(self, id: str, expires: float) -> Action[SignedUrl]:
        return in_thread(partial(self.links.to_stream, id, expires))

    def _starting(self, operation: Operation[JobInfo]) -> Action[JobInfo]:
        caller.raise_if_suspended()
        return self.ledger.action(operation)

    def _wait(self, id: str, seconds: float, tenant: str | None) -> JobInfo:
        """A debounced job may be replaced any number of times during one wait."""
        info = self._wait_for_one(id, end := time.monotonic() + seconds, tenant)
        while seconds and (replacement := replacement_of(info)):
            info = self._wait_for_one(replacement, end, tenant)
        return info

    async def _await(self, id: str, seconds: float, tenant: str | None) -> JobInfo:
        info = await self._await_one(id, end := time.monotonic() + seconds, tenant)
        while seconds and (replacement := replacement_of(info)):
            info = await self._await_one(replacement, end, tenant)
        return info

    def _wait_for_one(self, id: str, end: float, tenant: str | None) -> JobInfo:
        ledger = self.ledger
        with (
            watch.listen(ledger, ledger.keys("job_channel", id)) as change,
            caller.waiting(ledger, id) as check,
        ):
            while not (job := ledger.run(jobs.get(id, tenant))).settled and time.monotonic() < end:
                check()
                change(end - time.monotonic())
        return job.info()

    async def _await_one(self, id: str, end: float, tenant: str | None) -> JobInfo:
        ledger = self.ledger
        changes = watch.subscriber(ledger).listen(ledger.keys("job_channel", id))
        async with changes as change, caller.awaiting(ledger, id) as check:
            while not (job := await ledger.arun(jobs.get(id, tenant))).settled and time.monotonic() < end:
                await check()
                await change(end - time.monotonic())
        return job.info()


def _name_the_job(error: JobsealError, request: JobRequest) -> None:
    """An admission whose reply never came may have happened, so the error says where to look."""
    if error.code == "redis_unavailable":
        error.details["job_id"] = request.id
