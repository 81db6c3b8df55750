"""The order in which jobs are claimed, through the real scripts, by a worker that exists only in the ledger."""

import itertools

import pytest

from jobseal.storage.ledger import attempts, fleet
from jobseal_worker.lanes import Lanes
from jobseal_worker.options import WorkerOptions
from jobseal_worker.slot import Worker
from tests.ledger import audit

pytestmark = pytest.mark.own_redis


@pytest.fixture
def cluster(new_cluster):
    cluster = new_cluster("tests.apps.pipeline", durability="relaxed")
    cluster.redis.client.config_set("appendonly", "no")
    yield cluster
    audit.check_cluster(cluster)


@pytest.fixture
def claims(cluster):
    offer = Lanes(Worker(cluster.app, WorkerOptions("tool", 1), cluster.folder, "w")).offer(1)
    cluster.ledger.run(fleet.heartbeat("w", offer, {}, 3600))
    turns = itertools.count(1)

    def take(count, field="tenant"):
        taken = [cluster.ledger.run(attempts.claim("w", f"s.{next(turns)}")) for _ in range(count)]
        return [claim and claim.record.get(field) for claim in taken]

    return take


@pytest.mark.parametrize("other_tool", ["plain", "risky"])
def test_another_tenants_job_starts_within_two_claims(cluster, claims, other_tool):
    cluster.tools.plain.options(tenant="big").map([{}] * 500, name="many")
    assert claims(5) == ["big"] * 5
    for _ in range(3):
        getattr(cluster.tools, other_tool).options(tenant="small").submit()
    turns = claims(8)
    assert all(set(turns[at : at + 2]) == {"big", "small"} for at in (0, 2, 4)) and turns[6:] == ["big"] * 2


def test_a_tenants_batches_and_single_jobs_take_turns_within_its_share(cluster, claims):
    first, second = (cluster.tools.plain.map([{}] * 100, name=name) for name in "ab")
    claims(4)
    cluster.tools.plain.submit()
    assert set(claims(3, "batch")) == {first.id, second.id, None}
    cluster.tools.plain.options(tenant="small").map([{}] * 10, name="few")
    assert claims(10).count("small") == 5


def test_priority_comes_before_turns_and_age(cluster, claims):
    for tenant, priority in [("a", 0), ("b", -1), ("a", 5), ("b", 0), ("a", 5)]:
        cluster.tools.plain.options(tenant=tenant, priority=priority).submit()
    assert claims(6, "priority") == ["5", "5", "0", "0", "-1", None]


def test_more_held_keys_than_one_claim_can_park_do_not_hide_a_free_job(cluster, claims):
    rows = [{"host": f"host-{number}"} for number in range(120)]
    cluster.tools.polite.map(rows, name="first")
    assert None not in claims(120)
    cluster.tools.polite.map([*rows, {"host": "free"}], name="second")
    assert [row for row in claims(4, "row") if row] == ["121"]
