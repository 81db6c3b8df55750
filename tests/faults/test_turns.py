"""Debounced, unique and ordered jobs on three workers, one of which is killed."""

from itertools import pairwise

from tests.harness.waiting import reaches, until
from tests.ledger import audit


def test_all_three_hold_on_three_workers_through_a_kill(new_cluster):
    cluster = new_cluster("tests.apps.turns")
    tools, effects = cluster.tools, cluster.effects
    workers = [cluster.spawn("worker", "--concurrency", 3)]
    scheduler = cluster.spawn("scheduler")
    until(lambda: cluster.has_joined(workers[0]) and cluster.has_joined(scheduler), 60)
    first = [tool.submit(tool.name, 0, "wait") for tool in (tools.post, tools.refresh, tools.export)]
    until(lambda: len(effects("start")) == 3, 60)
    workers += [cluster.spawn("worker", "--concurrency", 2) for _ in range(2)]
    until(lambda: all(map(cluster.has_joined, workers)), 60)

    posts, triggers, exports, others = [], [], [], []
    for value in range(1, 13):
        if value == 6:
            workers[0].kill_family()
        posts.append(tools.post.submit("post", value, "retry" if value % 4 == 0 else ""))
        triggers.append(tools.refresh.submit("refresh", value))
        exports.append(tools.export.submit("export", value))
        others.append(tools.post.submit(f"other-{value % 2}", value, "retry" if value % 3 == 0 else ""))
    assert [job.result(60) for job in others] == list(range(1, 13))
    until(lambda: all(len(effects("start", job.info().tool)) == 2 for job in first), 60)
    assert reaches(triggers[-1], "queued", 60).behind == first[1].id and posts[-1].info().behind == first[0].id
    for job in first:
        effects.open(job.info().tool)

    assert [job.result(60) for job in posts] == list(range(1, 13))
    assert {job.result(60) for job in triggers} == {12}
    assert {job.id for job in exports} == {first[2].id} and first[2].result(60) == 0

    def ended(key):
        return [each.value for each in effects("end", key)]

    assert (ended("post"), ended("refresh"), ended("export")) == (list(range(13)), [0, 12], [0])
    assert (ended("other-0"), ended("other-1")) == (list(range(2, 13, 2)), list(range(1, 13, 2)))
    assert all(one.value <= later.value for one, later in pairwise(effects(key="post"))), "two ran side by side"
    audit.check_cluster(cluster)
