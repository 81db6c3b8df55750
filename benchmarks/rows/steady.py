"""20 minutes of steady load.

Every service runs, with a retention of 30 s. Over HTTP, 50 jobs and 2 generations a second are submitted, and each is
followed to its result. Flower keeps 1,000 tasks, since by default it would go on filling up to 100,000. Memory is read
120 times: PSS for a service, with all its processes, and `used_memory` for Redis.

The test of flatness: leave out the first quarter as warm-up, and fit a straight line to the rest. Over those 15 minutes
and 46,800 jobs it may rise by 2% of the median, or by 0.5 MB if that is more. The load must also have kept its pace.
"""

import asyncio
import statistics
import time
from collections import defaultdict

import uvloop

from benchmarks import gauges, stage, wire, work
from benchmarks.plan import Plan
from benchmarks.report import Report
from tests.harness.cluster import Cluster
from tests.harness.process import Process

ROUNDS = 1
READINGS = 120
CLIENTS = [("noop", 0.2)] * 10 + [("brief", 1.0)] * 2  # the tool, and the seconds between submits
LEVEL, RISE, PACE = "Memory, MB", "Rise after warm-up, MB", "Pace kept, %"

Readings = dict[str, list[tuple[float, float]]]


def run(plan: Plan, report: Report) -> None:
    seconds = plan.size(1200, least=20)
    for _ in range(plan.rounds):
        with stage.fresh("generations_jobseal", retention=plan.size(30, least=5)) as cluster:
            services = {
                "api": cluster.api(),
                "worker": cluster.worker(slots=work.PROCESSES),
                "poller": cluster.start("poller"),
                "scheduler": cluster.start("scheduler"),
                "flower": cluster.flower(FLOWER_MAX_TASKS=plan.size(1000, least=100)),
            }
            readings, taken = uvloop.run(load(cluster, services, seconds))
        report.add(PACE, "jobseal", 100 * seconds / max(seconds, taken))
        for name, series in readings.items():
            times, sizes = zip(*series[READINGS // 4 :], strict=True)
            report.add(LEVEL, name, statistics.median(sizes))
            report.add(RISE, name, statistics.linear_regression(times, sizes).slope * (times[-1] - times[0]))
    report.target(PACE, report.median(PACE), "at least", 98)
    for name in report.figures[RISE]:
        allowed = max(0.5, 0.02 * report.median(LEVEL, name))
        report.target(f"Rise in {name}, MB", report.median(RISE, name), "at most", allowed)


async def load(cluster: Cluster, services: dict[str, Process], seconds: int) -> tuple[Readings, float]:
    """The readings, and how long the load took."""
    key, start = cluster.key(), time.monotonic()
    async with asyncio.timeout(1.5 * seconds + 60), asyncio.TaskGroup() as tasks:
        for number, (tool, every) in enumerate(CLIENTS):
            first = start + every * number / len(CLIENTS)
            tasks.create_task(client(cluster.url, key, tool, [first + every * n for n in range(int(seconds / every))]))
        readings = tasks.create_task(watch(cluster, services, start, seconds))
    return readings.result(), time.monotonic() - start


async def client(url: str, key: str, tool: str, times: list[float]) -> None:
    connection, request = await wire.Connection.open(url), wire.submission(key, tool, confirm=True)
    for due in times:
        await asyncio.sleep(due - time.monotonic())
        job = await connection.ask(request, 202)
        job = await connection.ask(wire.request(f"/v1/jobs/{job['id']}?wait=30", key))
        assert job["state"] == "succeeded", job
        work.checked(job["result"])
    connection.close()


async def watch(cluster: Cluster, services: dict[str, Process], start: float, seconds: int) -> Readings:
    readings: Readings = defaultdict(list)

    def read() -> None:
        now = time.monotonic()
        for name, service in services.items():
            readings[name].append((now, gauges.megabytes(service)))
        readings["Redis"].append((now, gauges.redis_bytes(cluster.redis) / gauges.MB))

    for number in range(READINGS):
        await asyncio.sleep(start + seconds * number / READINGS - time.monotonic())
        await asyncio.to_thread(read)
    return readings
