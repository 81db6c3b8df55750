"""`jobseal doctor`."""

import json

import typer
from rich.text import Text

from jobseal_cli import output
from jobseal_cli.commands.options import AppName, AsJson

_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


def doctor(app: AppName = None, as_json: AsJson = False) -> None:
    """Check the app, its settings, Redis, the artifact store and the fleet. Exits 1 if it finds a problem."""
    from jobseal_cli import checks

    findings = list(checks.examine(app))
    if as_json:
        print(json.dumps([vars(finding) for finding in findings], indent=2))
    else:
        output.table(
            [(f.subject, Text(f.status, _STYLES[f.status]), f"{f.message} {f.next}") for f in findings], whole=2
        )
    raise typer.Exit(int(any(finding.status == "problem" for finding in findings)))
