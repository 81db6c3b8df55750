"""Two workers for jobs and their children, which a test steps by hand."""

import itertools
from contextlib import contextmanager

from jobseal.executor.abort import Abort
from jobseal.executor.attempt import run_attempt
from jobseal.executor.runtime import Runtime
from jobseal.storage.ledger import attempts, fleet
from tests.harness.cluster import Cluster
from tests.harness.emptying import start_afresh
from tests.harness.waiting import until
from tests.ledger import audit


class Bench:
    """The worker `parents` serves the default queue, and `kids` the other."""

    def __init__(self, cluster):
        self.cluster, self.tools, self.app, self.run = cluster, cluster.tools, cluster.app, cluster.ledger.run
        self.redis, self.keys, self.turns = cluster.redis.client, cluster.ledger.keys, itertools.count(1)
        self.runtime = Runtime(
            cluster.app.deployment.jobs, cluster.app.deployment.hooks, cluster.app.deployment.resources
        )
        self.serve("parents", "default")
        self.serve("kids", "kids")

    def serve(self, worker, queue, kind="tool"):
        specs = self.app.deployment.catalog.runnable()
        lanes = [n for spec in specs if (spec.declared.queue, spec.declared.kind) == (queue, kind) for n in spec.lanes]
        self.run(fleet.heartbeat(worker, fleet.Offer(kind, 1, lanes), {}, 3600))

    def claim(self, worker):
        return self.run(attempts.claim(worker, f"{worker}.{next(self.turns)}"))

    def step(self, worker):
        if claim := self.claim(worker):
            self.run(attempts.finish(claim.id, claim.token, run_attempt(self.runtime, claim, Abort(), self)))
        return claim

    def drain(self, *workers):
        while any(self.step(worker) for worker in workers or ("parents", "kids")):
            pass

    def run_cascades(self):
        while self.run(fleet.run_cascades()):
            pass

    def purge(self):
        for _ in range(10):
            self.run(fleet.purge(0))
            now = self.redis.time()
            until(lambda now=now: (self.redis.time()[0] - now[0]) * 10**6 + self.redis.time()[1] - now[1] > 2000)

    def children(self, job):
        return [self.app.job(id) for id in self.redis.zrange(self.keys("children", job.id), 0, -1)]

    def kept(self, job):
        return bool(self.redis.exists(self.keys("job", job.id)))

    def replace(self, job):
        self.run(fleet.leave("kids"))
        new = job.retry()
        self.serve("kids", "kids")
        return new

    @property
    def paid(self):
        return [int(entry.key) for entry in self.cluster.effects("paid")]

    def add(self, claim, type, data, name=None):
        return self.run(attempts.note(claim, next(self.turns), type, data, name))

    record = add


@contextmanager
def quiet_cluster(folder, module):
    with Cluster(folder, module, durability="relaxed") as cluster:
        cluster.redis.client.config_set("appendonly", "no")
        yield cluster


@contextmanager
def afresh(kind, cluster, folder, monkeypatch):
    """A bench of that kind on an emptied ledger, which is audited afterwards."""
    monkeypatch.setenv("TEST_FOLDER", str(folder))
    monkeypatch.setattr(cluster.effects, "folder", folder)
    start_afresh(cluster)
    yield (bench := kind(cluster))
    bench.runtime.close()
    audit.check_cluster(cluster)
