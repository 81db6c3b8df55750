"""What `--help` shows."""

import pytest
from rich.text import Text
from typer.testing import CliRunner

from jobseal_cli.main import cli


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("submit", " [NAME=VALUE]..."),
        ("batch submit", " [NAME=VALUE]..."),
        ("schedules set", " [NAME=VALUE]..."),
        ("download", " [NAME]..."),
        ("erase", " [JOB]"),
        ("dev", " [APP]"),
    ],
)
def test_the_usage_line_brackets_an_optional_argument_once(command, ending):
    shown = CliRunner().invoke(cli, [*command.split(), "--help"], env={"COLUMNS": "200"}).output
    (usage,) = (line.strip() for line in Text.from_ansi(shown).plain.splitlines() if "Usage:" in line)
    assert usage.endswith(ending)
