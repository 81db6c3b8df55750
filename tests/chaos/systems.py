"""jobseal and plain Celery, each behind the few verbs that a chaos run needs."""

import json
import statistics
import sys
import time
from functools import partial

from jobseal import Client
from jobseal.model.kinds import SETTLED
from tests.chaos import asking, checker, database, plan, work
from tests.chaos.checker import Claimed
from tests.chaos.duplicates import Duplicates
from tests.chaos.packs import Packs
from tests.chaos.workflows import Workflows
from tests.harness.process import Process
from tests.harness.proxy import Proxy
from tests.harness.waiting import until
from tests.ledger import audit

SLOTS = 4


class System:
    def __init__(self, cluster):
        self.cluster = cluster
        self.ids = {}
        self.targets = {"redis": cluster.redis}
        self.proxies = {}

    def through_proxy(self, target):
        self.proxies[target] = Proxy(self.cluster.redis)
        return {"JOBSEAL_REDIS_URL": self.proxies[target].url}


class Jobseal(System):
    def __init__(self, cluster, postgres):
        super().__init__(cluster)
        (cluster.folder / "orders").mkdir()
        self.targets["database"] = postgres
        for target in (*plan.WORKERS, "poller 1", "poller 2", "scheduler"):
            options = ["--concurrency", SLOTS] if target in plan.WORKERS else []
            self.targets[target] = cluster.start(target.split()[0], *options, **self.through_proxy(target))
        self.targets["api"] = cluster.api(**self.through_proxy("api"))
        self.client = Client(cluster.url, cluster.key(), timeout=5)
        self.duplicates = Duplicates(cluster)
        self.packs = Packs(cluster)
        self.workflows = Workflows(cluster)
        self.found, self.spans, self.cut_short = {}, [], 0

    def submit(self, call):
        if call.tool != "short":
            for others in (self.duplicates, self.packs, self.workflows):
                others.submit(call)
        options = {"idempotency_key": call.key, "delay": call.delay}
        input = {"key": call.key, "seconds": call.seconds} | ({"fatal": True} if call.fatal else {})
        if call.over_http:
            request = partial(self.client.submit, call.tool, input, confirm=True, **options)
        else:
            request = partial(getattr(self.cluster.tools, call.tool).options(**options).submit, **input)
        job = asking.acknowledged(request)
        self.ids[call.key] = job.id
        if call.cancel:
            time.sleep(0.01)
            asking.cancel(job)

    def unsettled(self):
        self.duplicates.review()
        counts = asking.acknowledged(self.cluster.overview).counts
        return self.workflows.tend() + sum(count for state, count in counts.items() if state not in SETTLED)

    def claims(self):
        for job in asking.listed(self.cluster, "default"):
            self.found[job.id] = Claimed.of(job)
            if job.tool == "short":
                self.cut_short += job.attempt > 1
            elif job.finished_at:
                self.spans.append((job.created_at.timestamp(), job.finished_at.timestamp()))
        assert self.found.keys() <= set(self.ids.values()), "a repeated submit made a second job"
        return {key: self.found.get(id, Claimed(None)) for key, id in self.ids.items()}

    def audit(self, moments):
        """`moments` has the time of each fault."""
        flying = checker.in_flight(self.spans, moments)
        print(f"  Jobs in flight at a fault: at least {min(flying)}, and {statistics.median(flying):.0f} at the median")
        print(f"  {self.cut_short} short jobs had more than one attempt")
        database.check(self.cluster, self.targets["database"], self.found)
        for target in (*plan.WORKERS, "poller 1", "poller 2", "scheduler"):
            self.targets[target].kill()
        audit.check(audit.dump(self.cluster.redis.client, self.cluster.ledger.keys))
        self.duplicates.check()
        self.packs.check()
        self.workflows.check()
        idle = [number for number, count in enumerate(flying, 1) if not count]
        assert not idle, f"the faults {idle} fell while no job was in flight"


class PlainCelery(System):
    """It has no generations, so those calls are ordinary tasks, and none is fatal. It meets only workers' faults."""

    def __init__(self, cluster, late_acks):
        super().__init__(cluster)
        self.task = work.plain_celery(cluster.redis.url, late_acks).tasks["work"]
        for target in plan.WORKERS:
            name = target.replace(" ", "")
            command = [sys.executable, "-m", "celery", "-A", "tests.chaos.work:celery", "worker"]
            command += ["--concurrency", str(SLOTS), "--hostname", name, "--loglevel", "warning"]
            environment = cluster.environment(LATE_ACKS=int(late_acks), **self.through_proxy(target))
            self.targets[target] = Process(command, cluster.folder / f"{name}.log", environment)
            cluster.processes.append(self.targets[target])
        until(lambda: len(self.task.app.control.ping()) == len(plan.WORKERS), timeout=60)
        del self.targets["redis"]

    def submit(self, call):
        self.ids[call.key] = self.task.delay(call.key, call.seconds).id

    def unsettled(self):
        return sum(claimed.state not in SETTLED for claimed in self.claims().values())

    def claims(self):
        redis = self.cluster.redis.client
        held = [json.loads(entry)[0] for entry in redis.hvals("unacked")] + list(
            map(json.loads, redis.lrange("celery", 0, -1))
        )
        in_broker = {message["headers"]["id"] for message in held}
        stored = redis.mget(f"celery-task-meta-{id}" for id in self.ids.values())
        claims = {}
        for (key, id), meta in zip(self.ids.items(), (json.loads(meta or "{}") for meta in stored), strict=True):
            state = {"SUCCESS": "succeeded", "FAILURE": "failed"}.get(meta.get("status"))
            claims[key] = Claimed(state or ("in the broker" if id in in_broker else None), meta.get("result"))
        return claims

    def audit(self, moments):
        """It keeps no ledger."""
