"""50,000 generations in flight, polled every 30 s.

They are submitted in one batch to one `jobseal poller` with its defaults, so their polls come in waves as dense as the
poller could submit them. Redis syncs every write. Once all are in flight it is watched for 65 s. A poll's lateness is
the time since that generation's previous call, less 30 s; one that is overdue when the watch ends counts with its
lateness so far. Memory is the highest PSS of all the poller's processes together, read every second. The provider
answers from within the process, so an HTTP client's cost is not included.
"""

import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from benchmarks import gauges, stage
from benchmarks.generations_jobseal import POLL_EVERY
from benchmarks.plan import Plan
from benchmarks.report import Report, percentile

ROUNDS = 1
MEMORY, P99, POLLING = "Poller's PSS, MB", "Lateness p99, s", "Processes that made calls"


def run(plan: Plan, report: Report) -> None:
    for _ in range(plan.rounds):
        measure(plan.size(50_000), plan.size(65, least=POLL_EVERY + 2), report)
    report.target(POLLING, report.median(POLLING), "at most", 1)
    report.target(MEMORY, report.median(MEMORY), "under", 300)
    report.target(P99, report.median(P99), "under", 1)


def measure(count: int, seconds: int, report: Report) -> None:
    with stage.fresh("generations_jobseal") as cluster:
        cluster.start("scheduler")
        poller = cluster.start("poller", BENCH_CALLS=(log := cluster.folder / "calls"))
        cluster.tools.Endless.map(({"number": number} for number in range(count)), name="endless")
        stage.wait_for(lambda: stage.count(cluster, "generating") == count, "every generation to be in flight")
        start, cpu, sizes = time.time(), gauges.cpu_seconds(poller), []
        redis_cpu = gauges.redis_cpu_seconds(cluster.redis)
        while time.time() < start + seconds:
            time.sleep(1)
            sizes.append(gauges.megabytes(poller))
        end, cpu = time.time(), gauges.cpu_seconds(poller) - cpu
        redis_cpu = gauges.redis_cpu_seconds(cluster.redis) - redis_cpu
        calls, pids = read(log)
        assert stage.count(cluster, "generating") == len(calls) == count, "Some generations are not in flight"
        report.add("Processes of the poller", "jobseal", len(poller.family()))
    late = [then - last - POLL_EVERY for times in calls.values() for last, then in pairwise(times) if then >= start]
    late += [overdue for times in calls.values() if (overdue := end - times[-1] - POLL_EVERY) > 0]
    report.add(POLLING, "jobseal", len(pids))
    report.add(MEMORY, "jobseal", max(sizes))
    report.add("Poller's CPU, % of a core", "jobseal", 100 * cpu / (end - start))
    report.add("Redis's CPU, % of a core", "jobseal", 100 * redis_cpu / (end - start))
    report.add("Lateness p50, s", "jobseal", percentile(late, 50))
    report.add(P99, "jobseal", percentile(late, 99))


def read(log: Path) -> tuple[dict[str, list[float]], set[str]]:
    """The times of each generation's calls, and the processes that made them."""
    calls, pids = defaultdict(list), set()
    for line in log.read_text().split("\n")[:-1]:
        number, pid, at = line.split()
        calls[number].append(float(at))
        pids.add(pid)
    return calls, pids
