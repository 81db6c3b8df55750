"""10,000 steps in one workflow, against 1,000.

The steps are `write` steps, on a Redis with `appendfsync always`. The workflow sleeps for 50 ms after the last, so the
time includes one replay of them all. It is read inside the workflow, from its first step to its end.
"""

from benchmarks import stage
from benchmarks.plan import Plan
from benchmarks.report import Report

ROUNDS = 3
SECONDS = "One workflow, s"


def run(plan: Plan, report: Report) -> None:
    few = min(plan.size(1000, least=20), 1000)
    names = {count: f"{count:,} steps" for count in (few, 10 * few)}
    with stage.fresh("workflows_jobseal") as cluster:
        cluster.start("scheduler")
        cluster.worker(slots=1)
        cluster.tools.many_steps.submit(10).result(60)
        for count in plan.interleaved(list(names)):
            report.compare(SECONDS, names[count], cluster.tools.many_steps.submit(count).result(600))
    report.target("Ten times the steps, in time", report.ratio(SECONDS, *names.values()), "at most", 12)
