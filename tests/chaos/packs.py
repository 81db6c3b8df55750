"""Rows of packed tools and packed generations, which a chaos run submits beside its other jobs."""

import time
from dataclasses import replace

from tests.chaos import asking, checker
from tests.chaos.checker import Claimed

TENANT = "packs"
TOOLS = {
    "read": "read_packed",
    "write": "write_packed",
    "write_async": "blind_packed",
    "findable": "findable_packed",
    "blind": "findable_packed",
}


class Packs:
    def __init__(self, cluster):
        self.cluster = cluster
        self.jobs = {}

    def submit(self, call):
        """One for every tenth call of the plan. It is repeatable if that call is, and one in twenty is cancelled."""
        number = int(call.key.removeprefix("job-"))
        if number % 10 != 1:
            return
        row = replace(call, key=f"row-{number}", cancel=number % 200 == 1)
        tool = getattr(self.cluster.tools, TOOLS[call.tool]).options(tenant=TENANT, idempotency_key=row.key)
        self.jobs[row] = job = asking.acknowledged(lambda: tool.submit(key=row.key))
        if row.cancel:
            time.sleep(call.seconds * 10)
            asking.cancel(job)

    def check(self):
        infos = {job.id: job for job in asking.listed(self.cluster, TENANT)}
        assert infos.keys() == {job.id for job in self.jobs.values()}
        claims = {row.key: Claimed.of(infos[job.id]) for row, job in self.jobs.items()}
        verdict = checker.judge(list(self.jobs), claims, self.cluster.effects())
        print(f"  {len(infos):,} rows in {len({job.pack for job in infos.values()}):,} packs:", dict(verdict.states))
        assert verdict.clean, verdict
