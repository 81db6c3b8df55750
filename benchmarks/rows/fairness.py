"""What one tenant's large batch costs another tenant.

One tenant queues 100,000 jobs of 0.1 s for a worker with two slots, and runs alone for 5 s: it should keep both slots
busy. Then another tenant submits 50 jobs, one at a time, and the batch's starts between each submit and its start are
counted.
"""

import itertools
import random
import time

from benchmarks import stage
from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.work import PROCESSES

ROUNDS = 1
NAP = 0.1
ALONE = 50 * NAP
AHEAD, BUSY = "Most starts ahead of one submit", "Least busy slot when alone, %"


def run(plan: Plan, report: Report) -> None:
    for _ in range(plan.rounds):
        measure(plan.size(100_000, least=2000), plan.size(50, least=5), report)
    report.target(AHEAD, max(report.figures[AHEAD]["jobseal"]), "at most", 2)
    report.target(BUSY, report.median(BUSY), "at least", 90)


def measure(rows: int, probes: int, report: Report) -> None:
    with stage.fresh("batch_jobseal") as cluster:
        crowd, other = (cluster.tools.nap.options(tenant=name) for name in ("crowd", "other"))
        batch = crowd.map(itertools.repeat({"seconds": NAP}, rows), name="crowd")
        cluster.worker(slots=PROCESSES)
        stage.wait_for(lambda: batch.info().done >= 10, "the batch to start")
        alone_from = time.time()
        time.sleep(ALONE)
        waits = []
        for _ in range(probes):
            time.sleep(random.uniform(NAP, 2 * NAP))  # so that submits fall anywhere in a turn
            waits.append((time.time(), other.submit(0).result(60)["start"]))
        time.sleep(3 * NAP)
        ended = itertools.takewhile(lambda row: row.job.state == "succeeded", batch.rows())
        naps = [row.job.result for row in ended]
        assert batch.info().counts.get("queued"), "The batch ran out"

    busy = dict.fromkeys((nap["slot"] for nap in naps), 0.0)
    for nap in naps:
        busy[nap["slot"]] += max(0, min(nap["end"], alone_from + ALONE) - max(nap["start"], alone_from)) / ALONE
    ahead = [sum(submitted < nap["start"] < started for nap in naps) for submitted, started in waits]
    report.add(AHEAD, "jobseal", max(ahead))
    report.add("Longest wait, s", "jobseal", max(started - submitted for submitted, started in waits))
    report.add(BUSY, "jobseal", 100 * min(busy.values()) if len(busy) == PROCESSES else 0)
