"""How fast two worker processes drain a backlog of no-op jobs, beside plain Celery.

Each measurement gets a fresh Redis. The backlog is enqueued first, and the rate is taken between the first
and the last result as the store records them, so neither side's start-up counts. Rounds are interleaved.
"""

import argparse
import json
import os
import platform
import statistics
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

from benchmarks import noop_celery
from jobseal.jobs.records import JobFilter
from jobseal.ledger import jobs as ledger_jobs
from tests.harness.cluster import Cluster
from tests.harness.process import Process
from tests.harness.redis_server import RedisServer

PAYLOAD = "x" * 200
TARGET = 3.0


def jobseal(cluster, count):
    start = time.perf_counter()
    for _ in range(count):
        cluster.tools.noop.submit(PAYLOAD)
    enqueue = count / (time.perf_counter() - start)
    cluster.spawn("worker", "--concurrency", 2)
    wait_for(lambda: cluster.overview().counts["succeeded"] == count)
    finished, cursor = [], None
    while len(finished) < count:
        page, cursor = cluster.ledger.run(ledger_jobs.page(JobFilter(), cursor, 500))
        finished += [(job.finished_at, job.result) for job in (stored.info() for stored in page)]
    return enqueue, drain_rate(finished)


def celery(cluster, count):
    noop, redis = noop_celery.make(cluster.redis.url).tasks["noop"], cluster.redis.client
    start = time.perf_counter()
    ids = [noop.delay(PAYLOAD).id for _ in range(count)]
    enqueue = count / (time.perf_counter() - start)
    command = [sys.executable, "-m", "celery", "-A", "benchmarks.noop_celery", "worker", "--concurrency", "2"]
    cluster.processes.append(Process(command, cluster.folder / "celery.log", cluster.environment()))
    keys = [f"celery-task-meta-{id}" for id in ids]
    wait_for(lambda: redis.exists(keys[-1]) and redis.exists(*keys) == count)
    stored = map(json.loads, redis.mget(keys))
    return enqueue, drain_rate([(datetime.fromisoformat(meta["date_done"]), meta["result"]) for meta in stored])


def drain_rate(finished):
    times, results = zip(*finished, strict=True)
    assert set(results) == {len(PAYLOAD)}, "a job gave the wrong result"
    return (len(times) - 1) / (max(times) - min(times)).total_seconds()


def wait_for(condition):
    end = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < end, "the backlog did not drain"
        time.sleep(0.25)


def measure(system, count, fsync):
    with tempfile.TemporaryDirectory(prefix="jobseal-bench-") as name:
        redis = RedisServer(Path(name, "redis"), appendfsync=fsync)
        # Neither side waits for the disk beyond what the Redis setting itself does.
        with Cluster(Path(name), "benchmarks.noop_jobseal", redis, durability="relaxed") as cluster:
            return system(cluster, count)


def spread(values):
    return f"{statistics.median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--fsync", nargs="+", default=["everysec", "always"], choices=["everysec", "always"])
    options = parser.parse_args()
    print(f"{options.jobs:,} jobs, {options.rounds} rounds, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(f"\n{'appendfsync':<13}{'system':<9}{'enqueue/s':<26}{'drain/s':<26}drain ratio")
    ratios = []
    for fsync in options.fsync:
        rates = {celery: [], jobseal: []}
        for _ in range(options.rounds):
            for system, measured in rates.items():
                measured.append(measure(system, options.jobs, fsync))
        baseline = statistics.median(drain for _, drain in rates[celery])
        for system, measured in rates.items():
            enqueue, drain = zip(*measured, strict=True)
            ratio = statistics.median(drain) / baseline
            print(f"{fsync:<13}{system.__name__:<9}{spread(enqueue):<26}{spread(drain):<26}{ratio:.1f}x", flush=True)
        ratios.append(ratio)
    print(f"\nTarget: {TARGET:.0f}x Celery's drain. {'Met' if min(ratios) >= TARGET else 'MISSED'}.")
    return int(min(ratios) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
