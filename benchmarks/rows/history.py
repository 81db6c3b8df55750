"""1,000,000 finished jobs on PostgreSQL.

One real job, with an order, a customer's tag and a 200-byte argument, is run and moved. Its rows are then cloned, first
to 100,000 and then to 1,000,000, with 100 jobs for each customer (see `benchmarks/clones.py`). At both sizes, each read
is made 200 times over HTTP for jobs picked at random, its answer is checked, and the median counts. The search is for
`order NUMBER`. Redis's bytes are the growth of `used_memory` as it gets each clone's marker and idempotency key.

On the full database, two worker processes then drain 10,000 real jobs with no scheduler running, which is the fastest
drain. The scheduler's own code then copies them, in this process, and the two rates are compared. PostgreSQL syncs
every commit, and has its default settings.
"""

import os
import random
import statistics
import time
from collections.abc import Callable
from typing import Any

import httpx

from benchmarks import clones, gauges, stage, work
from benchmarks.clones import Order
from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.systems.jobseal import succeeded
from tests.harness.cluster import Cluster
from tests.harness.databases import in_redis, move
from tests.harness.postgres_server import PostgresServer

ROUNDS = 1
BYTES, RATE = "Left in Redis by a moved job, bytes", "Jobs/s"
READS: dict[str, Callable[[Order], tuple[str, Callable[[Any], bool]]]] = {
    "A job by id, ms": lambda o: (f"/v1/jobs/{o.id}", lambda job: job["input"]["order"] == o.order),
    "A page by tag, ms": lambda o: (f"/v1/jobs?tag=customer:{o.customer}", lambda page: len(page["items"]) == 50),
    "A text search, ms": lambda o: (f"/v1/history?q=order+{o.order}", lambda page: page["items"][0]["job"] == o.id),
    "A search for jobs, ms": lambda o: (
        f"/v1/history/jobs?q=order+{o.order}",
        lambda page: page["items"][0]["id"] == o.id,
    ),
}


def run(plan: Plan, report: Report) -> None:
    large = plan.size(1000, least=10) * 1000
    sizes = {f"{count:,} jobs": count for count in (large // 10, large)}
    with PostgresServer(fsync="on") as server, stage.fresh("orders_jobseal", database_url=server.url) as cluster:
        model = cluster.tools.ship.submit(payload=work.PAYLOAD, **clones.MODEL_INPUT)
        drain(cluster, 1)
        move(cluster)
        filler, have = clones.Clones(cluster, server.url, model.id), 0
        cluster.api()
        empty = gauges.redis_bytes(cluster.redis)
        for subject, count in sizes.items():
            filler.add(range(have, have := count))
            settle(cluster, server)
            report.add(BYTES, subject, (gauges.redis_bytes(cluster.redis) - empty) / count)
            with cluster.http() as http:
                read(http, count, 200 * plan.rounds, subject, report)
        (size,) = server.query("SELECT pg_database_size(current_database())")[0]
        report.add("PostgreSQL's disk for a job, bytes", "jobseal", size / large)
        keep_up(cluster, plan.size(10_000, least=2000), report)
    few, many = sizes
    for measure in READS:
        report.target(measure, report.median(measure, many), "under", 50)
        report.target(f"{measure.removesuffix(', ms')}, large to small", report.ratio(measure, few, many), "at most", 2)
    report.target(BYTES, report.median(BYTES, many), "under", 250)
    report.target("Copy to drain", report.ratio(RATE, "drain", "copy"), "at least", 1)


def settle(cluster: Cluster, server: PostgresServer) -> None:
    """Let both servers write out what was loaded, which would otherwise take the disk and a core from the reads."""
    server.query("VACUUM")
    server.query("CHECKPOINT")
    stage.wait_for(lambda: not cluster.redis.client.info("persistence")["aof_rewrite_in_progress"], "Redis's rewrite")
    os.sync()


def read(http: httpx.Client, count: int, times: int, subject: str, report: Report) -> None:
    chance = random.Random(count)
    for measure, request in READS.items():
        taken = []
        for _ in range(times):
            path, is_right = request(clones.order(chance.randrange(count)))
            start = time.perf_counter()
            answer = http.get(path).raise_for_status()
            while answer.json().get("items") == [] and (cursor := answer.json()["next_cursor"]):  # it ran out of time
                answer = http.get(f"{path}&cursor={cursor}").raise_for_status()
            taken.append(1000 * (time.perf_counter() - start))
            assert is_right(answer.json()), f"{path} gave {answer.text[:500]}"
        report.compare(measure, subject, statistics.median(taken))


def drain(cluster: Cluster, count: int) -> None:
    worker = cluster.spawn("worker", "--concurrency", work.PROCESSES)
    stage.wait_for(lambda: stage.count(cluster, "succeeded") == count, "the jobs to succeed")
    worker.terminate()
    worker.wait()


def keep_up(cluster: Cluster, count: int, report: Report) -> None:
    for number in range(count):
        cluster.tools.ship.submit(5_000_000 + number, 500_000 + number // clones.JOBS_OF_A_CUSTOMER, work.PAYLOAD)
    drain(cluster, count)
    ran = zip(range(count), succeeded(cluster), strict=False)
    report.compare(RATE, "drain", work.drain_rate(work.checked(job.result) for _, job in ran))
    mover, start = cluster.deployment.mover, time.perf_counter()
    while mover.copy():
        pass
    report.compare(RATE, "copy", count / (time.perf_counter() - start))
    move(cluster)
    assert not in_redis(cluster), "Some jobs did not move"
