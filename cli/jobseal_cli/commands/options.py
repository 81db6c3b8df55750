"""Options that several commands share."""

import re
from datetime import UTC, datetime, timedelta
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


def _moment(text: str, direction: int = -1) -> str:
    if span := re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?(s|m|min|h|d)", text):
        seconds = float(span[1]) * {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}[span[2]]
        return (datetime.now(UTC) + direction * timedelta(seconds=seconds)).isoformat()
    try:
        return datetime.fromisoformat(text).astimezone().isoformat()
    except ValueError:
        raise typer.BadParameter("Write a span, as 30m, 2h or 7d, or a time, as 2026-03-04T15:00.") from None


def later(text: str) -> datetime:
    return datetime.fromisoformat(_moment(text, +1))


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
