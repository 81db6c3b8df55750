"""Queues, limits, tenants, schedules and webhooks."""

import json
from collections.abc import Callable, Iterable
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

import typer

import jobseal
from jobseal_cli import output
from jobseal_cli.commands import options
from jobseal_cli.commands.options import AsJson, Confirm

queues = typer.Typer(name="queues", help="See, pause and resume queues.", no_args_is_help=True)
limits = typer.Typer(name="limits", help="See and change rate and concurrency limits.", no_args_is_help=True)
schedules = typer.Typer(name="schedules", help="Run jobs by cron or at intervals.", no_args_is_help=True)
webhooks = typer.Typer(name="webhooks", help="See the deliveries, and their signing secret.", no_args_is_help=True)

Item = dict[str, Any]
Rows = Callable[[Item], Iterable[tuple[output.Cell, ...]]]


class Missed(StrEnum):
    latest = "latest"
    skip = "skip"
    all = "all"


class Overlap(StrEnum):
    allow = "allow"
    skip = "skip"
    wait = "wait"


@queues.command("list")
def list_queues(as_json: AsJson = False) -> None:
    """Show each queue, what waits in it, and why."""
    _show_queues(_ask("GET", "queues"), as_json)


@queues.command("pause")
def pause_queue(name: str, as_json: AsJson = False) -> None:
    """Start no more of a queue's jobs."""
    _show_queues(_ask("POST", "queues", name, "pause"), as_json)


@queues.command("resume")
def resume_queue(name: str, as_json: AsJson = False) -> None:
    """End a pause."""
    _show_queues(_ask("POST", "queues", name, "resume"), as_json)


@limits.command("list")
def list_limits(as_json: AsJson = False) -> None:
    """Show the limits as they are in force."""
    _show_limits(_ask("GET", "limits"), as_json)


