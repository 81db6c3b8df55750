"""Submitting and following jobs."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import jobseal
from jobseal.base.errors import JobsealError
from jobseal.model.options import SubmitOptions
from jobseal_cli import api, exits, output
from jobseal_cli.commands import bulk, options
from jobseal_cli.commands.options import AsJson, Confirm, JobId, Timeout, Wait

if TYPE_CHECKING:
    from jobseal import Job, JobInfo

Output = Annotated[Path | None, typer.Option("--output", "-o", file_okay=False, help="Save its files in this folder.")]


@options.with_submit_options(SubmitOptions, without=["mode"])
def submit(
    tool: Annotated[str, typer.Argument(help="NAME or NAME@VERSION.")],
    pairs: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME=VALUE", help="Arguments. A file is given by its path; NAME:=JSON gives JSON."),
    ] = None,
    input: Annotated[str | None, typer.Option("--input", "-i", help="The input as JSON, a JSON file, or -.")] = None,
    wait: Wait = False,
    patience: Timeout = None,
    folder: Output = None,
    confirm: Confirm = False,
    as_json: AsJson = False,
    **given: Any,
) -> None:
    """Submit a job, and print its id. For example: jobseal submit thumbnail image=cat.jpg size=128 --wait"""
    from jobseal_cli.arguments import Reader
    from jobseal_cli.commands.tools import describe

    client, tenant, dry_run = jobseal.Client(), given["tenant"], bool(given["dry_run"])
    info = describe(client, tool)
    if info.effect != "read" and not (confirm or dry_run) and sys.stdin.isatty():
        confirm = typer.confirm(f"`{info.name}` has the effect `{info.effect}`. Run it?", err=True)
    arguments = Reader(info.input_schema, lambda path: client.upload(path, tenant=tenant)).read(pairs or [], input)
    job = client.submit(tool, arguments, confirm=confirm, **given)
    report(
        job,
        info.name,
        wait=wait or dry_run or folder is not None or patience is not None,
        timeout=patience,
        folder=folder,
        as_json=as_json,
    )


def status(id: JobId, as_json: AsJson = False) -> None:
    """Show a job. The exit status reflects its outcome, and is 0 while it is unfinished."""
    from jobseal_cli import showing

    info = jobseal.Client().job(id).info()
    showing.job(info, as_json=as_json)
    raise typer.Exit(exits.for_state(info.state, 0))


def watch(id: JobId, timeout: Timeout = None, folder: Output = None, as_json: AsJson = False) -> None:
    """Show a job's progress until it settles. The exit status reflects its outcome."""
    job = jobseal.Client().job(id)
    report(job, job.info().tool, wait=True, timeout=timeout, folder=folder, as_json=as_json)


