"""Erasing the data of jobs."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

import jobseal
from jobseal.base.errors import JobsealError
from jobseal_cli import api, exits, output
from jobseal_cli.commands import options
from jobseal_cli.commands.options import AsJson

if TYPE_CHECKING:
    from jobseal.model.erasure import Erasure


def erase(
    id: Annotated[str | None, typer.Argument(metavar="JOB", help="The job's id.")] = None,
    tag: options.Tag = None,
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's jobs. Without --tag, all that it has.")] = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel unfinished jobs, and then erase them.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would be erased.")] = False,
    confirm: Annotated[bool, typer.Option("--confirm", "--yes", "-y", help="Erase without asking.")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase the data of jobs for good, with their children and retries. A stub of each stays. It needs an admin's key.

    If it is interrupted, run it again.
    """
    if bool(id) == bool(tag or tenant):
        raise JobsealError("invalid_request", "Say what to erase.", "Give a job's id, or else --tag or --tenant.")

    selection = {"tag": tag, "tenant": tenant, "cancel": cancel}
    if id:
        done = jobseal.Client().job(id).erase(cancel=cancel, dry_run=dry_run)
    elif dry_run or confirm:
        done = _total(_pieces(selection | {"dry_run": dry_run}))
    else:
        done = _after_asking(selection)
    print(done.model_dump_json(indent=2, exclude={"shown"})) if as_json else _show(done)
    if done.refused:
        raise typer.Exit(exits.REFUSED)


def _after_asking(selection: dict[str, Any]) -> Erasure:
    """It erases only what the question counted, however long the answer takes."""
    if not sys.stdin.isatty():
        raise JobsealError("confirmation_required", "An erasure cannot be undone. --dry-run shows what it covers.")
    planned = _pieces(selection | {"dry_run": True})
    typer.confirm(f"Erase {_jobs(plan := _total(planned))} for good?", abort=True, err=True)
    management, cursor, pieces = api.management(), None, []
    for piece in planned:
        pieces.append(management.erase_jobs(selection | {"only": piece.model_dump()["shown"]}, cursor).run())
        cursor = piece.next_cursor
    done = _total(pieces)
    done.refused += plan.refused
    return done


def _pieces(selection: dict[str, Any]) -> list[Erasure]:
    management = api.management()
    pieces = [management.erase_jobs(selection, None).run()]
    while cursor := pieces[-1].next_cursor:
        pieces.append(management.erase_jobs(selection, cursor).run())
    return pieces


def _total(pieces: list[Erasure]) -> Erasure:
    total = pieces[0].model_copy(update={"next_cursor": None})
    for piece in pieces[1:]:
        total.add(piece)
    return total


def _show(done: Erasure) -> None:
    cancelled, erased = ("Would cancel", "Would erase") if done.dry_run else ("Cancelled", "Erased")
    lines = [f"{cancelled} {done.cancelled:,} first."] if done.cancelled else []
    lines.append(
        f"{erased} {_jobs(done)}" + (f" and {output.several(done.batches, 'batch', 'es')}." if done.batches else ".")
    )
    if done.files:
        lines.append(f"Deleted {output.several(done.files, 'file')}.")
    if done.shared_files:
        lines.append(f"Kept {output.several(done.shared_files, 'file')} that something else refers to.")
    if done.refused:
        lines.append(f"Refused {len(done.refused):,}:")
    output.out.print(output.text(" ".join(lines)))
    output.table((each.id, each.message) for each in done.refused[:20])


def _jobs(done: Erasure) -> str:
    tools = ", ".join(f"{count:,} of {tool}" for tool, count in sorted(done.tools.items()))
    return output.several(done.jobs, "job") + (f" ({tools})" if tools else "")
