"""The cost of Flower being attached.

The method of the rows `enqueue` and `drain`, with 4,000 jobs, with and without `jobseal flower` on the same cores. It
starts before the first job, and must show the last as succeeded. Nobody has its pages open. There is no target.
"""

import httpx

from benchmarks import stage
from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.systems.jobseal import Jobseal

ROUNDS = 2


def run(plan: Plan, report: Report) -> None:
    for subject, attached in plan.interleaved([("jobseal", False), ("jobseal with Flower", True)]):
        with Jobseal.fresh() as system:
            flower = system.cluster.flower() if attached else None
            tickets, rate = system.fill(plan.size(4000, least=1000))
            report.compare("Enqueue one by one, jobs/s", subject, rate)
            report.compare("Drain, jobs/s", subject, system.drain(tickets))
            if flower:
                await_success(flower.http, tickets[-1])


def await_success(flower: httpx.Client, id: str) -> None:
    def shown() -> bool:
        response = flower.get(f"/api/task/info/{id}")
        return response.is_success and response.json()["state"] == "SUCCESS"

    stage.wait_for(shown, "Flower to show the last job", 60)
