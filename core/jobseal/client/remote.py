"""The API's routes for jobs, tools and providers. Each method returns an `Action`, to run or to await."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jobseal.base import exact_numbers, limits
from jobseal.base.action import Action, Script, scripted
from jobseal.base.errors import JobsealError
from jobseal.client.http import Http
from jobseal.model.artifact import Artifact
from jobseal.model.bulk import BulkOutcome
from jobseal.model.erasure import EraseOptions, Erasure
from jobseal.model.jobs import Decision, Event, JobArtifact, JobInfo, Page, RetryOptions, Ruling, SignedUrl
from jobseal.model.options import Options, SubmitOptions
from jobseal.model.providers import ProviderInfo, Repair
from jobseal.model.snapshot import Snapshot
from jobseal.model.steps import Step
from jobseal.model.streams import StreamPage
from jobseal.model.tools import CatalogInfo, ToolInfo


class Remote:
    def __init__(self, http: Http) -> None:
        self.http = http

    def me(self) -> Action[dict[str, Any]]:
        """The role, mode and tenant of this client's key."""
        return self.http.request(dict, "GET", "/v1/me")

    def tools(self) -> Action[CatalogInfo]:
        return self.http.request(CatalogInfo.model_validate, "GET", "/v1/tools")

    def tool(self, name: str) -> Action[ToolInfo]:
        return self.http.request(ToolInfo.model_validate, "GET", f"/v1/tools/{segment(name)}")

    def prepare(self, tool: str, input: dict[str, Any] | None, tenant: str | None) -> Action[Snapshot[Any]]:
        body = {"tool": tool, "input": input or {}, "tenant": tenant}
        return self.http.request(lambda reply: Snapshot(reply["snapshot"]), "POST", "/v1/snapshots", body=body)

    def preview(self, tool: str, input: dict[str, Any], intent: str | None, key: str) -> Action[dict[str, Any]]:
        """Like `prepare`, but returns the whole reply: the snapshot, the input with its defaults, and the preflight."""
        body = {"tool": tool, "input": input, "intent": intent}
        return self.http.request(dict, "POST", "/v1/snapshots", body=body, headers=_key_header(key))

    def submit(
        self, what: str, input: dict[str, Any] | None, key: str | None, confirm: bool = False, **options: Any
    ) -> Action[JobInfo]:
        body, advice = Options().changed(**options).as_json(SubmitOptions) | {"confirm": confirm}, None
        if Snapshot._looks_like(what):
            body |= {"snapshot": what} | ({"input": input} if input else {})
        else:
            body |= {"tool": what, "input": input or {}}
            if key is None:
                key = secrets.token_hex(16)  # so that repeating a request whose reply was lost makes no second job
                advice = f"The job may exist. To repeat the call without making two, give the idempotency key `{key}`."
        request = self.http.request(JobInfo.model_validate, "POST", "/v1/jobs", body=body, headers=_key_header(key))

        @contextmanager
        def advising() -> Iterator[None]:
            try:
                yield
            except JobsealError as error:
                if advice and error.status >= 500:
                    error.next, error.details["idempotency_key"] = f"{error.next} {advice}", key
                raise

        async def arun() -> JobInfo:
            with advising():
                return await request.arun()

        return Action(advising()(request.run), arun)

    def page(self, cursor: str | None, **query: Any) -> Action[Page[JobInfo]]:
        return self.http.request(Page[JobInfo].model_validate, "GET", "/v1/jobs", query=query | {"cursor": cursor})

    def upload(self, content: Any, name: str, media_type: str | None, tenant: str | None) -> Action[Artifact]:
        query, headers = ({"name": name, "tenant": tenant}, {"Content-Type": media_type or "application/octet-stream"})
        options: dict[str, Any] = {"query": query, "headers": headers, "content": content, "once": True}
        return self.http.request(Artifact.model_validate, "POST", "/v1/artifacts", **options)

    def providers(self) -> Action[Page[ProviderInfo]]:
        return self.http.request(Page[ProviderInfo].model_validate, "GET", "/v1/providers")

    def steer_provider(self, name: str, action: str) -> Action[ProviderInfo]:
        return self.http.request(ProviderInfo.model_validate, "POST", f"/v1/providers/{segment(name)}/{action}")

    def repair_provider(self, name: str) -> Action[Repair]:
        return self.http.request(Repair.model_validate, "POST", f"/v1/providers/{segment(name)}/repair", once=True)

    def info(self, id: str, wait: float) -> Action[JobInfo]:
        return self.http.request(JobInfo.model_validate, "GET", _job(id), query={"wait": f"{wait:.3f}"}, waits=wait)

    def result(self, job: JobInfo) -> Action[Any]:
        if job.result_artifact:
            return self.http.request(lambda value: value, "GET", _artifact(job.id, job.result_artifact))

        async def inline() -> Any:
            return job.result

        return Action(lambda: job.result, inline)

    def events(self, id: str, cursor: str | None) -> Action[Page[Event]]:
        query = {"cursor": cursor, "limit": limits.PAGE_ITEMS}
        return self.http.request(Page[Event].model_validate, "GET", f"{_job(id)}/events", query=query)

    def chunks(self, id: str, cursor: str | None, wait: float) -> Action[StreamPage]:
        query = {"cursor": cursor, "wait": f"{wait:.3f}"}
        return self.http.request(StreamPage.model_validate, "GET", f"{_job(id)}/stream", query=query, waits=wait)

    def cancel(self, id: str) -> Action[JobInfo]:
        return self.http.request(JobInfo.model_validate, "POST", f"{_job(id)}/cancel")

    def retry(self, id: str, how: RetryOptions) -> Action[JobInfo]:
        body = how.model_dump(exclude_defaults=True)
        return self.http.request(JobInfo.model_validate, "POST", f"{_job(id)}/retry", body=body)

    def result_schema(self, id: str) -> Action[dict[str, Any]]:
        return self.http.request(dict, "GET", f"{_job(id)}/result-schema")

    def resolve(self, id: str, decision: Decision) -> Action[JobInfo]:
        return self.http.request(JobInfo.model_validate, "POST", f"{_job(id)}/resolve", body=decision)

    def decide(self, id: str, ruling: Ruling, approve: bool) -> Action[JobInfo]:
        path = f"{_job(id)}/{'approve' if approve else 'deny'}"
        return self.http.request(JobInfo.model_validate, "POST", path, body=ruling, once=True)

    def decide_many(self, seen: list[JobInfo], approve: bool, note: str | None) -> Action[BulkOutcome]:
        rulings = {
            job.id: Ruling(approval_id=job.approval.id, fingerprint=job.fingerprint, note=note)
            for job in seen
            if job.approval
        }
        body = {"approve": approve, "jobs": rulings}
        return self.http.request(BulkOutcome.model_validate, "POST", "/v1/approvals", body=body, once=True)

    def steer(self, id: str, message: str, idempotency_key: str | None) -> Action[JobInfo]:
        """It is never sent again by itself, because an API of release 0.1 ignores the key."""
        path, headers = f"{_job(id)}/steer", {} if idempotency_key is None else _key_header(idempotency_key)
        return self.http.request(
            JobInfo.model_validate, "POST", path, body={"message": message}, headers=headers, once=True
        )

    def signal(self, id: str, name: str, value: Any, idempotency_key: str | None) -> Action[JobInfo]:
        """It always has a key, so that a request whose reply was lost can be sent again."""
        path, headers = f"{_job(id)}/signals/{segment(name)}", {"Content-Type": "application/json"}
        headers |= _key_header(secrets.token_hex(16) if idempotency_key is None else idempotency_key)
        content = exact_numbers.dumps(value)
        return self.http.request(JobInfo.model_validate, "POST", path, content=content, headers=headers)

    def steps(self, id: str) -> Action[list[Step]]:
        def pages() -> Script[list[Step]]:
            found, query = list[Step](), dict[str, str]()
            while True:
                page = yield self.http.request(Page[Step].model_validate, "GET", f"{_job(id)}/steps", query=query)
                found += page.items
                if page.next_cursor is None:
                    return found
                query = {"cursor": page.next_cursor}

        return scripted(pages())

    def release(self, id: str) -> Action[JobInfo]:
        return self.http.request(JobInfo.model_validate, "POST", f"{_job(id)}/release")

    def erase(self, id: str, how: EraseOptions) -> Action[Erasure]:
        return self.http.request(Erasure.model_validate, "POST", f"{_job(id)}/erase", body=how, waits=3600)

    def watch_url(self, id: str, expires: float) -> Action[SignedUrl]:
        return self.http.request(SignedUrl.model_validate, "POST", f"{_job(id)}/watch-url", body={"expires": expires})

    def stream_url(self, id: str, expires: float) -> Action[SignedUrl]:
        return self.http.request(SignedUrl.model_validate, "POST", f"{_job(id)}/stream-url", body={"expires": expires})

    def url(self, job: JobInfo, artifact: JobArtifact, expires: float) -> Action[SignedUrl]:
        path = f"{_artifact(job.id, artifact.name)}/url"
        return self.http.request(SignedUrl.model_validate, "POST", path, body={"expires": expires})

    def download(self, job: JobInfo, artifact: JobArtifact, path: Path) -> Action[Path]:
        return self.http.download(_artifact(job.id, artifact.name), artifact.sha256, path)

    def download_input(self, id: str, file: Artifact, path: Path) -> Action[Path]:
        return self.http.download(f"{_job(id)}/inputs/{file.sha256}/{segment(file.name)}", file.sha256, path)

    async def part(self, job: JobInfo, artifact: JobArtifact, offset: int, count: int) -> bytes:
        """Up to `count` bytes of a file, from `offset`."""
        end = min(offset + count, artifact.size)
        return await self.http.part(_artifact(job.id, artifact.name), offset, end) if offset < end else b""


_HEADER_SAFE = "!#$&'()*+,/:;<=>?@[\\]^`{|}"


def _key_header(key: str | None) -> dict[str, str]:
    Options().changed(idempotency_key=key)
    return {"Idempotency-Key": quote(key, safe=_HEADER_SAFE)} if key else {}


def _job(id: str) -> str:
    return f"/v1/jobs/{segment(id)}"


def segment(text: str) -> str:
    """Quote any text so that it stays one segment of a URL's path."""
    return quote(text, safe="", errors="replace").replace(".", "%2E") or "-"


def _artifact(id: str, name: str) -> str:
    return f"{_job(id)}/artifacts/{segment(name)}"
