"""The cost of `appendfsync always`.

The method of the rows `enqueue` and `drain`, with 3,000 jobs (1,000 for Celery). jobseal runs on both settings, with
`durability` relaxed on `everysec`; the peers run on `always`, as in every other row. The figures depend on the disk
under the temporary folder, which TMPDIR chooses. There is no target.
"""

from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.systems.celery import Celery
from benchmarks.systems.jobseal import Jobseal
from benchmarks.systems.taskiq import TaskiqStreams

ROUNDS = 2
SUBJECTS = [(Jobseal, "everysec"), (Jobseal, "always"), (Celery, "always"), (TaskiqStreams, "always")]


def run(plan: Plan, report: Report) -> None:
    for kind, fsync in plan.interleaved(SUBJECTS):
        with kind.fresh(fsync) as system:
            tickets, rate = system.fill(plan.size(round(3000 * kind.share), least=1000))
            report.compare("Enqueue one by one, jobs/s", f"{kind.name}, {fsync}", rate)
            report.compare("Drain, jobs/s", f"{kind.name}, {fsync}", system.drain(tickets))
