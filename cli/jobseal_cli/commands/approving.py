"""Approvals and holds."""

from __future__ import annotations

import itertools
import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

import jobseal
from jobseal.base import environment, local
from jobseal.base.errors import JobsealError
from jobseal_cli import api, output
from jobseal_cli.commands import bulk, options
from jobseal_cli.commands.bulk import Target, Yes
from jobseal_cli.commands.options import AsJson

if TYPE_CHECKING:
    from jobseal import Client, JobInfo

Note = Annotated[str | None, typer.Option(help="Your reason. The submitter sees it, and the history keeps it.")]
Seen = Annotated[str | None, typer.Option("--fingerprint", help="Refuse unless the job has this fingerprint.")]


@options.with_filters("tool", "tenant", "batch")
def approvals(
    *,
    where: options.Where,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="At most this many.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Show the jobs that await approval, each with exactly what would run."""
    from jobseal_cli import showing

    found = list(itertools.islice(_awaiting(jobseal.Client(), where), limit))
    if as_json:
        print(json.dumps({"items": [job.model_dump(mode="json") for job in found]}, indent=2))
        return
    for job in found:
        showing.request(job)
        output.out.print()
    output.say(
        "Decide with `jobseal approve JOB` or `jobseal deny JOB`." if found else "Nothing awaits approval.", "dim"
    )


@options.with_filters("tool", "tenant", "batch")
def approve(
    target: Target,
    note: Note = None,
    fingerprint: Seen = None,
    yes: Yes = False,
    *,
    where: options.Where,
    as_json: AsJson = False,
) -> None:
    """Show a job that awaits approval, and let exactly that run."""
    _decide(True, target, where, note, fingerprint, yes, as_json)


@options.with_filters("tool", "tenant", "batch")
def deny(
    target: Target,
    note: Note = None,
    fingerprint: Seen = None,
    yes: Yes = False,
    *,
    where: options.Where,
    as_json: AsJson = False,
) -> None:
    """Refuse a job that awaits approval."""
    _decide(False, target, where, note, fingerprint, yes, as_json)


@options.with_filters("tool", "tenant", "batch")
def release(target: Target, yes: Yes = False, *, where: options.Where, as_json: AsJson = False) -> None:
    """Release held jobs, so that they can start."""
    from jobseal_cli import showing

    if bulk.is_asked(target, where):
        ids = bulk.confirmed("Release", bulk.matching(where | {"held": True}), yes)
        bulk.report("Released", bulk.in_pieces(ids, api.management().release_jobs), as_json)
        return
    job = jobseal.Client().job(target)
    was_held = job.info().waiting == "held"
    showing.job(job.release(), as_json=as_json)
    if not was_held:
        output.say("Already released.", "yellow")


def _decide(
    approve: bool, target: str, where: options.Where, note: str | None, seen: str | None, yes: bool, as_json: bool
) -> None:
    from jobseal_cli import showing

    client, verb = _approver(), "Approve" if approve else "Deny"
    many = bulk.is_asked(target, where)
    jobs = list(_awaiting(client, where)) if many else [client.job(target).info()]
    if seen and not all(job.fingerprint == seen for job in jobs):
        raise JobsealError("approval_mismatch", f"The job's fingerprint is not {seen[:100]}.")
    asking = jobs and not yes and (many or sys.stdin.isatty())
    for job in jobs if asking or not (many or as_json) else []:
        if job.state == "awaiting_approval":
            showing.request(job, console=output.err)
            output.err.print()
    if asking:
        typer.confirm(f"{verb} {f'all {len(jobs):,} jobs' if many else 'it'}?", abort=True, err=True)
    if many:
        outcomes = bulk.in_pieces(jobs, lambda piece: api.remote(client).decide_many(piece, approve, note))
        bulk.report("Approved" if approve else "Denied", outcomes, as_json)
        return
    handle = client.job(target)
    decided = (handle.approve if approve else handle.deny)(jobs[0], note=note)
    if as_json:
        showing.job(decided, as_json=True)
    else:
        output.out.print(f"{'Approved' if approve else 'Denied'} {decided.id}. It is {decided.state}.")


def _awaiting(client: Client, where: options.Where) -> Iterator[JobInfo]:
    return client.jobs(state="awaiting_approval", **where)


def _approver() -> Client:
    """`jobseal dev` makes a second key for deciding, since its first is the one that submits."""
    given = environment.get("key") or environment.get("url")
    return jobseal.Client(key=None if given else local.read().get("approver_key"))
