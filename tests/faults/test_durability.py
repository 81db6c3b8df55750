"""Redis as people have it: stock settings, managed services that withhold commands, a slow disk, little memory."""

import json

import pytest

from jobseal import JobsealError
from tests.harness.redis_server import RedisServer
from tests.harness.waiting import reaches, until

MODULE = "tests.apps.durable"


def withhold(redis, *commands):
    redis.client.execute_command("ACL SETUSER app on >pw ~* &* +@all", *(f"-{name}" for name in commands))
    return f"redis://app:pw@127.0.0.1:{redis.port}/0"


def has_waitaof(redis):
    return tuple(map(int, redis.client.info()["redis_version"].split(".")[:2])) >= (7, 2)


def with_replica(cluster, tmp_path):
    replica = RedisServer(tmp_path / "replica", replicaof=f"127.0.0.1 {cluster.redis.port}")
    cluster.processes.append(replica)
    cluster.redis.client.set("in-step", 1)
    until(lambda: cluster.redis.client.set("in-step", 1) and cluster.redis.client.wait(1, 100))


def fill(cluster):
    """Make Redis full, and have the next admission notice."""
    cluster.redis.client.hset(cluster.ledger.keys("meta"), "allowance", 0)
    cluster.redis.client.config_set("maxmemory", "1")


def doctor(cluster, *options):
    done = cluster.command("doctor", "--json", *options)
    return done.returncode, {finding["subject"]: finding for finding in json.loads(done.stdout)}


def test_a_stock_redis_is_refused_with_the_line_that_mends_it_and_doctor_applies_that(new_cluster, tmp_path):
    cluster = new_cluster(MODULE, RedisServer(tmp_path / "redis", appendonly="no", appendfsync="everysec"))
    with pytest.raises(JobsealError, match="config set appendonly yes appendfsync always") as refused:
        cluster.tools.pay.submit("k")
    assert (refused.value.code, cluster.redis.client.dbsize()) == ("redis_unsuitable", 0)
    worker = cluster.command("worker")
    assert worker.returncode and "`appendonly` is off" in " ".join(worker.stderr.split())
    assert doctor(cluster)[1]["durability"]["status"] == "problem"

    status, findings = doctor(cluster, "--fix")
    assert (status, findings["fix"]["status"], findings["durability"]["status"]) == (0, "ok", "ok")
    job = cluster.tools.pay.submit("k")  # the same process, which was refused a moment ago
    cluster.redis.kill()
    cluster.redis.start()
    assert (job.info().state, cluster.ledger.inspect().syncs_every_write) == ("queued", True)


@pytest.mark.parametrize(
    ("config", "withheld", "replica", "verdict"),
    [
        ({}, ["info"], False, True),
        ({}, ["config"], False, "with WAITAOF"),
        ({}, ["wait", "waitaof"], True, True),
        ({}, ["info", "config"], False, "cannot tell whether it drops data"),
        ({"no_appendfsync_on_rewrite": "yes"}, [], False, "`no-appendfsync-on-rewrite` is on"),
        ({"appendfsync": "everysec"}, [], False, "with WAITAOF"),
        ({"appendfsync": "everysec"}, ["waitaof"], False, "up to 2 seconds"),
        ({"appendfsync": "no"}, ["config"], False, "hides `appendfsync`"),
        ({"appendonly": "no"}, ["config"], True, True),
        ({"appendonly": "no"}, ["info"], True, True),
        ({"appendonly": "no"}, ["wait"], True, "no WAIT confirms"),
        ({"maxmemory_policy": "volatile-lru"}, ["info"], False, "volatile-lru"),
    ],
)
def test_a_submit_works_or_is_refused_before_anything_is_admitted(
    new_cluster, tmp_path, config, withheld, replica, verdict
):
    redis = RedisServer(tmp_path / "redis", repl_diskless_sync_delay=0, **config)
    if not has_waitaof(redis):
        withheld, verdict = set(withheld) - {"waitaof"}, "no WAITAOF" if verdict == "with WAITAOF" else verdict
    cluster = new_cluster(MODULE, redis, redis_url=withhold(redis, *withheld))
    if replica:
        with_replica(cluster, tmp_path)
    if verdict in (True, "with WAITAOF"):
        assert cluster.tools.pay.submit("k").info().state == "queued"
        assert cluster.ledger.check().loss_window() is None
    else:
        with pytest.raises(JobsealError, match=verdict) as refused:
            cluster.tools.pay.submit("k")
        assert (refused.value.code, cluster.job_count()) == ("redis_unsuitable", 0)
    relaxed = cluster.load(MODULE, durability="relaxed")
    assert "maxmemory_policy" in config or relaxed.pay.submit("k").info().state == "queued"


