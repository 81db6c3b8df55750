"""The object that users build their tools on."""

import re
import sys
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar, Unpack, overload

from pydantic import BaseModel

from jobseal.base import interactive, limits, plugins
from jobseal.base.errors import JobsealError
from jobseal.base.local import Local
from jobseal.base.settings import Settings
from jobseal.base.zones import for_input
from jobseal.catalog.registry import Catalog, Registration
from jobseal.deployment import Deployment
from jobseal.executor.commands import declaring as commands
from jobseal.executor.commands.running import CommandResult
from jobseal.executor.context import Context
from jobseal.executor.hooks import Hook, generator_function
from jobseal.model import signing
from jobseal.model.actor import TRUSTED
from jobseal.model.artifact import Artifact
from jobseal.model.declaration import OwnGenerationOptions, ToolOptions, with_defaults
from jobseal.model.erasure import Erasure, Selection
from jobseal.model.flow import Limit, provider_limit
from jobseal.model.jobs import JobInfo, Where, checked, job_filter
from jobseal.model.kinds import DEFAULT_TENANT, Effect
from jobseal.model.options import Options
from jobseal.model.responses import ToolError
from jobseal.model.schedules import Missed, Overlap, Owned
from jobseal.model.snapshot import Snapshot
from jobseal.model.source import AsyncSource, Source
from jobseal.model.tags import as_filter
from jobseal.provider import Provider
from jobseal.services import paging
from jobseal.services.batches.direct import DirectBatches
from jobseal.services.batches.handle import Batch
from jobseal.services.jobs.handle import Job
from jobseal.storage.blobs.images import Image, examine
from jobseal.storage.blobs.store import Store
from jobseal.storage.outbox.tables import Outbox
from jobseal.tool import Tool

if TYPE_CHECKING:
    from celery import Celery

    from jobseal_agent import AgentOptions, Answer, Model

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
F = TypeVar("F", bound=Callable[..., Any])


class _ToolDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[Concatenate[Context, P], Coroutine[Any, Any, R]], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Context, P], R], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Tool[P, R]: ...


class _Roles(Protocol[P, R_co]):
    def submit(self, ctx: Context, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    def accept(self, ctx: Context, ref: Any, output: Any, /) -> R_co: ...


class _GenerationDecorator(Protocol):
    @overload
    def __call__(self, cls: Callable[[], _Roles[P, Coroutine[Any, Any, R]]], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, cls: Callable[[], _Roles[P, R]], /) -> Tool[P, R]: ...


class _PackedDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[..., Coroutine[Any, Any, Sequence[R | ToolError]]], /) -> Tool[..., R]: ...
    @overload
    def __call__(self, function: Callable[..., Sequence[R | ToolError]], /) -> Tool[..., R]: ...


