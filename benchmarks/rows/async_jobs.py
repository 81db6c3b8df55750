"""1,000 async jobs that each wait a second, on two processes.

A plain `jobseal worker --concurrency 2` is running and has done one job. The time is from just before `tool.map` is
called until the ledger has the last result, so it includes submitting. Every job must have waited its second.
"""

import time
from itertools import repeat

from benchmarks import stage
from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.work import PROCESSES

ROUNDS = 3
SECONDS = "Submit to last result, s"
WAIT = 1


def run(plan: Plan, report: Report) -> None:
    for _ in range(plan.rounds):
        report.add(SECONDS, "jobseal", measure(plan.size(1000)))
    report.target("Seconds", report.median(SECONDS), "under", 3)


def measure(count: int) -> float:
    with stage.fresh("shared_jobseal") as cluster:
        cluster.start("scheduler")
        cluster.worker(slots=PROCESSES)
        cluster.tools.wait.submit(0).result(60)
        start = time.time()
        batch = cluster.tools.wait.map(repeat({"seconds": WAIT}, count), name="waits")
        stage.wait_for(lambda: stage.count(cluster, "succeeded") == 1 + count, "the jobs to succeed", 60)
        jobs = [row.job for row in batch.rows()]
    assert min(job.result["waited"] for job in jobs) > 0.99 * WAIT, "A job did not wait"
    assert len({job.result["pid"] for job in jobs}) <= PROCESSES, "More processes ran jobs than were asked for"
    return max(job.finished_at.timestamp() for job in jobs) - start
