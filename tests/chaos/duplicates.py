"""Equal calls of a cached tool with side effects, which a chaos run submits beside its other jobs."""

from collections import Counter, defaultdict

from tests.chaos.asking import acknowledged, listed

TENANT = "duplicates"


class Duplicates:
    def __init__(self, cluster):
        self.cluster = cluster
        self.ids = set()

    def submit(self, call):
        """One for every twentieth call of the plan, in groups of five."""
        number = int(call.key.removeprefix("job-"))
        if number % 20:
            return
        tool = self.cluster.tools.cached.options(tenant=TENANT, idempotency_key=call.key)
        self.ids.add(acknowledged(lambda: tool.submit(f"shared-{number // 100}", 0.5)).id)

    def review(self):
        """Its duplicates wait for a job in doubt, so this does a reviewer's part."""
        for job in listed(self.cluster, TENANT, state="needs_review"):
            self.cluster.app.job(job.id).resolve("failed", attempt=job.attempt)

    def check(self):
        runs, groups = Counter(each.key for each in self.cluster.effects("effect")), defaultdict(list)
        for job in listed(self.cluster, TENANT):
            groups[job.input["key"]].append(job)
        assert {job.id for group in groups.values() for job in group} == self.ids
        for key, group in groups.items():
            failed = [job for job in group if job.state == "failed"]
            succeeded = [job for job in group if job.state == "succeeded"]
            ran = {job.id for job in succeeded if not job.cached_from}
            assert len(failed) + len(succeeded) == len(group), f"a duplicate of {key} is stuck"
            assert all(job.result == key and (job.cached_from or job.id) in ran for job in succeeded)
            assert len(ran) <= runs[key] <= len(ran) + len(failed), f"{key} has effects that no job accounts for"
            assert len(ran) <= 1 or len(failed) >= 2, f"{key} was done twice"
