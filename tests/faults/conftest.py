"""Faults with real processes and default settings, judged by the effects log that tools write outside Redis."""

import pytest

from tests.harness.cluster import Cluster


@pytest.fixture
def cluster(new_cluster):
    return new_cluster("tests.apps.unruly")


@pytest.fixture(scope="module")
def _sturdy(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("sturdy"), "tests.apps.unruly") as cluster:
        cluster.spawn("scheduler")
        cluster.the_worker = cluster.worker(slots=7)
        yield cluster


@pytest.fixture
def sturdy(_sturdy):
    """A worker that a module's tests share. They may do what they like to its slots, and it must outlive them."""
    yield _sturdy
    print(_sturdy.logs())
    assert _sturdy.the_worker.alive
