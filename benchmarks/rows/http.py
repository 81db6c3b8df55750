"""POST /v1/jobs on one API process.

Sixteen kept-alive connections post 2,000 jobs, after 160 that are not timed. The peer is a FastAPI route that calls
Celery's `delay()`, on the same uvicorn with no access log; it gets the same request and checks no key. It is written
both as `def` and as `async def`, and the faster one counts. Every answer must be a 202 with an id of its own. The
workers start only afterwards, and every job's result is checked. The load generator's own CPU is reported, to show that
it was not the limit.
"""

import asyncio
import sys
import time

import uvloop

from benchmarks import wire
from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.systems.celery import Celery
from benchmarks.systems.jobseal import Jobseal
from tests.harness.cluster import Cluster, answering
from tests.harness.ports import free_port

ROUNDS = 3
CONNECTIONS = 16
WARM_UP = 10 * CONNECTIONS
POSTS = "Submit over HTTP, requests/s"
PEERS = {"Celery, def route": "/def", "Celery, async route": "/async"}


def serve_peer(cluster: Cluster) -> str:
    port, program = free_port(), [sys.executable, "-m", "uvicorn"]
    options = ["--host", "127.0.0.1", "--port", port, "--no-access-log"]
    url = f"http://127.0.0.1:{port}"
    answering(cluster.spawn("benchmarks.route_celery:api", *options, program=program), f"{url}/openapi.json")
    return url


async def post(url: str, request: bytes, count: int) -> tuple[list[str], float, float]:
    """The jobs' ids, the requests a second, and the share of a core that sending them took."""
    connections, ids = [await wire.Connection.open(url) for _ in range(CONNECTIONS)], set()

    async def send(total: int) -> None:
        turns = iter(range(total))

        async def through(connection: wire.Connection) -> None:
            for _ in turns:
                ids.add((await connection.ask(request, 202))["id"])

        await asyncio.wait_for(asyncio.gather(*map(through, connections)), 120)

    await send(WARM_UP)
    start, cpu = time.perf_counter(), time.process_time()
    await send(count)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    for connection in connections:
        connection.close()
    assert len(ids) == WARM_UP + count, "Some requests were given the same job"
    return list(ids), count / seconds, cpu / seconds


def run(plan: Plan, report: Report) -> None:
    count, busiest = plan.size(2000), 0.0
    for subject in plan.interleaved([*PEERS, "jobseal"]):
        with (Celery if subject in PEERS else Jobseal).fresh() as system:
            url = serve_peer(system.cluster) if subject in PEERS else system.cluster.api().url
            request = wire.submission(system.cluster.key(), path=PEERS.get(subject, "/v1/jobs"))
            ids, rate, busy = uvloop.run(post(url, request, count))
            assert system.queued() == WARM_UP + count, "Some requests made no job"
            system.finish(ids)
        report.compare(POSTS, subject, rate)
        busiest = max(busiest, busy)
    report.notes.append(f"The load generator took at most {busiest:.0%} of a core.")
    peer = max(PEERS, key=lambda name: report.median(POSTS, name))
    report.target(f"Ratio to {peer}", report.ratio(POSTS, peer), "at least", 1.5)
