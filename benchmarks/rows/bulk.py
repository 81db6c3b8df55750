"""Enqueue in bulk.

One call of `tool.map` checks, seals and admits 10,000 rows, after a batch of 20 that is not timed. Celery enqueues
2,000 one by one, as in the row `enqueue`. The workers start only afterwards, and every job's result is checked.
"""

import time
from itertools import repeat

from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.systems.base import WARM_UP
from benchmarks.systems.celery import Celery
from benchmarks.systems.jobseal import Jobseal
from benchmarks.work import PAYLOAD

ROUNDS = 3
BULK = "Enqueue in bulk, jobs/s"
PEER = "Celery, one by one"


def celery(plan: Plan) -> float:
    with Celery.fresh() as system:
        tickets, rate = system.fill(plan.size(2000))
        system.finish(tickets)
    return rate


def jobseal(plan: Plan) -> float:
    count = plan.size(10_000)
    with Jobseal.fresh() as system:
        noop = system.cluster.tools.noop
        warm_up = noop.map(repeat({"payload": PAYLOAD}, WARM_UP), name="warm-up")
        start = time.perf_counter()
        timed = noop.map(repeat({"payload": PAYLOAD}, count), name="timed")
        seconds = time.perf_counter() - start
        assert system.queued() == WARM_UP + count, "Some rows have no job"
        system.finish([row.job.id for batch in (warm_up, timed) for row in batch.rows()])
    return count / seconds


def run(plan: Plan, report: Report) -> None:
    for subject, measure in plan.interleaved([(PEER, celery), ("jobseal", jobseal)]):
        report.compare(BULK, subject, measure(plan))
    report.target("Ratio to Celery's one by one", report.ratio(BULK, PEER), "at least", 10)
