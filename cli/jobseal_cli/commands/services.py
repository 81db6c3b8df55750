"""The services, each in the foreground until SIGTERM."""

from __future__ import annotations

import logging
import os
import time
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from jobseal.errors import JobsealError
from jobseal_cli.commands.options import AppName

if TYPE_CHECKING:
    from jobseal import App

log = logging.getLogger("jobseal")


class Level(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


def _size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter, ValidationError

    try:
        return TypeAdapter(ByteSize).validate_python(text)
    except ValidationError:
        raise typer.BadParameter("Write a size such as 500MB or 2GiB.") from None


LogLevel = Annotated[Level, typer.Option(envvar="JOBSEAL_LOG_LEVEL", case_sensitive=False)]
Queues = Annotated[list[str] | None, typer.Option("--queues", "-Q", help="Only these queues, separated by commas.")]
DrainTimeout = Annotated[float, typer.Option(min=0, help="After SIGTERM, seconds that running work has to finish.")]


def api(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    app: AppName = None,
    log_level: LogLevel = Level.info,
) -> None:
    """Serve the HTTP API."""
    from jobseal_api import service

    loaded = _start("api", app, log_level, wait_for_redis=False)
    log.info("Serving on http://%s:%d", host, port)
    service.run(loaded, host, port)


def worker(
    concurrency: Annotated[
        int | None, typer.Option("--concurrency", "-c", min=1, help="Slots. Default: one a core.")
    ] = None,
    queues: Queues = None,
    drain_timeout: DrainTimeout = 300,
    memory_limit: Annotated[
        int | None,
        typer.Option(parser=_size, metavar="SIZE", help="Kill an attempt above this, unless its tool sets one."),
    ] = None,
    recycle_after_jobs: Annotated[int | None, typer.Option(min=1, help="Replace a slot after this many jobs.")] = None,
    recycle_above_memory: Annotated[
        int | None, typer.Option(parser=_size, metavar="SIZE", help="Replace a slot that is larger between jobs.")
    ] = None,
    app: AppName = None,
    log_level: LogLevel = Level.info,
) -> None:
    """Run tools."""
    from jobseal_worker import celery_app
    from jobseal_worker.options import WorkerOptions

    slots = concurrency or os.cpu_count() or 1
    bounds = (drain_timeout, memory_limit, recycle_after_jobs, recycle_above_memory)
    raise typer.Exit(
        celery_app.run(_start("worker", app, log_level), WorkerOptions("tool", slots, _split(queues), *bounds))
    )


def poller(
    concurrency: Annotated[int, typer.Option("--concurrency", "-c", min=1, help="Calls of roles at once.")] = 500,
    queues: Queues = None,
    drain_timeout: DrainTimeout = 300,
    app: AppName = None,
    log_level: LogLevel = Level.info,
) -> None:
    """Drive generations at their providers."""
    from jobseal_worker import celery_app
    from jobseal_worker.options import WorkerOptions

    options = WorkerOptions("generation", concurrency, _split(queues), drain_timeout)
    raise typer.Exit(celery_app.run(_start("poller", app, log_level), options))


def scheduler(app: AppName = None, log_level: LogLevel = Level.info) -> None:
    """Release due jobs, take over from dead workers, and remove old records."""
    from jobseal_scheduler import service

    service.run(_start("scheduler", app, log_level)._deployment)


def flower(
    context: typer.Context, port: Annotated[int, typer.Option(envvar="FLOWER_PORT")] = 5555, app: AppName = None
) -> None:
    """Serve Flower, which shows the workers. It also takes Flower's own options and FLOWER_* variables."""
    from jobseal_worker import dashboard

    dashboard.run(_start("flower", app, Level.info), [f"--port={port}", *context.args])


def _split(queues: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for listed in queues or () for name in listed.split(",") if name.strip())


def _start(service: str, app: str | None, level: Level, *, wait_for_redis: bool = True) -> App:
    """Load the app, and refuse at once what would only fail later."""
    from jobseal import logs
    from jobseal_cli import loading

    logs.configure(service, level.value)
    loaded = loading.load(app)
    deployment = loaded._deployment
    if deployment.settings.archive:
        _ = deployment.shelf
    if service != "flower":
        deployment.check_holds()
        _ = deployment.sealer, deployment.settings.artifacts and deployment.shelf
        for error in deployment.catalog.load_errors():
            log.warning("Failed to load %s: %s", error.tool or error.source, error.cause)
    complained = False
    while True:
        try:
            server = deployment.ledger.inspect()
            server.check()
        except JobsealError as error:
            if error.code != "redis_unavailable":
                raise
            if not complained:
                log.warning("%s Waiting for it.", error.message)
            if not wait_for_redis:
                return loaded
            complained = True
            time.sleep(0.1)
        else:
            if service == "api" and (window := server.loss_window(strict=deployment.ledger.strict)):
                log.warning("A crash of Redis can lose %s. `jobseal doctor` says more.", window)
            return loaded
