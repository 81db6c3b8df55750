"""Redis or the database goes back to a backup, or the database is not the one that jobs have moved to."""

from functools import partial

import pytest
from redis import Redis

from jobseal import JobsealError
from jobseal.model.history import Query
from jobseal.storage.ledger import files, moved, moving
from jobseal_scheduler import due
from tests.harness import traces
from tests.harness.databases import backup, expire, in_redis, move, sql
from tests.harness.ports import free_port
from tests.harness.waiting import reaches, until
from tests.ledger import audit

pytestmark = pytest.mark.lengthy

DUMP_AT_ONE_INSTANT = """
local saved = {}
for i, key in ipairs(redis.call('KEYS', ARGV[1])) do saved[i] = {key, redis.call('DUMP', key)} end
return saved
"""


@pytest.fixture
def site(new_cluster, database_url):
    """It has no scheduler, so the test decides when Redis and the database are compared."""
    return new_cluster("tests.apps.moving", database_url=database_url, durability="relaxed")


def backup_of_redis(site):
    """Returns what restores it. Only this app's keys go back, so the server can be shared."""
    pattern = f"{site.ledger.keys.prefix}*"
    with Redis.from_url(site.redis.url) as client:
        saved = dict(client.eval(DUMP_AT_ONE_INSTANT, 0, pattern))

    def restore():
        site.stop_services()
        with Redis.from_url(site.redis.url) as client, client.pipeline() as together:
            together.unlink(*client.scan_iter(pattern, count=1000))
            for key, value in saved.items():
                together.restore(key, 0, value)
            together.execute()

    return restore


def refused(code, match):
    return pytest.raises(JobsealError, match=match, check=lambda error: error.code == code)


def test_a_job_that_a_restored_redis_ends_differently_keeps_its_first_ending(site, key):
    """A deadline that passed while Redis was away ends it before the comparison, just as these cancels do."""
    paid, failed = site.tools.pay.submit(key, 1), site.tools.pay.submit(key, -2)
    batch = site.tools.pay.map([{"key": key, "invoice": 3}], name=key)
    restore = backup_of_redis(site)
    site.worker()
    reaches(failed, "failed")
    site.effects.open(key)
    assert ((again := failed.retry()).result(60), paid.result(60), batch.join(60).state) == (-2, 1, "succeeded")
    move(site)
    before = paid.info(), failed.info(), site.overview().counts

    restore()
    assert [job.cancel().state for job in (paid, failed)] == ["cancelled"] * 2
    batch.cancel()
    site.deployment.mover.copy()
    audit.check_cluster(site)
    move(site)
    assert (paid.info(), failed.info(), site.overview().counts) == before
    assert (failed.retry().id, batch.info().counts, batch.info().cost) == (again.id, {"succeeded": 1}, 0.25)


@pytest.mark.parametrize("backed_up", ["queued", "failed", "moved"])
def test_a_restored_batch_counts_a_row_by_its_last_retry(site, key, backed_up):
    batch = site.tools.pay.map([{"key": key, "invoice": -1}], name=key)
    restores = {"queued": backup_of_redis(site)}
    site.worker()
    assert batch.join(60).state == "failed"
    restores["failed"] = backup_of_redis(site)
    [row] = batch.rows()
    move(site)
    restores["moved"] = backup_of_redis(site)
    again = reaches(site.app.job(row.job.id).retry(), "failed")
    site.effects.open(key)
    assert site.app.job(again.id).retry().result(60) == -1
    move(site)

    restores[backed_up]()
    move(site)
    assert (batch.info().state, batch.info().counts, batch.info().cost) == ("succeeded", {"succeeded": 1}, 0.25)


def test_a_restored_redis_forgets_the_keys_of_expired_jobs_but_not_those_of_lost_ones(site):
    def submit(key):
        return site.tools.look.options(delay=600, idempotency_key=key).submit(key)

    def moved_job(key):
        (job := submit(key)).cancel()
        move(site)
        return job

    expired = moved_job("expired")
    restore_database = backup(site)
    lost = moved_job("lost")
    restore_database()
    move(site)
    restore = backup_of_redis(site)
    expire(site, 8)
    kept = moved_job("kept")

    restore()
    move(site)
    while site.deployment.mover.sweep():
        pass
    assert site.overview().counts["cancelled"] == 2
    assert (submit("kept").id, submit("lost").id) == (kept.id, lost.id)
    assert traces.of(site, expired.id) <= {"table:jobseal_chain", "file:history.db", "file:history.db-wal"}
    assert submit("expired").id != expired.id


def test_a_restored_dependant_follows_its_upstream_job_to_a_replacement_that_has_moved(site, monkeypatch):
    first = site.tools.latest.submit(1)
    later = site.tools.collect.options(after=first, delay=600).submit()
    restore = backup_of_redis(site)
    last = site.tools.latest.submit(2)
    site.deployment.mover.copy()
    site.worker()
    until(lambda: (due.run_once(site.ledger), last.info().state)[1] == "succeeded", 60)
    move(site)

    restore()
    monkeypatch.setattr(moving, "AT_ONCE", 1)
    site.deployment.mover.copy()
    assert later.info().state == "scheduled"


