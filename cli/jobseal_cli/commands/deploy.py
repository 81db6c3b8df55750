"""`jobseal deploy`."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from jobseal.base.errors import JobsealError
from jobseal_cli import exits, output
from jobseal_cli.commands.options import AppName, AsJson

if TYPE_CHECKING:
    from jobseal.deployment import Deployment
    from jobseal.services.deploys.check import Finding

cli = typer.Typer(name="deploy", help="Check new code before you deploy it.", no_args_is_help=True)

_ADVICE = "Give the tool a `@tool.migrate`, keep its old version registered, or let those jobs end first."


@cli.command()
def check(
    skip_outbox: Annotated[bool, typer.Option("--skip-outbox", help="Do not read the outbox's table.")] = False,
    app: AppName = None,
    as_json: AsJson = False,
) -> None:
    """List the unfinished jobs and the schedules that this code could not run.

    Exits 1 if there are any, or else 6 if the outbox could not be read.
    """
    from jobseal_cli import loading

    counts = Counter(runs=0, migrates=0)
    stranded = []
    with redirect_stdout(sys.stderr):
        deployment = loading.load(app).deployment
        rows = [] if skip_outbox else _outbox_rows(deployment)
        for finding in _findings(deployment, rows or []):
            if finding.verdict == "stranded":
                stranded.append(finding)
            else:
                counts[finding.verdict] += 1
    if as_json:
        listed = [{name: value for name, value in vars(each).items() if name != "verdict"} for each in stranded]
        print(json.dumps({**counts, "stranded": listed}, indent=2))
    else:
        if stranded:
            output.table([(f.id, f.tool, f.state, f.reason) for f in stranded], "id", "tool", "state", "why", whole=3)
        output.say(
            f"Of `{deployment.name}`'s unfinished jobs and schedules, {counts['runs']:,} run on this code, "
            f"{counts['migrates']:,} will be migrated, and {sum(f.kind != 'tool' for f in stranded):,} cannot run."
        )
        if any(finding.kind == "job" for finding in stranded):
            output.say(_ADVICE)
    raise typer.Exit(1 if stranded else exits.UNAVAILABLE if rows is None else 0)


def _outbox_rows(deployment: Deployment) -> list[Finding] | None:
    """None if the outbox cannot be read."""
    from jobseal.services.deploys.check import in_the_outbox

    try:
        return in_the_outbox(deployment.name, deployment.outbox, deployment.admission)
    except JobsealError as error:
        if error.code != "storage_unavailable":
            raise
        output.say(
            f"Jobs that wait in an outbox were not checked. {error.message} To leave them out, add --skip-outbox."
        )
        return None


def _findings(deployment: Deployment, rows: list[Finding]) -> Iterator[Finding]:
    """A row that has become a job meanwhile counts once."""
    from jobseal.services.deploys.check import findings

    waiting = {row.id: row for row in rows}
    for finding in findings(deployment.ledger, deployment.admission):
        waiting.pop(finding.id, None)
        yield finding
    yield from waiting.values()
