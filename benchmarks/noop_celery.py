"""Plain Celery with its defaults, storing results in the same Redis."""

import os

from celery import Celery

from benchmarks.work import stamp


def make(url: str | None) -> Celery:
    celery = Celery("bench", broker=url, backend=url, set_as_current=False)
    celery.task(name="noop", shared=False)(stamp)
    return celery


app = make(os.environ.get("JOBSEAL_REDIS_URL"))
