import pytest

from tests.harness.sharing import shared_services
from tests.ledger import audit

_caching = shared_services("tests.apps.cached", ("worker", "--concurrency", 4), ("poller",), ("scheduler",))


@pytest.fixture
def cached(_caching, processes):
    """Every service, with the tools of `apps/cached.py`. The ledger is audited after each test."""
    yield (cluster := _caching(processes))
    cluster.after_test()
    audit.check_cluster(cluster)


@pytest.fixture
def tools(cached, key):
    """Those tools, for this test's tenant."""

    class Tools:
        def __getattr__(self, name):
            return getattr(cached.tools, name).options(tenant=key)

    return Tools()


_flowing = shared_services("tests.apps.workflows", ("worker", "--concurrency", 3), ("scheduler",), audited=True)


@pytest.fixture
def flows(_flowing, processes):
    """A worker and a scheduler, with the tools of `apps/workflows.py`. The ledger is audited after each module."""
    yield (cluster := _flowing(processes))
    cluster.after_test()


_tagging = shared_services("tests.apps.tagged", ("worker", "--concurrency", 3), ("scheduler",), audited=True)


@pytest.fixture
def tagged(_tagging, processes):
    """Every service but a poller, with the tools of `apps/tagged.py`. The ledger is audited after each module."""
    yield (cluster := _tagging(processes))
    cluster.after_test()
