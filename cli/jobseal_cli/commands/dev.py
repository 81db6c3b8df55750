"""Everything on this machine, in one command."""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from jobseal.base import local
from jobseal_cli import output
from jobseal_cli.commands.options import AppName, InstallRedis


def dev(
    target: Annotated[str | None, typer.Argument(metavar="APP", help="MODULE:ATTRIBUTE, or a .py file.")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="The API's port. Default: 8000, if free.")] = None,
    concurrency: Annotated[int, typer.Option("--concurrency", "-c", min=1, help="The worker's slots.")] = 4,
    install_redis: InstallRedis = False,
    app: AppName = None,
) -> None:
    """Run a private Redis and every service until Ctrl-C, and reload after each edit. Jobs are kept in .jobseal/."""
    from jobseal_cli import loading
    from jobseal_cli.commands.tools import usage
    from jobseal_cli.local import redis_program, stack, trial
    from jobseal_cli.local.edits import Edits
    from jobseal_cli.local.reloading import Reloader

    name, folder = loading.locate(target or app), Path(local.FOLDER).absolute()
    environment = dict(os.environ)  # without what the import adds from a `.env` file, which may be edited
    with trial.noting_files() as files:
        loaded = loading.load(name)
        loaded.deployment.catalog.load()
    program = redis_program.ensure(install=install_redis)
    plan = stack.Plan(loaded, name, folder, program, port, concurrency, environment=environment)
    try:
        with closing(Edits(Path.cwd(), files)) as edits, stack.running(plan) as running:
            tools, values = loaded.deployment.catalog.info().tools, running.values
            output.out.print(output.text(f"jobseal is ready with the app `{loaded.name}`.\n", "bold"))
            rows = [
                ("API", values["url"]),
                ("Flower", values["flower"]),
                ("Data", f"{local.FOLDER}/ (the admin key is in dev.json)"),
            ]
            output.table([*rows, ("Tools", ", ".join(tool.name for tool in tools) or "none yet")])
            # Outside the table, which would break a long link across lines.
            output.out.print("\nThe console, signed in:\n")
            output.out.print(output.text(f"  {stack.console_link(values)}"), soft_wrap=True)
            example = usage(tools[0]) if tools else "jobseal tools"
            output.out.print(f"\nIn another terminal, in this folder:\n\n  {example}\n")
            output.out.print("Your code is reloaded when you save it. Ctrl-C stops everything.")
            if os.environ.get("JOBSEAL_REDIS_URL"):
                output.say("JOBSEAL_REDIS_URL is set. Unset it for Python code here to use this deployment.", "yellow")
            try:
                Reloader(running, edits, loaded.name).run()
            except KeyboardInterrupt:
                output.say(f"\nStopping. Running jobs have {stack.DRAIN} s to finish; Ctrl-C again stops them now.")
    except KeyboardInterrupt:
        raise typer.Exit(130) from None


def demo(
    images: Annotated[
        list[Path] | None, typer.Argument(exists=True, dir_okay=False, help="Your own images. Default: drawn samples.")
    ] = None,
    folder: Annotated[Path, typer.Option("--output", "-o", file_okay=False, help="The folder for the results.")] = Path(
        "jobseal-demo"
    ),
    install_redis: InstallRedis = False,
) -> None:
    """See it work: make thumbnails in a worker, then a poster at a small local render service."""
    from jobseal_cli import tour
    from jobseal_cli.local import redis_program

    raise typer.Exit(tour.run(images or [], folder, redis_program.ensure(install=install_redis)))
