"""An app's tools, and the reason for each tool that failed to load."""

from __future__ import annotations

import difflib
import importlib
import importlib.metadata
import importlib.util
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from jobseal.base import interactive, limits, scrub
from jobseal.base.errors import JobsealError
from jobseal.catalog import alias, sequences
from jobseal.catalog import spec as specs
from jobseal.catalog.migrations import Migration
from jobseal.catalog.signature import DefinitionError
from jobseal.catalog.spec import Spec
from jobseal.model.flow import Limit, provider_limit
from jobseal.model.schedules import Owned
from jobseal.model.tools import CatalogInfo, LoadError

ENTRY_POINTS = "jobseal.tools"

T = TypeVar("T")


@dataclass(eq=False)
class Registration:
    """A tool as it was declared. It is checked late, once the types that it mentions all exist."""

    target: Any
    options: dict[str, Any]
    dry_run: Callable[..., Any] | None = None
    make: Callable[[Any, dict[str, Any]], tuple[Any, dict[str, Any]]] | None = None  # the real target and options
    narrows: Registration | None = None  # for an alias
    spec: Spec | None = None
    cause: str | None = None
    migrations: list[Migration] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.options["name"])

    @property
    def label(self) -> str:
        return f"{self.name}@{self.options['version']}"

    @property
    def module(self) -> str:
        return str(getattr(self.target, "__module__", "?"))

    def checked(self) -> Spec:
        if self.cause is not None or self.spec is None:
            raise JobsealError("tool_load_failed", f"`{self.name}` failed to load. {self.cause}")
        return self.spec


