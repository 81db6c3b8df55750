"""Redis going away, losing replies, failing over, filling up, and holding rubbish."""

import itertools
import json
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager

import psutil
import pytest

from jobseal import JobsealError
from jobseal.storage.ledger import fleet
from tests.harness.proxy import Proxy
from tests.harness.redis_server import RedisServer, Sentinel
from tests.harness.waiting import reaches, until

LEASE = 7


def start_all(cluster):
    services = [cluster.spawn("worker", "--concurrency", 4), cluster.spawn("poller"), cluster.spawn("scheduler")]
    for service in services:
        until(lambda service=service: cluster.has_joined(service))
    return services


@contextmanager
def load(cluster):
    """Submit unrepeatable jobs throughout; afterwards, each one that was acknowledged has run exactly once."""
    acknowledged, stop = {}, threading.Event()

    def submit():
        for number in range(3000):
            tool, key = cluster.tools.quick_write if number % 5 else cluster.tools.bare, f"load-{number}"
            try:
                acknowledged[key] = tool.submit(key)
            except JobsealError as error:
                assert error.retryable
            if stop.wait(0.02):
                return

    (thread := threading.Thread(target=submit)).start()
    try:
        until(lambda: len(acknowledged) > 20)
        yield acknowledged
        before = len(acknowledged)
        until(lambda: len(acknowledged) > before + 20)
    finally:
        stop.set()
        thread.join()
    for job in acknowledged.values():
        job.result(60)
    runs = Counter(entry.key for entry in cluster.effects() if entry.what in ("start", "charge"))
    assert {runs[key] for key in acknowledged} == {1} == set(runs.values())


def restart(redis, meanwhile):
    redis.terminate()
    redis.wait()
    meanwhile()
    redis.start()


def kill(redis, meanwhile):
    redis.kill()
    meanwhile()
    redis.start()


def freeze(redis, meanwhile):
    redis.freeze()
    meanwhile()
    redis.thaw()


@pytest.mark.parametrize(
    ("outage", "seconds"),
    [(restart, 0.5), (kill, LEASE + 2), (freeze, LEASE + 2), pytest.param(kill, 45, marks=pytest.mark.slow)],
)
def test_an_outage_under_load_loses_nothing_and_reaps_nobody(cluster, outage, seconds):
    services = start_all(cluster)
    finishes, goes_on = cluster.tools.gated_write.submit("finishes"), cluster.tools.gated_write.submit("goes on")
    until(lambda: len(cluster.effects("start")) == 2)

    def meanwhile():
        cluster.effects.open("finishes-1")
        until(lambda: cluster.effects("end", "finishes"))
        time.sleep(seconds)

    with load(cluster):
        outage(cluster.redis, meanwhile)
        assert finishes.result(30) == 1
    assert goes_on.info().state == "running"
    cluster.effects.open("goes on-1")
    assert goes_on.result(30) == 1
    assert all(service.alive and "Traceback" not in service.output for service in services)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_workers_outlive_many_restarts(cluster):
    services, chance = start_all(cluster), random.Random(1)
    with load(cluster):
        for _ in range(60):
            chance.choice([kill, restart])(cluster.redis, lambda: time.sleep(chance.uniform(0, 0.3)))
            time.sleep(chance.uniform(0.1, 0.8))
    assert all(service.alive for service in services)


def test_lost_replies_repeat_nothing(new_cluster, tmp_path):
    proxy, chance = Proxy(redis := RedisServer(tmp_path / "redis")), random.Random(1)
    cluster = new_cluster("tests.apps.unruly", redis, redis_url=proxy.url)
    services = start_all(cluster)
    with load(cluster) as acknowledged:
        proxy.lose_reply = lambda request: b"EVAL" in request and chance.random() < 0.2
        until(lambda: proxy.lost >= 200, timeout=60)
        proxy.lose_reply = lambda request: False
    assert cluster.job_count() == len(acknowledged)
    assert all(service.alive for service in services)
    proxy.close()


