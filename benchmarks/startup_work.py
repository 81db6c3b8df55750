"""What both systems' apps import and run in the row `startup`."""

import importlib
import os
import time
from pathlib import Path

HEAVY = "BENCH_HEAVY"


def load() -> None:
    """With BENCH_HEAVY, what a large application imports: Django with its admin, and pandas."""
    if not os.environ.get(HEAVY):
        return
    import django
    from django.conf import settings

    contrib = ("admin", "auth", "contenttypes", "messages", "sessions", "staticfiles")
    settings.configure(INSTALLED_APPS=[f"django.contrib.{name}" for name in contrib])
    django.setup()
    importlib.import_module("pandas")


def meet(folder: str, slots: int) -> None:
    """Hold this slot until each of them has a job."""
    Path(folder, str(os.getpid())).write_text(str(time.time()))
    while len(list(Path(folder).iterdir())) < slots:
        time.sleep(0.05)
