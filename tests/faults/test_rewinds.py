"""A ledger that goes back in time: a restart from a snapshot, a restored backup, an emptied server."""

import shutil
from datetime import timedelta

import pytest

from jobseal.storage.ledger import marks
from tests.harness.redis_server import RedisServer
from tests.harness.waiting import reaches, until
from tests.ledger import audit


@pytest.fixture
def stock(new_cluster, tmp_path):
    """A Redis that keeps only snapshots, which its user has accepted."""

    def make(**settings):
        redis = RedisServer(tmp_path / "redis", appendonly="no")
        return new_cluster("tests.apps.durable", redis, durability="relaxed", **settings)

    return make


def crash(cluster, *, services):
    for process in [cluster.redis, *cluster.processes] if services else [cluster.redis]:
        process.kill()
    cluster.redis.start()


def paid(cluster):
    return sorted(entry.key for entry in cluster.effects() if entry.what in ("paid", "charge"))


def is_held_back(job):
    error = reaches(job, "needs_review").error
    return (error.code, error.effects) == ("ledger_rewound", "possible")


def test_what_may_have_run_since_the_snapshot_goes_to_review_though_every_process_died(stock):
    cluster = stock()
    tools = cluster.tools
    ran, generated, parent = (
        tools.pay.submit("ran"),
        tools.bare.submit("sent"),
        tools.pay_through_a_child.submit("child"),
    )
    repeatable, snapshot = tools.echo.submit("echo"), tools.pay.prepare("snapshot")
    cluster.redis.client.save()
    services = [cluster.spawn("worker", "--concurrency", 1), cluster.spawn("poller"), cluster.spawn("scheduler")]
    for job in (ran, generated, parent, cluster.app.submit(snapshot)):
        job.result(60)
    crash(cluster, services=True)

    services = [cluster.spawn("worker", "--concurrency", 1), cluster.spawn("poller"), cluster.spawn("scheduler")]
    assert is_held_back(ran) and is_held_back(generated) and is_held_back(cluster.app.submit(snapshot))
    reaches(parent, "blocked")
    (child,) = cluster.redis.client.zrange(cluster.ledger.keys("children", parent.id), 0, -1)
    assert is_held_back(cluster.app.job(child))
    assert (repeatable.result(30), tools.pay.submit("new").result(30)) == ("echo", "new")
    assert paid(cluster) == ["child", "new", "ran", "sent", "snapshot"]
    until(lambda: any("gone back in time" in service.output for service in services))
    assert "gone back in time" in " ".join(cluster.command("doctor").stdout.split())

    cluster.app.job(child).resolve("succeeded", attempt=0, result="child")
    ran.resolve("rerun", attempt=0)
    assert (parent.result(30), ran.result(30), paid(cluster).count("ran")) == ("child", "ran", 2)
    assert len(cluster.deployment.files.blobs.names(marks.FOLDER)) <= 2  # one for each slot that has started anything
    audit.check_cluster(cluster)


@pytest.mark.parametrize("name", ["pay_slowly", "pay_in_company"])
def test_a_job_that_is_running_finishes_and_its_result_counts(stock, tmp_path, name):
    cluster = stock(artifacts="")
    running, later = (
        getattr(cluster.tools, name).submit("running"),
        cluster.tools.pay.options(delay=3600).submit("later"),
    )
    cluster.redis.client.save()
    cluster.worker(slots=2)
    until(lambda: paid(cluster))
    crash(cluster, services=False)

    assert is_held_back(running)
    beats = cluster.redis.client.zrange(cluster.ledger.keys("workers"), 0, 0, withscores=True)[0]
    until(lambda: cluster.redis.client.zscore(cluster.ledger.keys("workers"), beats[0]) > beats[1] + 1500)
    cluster.effects.open("running")
    assert reaches(running, "succeeded").result == "running"
    assert (paid(cluster), later.info().state) == (["running"], "scheduled")
    assert list((tmp_path / "state").glob(f"jobseal/tests/{marks.FOLDER}/*"))


