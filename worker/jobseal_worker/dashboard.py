"""Flower, attached to an app's fleet."""

import os
import sys

from celery.bin.base import CLIContext
from flower.command import flower

from jobseal.app import App
from jobseal_worker.celery_app import connect


def run(app: App, arguments: list[str]) -> None:
    """Flower can stop workers, so unless told otherwise it listens on loopback only."""
    os.environ.setdefault("FLOWER_ADDRESS", "127.0.0.1")
    sys.argv = ["celery", "flower", *arguments]  # Flower reads it to look for misplaced options
    flower.main(
        arguments, prog_name="jobseal flower", obj=CLIContext(connect(app), no_color=True, workdir=None, quiet=True)
    )
