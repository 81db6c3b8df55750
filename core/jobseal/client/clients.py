"""`Client` and `AsyncClient`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

from jobseal.base import environment, local
from jobseal.base.action import Action
from jobseal.base.errors import JobsealError
from jobseal.client.batches import RemoteBatches, RemoteBatchTarget
from jobseal.client.http import Http
from jobseal.client.remote import Remote
from jobseal.model.artifact import Artifact
from jobseal.model.batches import BatchOptions
from jobseal.model.jobs import JobInfo, Page, Where, checked, job_filter
from jobseal.model.options import BatchableOptions, Options, RemoteOptions, SubmitOptions
from jobseal.model.snapshot import Snapshot
from jobseal.model.source import AsyncSource, Source, achunks, chunks, name_of
from jobseal.model.tools import CatalogInfo
from jobseal.services import paging
from jobseal.services.batches import progress
from jobseal.services.batches.handle import Batch
from jobseal.services.batches.submitting import Rows, Submission, rows_of
from jobseal.services.jobs.handle import Job
from jobseal.storage.tables.options import ReadingKeywords


class ClientSubmitOptions(RemoteOptions, total=False):
    confirm: bool


class MapOptions(BatchableOptions, ReadingKeywords, total=False):
    budget: float | None
    first: int | None
    allow_changed: bool
    reuse_name: bool
    confirm: bool
    skip_invalid: bool
    constants: Mapping[str, Any]


class _Base:
    def __init__(self, url: str | None = None, key: str | None = None, *, timeout: float = 30) -> None:
        """Connect to the API at `url` with the API key `key`.

        Both default to JOBSEAL_URL and JOBSEAL_KEY, and then to the values that `jobseal dev` left in `.jobseal/`.
        """
        url, key = environment.clean(url or "") or environment.get("url"), environment.clean(key or "")
        key = key or environment.get("key")
        dev = local.read() if not (url and key) else {}
        if "url" in dev and (url or dev["url"]).rstrip("/") == dev["url"]:  # never send the dev key to another address
            url, key = dev["url"], key or dev.get("key")
        if not url or not key:
            raise JobsealError(
                "misconfigured",
                f"{'JOBSEAL_KEY' if url else 'JOBSEAL_URL'} is not set.",
                "Set JOBSEAL_URL and JOBSEAL_KEY, or run `jobseal dev` in this folder.",
            )
        self._remote = Remote(Http(url, key, timeout))

    def job(self, id: str) -> Job[Any]:
        """The handle of an existing job."""
        return Job(self._remote, id)

    def _pages(self, where: Where) -> Callable[[str | None], Action[Page[JobInfo]]]:
        return partial(self._remote.page, **job_filter(where).model_dump(mode="json"))

    def _map(self, tool: str, rows: Any, name: str, options: dict[str, Any]) -> Batch:
        remote, tenant = self._remote, options.get("tenant")
        reading: Any = {field: options.pop(field) for field in ReadingKeywords.__annotations__ if field in options}
        target, skip_invalid = (
            RemoteBatchTarget(remote, tool, tenant, options.pop("confirm", False)),
            options.pop("skip_invalid", False),
        )
        constants = options.pop("constants", None)
        own = {field: options.pop(field, None) for field in ("budget", "first", "allow_changed", "reuse_name")}
        shared = Options().changed(**options).as_json(SubmitOptions)
        batch_options = checked(BatchOptions, "Bad batch", tool=tool, name=name, **own, **shared)

        def upload(path: Path) -> Artifact:
            return remote.upload(chunks(path), path.name, None, tenant).run()

        given = rows_of(rows, lambda: remote.tool(tool).run().input_schema, constants, reading, upload)
        with progress.submitting() as bar:
            made = Submission(target, given, bar).submit(batch_options, skip_invalid=skip_invalid)
        return Batch(RemoteBatches(remote), made.id)


class Client(_Base):
    """Submits and follows jobs over HTTP. Results are plain JSON."""

    def submit(
        self,
        tool: str,
        input: dict[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
        **options: Unpack[ClientSubmitOptions],
    ) -> Job[Any]:
        """Submit a tool by name, or a snapshot. A tool that is not `read` needs `confirm=True`."""
        return self.job(self._remote.submit(tool, input, idempotency_key, **options).run().id)

    def prepare(self, tool: str, input: dict[str, Any] | None = None, *, tenant: str | None = None) -> Snapshot[Any]:
        """Validate and seal a call without making a job."""
        return self._remote.prepare(tool, input, tenant).run()

    def upload(
        self, source: Source, *, name: str | None = None, media_type: str | None = None, tenant: str | None = None
    ) -> Artifact:
        return self._remote.upload(chunks(source), name or name_of(source), media_type, tenant).run()

    def map(self, tool: str, rows: Rows, *, name: str, **options: Unpack[MapOptions]) -> Batch:
        """Check every row of a file, a frame or an iterable, then submit a job for each. The same `name` resumes it."""
        return self._map(tool, rows, name, dict(options))

    def batch(self, name: str, *, tenant: str | None = None) -> Batch:
        """The handle of an existing batch, by its name or id."""
        batches = RemoteBatches(self._remote, tenant)
        return Batch(batches, batches.info(name, 0).run().id)

    def tools(self) -> CatalogInfo:
        return self._remote.tools().run()

    def jobs(self, **where: Unpack[Where]) -> Iterator[JobInfo]:
        """The matching jobs, newest first."""
        return paging.every(self._pages(where))

    def close(self) -> None:
        self._remote.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncClient(_Base):
    """`Client` for async code. On its jobs, use `aresult`, `acancel` and so on."""

    async def submit(
        self,
        tool: str,
        input: dict[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
        **options: Unpack[ClientSubmitOptions],
    ) -> Job[Any]:
        return self.job((await self._remote.submit(tool, input, idempotency_key, **options).arun()).id)

    async def prepare(
        self, tool: str, input: dict[str, Any] | None = None, *, tenant: str | None = None
    ) -> Snapshot[Any]:
        return await self._remote.prepare(tool, input, tenant).arun()

    async def upload(
        self, source: AsyncSource, *, name: str | None = None, media_type: str | None = None, tenant: str | None = None
    ) -> Artifact:
        return await self._remote.upload(achunks(source), name or name_of(source), media_type, tenant).arun()

    async def map(self, tool: str, rows: Rows, *, name: str, **options: Unpack[MapOptions]) -> Batch:
        return await asyncio.to_thread(self._map, tool, rows, name, dict(options))

    async def batch(self, name: str, *, tenant: str | None = None) -> Batch:
        batches = RemoteBatches(self._remote, tenant)
        return Batch(batches, (await batches.info(name, 0).arun()).id)

    async def tools(self) -> CatalogInfo:
        return await self._remote.tools().arun()

    def jobs(self, **where: Unpack[Where]) -> AsyncIterator[JobInfo]:
        return paging.aevery(self._pages(where))

    async def aclose(self) -> None:
        await self._remote.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


def remote_of(client: Client | AsyncClient) -> Remote:
    """A client's lower layer, for jobseal's own command line and MCP server. It is not part of the public interface."""
    return client._remote
