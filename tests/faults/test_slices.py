"""A job that runs long, crashes or is cancelled in the middle of a slice."""

import pytest

from tests.harness.waiting import reaches, until

WARM_UP = 16  # slices of 1, 1, 2, 4 and 8 jobs, so that the next has room for 16


@pytest.fixture
def cluster(new_cluster):
    return new_cluster("tests.apps.sliced")


def in_one_slice(cluster, longest=600, **middle):
    """Three jobs, one with these arguments, and three more, on a worker with one slot."""
    brief = cluster.tools.brief
    for number in range(WARM_UP):
        brief.submit(f"warm-{number}")
    before = [brief.submit(f"before-{number}") for number in range(3)]
    job = brief.submit("middle", **middle)
    after = [brief.submit(f"after-{number}") for number in range(3)]
    cluster.worker(slots=1, TEST_LONGEST=longest)
    until(lambda: cluster.effects("start", "middle"))
    return before, job, after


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
