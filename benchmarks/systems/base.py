import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

from benchmarks import stage, work
from tests.harness.cluster import Cluster

WARM_UP = 20


class System(ABC):
    """A client of one queue, and a way to start its workers. A ticket is whatever finds a job's result again."""

    name: ClassVar[str]
    share: ClassVar[float] = 1  # of a row's backlog, so that a slow system's drain lasts no longer than the others'

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.redis = cluster.redis.client

    @classmethod
    @contextmanager
    def fresh(cls, fsync: str = "always") -> Iterator[Self]:
        with stage.fresh(fsync=fsync) as cluster:
            system = cls(cluster)
            try:
                yield system
            finally:
                system.close()

    @abstractmethod
    def enqueue(self, count: int) -> list[Any]:
        """One by one, each acknowledged by Redis before the next is sent. Gives the tickets."""

    @abstractmethod
    def queued(self) -> int: ...

    @abstractmethod
    def start_workers(self) -> None: ...

    @abstractmethod
    def done(self, tickets: Sequence[Any]) -> bool: ...

    @abstractmethod
    def results(self, tickets: Sequence[Any]) -> list[str]: ...

    @abstractmethod
    def round_trip(self) -> str:
        """Submit one job, and wait for its result."""

    @abstractmethod
    def close(self) -> None: ...

    def fill(self, count: int) -> tuple[list[Any], float]:
        """The tickets, and the jobs enqueued a second. The first few open the connections, and are not timed."""
        tickets, start = self.enqueue(WARM_UP), time.perf_counter()
        tickets += self.enqueue(count)
        rate = count / (time.perf_counter() - start)
        assert self.queued() == len(tickets), f"{self.name} queued {self.queued()} of {len(tickets)} jobs"
        return tickets, rate

    def finish(self, tickets: Sequence[Any]) -> list[work.Stamp]:
        """Run every job, and read back and check every result."""
        self.start_workers()
        stage.wait_for(lambda: self.done(tickets), f"{self.name} to drain")
        results = self.results(tickets)
        assert len(results) == len(tickets), f"{self.name} stored {len(results)} of {len(tickets)} results"
        return [work.checked(result) for result in results]

    def drain(self, tickets: Sequence[Any]) -> float:
        """Jobs a second."""
        return work.drain_rate(self.finish(tickets))

    def _all_exist(self, keys: Sequence[str]) -> bool:
        return bool(self.redis.exists(keys[-1])) and self.redis.exists(*keys) == len(keys)