class App:
    """A named set of tools. Its jobs live in Redis under that name.

    Tools come from the module that makes the app, from `modules`, and from the `jobseal.tools` entry
    points of `packages`. With `celery`, they run in that Celery app's workers, beside its tasks.
    `outbox` is where `submit_on_commit` writes, such as `jobseal.contrib.sqlalchemy.Outbox(...)`.
    Other keywords are settings, and take precedence over `JOBSEAL_*`.
    """

    def __init__(
        self,
        name: str,
        *,
        modules: Sequence[str] = (),
        packages: Sequence[str] = (),
        celery: "Celery | None" = None,
        outbox: Outbox | None = None,
        **settings: Any,
    ) -> None:
        if not re.fullmatch(limits.NAME_PATTERN, name):
            raise JobsealError("misconfigured", f"`{name}` cannot name an app.", "Use letters, digits, `_.-`.")
        if unknown := settings.keys() - Settings.model_fields.keys():
            raise TypeError(f"App() has no setting `{min(unknown)}`. There are: {', '.join(Settings.model_fields)}.")
        self.name = name
        self.deployment = Deployment(name, Catalog(self, modules, packages), settings)
        """Internal: used by jobseal's own services, and not part of the public interface."""
        self.deployment.outbox = outbox
        self._celery: Celery | None = None if celery is None else plugins.load("celery")(self, celery)

    @property
    def celery(self) -> "Celery":
        """The Celery app that this app's workers run. Use it for `AsyncResult(job.id)` and `control`."""
        if self._celery is None:
            self._celery = plugins.load("celery")(self, None)
        return self._celery

    def local(self, *, concurrency: int = 4, folder: str | Path | None = None) -> Local:
        """A private Redis and real workers for this script, notebook or test: `with app.local(): ...`.

        While it runs, the app uses it in place of any other deployment. Jobs and files are dropped at the end, unless
        they are kept in a `folder`.
        """
        return plugins.load("local")(self, concurrency, folder)  # type: ignore[no-any-return]

    def tool(self, **options: Unpack[ToolOptions]) -> _ToolDecorator:
        """Register a typed function, `def` or `async def`. Its first parameter may be a `Context`.

        `effect` is required: "read", "write" or "destructive". `ToolOptions` describes every option.
        """
        return self._register(kind="tool", **with_defaults(ToolOptions, options, "tool"))  # type: ignore[return-value]

    def workflow(self, **options: Unpack[ToolOptions]) -> _ToolDecorator:
        """Register a function whose effects all happen in `ctx.step` and `ctx.child`. It takes a tool's options.

        It runs again from its start after each wait or crash, and what it has done comes back from its journal.
        """
        every = with_defaults(ToolOptions, options, "workflow") | {"idempotent": True}
        return self._register(kind="tool", workflow=True, **every)  # type: ignore[return-value]

    def generation(self, **options: Unpack[OwnGenerationOptions]) -> _GenerationDecorator:
        """Register a class with the roles `submit`, `poll` and `accept`, and optionally `cancel` and `find`."""
        every = with_defaults(OwnGenerationOptions, options, "generation")
        return self._register(kind="generation", effect="write", **every)  # type: ignore[return-value]

    def packed(self, *, size: int = 64, wait: float = 0.05, **options: Unpack[ToolOptions]) -> _PackedDecorator:
        """Register a function that does many jobs in one call: `def embed(items: list[Text]) -> list[Vector]`.

        The fields of `Text` are the tool's parameters. Put a `ToolError` in place of a result to fail that job alone.
        A call gets up to `size` jobs, and a job waits up to `wait` seconds for others. The rest is as for `tool`.
        """
        every = with_defaults(ToolOptions, options, "packed")
        return self._register(kind="tool", packing={"size": size, "wait": wait}, **every)

    def packed_generation(
        self,
        *,
        input: Callable[P, BaseModel],
        output: type[R] | Any = Any,
        size: int,
        max_bytes: int | str | None = None,
        enqueued_tokens: int | None = None,
        quota: str | None = None,
        wait: float = 5,
        effect: Effect = "write",
        **options: Unpack[OwnGenerationOptions],
    ) -> Callable[[type], Tool[P, R]]:
        """Register a class that sends many jobs to a provider at once, as a Batch API takes them.

        Its roles are `request`, `submit`, `poll` and `accept`, and optionally `upload`, `cancel` and `find`.

        input, output:   a pydantic model whose fields are one job's parameters, and the type of its result.
        size, max_bytes: the most requests in one pack, and their size with a byte between them.
        enqueued_tokens: the most in all unfinished packs that share the provider and the name `quota`.
        wait:            a pack is sent once no job has joined it for this many seconds.
        The rest is as for `generation`.
        """
        every = with_defaults(OwnGenerationOptions, options, "packed_generation")
        packing = {"input": input, "output": output, "size": size, "wait": wait}
        packing |= {"max_bytes": max_bytes, "enqueued_tokens": enqueued_tokens, "quota": quota}
        return self._register(kind="generation", effect=effect, packing=packing, **every)  # type: ignore[return-value]

    def command(
        self,
        executable: str | Path,
        arguments: Sequence[str | Sequence[str]] = (),
        *,
        workspace: str | Path | None = None,
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        secrets: Sequence[str] = (),
        ok: Collection[int] | None = (0,),
        max_output: int | str = "64KiB",
        cpu: int | None = None,
        max_file_size: int | str | None = None,
        open_files: int | None = None,
        processes: int | None = None,
        network: bool = True,
        **options: Unpack[ToolOptions],
    ) -> Callable[[Callable[P, Any]], Tool[P, CommandResult]]:
        """Register a program as a tool. The decorated function gives the slots' types and the description.

        arguments:  templates such as "--width={width}". A tuple is left out whole if a slot in it is None or False.
                    `{out}` is a fresh folder whose files become the job's artifacts.
        workspace:  the folder that `cwd` and every `Path` must stay inside. The default is a fresh, empty one.
        secrets:    credentials to put into its environment, which otherwise has only `env` and a few basics.
        ok:         the exit codes that count as success. With None, any end does.
        max_output: how much is kept of each of its two output streams.
        cpu, max_file_size, open_files, processes, network: bounds. A host that cannot enforce one blocks the job.
        The rest is as for `tool`.
        """
        declared = {
            "executable": str(executable),
            "arguments": arguments,
            "workspace": workspace,
            "cwd": cwd,
            "env": env or {},
            "secrets": secrets,
            "ok": ok,
            "max_output": max_output,
            "bounds": {
                "cpu": cpu,
                "max_file_size": max_file_size,
                "open_files": open_files,
                "processes": processes,
                "network": network,
            },
        }

        def decorate(stub: Callable[P, Any]) -> Tool[P, CommandResult]:
            tool: Tool[P, CommandResult] = self.tool(**options)(stub)
            tool._registration.make = partial(commands.as_tool, declared)
            return tool

        return decorate

    def agent(
        self,
        name: str,
        *,
        tools: Sequence[Tool[..., Any]],
        model: "Model | str | Callable[..., Any]",
        **options: "Unpack[AgentOptions]",
    ) -> "Tool[..., Answer]":
        """Register a tool that takes a `request` and `images`, and has a language model work on it with `tools`.

        Each call of the model or of a tool is a child job. `jobseal_agent.AgentOptions` has the options.
        """
        return plugins.load("agent")(self, name, tools, model, options)  # type: ignore[no-any-return]

    def provider(
        self, name: str, *, max_in_flight: int | None = None, rate: str | None = None, tokens: str | None = None
    ) -> Provider:
        """Declare a provider's limits, for the tools and generations that name it. Write `rate` like "600/m".

        `tokens`, such as "200k/m", declares the limit `NAME.tokens` for those of them that estimate their tokens.
        """
        if name in self.deployment.providers and not interactive.is_on():
            raise JobsealError("misconfigured", f"The provider `{name}` is declared twice.", "Give one another `name`.")
        provider = Provider(self.tool, name, max_in_flight, rate)
        if tokens is not None:
            self.limit(provider_limit(name), tokens=tokens)
        self.deployment.providers[name] = provider.settings
        return provider

    def limit(
        self,
        name: str,
        *,
        rate: str | None = None,
        concurrency: int | None = None,
        tokens: str | None = None,
        per: str | None = None,
        ordered: bool = False,
    ) -> None:
        """Declare a fleet-wide limit, shared by the tools that name it. Write `rate` like "500/m".

        `tokens`, such as "200k/m", counts what the tools estimate with `tokens=` and report with `ctx.used`.

        With `per="tenant"`, the limit applies to each tenant separately. With the name of a parameter, it applies to
        each value of that parameter separately.

        With `ordered=True`, a job starts only once all that were submitted before it under the same key have ended.
        """
        if name in self.deployment.catalog.limits and not interactive.is_on():
            raise JobsealError("misconfigured", f"The limit `{name}` is declared twice.", "Give one another name.")
        self.deployment.catalog.limits[name] = checked(
            Limit, "Bad limit", name=name, rate=rate, concurrency=concurrency, tokens=tokens, per=per, ordered=ordered
        )

    def schedule(
        self,
        name: str,
        tool: Tool[..., Any],
        input: Mapping[str, Any] | None = None,
        *,
        cron: str | None = None,
        every: float | timedelta | None = None,
        tz: str = "UTC",
        missed: Missed = "latest",
        overlap: Overlap = "allow",
    ) -> None:
        """Submit a job at each tick of a cron expression in the time zone `tz`, or `every` so many seconds.

        missed:  which ticks that are over a minute late still get a job: the "latest", "all", or none ("skip").
        overlap: while the last tick's job has not ended, "allow" the next, "skip" it, or have it "wait".
        """
        options = tool._options
        own: dict[str, Any] = {"tenant": options.tenant, "principal": options.principal, "mode": options.mode}
        own |= {field: value for field, value in options.given.items() if field in Owned.model_fields}
        own |= {"cron": cron, "every": every.total_seconds() if isinstance(every, timedelta) else every, "tz": tz}
        own |= {
            "tool": tool._registration.label,
            "input": for_input(dict(input or {})),
            "missed": missed,
            "overlap": overlap,
        }
        schedule = checked(Owned, "Bad schedule", name=name, **own)
        if schedule.id in self.deployment.catalog.schedules and not interactive.is_on():
            raise JobsealError("misconfigured", f"The schedule `{name}` is declared twice.", "Give one another name.")
        self.deployment.catalog.schedules[schedule.id] = schedule

    def resource(self, function: F) -> F:
        """Register a generator that sets something up, yields it and tears it down, once in each process."""
        self.deployment.resources.add(generator_function(function, "A resource"))
        return function

    def around_job(self, function: F) -> F:
        """Register a generator that takes the `Context` and yields once. The tool or role runs at the `yield`."""
        hook, hooks = Hook(generator_function(function, "An `around_job` hook")), self.deployment.hooks
        names = [(each.function.__module__, each.function.__qualname__) for each in hooks if interactive.is_on()]
        if names and (name := (function.__module__, function.__qualname__)) in names:
            hooks[names.index(name)] = hook
        else:
            hooks.append(hook)
        return function

    @overload
    def submit(self, snapshot: Snapshot[R], /) -> Job[R]: ...
    @overload
    def submit(self, snapshot: str, /) -> Job[Any]: ...
    def submit(self, snapshot: str, /) -> Job[Any]:
        """Submit a snapshot from `tool.prepare`. Submitting the same snapshot again returns the same job."""
        request = self.deployment.admission.reopen(snapshot)
        return self.deployment.jobs.submit(request)

    @overload
    async def asubmit(self, snapshot: Snapshot[R], /) -> Job[R]: ...
    @overload
    async def asubmit(self, snapshot: str, /) -> Job[Any]: ...
    async def asubmit(self, snapshot: str, /) -> Job[Any]:
        request = self.deployment.admission.reopen(snapshot)
        return await self.deployment.jobs.asubmit(request)

    def job(self, id: str) -> Job[Any]:
        """The handle of an existing job."""
        return Job(self.deployment.jobs, id)

    def jobs(self, **where: Unpack[Where]) -> Iterator[JobInfo]:
        """The matching jobs, newest first. Without `tenant`, they are those of every tenant."""
        return paging.every(partial(self.deployment.jobs.page, job_filter(where)))

    def ajobs(self, **where: Unpack[Where]) -> AsyncIterator[JobInfo]:
        return paging.aevery(partial(self.deployment.jobs.page, job_filter(where)))

    def erase(
        self,
        *,
        tags: Mapping[str, str | int] | None = None,
        tenant: str | None = None,
        cancel: bool = False,
        dry_run: bool = False,
    ) -> Erasure:
        """Erase the jobs that have all these tags, or belong to the tenant, as `job.erase` does. Check `refused`."""
        asked = {"tag": as_filter(tags), "tenant": tenant, "cancel": cancel, "dry_run": dry_run}
        return self.deployment.jobs.eraser.everything(checked(Selection, "Bad erasure", **asked), TRUSTED)

    def batch(self, name: str, *, tenant: str = DEFAULT_TENANT) -> Batch:
        """The handle of an existing batch, by its name or id."""
        batches = DirectBatches(self.deployment.jobs, tenant)
        return Batch(batches, batches.info(name, 0).run().id)

    def webhook_secret(self, tenant: str = DEFAULT_TENANT) -> str:
        """The secret that the tenant's webhook receivers use to verify signatures."""
        return signing.secrets(self.deployment.sealer, tenant)[0]

    def upload(
        self, source: Source, *, name: str | None = None, media_type: str | None = None, tenant: str | None = None
    ) -> Artifact:
        """Store a file (a path, bytes, an open file or chunks) so that it can be a job's input."""
        return self._store(tenant).put(source, name, media_type)

    async def aupload(
        self, source: AsyncSource, *, name: str | None = None, media_type: str | None = None, tenant: str | None = None
    ) -> Artifact:
        return await self._store(tenant).aput(source, name, media_type)

    def upload_image(self, source: Source, *, name: str | None = None, tenant: str | None = None) -> Image:
        """Like `upload`, but checks the image at once and returns an `Image`, as an `Image` parameter's type needs."""
        return examine(self.upload(source, name=name, tenant=tenant), self._store(tenant))

    def _store(self, tenant: str | None) -> Store:
        return self.deployment.files.of(Options().changed(tenant=tenant).tenant)

    def _register(self, **options: Any) -> Callable[[Any], Tool[..., Any]]:
        def decorate(target: Any) -> Tool[..., Any]:
            own = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", target.__name__).lower()
            default = own if options["kind"] == "generation" else target.__name__
            registration = Registration(target, options | {"name": options["name"] or default})
            return Tool(self, self.deployment.catalog.add(registration))

        return decorate

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """Forward to the Celery app, because `celery -A jobs` assumes that a module's `app` is a Celery app."""
            if name != "celery" and not name.startswith("_") and "celery.bin.celery" in sys.modules:
                return getattr(self.celery, name)
            raise AttributeError(f"An App has no `{name}`.")

    def __repr__(self) -> str:
        return f"<App {self.name}>"


def has_celery(app: App) -> bool:
    """Whether the app was given a Celery app or has created its own. Reading `app.celery` creates one."""
    return app._celery is not None