class Catalog:
    """`app` is what the entry points of `packages` are called with."""

    def __init__(self, app: object, modules: Sequence[str], packages: Sequence[str]) -> None:
        self.limits: dict[str, Limit] = {}
        self.schedules: dict[str, Owned] = {}
        self.on_load: Callable[[], None] | None = None  # called whenever the tools have been checked afresh
        self._app = app
        self._modules = list(modules)
        self._packages = list(packages)
        self._registrations: list[Registration] = []
        self._by_name: dict[str, Registration] = {}
        self._broken_sources: list[LoadError] = []
        self._current = False
        self._lock = threading.RLock()

    def add(self, registration: Registration) -> Registration:
        """Returns the registration to use. In a notebook, a tool that is declared again takes over its earlier one."""
        if registration not in self._registrations:
            same = (r for r in self._registrations if (r.label, r.module) == (registration.label, registration.module))
            if interactive.is_on() and (earlier := next(same, None)):
                # In place, since aliases, agents and variables refer to it. Its dry run may be in another cell.
                vars(earlier).update(vars(registration), dry_run=earlier.dry_run)
                registration = earlier
                self.forget()
            else:
                self._registrations.append(registration)
        for changed in self._registrations:
            if registration in (changed, changed.narrows):
                changed.spec = None
        self._current = False
        return registration

    def forget(self) -> None:
        """Check every tool again at its next use, because what it refers to may have changed."""
        unloaded = {error.source for error in self._broken_sources}
        with self._lock:
            for registration in self._registrations:
                if registration.module in sys.modules and registration.module not in unloaded:
                    registration.spec = registration.cause = None
            self._current = False

    def registrations(self) -> list[Registration]:
        return list(self._registrations)

    def spec_of(self, registration: Registration) -> Spec:
        self.load()
        return registration.checked()

    def get(self, name: str) -> Spec:
        """The tool `name@version`, or the highest version of `name`."""
        self.load()
        if name not in self._by_name:
            raise self._absent(name)
        return self._by_name[name].checked()

    def find(self, tool: str, version: str, *, dry_run: bool = False) -> Spec | None:
        """That version of the tool, or its stand-in for dry runs, if this code has it and it loaded."""
        try:
            spec = self.get(f"{tool}@{version}")
        except JobsealError:
            return None
        return spec.dry_run if dry_run else spec

    def modules(self) -> set[str]:
        """The names of the modules that declare the app's tools."""
        return {registration.module for registration in self._registrations}

    def specs(self) -> list[Spec]:
        self.load()
        return [r.spec for r in self._registrations if r.spec and r.cause is None]

    def runnable(self) -> list[Spec]:
        """The tools that a worker runs. Aliases are left out, because their jobs run as the tool that they narrow."""
        return [spec for spec in self.specs() if not spec.alias]

    def heirs_of(self, tool: str) -> list[Spec]:
        """The tools that have a migration for jobs of that name."""
        return [spec for spec, migration in self._migrations() if migration.tool == tool]

    def former_names(self, tool: str) -> list[str]:
        """The other tools whose jobs this one has migrations for."""
        return list({each.tool: None for spec, each in self._migrations() if spec.name == tool != each.tool})

    def migrated(
        self, tool: str, version: str | None, input: dict[str, Any], prepare: Callable[[Spec, dict[str, Any]], T]
    ) -> T | None:
        """What `prepare` makes of the first migration of that input that it accepts, or None if none applies.

        If all that apply fail, this raises what the first one did.
        """
        refusals = []
        for spec, migration in self._migrations():
            is_own, today = spec.name == tool, spec.declared.version
            is_newer = is_own and version_order(version or "") > version_order(today)
            if migration.tool != tool or is_newer or (version and migration.version not in (None, version)):
                continue
            if is_own and migration.version is None and version == today != "1":
                continue  # it may convert from an earlier version, as from seconds, and would convert this input again
            try:
                if (arguments := migration.apply(input)) is not None:
                    return prepare(spec, arguments)
            except JobsealError as error:
                refusals.append(error)
        if refusals:
            raise refusals[0]
        return None

    def _migrations(self) -> Iterator[tuple[Spec, Migration]]:
        """Those of a tool's newest version come first."""
        self.load()
        having = [r for r in self._registrations if r.migrations and r.spec and r.cause is None]
        for registration in sorted(having, key=lambda r: version_order(r.options["version"]), reverse=True):
            yield from ((registration.checked(), migration) for migration in registration.migrations)

    def limits_of(self, spec: Spec) -> tuple[str, ...]:
        """The limits that a tool names, and its provider's limit on tokens if it uses any."""
        declared = spec.declared
        own = provider_limit(declared.provider) if declared.provider and declared.tokens else None
        return tuple(dict.fromkeys([*declared.limit, *([own] if own in self.limits else [])]))

    def info(self) -> CatalogInfo:
        """The catalog as callers see it."""
        tools = [spec.info for spec in self.specs() if not spec.declared.internal]
        return CatalogInfo(tools=tools, load_errors=self.load_errors())

    def load_errors(self) -> list[LoadError]:
        self.load()
        broken = [LoadError(source=r.module, tool=r.name, cause=r.cause) for r in self._registrations if r.cause]
        return self._broken_sources + broken

    def load(self) -> None:
        if self._current:
            return
        with self._lock:
            while self._modules:
                with self._source(module := self._modules.pop(0)):
                    importlib.import_module(module)
            while self._packages:
                self._load_package(self._packages.pop(0))
            for registration in self._registrations:
                _check(registration, self.limits)
            self._index()
            self._current = True
        if self.on_load:
            self.on_load()

    def _load_package(self, package: str) -> None:
        points: Iterable[importlib.metadata.EntryPoint] = ()
        with self._source(package):
            points = importlib.metadata.distribution(package).entry_points.select(group=ENTRY_POINTS)
            if not points:
                raise DefinitionError(f"The package has no `{ENTRY_POINTS}` entry point.")
        for point in points:
            with self._source(point.module):
                point.load()(self._app)

    @contextmanager
    def _source(self, name: str) -> Iterator[None]:
        before = len(self._registrations)
        try:
            yield
        except (Exception, SystemExit) as error:
            cause = _cause(error)
            self._broken_sources.append(LoadError(source=name, tool=None, cause=cause))
            # Tools from above the failing line would run without the rest of their module.
            for registration in self._registrations[before:]:
                if registration.module == name or registration.module not in sys.modules:
                    registration.cause = f"Loading `{name}` failed: {cause}"

    def _index(self) -> None:
        by_name: dict[str, Registration] = {}
        for registration in sorted(self._registrations, key=lambda r: version_order(r.options["version"])):
            if twin := by_name.get(registration.label):
                # Both tools fail to load, because which came first depends on import order, which can differ between
                # processes.
                places = " and ".join(f"{r.module}.{r.target.__qualname__}" for r in (twin, registration))
                twin.cause = registration.cause = f"`{twin.label}` is a duplicate name, used by {places}."
            by_name[registration.label] = by_name[registration.name] = registration
        self._by_name = by_name

    def _absent(self, name: str) -> JobsealError:
        name = scrub.message(name, 130)
        for broken in self._broken_sources:
            if _mentions(broken.source, name.partition("@")[0]):
                message = f"`{name}` failed to load. Loading `{broken.source}` failed: {broken.cause}"
                return JobsealError("tool_load_failed", message)
        message = f"No tool `{name}`."
        known = [label for label in self._by_name if ("@" in label) == ("@" in name)]
        if near := difflib.get_close_matches(name, known, n=1):
            message += f" Did you mean `{near[0]}`?"
        for broken in self._broken_sources[:3]:
            message += f" Note that `{broken.source}` failed to load: {broken.cause}"
        return JobsealError("unknown_tool", message)


