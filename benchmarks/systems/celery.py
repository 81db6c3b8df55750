import json
import sys
from collections.abc import Sequence

from benchmarks import noop_celery
from benchmarks.systems.base import System
from benchmarks.work import PAYLOAD, PROCESSES
from tests.harness.cluster import Cluster


class Celery(System):
    """Its defaults: the prefork pool, early acknowledgement, a prefetch of four, and no task events."""

    name = "Celery"
    share = 0.3
    task = "noop"

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._app = noop_celery.make(cluster.redis.url)
        self._noop = self._app.tasks[self.task]

    def enqueue(self, count: int) -> list[str]:
        return [self._noop.delay(PAYLOAD).id for _ in range(count)]

    def queued(self) -> int:
        return self.redis.llen("celery")

    def start_workers(self) -> None:
        program = [sys.executable, "-m", "celery", "-A", noop_celery.__name__]
        self.cluster.spawn("worker", "--concurrency", PROCESSES, program=program)

    def done(self, tickets: Sequence[str]) -> bool:
        return self._all_exist(_keys(tickets))

    def results(self, tickets: Sequence[str]) -> list[str]:
        return [json.loads(stored)["result"] for stored in self.redis.mget(_keys(tickets)) if stored]

    def round_trip(self) -> str:
        return self._noop.delay(PAYLOAD).get(60)

    def close(self) -> None:
        self._app.close()


class CeleryLateAcks(Celery):
    """A task is acknowledged once it has run, so one whose worker is lost is not lost with it."""

    name = "Celery, late acks"
    task = "late"


def _keys(ids: Sequence[str]) -> list[str]:
    return [f"celery-task-meta-{id}" for id in ids]
