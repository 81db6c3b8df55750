"""Pydantic AI's own suite for durable engines, on a real Redis and a real worker."""

import pytest
from pydantic_ai.durable_exec import conformance
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from jobseal.contrib.pydantic_ai import JobsealDurability
from tests.harness.waiting import reaches, until
from tests.ledger import audit

pytestmark = pytest.mark.integration


class Engine:
    """The suite's agents and counters live in its process. The worker has copies, whose counts are brought back."""

    name = "jobseal"

    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder

    def durability(self):
        return JobsealDurability()

    async def run(self, agent, prompt):
        self.agent = agent.name
        return self._when_waiting(self.cluster.tools.run_agent.submit(agent.name, prompt, str(self.folder)))

    async def recover(self, run, *, after=None):
        job = self.cluster.app.job(run.id)
        if after is not None:
            names = [step.name for step in job.steps() if step.kind == "step" and step.state == "succeeded"]
            retry = job.retry(from_step=names[after], confirm=True)
            recovered = self._when_waiting(retry)
            kept = [step.name for step in retry.steps() if step.kept_from and step.state == "succeeded"]
            assert kept == names[:after]
            return recovered
        job.signal("replay")
        ended = reaches(job, "failed", 60)
        assert ended.error.message == "It has been replayed."
        return self._report(job, ended.attempt)

    def _when_waiting(self, job):
        def stopped():
            info = job.info()
            assert not info.finished_at and info.state != "needs_review", info.error
            return info.waiting == "signal" and info

        return self._report(job, until(stopped, 120).attempt)

    def _report(self, job, attempt):
        [report] = [each for each in self.cluster.effects("ran", job.id) if each.attempt == attempt]
        conformance._OBSERVED.update(report.observed)
        conformance._NESTED.clear()
        conformance._NESTED.update(report.nested)
        conformance._swapped[:] = report.swapped
        steps = [(step.name.removeprefix(f"{self.agent}."), step.state) for step in job.steps() if step.kind == "step"]
        units, failed = ([name for name, state in steps if state == wanted] for wanted in ("succeeded", "failed"))
        return EngineRun(job.id, report.output, units=units, failed=failed)


@pytest.fixture(scope="module")
def conforming(lasting_cluster):
    with lasting_cluster(True, "tests.apps.conforming") as cluster:
        cluster.spawn("scheduler")
        cluster.spawn("worker", "--concurrency", 1)
        yield cluster
        audit.check_cluster(cluster)


class TestJobseal(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def engine(self, conforming, tmp_path, monkeypatch):
        monkeypatch.setenv("PYDANTIC_AI_REQUIRE_CONFORMANCE_EXTRAS", "1")
        (folder := tmp_path / "worker").mkdir()
        yield Engine(conforming, folder)
        conforming.after_test()
