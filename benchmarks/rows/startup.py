"""Starting a worker, beside Celery's prefork pool.

Each of jobseal's slots imports the app, unless the worker has `--preload`. Celery imports it once and forks. The small
app has one tool, and the heavy one also sets Django up with its admin and imports pandas. A job for each slot is queued
first, and holds its slot until all have one. The time is from starting the command until the last of them begins. The
memory is the PSS of all the worker's processes a second later. Each system is started once beforehand, so that its
modules are compiled and cached.
"""

import sys
import time
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benchmarks import gauges, noop_celery, stage, startup_work
from benchmarks.plan import Plan
from benchmarks.report import Report
from tests.harness.cluster import Cluster
from tests.harness.process import Process

ROUNDS = 2
SYSTEMS = ("Celery", "jobseal", "jobseal --preload")


class Start(NamedTuple):
    seconds: float
    megabytes: float


def run(plan: Plan, report: Report) -> None:
    for system in SYSTEMS[:2]:
        measure(system, "heavy", 1)
    for app, slots in product(("small", "heavy"), (2, plan.size(8, least=3))):
        for system in plan.interleaved(SYSTEMS):
            start = measure(system, app, slots)
            report.compare(f"Start, {app} app, {slots} slots, s", system, start.seconds)
            report.compare(f"PSS, {app} app, {slots} slots, MB", system, start.megabytes)


def measure(system: str, app: str, slots: int) -> Start:
    with stage.fresh("startup_jobseal") as cluster:
        (folder := cluster.folder / "begun").mkdir()
        enqueue(cluster, system, folder, slots)
        began, worker = time.time(), spawn(cluster, system, app, slots)
        stage.wait_for(lambda: len(list(folder.iterdir())) == slots or not worker.alive, "every slot to have a job")
        time.sleep(1)
        megabytes = gauges.megabytes(worker)
        return Start(max(float(path.read_text()) for path in folder.iterdir()) - began, megabytes)


def enqueue(cluster: Cluster, system: str, folder: Path, slots: int) -> None:
    with noop_celery.make(cluster.redis.url) as celery:
        for _ in range(slots):
            if system == "Celery":
                celery.send_task("meet", (str(folder), slots), ignore_result=True)
            else:
                cluster.tools.meet.submit(str(folder), slots)


def spawn(cluster: Cluster, system: str, app: str, slots: int) -> Process:
    heavy = {startup_work.HEAVY: 1} if app == "heavy" else {}
    if system == "Celery":
        program = [sys.executable, "-m", "celery", "-A", "benchmarks.startup_celery"]
        return cluster.spawn("worker", "--concurrency", slots, program=program, **heavy)
    return cluster.spawn("worker", "--concurrency", slots, *system.split()[1:], **heavy)
