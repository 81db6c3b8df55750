"""Providers' health."""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer

import jobseal
from jobseal_cli import api, output
from jobseal_cli.commands.jobs import report
from jobseal_cli.commands.options import AsJson

if TYPE_CHECKING:
    from pydantic import BaseModel

    from jobseal.model.providers import ProviderInfo

cli = typer.Typer(name="providers", help="See, pause and repair outside providers.", no_args_is_help=True)


@cli.command("list")
def list_(as_json: AsJson = False) -> None:
    """Show each provider's state and how many jobs it has."""
    page = api.remote().providers().run()
    _show(page.items, page if as_json else None)


@cli.command()
def pause(name: str, as_json: AsJson = False) -> None:
    """Stop starting a provider's jobs. Jobs that were already sent to the provider are still polled."""
    info = api.remote().steer_provider(name, "pause").run()
    _show([info], info if as_json else None)


@cli.command()
def resume(name: str, as_json: AsJson = False) -> None:
    """Resume a paused provider."""
    info = api.remote().steer_provider(name, "resume").run()
    _show([info], info if as_json else None)


@cli.command()
def repair(name: str, as_json: AsJson = False) -> None:
    """Resume a provider's jobs after it refused a credential. Its repair hook, if it has one, runs first."""
    client = jobseal.Client()
    done = api.remote(client).repair_provider(name).run()
    if done.job:
        report(client.job(done.job), f"repair {name}", wait=True, as_json=as_json)
    _show([done.provider], done if as_json else None)


def _show(infos: list[ProviderInfo], as_json: BaseModel | None) -> None:
    if as_json:
        print(as_json.model_dump_json(indent=2))
        return
    rows = []
    for info in infos:
        state = output.text(info.state + ", paused" * info.paused, "green" if info.state == "ready" else "yellow")
        flight = f"{info.in_flight}" + (f" of {info.max_in_flight}" if info.max_in_flight else "")
        since = f"since {output.ago(info.since)}: {info.message or ''}" if info.since else ""
        rows.append((info.name, state, flight, f"{info.rate:g}/s" if info.rate else "", since))
    output.table(rows, "PROVIDER", "STATE", "IN FLIGHT", "RATE", "", whole=4)
    for info in infos:
        if info.state == "auth_required":
            output.say(f"Mend the credential, then run `jobseal providers repair {info.name}`.", "yellow")
