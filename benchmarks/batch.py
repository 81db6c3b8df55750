"""What a large batch costs its submitter, and what it costs the other tenants.

`submit` maps a tool over a CSV file, and over one ten times as long, each in a new process and on a fresh Redis.
`fairness` queues one tenant's batch for a worker with two slots, lets it run alone, and then submits as another.
"""

import argparse
import importlib
import itertools
import json
import os
import platform
import random
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.harness.cluster import Cluster
from tests.harness.redis_server import RedisServer
from tests.harness.waiting import until

APP = "benchmarks.batch_jobseal"
MEMORY_TARGET = 1.1  # peak RSS, of the long file to the short
TIME_TARGET = 1.5  # time for a row, likewise; the rest is room for a busy machine
TURNOVERS_TARGET = 2
BUSY_TARGET = 0.9  # the share of each slot's time that a lone tenant gets
SLOTS = 2
NAP = 0.1
PROBES = 50


@contextmanager
def fresh_cluster():
    with tempfile.TemporaryDirectory(prefix="jobseal-bench-") as name:
        redis = RedisServer(Path(name, "redis"), appendfsync="everysec")
        # Nothing waits for the disk beyond what the Redis setting itself does.
        with Cluster(Path(name), APP, redis, durability="relaxed") as cluster:
            yield cluster


def submitter(path):
    """Runs in the child, so that the peak is the client's alone."""
    tool = importlib.import_module(APP).rate
    start, cpu = time.perf_counter(), time.process_time()
    batch = tool.map(path, name="rows")
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    print(json.dumps({"seconds": seconds, "cpu": cpu, "peak": peak_rss(), "id": batch.id}))


def peak_rss():
    if sys.platform == "linux":  # where getrusage would count the parent's memory from before the exec
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure_submit(rows):
    with fresh_cluster() as cluster:
        with (path := cluster.folder / "rows.csv").open("w") as file:
            file.write("id,stars,text,shop\n")
            file.writelines(f"{n:07},{n % 5 + 1},Review number {n} of a kettle,Leeds\n" for n in range(rows))
        command = [sys.executable, "-c", f"from benchmarks.batch import submitter; submitter({str(path)!r})"]
        got = json.loads(subprocess.run(command, env=cluster.environment(), stdout=subprocess.PIPE, check=True).stdout)
        assert cluster.app.batch(got["id"]).info().counts == {"queued": rows}, "some rows have no job"
        got["redis"] = cluster.redis.client.info("memory")["used_memory"]
    print(
        f"{rows:<12,}{got['seconds']:<10.1f}{got['seconds'] / rows * 1e6:<9.0f}{got['cpu']:<15.1f}"
        f"{got['peak'] / 1e6:<15.1f}{got['redis'] / 1e6:,.0f}",
        flush=True,
    )
    return got["seconds"] / rows, got["peak"]


def submit(rows):
    print(f"\n{'rows':<12}{'seconds':<10}{'µs/row':<9}{'client CPU s':<15}{'client RSS MB':<15}Redis MB")
    (short_pace, short_peak), (long_pace, long_peak) = measure_submit(rows), measure_submit(10 * rows)
    pace, peak = long_pace / short_pace, long_peak / short_peak
    return [
        verdict(f"Time for a row: {pace:.2f}x (at most {TIME_TARGET})", pace <= TIME_TARGET),
        verdict(f"Peak memory: {peak:.2f}x (at most {MEMORY_TARGET})", peak <= MEMORY_TARGET),
    ]


def fairness(rows):
    with fresh_cluster() as cluster:
        crowd, other = (cluster.tools.nap.options(tenant=name) for name in ("crowd", "other"))
        batch = crowd.map(itertools.repeat({"seconds": NAP}, rows), name="crowd")
        cluster.worker(slots=SLOTS)
        until(lambda: batch.info().done >= 10)
        alone_from = time.time()
        time.sleep(alone_for := 50 * NAP)
        waits = []
        for _ in range(PROBES):
            time.sleep(random.uniform(NAP, 2 * NAP))  # so that submits fall anywhere in a turn
            waits.append((time.time(), other.submit(0).result(60)["start"]))
        time.sleep(3 * NAP)
        ended = itertools.takewhile(lambda row: row.job.state == "succeeded", batch.rows())
        naps, queued = [row.job.result for row in ended], batch.info().counts.get("queued", 0)
    assert queued, "the batch ran out"

    busy = dict.fromkeys((nap["slot"] for nap in naps), 0)
    for nap in naps:
        busy[nap["slot"]] += max(0, min(nap["end"], alone_from + alone_for) - max(nap["start"], alone_from)) / alone_for
    ahead = [sum(submitted < nap["start"] < started for nap in naps) for submitted, started in waits]
    longest = max(started - submitted for submitted, started in waits)
    print(f"\nOne tenant's {rows:,} jobs of {NAP} s on {SLOTS} slots; {queued:,} were still queued at the end.")
    print(f"Another's {PROBES} submits waited at most {longest:.3f} s, and for {sum(ahead)} of its starts in all.")
    shares = " and ".join(f"{share:.0%}" for share in busy.values())
    return [
        verdict(f"Most starts ahead of one: {max(ahead)} (at most {TURNOVERS_TARGET})", max(ahead) <= TURNOVERS_TARGET),
        verdict(
            f"Alone, it kept the slots {shares} busy (at least {BUSY_TARGET:.0%})",
            len(busy) == SLOTS and min(busy.values()) >= BUSY_TARGET,
        ),
    ]


def verdict(figure, met):
    print(f"{figure}. {'Met' if met else 'MISSED'}.", flush=True)
    return met


def main():
    parts = {"submit": submit, "fairness": fairness}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="in the shorter file, and in the queued batch")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, appendfsync everysec")
    met = [each for name in ([options.only] if options.only else parts) for each in parts[name](options.rows)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
