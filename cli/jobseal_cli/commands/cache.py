"""The result cache."""

import json
from typing import Annotated

import typer

from jobseal.base.errors import JobsealError
from jobseal_cli import api, output
from jobseal_cli.commands.options import AsJson

cli = typer.Typer(name="cache", help="Remove cached results.", no_args_is_help=True)


@cli.command()
def clear(
    tool: Annotated[str | None, typer.Option(help="Only the results that this tool made.")] = None,
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's results.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Those of every tool and tenant.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove cached results, so that their calls run and are paid for again. It needs an admin's key."""
    if everything == bool(tool or tenant):
        raise JobsealError("invalid_request", "Say which results to remove.", "Give --tool or --tenant, or else --all.")
    cleared = api.management().clear_cache(tenant, tool).run()
    removed = output.several(cleared["removed"], "cached result")
    print(json.dumps(cleared)) if as_json else output.say(f"Removed {removed}.")
