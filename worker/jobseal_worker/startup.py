"""What a new pool process does before it tells Celery that it is ready."""

import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import psutil

from jobseal.base.errors import JobsealError
from jobseal.base.parentage import die_with_parent
from jobseal_worker import django_db, processes
from jobseal_worker.app_loading import AppLoader
from jobseal_worker.binding import CeleryBinding, binding_of
from jobseal_worker.options import WorkerOptions
from jobseal_worker.poller import Poller
from jobseal_worker.runner import Runner
from jobseal_worker.slot import EXIT_RECYCLE, Slot, Worker
from jobseal_worker.slot_state import SUFFIX, SlotState, parse_name

log = logging.getLogger("jobseal")

LONGEST_PAUSE = 15.0


@dataclass(frozen=True)
class SlotPlan:
    """All that a new process needs from the main one. It is pickled for a process that is spawned."""

    loader: AppLoader | None  # None if the process inherits the app
    options: WorkerOptions
    folder: Path
    node: str
    boot: str
    parent: int


def enter(plan: SlotPlan, failures: int, celery_initializer: Callable[..., None], celery: Any, hostname: str) -> None:
    """The pool's initializer. `failures` is how many slots in a row have failed to start."""
    die_with_parent(plan.parent)
    if plan.loader is None:
        celery_initializer(celery, hostname)
        return
    # The main process's handlers were inherited, and the import may be long.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    time.sleep(min(failures, LONGEST_PAUSE))
    _wait_for_reaping(plan.folder)
    if forked := binding_of(celery):
        os.environ.clear()
        os.environ.update(plan.loader.environment)
    state = _register_slot(plan.folder)  # first, so that programs which the import starts end with the slot
    try:
        # The fixups of the user's Celery app come first, as one of them sets Django up.
        app = plan.loader.reimport(celery.loader.init_worker if celery and not forked else lambda: None)
    except BaseException as error:
        _give_up(error)
    celery = celery or app.celery
    binding: CeleryBinding = forked or app.celery.jobseal  # type: ignore[attr-defined]
    binding.app, binding.options = app, plan.options
    binding.worker = Worker(app, plan.options, plan.folder, plan.node, plan.boot)
    celery_initializer(celery, hostname)
    django_db.watch()
    gc.freeze()  # collections then pass over what the import made
    binding.slot = open_slot(binding.worker, state)
    binding.slot.imported_the_app = True


def open_slot(worker: Worker, state: SlotState | None = None) -> Slot:
    return (Runner if worker.options.kind == "tool" else Poller)(worker, state or _register_slot(worker.folder))


def _wait_for_reaping(folder: Path) -> None:
    """Wait for the supervisor to reap dead slots. On a busy machine, importing the app would delay their outcomes."""
    end = time.monotonic() + 1
    while time.monotonic() < end and not all(
        psutil.pid_exists(parse_name(path)[0]) for path in folder.glob(f"*{SUFFIX}")
    ):
        time.sleep(0.03)


def _register_slot(folder: Path) -> SlotState:
    state = SlotState.create(folder)
    processes.mark_tree(state.id)
    return state


def _give_up(error: BaseException) -> NoReturn:
    """Exit, so that the pool starts another slot. This one has claimed nothing, so no job is blamed or affected."""
    cause = str(error) if isinstance(error, JobsealError) else f"{type(error).__name__}: {error}"
    log.error("A new slot cannot load the app, and another will try. %s", cause)
    sys.stdout.flush()
    os._exit(EXIT_RECYCLE)
