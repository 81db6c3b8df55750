"""2,000 open SSE streams, and 2,000 long polls.

Each watches a queued job of its own through one API process. Redis's connections are counted with a tenth of them open
and with all, as the most seen in 6 s and in 15 s: long enough for a stream to check its key again. "Constant" allows
five more for the other nine tenths. The CPU of the API and of Redis is taken over those 15 s, in which no job changes.
Then a worker starts, and every watcher must hear that its job succeeded.
"""

import asyncio
import resource
from itertools import repeat

import uvloop

from benchmarks import gauges, stage, wire, work
from benchmarks.plan import Plan
from benchmarks.report import Report
from tests.harness.cluster import Cluster
from tests.harness.process import Process

ROUNDS = 1
SSE, POLLS = "SSE streams", "long polls"
FEW, ALL = "Redis connections, a tenth open", "Redis connections, all open"
AT_ONCE = 20


def run(plan: Plan, report: Report) -> None:
    count = plan.size(2000, least=10 * AT_ONCE)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * count + 500), hard))  # the API inherits it
    for kind in plan.interleaved([SSE, POLLS]):
        with stage.fresh() as cluster:
            batch = cluster.tools.noop.map(repeat({"payload": work.PAYLOAD}, count), name="watched")
            uvloop.run(measure(cluster, cluster.api(), kind, [row.job.id for row in batch.rows()], plan, report))
    for kind in (SSE, POLLS):
        more = report.median(ALL, kind) - report.median(FEW, kind)
        report.target(f"More connections for ten times the {kind}", more, "at most", 5)


async def measure(cluster: Cluster, api: Process, kind: str, ids: list[str], plan: Plan, report: Report) -> None:
    key, tenth = cluster.key(), len(ids) // 10
    watchers = await open_watchers(cluster.url, key, kind, ids[:tenth])
    report.add(FEW, kind, await most_connections(cluster, plan.size(6)))
    watchers += await open_watchers(cluster.url, key, kind, ids[tenth:])
    seconds = plan.size(15)
    cpu = asyncio.to_thread(gauges.cpu_percents, [api, cluster.redis], seconds)
    connections, (api_cpu, redis_cpu) = await asyncio.gather(most_connections(cluster, seconds), cpu)
    report.add(ALL, kind, connections)
    report.add("API's idle CPU, % of a core", kind, api_cpu)
    report.add("Redis's idle CPU, % of a core", kind, redis_cpu)
    report.add("API's PSS, MB", kind, gauges.megabytes(api))
    assert not any(watcher.done() for watcher in watchers), f"Some {kind} ended before their jobs did"
    cluster.spawn("worker", "--concurrency", work.PROCESSES)
    await asyncio.wait_for(asyncio.gather(*watchers), 90)


async def open_watchers(url: str, key: str, kind: str, ids: list[str]) -> list[asyncio.Task[None]]:
    """A few at a time, and the API catches up between, so that its own busyness is the same at every size."""
    watchers, probe = [], await wire.Connection.open(url)
    for number, id in enumerate(ids, 1):
        connection = await wire.Connection.open(url)
        watchers.append(asyncio.create_task((stream if kind == SSE else long_poll)(connection, key, id)))
        if number % AT_ONCE == 0 or number == len(ids):
            await probe.ask(wire.request(f"/v1/jobs/{id}", key))
    probe.close()
    return watchers


async def stream(connection: wire.Connection, key: str, id: str) -> None:
    connection.writer.write(wire.request(f"/v1/jobs/{id}/events", key, accept="text/event-stream"))
    status = await connection.reader.readline()
    assert b" 200 " in status, status
    events = await connection.reader.readuntil(b"\r\n0\r\n\r\n")  # the last chunk
    assert b"succeeded" in events, events
    connection.close()


async def long_poll(connection: wire.Connection, key: str, id: str) -> None:
    job = await connection.ask(wire.request(f"/v1/jobs/{id}?wait=60", key))
    assert job["state"] == "succeeded", f"A long poll ended with its job {job['state']}"
    work.checked(job["result"])
    connection.close()


async def most_connections(cluster: Cluster, seconds: int) -> int:
    """It includes the benchmark's own, which are the same at every size."""
    seen = []
    for _ in range(2 * seconds):
        await asyncio.sleep(0.5)
        seen.append(cluster.redis.client.info("clients")["connected_clients"])
    return max(seen)
