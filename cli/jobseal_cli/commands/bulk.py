"""What the commands that take `all` share. They list the jobs first, and then act on exactly those."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from jobseal.base import limits, pieces
from jobseal.base.errors import JobsealError
from jobseal_cli import api, exits, output
from jobseal_cli.commands.options import Where

if TYPE_CHECKING:
    from jobseal.base.action import Action
    from jobseal.model.bulk import BulkOutcome
    from jobseal.model.jobs import JobInfo

T = TypeVar("T")

Target = Annotated[str, typer.Argument(metavar="JOB", help="A job's id, or `all` for every job that matches.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


def is_asked(target: str, where: Where) -> bool:
    if target != "all" and any(where.values()):
        raise JobsealError("invalid_request", "Filters go with `all`, and not with one job's id.")
    return target == "all"


def matching(where: Where) -> Iterator[JobInfo]:
    from jobseal.services import paging

    remote = api.remote()
    return paging.every(lambda cursor: remote.page(cursor, limit=limits.PAGE_ITEMS, **where))


def confirmed(verb: str, jobs: Iterable[JobInfo], yes: bool, caution: str = "") -> dict[str, int]:
    """Say what the jobs are, and at a terminal ask whether to go on. Returns their ids, each with its attempt.

    `caution` is about those of them that may have had side effects.
    """
    attempts, kinds, with_effects = dict[str, int](), Counter[str](), 0
    for job in jobs:
        if not (job.retried_as or job.erased_at):
            attempts[job.id] = job.attempt
            kinds[f"`{job.alias or job.tool}` in the tenant {job.tenant}"] += 1
            with_effects += _may_have_acted(job)
    if attempts:
        output.table(((f"{count:,}", kind) for kind, count in kinds.most_common()), console=output.err)
        said = f"{with_effects:,} of {len(attempts):,} may have had side effects."
        output.say(f"{said} {caution}".strip() if with_effects else said, "yellow" if with_effects else "dim")
        if not yes and sys.stdin.isatty():
            these = f"these {len(attempts):,} jobs" if len(attempts) > 1 else "this job"
            typer.confirm(f"{verb} {these}?", abort=True, err=True)
    return attempts


def _may_have_acted(job: JobInfo) -> bool:
    if job.settled and job.error:
        return job.error.effects != "none"
    return job.effect != "read" and job.started_at is not None and not job.dry_run


def retry(jobs: Iterable[JobInfo], yes: bool, *, confirm: bool, fresh: bool) -> Iterator[BulkOutcome]:
    caution = "A retry may repeat those." if confirm else "Without --confirm, a retry that could repeat one is refused."
    ids, management = confirmed("Retry", jobs, yes, caution), api.management()
    return in_pieces(ids, lambda piece: management.retry_jobs(piece, confirm=confirm, fresh=fresh))


def in_pieces(jobs: Iterable[T], request: Callable[[list[T]], Action[BulkOutcome]]) -> Iterator[BulkOutcome]:
    for piece in pieces.in_pieces(list(jobs), limits.BULK_JOBS):
        yield request(piece).run()


def report(done: str, outcomes: Iterable[BulkOutcome], as_json: bool, *, aside: bool = False) -> None:
    """Print the totals. With `aside` they go to standard error, which leaves standard output for later results."""
    from jobseal.model.bulk import BulkOutcome

    total, count, stopping = BulkOutcome(items=[], refused=[], next_cursor=None), 0, 0
    for outcome in outcomes:
        count += len(outcome.items)
        stopping += sum(done == "Cancelled" and job.state != "cancelled" for job in outcome.items)
        total.items += outcome.items if as_json else []
        total.unchanged += outcome.unchanged
        total.refused += outcome.refused
    if as_json and not aside:
        print(total.model_dump_json(indent=2))
    else:
        console = output.err if aside else output.out
        told = f", told {stopping} to stop" if stopping else ""
        console.print(f"{done} {count - stopping}{told}, refused {len(total.refused)}.")
        for message, times in Counter(job.message for job in total.unchanged).most_common():
            console.print(f"{message.removesuffix('.')}: {times}.")
        output.table(((r.id, f"{r.message} [{r.code}]") for r in total.refused[:20]), console=console)
        if any(refusal.code == "confirmation_required" for refusal in total.refused):
            output.say("Check what those did. To run them again all the same, add --confirm.", "yellow")
    if total.refused:
        raise typer.Exit(exits.REFUSED)
