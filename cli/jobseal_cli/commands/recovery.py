"""Seeing why jobs failed, and retrying or resolving them, singly or in bulk."""

from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

import jobseal
from jobseal.base import canonical
from jobseal.base.errors import JobsealError
from jobseal_cli import api, output
from jobseal_cli.commands import bulk, options
from jobseal_cli.commands.bulk import Target, Yes
from jobseal_cli.commands.jobs import report
from jobseal_cli.commands.options import AsJson, Confirm, Wait

if TYPE_CHECKING:
    from jobseal.model.failure_groups import FailureGroup

_MESSAGES = 3  # that are shown for a group of failures


class Outcome(StrEnum):
    succeeded = "succeeded"
    failed = "failed"
    rerun = "rerun"
    attach = "attach"


@options.with_filters("tool", "tenant", "batch", "tag", "code", "since", "until")
def failures(*, where: options.Where, as_json: AsJson = False) -> None:
    """Group the jobs that failed or need review by their cause."""
    found = api.management().failures(where).run()
    if as_json:
        print(found.model_dump_json(indent=2))
    elif found.items:
        rows = [(str(g.count), g.cause, g.tool, output.state(g.state), _said(g)) for g in found.items]
        output.table(rows, "JOBS", "CAUSE", "TOOL", "STATE", "ERROR", whole=4)
        output.say("\n`list --not-retried`, `retry all` and `resolve all` take --cause.", "dim")
    else:
        output.say("No failures.")
    if not found.complete:
        output.say("Only the newest jobs were counted. Narrow the filter to count the rest.", "yellow")


def _said(group: FailureGroup) -> str:
    if group.distinct_messages == 1:
        return f"{group.message[:200]} [{group.code}]"
    lines = [f"{each.count} x {each.message[:200]} [{group.code}]" for each in group.messages[:_MESSAGES]]
    more = group.distinct_messages - len(lines)
    return "\n".join([*lines, f"and {more:,} more"] if more else lines)


@options.with_filters("tool", "tenant", "batch", "tag", "code", "cause", "since", "until")
def retry(
    target: Target,
    confirm: Confirm = False,
    fresh: options.Fresh = False,
    from_step: Annotated[str | None, typer.Option(help="Redo this step or child, and all that came after it.")] = None,
    input: Annotated[
        str | None, typer.Option("--input", "-i", help="The arguments to change, as JSON, a JSON file, or -.")
    ] = None,
    wait: Wait = False,
    yes: Yes = False,
    state: Annotated[str | None, typer.Option(help="With `all`: failed (the default), cancelled or queued.")] = None,
    *,
    where: options.Where,
    as_json: AsJson = False,
) -> None:
    """Run a failed or cancelled job again as a new job, or re-prepare one that no worker can run.

    The new job keeps the steps and children that succeeded.
    """
    from jobseal_cli.arguments import Reader
    from jobseal_cli.commands.tools import describe

    where["state"] = state
    if bulk.is_asked(target, where):
        if from_step is not None or input is not None:
            raise JobsealError("invalid_request", "--from-step and --input belong to one job, and not to `all`.")
        jobs = bulk.matching(where | {"state": state or "failed"})
        bulk.report("Retried", bulk.retry(jobs, yes, confirm=confirm, fresh=fresh), as_json)
    else:
        client = jobseal.Client()
        old, changes = client.job(target), None
        info = old.info()
        if input is not None:
            changes = Reader(describe(client, info.alias or info.tool).input_schema, client.upload).read([], input)
        if earlier := info.retried_as:
            output.say(f"It was retried before, as {earlier}, so nothing new runs. To try again, retry that job.")
        job = old.retry(confirm=confirm, fresh=fresh, from_step=from_step, input=changes)
        report(job, job.info().tool, wait=wait, as_json=as_json)


@options.with_filters("tool", "tenant", "batch", "tag", "code", "cause", "since", "until")
def resolve(
    target: Target,
    outcome: Annotated[Outcome, typer.Argument(help="`attach` goes on polling a generation at its provider.")],
    result: Annotated[
        str | None, typer.Option(help="With `succeeded`: the job's or the step's result, as JSON or plain text.")
    ] = None,
    ref: Annotated[str | None, typer.Option(help="With `attach`: the reference. JSON if it opens with { or [.")] = None,
    attempt: Annotated[int | None, typer.Option(help="The attempt that you reviewed. Default: the latest.")] = None,
    yes: Yes = False,
    *,
    where: options.Where,
    as_json: AsJson = False,
) -> None:
    """Settle a job that needs review, once you know what happened.

    If a workflow's step is under review, this settles that step, and the workflow goes on.
    """
    from jobseal_cli import arguments, showing

    if bulk.is_asked(target, where):
        if ref is not None or attempt is not None:
            raise JobsealError("invalid_request", "--ref and --attempt belong to one job, and not to `all`.")
        value = None if result is None else arguments.result(result, {})
        caution = "A rerun may repeat those." if outcome is Outcome.rerun else ""
        attempts = bulk.confirmed("Resolve", bulk.matching(where | {"state": "needs_review"}), yes, caution)
        send = api.management().resolve_jobs
        outcomes = bulk.in_pieces(attempts.items(), lambda piece: send(dict(piece), outcome.value, value))
        bulk.report("Resolved", outcomes, as_json)
        return
    job = jobseal.Client().job(target)
    reference = canonical.parse(ref) if ref and ref[0] in "{[" else ref
    seen = job.info()
    value = None if result is None else arguments.result(result, api.remote().result_schema(seen.id).run())
    resolved = job.resolve(
        outcome.value, attempt=seen.attempt if attempt is None else attempt, result=value, ref=reference
    )
    if seen.step:
        output.say(f"The step `{seen.step}` is settled as `{outcome.value}`, and the workflow goes on from there.")
    showing.job(resolved, as_json=as_json)
