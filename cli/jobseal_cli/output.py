"""Printing. Results go to standard output and everything else to standard error.

Text from jobs is always shown as text: it is never read as markup, and never reaches the terminal's controls.
"""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from jobseal.base import money
from jobseal.base.errors import JobsealError

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)
for _console in (out, err):
    if not _console.is_terminal:
        _console.width = 1000  # in a pipe or a log, a wrapped line is a broken line

_STYLES = {
    "succeeded": "green",
    "failed": "red",
    "needs_review": "yellow",
    "awaiting_approval": "yellow",
    "refused": "red",
    "denied": "red",
    "cancelled": "magenta",
}
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

Cell = str | Text


def text(value: object, style: str = "") -> Text:
    return Text(_CONTROLS.sub(lambda control: ascii(control[0])[1:-1], str(value)), style)


def line(value: object, style: str = "") -> Text:
    """`text` that stays on its line."""
    return text(str(value).replace("\n", "\\n"), style)


def facts(data: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in data.items() if value)


def amount(cost: float) -> str:
    whole, _, fraction = f"{round(Decimal(str(cost)), money.PLACES):,f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def several(count: int, noun: str, ending: str = "s") -> str:
    return f"{count:,} {noun}{'' if count == 1 else ending}"


def quoted(word: str) -> str:
    """For a command that the user may copy."""
    return shlex.quote(word)


def state(name: str) -> Text:
    return text(name, _STYLES.get(name, "cyan"))


def table(rows: Iterable[Iterable[Cell]], *headers: str, console: Console = out, whole: int = 1) -> None:
    """The first `whole` columns are never cut or wrapped. Without headers, the first holds labels."""
    grid = Table(*headers, box=None, show_header=bool(headers), pad_edge=False, header_style="bold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    for number, column in enumerate(grid.columns):
        column.no_wrap, column.overflow = number < whole, "fold"
        column.style = "dim" if number == 0 and not headers else ""
    for line in console.render_lines(grid, pad=False):
        row_text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        row_text.rstrip()
        console.print(row_text, soft_wrap=True)


def say(message: str, style: str = "") -> None:
    err.print(text(message, style), soft_wrap=True)


def complain(error: JobsealError) -> None:
    err.print(Text.assemble(("Error: ", "bold red"), text(error.message), (f" [{error.code}]", "dim")), soft_wrap=True)
    if error.next:
        say(error.next)


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def ago(moment: datetime) -> str:
    return f"{duration(max(0, (datetime.now(UTC) - moment).total_seconds()))} ago"
