"""Many jobs in one batch at a provider, judged by what the provider was sent."""

from itertools import accumulate, chain

import pytest

from jobseal import JobsealError
from jobseal.base import limits
from tests.harness.waiting import ended, reaches, until
from tests.ledger import audit

PRICE = 0.000000375


@pytest.fixture
def cluster(new_cluster):
    cluster = new_cluster("tests.apps.packed")
    cluster.start("scheduler")
    yield cluster
    audit.check_cluster(cluster)


def submit(cluster, tool, *texts, **options):
    """The poller starts once they are queued, so that they meet in one pack however slow the machine is."""
    jobs = [tool.options(**options).submit(text=text) for text in texts]
    cluster.start("poller")
    return jobs


def batches(cluster):
    return [entry.texts for entry in cluster.effects("batch")]


def polling(job):
    return until(lambda: (info := job.info()).progress and info)


def test_each_row_has_its_own_result_error_and_cost(cluster):
    texts = ["one", "rude", "garbled", "unwritable", "dropped", "three"]
    infos = ended(submit(cluster, cluster.tools.shout, *texts))

    assert batches(cluster) == [["one", "rude", "garbled", "dropped", "three"]]
    assert [(info.state, info.error and info.error.code, info.result) for info in infos] == [
        ("succeeded", None, "ONE"),
        ("failed", "rude", None),
        ("needs_review", "invalid_result", None),
        ("failed", "not_submitted", None),
        ("failed", "no_result", None),
        ("succeeded", None, "THREE"),
    ]
    assert [info.cost or 0 for info in infos] == pytest.approx([3 * PRICE, 0, 7 * PRICE, 0, 0.01, 5 * PRICE], rel=1e-9)
    assert len({info.pack for info in infos}) == 1
    assert infos[0].generation.ref == cluster.effects("batch")[0].key

    garbled = cluster.app.job(infos[2].id)
    with pytest.raises(JobsealError, match="nothing to attach"):
        garbled.resolve("attach", attempt=1)
    assert cluster.app.job(infos[1].id).retry().info().retry_of == infos[1].id
    until(lambda: batches(cluster)[1:] == [["rude"]])


def test_packs_keep_to_their_count_and_bytes(cluster):
    texts = [f"row {n}" for n in range(6)] + [f"{n}" * 150 for n in range(3)] + ["x" * 400]
    *sent, too_large = ended(submit(cluster, cluster.tools.small, *texts))

    assert [info.result for info in sent] == [text.upper() for text in texts[:-1]]
    assert too_large.error.code == "too_large" and not too_large.cost
    assert sorted(chain(*batches(cluster))) == sorted(texts[:-1])
    assert max(len(texts) for texts in batches(cluster)) == 4
    assert max(entry.bytes for entry in cluster.effects("batch")) <= 400
    assert len(batches(cluster)) == 3


def test_packs_never_mix_tenants(cluster):
    jobs = [cluster.tools.shout.options(tenant=tenant).submit(text=tenant) for tenant in ["a", "b"] * 3]
    cluster.start("poller")
    ended(jobs)
    assert sorted((entry.tenant, entry.texts) for entry in cluster.effects("batch")) == [
        ("a", ["a"] * 3),
        ("b", ["b"] * 3),
    ]


def test_unfinished_packs_together_keep_to_the_enqueued_tokens(cluster):
    cluster.effects.open("slow")
    jobs = submit(cluster, cluster.tools.metered, "x" * 21, *(f"row {n:02}" for n in range(7)))
    until(lambda: jobs[-1].info().waiting == "enqueued_tokens" and batches(cluster))
    cluster.effects.open("finish")
    too_large, *sent = ended(jobs)

    assert too_large.error.code == "over_token_limit" and {info.state for info in sent} == {"succeeded"}
    tokens = {entry.key: entry.tokens for entry in cluster.effects("batch")}
    changes = [tokens[entry.key] * (1 if entry.what == "batch" else -1) for entry in cluster.effects()]
    assert max(accumulate(changes)) == 18 and len(tokens) == 3


def test_a_pack_that_is_over_a_quota_goes_again_in_smaller_ones(cluster):
    cluster.effects.open("over-quota")
    infos = ended(submit(cluster, cluster.tools.shout, "aa", "bb", "cc", "dd"))
    assert batches(cluster) == [["aa", "bb"], ["cc", "dd"]]
    assert [info.cost for info in infos] == pytest.approx([2 * PRICE] * 4, rel=1e-9)


def test_a_pack_that_is_too_large_is_halved(cluster):
    infos = ended(submit(cluster, cluster.tools.shout, "a", "b", "c", "huge"))
    assert sorted(batches(cluster)) == [["a", "b"], ["c"], ["huge"]]
    assert {info.state for info in infos} == {"succeeded"}


@pytest.mark.lengthy
def test_a_pack_waits_whole_for_a_busy_provider(cluster):
    cluster.effects.open("busy")
    infos = ended(submit(cluster, cluster.tools.shout, "a", "b"))
    assert batches(cluster) == [["a", "b"]]
    assert [(info.state, info.attempt) for info in infos] == [("succeeded", 1)] * 2


def test_a_pack_is_one_of_its_providers_jobs_in_flight(cluster):
    cluster.effects.open("slow")
    jobs = submit(cluster, cluster.tools.single_file, "a", "b", "c")
    polling(jobs[0])
    assert jobs[2].info().waiting == "concurrency_limit"
    cluster.effects.open("finish")
    ended(jobs)
    assert batches(cluster) == [["a", "b"], ["c"]]


