"""A Redis that is restored from a backup, and a database that freezes."""

import pytest

from jobseal import JobsealError
from tests.harness.databases import in_redis, move
from tests.harness.redis_server import RedisServer
from tests.harness.waiting import reaches, until
from tests.ledger import audit


@pytest.fixture
def site(new_cluster, tmp_path):
    redis, url = RedisServer(tmp_path / "redis", appendonly="no"), f"sqlite:///{tmp_path}/history.db"
    cluster = new_cluster("tests.apps.moving", redis, durability="relaxed", database_url=url)
    move(cluster)
    return cluster


def restore(site):
    for process in [site.redis, *site.processes]:
        process.kill()
    site.redis.start()


@pytest.mark.lengthy
def test_nothing_that_the_database_has_runs_again_after_redis_is_restored(site, key):
    tools = site.tools
    waiting = [tools.pay.submit(key, 10), tools.look.submit(key), tools.order.submit(key, 2)]
    batch = tools.pay.map([{"key": key, "invoice": 11}], name="early")
    later = tools.collect.options(after=waiting[0], delay=600).submit()
    site.redis.client.save()
    site.worker()
    keyed, snapshot = tools.pay.options(idempotency_key=key), tools.pay.prepare(key, 13)
    unknown = [keyed.submit(key, 12), site.app.submit(snapshot)]
    results = [job.result(60) for job in waiting + unknown]
    for each in (batch, tools.pay.map([{"key": key, "invoice": 14}], name="late")):
        each.join(60)
    move(site)
    story, count = site.effects.story(key), site.job_count()

    restore(site)
    assert unknown[0].result() == 12, "it is found before any scheduler has run"
    site.spawn("scheduler")
    until(lambda: not site.redis.client.hexists(site.ledger.keys("meta"), "unchecked_until"), 60)
    site.worker()
    assert site.job_count() == count
    assert [job.result(60) for job in waiting + unknown] == results
    assert [keyed.submit(key, 12).id, site.app.submit(snapshot).id] == [job.id for job in unknown]
    assert (batch.join(60).counts, batch.info().cost) == ({"succeeded": 1}, 0.25)
    reaches(later, "scheduled")
    with pytest.raises(JobsealError, match="was submitted before"):
        tools.pay.map([{"key": key, "invoice": 14}], name="late")
    assert tools.look.submit("new").result(60) == 0
    assert site.effects.story(key) == story
    audit.check_cluster(site)


@pytest.mark.lengthy
def test_a_repeatable_job_does_not_run_again_either_though_the_worker_is_first(site, key):
    job = site.tools.look.submit(key)
    site.redis.client.save()
    site.worker()
    job.result(60)
    move(site)

    restore(site)
    site.spawn("worker", "--concurrency", 1)
    until(lambda: site.redis.client.hexists(site.ledger.keys("meta"), "unchecked_until"), 60)
    move(site)
    assert site.tools.look.submit("new").result(60) == 0
    assert (job.info().attempt, site.effects.story(key)) == (1, ["look 0"])


@pytest.mark.integration
def test_a_frozen_database_holds_up_only_the_reads_that_need_it(new_cluster, key):
    from tests.harness.postgres_server import PostgresServer

    with PostgresServer() as server:
        url = server.url.replace("postgres@", "postgres:planted-password@")
        site = new_cluster("tests.apps.moving", database_url=url)
        site.serve(("worker", "--concurrency", 1), ("scheduler",))
        (old := site.tools.look.submit(key)).result(60)
        move(site)
        http = site.http()
        assert http.get(f"/v1/jobs/{old.id}").status_code == 200

        server.freeze()
        try:
            new = site.tools.look.options(delay=0.5).submit(key, 1)  # only the scheduler can release it
            assert new.result(60) == 1
            refused = http.get(f"/v1/jobs/{old.id}")
            assert (refused.status_code, refused.json()["code"]) == (503, "database_unavailable")
            assert http.get(f"/v1/jobs/{new.id}").status_code == 200
        finally:
            server.thaw()
        server.stop()
        assert "planted-password" not in http.get(f"/v1/jobs/{old.id}").text
        until(lambda: "is unavailable" in site.logs(), 60)
        server.start()
        until(lambda: site.redis.client.zscore(site.ledger.keys("copied"), new.id), 60)
        move(site)
        assert (old.result(), new.result(), in_redis(site)) == (0, 1, set())
        assert "planted-password" not in site.logs()
