"""Workers on hosts of their own, which reach Redis and an S3 store over a network that can be cut."""

import os
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.harness.cluster import JOBSEAL
from tests.harness.network import Network
from tests.harness.process import is_running
from tests.harness.waiting import reaches, until
from tests.ledger import audit

pytestmark = pytest.mark.integration


@pytest.fixture
def network():
    with closing(Network()) as network:
        yield network


def test_a_batch_is_finished_while_a_worker_is_cut_off_and_comes_back(s3, network, new_cluster):
    cluster = new_cluster("tests.apps.fleet", artifacts=f"{s3}/partition")
    tools, effects = cluster.tools, cluster.effects
    remote = {
        "JOBSEAL_REDIS_URL": cluster.redis.url.replace(
            f"127.0.0.1:{cluster.redis.port}", network.offer(cluster.redis.port)
        ),
        "AWS_ENDPOINT_URL": f"http://{network.offer(urlsplit(os.environ['AWS_ENDPOINT_URL']).port)}",
    }

    def start(machine, host, slots):
        return cluster.worker(slots=slots, program=[*host.enter, *JOBSEAL], MACHINE=machine, **remote)

    def started(machine):
        return [entry.key for entry in effects("start") if entry.machine == machine]

    cluster.spawn("scheduler")
    far, near = network.host(), network.host()
    workers = [start("far", far, 3)]
    once = tools.shout_once.submit("once", cluster.app.upload(b"once"))
    until(lambda: started("far"))
    keys = [f"row-{number}" for number in range(20)]
    batch = tools.shout.map([{"key": key, "file": cluster.app.upload(key.encode())} for key in keys], name="rows")
    until(lambda: len(started("far")) == 3)
    workers.append(start("near", near, 1))
    assert len({Path(f"/proc/{pid}/ns/net").readlink() for pid in ("self", *(w.pid for w in workers))}) == 3

    network.unplug(far)
    taken_over, last = started("far")[1:], keys[-3:]
    assert reaches(once, "needs_review").error.code == "crashed"
    for key in keys[:-3]:
        effects.open(key)  # also for the attempts that are cut off, which now cannot store their files
    until(lambda: batch.info().done == len(keys) - 3, 60)
    assert set(taken_over) < set(started("near")) and len(started("far")) == 3
    slot = effects("start", "once")[0].pid
    assert is_running(slot)

    network.plug(far)
    until(lambda: not is_running(slot), 60, "the worker to kill the attempt whose lease it lost")
    effects.open("far")
    until(lambda: batch.info().done == len(keys) - 1, 60)  # the near worker's one slot still waits at its gate
    effects.open("near")
    assert batch.join(60).state == "succeeded"

    made = [cluster.app.job(row.job.id).result().read().decode() for row in batch.rows()]
    assert made == [f"{key.upper()} on {'far' if key in last[1:] else 'near'}" for key in keys]
    assert sorted(entry.key for entry in effects("start")) == sorted(["once", *keys, *taken_over])
    assert once.info().state == "needs_review" and all(worker.alive for worker in workers)
    audit.check_cluster(cluster)
