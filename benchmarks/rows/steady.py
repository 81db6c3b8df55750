"""20 minutes of steady load, with workflows and the database.

Every service runs, on PostgreSQL and with `appendfsync always`. A finished job stays in Redis for 10 s, and in the
database for 60 s. Over HTTP, 5 jobs, a generation and a workflow are submitted each second, each with a tag and an
idempotency key of its own, and each is followed to its result. A workflow has two steps, a child and a sleep. Every
5 s, the history is searched for a job that has left Redis. Flower keeps 1,000 tasks, since by default it would go
on filling up to 100,000.

There are 120 readings: the heap of each service with all its processes, Redis's memory without Lua's garbage, and the
entries that Redis holds under each kind of key. The first quarter is left out as warm-up, and a straight line is fitted
to the rest. Over those 15 minutes and 7,200 jobs, memory may rise by 1% or by 0.5 MB, whichever is more, and a kind's
entries by 10% or by 200. The load must also have kept its pace. It needs Linux.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator

import uvloop

from benchmarks import gauges, stage, wire, work
from benchmarks.plan import Plan
from benchmarks.report import Report, Series, trend
from tests.harness.cluster import Cluster
from tests.harness.postgres_server import PostgresServer
from tests.harness.process import Process

ROUNDS = 1
READINGS = 120
HOT_RETENTION, RETENTION = 10, 60
CLIENTS = [("noop", 1.0)] * 5 + [("brief", 4.0)] * 4 + [("fulfil", 4.0)] * 4  # the tool, and seconds between submits
LEVEL, RISE, ENTRIES, PACE = "Memory, MB", "Rise after warm-up, MB", "Rise in Redis's entries", "Pace kept, %"


def run(plan: Plan, report: Report) -> None:
    for _ in range(plan.rounds):
        judge(measure(plan.size(1200, least=RETENTION)), report)


def measure(seconds: int) -> "Load":
    settings = {"hot_retention": HOT_RETENTION, "retention": RETENTION}
    with PostgresServer() as server, stage.fresh("steady_jobseal", database_url=server.url, **settings) as cluster:
        services = {
            "api": cluster.api(),
            "worker": cluster.worker(slots=work.PROCESSES),
            "poller": cluster.start("poller"),
            "scheduler": cluster.start("scheduler"),
            "flower": cluster.flower(FLOWER_MAX_TASKS=1000),
        }
        load = Load(cluster, services, seconds)
        uvloop.run(load.run())
    return load


def judge(load: "Load", report: Report) -> None:
    report.target(PACE, 100 * load.seconds / max(load.seconds, load.taken), "at least", 95)
    for name, series in load.megabytes.items():
        level, rise = trend(series[READINGS // 4 :])
        report.add(LEVEL, name, level)
        report.add(RISE, name, rise)
        report.target(f"Rise in {name}, MB", rise, "at most", max(0.5, 0.01 * level))
    settled, growing = load.entries[READINGS // 4 :], 0
    for kind in sorted({kind for _, entries in settled for kind in entries}):
        level, rise = trend([(at, entries.get(kind, 0)) for at, entries in settled])
        growing += rise > max(200, 0.1 * level)
        if rise >= 10:
            report.add(ENTRIES, kind, rise)
    report.target("Kinds of key that grow", growing, "at most", 0)


class Load:
    def __init__(self, cluster: Cluster, services: dict[str, Process], seconds: int) -> None:
        self.seconds, self.taken = seconds, 0.0
        self.megabytes: dict[str, Series] = defaultdict(list)
        self.entries: list[tuple[float, dict[str, int]]] = []
        self._cluster, self._services, self._key = cluster, services, cluster.key()
        self._ended: deque[tuple[float, str]] = deque()
        self._start = time.monotonic()

    async def run(self) -> None:
        async with asyncio.timeout(1.5 * self.seconds + 60), asyncio.TaskGroup() as tasks:
            for number, (tool, every) in enumerate(CLIENTS):
                tasks.create_task(self._submit(tool, every, number))
            tasks.create_task(self._look_back())
            async for _ in self._ticks(self.seconds / READINGS):
                await asyncio.to_thread(self._read)
        self.taken = time.monotonic() - self._start

    async def _ticks(self, every: float, offset: float = 0) -> AsyncIterator[int]:
        """A caller that falls behind catches up."""
        for number in range(round(self.seconds / every)):
            await asyncio.sleep(self._start + (number + offset) * every - time.monotonic())
            yield number

    async def _submit(self, tool: str, every: float, client: int) -> None:
        connection = await wire.Connection.open(self._cluster.url)
        async for number in self._ticks(every, client / len(CLIENTS)):
            name = f"order{client:02}x{number:06}"
            body = {"tool": tool, "input": {"payload": work.PAYLOAD}, "tags": {"order": name}, "confirm": True}
            job = await connection.ask(wire.request("/v1/jobs", self._key, body, idempotency_key=name), 202)
            job = await connection.ask(wire.request(f"/v1/jobs/{job['id']}?wait=30", self._key))
            assert job["state"] == "succeeded", job
            work.checked(job["result"])
            self._ended.append((time.monotonic(), name))
        connection.close()

    async def _look_back(self) -> None:
        async for _ in self._ticks(5):
            name = None
            while self._ended and self._ended[0][0] < time.monotonic() - 2 * HOT_RETENTION:
                _, name = self._ended.popleft()
            if name:
                connection = await wire.Connection.open(self._cluster.url)
                page = await connection.ask(wire.request(f"/v1/history/jobs?q={name}", self._key))
                assert name in [job["tags"].get("order") for job in page["items"]], f"{name} was not found"
                connection.close()

    def _read(self) -> None:
        now, redis = time.monotonic(), self._cluster.redis
        for name, service in self._services.items():
            self.megabytes[name].append((now, gauges.heap_megabytes(service)))
        memory = redis.client.info("memory")
        self.megabytes["Redis"].append((now, (memory["used_memory"] - memory["used_memory_lua"]) / gauges.MB))
        self.entries.append((now, gauges.redis_entries(redis, self._cluster.ledger.keys.prefix)))
