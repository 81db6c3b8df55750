"""Flower, attached to an app's fleet."""

import os

import click
from celery.bin.base import CLIContext
from flower.command import flower

from jobseal.app import App
from jobseal_worker.celery_app import connect


def run(app: App, arguments: list[str]) -> None:
    """Flower can stop workers, so unless told otherwise it listens on loopback only."""
    os.environ.setdefault("FLOWER_ADDRESS", "127.0.0.1")
    context = CLIContext(connect(app), no_color=True, workdir=None, quiet=True)
    flower.main(arguments, prog_name="flower", parent=click.Context(click.Group("jobseal"), obj=context))
