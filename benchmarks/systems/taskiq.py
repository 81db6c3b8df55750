import asyncio
import sys
from collections.abc import Sequence
from typing import Any

import uvloop
from taskiq import AsyncResultBackend

from benchmarks import noop_taskiq
from benchmarks.systems.base import System
from benchmarks.work import PAYLOAD, PROCESSES
from tests.harness.cluster import Cluster

CHECK_EVERY = 0.001  # its client polls for a result, by default every 0.2 s


class TaskiqStreams(System):
    """An async task on uvloop, 100 at once in each process, without the default log line for each job."""

    name = "Taskiq, streams"
    kind = "streams"

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._broker = noop_taskiq.make(cluster.redis.url, self.kind)
        self._noop = self._broker.get_all_tasks()["noop"]
        self._loop = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self._loop.run(self._broker.startup())

    def enqueue(self, count: int) -> list[str]:
        async def send() -> list[str]:
            return [(await self._noop.kiq(PAYLOAD)).task_id for _ in range(count)]

        return self._loop.run(send())

    def queued(self) -> int:
        return self.redis.xlen("taskiq")

    def start_workers(self) -> None:
        broker, program = f"{noop_taskiq.__name__}:from_environment", [sys.executable, "-m", "taskiq"]
        options = ["--workers", PROCESSES, "--log-level", "WARNING"]
        self.cluster.spawn("worker", broker, *options, program=program, BENCH_BROKER=self.kind)

    def done(self, tickets: Sequence[str]) -> bool:
        return self._all_exist(tickets)

    def results(self, tickets: Sequence[str]) -> list[str]:
        async def fetch() -> list[str]:
            backend: AsyncResultBackend[Any] = self._broker.result_backend
            return [(await backend.get_result(id)).return_value for id in tickets]

        return self._loop.run(fetch())

    def round_trip(self) -> str:
        async def trip() -> str:
            task = await self._noop.kiq(PAYLOAD)
            return (await task.wait_result(CHECK_EVERY, timeout=60)).return_value

        return self._loop.run(trip())

    def close(self) -> None:
        self._loop.run(self._broker.shutdown())
        self._loop.close()


class TaskiqLists(TaskiqStreams):
    """The same on its list queue, which has no acknowledgements."""

    name = "Taskiq, lists"
    kind = "lists"

    def queued(self) -> int:
        return self.redis.llen("taskiq")