@limits.command("set")
def set_limit(
    name: str,
    rate: Annotated[str | None, typer.Option(help="Such as 500/m, or `none`.")] = None,
    concurrency: Annotated[str | None, typer.Option(help="A number, or `none`.")] = None,
    key: Annotated[str | None, typer.Option(help="For only this tenant, or this value of its field.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change a limit across the fleet. What is not given is as the code declares it."""
    given = _given(rate=rate, concurrency=concurrency) | {"key": key}
    _show_limits(_ask("POST", "limits", name, body=given), as_json)


def tenant(
    name: Annotated[str, typer.Argument(help="Default: the key's own.", show_default=False)] = "-",
    budget: Annotated[str | None, typer.Option(help="The most that its jobs may cost, or `none`.")] = None,
    max_backlog: Annotated[str | None, typer.Option(help="The most unfinished jobs it may have, or `none`.")] = None,
    reset_spent: Annotated[bool, typer.Option("--reset-spent", help="Count its spending from zero again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a tenant's backlog and spending, or change its budget or cap."""
    changes = _given(budget=budget, max_backlog=max_backlog) | ({"reset_spent": True} if reset_spent else {})
    info = _ask("POST", "tenants", name, body=changes) if changes else _ask("GET", "tenants", name)

    def rows(each: Item) -> Iterable[tuple[str, ...]]:
        amounts = [
            "" if each[field] is None else output.amount(each[field]) for field in ("spent", "reserved", "budget")
        ]
        yield each["name"], f"{each['backlog']:,}", str(each["max_backlog"] or ""), *amounts

    _show(info, as_json, rows, "TENANT", "BACKLOG", "CAP", "SPENT", "RESERVED", "BUDGET")


@schedules.command("list")
def list_schedules(tenant: options.Tenant = None, as_json: AsJson = False) -> None:
    """Show each schedule and its next tick."""
    _show_schedules(_ask("GET", "schedules", query={"tenant": tenant}), as_json)


@schedules.command("set")
def set_schedule(
    name: str,
    tool: str,
    pairs: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="The input.")] = None,
    cron: Annotated[str | None, typer.Option(help="Such as '0 6 * * 1-5'.")] = None,
    every: Annotated[float | None, typer.Option(parser=options.seconds, metavar="SPAN", help="Such as 15m.")] = None,
    tz: Annotated[str, typer.Option(help="The time zone for --cron.")] = "UTC",
    missed: Annotated[Missed, typer.Option(help="Which ticks to make up for after an outage.")] = Missed.latest,
    overlap: Annotated[Overlap, typer.Option(help="What a tick does while the last job is not over.")] = Overlap.allow,
    webhook: options.Webhook = None,
    confirm: Confirm = False,
    tenant: options.Tenant = None,
    as_json: AsJson = False,
) -> None:
    """Make a schedule, or replace the one of that name."""
    from jobseal_cli.arguments import Reader

    client = jobseal.Client()
    reader = Reader(client._remote.tool(tool).run().input_schema, lambda path: client.upload(path, tenant=tenant))
    body: Item = {"name": name, "tool": tool, "input": reader.read(pairs or [], None), "cron": cron, "every": every}
    body |= {"tz": tz, "missed": missed, "overlap": overlap, "webhook": webhook, "confirm": confirm, "tenant": tenant}
    _show_schedules(_ask("POST", "schedules", body=body), as_json)


@schedules.command("pause")
def pause_schedule(name: str, tenant: options.Tenant = None, as_json: AsJson = False) -> None:
    """Make no jobs until it is resumed."""
    _show_schedules(_ask("POST", "schedules", name, "pause", query={"tenant": tenant}), as_json)


@schedules.command("resume")
def resume_schedule(name: str, tenant: options.Tenant = None, as_json: AsJson = False) -> None:
    """Go on from now."""
    _show_schedules(_ask("POST", "schedules", name, "resume", query={"tenant": tenant}), as_json)


@schedules.command("remove")
def remove_schedule(name: str, tenant: options.Tenant = None) -> None:
    """Remove a schedule. Its jobs stay."""
    output.say(f"Removed {_ask('DELETE', 'schedules', name, query={'tenant': tenant})['name']}.")


@webhooks.command("list")
def list_deliveries(
    subject: Annotated[str | None, typer.Argument(help="Only for this job, or this batch by its name or id.")] = None,
    tenant: options.Tenant = None,
    as_json: AsJson = False,
) -> None:
    """Show the newest deliveries."""

    def rows(each: Item) -> Iterable[tuple[str, ...]]:
        tries = each["tries"]
        last = (tries[-1]["error"] or "") if tries else ""
        yield each["subject"], each["type"], each["host"], each["state"], str(len(tries)), last

    found = _ask("GET", "webhooks", query={"subject": subject, "tenant": tenant})
    _show(found, as_json, rows, "SUBJECT", "TYPE", "HOST", "STATE", "TRIES", "")


@webhooks.command()
def secret(tenant: options.Tenant = None) -> None:
    """Print the secret that receivers verify the signatures with."""
    print(_ask("GET", "webhooks", "secret", query={"tenant": tenant})["secret"])


def _ask(method: str, *path: str, **request: Any) -> Item:
    from jobseal.client.remote import segment

    return jobseal.Client()._remote.http.request(dict, method, "/v1/" + "/".join(map(segment, path)), **request).run()


def _given(**values: str | None) -> Item:
    return {name: None if value == "none" else value for name, value in values.items() if value is not None}


def _show(reply: Item, as_json: bool, rows: Rows, *headers: str) -> None:
    if as_json:
        print(json.dumps(reply, indent=2))
    elif items := reply.get("items", [reply]):
        output.table((row for item in items for row in rows(item)), *headers, whole=2)
    else:
        output.say("There are none.")


def _show_queues(reply: Item, as_json: bool) -> None:
    from jobseal_cli.showing import why_waiting

    def rows(queue: Item) -> Iterable[tuple[str, ...]]:
        depth = "" if queue["depth"] is None else f"{queue['depth']:,}"
        yield queue["name"], str(queue["slots"]), depth, "", "paused" * queue["paused"]
        for each in queue["tools"] or []:
            oldest = output.ago(datetime.fromisoformat(each["oldest_at"]))
            yield f"  {each['tool']}", "", f"{each['depth']:,}", oldest, why_waiting(each["waiting"])

    _show(reply, as_json, rows, "QUEUE", "SLOTS", "READY", "OLDEST", "")


def _show_limits(reply: Item, as_json: bool) -> None:
    def rows(each: Item) -> Iterable[tuple[str, ...]]:
        per = f"{each['per']} {each['key']}" if each["key"] else f"each {each['per']}" if each["per"] else "all"
        figures = ["" if each[field] is None else str(each[field]) for field in ("rate", "concurrency", "running")]
        yield each["name"], per, *figures, "changed" * each["changed"]

    _show(reply, as_json, rows, "LIMIT", "FOR", "RATE", "AT ONCE", "RUNNING", "")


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

    _show(reply, as_json, rows, "SCHEDULE", "TOOL", "WHEN", "NEXT", "FROM", "LAST JOB")
