"""How each slot gets the app: by importing it.

A slot that inherited the app would share sockets and random generators with the other slots. It would also inherit
locks held by threads that do not exist in the new process.
"""

import atexit
import importlib
import multiprocessing.util
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import BinaryIO, NoReturn, Self

from jobseal.app import App, has_celery
from jobseal.base import tracing
from jobseal.base.errors import JobsealError
from jobseal.base.parentage import die_with_parent
from jobseal.base.settings import Settings
from jobseal.executor.commands.scratch import MARK
from jobseal_worker import processes
from jobseal_worker.frozen_code import FrozenCode
from jobseal_worker.manifest import Manifest

Load = Callable[[], App]
"""A picklable function that imports the app and sets up the process's logging and tracing."""


@dataclass(frozen=True)
class AppLoader:
    """Records the app as the worker first saw it, so that every slot can import exactly the same app."""

    load: Load
    name: str
    settings: Settings
    manifest: Manifest
    code: FrozenCode
    environment: dict[str, str]  # before the import

    @classmethod
    def of(cls, app: App, load: Load, environment: dict[str, str]) -> Self:
        manifest = Manifest.of(app)
        packages = {module.partition(".")[0] for module in _declaring_modules(app)}
        return cls(load, app.name, app.deployment.settings, manifest, FrozenCode(packages), environment)

    def placeholder(self) -> App:
        """An app with the same ledger and no tools, for the main process."""
        app = App(self.name)
        app.deployment.settings = self.settings
        _ = app.deployment.sealer  # creating the sealer masks the secrets in this process's logs
        return app

    def reimport(self, first: Callable[[], object]) -> App:
        """Import the app in a new slot. Refuses an app that could not run the jobs that the worker will claim."""
        self.code.install()
        first()
        app = self.load()
        deployment = app.deployment
        if app.name != self.name or vars(deployment).setdefault("settings", self.settings) != self.settings:
            message = "The app's name or settings have changed since the worker started."
            raise JobsealError("misconfigured", message, "Restart the worker.")
        if missing := self.manifest.missing_from(Manifest.of(app)):
            causes = "".join(
                f" {error.tool or error.source}: {error.cause}" for error in app.deployment.catalog.load_errors()
            )
            message = f"These tools are not as they were when the worker started: {', '.join(missing[:10])}.{causes}"
            raise JobsealError("misconfigured", message, "If they were changed on purpose, restart the worker.")
        _ = deployment.sealer
        if self.settings.artifacts and "://" not in self.settings.artifacts:
            _ = deployment.files.blobs  # a relative folder is resolved before any job can change the working one
        return app


def inspect_in_subprocess(load: Load) -> AppLoader | None:
    """Import and check the app in a short-lived process.

    Returns None if the app uses Celery, in which case the main process must import it too.
    """
    reader, writer = os.pipe()
    parent = os.getpid()
    if (child := os.fork()) == 0:
        os.close(reader)
        _answer(load, os.fdopen(writer, "wb"), parent)
    os.close(writer)
    try:
        with os.fdopen(reader, "rb") as pipe:
            answer = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        ended = processes.describe_exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        raise JobsealError("misconfigured", f"The process that imported the app {ended}.", "Mend the import.") from None
    finally:
        processes.kill_tree(child)  # and with it whatever the import started
        with suppress(ChildProcessError):
            os.waitpid(child, 0)
        processes.sweep(child, f"import-{parent}")
    if isinstance(answer, JobsealError):
        raise answer
    loader: AppLoader | None = answer[0]
    if loader:
        os.environ.update(answer[1])  # what a `.env` file set may concern this process too, such as its CA for Redis
    return loader


def importer(app: App, entry: Callable[[], object]) -> Load:
    """A function that repeats this process's import of the app.

    It calls `entry`, then imports any modules that Celery has loaded since.
    """
    if not (holders := _holders(app)):
        message = f"The slots cannot import the app `{app.name}`, since it is not a variable of any module."
        raise JobsealError("misconfigured", message, "Assign it to one at the top level.")
    return partial(_import, entry, _declaring_modules(app), *holders[0])


def run_exit_handlers() -> None:
    """Run `atexit` handlers in a process that will end with `os._exit`, so that error reporters can flush."""
    # The multiprocessing handler would wait for children that a job left behind. The supervisor kills those.
    atexit.unregister(multiprocessing.util._exit_function)  # type: ignore[attr-defined]
    atexit._run_exitfuncs()


def _answer(load: Load, pipe: BinaryIO, parent: int) -> NoReturn:
    try:
        die_with_parent(parent)
        processes.mark_tree(f"import-{parent}")
        environment = dict(os.environ)
        try:
            app = load()
            if not has_celery(app):
                app.deployment.check()
            added = {name: value for name, value in os.environ.items() if environment.get(name) != value}
            del environment[MARK]
            answer = pickle.dumps((None if has_celery(app) else AppLoader.of(app, load, environment), added))
        except JobsealError as error:
            answer = pickle.dumps(JobsealError(error.code, error.message, error.next, error.details))

        def send(*_: object) -> NoReturn:
            sys.stdout.flush()
            sys.stderr.flush()
            pipe.write(answer)
            pipe.flush()
            os._exit(0)

        signal.signal(signal.SIGALRM, send)  # an exit handler that hangs must not hold the worker up
        signal.alarm(5)
        run_exit_handlers()
        signal.alarm(0)
        send()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _holders(app: App) -> list[tuple[str, str]]:
    """Each module that holds the app, with the variable's name, in the order in which their imports finished."""
    return [
        (name, attribute)
        for name, module in list(sys.modules.items())
        if issubclass(type(module), ModuleType) and name != "__mp_main__"
        for attribute, value in list(object.__getattribute__(module, "__dict__").items())
        if value is app
    ]


def _declaring_modules(app: App) -> list[str]:
    """The modules that hold the app or declare its tools, in the order in which their imports finished."""
    wanted = {name for name, _ in _holders(app)} | app.deployment.catalog.modules()
    return [name for name in list(sys.modules) if name in wanted]


def _import(entry: Callable[[], object], modules: list[str], holder: str, attribute: str) -> App:
    entry()
    for name in modules:
        importlib.import_module(name)
    tracing.export_if_asked("worker")
    app: App = getattr(sys.modules[holder], attribute)
    return app
