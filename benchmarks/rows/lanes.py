"""Redis's CPU for each job when 200 tools are busy, against 2.

10,000 jobs are queued for the tools in turn, so that each job is in another lane than the one before. A worker with two
slots drains them, with the scheduler running. Redis's CPU is counted from the time that a tenth of them have succeeded
until nine tenths have. This is done for ordinary tools, for shared tools, and for ordinary tools with ten tenants that
each have jobs in every lane.
"""

from benchmarks import gauges, stage
from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.work import PROCESSES

ROUNDS = 3
FEW, MANY = 2, 200
CASES = {"ordinary tools": ("ordinary", 1), "shared tools": ("shared", 1), "ten tenants": ("ordinary", 10)}


def run(plan: Plan, report: Report) -> None:
    for case, (kind, tenants) in CASES.items():
        measure = f"Redis's CPU a job, {case}, µs"
        for tools in plan.interleaved([FEW, MANY]):
            report.compare(measure, f"{tools} tools", microseconds(kind, tools, tenants, plan.size(10_000, least=2000)))
        ratio = report.ratio(measure, f"{FEW} tools", f"{MANY} tools")
        report.target(f"{MANY} busy tools to {FEW}, {case}", ratio, "under", 1.5)


def microseconds(kind: str, tools: int, tenants: int, jobs: int) -> float:
    with stage.fresh("lanes_jobseal") as cluster:

        def reading_at(goal: float) -> tuple[int, float]:
            stage.wait_for(lambda: stage.count(cluster, "succeeded") >= goal, "the jobs to succeed")
            return stage.count(cluster, "succeeded"), gauges.redis_cpu_seconds(cluster.redis)

        for number in range(jobs):
            tool = getattr(cluster.tools, kind)[number % tools]
            tool.options(tenant=f"tenant-{number // tools % tenants}").submit(number)
        cluster.start("scheduler")
        cluster.spawn("worker", "--concurrency", PROCESSES)
        (first, before), (last, after) = reading_at(0.1 * jobs), reading_at(0.9 * jobs)
        assert last > first, "The drain was too short to measure. Use a larger --scale."
        return 1e6 * (after - before) / (last - first)
