"""Enqueue from one Python client, one by one.

Each system enqueues 2,000 no-op jobs on a fresh Redis, each acknowledged before the next, after 20 that are not timed.
No worker runs, and the queue's length is checked afterwards.
"""

from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.systems.celery import Celery
from benchmarks.systems.dramatiq import Dramatiq
from benchmarks.systems.jobseal import Jobseal
from benchmarks.systems.taskiq import TaskiqLists, TaskiqStreams

ROUNDS = 3
ENQUEUE = "Enqueue one by one, jobs/s"


def run(plan: Plan, report: Report) -> None:
    for kind in plan.interleaved([Celery, Dramatiq, TaskiqStreams, TaskiqLists, Jobseal]):
        with kind.fresh() as system:
            report.add(ENQUEUE, kind.name, system.fill(plan.size(2000))[1])
    report.target("Ratio to Celery", report.ratio(ENQUEUE, Celery.name), "at least", 2)
