"""Workflows of three `write` steps, beside DBOS on PostgreSQL, with every write synced to the disk.

Each system has two processes, and each step hands on 200 bytes. Each system's faster way counts.

jobseal runs a backlog of 2,000 on a Redis with `appendfsync always` and `strict` durability, so a step's start and its
result are both on disk. It runs them one to a slot, and as a shared async workflow. Shared ones end in bursts, so its
rate is taken over the whole run, from the first start to the last step.

DBOS records only a step's result, on a PostgreSQL with its default `fsync` and `synchronous_commit`. Its processes call
600 workflows directly, which spares them its queue, in one thread and in eight. Its rate is taken as in `drain`.
"""

import sys

from benchmarks import gauges, stage, work
from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.systems.jobseal import succeeded
from tests.harness.cluster import ROOT
from tests.harness.postgres_server import PostgresServer
from tests.harness.process import Process

ROUNDS = 3
RATE = "Workflows/s"
DBOS = {"DBOS, 1 thread": 1, "DBOS, 8 threads": 8}
JOBSEAL = {"jobseal": "three_steps", "jobseal, shared": "three_shared_steps"}


def run(plan: Plan, report: Report) -> None:
    for subject in plan.interleaved([*DBOS, *JOBSEAL]):
        if subject in DBOS:
            report.compare(RATE, subject, on_dbos(plan.size(600, least=200), DBOS[subject]))
        else:
            on_jobseal(plan.size(2000, least=400), subject, report)
    theirs, ours = (max(ways, key=lambda name: report.median(RATE, name)) for ways in (DBOS, JOBSEAL))
    report.target(f"Ratio of {ours} to {theirs}", report.ratio(RATE, theirs, ours), "at least", 3)


def on_jobseal(count: int, subject: str, report: Report) -> None:
    with stage.fresh("workflows_jobseal") as cluster:
        for _ in range(count):
            getattr(cluster.tools, JOBSEAL[subject]).submit(work.PAYLOAD)
        cluster.start("scheduler")
        worker = cluster.worker(slots=work.PROCESSES)

        def gauge() -> tuple[int, float, float]:
            return (
                stage.count(cluster, "succeeded"),
                gauges.cpu_seconds(worker),
                gauges.redis_cpu_seconds(cluster.redis),
            )

        before = gauge()
        stage.wait_for(lambda: stage.count(cluster, "succeeded") == count, "jobseal to drain")
        done, *spent = (now - then for now, then in zip(gauge(), before, strict=True))
        ended = list(succeeded(cluster))
        last, first = max(work.checked(job.result).at for job in ended), min(job.started_at for job in ended)
        report.compare(RATE, subject, len(ended) / (last - first.timestamp()))
        for whose, seconds in zip(("Worker", "Redis"), spent, strict=True):
            report.add(f"{whose}'s CPU for a workflow, ms", subject, 1000 * seconds / done)


def on_dbos(count: int, threads: int) -> float:
    with PostgresServer(fsync="on") as postgres:

        def results(*counts: int) -> list[str]:
            program, processes = [sys.executable, "-m", "benchmarks.workflows_dbos", postgres.url], []
            try:
                for number, each in enumerate(counts):
                    command = [*program, name := f"dbos-{each}-{number}", str(each), str(threads)]
                    processes.append(Process(command, postgres.folder / f"{name}.log", cwd=ROOT))
                for process in processes:
                    assert process.wait(600) == 0, process.output
            finally:
                for process in processes:
                    process.kill()
            return [line for process in processes for line in process.output.splitlines() if line[:1].isdigit()]

        results(1)  # which makes its tables
        stamps = [work.checked(line) for line in results(*[count // work.PROCESSES] * work.PROCESSES)]
        ((recorded,),) = postgres.query("SELECT count(*) FROM dbos.operation_outputs")
        assert recorded == 3 * (len(stamps) + 1), f"DBOS recorded {recorded} steps of {len(stamps)} workflows"
        return work.drain_rate(stamps)