@pytest.mark.parametrize("outage", [kill, freeze])
def test_a_submit_fails_and_does_not_hang_while_redis_is_away(cluster, outage):
    cluster.api()
    http, call = cluster.http(), cluster.tools.quick.prepare("k")
    assert http.get("/readyz").json() == {"status": "ok", "loss_window": None}

    def meanwhile():
        start = time.monotonic()
        response = http.post("/v1/jobs", json={"snapshot": call})
        middle = time.monotonic()
        with pytest.raises(JobsealError) as refused:
            cluster.app.submit(call)
        assert middle - start < 10 and time.monotonic() - middle < 10
        assert (response.status_code, response.json()["retryable"], response.headers["retry-after"]) == (503, True, "1")
        assert refused.value.code == response.json()["code"] == "redis_unavailable"
        assert "password" not in response.text + str(refused.value)
        assert http.get("/healthz").is_success

    outage(cluster.redis, meanwhile)
    assert (http.post("/v1/jobs", json={"snapshot": call}).status_code, cluster.job_count()) == (202, 1)


def replicated(folder):
    primary = RedisServer(folder / "primary", repl_diskless_sync_delay=0)
    replica = RedisServer(folder / "replica", replicaof=f"127.0.0.1 {primary.port}")
    until(lambda: primary.client.info("replication").get("slave0", {}).get("state") == "online")
    primary.client.set("in-step", 1)
    until(lambda: primary.client.wait(1, 100))
    return primary, replica


@pytest.mark.parametrize("fault", ["kill", pytest.param("freeze", marks=pytest.mark.slow)])
def test_a_sentinel_failover_loses_nothing_that_was_acknowledged(new_cluster, tmp_path, fault):
    primary, replica = replicated(tmp_path)
    sentinel = Sentinel(tmp_path / "sentinel", primary)
    cluster = new_cluster("tests.apps.unruly", primary, redis_url=sentinel.url)
    cluster.processes += [replica, sentinel]
    until(lambda: "+slave" in sentinel.output)
    services = start_all(cluster)
    running = cluster.tools.gated_write.submit("running")
    until(lambda: cluster.effects("start"))
    with load(cluster):
        getattr(primary, fault)()
        until(lambda: "+switch-master" in sentinel.output)
    cluster.effects.open("running-1")
    assert running.result(30) == 1
    assert all(service.alive for service in services)


def test_a_submit_is_not_acknowledged_until_the_replica_has_it(new_cluster, tmp_path):
    primary, replica = replicated(tmp_path)
    cluster = new_cluster("tests.apps.unruly", primary)
    cluster.processes.append(replica)
    call = cluster.tools.quick.prepare("k")
    replica.freeze()
    with pytest.raises(JobsealError, match="WAIT did not confirm"):
        cluster.app.submit(call)
    replica.thaw()
    assert replica.client.exists(cluster.ledger.keys("job", cluster.app.submit(call).id))


def test_everysec_is_waited_for_or_refused(new_cluster, tmp_path):
    cluster = new_cluster("tests.apps.unruly", RedisServer(tmp_path / "redis", appendfsync="everysec"))
    if cluster.ledger.inspect().version < (7, 2):
        with pytest.raises(JobsealError, match="up to 2 seconds"):
            cluster.tools.quick.submit("k")
        return
    cluster.redis.client.config_resetstat()
    cluster.tools.quick.submit("k")
    assert cluster.redis.client.info("commandstats")["cmdstat_waitaof"]["calls"] == 1


def test_rows_that_are_loaded_together_wait_for_the_disk_once(new_cluster, monkeypatch):
    cluster, waits = new_cluster("tests.apps.pipeline"), []
    exchange = cluster.ledger._exchange

    def noting(call, *rest):
        if call.script == "batch_load":
            waits.append(bool(call.durable))
        return exchange(call, *rest)

    monkeypatch.setattr(cluster.ledger, "_exchange", noting)
    cluster.tools.plain.map([{}] * 650, name="rows")
    assert waits == [*[False] * 7, True, *[False] * 2, True]  # 500 rows, then the rest, 64 to a script


def test_a_redis_near_its_limit_refuses_new_jobs_and_lets_the_admitted_finish(new_cluster, tmp_path):
    cluster = new_cluster("tests.apps.unruly", RedisServer(tmp_path / "redis", maxmemory="12mb"))
    cluster.worker()
    jobs = []
    with pytest.raises(JobsealError) as refused:
        for _ in range(1000):
            jobs.append(cluster.tools.padded.submit("gate", "x" * 50_000, 100_000))
    memory = cluster.redis.client.info("memory")
    assert (refused.value.code, refused.value.retryable) == ("redis_full", True)
    assert 0.8 < (memory["used_memory"] - memory["mem_not_counted_for_evict"]) / memory["maxmemory"] < 0.97

    # Their results take Redis well past its limit, and a worker can still start on it.
    cluster.effects.open("gate")
    assert {len(job.result(60)) for job in jobs} == {100_000}
    assert cluster.redis.client.info("memory")["used_memory"] > 1.5 * memory["maxmemory"]
    doctor = cluster.command("doctor")
    assert (doctor.returncode, "new jobs are refused" in " ".join(doctor.stdout.split())) == (1, True)
    late = cluster.worker()
    until(lambda: cluster.ledger.run(fleet.purge(0)) == 0)
    cluster.processes[0].terminate()
    until(lambda: sum(member.offer.slots for member in cluster.overview().members) == 2)
    assert cluster.tools.quick.submit("after").result(30) in [slot.pid for slot in late.slots()]


