"""Real Redis and the real worker, with a scripted model. Each test is a tenant of its own."""

from contextlib import contextmanager

import pytest

from tests.harness.cluster import Cluster
from tests.harness.model_server import KEY, ModelServer
from tests.harness.sharing import on_demand
from tests.harness.threaded_cluster import ThreadedCluster
from tests.harness.waiting import until
from tests.ledger import audit

PLANTED = "tok-5d2b/77e0+planted"


class Office(Cluster):
    def start_run(self, agent, tenant, *replies, images=(), **options):
        """The job, and the script that answers it."""
        script = self.model.script(tenant, *replies)
        tool = getattr(self.tools, agent).options(tenant=tenant, **options)
        return tool.submit(f"Request {tenant}", list(images)), script

    def run(self, agent, tenant, *replies, **options):
        """The job's record once it has ended, having used up its script."""
        job, script = self.start_run(agent, tenant, *replies, **options)
        return self.ended(job, script), script

    def ended(self, job, script):
        info = until(lambda: (info := job.info(wait=1)).finished_at and info, 60)
        assert not self.model.faults and not script.left, info.error
        return info

    def children(self, job, **where):
        return list(self.admin.jobs(parent=job.id, **where))[::-1]

    def child(self, job, state):
        return until(lambda: self.children(job, state=state))[0]

    def payments(self, tenant):
        return [(each.to, each.amount) for each in self.effects("paid", tenant)]


class ThreadedOffice(Office, ThreadedCluster):
    pass


@contextmanager
def opened(folder, form=Office, **settings):
    with ModelServer() as model, pytest.MonkeyPatch.context() as patch:
        for name, value in {"MODEL_URL": model.url, "MODEL_KEY": KEY, "PLANTED": PLANTED}.items():
            patch.setenv(name, value)
        with form(folder, "tests.apps.agents", **settings) as office:
            office.model = model
            yield office


@pytest.fixture(scope="package")
def _offices(tmp_path_factory, shared_redis):
    @contextmanager
    def serving(processes):
        form = {} if processes else {"form": ThreadedOffice, "redis": shared_redis}
        with opened(tmp_path_factory.mktemp("agents"), **form) as office:
            office.serve(("worker", "--concurrency", 3), ("poller",), ("scheduler",))
            with office.client() as office.admin:
                yield office
            audit.check_cluster(office)

    with on_demand(serving) as start:
        yield start


@pytest.fixture
def office(_offices, processes):
    yield (office := _offices(processes))
    office.after_test()
    faults, office.model.faults = office.model.faults, []
    assert not faults
