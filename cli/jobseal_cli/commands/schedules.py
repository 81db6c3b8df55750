"""Schedules: making, pausing and removing them."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

import jobseal
from jobseal.model.options import BatchableOptions, Options
from jobseal_cli import api, output
from jobseal_cli.commands import options
from jobseal_cli.commands.documents import Item, show
from jobseal_cli.commands.options import AsJson, Confirm

cli = typer.Typer(name="schedules", help="Run jobs by cron or at intervals.", no_args_is_help=True)


class Missed(StrEnum):
    latest = "latest"
    skip = "skip"
    all = "all"


class Overlap(StrEnum):
    allow = "allow"
    skip = "skip"
    wait = "wait"


@cli.command("list")
def list_schedules(tenant: options.Tenant = None, as_json: AsJson = False) -> None:
    """Show each schedule and its next tick."""
    from jobseal.client.management import all_pages

    _show_schedules(all_pages(partial(api.management().schedules, tenant)), as_json)


@cli.command("set")
def set_schedule(
    name: str,
    tool: str,
    pairs: Annotated[list[str] | None, typer.Argument(metavar="NAME=VALUE", help="The input.")] = None,
    cron: Annotated[str | None, typer.Option(help="Such as '0 6 * * 1-5'.")] = None,
    every: Annotated[float | None, typer.Option(parser=options.seconds, metavar="SPAN", help="Such as 15m.")] = None,
    tz: Annotated[str, typer.Option(help="The time zone for --cron.")] = "UTC",
    missed: Annotated[Missed, typer.Option(help="Which ticks to make up for after an outage.")] = Missed.latest,
    overlap: Annotated[Overlap, typer.Option(help="What a tick does while the last job is not over.")] = Overlap.allow,
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", help="Notify this URL when a job ends or needs a person.")
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="NAME:VALUE", help="A tag for its jobs. It may be repeated.")
    ] = None,
    confirm: Confirm = False,
    tenant: options.Tenant = None,
    as_json: AsJson = False,
) -> None:
    """Make a schedule, or replace the one of that name."""
    from jobseal_cli.arguments import Reader

    client = jobseal.Client()
    reader = Reader(api.remote(client).tool(tool).run().input_schema, lambda path: client.upload(path, tenant=tenant))
    body: Item = {"name": name, "tool": tool, "input": reader.read(pairs or [], None), "cron": cron, "every": every}
    body |= {"tz": tz, "missed": missed, "overlap": overlap, "webhook": webhook, "confirm": confirm, "tenant": tenant}
    body |= Options().changed(tags=tag).as_json(BatchableOptions)
    _show_schedules(api.management().put_schedule(body).run(), as_json)


@cli.command("pause")
def pause_schedule(name: str, tenant: options.Tenant = None, as_json: AsJson = False) -> None:
    """Pause a schedule. It submits no jobs until it is resumed."""
    _show_schedules(api.management().pause_schedule(name, tenant).run(), as_json)


@cli.command("resume")
def resume_schedule(name: str, tenant: options.Tenant = None, as_json: AsJson = False) -> None:
    """Resume a schedule from now. Ticks that fell in the pause are skipped."""
    _show_schedules(api.management().resume_schedule(name, tenant).run(), as_json)


@cli.command("remove")
def remove_schedule(name: str, tenant: options.Tenant = None) -> None:
    """Remove a schedule. Jobs that it has already submitted are kept."""
    removed = api.management().remove_schedule(name, tenant).run()
    output.say(f"Removed {removed['name']}.")


def _show_schedules(reply: Item, as_json: bool) -> None:
    def rows(each: Item) -> Iterable[tuple[str, ...]]:
        when = f"{each['cron']} ({each['tz']})" if each["cron"] else f"every {output.duration(each['every'])}"
        tick = each["next_at"] and f"{datetime.fromisoformat(each['next_at']).astimezone():%Y-%m-%d %H:%M:%S %Z}"
        yield (
            each["name"],
            each["tool"],
            when,
            tick or "paused",
            each["source"],
            each["error"] or each["last_job"] or "",
        )

    show(reply, as_json, rows, "SCHEDULE", "TOOL", "WHEN", "NEXT", "FROM", "LAST JOB")
