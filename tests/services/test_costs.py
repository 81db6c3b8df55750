"""Costs, tags and a tool's own retention, with jobs in Redis only and moved to each kind of database."""

from datetime import UTC

import pytest

from jobseal.base import limits
from jobseal.model.costs import CostQuery
from jobseal.services import costs
from jobseal.storage.ledger import files, fleet
from tests.harness.databases import move
from tests.harness.waiting import exists, reaches, until


@pytest.fixture
def cluster(new_cluster, place):
    cluster = new_cluster("tests.apps.tagged", **place)
    cluster.worker()
    return cluster


def totals(cluster, **query):
    found = cluster.ledger.run(costs.total(CostQuery(**query)))
    return {each.group: (each.jobs, each.cost) for each in found.items} | {"total": (found.jobs, found.total)}


def copy(cluster):
    while cluster.deployment.mover and cluster.deployment.mover.copy():
        pass


def test_each_cost_counts_once_wherever_its_job_lies(cluster, key, monkeypatch):
    monkeypatch.setattr("jobseal.storage.database.costs.SPAN", 2)
    tools = cluster.tools
    first = tools.fulfil.options(tags={"customer": "a,b"}).submit([1, 2], gate=key)
    reaches(first, "failed")
    cluster.effects.open(key)
    first.retry().result(60)  # it keeps the step and both children
    tools.plain.submit().result(60)
    move(cluster)
    tools.pack.options(tenant="acme").submit(1, cost=1e-12).result(60)
    copy(cluster)
    tools.pack.options(tenant="acme", tags={"customer": 7}).submit(3, cost=0.1).result(60)

    for _ in ("on both sides", "moved"):
        total = {"total": (5, 0.500000000001)}
        assert totals(cluster) == {"pack": (4, 0.300000000001), "fulfil": (1, 0.2)} | total
        assert totals(cluster, by="tenant") == {"default": (3, 0.4), "acme": (2, 0.100000000001)} | total
        assert totals(cluster, by="tag:customer") == {"a,b": (3, 0.4), "7": (1, 0.1), None: (1, 1e-12)} | total
        every_tag = totals(cluster, by="tag")
        assert (every_tag["order:1"], every_tag["stage:pack"]) == ((2, 0.100000000001), (2, 0.2))
        assert every_tag["total"] == total["total"]
        assert totals(cluster, tool="pack", tag=["customer:a,b", "order:2"]) == {"pack": (1, 0.1), "total": (1, 0.1)}
        days = {str(job.finished_at.astimezone(UTC).date()) for job in cluster.app.jobs(tool="pack")}
        assert days <= totals(cluster, by="day").keys()
        assert [job.tags["order"] for job in cluster.app.jobs(tags={"customer": "a,b", "stage": "pack"})] == ["2", "1"]
        assert [job.tenant for job in cluster.app.jobs(tags={"order": 1})] == ["acme", "default"]
        move(cluster)


def test_each_hit_saves_what_its_source_cost_with_its_children(cluster):
    cluster.start("scheduler")
    jobs = [cluster.tools.quote.options(tags={"customer": name}).submit(1).info(wait=60) for name in "abb"]
    assert [job.saved for job in jobs] == [None, 0.100000000001, 0.100000000001]
    for _ in ("in Redis", "moved"):
        found = cluster.ledger.run(costs.total(CostQuery(by="tag:customer")))
        rows = [(each.group, each.cost, each.cached, each.saved) for each in found.items]
        assert rows == [("a", 0.100000000001, 0, 0), ("b", 0, 2, 0.200000000002)]
        assert (found.cached, found.saved) == (2, 0.200000000002)
        move(cluster)


def test_a_job_that_moves_while_the_costs_are_read_counts_once(cluster, monkeypatch):
    cluster.tools.pack.submit(1, cost=1).result(60)
    page = costs.costs.page

    def then_moved(*arguments):
        found = yield from page(*arguments)
        move(cluster)
        return found

    monkeypatch.setattr(costs.costs, "page", then_moved)
    assert totals(cluster)["total"] == (1, 1)


def test_a_key_sees_only_its_tenants_costs(tagged, key):
    for tenant in (key, f"{key}-other"):
        tagged.tools.pack.options(tenant=tenant, tags={"run": key}).submit(1, cost=2).result(60)
    viewer, query = tagged.http("viewer", key), {"by": "tenant", "tag": f"run:{key}"}
    own = {"group": key, "jobs": 1, "cost": 2, "cached": 0, "saved": 0}
    assert viewer.get("/v1/costs", params=query).json()["items"] == [own]
    assert viewer.get("/v1/costs", params={"tenant": f"{key}-other"}).status_code == 403
    assert tagged.http().get("/v1/costs", params=query).json()["total"] == 4
    assert viewer.get("/v1/costs", params={"by": "colour"}).json()["code"] == "invalid_request"


def retire(cluster, default):
    """One round of what the scheduler does about retention."""
    cluster.deployment.settings.__dict__["retention"] = default
    move(cluster)
    cluster.ledger.run(fleet.purge(default, database=bool(mover := cluster.deployment.mover)))
    if mover:
        mover.expire()


def test_a_longer_retention_keeps_the_job_its_file_its_key_and_its_batch(cluster, key):
    keyed = cluster.tools.invoice.options(idempotency_key=key)
    file = (job := keyed.submit(7)).result(60)
    batch = cluster.tools.invoice.map([{"order": 8}], name=key)
    batch.join(timeout=60)
    (usual := cluster.tools.plain.submit()).result(60)
    until(lambda: retire(cluster, 0.001) or not exists(usual))
    retire(cluster, 0.001)
    assert keyed.submit(7).id == job.id and job.result(60).read() == b"invoice 7"
    assert cluster.ledger.run(files.not_held("default", [file.sha256])) == []
    assert [row.job.state for row in batch.rows()] == ["succeeded"]


@pytest.mark.lengthy
def test_a_shorter_retention_removes_the_job_its_key_and_its_batch(cluster, key):
    (usual := cluster.tools.plain.submit()).result(60)
    keyed = cluster.tools.fleeting.options(idempotency_key=key, tags={"run": key})
    (job := keyed.submit(1)).result(60)
    cluster.tools.fleeting.options(tags={"run": key}).map([{"n": 2}], name=key).join(timeout=60)
    until(lambda: retire(cluster, limits.DAY) or [each.id for each in cluster.app.jobs()] == [usual.id], 60)
    assert not list(cluster.app.jobs(tags={"run": key})) and not cluster.redis.client.exists(
        cluster.ledger.keys("expiring")
    )
    assert keyed.submit(1).id != job.id
