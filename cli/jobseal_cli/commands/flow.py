"""Queues, limits and tenants."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated

import typer

from jobseal_cli import output
from jobseal_cli.commands.documents import Item, ask, show
from jobseal_cli.commands.options import AsJson

queues = typer.Typer(name="queues", help="See, pause and resume queues.", no_args_is_help=True)
limits = typer.Typer(name="limits", help="See and change rate and concurrency limits.", no_args_is_help=True)


@queues.command("list")
def list_queues(as_json: AsJson = False) -> None:
    """Show each queue, what waits in it, and why."""
    _show_queues(ask("GET", "queues"), as_json)


@queues.command("pause")
def pause_queue(name: str, as_json: AsJson = False) -> None:
    """Start no more of a queue's jobs."""
    _show_queues(ask("POST", "queues", name, "pause"), as_json)


@queues.command("resume")
def resume_queue(name: str, as_json: AsJson = False) -> None:
    """End a pause."""
    _show_queues(ask("POST", "queues", name, "resume"), as_json)


@limits.command("list")
def list_limits(as_json: AsJson = False) -> None:
    """Show the limits as they are in force."""
    _show_limits(ask("GET", "limits"), as_json)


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
    _show_limits(ask("POST", "limits", name, body=given), as_json)


def tenant(
    name: Annotated[str, typer.Argument(help="Default: the key's own.", show_default=False)] = "-",
    budget: Annotated[str | None, typer.Option(help="The most that its jobs may cost, or `none`.")] = None,
    max_backlog: Annotated[str | None, typer.Option(help="The most unfinished jobs it may have, or `none`.")] = None,
    reset_spent: Annotated[bool, typer.Option("--reset-spent", help="Count its spending from zero again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a tenant's backlog and spending, or change its budget or cap."""
    changes = _given(budget=budget, max_backlog=max_backlog) | ({"reset_spent": True} if reset_spent else {})
    info = ask("POST", "tenants", name, body=changes) if changes else ask("GET", "tenants", name)

    def rows(each: Item) -> Iterable[tuple[str, ...]]:
        amounts = [
            "" if each[field] is None else output.amount(each[field]) for field in ("spent", "reserved", "budget")
        ]
        yield each["name"], f"{each['backlog']:,}", str(each["max_backlog"] or ""), *amounts

    show(info, as_json, rows, "TENANT", "BACKLOG", "CAP", "SPENT", "RESERVED", "BUDGET")


def _given(**values: str | None) -> Item:
    return {name: None if value == "none" else value for name, value in values.items() if value is not None}


def _show_queues(reply: Item, as_json: bool) -> None:
    from jobseal_cli.showing import why_waiting

    def rows(queue: Item) -> Iterable[tuple[str, ...]]:
        depth = "" if queue["depth"] is None else f"{queue['depth']:,}"
        yield queue["name"], str(queue["slots"]), depth, "", "paused" * queue["paused"]
        for each in queue["tools"] or []:
            oldest = output.ago(datetime.fromisoformat(each["oldest_at"]))
            yield f"  {each['tool']}", "", f"{each['depth']:,}", oldest, why_waiting(each["waiting"])

    show(reply, as_json, rows, "QUEUE", "SLOTS", "READY", "OLDEST", "")


def _show_limits(reply: Item, as_json: bool) -> None:
    def rows(each: Item) -> Iterable[tuple[str, ...]]:
        per = f"{each['per']} {each['key']}" if each["key"] else f"each {each['per']}" if each["per"] else "all"
        figures = ["" if each[field] is None else str(each[field]) for field in ("rate", "concurrency", "running")]
        yield each["name"], per, *figures, "changed" * each["changed"]

    show(reply, as_json, rows, "LIMIT", "FOR", "RATE", "AT ONCE", "RUNNING", "")
