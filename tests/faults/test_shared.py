"""Jobs that share a process: each has its own bounds, and what a hard kill does to the others is as the docs say."""

import os
import signal

import pytest

from tests.harness.cluster import Cluster
from tests.harness.process import is_running
from tests.harness.waiting import reaches, until
from tests.ledger import audit


@pytest.fixture(scope="module")
def _crowded(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("crowded"), "tests.apps.crowded") as cluster:
        cluster.worker(slots=2)
        yield cluster


@pytest.fixture
def crowded(_crowded):
    yield _crowded
    print(_crowded.logs())
    audit.check_cluster(_crowded)


@pytest.fixture
def cluster(new_cluster):
    return new_cluster("tests.apps.crowded")


def started(cluster, tool, key, count=1):
    jobs = [getattr(cluster.tools, tool).submit(f"{tool}-{key}", key) for _ in range(count)]
    until(lambda: len(cluster.effects("start", f"{tool}-{key}")) == count)
    return jobs


def test_hundreds_run_at_once_in_one_process_and_leave_the_other_slot_free(crowded, key):
    jobs = started(crowded, "writer", key, 300)
    other = crowded.tools.plain.submit().result(30)
    crowded.effects.open(key)
    (pid,) = {job.result(30) for job in jobs}
    assert pid != other
    assert len(crowded.effects("start", f"writer-{key}")) == 300
    assert [event.type for event in jobs[-1].events()] == ["queued", "running", "log", "succeeded"]


def test_each_has_its_own_cancel_timeout_and_error(crowded, key):
    neighbour, cancelled = started(crowded, "writer", key, 2)
    cancelled.cancel()
    assert reaches(cancelled, "cancelled").error.effects == "possible"
    assert len(crowded.effects("noticed", f"writer-{key}")) == 1
    assert reaches(crowded.tools.hasty.submit(key, key), "failed").error.code == "timeout"
    for how in ("raise", "exit"):
        assert reaches(crowded.tools.bad.submit(key, how), "failed").error.code == "exception"
    assert crowded.tools.parent.submit().result(30)
    crowded.effects.open(key)
    assert is_running(neighbour.result(30))
    assert neighbour.info().attempt == 1


def test_limits_hold_them(crowded, key):
    jobs = started(crowded, "limited", key, 3)
    jobs.append(crowded.tools.limited.submit("fourth", key))
    crowded.tools.parent.submit().result(30)  # which was submitted later
    assert jobs[-1].info().waiting == "concurrency_limit"
    crowded.effects.open(key)
    assert all(job.result(30) for job in jobs)


def test_a_job_that_blocks_the_loop_in_python_is_stopped_without_harm_to_the_others(crowded, key):
    (neighbour,) = started(crowded, "writer", key)
    assert reaches(crowded.tools.bad_and_hasty.submit(key, "sleep"), "failed").error.code == "timeout"

    hasty = crowded.tools.hasty.options(priority=1).submit(key, key)
    blocker = crowded.tools.bad.submit(key, "sleep")
    assert "time.sleep(600)" in reaches(blocker, "failed").error.traceback
    assert reaches(hasty, "failed").error.code == "timeout"
    crowded.effects.open(key)
    assert neighbour.result(30)


@pytest.mark.parametrize(
    ("tool", "how", "state", "code", "starts"),
    [
        ("bad_and_hasty", "deaf", "failed", "timeout", 1),
        ("bad", "C call", "cancelled", "cancelled", 1),
        ("bad", "segfault", "failed", "crashed", 3),
    ],
)
def test_a_hard_kill_counts_against_the_culprit_alone(crowded, key, tool, how, state, code, starts):
    (reader,), (writer,) = started(crowded, "waiter", key), started(crowded, "writer", key)
    culprit = getattr(crowded.tools, tool).submit(key, how)
    if state == "cancelled":
        until(lambda: crowded.effects("start", key))
        culprit.cancel()
    assert reaches(culprit, state).error.code == code
    assert len(crowded.effects("start", key)) == starts
    assert not any(is_running(start.pid) for start in crowded.effects("start", key))

    error = reaches(writer, "needs_review").error
    assert (error.code, error.effects) == ("crashed", "possible")
    assert "shared its process" in error.message
    crowded.effects.open(key)
    assert reader.result(30)
    assert reader.info().attempt > 1
    assert not crowded.redis.client.hexists(crowded.ledger.keys("job", reader.id), "crashes")
    assert crowded.effects.story(f"writer-{key}") == ["start"]


def test_with_one_slot_they_give_way_to_other_jobs(cluster):
    cluster.worker("--shared", 2, slots=1)
    stream = [cluster.tools.hasty.submit("stream", "never") for _ in range(100)]
    until(lambda: cluster.effects("start"))
    assert cluster.overview().counts["running"] <= 2
    cluster.tools.plain.submit().result(20)
    assert stream[-1].info().state == "queued"


def test_a_shutdown_stops_them_after_the_drain(cluster):
    worker = cluster.worker("--drain-timeout", 3)
    (reader,), (writer,), (quick,) = (
        started(cluster, tool, key) for tool, key in [("waiter", "a"), ("writer", "a"), ("writer", "b")]
    )
    worker.terminate()
    until(lambda: "Draining" in worker.output)
    cluster.effects.open("b")
    assert worker.wait() == 0
    assert [job.info().state for job in (reader, writer, quick)] == ["queued", "needs_review", "succeeded"]
    assert len(cluster.effects("noticed")) == 2
    assert "Traceback" not in worker.output


def test_a_process_that_has_lost_its_leases_is_killed(new_cluster):
    cluster = new_cluster("tests.apps.crowded", lease=2)
    cluster.start("scheduler")
    worker = cluster.worker()
    (job,) = started(cluster, "writer", "k")
    os.kill(worker.pid, signal.SIGSTOP)
    reaches(job, "needs_review")
    until(lambda: not is_running(cluster.effects("start")[0].pid))
    os.kill(worker.pid, signal.SIGCONT)
    cluster.effects.open("k")
    assert cluster.tools.waiter.submit("later", "k").result(30)
    assert cluster.effects.story("writer-k") == ["start"]


def test_the_process_is_replaced_after_its_share_of_jobs(cluster):
    cluster.effects.open("k")
    jobs = [cluster.tools.waiter.submit("k", "k") for _ in range(6)]
    cluster.worker("--recycle-after-jobs", 3, slots=1)
    assert len({job.result(30) for job in jobs}) == 2
