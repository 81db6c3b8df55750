"""The handle that `submit` returns, the same whether it speaks to Redis or to the HTTP API."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypedDict, TypeVar, Unpack

from jobseal.base import limits, zones
from jobseal.base.action import Action
from jobseal.base.errors import JobsealError
from jobseal.model.artifact import clean_name, target
from jobseal.model.erasure import EraseOptions, Erasure, erased
from jobseal.model.failures import WITHOUT_RESULT
from jobseal.model.jobs import Decision, Event, JobInfo, RetryOptions, Ruling, checked
from jobseal.model.kinds import Resolution
from jobseal.model.steps import Step
from jobseal.model.streams import Chunk, StreamPage
from jobseal.services import paging
from jobseal.services.jobs.backend import Backend

R = TypeVar("R")


class RetryKeywords(TypedDict, total=False):
    confirm: bool
    """Accept that what may have had effects is repeated."""
    fresh: bool
    """Keep nothing."""
    from_step: str | None
    """Redo this step or child, and all that came after it."""
    input: dict[str, Any] | None
    """Arguments to change."""


class Job(Generic[R]):
    """A job, known by its `id`. Each method has an async twin whose name begins with `a`."""

    def __init__(self, backend: Backend, id: str) -> None:
        self.id = id
        self._backend = backend

    def info(self, *, wait: float = 0) -> JobInfo:
        """The job's record: now, or once it has settled if that is within `wait` seconds (at most 60).

        A wait goes on to the job that replaced this one, if one has, and gives that one's record.
        """
        return self._backend.info(self.id, min(wait, limits.WAIT_SECONDS)).run()

    async def ainfo(self, *, wait: float = 0) -> JobInfo:
        return await self._backend.info(self.id, min(wait, limits.WAIT_SECONDS)).arun()

    def result(self, timeout: float | None = None) -> R:
        """Wait for the result, through outages if need be.

        Raises `JobFailed`, `JobCancelled` or `NeedsReview`; or `TimeoutError`, which leaves the job running.
        """
        patience = Patience(timeout)
        while True:
            try:
                job = self._current(patience.left())
            except JobsealError as error:
                time.sleep(patience.after_error(error))
                continue
            if patience.has_result(job):
                return self._backend.result(job).run()  # type: ignore[no-any-return]

    async def aresult(self, timeout: float | None = None) -> R:
        patience = Patience(timeout)
        while True:
            try:
                job = await self._acurrent(patience.left())
            except JobsealError as error:
                await asyncio.sleep(patience.after_error(error))
                continue
            if patience.has_result(job):
                return await self._backend.result(job).arun()  # type: ignore[no-any-return]

    def events(self, cursor: str | None = None) -> Iterator[Event]:
        """The events so far, oldest first, or those after the one whose id is `cursor`."""
        return paging.every(partial(self._backend.events, self.id), cursor)

    def aevents(self, cursor: str | None = None) -> AsyncIterator[Event]:
        return paging.aevery(partial(self._backend.events, self.id), cursor)

    def stream(self, cursor: str | None = None, *, timeout: float | None = None) -> Iterator[Chunk]:
        """What the tool sends with `ctx.stream`, as it comes: all of it, or what follows the chunk with id `cursor`.

        It reads on through outages, and ends once the job has settled, whatever the outcome. After `timeout` seconds in
        all it raises `TimeoutError`, which leaves the job running.
        """
        patience = Patience(timeout)
        while True:
            try:
                page = self._backend.chunks(self.id, cursor, min(patience.left(), limits.WAIT_SECONDS)).run()
            except JobsealError as error:
                time.sleep(patience.after_error(error))
                continue
            yield from page.items
            if page.ended:
                return
            cursor = page.items[-1].id if page.items else cursor
            patience.check_stream(self.id, page)

    async def astream(self, cursor: str | None = None, *, timeout: float | None = None) -> AsyncIterator[Chunk]:
        patience = Patience(timeout)
        while True:
            try:
                page = await self._backend.chunks(self.id, cursor, min(patience.left(), limits.WAIT_SECONDS)).arun()
            except JobsealError as error:
                await asyncio.sleep(patience.after_error(error))
                continue
            for chunk in page.items:
                yield chunk
            if page.ended:
                return
            cursor = page.items[-1].id if page.items else cursor
            patience.check_stream(self.id, page)

    def cancel(self) -> JobInfo:
        """Ask for the job to stop. It is final only once its code has stopped, and a completed result wins."""
        return self._backend.cancel(self.id).run()

    async def acancel(self) -> JobInfo:
        return await self._backend.cancel(self.id).arun()

    def steer(self, message: str, *, idempotency_key: str | None = None) -> JobInfo:
        """Tell an agent, or any `steerable` tool, something new. What it has chosen and not begun is dropped."""
        return self._backend.steer(self.id, message, idempotency_key).run()

    async def asteer(self, message: str, *, idempotency_key: str | None = None) -> JobInfo:
        return await self._backend.steer(self.id, message, idempotency_key).arun()

    def signal(self, name: str, value: Any = None, *, idempotency_key: str | None = None) -> JobInfo:
        """Send a workflow what it waits for, or will. With the same key, a repeat sends nothing more."""
        return self._backend.signal(self.id, name, _as_json("The signal's value", value), idempotency_key).run()

    async def asignal(self, name: str, value: Any = None, *, idempotency_key: str | None = None) -> JobInfo:
        return await self._backend.signal(self.id, name, _as_json("The signal's value", value), idempotency_key).arun()

    def steps(self) -> list[Step]:
        """Its steps, undos, children and waits, in the order in which they began."""
        return self._backend.steps(self.id).run()

    async def asteps(self) -> list[Step]:
        return await self._backend.steps(self.id).arun()

    def retry(self, **options: Unpack[RetryKeywords]) -> "Job[R]":
        """Run the call again as a new job, which keeps the steps and children that succeeded."""
        return Job(self._backend, self._backend.retry(self.id, _retry_options(options)).run().id)

    async def aretry(self, **options: Unpack[RetryKeywords]) -> "Job[R]":
        return Job(self._backend, (await self._backend.retry(self.id, _retry_options(options)).arun()).id)

    def resolve(self, outcome: Resolution, *, attempt: int, result: Any = None, ref: Any = None) -> JobInfo:
        """Settle a job that needs review. `attempt` is the one that you reviewed."""
        return self._backend.resolve(self.id, _decision(attempt, outcome, result, ref)).run()

    async def aresolve(self, outcome: Resolution, *, attempt: int, result: Any = None, ref: Any = None) -> JobInfo:
        decision = _decision(attempt, outcome, result, ref)
        return await self._backend.resolve(self.id, decision).arun()

    def approve(self, seen: JobInfo, *, note: str | None = None) -> JobInfo:
        """Let the job run. `seen` is the record that you looked at, and the decision is bound to it."""
        return self._backend.decide(self.id, _ruling(seen, note), True).run()

    async def aapprove(self, seen: JobInfo, *, note: str | None = None) -> JobInfo:
        return await self._backend.decide(self.id, _ruling(seen, note), True).arun()

    def deny(self, seen: JobInfo, *, note: str | None = None) -> JobInfo:
        return self._backend.decide(self.id, _ruling(seen, note), False).run()

    async def adeny(self, seen: JobInfo, *, note: str | None = None) -> JobInfo:
        return await self._backend.decide(self.id, _ruling(seen, note), False).arun()

    def release(self) -> JobInfo:
        """Let a held job go."""
        return self._backend.release(self.id).run()

    async def arelease(self) -> JobInfo:
        return await self._backend.release(self.id).arun()

    def erase(self, *, cancel: bool = False, dry_run: bool = False) -> Erasure:
        """Erase its data for good, with that of its children, its retries and its cached copies. A stub of each stays.

        It refuses while any of them is unfinished, unless `cancel` is given. With `dry_run`, it only counts them.
        """
        return self._backend.erase(self.id, checked(EraseOptions, "Bad erasure", cancel=cancel, dry_run=dry_run)).run()

    async def aerase(self, *, cancel: bool = False, dry_run: bool = False) -> Erasure:
        how = checked(EraseOptions, "Bad erasure", cancel=cancel, dry_run=dry_run)
        return await self._backend.erase(self.id, how).arun()

    def download(self, name: str, to: str | Path = ".") -> Path:
        """Copy one of the job's artifacts to a file, or into a folder, where it gets a number if its name is taken."""
        return self._download(self._current(), name, to).run()

    async def adownload(self, name: str, to: str | Path = ".") -> Path:
        return await self._download(await self._acurrent(), name, to).arun()

    def url(self, name: str, *, expires: float = 3600) -> str:
        """A link with which a browser can fetch one of the job's artifacts for that many seconds, without a key."""
        job = self._current()
        return self._backend.url(job, job.artifact(name), expires).run().url

    async def aurl(self, name: str, *, expires: float = 3600) -> str:
        job = await self._acurrent()
        return (await self._backend.url(job, job.artifact(name), expires).arun()).url

    def watch_url(self, *, expires: float = 3600) -> str:
        """A link with which a browser's `EventSource` can follow this job for that many seconds, without a key."""
        return self._backend.watch_url(self.id, expires).run().url

    async def awatch_url(self, *, expires: float = 3600) -> str:
        return (await self._backend.watch_url(self.id, expires).arun()).url

    def stream_url(self, *, expires: float = 3600) -> str:
        """Like `watch_url`, for the job's stream in place of its events."""
        return self._backend.stream_url(self.id, expires).run().url

    async def astream_url(self, *, expires: float = 3600) -> str:
        return (await self._backend.stream_url(self.id, expires).arun()).url

    @property
    def _as_upstream(self) -> str:
        return self.id

    def _current(self, wait: float = 0) -> JobInfo:
        """The record of this job, or of the job that replaced it."""
        job = self.info(wait=wait)
        while heir := replacement_of(job):
            job = Job(self._backend, heir).info()
        return job

    async def _acurrent(self, wait: float = 0) -> JobInfo:
        job = await self.ainfo(wait=wait)
        while heir := replacement_of(job):
            job = await Job(self._backend, heir).ainfo()
        return job

    def _download(self, job: JobInfo, name: str, to: str | Path) -> Action[Path]:
        artifact = job.artifact(name)
        return self._backend.download(job, artifact, target(to, clean_name(name), artifact.sha256))

    def __repr__(self) -> str:
        return f"<Job {self.id}>"


