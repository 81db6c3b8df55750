"""Taskiq on either of its Redis queues, storing results in the same Redis."""

import os

from taskiq import AsyncBroker
from taskiq_redis import ListQueueBroker, RedisAsyncResultBackend, RedisStreamBroker

from benchmarks.work import stamp

BROKERS = {"streams": RedisStreamBroker, "lists": ListQueueBroker}


def make(url: str, kind: str) -> AsyncBroker:
    # An idle worker blocks on its queue for longer than redis-py's default timeout.
    broker = BROKERS[kind](url, socket_timeout=None).with_result_backend(RedisAsyncResultBackend(url))

    async def noop(payload: str) -> str:  # a plain `def` would pay for a hop to a thread
        return stamp(payload)

    broker.register_task(noop, task_name="noop")
    return broker


def from_environment() -> AsyncBroker:
    return make(os.environ["JOBSEAL_REDIS_URL"], os.environ["BENCH_BROKER"])
