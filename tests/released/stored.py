"""A deployment as a release left it. `python -m tests.released.stored FOLDER` stores a new one.

A folder that has been released is never written again. What would expire in it does so ten years after it was made.
"""

import gzip
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from jobseal.base import limits
from tests.harness.cluster import Cluster
from tests.harness.waiting import reaches, until
from tests.released import additions

MODULE = "tests.released.app"
LASTING = dict.fromkeys(("retention", "snapshot_ttl", "approval_ttl", "artifact_ttl"), limits.DELAY_SECONDS)
DATABASES = ("history.db", "shop.db")  # jobseal's own, and the user's, which has the outbox


def dump(redis):
    """By value, which any Redis or Valkey can take back. Keys that expire are left out."""
    read = {
        "string": redis.get,
        "hash": redis.hgetall,
        "set": lambda key: sorted(redis.smembers(key)),
        "list": lambda key: redis.lrange(key, 0, -1),
        "zset": lambda key: dict(redis.zrange(key, 0, -1, withscores=True)),
    }
    return [[key, kind := redis.type(key), read[kind](key)] for key in sorted(redis.scan_iter()) if redis.ttl(key) < 0]


def restore(folder, cluster):
    redis = cluster.redis.client
    write = {
        "string": redis.set,
        "hash": lambda key, value: redis.hset(key, mapping=value),
        "set": lambda key, value: redis.sadd(key, *value),
        "list": lambda key, value: redis.rpush(key, *value),
        "zset": redis.zadd,
    }
    for key, kind, value in map(json.loads, (folder / "redis.jsonl").read_text().splitlines()):
        write[kind](key, value)
    shutil.copytree(folder / "artifacts", cluster.settings["artifacts"], dirs_exist_ok=True)
    return json.loads((folder / "known.json").read_text())


def dump_databases(scratch, folder):
    for name in DATABASES:
        with closing(sqlite3.connect(scratch / name)) as database:
            database.execute("VACUUM INTO ?", [str(compact := scratch / f"compact-{name}")])
        (folder / f"{name}.gz").write_bytes(gzip.compress(compact.read_bytes(), mtime=0))


def restore_databases(folder, scratch):
    for name in DATABASES:
        (scratch / name).write_bytes(gzip.decompress((folder / f"{name}.gz").read_bytes()))


def jobs_in_every_state(cluster, approver):
    tools = cluster.tools
    waiting = tools.later.submit(1)
    wanted = {
        "succeeded": (tools.double.options(idempotency_key="once").submit(21), "succeeded"),
        "with a file": (tools.shout.submit(cluster.app.upload(b"quiet", name="quiet.txt")), "succeeded"),
        "failed": (tools.double.submit(-1), "failed"),
        "cancelled": (tools.later.submit(0), "queued"),
        "in review": (tools.crash.submit(), "needs_review"),
        "queued": (waiting, "queued"),
        "dependant": (tools.double.options(after=waiting).submit(4), "blocked"),
        "delayed": (tools.double.options(delay=limits.DELAY_SECONDS).submit(5), "scheduled"),
        "parent": (tools.parent.submit(), "blocked"),
        "unapproved": (tools.pay.submit(1.5), "awaiting_approval"),
        "approved": (tools.pay.submit(2.5), "awaiting_approval"),
        "generating": (tools.Render.submit("a fox"), "generating"),
        "running": (tools.resume.submit(), "running"),
    }
    for job, state in wanted.values():
        reaches(job, state)
    jobs = {name: job for name, (job, _) in wanted.items()}
    jobs["cancelled"].cancel()
    approver.job(jobs["approved"].id).approve(jobs["approved"].info())
    until(lambda: cluster.effects("checkpointed") and jobs["generating"].info().generation.ref)
    return {name: job.id for name, job in jobs.items()}


def make(folder, cluster):
    cluster.tools.outbox.table.create(cluster.tools.shop)
    cluster.spawn("worker", "--concurrency", 5, "--queues", "default")
    known = {"key": cluster.key()}
    for service in ("poller", "scheduler"):
        cluster.spawn(service)
    until(lambda: all(map(cluster.has_joined, cluster.processes)), 300)
    api = cluster.api()
    with cluster.client("approver") as approver, cluster.http() as http:
        added = additions.moved_jobs(cluster) | additions.jobs_in_redis(cluster)
        ids = {name: job.id for name, job in added.items()} | jobs_in_every_state(cluster, approver)
        Path(rows := cluster.folder / "rows.csv").write_text("n,city\n1,Oslo\n2,Lima\n")
        cluster.tools.later.map(rows, name="rows")
        yearly = {"name": "yearly", "tool": "double", "input": {"n": 1}, "cron": "0 0 29 2 *", "missed": "skip"}
        http.post("/v1/schedules", json=yearly).raise_for_status()
        http.post("/v1/skills", json={"name": "tone", "text": "Be brief.", "status": "active"}).raise_for_status()
        for process in cluster.processes:
            if process is not api:
                process.kill()
        paths = [f"/v1/jobs/{id}{tail}" for id in ids.values() for tail in ("", "/events")]
        paths += [f"/v1/jobs/{job.id}/steps" for job in added.values() if job.info().tool == "fulfil"]
        paths += ["/v1/batches/rows", "/v1/skills/tone", "/v1/tenants/default"]
        answers = {path: http.get(path).raise_for_status().json() for path in paths}
    known |= {"jobs": ids, "snapshot": cluster.tools.double.prepare(8), "answers": answers}
    known["in the outbox"] = additions.row_in_the_outbox(cluster)
    api.kill()
    dump_databases(cluster.folder, folder)
    shutil.copytree(cluster.settings["artifacts"], folder / "artifacts")
    (folder / "redis.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in dump(cluster.redis.client)))
    (folder / "known.json").write_text(json.dumps(known) + "\n")


if __name__ == "__main__":
    (target := Path(sys.argv[1]).absolute()).mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RELEASED_SHOP"] = f"{scratch}/shop.db"
        with Cluster(Path(scratch), MODULE, database_url=f"sqlite:///{scratch}/history.db", **LASTING) as fresh:
            make(target, fresh)
