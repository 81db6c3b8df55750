"""Drain of no-op jobs that are not repeatable, beside Celery with late acknowledgement.

The method is that of `drain`, with backlogs of 6,000 and 3,000. jobseal's tool declares `effect="write"`.
"""

from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.rows.drain import DRAIN, measure
from benchmarks.systems.celery import CeleryLateAcks
from benchmarks.systems.jobseal import JobsealWrites

ROUNDS = 3


def run(plan: Plan, report: Report) -> None:
    measure(plan, report, [CeleryLateAcks, JobsealWrites])
    report.target("Ratio to Celery with late acks", report.ratio(DRAIN, CeleryLateAcks.name), "at least", 2.5)
