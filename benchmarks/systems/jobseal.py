from collections.abc import Iterator, Sequence

from benchmarks import stage
from benchmarks.systems.base import System
from benchmarks.work import PAYLOAD, PROCESSES
from jobseal.model.jobs import JobFilter, JobInfo
from jobseal.storage.ledger import jobs
from tests.harness.cluster import Cluster


class Jobseal(System):
    """A worker with its defaults, and the scheduler that every deployment has."""

    name = "jobseal"
    tool = "noop"

    def enqueue(self, count: int) -> list[str]:
        tool = getattr(self.cluster.tools, self.tool)
        return [tool.submit(PAYLOAD).id for _ in range(count)]

    def queued(self) -> int:
        return stage.count(self.cluster, "queued")

    def start_workers(self) -> None:
        self.cluster.start("scheduler")
        self.cluster.spawn("worker", "--concurrency", PROCESSES)

    def done(self, tickets: Sequence[str]) -> bool:
        return stage.count(self.cluster, "succeeded") == len(tickets)

    def results(self, tickets: Sequence[str]) -> list[str]:
        return [job.result for job in succeeded(self.cluster)]

    def round_trip(self) -> str:
        return self.cluster.tools.noop.submit(PAYLOAD).result(60)

    def close(self) -> None:
        """An app has nothing to close."""


class JobsealWrites(Jobseal):
    """Each job is claimed alone, and its start is on disk and marked outside Redis before it runs."""

    tool = "noop_write"
    share = 0.6


def succeeded(cluster: Cluster) -> Iterator[JobInfo]:
    cursor = None
    while True:
        page, cursor = cluster.ledger.run(jobs.page(JobFilter(state="succeeded"), cursor, 500))
        yield from (stored.info() for stored in page)
        if cursor is None:
            return
