"""What a large batch costs its submitter.

`tool.map` loads a CSV file of 100,000 rows, and one ten times as long, each in a new process and on a fresh Redis. The
longer should take no more memory, and no more time for a row; the targets leave room for a busy machine.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import batch_jobseal, gauges, stage
from benchmarks.plan import Plan
from benchmarks.report import Report

ROUNDS = 1
PACE, PEAK = "Time for a row, µs", "Submitter's peak RSS, MB"


def run(plan: Plan, report: Report) -> None:
    rows = plan.size(100_000)
    sizes = {f"{count:,} rows": count for count in (rows, 10 * rows)}
    for subject in plan.interleaved(list(sizes)):
        for name, value in measure(sizes[subject]).items():
            report.compare(name, subject, value)
    short, long = sizes
    report.target("Time for a row, long to short", report.ratio(PACE, short, long), "at most", 1.5)
    report.target("Peak memory, long to short", report.ratio(PEAK, short, long), "at most", 1.1)


def measure(rows: int) -> dict[str, float]:
    with stage.fresh("batch_jobseal") as cluster:
        with (path := cluster.folder / "rows.csv").open("w") as file:
            file.write("id,stars,text,shop\n")
            file.writelines(f"{n:07},{n % 5 + 1},Review number {n} of a kettle,Leeds\n" for n in range(rows))
        command = [sys.executable, "-m", __name__, str(path)]
        got = json.loads(subprocess.run(command, env=cluster.environment(), stdout=subprocess.PIPE, check=True).stdout)
        assert cluster.app.batch(got["id"]).info().counts == {"queued": rows}, "Some rows have no job"
        return {
            PACE: 1e6 * got["seconds"] / rows,
            "Submitter's CPU for a row, µs": 1e6 * got["cpu"] / rows,
            PEAK: got["peak"] / gauges.MB,
            "Redis's memory, MB": gauges.redis_bytes(cluster.redis) / gauges.MB,
        }


def submit(path: str) -> None:
    """Runs in the child, so that the peak is the submitter's alone."""
    start, cpu = time.perf_counter(), time.process_time()
    batch = batch_jobseal.rate.map(path, name="rows")
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    print(json.dumps({"seconds": seconds, "cpu": cpu, "peak": peak_rss(), "id": batch.id}))


def peak_rss() -> int:
    if sys.platform == "linux":  # where getrusage would count the parent's memory from before the exec
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    submit(sys.argv[1])
