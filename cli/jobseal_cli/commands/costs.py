"""What jobs have cost."""

from typing import Annotated

import typer

from jobseal_cli import api, output
from jobseal_cli.commands import options
from jobseal_cli.commands.options import AsJson


@options.with_filters("state", "tool", "tenant", "batch", "tag", "since", "until")
def costs(
    by: Annotated[
        str, typer.Option(help="tool, tenant, day (in UTC), tag, or tag:NAME for one tag's values.")
    ] = "tool",
    *,
    where: options.Where,
    as_json: AsJson = False,
) -> None:
    """Add up the costs of the jobs that are kept. For example: jobseal costs --by tag:customer --since 30d"""
    found = api.management().costs(where | {"by": by}).run()
    if as_json:
        print(found.model_dump_json(indent=2))
    elif not found.items:
        output.say("No matching job has reported a cost.")
    else:
        rows = [(each.group or "(no tag)", each.jobs, each.cost) for each in found.items]
        rows.append(("total", found.jobs, found.total))
        cells = [(output.line(group), f"{jobs:,}", output.amount(cost)) for group, jobs, cost in rows]
        output.table(cells, by.rpartition(":")[2].upper(), "JOBS", "COST", whole=3)
        if found.saved:
            output.say(f"The cache saved {output.amount(found.saved)} on {found.cached:,} of these jobs.")
        if found.groups > len(found.items):
            output.say(f"These are {len(found.items):,} of {found.groups:,} groups. The total covers all.", "yellow")
