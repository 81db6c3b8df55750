"""Drain of no-op jobs by two worker processes.

A backlog of 10,000 jobs with a 200-byte argument is enqueued one by one on a fresh Redis, and then the workers start.
Celery gets 3,000 and Dramatiq 6,000, so that their drains last no longer than the others'. Every job returns its
process and the time, and every result is stored, read back and checked. The rate comes from those times, in the same
way for all: from when both processes are at work and a tenth is done, until a tenth is left. Taskiq runs on both of
its Redis queues, and the faster one counts.
"""

from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.systems.base import System
from benchmarks.systems.celery import Celery
from benchmarks.systems.dramatiq import Dramatiq
from benchmarks.systems.jobseal import Jobseal
from benchmarks.systems.taskiq import TaskiqLists, TaskiqStreams

ROUNDS = 3
DRAIN = "Drain, jobs/s"


def measure(plan: Plan, report: Report, kinds: list[type[System]]) -> None:
    for kind in plan.interleaved(kinds):
        with kind.fresh() as system:
            tickets, _ = system.fill(plan.size(round(10_000 * kind.share), least=1000))
            report.compare(DRAIN, kind.name, system.drain(tickets))


def run(plan: Plan, report: Report) -> None:
    measure(plan, report, [Celery, Dramatiq, TaskiqStreams, TaskiqLists, Jobseal])
    taskiq = max(TaskiqStreams.name, TaskiqLists.name, key=lambda name: report.median(DRAIN, name))
    report.target("Ratio to Celery", report.ratio(DRAIN, Celery.name), "at least", 6)
    report.target(f"Ratio to {taskiq}", report.ratio(DRAIN, taskiq), "at least", 1.1)
