import os
import uuid
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.harness.cluster import Cluster
from tests.harness.redis_server import RedisServer
from tests.harness.sharing import shared_services
from tests.harness.threaded_cluster import ThreadedCluster
from tests.ledger import audit

pytest_plugins = ["tests.harness.databases"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws from the constants of the modules that are loaded, and has no setting against that. So a test's
# examples would depend on which tests had run before it.
providers._get_local_constants = lambda: providers._local_constants

for name in [name for name in os.environ if name.startswith("JOBSEAL_")]:
    del os.environ[name]


def pytest_addoption(parser):
    parser.addoption("--processes", action="store_true", help="Run every test's services as real processes.")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name in ("faults", "integration") or item.path.name == "test_docs.py":
            item.add_marker("processes")


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    """Away from any `.jobseal/` that a developer's own `jobseal dev` left in the checkout."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def key():
    """A name of the test's own, for its effects, gates and tenant."""
    return uuid.uuid4().hex


@pytest.fixture
def processes(request):
    """Whether this test's services are real processes. Otherwise they are threads, on the shared Redis."""
    return bool(request.config.getoption("--processes") or request.node.get_closest_marker("processes"))


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    """Apps keep apart on it by their names. No test may empty, configure or stop it."""

    def refuse(*args):
        pytest.fail("Other tests use this Redis. Mark the test with `@pytest.mark.own_redis`.")

    server = RedisServer(tmp_path_factory.mktemp("redis"))
    server.client.flushall = server.client.config_set = refuse
    yield server
    server.kill()


@pytest.fixture
def new_cluster(request, tmp_path, processes, shared_redis):
    clusters = []

    def make(module="tests.apps.everyday", redis=None, **settings):
        folder = tmp_path / f"cluster-{len(clusters)}"
        folder.mkdir()
        if not (redis or processes or request.node.get_closest_marker("own_redis")):
            redis = shared_redis
        clusters.append(cluster := (Cluster if processes else ThreadedCluster)(folder, module, redis, **settings))
        stack.callback(cluster.after_test)
        return stack.enter_context(cluster)

    with ExitStack() as stack:
        yield make


@pytest.fixture
def cluster(new_cluster):
    """An empty ledger of the test's own, with no service running yet."""
    return new_cluster()


@pytest.fixture(scope="session")
def lasting_cluster(tmp_path_factory, shared_redis):
    """Opens a cluster of either form for several tests to share. Use it in a `with`."""

    def make(processes, module="tests.apps.everyday", **settings):
        folder = tmp_path_factory.mktemp(module.rpartition(".")[2])
        if processes:
            return Cluster(folder, module, **settings)
        return ThreadedCluster(folder, module, shared_redis, **settings)

    return make


EVERY_SERVICE = [("worker", "--concurrency", 3), ("poller",), ("scheduler",)]


@pytest.fixture(scope="session")
def live_processes(lasting_cluster):
    with lasting_cluster(processes=True) as cluster:
        cluster.serve(*EVERY_SERVICE, PLANTED_TOKEN="tok-8f3a/91c7+planted")
        yield cluster


@pytest.fixture(scope="session")
def live_threads(lasting_cluster):
    with lasting_cluster(processes=False) as cluster:
        cluster.serve(*EVERY_SERVICE)
        yield cluster


@pytest.fixture
def live(request, processes):
    """Every service, shared by the tests that break nothing."""
    yield (cluster := request.getfixturevalue("live_processes" if processes else "live_threads"))
    cluster.after_test()


_pipelines = shared_services(
    "tests.apps.pipeline",
    ("worker", "--concurrency", 2),
    ("scheduler",),
    scope="session",
    allowed_hosts="127.0.0.1",
    cors_origins="https://shop.example",
)


@pytest.fixture
def pipeline(_pipelines, processes):
    """Like `live`, with two slots and the tools of `apps/pipeline.py`. The ledger is audited after each test."""
    yield (cluster := _pipelines(processes))
    cluster.after_test()
    audit.check_cluster(cluster)
