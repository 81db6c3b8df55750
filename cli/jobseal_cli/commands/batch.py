"""Batches: a file in, results out."""

from __future__ import annotations

import heapq
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import jobseal
from jobseal.base import optional
from jobseal.base.errors import JobsealError
from jobseal.model.options import BatchableOptions, Options
from jobseal_cli import api, exits, output
from jobseal_cli.commands import bulk, options
from jobseal_cli.commands.options import AsJson, Confirm, Timeout

if TYPE_CHECKING:
    from jobseal import Batch, JobInfo
    from jobseal.model.batches import Plan

cli = typer.Typer(name="batch", help="Run a tool on every row of a file.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="BATCH", help="The name or id.")]
Wait = Annotated[
    bool, typer.Option("--wait", "-w", help="Show progress until it settles. The exit status is its outcome.")
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", dir_okay=False, help="Wait, then save the results: .csv, .xlsx, .jsonl and so on."),
]
AllowChanged = Annotated[
    bool, typer.Option("--allow-changed", help="Go on even if the tool's code has changed since the batch began.")
]
_READING = "How the file is read"


class Mark(StrEnum):
    point = "point"
    comma = "comma"


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


@cli.command()
@options.with_submit_options(BatchableOptions)
def submit(
    tool: Annotated[str, typer.Argument(help="NAME or NAME@VERSION.")],
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="CSV, TSV, JSON Lines, JSON, xlsx or Parquet.")
    ],
    pairs: Annotated[
        list[str] | None, typer.Argument(metavar="NAME=VALUE", help="Arguments that are the same for every row.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The batch's name. Reuse it to resume. Default: TOOL-FILE.")] = None,
    wait: Wait = False,
    results: Output = None,
    patience: Timeout = None,
    confirm: Confirm = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check the rows and total their estimates.")] = False,
    skip_invalid: Annotated[bool, typer.Option("--skip-invalid", help="Go on without the invalid rows.")] = False,
    budget: Annotated[
        float | None, typer.Option(min=0, help="Start no row that could take the cost above this.")
    ] = None,
    first: Annotated[
        int | None, typer.Option(min=1, help="Run only this many rows until `jobseal batch proceed`.")
    ] = None,
    allow_changed: AllowChanged = False,
    reuse_name: Annotated[
        bool, typer.Option("--reuse-name", help="Take the name of a batch that has been removed, and run every row.")
    ] = False,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PARAMETER=HEADER", help="Read that parameter from that column.", rich_help_panel=_READING
        ),
    ] = None,
    decimal: Annotated[
        Mark | None,
        typer.Option(help="The decimal mark, for ambiguous numbers such as 1,234.", rich_help_panel=_READING),
    ] = None,
    dates: Annotated[
        DateOrder | None,
        typer.Option(help="The date order, for ambiguous dates such as 03/04/2026.", rich_help_panel=_READING),
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(help="The text encoding, such as cp1251.", rich_help_panel=_READING)
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="Which sheet of a workbook.", rich_help_panel=_READING)] = None,
    as_json: AsJson = False,
    **given: Any,
) -> None:
    """Check every row, then submit one job for each. Run it again to resume: no row is submitted twice."""
    from jobseal.client.batches import RemoteBatchTarget
    from jobseal.model.batches import BatchOptions
    from jobseal.model.jobs import checked
    from jobseal.services.batches.submitting import Submission
    from jobseal.storage.tables.options import Reading
    from jobseal.storage.tables.table import Table
    from jobseal_cli import batch_progress
    from jobseal_cli.arguments import Reader

    _check_output(results, file)
    client, tenant = jobseal.Client(), given["tenant"]
    info = api.remote(client).tool(tool).run()
    if info.effect != "read" and not (confirm or dry_run):
        if not sys.stdin.isatty():
            raise JobsealError("confirmation_required", f"`{info.name}` has the effect `{info.effect}`.")
        confirm = typer.confirm(
            f"`{info.name}` has the effect `{info.effect}`. Run it on every row?", abort=True, err=True
        )
    given |= {"tool": tool, "name": name or _default_name(info.name, file), "budget": budget}
    given["tags"] = Options().changed(tags=given["tags"]).given.get("tags")
    given |= {"first": first, "allow_changed": allow_changed or None, "reuse_name": reuse_name or None}
    batch_options = checked(
        BatchOptions, "Bad options", **{field: value for field, value in given.items() if value is not None}
    )
    columns = dict(each.partition("=")[::2] for each in column or [])
    if not all(columns.values()):
        raise JobsealError("invalid_request", "--column takes PARAMETER=HEADER, as in --column text=Review.")
    reading = checked(
        Reading, "Bad options", columns=columns, decimal=decimal, dates=dates, encoding=encoding, sheet=sheet
    )

    def upload(path: Path) -> jobseal.Artifact:
        return client.upload(path, tenant=tenant)

    with batch_progress.submitting_bar() as progress:
        table = Table(
            file, info.input_schema, reading, Reader(info.input_schema, upload).read(pairs or [], None), upload
        )
        if table.warning:
            output.say(table.warning, "yellow")
        submission = Submission(RemoteBatchTarget(api.remote(client), tool, tenant, confirm), table, progress)
        try:
            made = None if dry_run else submission.submit(batch_options, skip_invalid=skip_invalid)
        except JobsealError as error:
            if error.code == "invalid_rows" and submission.plan.invalid and not as_json:
                _list_problems(submission.plan)
                error.message = error.message.partition(". ")[0] + "."
            raise
        plan = submission.check() if dry_run else submission.plan
    _list_problems(plan)
    if budget is not None and plan.rows and plan.estimate is None:
        output.say(f"`{info.name}` has no `cost=`, so its first row runs alone, to show what a row costs.", "yellow")
    if made is None:
        print(plan.model_dump_json(indent=2)) if as_json else batch_progress.show_plan(plan, budget)
        refused = (plan.invalid and not skip_invalid) or not plan.preflight or plan.preflight.decision == "blocked"
        raise typer.Exit(exits.REFUSED if refused else 0)
    if made.loaded:
        output.say(f"Resumed {made.name}: {made.loaded:,} of its {made.total:,} rows were submitted before.")
    _finish(client.batch(made.id), wait or patience is not None, patience, results, as_json)


