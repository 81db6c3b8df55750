"""`jobseal flower`."""

import os

import click
from celery.bin.base import CLIContext
from flower.command import flower

from jobseal.app import App
from jobseal_worker.dashboard import pages

_DEFAULTS = {
    "FLOWER_ADDRESS": "127.0.0.1",  # it can stop workers and jobs
    "FLOWER_TASKS_COLUMNS": "name,uuid,state,result,received,runtime,worker",
}


def run(app: App, arguments: list[str]) -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    pages.install()
    context = CLIContext(app.celery, no_color=True, workdir=None, quiet=True)
    flower.main(arguments, prog_name="flower", parent=click.Context(click.Group("jobseal"), obj=context))
