"""`Tool`, the object that `@app.tool` and `@app.generation` return. A job's path begins at its `submit`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, ParamSpec, Protocol, Self, TypeVar, Unpack, overload

from jobseal.base.action import Action, scripted
from jobseal.catalog.migrations import Migrate, Migration
from jobseal.catalog.registry import Registration
from jobseal.catalog.spec import Spec
from jobseal.deployment import Deployment
from jobseal.executor.child_ids import ChildKeys
from jobseal.executor.family import Family
from jobseal.model import rules
from jobseal.model.batches import BatchOptions, Plan
from jobseal.model.jobs import Preflight, checked
from jobseal.model.kinds import Effect, Mode
from jobseal.model.options import BatchableOptions, Options, SubmitOptions
from jobseal.model.record import JobRequest
from jobseal.model.snapshot import Snapshot
from jobseal.model.tools import ToolInfo
from jobseal.services.batches import progress
from jobseal.services.batches.direct import DirectBatches, DirectBatchTarget
from jobseal.services.batches.handle import Batch
from jobseal.services.batches.submitting import Rows, Submission, rows_of
from jobseal.services.jobs.handle import Job
from jobseal.storage.tables.options import ReadingKeywords
from jobseal.storage.tables.table import Table

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M", bound=Migrate)


class _Owner(Protocol):
    """The part of `App` that a tool needs. A protocol avoids importing the layer above."""

    deployment: Deployment


class Tool(Generic[P, R]):
    """A registered function or generation. `P` is its input and `R` its result."""

    def __init__(self, app: _Owner, registration: Registration) -> None:
        self.__doc__ = registration.target.__doc__
        self.app = app
        self.name = registration.name
        self._registration = registration
        self._options = Options()
        self._family: Family | None = None
        self._keys = ChildKeys()
        self._as_json = False
        self._using: Any = None

    @property
    def effect(self) -> Effect:
        effect: Effect = (self._registration.narrows or self._registration).options["effect"]
        return effect

    @property
    def info(self) -> ToolInfo:
        """The tool's catalog entry. Reading it loads the catalog, so wait until the app's modules are imported."""
        return self._spec.info

    @property
    def preflight(self) -> Preflight:
        """Whether a call would be allowed, blocked or need approval, in this tool's current permission mode."""
        return Preflight(**rules.describe(rules.rule_for(self._spec.declared, self._effective_options.mode), self.name))

    def from_json(self) -> Tool[..., R]:
        """A copy of the tool that takes JSON values as arguments, and parses them as the HTTP API does."""
        other = copy.copy(self)
        other._as_json = True
        return other

    def options(self, **options: Unpack[SubmitOptions]) -> Self:
        """A copy of the tool whose submissions use these options."""
        other = copy.copy(self)
        other._options = self._options.changed(**options)
        if (idempotency_key := options.get("idempotency_key")) and self._family:
            other._keys = self._keys._replace(last=idempotency_key)
        return other

    def submit(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        """Validate the call, seal it and admit it. Once this returns, the job will not be lost."""
        self._refuse_using()
        request = self._request(args, kwargs)
        return (
            self._family.submit_child(request, self._keys) if self._family else self.app.deployment.jobs.submit(request)
        )

    async def asubmit(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        self._refuse_using()
        request = self._request(args, kwargs)
        return await (
            self._family.asubmit_child(request, self._keys)
            if self._family
            else self.app.deployment.jobs.asubmit(request)
        )

    def using(self, database: Any, /) -> Self:
        """A copy whose `submit_on_commit` joins this SQLAlchemy session, or the Django database of this name."""
        other = copy.copy(self)
        other._using = database
        return other

    def submit_on_commit(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        """Validate and seal the call now, and store it in the open transaction of your database.

        A rollback gives no job and a commit exactly one, even if this process dies or Redis is down just then.
        """
        return self._on_commit(args, kwargs).run()

    async def asubmit_on_commit(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        return await self._on_commit(args, kwargs).arun()

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> Snapshot[R]:
        """Validate and seal the call without using Redis.

        Pass the snapshot to `app.submit`. However many times you do so, it creates one job.
        """
        if self._family:
            raise TypeError("A snapshot is no child. Prepare it from the tool itself, without `ctx.child`.")
        return self.app.deployment.admission.snapshot(self._request(args, kwargs))

    def map(
        self,
        rows: Rows,
        *,
        name: str,
        budget: float | None = None,
        first: int | None = None,
        allow_changed: bool = False,
        reuse_name: bool = False,
        skip_invalid: bool = False,
        constants: Mapping[str, Any] | None = None,
        **reading: Unpack[ReadingKeywords],
    ) -> Batch:
        """Validate every row of a file, a frame or any iterable of arguments, and then submit one job for each row.

        Calling this again with the same `name` and rows resumes the batch, so no row is ever submitted twice.
        With `first`, only that many rows run until the batch's `proceed` is called.
        """
        options = self._options
        if options.dry_run or options.idempotency_key or self._family:
            raise TypeError("A batch is no child, and takes no `idempotency_key`. For a dry run, use `plan`.")
        own = {"budget": budget, "first": first, "allow_changed": allow_changed, "reuse_name": reuse_name}
        batch_options = checked(
            BatchOptions, "Bad batch", tool=self.name, name=name, **own, **options.as_json(BatchableOptions)
        )
        with progress.submitting() as bar:
            made = self._submission(rows, constants, reading, bar).submit(batch_options, skip_invalid=skip_invalid)
        return Batch(DirectBatches(self.app.deployment.jobs, made.tenant), made.id)

    def plan(
        self,
        rows: Rows,
        *,
        constants: Mapping[str, Any] | None = None,
        **reading: Unpack[ReadingKeywords],
    ) -> Plan:
        """Check the rows without submitting them, and report invalid rows and the total estimate. Needs no Redis."""
        with progress.submitting() as bar:
            return self._submission(rows, constants, reading, bar).check()

    def dry_run(self, function: F) -> F:
        """Register the function that a dry run calls instead of the tool.

        It takes the same input and must change nothing.
        """
        self._registration.dry_run = function
        self.app.deployment.catalog.add(self._registration)
        return function

    @overload
    def migrate(self, function: M, /) -> M: ...
    @overload
    def migrate(self, /, *, tool: str | None = None, version: str | int | None = None) -> Callable[[M], M]: ...
    def migrate(self, function: Any = None, /, *, tool: str | None = None, version: str | int | None = None) -> Any:
        """Register a function that turns the input of a job which this code cannot run into this tool's, both as JSON.

        Such a job is replaced by one that is sealed and approved afresh. `tool` is an earlier name of this tool, and
        `version` limits the function to jobs of one version. It may return None to leave a job alone.
        """
        if self._registration.narrows:
            raise TypeError("An alias has no jobs of its own. Put the migration on the tool that it narrows.")

        def register(function: M) -> M:
            old_version = None if version is None else str(version)
            self._registration.migrations.append(Migration(function, tool or self.name, old_version))
            return function

        return register if function is None else register(function)

    def alias(
        self,
        name: str,
        fixed: Mapping[str, Any],
        *,
        description: str | None = None,
        requires: Mode = "read_only",
        approval: Literal["always"] | None = None,
        hold: bool = False,
    ) -> Tool[..., R]:
        """Register this tool under another name, with some arguments fixed.

        Where the alias and the tool have different permission rules, the stricter rule applies.
        """
        base = self._registration
        own = {"fixed": dict(fixed), "description": description, "requires": requires, "approval": approval}
        registration = Registration(
            base.target, own | {"hold": hold, "name": name, "version": base.options["version"]}, narrows=base
        )
        return Tool(self.app, self.app.deployment.catalog.add(registration))

    @property
    def _spec(self) -> Spec:
        return self.app.deployment.catalog.spec_of(self._registration)

    @property
    def _effective_options(self) -> Options:
        """The options of a submit. For a child job, these include what it inherits from its parent."""
        return self._family.options(self._options) if self._family else self._options

    def _submission(
        self, rows: Any, constants: Mapping[str, Any] | None, reading: ReadingKeywords, bar: progress.Progress
    ) -> Submission:
        deployment, spec, options = self.app.deployment, self._spec, self._effective_options
        store = deployment.files.of(options.tenant)
        given = rows_of(rows, lambda: spec.info.input_schema, constants, reading, store.put)
        as_json = self._as_json or isinstance(given, Table)
        return Submission(
            DirectBatchTarget(deployment.preparer, lambda: deployment.jobs, spec, options, as_json=as_json), given, bar
        )

    def _on_commit(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Action[Job[R]]:
        if self._family:
            raise TypeError("A child cannot wait for a commit. Submit the tool itself, without `ctx.child`.")
        return scripted(self.app.deployment.on_commit.submit(self._request(args, kwargs), self._using))

    def _refuse_using(self) -> None:
        if self._using is not None:
            raise TypeError("`submit` would not wait for the commit. After `using`, call `submit_on_commit`.")

    def _as_child(self, family: Family, key: str | None, undo: Callable[..., Any] | None) -> Self:
        """A copy of the tool that submits children of a running job. `ctx.child` calls this."""
        other = copy.copy(self)
        other._family, other._keys = family, self._keys.under_a_parent(key, self._options.idempotency_key, undo)
        return other

    def _request(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> JobRequest:
        """Validate and freeze one call, ready for admission."""
        spec = self._spec
        arguments = spec.signature.bind(self.name, args, kwargs)
        # Under `jobseal.testing`, a child's files are in its parent's store and not in the app's.
        prepare = self._family.admission.prepare if self._family else self.app.deployment.preparer.prepare
        return prepare(spec, arguments, self._effective_options, as_json=self._as_json)

    if not TYPE_CHECKING:  # hidden, so that type checkers still report these mistakes

        def __call__(self, *args, **kwargs):
            raise TypeError(
                f"`{self.name}` is a tool. Use `.submit(...)` for a job, or `testing.run(tool, ...)` in a test."
            )

        def __getattr__(self, name):
            hint = " Use `.submit(...)`, after `.options(...)` if need be." if name in ("delay", "apply_async") else ""
            raise AttributeError(f"A tool has no `{name}`.{hint}")

    def __repr__(self) -> str:
        return f"<Tool {self._registration.label}>"