@cli.command()
def status(name: Name, tenant: options.Tenant = None, as_json: AsJson = False) -> None:
    """Show a batch. The exit status reflects its outcome, and is 0 while it is unfinished."""
    from jobseal_cli import batch_progress

    info = _batch(name, tenant).info()
    batch_progress.show(info, as_json=as_json)
    raise typer.Exit(exits.for_state(info.state, 0))


@cli.command()
def watch(
    name: Name, results: Output = None, timeout: Timeout = None, tenant: options.Tenant = None, as_json: AsJson = False
) -> None:
    """Show a batch's progress until it settles. The exit status reflects its outcome."""
    _check_output(results)
    _finish(_batch(name, tenant), True, timeout, results, as_json)


@cli.command("list")
def list_(
    tenant: options.Tenant = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=100, help="At most this many.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List batches, newest first."""
    from jobseal.client.batches import RemoteBatches
    from jobseal_cli import batch_progress

    page = RemoteBatches(api.remote(), tenant).page(None, limit).run()
    if as_json:
        print(page.model_dump_json(indent=2))
        return
    rows = [
        (
            b.name,
            b.tool,
            output.state(b.state),
            batch_progress.rows_by_state(b),
            output.amount(b.cost),
            output.ago(b.created_at),
        )
        for b in page.items
    ]
    output.table(rows, "BATCH", "TOOL", "STATE", "ROWS", "COST", "SUBMITTED") if rows else output.say("No batches.")


@cli.command()
def proceed(
    name: Name,
    allow_changed: AllowChanged = False,
    wait: Wait = False,
    results: Output = None,
    tenant: options.Tenant = None,
    as_json: AsJson = False,
) -> None:
    """Run the rows that `--first` held back."""
    _check_output(results)
    (batch := _batch(name, tenant)).proceed(allow_changed=allow_changed)
    _finish(batch, wait, None, results, as_json)


@cli.command()
def cancel(name: Name, wait: Wait = False, tenant: options.Tenant = None, as_json: AsJson = False) -> None:
    """Cancel a batch: no more rows start, and running rows are cancelled."""
    before = (batch := _batch(name, tenant)).info()
    batch.cancel()
    if before.finished_at:
        output.say(f"Already {before.state}.", "yellow")
    _finish(batch, wait, None, None, as_json)


@cli.command()
def retry(
    name: Name,
    failed: Annotated[bool, typer.Option("--failed", help="The rows that failed. This is the default.")] = True,
    cancelled: Annotated[bool, typer.Option("--cancelled", help="Also retry the rows that were cancelled.")] = False,
    confirm: Confirm = False,
    fresh: options.Fresh = False,
    yes: bulk.Yes = False,
    wait: Wait = False,
    results: Output = None,
    tenant: options.Tenant = None,
    as_json: AsJson = False,
) -> None:
    """Run a batch's failed rows again, and only those."""
    _check_output(results)
    batch = _batch(name, tenant)
    states = ["failed", "cancelled"] if cancelled else ["failed"]
    jobs = heapq.merge(*(_jobs_in(batch.id, state) for state in states), key=lambda job: job.row or 0)
    outcomes = bulk.retry(jobs, yes, confirm=confirm, fresh=fresh)
    bulk.report("Retried", outcomes, as_json, aside=wait or results is not None)
    if wait or results:
        _finish(batch, True, None, results, as_json)


@cli.command()
def budget(
    name: Name,
    amount: Annotated[str, typer.Argument(help="The total budget, including what is already spent, or `none`.")],
    tenant: options.Tenant = None,
    as_json: AsJson = False,
) -> None:
    """Change a batch's budget."""
    from jobseal_cli import batch_progress

    batch_progress.show(_batch(name, tenant).set_budget(options.number_or_none(amount)), as_json=as_json)


@cli.command()
def export(
    name: Name,
    file: Annotated[Path | None, typer.Argument(dir_okay=False, help="Default: CSV on standard output.")] = None,
    results: Annotated[Path | None, typer.Option("--output", "-o", dir_okay=False, help="The same as FILE.")] = None,
    files: Annotated[
        Path | None, typer.Option(file_okay=False, metavar="FOLDER", help="Save each row's files in this folder.")
    ] = None,
    pattern: Annotated[
        str | None, typer.Option(help="Their names, as in '{shop}/{sku}'. Default: '{row}-{file.name}'.")
    ] = None,
    tenant: options.Tenant = None,
) -> None:
    """Save a batch's own columns with each row's latest result, error and cost, as .csv, .xlsx, .jsonl and so on."""
    from jobseal.client.batches import RemoteBatches
    from jobseal.services.batches.folders import PATTERN

    if pattern is not None and files is None:
        raise JobsealError("invalid_request", "--pattern names the files in a folder.", "Give --files FOLDER too.")
    batch, pattern = _batch(name, tenant), PATTERN if pattern is None else pattern
    if path := file or results:
        output.say(f"Saved {batch.export(path, files=files, pattern=pattern)}")
    elif files:
        saved = batch.export_files(files, pattern)
        output.say(f"Saved the files of {sum(map(bool, saved)):,} of {len(saved):,} rows in {files}")
    else:
        sys.stdout.buffer.writelines(RemoteBatches(api.remote()).export(batch.id, "csv"))


def _jobs_in(batch: str, state: str) -> Iterator[JobInfo]:
    from jobseal.client.batches import RemoteBatches
    from jobseal.services import paging

    batches = RemoteBatches(api.remote())
    return (row.job for row in paging.every(lambda cursor: batches.rows(batch, cursor, state)) if row.job)


def _batch(name: str, tenant: str | None) -> Batch:
    return jobseal.Client().batch(name, tenant=tenant)


def _default_name(tool: str, file: Path) -> str:
    return "".join(c if c.isalnum() or c in "-_." else "-" for c in f"{tool}-{file.stem}")[:120]


def _check_output(results: Path | None, source: Path | None = None) -> None:
    """Refuse a bad output file now, instead of after hours of waiting."""
    from jobseal.storage.tables.writing import format_of

    if results and format_of(results.name) == "parquet":
        optional.load("pyarrow", "Parquet", "parquet")
    if results and source and results.exists() and results.samefile(source):
        raise JobsealError("invalid_request", "--output names the input file.", "Save the results under another name.")


def _list_problems(plan: Plan) -> None:
    for problem in plan.problems[:20]:
        output.err.print(output.line(problem, "yellow"), soft_wrap=True)
    if len(plan.problems) > 20:
        output.say(f"… and more, in {plan.invalid:,} rows in all. --dry-run --json lists up to a thousand.", "yellow")


def _finish(batch: Batch, wait: bool, timeout: float | None, results: Path | None, as_json: bool) -> None:
    from jobseal_cli import batch_progress

    if not (wait or results):
        batch_progress.show(batch.info(), as_json=as_json)
        return
    try:
        info = batch_progress.follow(batch, timeout)
    except KeyboardInterrupt:
        output.say(f"The batch goes on. `jobseal batch watch {batch.id}` follows it.")
        raise typer.Exit(130) from None
    if results:
        output.say(f"Saved {batch.export(results)}")
    batch_progress.show(info, as_json=as_json)
    raise typer.Exit(exits.for_state(info.state, exits.STILL_GOING))
