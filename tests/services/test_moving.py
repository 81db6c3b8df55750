"""The copy to the database, the drop from Redis, and the end of retention."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest
from sqlalchemy import func, select

from jobseal import JobsealError
from jobseal.storage.database import tables
from jobseal.storage.database.engine import Database
from jobseal.storage.ledger import files, fleet, moved, moving, queries
from tests.harness.databases import expire, in_redis, move
from tests.harness.waiting import exists, reaches, until
from tests.ledger import audit


@pytest.fixture
def site(new_cluster, database_url):
    """It has no scheduler, so the test decides when jobs move."""
    cluster = new_cluster("tests.apps.moving", database_url=database_url)
    cluster.worker()
    return cluster


def rows(site, table=tables.jobs):
    with site.deployment.database.reading() as db:
        return db.execute(select(func.count()).select_from(table)).scalar()


def cancelled(site, count, **options):
    every = [site.tools.look.options(delay=600, **options).submit("none", number) for number in range(count)]
    for job in every:
        job.cancel()
    return every


def test_a_scheduler_copies_at_once_and_drops_only_after_the_hot_retention(site, key):
    job = site.tools.look.submit(key)
    site.start("scheduler")
    until(lambda: site.redis.client.zscore(site.ledger.keys("copied"), job.id))
    assert not site.deployment.mover.drop()
    assert (rows(site), in_redis(site)) == (1, {job.id})
    site.redis.client.zincrby(site.ledger.keys("copied"), -3_600_000, job.id)
    until(lambda: not in_redis(site))
    assert job.result() == 0


def test_several_schedulers_copy_each_job_once_though_they_die_half_way(site):
    every = cancelled(site, 30)
    with patch.object(moving, "end_copy", side_effect=SystemExit), pytest.raises(SystemExit):
        site.deployment.mover.copy()
    assert site.ledger.run(moving.drop(0)) == (0, 0)

    def work(mover):
        while mover.copy():
            site.ledger.run(moving.drop(0))

    movers = [site.load(site.module).app.deployment.mover for _ in range(3)]
    sizes = patch.multiple("jobseal.services.history.moving", PER_CALL=12, PER_TRANSACTION=5)
    with patch.object(moving, "AT_ONCE", 2), sizes, ThreadPoolExecutor(3) as pool:
        list(pool.map(work, movers))
    move(site)
    assert (rows(site), site.job_count(), in_redis(site)) == (30, 30, set())
    assert [job.info().input["number"] for job in every] == list(range(30))


def test_a_job_that_changes_after_its_copy_is_copied_again(site, key):
    failed, (quiet,) = site.tools.pay.submit(key, -1), cancelled(site, 1)
    reaches(failed, "failed")
    site.deployment.mover.copy()
    again = failed.retry()
    site.redis.client.hset(site.ledger.keys("job", quiet.id), "children_cost", 2_000_000)  # as a late child would
    reaches(again, "failed")
    move(site)
    assert not in_redis(site)
    assert (failed.info().retried_as, quiet.info().cost) == (again.id, 2)


def test_a_copy_that_was_overtaken_before_it_had_the_lock_is_not_stored(site):
    (job,) = cancelled(site, 1)
    read, other = moving.read, site.load(site.module).app.deployment.mover

    def overtaken(*arguments):
        found = yield from read(*arguments)
        site.redis.client.hset(site.ledger.keys("job", job.id), "children_cost", 2_000_000)
        with patch.object(moving, "read", read):
            other.copy()
        return found

    with patch.object(moving, "read", overtaken):
        site.deployment.mover.copy()
    move(site)
    assert (in_redis(site), job.info().cost) == (set(), 2)


def test_a_record_that_cannot_be_stored_stays_in_redis_and_holds_up_no_other(site):
    every = cancelled(site, 5)
    site.redis.client.hset(site.ledger.keys("job", every[1].id), "changed", 10**30)
    while site.deployment.mover.copy():
        site.ledger.run(moving.drop(0))
    site.ledger.run(moving.drop(0))
    waiting = site.redis.client.zrange(site.ledger.keys("finished"), 0, -1)
    assert (rows(site), in_redis(site), waiting) == (4, {every[1].id}, [every[1].id])


def test_a_job_stays_in_redis_while_a_lost_attempt_of_it_may_still_report(site):
    (job,) = cancelled(site, 1)
    site.redis.client.hset(site.ledger.keys("job", job.id), "given_up", 1)
    site.redis.client.hset(site.ledger.keys("data", job.id), "lost:slot.1", "1 frozen-worker")
    move(site)
    assert in_redis(site) == {job.id}
    expire(site, 8)
    assert (in_redis(site), rows(site)) == (set(), 0)


def test_a_recalled_job_stays_for_a_minute_and_not_for_another_hot_retention(site):
    (job,) = cancelled(site, 1)
    move(site)
    job.cancel()
    client, keys = site.redis.client, site.ledger.keys
    client.zadd(keys("copied"), {job.id: 0})
    assert site.ledger.run(moving.drop(3600)) == (1, 0)
    due = client.zscore(keys("copied"), job.id) + 3_600_000
    assert due == int(client.hget(keys("job", job.id), "recalled")) + 60_000


def test_a_recalled_family_leaves_the_ledger_consistent(site, key):
    flow = site.tools.order.submit(key, -2)
    reaches(flow, "failed")
    move(site)
    reaches(flow.retry(), "failed")
    audit.check(audit.dump(site.redis.client, site.ledger.keys))
    move(site)
    assert (in_redis(site), site.job_count()) == (set(), rows(site))


def test_retention_ends_in_the_database_and_leaves_nothing(site, key):
    keyed, drawn = site.tools.pay.options(idempotency_key=key).submit(key, 1), site.tools.draw.submit(key)
    flow, sha256 = site.tools.order.submit(key, 2), drawn.result(60).sha256
    assert (keyed.result(60), flow.result(60)[-1]) == (1, 2)
    move(site)
    expire(site, 6.9)
    assert exists(keyed) and site.ledger.run(files.not_held("default", [sha256])) == []

    expire(site, 7.1)
    assert not any(map(exists, (keyed, drawn, flow)))
    assert site.ledger.run(files.not_held("default", [sha256])) == [sha256]
    assert (rows(site), rows(site, tables.files), site.job_count()) == (0, 0, 0)
    assert not site.redis.client.keys(site.ledger.keys("moved", "*"))
    assert site.tools.pay.options(idempotency_key=key).submit(key, 1).id != keyed.id


def test_a_job_is_kept_while_its_snapshot_batch_or_retry_needs_it(site, key):
    tools = site.load(site.module, snapshot_ttl="10d")
    prepared = site.app.submit(tools.look.prepare(key))
    batch = site.tools.look.map([{"key": key}], name=key)
    batch.join(60)
    reaches(flow := site.tools.order.submit(key, -2, wait=False), "failed")
    prepared.result(60)
    move(site)
    kept = flow.steps()[1].job
    with site.deployment.database.writing() as db:  # its child ended long before it did
        db.execute(tables.jobs.update().where(tables.jobs.c.id == kept).values(expires=0))
    expire(site, 0)
    assert exists(site.app.job(kept))

    expire(site, 8)
    assert (exists(prepared), next(batch.rows()).job.state, exists(flow)) == (True, "succeeded", False)
    site.ledger.run(fleet.purge(0, database=True))
    expire(site, 11)
    assert rows(site) == 0


def test_a_process_without_the_database_or_with_another_never_says_that_there_is_no_job(site, tmp_path):
    (job,) = cancelled(site, 1)
    move(site)
    for url, code in ((None, "misconfigured"), (f"sqlite:///{tmp_path}/other.db", "database_unavailable")):
        with pytest.raises(JobsealError, match="JOBSEAL_DATABASE_URL") as refused:
            site.load(site.module, database_url=url).app.job(job.id).info()
        assert refused.value.code == code


def test_what_redis_still_has_is_copied_again_to_a_database_that_has_lost_it(site):
    (job,) = cancelled(site, 1)
    site.deployment.mover.copy()
    with site.deployment.database.writing() as db:
        for table in reversed(tables.metadata.sorted_tables):
            db.execute(table.delete())
    move(site)
    assert (job.info().state, rows(site), in_redis(site)) == ("cancelled", 1, set())


def test_a_database_that_is_away_stops_no_job_and_loses_none(new_cluster, tmp_path, key):
    (folder := tmp_path / "volume").mkdir()
    site = new_cluster("tests.apps.moving", database_url=f"sqlite:///{folder}/history.db")
    site.worker()
    pay = site.tools.pay.options(idempotency_key=key)
    (old := pay.submit(key, 1)).result(60)
    move(site)
    site.deployment.database.close()
    folder.rename(tmp_path / "unmounted")
    site.api()
    http = site.http()

    (new := site.tools.look.submit(key)).result(60)
    assert pay.submit(key, 1).id == old.id
    with pytest.raises(JobsealError, match="The database at"):
        site.deployment.mover.copy()
    site.ledger.run(fleet.purge(0, database=True))
    site.ledger.run(fleet.purge(0))  # a scheduler that lacks the setting
    answers = {path: http.get(f"/v1/jobs{path}").status_code for path in (f"/{old.id}", f"/{new.id}", f"/{'0' * 32}")}
    assert list(answers.values()) == [503, 200, 404]
    assert [http.get("/v1/jobs", params=where).status_code for where in ({}, {"state": "queued"})] == [503, 200]
    with pytest.raises(JobsealError, match="The database at"):
        site.tools.look.options(after=old).submit(key)
    assert site.ledger.run(moved.status()).waiting == 1

    (tmp_path / "unmounted").rename(folder)
    move(site)
    assert (old.result(), new.result(), in_redis(site)) == (1, 0, set())


@pytest.mark.lengthy
@pytest.mark.own_redis
def test_a_moved_job_with_a_key_leaves_less_than_250_bytes(new_cluster, tmp_path):
    site = new_cluster("tests.apps.moving", database_url=f"sqlite:///{tmp_path}/history.db")
    client = site.redis.client
    client.config_set("appendfsync", "no")
    site.ledger.strict = False

    def used_after(numbers):
        for number in numbers:
            site.tools.look.options(delay=600, idempotency_key=str(number)).submit("none").cancel()
        move(site)
        return sum(client.memory_usage(key, samples=0) for key in client.scan_iter(count=1000))

    before = used_after(range(2000))  # the first jobs also pay for the hashes that all share
    assert (used_after(range(2000, 3000)) - before) / 1000 < 250


def test_a_job_that_runs_after_a_batch_waits_for_the_database_that_has_its_rows(new_cluster, tmp_path, key):
    site = new_cluster("tests.apps.moving", database_url=f"sqlite:///{tmp_path}/history.db")
    site.worker()
    (batch := site.tools.look.map([{"key": key, "number": 4}], name=key)).join(60)
    move(site)
    real, outages = Database.ask, iter(range(2))

    def ask(database, *arguments):
        if next(outages, None) is not None:
            raise JobsealError("database_unavailable", "It is away.")
        return real(database, *arguments)

    with patch.object(Database, "ask", ask), patch.object(queries, "PAUSE", 0.01):
        assert site.tools.collect.options(after=batch).submit().result(60) == [4]
