"""Plain Celery with its defaults or with late acknowledgement, storing results in the same Redis."""

import os

from celery import Celery

from benchmarks.work import stamp


def make(url: str | None) -> Celery:
    celery = Celery("bench", broker=url, backend=url, set_as_current=False)
    celery.task(name="noop", shared=False)(stamp)
    celery.task(name="late", shared=False, acks_late=True, reject_on_worker_lost=True)(stamp)
    return celery


app = make(os.environ.get("JOBSEAL_REDIS_URL"))
