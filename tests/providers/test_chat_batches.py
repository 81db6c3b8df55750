"""Chat tools with `via="batch"`, on a running poller."""

import pytest

from jobseal.storage.ledger import providers
from tests.apps import chats
from tests.apps.chats import PRICE
from tests.harness.waiting import reaches, until
from tests.ledger import audit

pytestmark = pytest.mark.lengthy
both = pytest.mark.parametrize("dialect", ["openai", "anthropic"])


@pytest.fixture
def serve(new_cluster):
    clusters = []

    def make():
        clusters.append(cluster := new_cluster("tests.apps.chats"))
        return cluster

    yield make
    for cluster in clusters:
        audit.check_cluster(cluster)


def run(cluster, tool, texts):
    """The rows are all queued before a poller starts, so that they make one pack."""
    jobs = [tool.submit(text=text) for text in texts]
    cluster.start("scheduler"), cluster.start("poller")
    return jobs


@both
def test_each_row_gets_its_own_answer_error_and_cost(simulate, serve, dialect):
    provider = simulate(dialect)
    provider.model.answer = lambda text: {"refused": 400, "garbled": "No JSON."}.get(text) or chats.label(text)
    cluster = serve()
    good, bad, refused, garbled = jobs = run(
        cluster, cluster.tools.batched[dialect], ["ok", "bad", "refused", "garbled"]
    )
    assert [(job.result(30).quote, job.result().mood) for job in (good, bad)] == [("ok", "Happy"), ("bad", "Angry")]
    assert [reaches(job, "failed").error.code for job in (refused, garbled)] == ["model_refused", "invalid_answer"]
    assert not refused.info().cost and garbled.info().cost > 0
    assert sum(job.info().cost or 0 for job in jobs) == pytest.approx(provider.model.cost(PRICE), abs=1e-12)
    assert len(provider.charges) == 1


@both
def test_rows_that_expired_go_into_a_later_batch(simulate, serve, dialect):
    provider = simulate(dialect, ending="expired")
    provider.model.answer = chats.label
    cluster = serve()
    jobs = run(cluster, cluster.tools.batched[dialect], "abcd")
    assert [job.result(30).quote for job in jobs] == list("abcd")
    assert sorted(bill.asked.prompt for bill in provider.model.bills) == list("abcd")
    assert sum(job.info().cost for job in jobs) == pytest.approx(provider.model.cost(PRICE), abs=1e-12)


@both
def test_both_ways_share_the_cache(simulate, serve, dialect):
    model = simulate(dialect).model
    model.answer = chats.label
    cluster = serve()
    cluster.worker()
    realtime, batch = (cluster.tools.cached[dialect, via] for via in ("realtime", "batch"))
    firsts = [realtime.submit(text="a"), *run(cluster, batch, "b")]
    assert [job.result(30).quote for job in firsts] == ["a", "b"]
    seconds = [batch.submit(text="a"), realtime.submit(text="b")]
    assert [job.result(30).quote for job in seconds] == ["a", "b"]
    assert [job.info().cached_from for job in seconds] == [job.id for job in firsts] and len(model.bills) == 2


def test_one_decision_settles_a_batch_whose_submit_is_in_doubt(simulate, serve):
    provider = simulate("anthropic")
    provider.fail("submit", "drop")
    cluster = serve()
    jobs = run(cluster, cluster.tools.batched["anthropic"], "abc")
    for job in jobs:
        reaches(job, "needs_review")
    jobs[0].resolve("attach", ref=provider.charges[0].id, attempt=jobs[0].info().attempt)
    assert all(reaches(job, "succeeded") for job in jobs) and len(provider.charges) == 1


def test_a_batch_that_the_provider_finds_invalid_fails_its_rows_at_no_cost(simulate, serve):
    simulate("openai", ending="failed")
    cluster = serve()
    infos = [reaches(job, "failed") for job in run(cluster, cluster.tools.batched["openai"], "ab")]
    assert {(info.error.code, info.cost or 0) for info in infos} == {("model_refused", 0)}


@both
def test_cancelling_every_row_cancels_the_batch_and_pays_for_what_had_run(simulate, serve, dialect):
    provider = simulate(dialect, seconds=600)
    cluster = serve()
    jobs = run(cluster, cluster.tools.batched[dialect], "abcd")
    until(lambda: provider.charges)
    for job in jobs:
        job.cancel()
    until(lambda: all(job.info().finished_at for job in jobs))
    assert provider.charges[0].cancel_requested and len(provider.model.bills) == 2
    assert sum(job.info().cost or 0 for job in jobs) == pytest.approx(provider.model.cost(PRICE), abs=1e-12)


def test_a_batch_that_is_refused_as_too_large_is_split(simulate, serve):
    (provider := simulate("anthropic")).fail("submit", 413)
    cluster = serve()
    assert all(reaches(job, "succeeded") for job in run(cluster, cluster.tools.batched["anthropic"], "abcd"))
    assert [len(charge.input) for charge in provider.charges] == [2, 2]


@both
def test_a_row_that_met_a_server_error_goes_into_a_later_batch(simulate, serve, dialect):
    provider, errors = simulate(dialect), {"b": 500}
    provider.model.answer = lambda text: errors.pop(text, None) or chats.label(text)
    cluster = serve()
    assert [job.result(30).quote for job in run(cluster, cluster.tools.batched[dialect], "ab")] == ["a", "b"]
    assert [len(charge.input) for charge in provider.charges] == [2, 1]


def test_rows_wait_while_the_account_has_no_credit(simulate, serve):
    (provider := simulate("anthropic")).model.credit = False
    cluster = serve()
    jobs = run(cluster, cluster.tools.batched["anthropic"], "ab")
    until(lambda: cluster.ledger.run(providers.every())["anthropic"].state == "auth_required")
    provider.model.credit = True
    cluster.ledger.run(providers.act("anthropic", "repair"))
    assert all(reaches(job, "succeeded") for job in jobs) and len(provider.model.bills) == 2


@pytest.mark.parametrize("via", ["realtime", "batch"])
def test_an_answer_to_a_changed_prompt_reaches_no_other_tools_duplicate(simulate, serve, monkeypatch, via):
    simulate("openai").model.answer = chats.label
    cluster = serve()
    changed = cluster.tools.cached["openai", via]
    other = cluster.tools.cached["openai", "batch" if via == "realtime" else "realtime"]
    with monkeypatch.context() as patch:  # both are submitted with the request for "old", and only one has changed
        patch.setattr("jobseal.catalog.prepare._cache_key", lambda *_: "0" * 40)
        first = changed.submit(text="new")
        duplicate = other.options(after=first).submit(text="old")
    cluster.start("scheduler"), cluster.start("poller"), cluster.worker()
    assert [job.result(30).quote for job in (first, duplicate)] == ["new", "old"]
