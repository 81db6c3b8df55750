"""Enqueue in bulk.

One call of `tool.map` checks, seals and admits 10,000 rows, after a batch of 20 that is not timed. Celery enqueues
2,000 one by one, as in the row `enqueue`. No worker runs, and the queue's length is checked afterwards.
"""

import time
from itertools import repeat

from benchmarks import stage
from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.systems.base import WARM_UP
from benchmarks.systems.celery import Celery
from benchmarks.work import PAYLOAD

ROUNDS = 3
BULK = "Enqueue in bulk, jobs/s"
PEER = "Celery, one by one"


def celery(plan: Plan) -> float:
    with Celery.fresh() as system:
        return system.fill(plan.size(2000))[1]


def jobseal(plan: Plan) -> float:
    count = plan.size(10_000)
    with stage.fresh() as cluster:
        cluster.tools.noop.map(repeat({"payload": PAYLOAD}, WARM_UP), name="warm-up")
        start = time.perf_counter()
        cluster.tools.noop.map(repeat({"payload": PAYLOAD}, count), name="timed")
        seconds = time.perf_counter() - start
        assert stage.count(cluster, "queued") == WARM_UP + count, "Some rows have no job"
    return count / seconds


def run(plan: Plan, report: Report) -> None:
    for subject, measure in plan.interleaved([(PEER, celery), ("jobseal", jobseal)]):
        report.add(BULK, subject, measure(plan))
    report.target("Ratio to Celery's one by one", report.ratio(BULK, PEER), "at least", 10)
