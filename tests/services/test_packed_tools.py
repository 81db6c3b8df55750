"""Many jobs in one call of a tool, judged by the calls that the tool got."""

import pytest

from tests.harness.waiting import ended, reaches, until
from tests.ledger import audit


@pytest.fixture
def cluster(new_cluster):
    cluster = new_cluster("tests.apps.packed")
    cluster.start("scheduler")
    yield cluster
    audit.check_cluster(cluster)


def run(cluster, tool, *texts):
    """The worker starts once they are queued, so that they meet in one pack however slow the machine is."""
    jobs = [tool.submit(text=text) for text in texts]
    cluster.worker()
    return ended(jobs)


def calls(cluster):
    return [entry.texts for entry in cluster.effects("call")]


def endings(infos):
    return [info.result if info.state == "succeeded" else (info.state, info.error.code) for info in infos]


def test_each_row_has_its_own_result_or_error(cluster):
    infos = run(cluster, cluster.tools.upper, "a", "rude", "garbled", "b")
    assert calls(cluster) == [["a", "rude", "garbled", "b"]]
    assert endings(infos) == ["A", ("failed", "rude"), ("failed", "invalid_result"), "B"]


def test_two_slots_fill_packs_one_after_the_other_and_keep_tenants_apart(cluster):
    tenants = ["a", "b"] * 10
    jobs = [cluster.tools.upper.options(tenant=tenant).submit(text=tenant) for tenant in tenants]
    cluster.worker()
    assert endings(ended(jobs)) == [tenant.upper() for tenant in tenants]
    assert sorted(calls(cluster)) == [["a"] * 2, ["a"] * 8, ["b"] * 2, ["b"] * 8]


def test_a_pack_waits_for_more_rows_and_a_cancelled_one_leaves_it(cluster):
    cluster.worker()
    first = cluster.tools.patient.submit(text="a")
    until(lambda: first.info().waiting == "packing")
    assert first.cancel().state == "cancelled"
    assert endings(ended([cluster.tools.patient.submit(text=text) for text in "bc"])) == ["B", "C"]
    assert calls(cluster) == [["b", "c"]]


@pytest.mark.parametrize(("text", "code"), [("raise", "exception"), ("dropped", "invalid_result")])
def test_a_row_that_makes_the_call_fail_is_isolated(cluster, text, code):
    infos = run(cluster, cluster.tools.upper, "a", text, "b")
    assert endings(infos) == ["A", ("failed", code), "B"]
    assert all(len(texts) == 1 for texts in calls(cluster)[1:])


def test_a_pack_with_effects_is_not_run_again_to_find_the_row(cluster):
    infos = run(cluster, cluster.tools.post, "a", "raise")
    assert [(info.state, info.error.effects) for info in infos] == [("failed", "possible")] * 2
    assert len(calls(cluster)) == 1


def test_a_packs_charge_and_log_are_shared_and_a_rows_charge_is_its_own(cluster):
    infos = run(cluster, cluster.tools.upper, "a", "charge", "b")
    assert [info.cost for info in infos] == pytest.approx([1 / 3, 2 + 1 / 3, 1 / 3], rel=1e-9)
    logged = [event.data["message"] for event in cluster.app.job(infos[2].id).events() if event.type == "log"]
    assert logged == ["charged"]


def test_a_charge_counts_while_the_call_still_runs_and_a_cancel_stops_it_only_for_all(cluster):
    jobs = [cluster.tools.upper.submit(text=text) for text in ("charge", "hold")]
    cluster.worker()
    until(lambda: jobs[1].info().cost == 0.5)
    assert jobs[0].cancel().state == "running"
    assert "cancel" not in cluster.redis.client.hgetall(cluster.ledger.keys("job", jobs[0].info().pack))
    jobs[1].cancel()
    assert [reaches(job, "cancelled").cost for job in jobs] == [2.5, 0.5]


def test_each_row_takes_a_place_at_a_limit(cluster):
    run(cluster, cluster.tools.limited, *"abcdefg")
    assert len(calls(cluster)[0]) == max(map(len, calls(cluster))) == 3


def test_duplicates_and_cached_rows_join_no_pack(cluster):
    batch = cluster.tools.cached.map([{"text": text} for text in "abab"], name="b")
    cluster.worker()
    batch.join(30)
    assert [row.job.result for row in batch.rows()] == list("ABAB")
    assert cluster.tools.cached.submit(text="b").result(30) == "B"
    assert calls(cluster) == [["a", "b"]]
