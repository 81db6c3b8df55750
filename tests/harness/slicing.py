"""Puts jobs of `tests.apps.sliced` into one slice."""

from tests.harness.waiting import until

WARM_UP = 16  # slices of 1, 1, 2, 4 and 8 jobs, so that the next has room for 16


def warm_up(cluster):
    for number in range(WARM_UP):
        cluster.tools.brief.submit(f"warm-{number}")


def in_one_slice(cluster, longest=600, env=None, **middle):
    """Three jobs, one with these arguments, and three more, on a worker with one slot."""
    brief = cluster.tools.brief
    warm_up(cluster)
    before = [brief.submit(f"before-{number}") for number in range(3)]
    job = brief.submit("middle", **middle)
    after = [brief.submit(f"after-{number}") for number in range(3)]
    cluster.worker(slots=1, TEST_LONGEST=longest, **env or {})
    until(lambda: cluster.effects("start", "middle"))
    return before, job, after
