"""A Celery app with tasks and habits of its own, and tools beside them. Its broker is not the ledger's database."""

import os
import time

from celery import Celery

from jobseal import App, Context
from tests.apps import provider
from tests.harness import effects

url = os.environ.get("BROKER", "memory://")
celery = Celery("shop", broker=url, backend=url.replace("memory://", "cache+memory://"), set_as_current=False)
celery.conf.update(task_time_limit=2, task_acks_late=True, task_track_started=True, task_send_sent_event=True)
app = App("mixed", celery=celery)
globals().update(provider.register(app))


@celery.task(name="double", shared=False)
def double(number):
    return 2 * number


@celery.task(name="nap", shared=False)
def nap(key, seconds):
    effects.record("start", key)
    time.sleep(seconds)
    effects.record("end", key)


@app.tool(effect="read")
def add(a: int, b: int = 1) -> int:
    return a + b


@app.tool(effect="write")
def slow(ctx: Context, key: str, seconds: float = 60) -> str:
    effects.record("start", key)
    ctx.sleep(seconds)
    return "done"


@app.tool(effect="write")
def dies() -> None:
    os._exit(7)
