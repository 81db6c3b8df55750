"""Plain Celery with its defaults, storing results in the same Redis."""

import os

from celery import Celery


def make(url):
    celery = Celery("bench", broker=url, backend=url, set_as_current=False)

    @celery.task(name="noop", shared=False)
    def noop(payload):
        return len(payload)

    return celery


app = make(os.environ.get("JOBSEAL_REDIS_URL"))