@options.with_filters("state", "tool", "tenant", "batch", "tag", "code", "cause", "since", "until")
def list_(
    *,
    where: options.Where,
    held: Annotated[bool, typer.Option("--held", help="Only jobs that wait to be released.")] = False,
    not_retried: Annotated[bool, typer.Option("--not-retried", help="Only jobs that have no retry.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="At most this many.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""
    from jobseal.base import limits
    from jobseal_cli import showing

    remote = api.remote()
    where |= {"held": held or None, "retried": False if not_retried else None}
    found: list[JobInfo] = []
    cursor = None
    while len(found) < limit:
        page = remote.page(cursor, limit=min(limit - len(found), limits.PAGE_ITEMS), **where).run()
        found += page.items
        if (cursor := page.next_cursor) is None:
            break
    if as_json:
        print(json.dumps({"items": [job.model_dump(mode="json") for job in found], "next_cursor": cursor}, indent=2))
    elif found:
        showing.jobs(found)
    else:
        output.say("No jobs.")


def events(id: JobId, as_json: AsJson = False) -> None:
    """Show what has happened to a job: its states, progress, log lines and files."""
    found = list(jobseal.Client().job(id).events())
    if as_json:
        print(json.dumps({"items": [event.model_dump(mode="json") for event in found]}, indent=2))
        return
    rows = []
    for event in found:
        rows.append((f"{event.at.astimezone():%Y-%m-%d %H:%M:%S}", output.state(event.type), output.facts(event.data)))
    output.table(rows, whole=2)


def download(
    id: JobId,
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME", help="Default: all its files.")] = None,
    inputs: Annotated[bool, typer.Option("--inputs", help="Save the files in its input instead.")] = False,
    folder: Output = None,
    as_json: AsJson = False,
) -> None:
    """Save a job's files, and print their paths."""
    job = jobseal.Client().job(id)
    if inputs:
        paths = _save_inputs(job.info(), names, folder or Path())
    else:
        paths = save(job, names or [artifact.name for artifact in job.info().artifacts], folder or Path())
    if not paths:
        output.say("The job's input has no files." if inputs else "The job has no files.")
    print(json.dumps([str(path) for path in paths]) if as_json else "\n".join(output.text(p).plain for p in paths))


@options.with_filters("state", "tool", "tenant", "batch", "tag", "since", "until")
def cancel(
    target: bulk.Target, wait: Wait = False, yes: bulk.Yes = False, *, where: options.Where, as_json: AsJson = False
) -> None:
    """Cancel a job. It is cancelled once its code has stopped; if it completes first, it keeps its result."""
    from jobseal.model.bulk import why_not_cancelled
    from jobseal_cli import showing

    if bulk.is_asked(target, where):
        if wait:
            raise JobsealError("invalid_request", "--wait belongs to one job, and not to `all`.")
        if not any(where.values()):
            raise JobsealError(
                "invalid_request", "Say which jobs to cancel.", "Give a filter, such as --tag or --tool."
            )
        unfinished = (job for job in bulk.matching(where) if not job.finished_at)
        ids = bulk.confirmed("Cancel", unfinished, yes, "What is done stays done.")
        bulk.report("Cancelled", bulk.in_pieces(ids, api.management().cancel_jobs), as_json)
        return
    job = jobseal.Client().job(target)
    before, info = job.info(), job.cancel()
    if already := why_not_cancelled(before, info):
        output.say(already, "yellow")
    showing.job(showing.follow({info.tool: job})[0] if wait else info, as_json=as_json)


def steer(
    id: JobId,
    message: Annotated[str, typer.Argument(help="The message for the agent.")],
    idempotency_key: Annotated[str | None, typer.Option(help="With the same key, a repeat sends nothing more.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send a message to a running agent. Calls that it had planned but not started are dropped."""
    from jobseal_cli import showing

    showing.job(jobseal.Client().job(id).steer(message, idempotency_key=idempotency_key), as_json=as_json)


def report(
    job: Job[Any], label: str, *, wait: bool, as_json: bool, timeout: float | None = None, folder: Path | None = None
) -> None:
    """Print a new job's id, or follow it to its end."""
    from jobseal_cli import showing

    if not wait:
        info = job.info()
        print(info.model_dump_json(indent=2) if as_json else job.id)
        if not as_json and info.state == "awaiting_approval" and info.preflight:
            output.say(f"{info.preflight.reason} {info.preflight.next}", "yellow")
        return
    try:
        (info,) = showing.follow({label: job}, timeout)
    except KeyboardInterrupt:
        output.say(f"The job goes on. `jobseal watch {job.id}` follows it, and `jobseal cancel {job.id}` stops it.")
        raise typer.Exit(130) from None
    showing.job(info, as_json=as_json)
    if folder is not None and info.settled:
        for path in save(job, [artifact.name for artifact in info.artifacts], folder):
            output.say(f"Saved {path}")
    raise typer.Exit(exits.for_state(info.state, exits.STILL_GOING))


def save(job: Job[Any], names: list[str], folder: Path) -> list[Path]:
    with _saving_in(folder, job.id):
        return [job.download(name, folder) for name in names]


def _save_inputs(job: JobInfo, names: list[str] | None, folder: Path) -> list[Path]:
    from jobseal.model.artifact import named_in, target

    files, remote = (
        [file for file in dict.fromkeys(named_in(job.input)) if not names or file.name in names],
        api.remote(),
    )
    if missing := set(names or ()) - {file.name for file in files}:
        raise JobsealError("artifact_not_found", f"The job's input has no file `{min(missing)}`.")
    with _saving_in(folder, job.id):
        return [remote.download_input(job.id, file, target(folder, file.name, file.sha256)).run() for file in files]


@contextmanager
def _saving_in(folder: Path, id: str) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        message = f"The files cannot be saved in `{folder}`: {error.strerror}."
        raise JobsealError("invalid_request", message, f"Try `jobseal download {id} -o FOLDER`.") from None
