"""Reading and following jobs."""

import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from jobseal import limits
from jobseal.errors import JobsealError
from jobseal.jobs import operations
from jobseal.jobs.direct import Direct
from jobseal.jobs.records import SETTLED, Event, Failures, JobFilter, JobInfo, Page
from jobseal.ledger import jobs, watch
from jobseal_api import gate
from jobseal_api.bodies import Cursor, Paging
from jobseal_api.gate import Authenticated, Caller

router = gate.router("Reading")

KEEP_ALIVE = 15.0
KEY_SECONDS = 5.0
_STREAM = "text/event-stream"


@router.get("/jobs")
async def list_jobs(query: Annotated[Paging, Query()], caller: Authenticated) -> Page[JobInfo]:
    """Newest first. With a rare filter a page may be short, or empty, though `next_cursor` leads to more."""
    found, cursor = await caller.run(jobs.page(caller.narrow(query), query.cursor, query.limit))
    return Page[JobInfo](items=[job.info() for job in found], next_cursor=cursor)


@router.get("/failures")
async def group_failures(query: Annotated[JobFilter, Query()], caller: Authenticated) -> Failures:
    """Jobs that failed or need review, and were not retried, grouped by their cause."""
    return await caller.run(operations.failures(caller.narrow(query)))


@router.get("/jobs/{id}")
async def get_job(
    id: str,
    caller: Authenticated,
    wait: Annotated[float, Query(ge=0, description="Seconds. More than 60 counts as 60.")] = 0,
) -> JobInfo:
    """The job: at once, or as soon as it is final or needs review if that is within `wait`."""
    return await Direct(caller.deployment).info(id, min(wait, limits.WAIT_SECONDS), caller.scope).arun()


@router.get(
    "/jobs/{id}/events",
    response_model=Page[Event],
    responses={200: {"content": {_STREAM: {}}}, 204: {"description": "The stream has nothing more to come."}},
)
async def get_events(
    id: str,
    request: Request,
    caller: Authenticated,
    cursor: Cursor | None = None,
    limit: Annotated[int, Query(ge=1, le=limits.PAGE_ITEMS)] = 100,
    last_event_id: Annotated[str | None, Header()] = None,
) -> Page[Event] | Response:
    """A page of events. With `Accept: text/event-stream`, a stream that ends once the job has settled."""
    cursor = last_event_id or cursor
    tail = await caller.run(jobs.events(id, caller.scope, cursor, limit))
    if _STREAM not in request.headers.get("accept", ""):
        return tail.page
    if tail.state in SETTLED and not tail.page.items:
        return Response(status_code=204)  # tells a browser to stop reconnecting
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(_stream(request, caller, id, cursor), media_type=_STREAM, headers=headers)


async def _stream(request: Request, caller: Caller, id: str, cursor: str | None) -> AsyncIterator[str]:
    ledger, progress, spoke = caller.deployment.ledger, None, time.monotonic()
    checked = spoke
    yield "retry: 1000\n\n"
    async with watch.switchboard(ledger).listen(ledger.keys("job_channel", id)) as change:
        while True:
            try:
                if time.monotonic() - checked > KEY_SECONDS:  # a stream ends with its key
                    caller, checked = await gate.authenticate(request), time.monotonic()
                tail = await caller.run(jobs.events(id, caller.scope, cursor, limits.PAGE_ITEMS))
            except JobsealError as error:
                if not error.retryable:
                    return
                yield ": waiting for Redis\n\n"
                continue
            text = ""
            for event in tail.page.items:
                cursor, progress = event.id, event.data if event.type == "progress" else progress
                text += f"id: {event.id}\nevent: {event.type}\ndata: {event.model_dump_json()}\n\n"
            if tail.progress and tail.progress.data != progress and not tail.page.next_cursor:
                progress = tail.progress.data  # past the limit on stored events, progress still flows
                text += f"event: progress\ndata: {tail.progress.model_dump_json()}\n\n"
            if text or time.monotonic() - spoke > KEEP_ALIVE:
                spoke = time.monotonic()
                yield text or ":\n\n"
            if not tail.page.next_cursor:
                if tail.state in SETTLED:
                    return
                await change(KEEP_ALIVE)
