"""A job that runs long, crashes or is cancelled in the middle of a slice."""

import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from jobseal.storage.ledger import flow_control
from jobseal_worker.slot_state import SUFFIX
from tests.harness.proxy import Proxy
from tests.harness.slicing import WARM_UP, in_one_slice, warm_up
from tests.harness.waiting import reaches, until


@pytest.fixture
def cluster(new_cluster):
    return new_cluster("tests.apps.sliced")


@pytest.fixture
def proxy(cluster):
    with closing(Proxy(cluster.redis)) as proxy:
        yield proxy


def ran_once(cluster, name, jobs):
    assert [job.result(30) for job in jobs] == [f"{name}-{number}" for number in range(len(jobs))]
    assert [job.info().attempt for job in jobs] == [1] * len(jobs)
    assert [cluster.effects.story(f"{name}-{number}") for number in range(len(jobs))] == [["start"]] * len(jobs)


def states(job):
    return [event.type for event in job.events() if event.type != "progress"]


def test_the_others_do_not_wait_for_a_job_that_runs_long_and_holds_the_gil(cluster):
    before, job, after = in_one_slice(cluster, longest=2, act="hog")
    ran_once(cluster, "before", before)
    assert [reaches(each, "queued").attempt for each in after] == [0, 0, 0]
    cluster.worker(slots=1, TEST_LONGEST=600)
    ran_once(cluster, "after", after)
    assert states(after[0]) == ["queued", "running", "queued", "running", "succeeded"]
    assert job.info().state == "running"


@pytest.mark.parametrize("act", ["crash", "leak"])
def test_a_slot_that_dies_costs_the_others_neither_a_result_nor_an_attempt(cluster, act):
    before, job, after = in_one_slice(cluster, act=act)
    ran_once(cluster, "before", before)
    ran_once(cluster, "after", after)
    assert states(after[0]) == ["queued", "running", "queued", "running", "succeeded"]
    assert reaches(job, "succeeded").attempt == (2 if act == "crash" else 1)


def test_a_cancel_stops_only_its_own_job_whether_or_not_that_has_begun(cluster):
    before, job, (first, second, third) = in_one_slice(cluster, act="wait")
    assert second.cancel().state == "running"
    job.cancel()
    assert [reaches(each, "cancelled").attempt for each in (job, second)] == [1, 0]
    ran_once(cluster, "before", before)
    assert [reaches(each, "succeeded").attempt for each in (first, third)] == [1, 1]
    assert not cluster.effects("start", "after-1")


def test_a_large_result_ends_its_slice(cluster):
    before, job, after = in_one_slice(cluster, size=100_000)
    assert job.result(30) == "middle" + "x" * 100_000
    ran_once(cluster, "before", before)
    ran_once(cluster, "after", after)
    assert states(after[0]).count("queued") == 2

    # An erasure cannot reach the file in which the slot kept the earlier results.
    (slot,) = cluster.processes[0].slots()
    (kept,) = {Path(each.path) for each in slot.memory_maps() if each.path.endswith(SUFFIX)}
    until(lambda: b"before-" not in kept.read_bytes() and b"after-" not in kept.read_bytes())


def test_the_others_do_not_wait_for_a_job_whose_last_notes_are_held_up(cluster, proxy):
    """As they are when a job has submitted a child, and Redis's disk or replica is slow to confirm it."""
    free = threading.Event()
    proxy.lose_reply = lambda request: b"middle is done" in request and not free.wait(60)
    before, job, after = in_one_slice(cluster, longest=2, env={"JOBSEAL_REDIS_URL": proxy.url})
    assert [reaches(each, "queued").attempt for each in after] == [0, 0, 0]
    ran_once(cluster, "before", before)
    free.set()
    ran_once(cluster, "after", after)
    assert reaches(job, "succeeded").attempt == 1


def test_a_slice_that_was_claimed_as_its_worker_froze_goes_back_when_the_worker_thaws(cluster, proxy):
    frozen = threading.Event()

    def freeze_at_the_claim(request):
        if f"warm-{WARM_UP - 1}".encode() in request and b"next_token" in request and not frozen.is_set():
            cluster.processes[0].freeze()
            frozen.set()

    warm_up(cluster)
    first, *others = (cluster.tools.brief.submit(f"late-{number}") for number in range(4))
    proxy.lose_reply = freeze_at_the_claim
    worker = cluster.spawn("worker", "--concurrency", 1, TEST_LONGEST=600, TEST_LATEST=2, JOBSEAL_REDIS_URL=proxy.url)
    assert frozen.wait(60)
    reaches(others[-1], "running")
    cluster.ledger.run(flow_control.queues("default", "pause"))
    time.sleep(2)
    worker.thaw()
    reaches(first, "succeeded")
    assert [reaches(each, "queued").attempt for each in others] == [0, 0, 0]
