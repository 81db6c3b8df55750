"""Services that several tests share. They start as threads or as processes when a test first needs that form."""

from contextlib import ExitStack, contextmanager
from functools import cache

import pytest

from tests.ledger import audit


@contextmanager
def on_demand(open):
    """Gives a function of `processes`, which enters `open(processes)` once for each form."""
    with ExitStack() as stack:
        yield cache(lambda processes: stack.enter_context(open(processes)))


def shared_services(module, *services, scope="module", audited=False, **settings):
    """A fixture that gives such a function for an app's cluster. With `audited`, its ledger is audited at the end."""

    @pytest.fixture(scope=scope)
    def fixture(lasting_cluster):
        @contextmanager
        def serving(processes):
            with lasting_cluster(processes, module, **settings) as cluster:
                cluster.serve(*services)
                yield cluster
                if audited:
                    audit.check_cluster(cluster)

        with on_demand(serving) as start:
            yield start

    return fixture