def test_expired_rows_go_into_a_later_pack_and_are_paid_for_once(cluster):
    cluster.effects.open("expire")
    infos = ended(submit(cluster, cluster.tools.shout, "a", "b", "c", "d"))
    assert batches(cluster) == [["a", "b", "c", "d"], ["c", "d"]]
    assert [info.result for info in infos] == ["A", "B", "C", "D"]
    assert [info.cost for info in infos] == pytest.approx([PRICE] * 4, rel=1e-9)


@pytest.mark.lengthy
def test_a_row_that_is_always_turned_away_fails_in_the_end(cluster):
    never, other = ended(submit(cluster, cluster.tools.shout, "never", "a"))
    assert (never.error.code, never.error.effects, other.result) == ("not_run", "none", "A") and not never.cost
    assert len(batches(cluster)) == 1 + limits.DEFERRALS


def test_a_lost_submit_is_found(cluster):
    cluster.effects.open("lose-reply")
    assert [info.result for info in ended(submit(cluster, cluster.tools.shout, "a", "b"))] == ["A", "B"]
    assert len(batches(cluster)) == 1


@pytest.mark.parametrize(
    ("outcome", "state", "sent"), [("attach", "succeeded", 1), ("rerun", "succeeded", 2), ("failed", "failed", 1)]
)
@pytest.mark.lengthy
def test_one_decision_settles_a_pack_that_is_in_doubt(cluster, outcome, state, sent):
    cluster.effects.open("lose-reply")
    run = cluster.tools.blind.map([{"text": f"{n:03}"} for n in range(150)], name="b")  # more than one script settles
    cluster.start("poller")
    until(lambda: cluster.overview().counts["needs_review"] == 150)
    [batch], job = cluster.effects("batch"), list(run.rows())[70].job
    assert job.generation.submit_token == batch.key
    assert f"resolve {job.id}" in job.error.next and "every job of its pack" in job.error.next

    cluster.app.job(job.id).resolve(outcome, attempt=1, **{"ref": batch.key} if outcome == "attach" else {})
    until(lambda: cluster.overview().counts[state] == 150)
    assert sorted(chain(*batches(cluster))) == sorted(batch.texts * sent)
    assert run.info().cost == pytest.approx(150 * (0.01 if outcome == "failed" else 3 * PRICE), rel=1e-9)


def test_a_row_that_is_cancelled_before_the_submit_is_not_sent(cluster):
    cluster.effects.open("hold-upload")
    jobs = submit(cluster, cluster.tools.shout, "a", "b", "c")
    until(lambda: cluster.effects("holding"))
    assert jobs[1].cancel().state == "cancelled"
    cluster.effects.open("upload")
    infos = ended(jobs)
    assert batches(cluster) == [["a", "c"]]
    assert [info.result for info in infos] == ["A", None, "C"] and not infos[1].cost


@pytest.mark.lengthy
def test_a_row_that_is_cancelled_after_it_spares_the_others_and_costs_what_is_billed(cluster):
    cluster.effects.open("slow")
    jobs = submit(cluster, cluster.tools.shout, "a", "bb", "c")
    assert polling(jobs[1]).generation.phase == "polling"
    jobs[1].cancel()
    reaches(jobs[1], "cancelled")
    cluster.effects.open("finish")
    assert [info.result for info in ended(jobs)] == ["A", None, "C"]
    assert jobs[1].info().cost == pytest.approx(2 * PRICE, rel=1e-9)
    assert not cluster.effects("cancelled")


def test_the_provider_is_told_once_every_row_is_cancelled_and_what_it_did_is_kept(cluster):
    cluster.effects.open("slow")
    run = cluster.tools.shout.map([{"text": text} for text in "abc"], name="b")
    cluster.start("poller")
    jobs = [cluster.app.job(row.job.id) for row in run.rows()]
    polling(jobs[0])
    run.cancel()
    assert [info.state for info in ended(jobs)] == ["succeeded", "cancelled", "cancelled"]
    assert len(cluster.effects("cancelled")) == 1
    assert run.info().cost == pytest.approx(PRICE, rel=1e-9)


def test_a_budget_admits_only_the_rows_whose_estimates_fit(cluster):
    run = cluster.tools.shout.map([{"text": text} for text in "abcde"], name="b", budget=0.035)
    cluster.start("poller")
    until(lambda: cluster.overview().counts["succeeded"] == 5)
    assert batches(cluster)[0] == ["a", "b", "c"]
    assert run.info().cost == pytest.approx(5 * PRICE, rel=1e-9)


def test_a_row_that_was_changed_in_redis_is_not_sent(cluster):
    jobs = [cluster.tools.shout.submit(text=text) for text in "abc"]
    key = cluster.ledger.keys("call", jobs[1].id)
    cluster.redis.client.set(key, cluster.redis.client.get(key).replace('"b"', '"z"'))
    cluster.start("poller")
    assert ended(jobs)[1].error.code == "fingerprint_mismatch"
    assert batches(cluster) == [["a", "c"]]


def test_only_approved_rows_are_sent(cluster):
    jobs = [cluster.tools.guarded.submit(text=text) for text in "abc"]
    for job in jobs[::2]:
        job.approve(job.info())
    cluster.start("poller")
    ended(jobs[::2])
    assert batches(cluster) == [["a", "c"]] and jobs[1].info().state == "awaiting_approval"


def test_duplicates_and_cached_rows_are_not_sent(cluster):
    run = cluster.tools.remembered.map([{"text": text} for text in "abab"], name="b")
    cluster.start("poller")
    assert run.join(30).cost == pytest.approx(2 * PRICE, rel=1e-9)
    assert [row.job.result for row in run.rows()] == list("ABAB")
    assert cluster.tools.remembered.submit(text="b").result(30) == "B"
    assert batches(cluster) == [["a", "b"]]
