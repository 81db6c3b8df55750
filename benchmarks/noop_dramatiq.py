"""Dramatiq with its defaults, storing results in the same Redis."""

import os

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

from benchmarks.work import stamp


def make(url: str) -> RedisBroker:
    broker = RedisBroker(url=url)
    broker.add_middleware(Results(backend=RedisBackend(url=url)))
    dramatiq.actor(actor_name="noop", broker=broker, store_results=True)(stamp)
    return broker


def install() -> None:
    dramatiq.set_broker(make(os.environ["JOBSEAL_REDIS_URL"]))