def test_services_work_on_a_server_that_has_renamed_info(new_cluster, tmp_path):
    cluster = new_cluster(MODULE, RedisServer(tmp_path / "redis", rename_command='INFO ""'))
    cluster.spawn("worker", "--concurrency", 1)
    assert cluster.tools.pay.submit("k").result(30) == "k"
    assert doctor(cluster)[1]["durability"]["status"] == "ok"


@pytest.fixture
def replicated(new_cluster, tmp_path):
    """Each durable write waits for the replica, as it would for the disk with `everysec`."""
    cluster = new_cluster(MODULE, RedisServer(tmp_path / "redis", appendonly="no", repl_diskless_sync_delay=0))
    with_replica(cluster, tmp_path)
    return cluster


def test_children_do_not_wait_for_the_disk_or_a_replica_one_by_one(replicated):
    def waits():
        return replicated.redis.client.info("commandstats")["cmdstat_wait"]["calls"]

    replicated.worker(slots=1)
    assert replicated.tools.fan_out.submit(1).result(30) == 1
    before = waits()
    assert replicated.tools.fan_out.submit(200).result(30) == 200
    assert waits() - before < 20


def lose_the_children(cluster):
    """Redis crashes back to just before the running parent submitted them."""
    until(lambda: cluster.effects("running", "parent"))
    cluster.redis.client.save()
    cluster.effects.open("parent-submits")
    until(lambda: cluster.effects("submitted"))
    cluster.redis.kill()
    cluster.redis.start()
    until(lambda: cluster.redis.client.info("replication").get("slave0", {}).get("state") == "online")


def test_children_that_a_crash_of_redis_took_are_admitted_again_before_their_parent_ends(replicated):
    cluster = replicated
    cluster.worker(slots=1)
    cluster.tools.echo.submit("warm").result(30)
    parent = cluster.tools.leave_children_once.submit("parent", 3)
    lose_the_children(cluster)
    assert cluster.job_count() == 2

    cluster.effects.open("parent")
    parent.result(30)
    until(lambda: cluster.overview().counts["succeeded"] == 5)


def test_in_a_full_redis_a_parent_waits_and_says_why_or_finishes(new_cluster):
    cluster = new_cluster(MODULE)
    for gate in ("once", "once-submits"):
        cluster.effects.open(gate)
    waits, finishes = cluster.tools.fan_out.submit(200), cluster.tools.leave_children_once.submit("once", 5)
    cluster.redis.client.config_set("maxmemory", "1")
    cluster.spawn("worker", "--concurrency", 1)
    cluster.spawn("scheduler")

    assert reaches(finishes, "succeeded").attempt == 1
    until(lambda: waits.info().waiting == "redis_full")
    cluster.redis.client.config_set("maxmemory", "0")
    assert waits.result(60) == 200


def test_a_parent_that_retries_a_child_waits_for_room_too(new_cluster):
    cluster = new_cluster(MODULE)
    cluster.spawn("worker", "--concurrency", 1)
    cluster.spawn("scheduler")
    parent = cluster.tools.retry_a_child.submit("parent")
    until(lambda: cluster.effects("running", "parent"))
    fill(cluster)
    cluster.effects.open("parent")

    until(lambda: (job := parent.info()).waiting == "redis_full" or job.state == "failed")
    cluster.redis.client.config_set("maxmemory", "0")
    assert parent.result(60) == "parent"


def test_a_child_that_a_crash_took_is_admitted_again_though_redis_is_now_full(replicated):
    cluster = replicated
    cluster.worker(slots=1)
    parent = cluster.tools.leave_a_child.submit("parent")
    lose_the_children(cluster)
    assert cluster.job_count() == 1
    fill(cluster)

    cluster.effects.open("parent")
    parent.result(30)
    assert cluster.job_count() == 2