def replacement_of(job: JobInfo) -> str | None:
    """The id of the job that took this one's place, because no worker could run it or its submit was merged."""
    return job.retried_as if job.state == "cancelled" and job.error and job.error.code == "replaced" else None


def _retry_options(given: RetryKeywords) -> RetryOptions:
    return checked(RetryOptions, "Bad retry", **{**given, "input": _as_json("The input", given.get("input"))})


def _as_json(subject: str, value: Any) -> Any:
    try:
        return zones.for_input(value)
    except ValueError as error:
        raise JobsealError("invalid_request", f"{subject} cannot be written as JSON: {error}.") from None


def _decision(attempt: int, outcome: Resolution, result: Any, ref: Any) -> Decision:
    return checked(Decision, "Bad decision", attempt=attempt, outcome=outcome, result=result, ref=ref)


def _ruling(seen: JobInfo, note: str | None) -> Ruling:
    if seen.approval is None:
        raise JobsealError("wrong_state", "The job needs no approval.", "There is nothing to decide.")
    return checked(Ruling, "Bad decision", approval_id=seen.approval.id, fingerprint=seen.fingerprint, note=note)


class Patience:
    def __init__(self, timeout: float | None) -> None:
        self.timeout = timeout
        self._end = math.inf if timeout is None else time.monotonic() + timeout

    def left(self) -> float:
        return max(0, self._end - time.monotonic())

    def after_error(self, error: JobsealError) -> float:
        if not error.retryable or not self.left():
            raise error
        return min(0.25, self.left())

    def check_stream(self, id: str, page: StreamPage) -> None:
        """What is already stored is read to its end, even when the time is up."""
        if not page.more and not self.left():
            raise TimeoutError(f"The stream of job {id} has not ended after {self.timeout} s.")

    def has_result(self, job: JobInfo) -> bool:
        if job.erased_at:
            raise erased(job.id)
        if job.state in WITHOUT_RESULT:
            raise WITHOUT_RESULT[job.state](job)
        if job.state != "succeeded" and not self.left():
            why = f" ({job.waiting})" if job.waiting else ""
            raise TimeoutError(f"Job {job.id} is still {job.state}{why} after {self.timeout} s.")
        return job.state == "succeeded"