def test_flushed_doubled_and_spoiled_broker_queues_cost_latency_only(cluster):
    services, redis = start_all(cluster), cluster.redis.client
    queues = [
        cluster.ledger.keys("wakeups", tool._spec.lane) for tool in (cluster.tools.quick_write, cluster.tools.bare)
    ]
    services[0].freeze()
    for number in range(50):
        cluster.tools.quick.submit(f"backlog-{number}")
    outstanding = redis.lrange(cluster.ledger.keys("wakeups", cluster.tools.quick._spec.lane), 0, -1)
    assert 0 < len(outstanding) <= 4  # the fleet's slots
    services[0].thaw()
    real = json.loads(outstanding[0])
    rubbish = [b"\xff\x00 not JSON", "", "null", "[]", "{}", '{"properties": {}}', *[outstanding[0]] * 20]
    for change in ({"headers": {"task": "no.such.task", "id": "x"}}, {"headers": None}, {"body": "{{{"}, {"body": "7"}):
        rubbish.append(json.dumps(real | change))

    with load(cluster):
        for queue, _ in itertools.product(queues, range(3)):
            redis.lpush(queue, *rubbish)
            until(lambda queue=queue: redis.llen(queue) == 0)
        for _ in range(20):
            redis.delete("nothing", *redis.keys(cluster.ledger.keys("celery") + "*"))
            time.sleep(0.02)
        redis.set(queues[0], "not even a list")
    assert all(service.alive for service in services)


def test_a_job_whose_wake_up_is_lost_still_starts(cluster):
    cluster.worker(slots=1)
    redis, key = cluster.redis.client, cluster.ledger.keys("capacity")
    capacity = redis.hgetall(key)
    redis.delete(key)  # without it, admission writes no wake-up
    job = cluster.tools.quick_write.submit("k")
    redis.hset(key, mapping=capacity)
    assert job.result(30)


@pytest.mark.parametrize("count", [3000, pytest.param(50_000, marks=pytest.mark.slow)])
def test_jobs_due_tomorrow_cost_a_worker_nothing(cluster, count):
    worker = start_all(cluster)[0]

    def memory():
        return max(psutil.Process(member.pid).memory_info().rss for member in worker.family())

    cluster.tools.quick.submit("warm").result(30)
    before, tomorrow = memory(), cluster.tools.quick.options(delay=86_400)
    for _ in range(count):
        tomorrow.submit("x" * 2000)
    info = reaches(cluster.tools.quick.submit("now"), "succeeded")
    assert (info.started_at - info.created_at).total_seconds() < 5
    assert memory() - before < 2_000_000
    assert cluster.overview().counts["scheduled"] == count


# A supervisor's thread opens a file just as the pool replaces a dead slot's pipes, so their descriptors shift by one.
SHIFTING = """
import os
from celery.concurrency.asynpool import AsynPool
from jobseal_cli.main import main

destroy = AsynPool.destroy_queues
AsynPool.destroy_queues = lambda *args: (destroy(*args), os.open(os.devnull, os.O_RDONLY))[0]
main()
"""


def test_a_slot_that_replaced_a_dead_one_takes_work_after_a_reconnect(cluster):
    worker = cluster.spawn("worker", "--concurrency", 1, program=[sys.executable, "-c", SHIFTING])
    until(lambda: cluster.has_joined(worker))
    job = cluster.tools.gated_write.submit("killed")
    os.kill(until(lambda: cluster.effects("start", "killed"))[0].pid, signal.SIGKILL)
    reaches(job, "needs_review")
    slot = cluster.tools.quick.submit("before").result(60)
    cluster.redis.kill()
    cluster.redis.start()
    until(lambda: cluster.redis.client.info("clients")["blocked_clients"], what="the worker to wait for a wake-up")
    assert cluster.tools.quick.submit("after").result(30) == slot