def test_a_restored_redis_brings_back_no_webhook_of_an_erased_job(site, key):
    look = site.tools.look.options(delay=600, webhook=f"http://127.0.0.1:{free_port()}/{key}", tags={"customer": 7})
    look.submit("ended").cancel()
    look.submit("moved").cancel()
    move(site)
    look.submit("waiting")
    restore = backup_of_redis(site)
    assert site.app.erase(tags={"customer": 7}, cancel=True).jobs == 3
    restore()
    site.deployment.mover.copy()
    assert traces.of(site, key) == set()


def test_a_restored_database_brings_back_no_erased_job(site, key):
    job = site.tools.look.options(delay=600, idempotency_key="once", tags={"customer": key}).submit(key)
    job.cancel()
    move(site)
    restore = backup(site)
    job.erase()
    site.deployment.keeper.tend()
    move(site)

    restore()
    move(site)
    site.deployment.keeper.tend()
    assert job.info().erased_at and job.info().input is None
    assert not {place for place in traces.of(site, key) if not place.startswith("file:history.db")}
    assert site.tools.look.options(idempotency_key="once").submit(key).id == job.id
    with site.deployment.database.reading() as db:
        assert "erasure" in db.connection.exec_driver_sql("SELECT entry FROM jobseal_journal").scalar_one()


def test_a_row_that_is_older_than_its_job_is_not_retried_but_is_erased_and_expires(site, key):
    look = site.tools.look.options(delay=600)
    erased, expiring = look.options(tags={"customer": key}).submit(key), look.submit("other")
    assert erased.cancel() and expiring.cancel()
    move(site)
    restore = backup(site)
    expiring.retry().cancel()
    (again := erased.retry()).cancel()
    site.redis.client.hset(site.ledger.keys("job", again.id), "pins", 1)  # which keeps it in Redis
    move(site)

    restore()
    move(site)
    with refused("wrong_state", "older"):
        expiring.retry()
    assert site.app.erase(tags={"customer": key}).jobs == 2
    assert traces.of(site, key) == set()
    expire(site, 8)
    with refused("job_not_found", expiring.id):
        expiring.info()
    assert expiring.id not in {job.id for job in site.app.jobs()}


def test_a_job_whose_row_was_edited_to_say_that_it_failed_does_not_run_again(site, key):
    site.worker()
    (job := site.tools.pay.submit(key, 1)).result(60)
    move(site)
    sql(site, "UPDATE jobseal_jobs SET state = 'failed', record = replace(record, 'succeeded', 'failed')")
    with refused("wrong_state", "edited"):
        job.retry(confirm=True)
    assert in_redis(site) == set()
    assert (job.erase().jobs, job.info().state) == (1, "succeeded")


def test_an_empty_database_is_not_taken_for_the_one_that_jobs_have_moved_to(site, key):
    restore_empty = backup(site)
    site.worker()
    sha256 = (drawn := site.tools.draw.options(tags={"customer": 7}).submit(key)).result(60).sha256
    move(site)
    restore = backup(site)
    (new := site.tools.look.submit(key)).result(60)

    restore_empty()
    parts = site.deployment
    for act in (
        parts.mover.copy,
        parts.keeper.tend,
        lambda: site.ledger.run(files.not_held("default", [sha256])),
        lambda: list(site.app.jobs()),
        lambda: parts.history.page(Query(q=key), 10),
        lambda: site.app.erase(tags={"customer": 7}),
    ):
        with refused("database_unavailable", "lacks"):
            act()
    restore()
    move(site)
    assert (drawn.result().read(), new.result()) == (key.encode(), 0)

    restore_empty()
    assert parts.mover.reset() and not parts.mover.reset()
    (newest := site.tools.look.submit(key)).result(60)
    move(site)
    assert [job.id for job in site.app.jobs()] == [newest.id]
    assert site.ledger.run(moved.status()).waiting == 0


@pytest.mark.processes
def test_doctor_names_an_empty_database_and_reset_needs_confirming(new_cluster, tmp_path):
    site = new_cluster("tests.apps.moving", database_url=f"sqlite:///{tmp_path}/history.db")
    site.tools.look.submit("lost").cancel()
    move(site)
    command = partial(site.command, JOBSEAL_DATABASE_URL=f"sqlite:///{tmp_path}/new.db")
    assert "--confirm" in command("history", "reset").stderr
    assert "The database lacks jobs" in command("doctor").stdout
    assert "now copies" in (done := command("history", "reset", "--confirm")).stdout + done.stderr
    assert list(site.load(site.module, database_url=f"sqlite:///{tmp_path}/new.db").app.jobs()) == []
