"""The list of commands, and how errors end them."""

import json
import os
import sys
from collections.abc import Callable
from importlib.metadata import version as installed_version
from typing import Annotated

import typer

from jobseal.base import environment
from jobseal.base.errors import JobsealError
from jobseal_cli import exits, output
from jobseal_cli.commands import (
    approving,
    batch,
    cache,
    costs,
    deploy,
    dev,
    doctor,
    erasure,
    flow_control,
    history,
    jobs,
    keys,
    mcp,
    openapi,
    outbox,
    providers,
    recovery,
    schedules,
    secret,
    services,
    skills,
    streaming,
    tools,
    webhooks,
    workflows,
)

cli = typer.Typer(
    name="jobseal",
    help="Long, costly jobs on Celery and Redis: sealed, never lost, never silently done twice.",
    epilog=exits.HELP,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, secrets among them
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _add(panel: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        cli.command(command.__name__.rstrip("_"), rich_help_panel=panel)(command)


_add("Start here", dev.demo, dev.dev, doctor.doctor)
_add(
    "Jobs",
    tools.tools,
    openapi.openapi,
    jobs.submit,
    jobs.status,
    jobs.watch,
    jobs.list_,
    jobs.events,
    streaming.stream,
    jobs.download,
    jobs.cancel,
    costs.costs,
)
_add("Workflows", workflows.steps, workflows.signal)
_add("Agents", jobs.steer, mcp.mcp)
_add("Oversight", approving.approvals, approving.approve, approving.deny, approving.release, erasure.erase)
_add("When jobs fail", recovery.failures, recovery.retry, recovery.resolve)
_add("Services", services.api, services.worker, services.poller, services.scheduler)
cli.command(rich_help_panel="Services", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(
    services.flower
)
cli.command(rich_help_panel="Pipelines")(flow_control.tenant)
for group in (batch.cli, cache.cli, flow_control.queues, flow_control.limits, schedules.cli, webhooks.cli):
    cli.add_typer(group, rich_help_panel="Pipelines")
cli.add_typer(deploy.cli, rich_help_panel="Services")
cli.add_typer(skills.cli, rich_help_panel="Agents")
cli.add_typer(providers.cli, rich_help_panel="When jobs fail")
cli.add_typer(outbox.cli, rich_help_panel="When jobs fail")
cli.add_typer(history.cli, rich_help_panel="Oversight")
cli.add_typer(keys.cli, rich_help_panel="Oversight")
cli.add_typer(secret.cli, rich_help_panel="Oversight")


def _show_version(asked: bool) -> None:
    if asked:
        print(installed_version("jobseal"))
        raise typer.Exit


@cli.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        for name in ("log_level", "log_format"):  # typer reads these by itself
            value = environment.get(name)
            os.environ.pop(variable := f"JOBSEAL_{name.upper()}", None)
            os.environ.update({variable: value} if value else {})
        cli(prog_name="jobseal")
    except JobsealError as error:
        if "--json" in sys.argv:
            print(
                json.dumps({"code": error.code, "message": error.message, "next": error.next, "details": error.details})
            )
        output.complain(error)
        sys.exit(exits.UNAVAILABLE if error.retryable else exits.REFUSED)
