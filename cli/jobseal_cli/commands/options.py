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


def _moment(text: str) -> str:
    if span := re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?(s|m|min|h|d)", text):
        seconds = float(span[1]) * {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}[span[2]]
        return (datetime.now(UTC) - timedelta(seconds=seconds)).isoformat()
    try:
        return datetime.fromisoformat(text).astimezone().isoformat()
    except ValueError:
        raise typer.BadParameter("Write how long ago, as 30m, 2h or 7d, or a time, as 2026-03-04T15:00.") from None


State = Annotated[str | None, typer.Option(help="Only jobs in this state.")]
ToolName = Annotated[str | None, typer.Option("--tool", help="Only this tool's jobs.")]
Tenant = Annotated[str | None, typer.Option(help="For an admin's key: this tenant.")]
Code = Annotated[str | None, typer.Option(help="Only jobs with this error code.")]
Cause = Annotated[str | None, typer.Option(help="Only jobs with this cause, from `jobseal failures`.")]
Since = Annotated[
    str | None, typer.Option(parser=_moment, metavar="TIME", help="Reached its state since: 2h, or a time.")
]
Until = Annotated[str | None, typer.Option(parser=_moment, metavar="TIME", help="Reached its state before then.")]
