"""Packs whose pollers, workers and slots are killed, judged by what the provider was sent and the tool was given."""

from collections import Counter
from itertools import chain

import pytest

from tests.harness.waiting import reaches, until
from tests.ledger import audit

PRICE = 0.000000375
TEXTS = [f"row {n:03}" for n in range(150)]


@pytest.fixture
def cluster(new_cluster):
    cluster = new_cluster("tests.apps.packed")
    cluster.spawn("scheduler")
    yield cluster
    audit.check_cluster(cluster)


def kill_the_poller_in(cluster, role, poller):
    until(lambda: cluster.effects("holding", role))
    poller.kill()


def sent(cluster):
    return sorted(chain(*(entry.texts for entry in cluster.effects("batch"))))


def test_each_row_is_sent_and_charged_once_though_a_poller_is_killed_in_every_phase(cluster):
    roles = ["upload", "submit", "poll", "accept"]
    for role in roles:
        cluster.effects.open(f"hold-{role}")
    run = cluster.tools.shout.map([{"text": text} for text in TEXTS], name="b")
    for role in roles:
        kill_the_poller_in(cluster, role, cluster.spawn("poller"))
    assert 0 < cluster.overview().counts["succeeded"] < len(TEXTS)
    cluster.spawn("poller")

    assert run.join(60).cost == pytest.approx(len(TEXTS) * 7 * PRICE, rel=1e-9)
    assert [row.job.result for row in run.rows()] == [text.upper() for text in TEXTS]
    assert sent(cluster) == TEXTS


@pytest.mark.slow
def test_a_pack_whose_poller_died_in_a_submit_that_cannot_be_found_waits_for_one_decision(cluster):
    cluster.effects.open("hold-submit")
    jobs = [cluster.tools.blind.submit(text=text) for text in "abc"]
    kill_the_poller_in(cluster, "submit", cluster.spawn("poller"))
    cluster.spawn("poller")
    infos = [reaches(job, "needs_review") for job in jobs]
    assert {info.error.code for info in infos} == {"submit_unknown"}

    jobs[0].resolve("attach", attempt=infos[0].attempt, ref=infos[0].generation.submit_token)
    assert [reaches(job, "succeeded").result for job in jobs] == ["A", "B", "C"]
    assert sent(cluster) == ["a", "b", "c"]


def test_a_row_that_crashes_its_worker_fails_alone(cluster):
    jobs = [cluster.tools.upper.submit(text=text) for text in ("a", "crash", "b")]
    written = [cluster.tools.post.submit(text=text) for text in ("c", "crash")]
    cluster.worker(slots=1)

    assert reaches(jobs[1], "failed").error.code == "crashed"
    assert [job.result(30) for job in jobs[::2]] == ["A", "B"]
    assert [reaches(job, "needs_review").error.effects for job in written] == ["possible"] * 2
    assert Counter(tuple(entry.texts) for entry in cluster.effects("call")) == {
        ("a", "crash", "b"): 1,
        ("a",): 1,
        ("b",): 1,
        ("crash",): 3,
        ("c", "crash"): 1,
    }


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_fifty_thousand_rows_are_one_pack_that_one_decision_settles(new_cluster):
    cluster, count = new_cluster("tests.apps.packed"), 50_000  # too many for the audit's one script
    cluster.effects.open("lose-reply")
    run = cluster.tools.bulk.map([{"text": f"{n:05}"} for n in range(count)], name="b")
    for service in ("scheduler", "poller"):
        cluster.spawn(service)
    until(lambda: run.info(wait=1).counts.get("needs_review") == count, 600)
    job = next(iter(run.rows())).job
    cluster.app.job(job.id).resolve("attach", attempt=job.attempt, ref=job.generation.submit_token)
    until(lambda: run.info(wait=1).counts.get("succeeded") == count, 600)
    assert run.info().cost == pytest.approx(count * 5 * PRICE, rel=1e-9)
    assert [len(entry.texts) for entry in cluster.effects("batch")] == [count]
