"""What `@app.tool` and `@app.generation` give back."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Generic, Literal, ParamSpec, Self, TypeVar

from jobseal.jobs.handle import Job
from jobseal.jobs.records import Mode
from jobseal.snapshots.order import Options, Order, Snapshot
from jobseal.snapshots.prepare import prepare
from jobseal.tools.catalog import Registration
from jobseal.tools.spec import Spec

if TYPE_CHECKING:
    from jobseal.app import App

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


class Tool(Generic[P, R]):
    """A registered function or generation. `P` is its input and `R` its result."""

    def __init__(self, app: App, registration: Registration) -> None:
        self.__doc__ = registration.target.__doc__
        self.app = app
        self.name = registration.name
        self._registration = registration
        self._options = Options()

    def options(
        self,
        *,
        idempotency_key: str | None = None,
        delay: float | None = None,
        priority: int | None = None,
        tenant: str | None = None,
        dry_run: bool | None = None,
        mode: Mode | None = None,
        intent: str | None = None,
        start_by: datetime | timedelta | None = None,
    ) -> Self:
        """A copy of the tool whose submissions use these options."""
        other = copy.copy(self)
        other._options = self._options.changed(
            idempotency_key=idempotency_key,
            delay=delay,
            priority=priority,
            tenant=tenant,
            dry_run=dry_run,
            mode=mode,
            intent=intent,
            start_by=start_by,
        )
        return other

    def submit(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        """Validate the call, seal it and admit it. Once this returns, the job will not be lost."""
        return self.app._jobs.submit(self._order(args, kwargs))

    async def asubmit(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        return await self.app._jobs.asubmit(self._order(args, kwargs))

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> Snapshot[R]:
        """Validate and seal the call without Redis. `app.submit` admits it, any number of times, as one job."""
        return self._order(args, kwargs).snapshot(self.app._deployment)

    def dry_run(self, function: F) -> F:
        """Register what runs in the tool's place for a dry run. It takes the same input and changes nothing."""
        self._registration.dry_run = function
        self.app._catalog.add(self._registration)
        return function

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
        """Register this tool under another name, with some arguments fixed. The stricter rule of the two applies."""
        base = self._registration
        own = {"fixed": dict(fixed), "description": description, "requires": requires, "approval": approval}
        registration = Registration(
            base.target, own | {"hold": hold, "name": name, "version": base.options["version"]}, narrows=base
        )
        self.app._catalog.add(registration)
        return Tool(self.app, registration)

    @property
    def _spec(self) -> Spec:
        return self.app._catalog.spec_of(self._registration)

    def _order(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Order:
        spec = self._spec
        return prepare(self.app._deployment, spec, spec.signature.bind(self.name, args, kwargs), self._options)

    if not TYPE_CHECKING:  # a type checker should go on refusing these

        def __call__(self, *args, **kwargs):
            raise TypeError(
                f"`{self.name}` is a tool. Use `.submit(...)` for a job, or `testing.run(tool, ...)` in a test."
            )

        def __getattr__(self, name):
            hint = " Use `.submit(...)`, after `.options(...)` if need be." if name in ("delay", "apply_async") else ""
            raise AttributeError(f"A tool has no `{name}`.{hint}")

    def __repr__(self) -> str:
        return f"<Tool {self._registration.label}>"
