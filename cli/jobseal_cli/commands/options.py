"""Options that several commands share."""

import re
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]
Confirm = Annotated[bool, typer.Option("--confirm", "--yes", "-y", help="Allow what has, or repeats, side effects.")]
Wait = Annotated[
    bool, typer.Option("--wait", "-w", help="Show progress until the job settles, and exit by its outcome.")
]
Timeout = Annotated[float | None, typer.Option(min=0, help="Stop waiting after this many seconds. The job goes on.")]
AppName = Annotated[str | None, typer.Option("--app", "-A", help="MODULE:ATTRIBUTE. Default: JOBSEAL_APP.")]
InstallRedis = Annotated[bool, typer.Option("--install-redis", help="If there is no Redis server, install one.")]


_SPAN = re.compile(r"(\d{1,5}(?:\.\d+)?) ?(s|m|min|h|d)")


class Ending(StrEnum):
    succeeded = "succeeded"
    finished = "finished"


def seconds(text: str) -> float:
    if not (span := _SPAN.fullmatch(text) or _SPAN.fullmatch(f"{text}s")):
        raise typer.BadParameter("Write a span, as 30s, 15m, 2h or 7d.")
    return float(span[1]) * {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}[span[2]]


def number_or_none(text: str) -> float | None:
    try:
        return None if text == "none" else float(text)
    except ValueError:
        raise typer.BadParameter("Write a number, or `none`.") from None


def _moment(text: str, direction: int = -1) -> str:
    if _SPAN.fullmatch(text):
        return (datetime.now(UTC) + direction * timedelta(seconds=seconds(text))).isoformat()
    try:
        return datetime.fromisoformat(text).astimezone().isoformat()
    except ValueError:
        raise typer.BadParameter("Write a span, as 30m, 2h or 7d, or a time, as 2026-03-04T15:00.") from None


def later(text: str) -> datetime:
    return datetime.fromisoformat(_moment(text, +1))


Priority = Annotated[int | None, typer.Option(help="From -100 to 100. Higher starts first.")]
Intent = Annotated[str | None, typer.Option(help="Why. An approver sees it.")]
StartBy = Annotated[
    datetime | None, typer.Option(parser=later, metavar="TIME", help="Fail if not started by: 10m, or a time.")
]
After = Annotated[list[str] | None, typer.Option(help="Wait for this job, or for `batch:NAME`. It may be repeated.")]
When = Annotated[Ending, typer.Option(help="With `finished`, run even if what it waits for failed.")]
Webhook = Annotated[str | None, typer.Option(metavar="URL", help="Is told when it ends or needs a person.")]
Batch = Annotated[str | None, typer.Option(help="Only this batch's jobs.")]
State = Annotated[str | None, typer.Option(help="Only jobs in this state.")]
ToolName = Annotated[str | None, typer.Option("--tool", help="Only this tool's jobs.")]
Tenant = Annotated[str | None, typer.Option(help="For an admin's key: this tenant.")]
Code = Annotated[str | None, typer.Option(help="Only jobs with this error code.")]
Cause = Annotated[str | None, typer.Option(help="Only jobs with this cause, from `jobseal failures`.")]
Since = Annotated[
    str | None, typer.Option(parser=_moment, metavar="TIME", help="From this long ago, as 2h, or this time.")
]
Until = Annotated[str | None, typer.Option(parser=_moment, metavar="TIME", help="Up to this long ago, or this time.")]