def test_an_emptied_server_does_not_run_a_snapshot_again(new_cluster):
    cluster = new_cluster("tests.apps.durable")
    cluster.worker(slots=1)
    first, second = cluster.tools.pay.prepare("first"), cluster.tools.pay.prepare("second")
    assert cluster.app.submit(first).result(30)
    cluster.redis.client.flushall()  # every connection stays open
    assert is_held_back(cluster.app.submit(first))

    assert is_held_back(cluster.app.submit(second))
    cluster.app.job(second.id).resolve("rerun", attempt=0)
    assert cluster.app.job(second.id).result(30)
    cluster.close()
    shutil.rmtree(cluster.folder / "redis" / "appendonlydir")
    cluster.redis.start()
    tools = cluster.load(cluster.module)  # a submitter that remembers nothing
    fresh = tools.pay.submit("fresh")
    cluster.worker(slots=1)
    assert is_held_back(tools.app.submit(second)) and fresh.result(30)
    assert paid(cluster) == ["first", "fresh", "second"]


def test_a_delayed_job_that_was_not_yet_due_and_a_restart_that_lost_nothing_need_no_review(stock):
    cluster = stock()
    cluster.worker(slots=1)
    assert cluster.tools.pay.submit("before").result(30)
    kept = cluster.tools.pay.options(delay=0.1).submit("kept")  # it waits for a scheduler
    cluster.redis.client.save()
    crash(cluster, services=False)
    scheduler = cluster.start("scheduler")
    assert kept.result(30) and cluster.ledger.last_rewind() is None

    scheduler.kill()
    delayed = cluster.tools.pay.options(delay=5).submit("delayed")
    cluster.redis.client.save()
    assert cluster.tools.pay.submit("forgotten").result(30)
    crash(cluster, services=False)
    assert cluster.ledger.last_rewind().at < delayed.info().due_at.timestamp() * 1000
    cluster.spawn("scheduler")
    assert delayed.result(30)


def test_after_a_restart_nothing_starts_until_the_marks_can_be_read(stock):
    cluster = stock()
    job = cluster.tools.pay.submit("once")
    cluster.redis.client.save()
    cluster.worker(slots=1)
    job.result(30)
    crash(cluster, services=True)
    folder = cluster.folder / "artifacts" / "tests" / marks.FOLDER
    folder.rename(aside := cluster.folder / "aside")
    folder.symlink_to(folder)  # a loop, which nobody can read

    worker = cluster.worker(slots=1)
    until(lambda: "no job starts until" in worker.output)
    assert job.info().state == "queued"
    (cluster.folder / "link").symlink_to(aside)
    (cluster.folder / "link").replace(folder)
    assert is_held_back(job) and paid(cluster) == ["once"]


def test_neither_a_retry_nor_a_start_deadline_hides_that_a_job_may_have_run(new_cluster, tmp_path):
    redis = RedisServer(tmp_path / "redis", appendonly="no")
    cluster = new_cluster("tests.apps.rewound", redis, durability="relaxed")
    tools = cluster.tools
    cluster.worker(slots=1)
    failed, parent = tools.pay.submit("failed"), tools.pay_until_it_works.submit("child")
    reaches(failed, "failed")
    until(lambda: (job := parent.info()).state == "running" and job.attempt == 2)  # which takes the only slot
    cancelled, late = tools.pay.submit("cancelled"), tools.pay.options(start_by=timedelta(hours=1)).submit("late")
    redis.client.save()
    keys = ["cancelled", "failed", "late", "child"]
    for key in keys:
        cluster.effects.open(key)
    for job in (parent, cancelled, late, failed.retry(confirm=True)):
        job.result(30)
    crash(cluster, services=True)

    assert cluster.ledger.last_rewind()
    redis.client.hset(cluster.ledger.keys("job", late.id), "valid_until", 1)  # as if the outage had been long
    cancelled.cancel()
    retries = [failed.retry(confirm=True), cancelled.retry()]
    cluster.spawn("worker", "--concurrency", 1), cluster.spawn("scheduler")
    children = cluster.ledger.keys("children", parent.id)
    until(lambda: redis.client.zcard(children) == 2)
    retries.append(cluster.app.job(redis.client.zrange(children, -1, -1)[0]))
    assert [job.info(wait=30).state for job in (*retries, late)] == ["needs_review"] * 4
    assert all(map(is_held_back, (*retries, late))) and paid(cluster) == sorted(keys)

    retries[0].resolve("failed", attempt=0)  # a person has judged it, so its own retry needs no second review
    assert retries[0].retry(confirm=True).result(30) == "failed"
    late.resolve("rerun", attempt=0)
    assert reaches(late, "failed").error.code == "approval_expired"
