"""1,000,000 queued jobs over 1,000 tenants.

Each tenant's jobs are one batch, with a 200-byte argument each. Redis's bytes for a job are the growth of `used_memory`
as they load. The large backlog is loaded once, and 10,000 over the same tenants afresh in each round. In turn, a worker
with two slots runs 10,000 jobs of either, with the scheduler running; the rate is taken as in the row `drain`.

After each drain of the large one, /metrics is scraped and the first page of each list is fetched five times over HTTP;
the slowest list's median counts. The longest script comes from SLOWLOG, over loading, draining, scraping and listing.
"""

import statistics
import time
from itertools import repeat

import httpx

from benchmarks import gauges, stage, work
from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.slowlog import THRESHOLD_MS, Slowlog
from benchmarks.systems.jobseal import succeeded
from tests.harness.cluster import Cluster

ROUNDS = 3
DRAIN, BYTES, PAGE = "Drain, jobs/s", "Redis's memory for a job, bytes", "First page, ms"
SCRIPT_MS = 10
LISTS = {
    "jobs": "/v1/jobs",
    "queued jobs": "/v1/jobs?state=queued",
    "failed jobs": "/v1/jobs?state=failed",
    "a tool's jobs": "/v1/jobs?tool=noop",
    "a tenant's jobs": "/v1/jobs?tenant=tenant-0",
    "a tenant's succeeded": "/v1/jobs?tenant=tenant-0&state=succeeded",
    "batches": "/v1/batches",
    "queues": "/v1/queues",
}


def run(plan: Plan, report: Report) -> None:
    tenants = plan.size(1000, least=100)
    small = 10 * tenants
    large = tenants * max(plan.size(1_000_000) // tenants, 20 * plan.rounds)
    few, many = f"{small:,} queued", f"{large:,} queued"
    with stage.fresh() as cluster:
        slowlog, empty = Slowlog(cluster), gauges.redis_bytes(cluster.redis)
        for tenant in range(tenants):
            load(cluster, tenant, large // tenants)
            slowlog.collect()
        assert stage.count(cluster, "queued") == large, "Some rows have no job"
        await_rewrite(cluster)
        report.add(BYTES, "jobseal", (gauges.redis_bytes(cluster.redis) - empty) / large)
        cluster.api()
        for subject in plan.interleaved([few, many]):
            if subject == few:
                report.compare(DRAIN, few, drain_small(tenants, small))
            else:
                report.compare(DRAIN, many, drain(cluster, small))
                with cluster.http() as http:
                    browse(http, report)
                slowlog.collect()
    report.target("Drain, large backlog to small", report.ratio(DRAIN, few, many), "at least", 0.8)
    report.target(BYTES, report.median(BYTES), "under", 2000)
    judge_scripts(slowlog, report)
    slowest = max(LISTS, key=lambda name: report.median(PAGE, name))
    report.target(f"Slowest first page ({slowest}), ms", report.median(PAGE, slowest), "under", 50)


def load(cluster: Cluster, tenant: int, count: int) -> None:
    cluster.tools.noop.options(tenant=f"tenant-{tenant}").map(repeat({"payload": work.PAYLOAD}, count), name="backlog")


def await_rewrite(cluster: Cluster) -> None:
    """Loading sets off a rewrite of Redis's log, which would take a core from the drain."""
    stage.wait_for(lambda: not cluster.redis.client.info("persistence")["aof_rewrite_in_progress"], "Redis's rewrite")


def drain_small(tenants: int, count: int) -> float:
    with stage.fresh() as cluster:
        Slowlog(cluster)  # so that both sides pay for it
        for tenant in range(tenants):
            load(cluster, tenant, count // tenants)
        return drain(cluster, count)


def drain(cluster: Cluster, count: int) -> float:
    """The rate of the next `count` jobs."""
    await_rewrite(cluster)
    start, goal = time.time(), stage.count(cluster, "succeeded") + count
    services = [cluster.start("scheduler"), cluster.spawn("worker", "--concurrency", work.PROCESSES)]
    stage.wait_for(lambda: stage.count(cluster, "succeeded") >= goal, "the jobs to succeed")
    for service in services:
        service.terminate()
    for service in services:
        service.wait()
    stamps = (work.checked(job.result) for job in succeeded(cluster))
    return work.drain_rate(sorted(stamp for stamp in stamps if stamp.at > start)[:count])


def browse(http: httpx.Client, report: Report) -> None:
    report.add("Scrape of /metrics, ms", "jobseal", milliseconds(http, "/metrics"))
    for name, path in LISTS.items():
        report.add(PAGE, name, statistics.median(milliseconds(http, path) for _ in range(5)))


def milliseconds(http: httpx.Client, path: str) -> float:
    start = time.perf_counter()
    http.get(path).raise_for_status()
    return 1000 * (time.perf_counter() - start)


def judge_scripts(slowlog: Slowlog, report: Report, case: str = "") -> None:
    ranked = slowlog.longest_first()
    assert ranked, f"The slow log has no script, though loading a batch takes over {THRESHOLD_MS} ms"
    if not slowlog.keeps_its_core:
        report.notes.append("Redis has no real-time priority, so these times include its waits for a core.")
    for name, runs in ranked[:6]:
        report.add(f"Longest run of a script{case}, ms", name, max(runs))
        report.notes.append(
            f"{name}: {len(runs):,} runs over {THRESHOLD_MS} ms, with a median of {statistics.median(runs):.1f} ms; "
            f"{sum(each > SCRIPT_MS for each in runs):,} over {SCRIPT_MS} ms."
        )
    name, runs = ranked[0]
    report.target(f"Longest script{case} ({name}), ms", max(runs), "under", SCRIPT_MS)
