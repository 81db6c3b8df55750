"""Options that several commands share."""

import re
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, TypeVar

import typer

from jobseal.base import limits
from jobseal.model.options import Option, declared
from jobseal.model.tags import Tags

Command = TypeVar("Command", bound=Callable[..., None])

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Keep nothing: run every step and child again.")]
Confirm = Annotated[
    bool, typer.Option("--confirm", "--yes", "-y", help="Allow a call that has side effects, or that may repeat them.")
]
Wait = Annotated[
    bool, typer.Option("--wait", "-w", help="Show progress until the job settles. The exit status is its outcome.")
]
Timeout = Annotated[
    float | None, typer.Option("--timeout", min=0, help="Stop waiting after this many seconds. The job goes on.")
]
AppName = Annotated[str | None, typer.Option("--app", "-A", help="MODULE:ATTRIBUTE. Default: JOBSEAL_APP.")]
InstallRedis = Annotated[bool, typer.Option("--install-redis", help="If there is no Redis server, install one.")]


_SPAN = re.compile(r"(\d{1,5}(?:\.\d+)?) ?(s|m|min|h|d)")


def seconds(text: str) -> float:
    if not (span := _SPAN.fullmatch(text) or _SPAN.fullmatch(f"{text}s")):
        raise typer.BadParameter("Write a span, as 30s, 15m, 2h or 7d.")
    return float(span[1]) * limits.SECONDS_IN[span[2]]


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


_PARSED: dict[Any, dict[str, Any]] = {datetime: {"parser": later, "metavar": "TIME"}, Tags: {"metavar": "NAME:VALUE"}}
_HINTS: dict[Any, str] = {datetime: " Give a span, as 10m, or a time.", list[str]: " It may be repeated."}
_HINTS[Tags] = _HINTS[list[str]]


def with_submit_options(options: type, *, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command a flag for each submit option of a class in `model.options`. It takes them as `**given`."""

    def flag(name: str, option: Option) -> Parameter:
        help = option.help + _HINTS.get(option.type, "")
        spelt, kind = ("tag", list[str]) if option.type == Tags else (name.replace("_", "-"), option.type)
        info = typer.Option(option.flag or f"--{spelt}", help=help, **_PARSED.get(option.type, {}))
        return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, info])

    def decorate(command: Command) -> Command:
        own = [each for each in _parameters(command) if each.kind != each.VAR_KEYWORD]
        flags = [flag(name, option) for name, option in declared(options).items() if name not in without]
        return _taking(own + flags, command)

    return decorate


def _parameters(command: Callable[..., None]) -> list[Parameter]:
    return list(signature(command, eval_str=True).parameters.values())


def _taking(parameters: list[Parameter], command: Command) -> Command:
    """Typer makes a command's flags from its signature."""
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


ToolName = Annotated[str | None, typer.Option("--tool", help="Only this tool's jobs.")]
Tenant = Annotated[str | None, typer.Option(help="The tenant. Only an admin's key may name another tenant.")]
Tag = Annotated[
    list[str] | None, typer.Option(metavar="NAME:VALUE", help="Only jobs with this tag. It may be repeated.")
]
Since = Annotated[
    str | None, typer.Option(parser=_moment, metavar="TIME", help="From this time, or from this long ago, such as 2h.")
]
Until = Annotated[str | None, typer.Option(parser=_moment, metavar="TIME", help="Up to this long ago, or this time.")]

Where = dict[str, Any]
_FILTERS = {
    "state": Annotated[str | None, typer.Option(help="Only jobs in this state.")],
    "tool": ToolName,
    "tenant": Tenant,
    "batch": Annotated[str | None, typer.Option(help="Only this batch's jobs.")],
    "tag": Tag,
    "code": Annotated[str | None, typer.Option(help="Only jobs with this error code.")],
    "cause": Annotated[str | None, typer.Option(help="Only jobs with this cause, from `jobseal failures`.")],
    "since": Since,
    "until": Until,
}


def with_filters(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these filters of jobs as flags. It takes their values in its keyword-only parameter `where`."""
    flags = [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=_FILTERS[name]) for name in names]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**given: Any) -> None:
            where = {name: given.pop(name) for name in names}
            command(where=where, **given)

        return _taking(
            [each for own in _parameters(command) for each in (flags if own.name == "where" else [own])], run
        )

    return decorate
