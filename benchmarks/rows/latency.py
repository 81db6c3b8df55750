"""Idle submit to result.

With two idle worker processes, one client submits a no-op job and waits for its result in the system's own way. It does
so 300 times, with a pause of 5 to 15 ms between, after 20 trips that are not timed. Dramatiq and Taskiq, which no
target names, make 100 trips, so their p99 says little. Taskiq's client polls, here every millisecond; so does an idle
Dramatiq worker, ever more slowly.
"""

import random
import time

from benchmarks import work
from benchmarks.plan import Plan
from benchmarks.report import Report, percentile
from benchmarks.systems.base import WARM_UP, System
from benchmarks.systems.celery import Celery
from benchmarks.systems.dramatiq import Dramatiq
from benchmarks.systems.jobseal import Jobseal
from benchmarks.systems.taskiq import TaskiqStreams

ROUNDS = 3
TRIPS = {Celery: 300, Dramatiq: 100, TaskiqStreams: 100, Jobseal: 300}
P50, P99 = "Idle round trip p50, ms", "Idle round trip p99, ms"


def trips(system: System, count: int) -> list[float]:
    milliseconds, pauses = [], random.Random(0)
    for _ in range(count):
        time.sleep(pauses.uniform(0.005, 0.015))
        start = time.perf_counter()
        result = system.round_trip()
        milliseconds.append(1000 * (time.perf_counter() - start))
        work.checked(result)
    return milliseconds


def run(plan: Plan, report: Report) -> None:
    for kind in plan.interleaved(list(TRIPS)):
        with kind.fresh() as system:
            system.start_workers()
            system.round_trip()
            time.sleep(0.5)  # for the other process to finish starting
            milliseconds = trips(system, WARM_UP + plan.size(TRIPS[kind]))[WARM_UP:]
        report.compare(P50, kind.name, percentile(milliseconds, 50))
        report.compare(P99, kind.name, percentile(milliseconds, 99))
    report.target("p50, ratio to Celery's", report.ratio(P50, Celery.name), "at most", 1.5)
    report.target("p99, ratio to Celery's", report.ratio(P99, Celery.name), "at most", 3)
