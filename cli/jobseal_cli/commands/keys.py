"""API keys. These commands hold the secret and speak to Redis, so they work before any key exists."""

import json
import sys
from contextlib import redirect_stdout
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from jobseal_cli import output
from jobseal_cli.commands.options import AppName, AsJson

if TYPE_CHECKING:
    from jobseal.deployment import Deployment

cli = typer.Typer(name="keys", help="Create, list and revoke API keys.", no_args_is_help=True)


class Role(StrEnum):
    viewer = "viewer"
    submitter = "submitter"
    approver = "approver"
    admin = "admin"


@cli.command()
def create(
    name: str,
    role: Annotated[Role, typer.Option(help="What the key may do.")] = Role.submitter,
    tenant: Annotated[str, typer.Option(help="Whose jobs it makes and sees.")] = "default",
    app: AppName = None,
) -> None:
    """Make a key and print it. It cannot be shown again."""
    from jobseal import access

    deployment = _deployment(app)
    print(deployment.ledger.run(access.create(deployment.sealer, name, role.value, tenant)))


@cli.command("list")
def list_(app: AppName = None, as_json: AsJson = False) -> None:
    """List the keys."""
    from jobseal import access

    deployment = _deployment(app)
    keys = deployment.ledger.run(access.every_key(deployment.sealer))
    if as_json:
        print(json.dumps([key.model_dump(mode="json", exclude={"hash"}) for key in keys], indent=2))
    else:
        rows = [(key.id, key.name, key.role, key.tenant, output.ago(key.created_at)) for key in keys]
        output.table(rows, "ID", "NAME", "ROLE", "TENANT", "CREATED")


@cli.command()
def revoke(key: Annotated[str, typer.Argument(help="Its name or id.")], app: AppName = None) -> None:
    """Revoke a key, at once."""
    from jobseal import access

    deployment = _deployment(app)
    revoked = deployment.ledger.run(access.revoke(deployment.sealer, key))
    output.say(f"Revoked {revoked.name} ({revoked.id}).")


@cli.command()
def reseal(app: AppName = None) -> None:
    """Seal every key with the current secret, so that they outlast JOBSEAL_OLD_SECRETS."""
    from jobseal import access

    deployment = _deployment(app)
    output.say(f"Resealed {deployment.ledger.run(access.reseal(deployment.sealer))} keys.")


def _deployment(app: str | None) -> "Deployment":
    from jobseal_cli import loading

    with redirect_stdout(sys.stderr):  # whatever the app prints on import is no part of a key
        return loading.load(app)._deployment
