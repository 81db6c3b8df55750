"""Enqueue from one Python client, one by one.

Each system enqueues 2,000 no-op jobs on a fresh Redis, each acknowledged before the next, after 20 that are not timed.
The workers start only afterwards, and every job's result is checked.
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
            tickets, rate = system.fill(plan.size(2000))
            system.finish(tickets)
        report.compare(ENQUEUE, kind.name, rate)
    report.target("Ratio to Celery", report.ratio(ENQUEUE, Celery.name), "at least", 2)