def _check(registration: Registration, limits: dict[str, Limit]) -> None:
    if registration.spec is None and registration.cause is None:
        try:
            if base := registration.narrows:
                registration.spec = alias.build(base.checked(), registration.options)
            else:
                target, options = registration.target, registration.options
                if registration.make:
                    target, options = registration.make(target, options)
                registration.spec = specs.build(target, options, registration.dry_run)
                _check_limits(registration.spec, limits)
                sequences.check(registration.spec, limits)
        except Exception as error:
            registration.cause = _cause(error)


def _check_limits(spec: Spec, declared: dict[str, Limit]) -> None:
    for name in spec.declared.limit:
        if name not in declared:
            raise DefinitionError(f"The limit `{name}` is not declared. Add `app.limit({name!r}, ...)`.")
        if (per := declared[name].per) not in (None, "tenant", *spec.signature.model.model_fields):
            raise DefinitionError(f"The limit `{name}` is per `{per}`, which is not a parameter of the tool.")
    # A provider counts the tokens of work that it queues, such as a batch, apart from those of direct requests.
    direct = spec.declared.provider and spec.declared.kind == "tool"
    for name in (*spec.declared.limit, *([provider_limit(spec.declared.provider)] if direct else [])):
        if name in declared and declared[name].tokens and spec.declared.tokens is None:
            raise DefinitionError(
                f"The limit `{name}` counts tokens, so the tool needs `tokens=`: the most that it uses, or 0 for none."
            )


def _cause(error: BaseException) -> str:
    if isinstance(error, DefinitionError):
        return str(error)
    cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0].rstrip('.')}"
    lines = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>" and f.filename[0] != "<"]
    if lines:
        cause += f" ({Path(lines[0].filename).name}, line {lines[0].lineno})"
    return scrub.message(cause + ".", limits.MESSAGE_CHARS)


def version_order(version: object) -> list[tuple[int, str]]:
    """Numbers compare as numbers, so that 10 comes after 9."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.findall(r"\d+|\D+", str(version))]


def _mentions(module: str, tool: str) -> bool:
    """Whether the source of a module that cannot be imported seems to define the tool."""
    with suppress(Exception):
        found = importlib.util.find_spec(module)
        if found and found.origin:
            definition = rf"""(def|class)\s+{re.escape(tool)}\b|name\s*=\s*["']{re.escape(tool)}["']"""
            return bool(tool and re.search(definition, Path(found.origin).read_text(errors="replace"), re.I))
    return False
