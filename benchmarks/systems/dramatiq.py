import sys
from collections.abc import Sequence

from dramatiq import Message

from benchmarks import noop_dramatiq
from benchmarks.systems.base import System
from benchmarks.work import PAYLOAD, PROCESSES
from tests.harness.cluster import Cluster


class Dramatiq(System):
    """Its defaults, with eight threads in each process, and its `Results` middleware."""

    name = "Dramatiq"
    share = 0.6

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._broker = noop_dramatiq.make(cluster.redis.url)
        self._noop, self._backend = self._broker.get_actor("noop"), self._broker.get_results_backend()

    def enqueue(self, count: int) -> list[Message[str]]:
        return [self._noop.send(PAYLOAD) for _ in range(count)]

    def queued(self) -> int:
        return self.redis.llen("dramatiq:default")

    def start_workers(self) -> None:
        program = [sys.executable, "-m", "dramatiq", f"{noop_dramatiq.__name__}:install"]
        self.cluster.spawn("--processes", PROCESSES, program=program)

    def done(self, tickets: Sequence[Message[str]]) -> bool:
        return not self.redis.exists("dramatiq:default.msgs")  # a message goes once its result is stored

    def results(self, tickets: Sequence[Message[str]]) -> list[str]:
        return [self._backend.get_result(message) for message in tickets]

    def round_trip(self) -> str:
        return self._backend.get_result(self._noop.send(PAYLOAD), block=True, timeout=60_000)

    def close(self) -> None:
        self._broker.client.close()
