"""Parents, children and replacements. The test is the worker, and there is no scheduler."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from jobseal import JobsealError
from jobseal.base import canonical
from jobseal.executor.abort import Abort
from jobseal.executor.attempt import run_attempt
from jobseal.storage.ledger import attempts, fleet, jobs
from jobseal.storage.ledger.attempts import Outcome
from jobseal.storage.ledger.calls import call
from tests.ledger.bench import Bench, afresh, quiet_cluster


@pytest.fixture(scope="module")
def _cluster(tmp_path_factory):
    with quiet_cluster(tmp_path_factory.mktemp("families"), "tests.apps.families") as cluster:
        yield cluster


@pytest.fixture
def bench(_cluster, tmp_path, monkeypatch):
    with afresh(Bench, _cluster, tmp_path, monkeypatch) as bench:
        yield bench


def keyed(bench, invoice=7):
    return bench.tools.pay.options(idempotency_key=f"invoice-{invoice}").submit(invoice)


# Keys


def test_an_idempotency_key_holds_across_the_tenant(bench):
    parents = [bench.tools.settle.submit(7), bench.tools.settle.submit(7, key="mine")]
    bench.drain("parents")
    assert [parent.info().state for parent in parents] == ["blocked", "blocked"]
    elsewhere = bench.tools.settle.options(tenant="other").submit(7)
    bench.drain()
    assert {parent.result(0) for parent in parents} == {keyed(bench).id} != {elsewhere.result(0)}
    assert bench.paid == [7, 7]
    assert [event.data for event in parents[1].events() if event.type == "joined"] == [{"job": keyed(bench).id}]


def test_another_call_under_the_key_is_refused(bench):
    bench.tools.pay.options(idempotency_key="invoice-7").submit(8)
    parent = bench.tools.settle.submit(7)
    bench.drain("parents")
    assert "That key was used for a different request" in parent.info().error.message


def test_a_key_is_the_parents_own(bench):
    for _ in range(2):
        bench.tools.own_key.submit(7)
    bench.drain()
    assert bench.paid == [7, 7]


def test_a_parent_waits_for_a_job_that_it_joined_in_an_earlier_attempt(bench):
    first, parent = keyed(bench), bench.tools.settle_once.submit(7)
    claim = bench.claim("parents")
    run_attempt(bench.runtime, claim, Abort(), bench)
    bench.run(attempts.finish(claim.id, claim.token, Outcome("crashed", code="crashed")))
    bench.drain("parents")
    assert (parent.info().state, parent.info().attempt) == ("blocked", 2)
    bench.drain()
    assert (parent.info().state, first.info().parent, bench.children(parent)) == ("succeeded", None, [])


def test_a_joined_job_is_neither_cancelled_with_the_parent_nor_on_its_budget(bench):
    first, batch = keyed(bench), bench.tools.settle.map([{"invoice": 7}], name="rows", budget=5)
    bench.drain("parents")
    batch.cancel()
    bench.drain()
    assert (first.result(0), first.info().cost, batch.info().state) == (7, 1, "cancelled")
    assert not int(bench.redis.hget(bench.keys("batch", batch.id), "spent") or 0)


def test_a_joined_job_is_kept_until_the_parent_has_ended(bench):
    first, parent = keyed(bench), bench.tools.settle.submit(7)
    bench.drain("parents")
    bench.drain("kids")
    bench.purge()
    bench.drain()
    assert (parent.result(0), bench.paid) == (first.id, [7])
    bench.purge()
    assert not bench.kept(first) and not bench.redis.keys(bench.keys("joined", "*"))


def test_a_child_that_was_cancelled_with_its_parent_before_it_ran_gives_its_key_up(bench):
    parent = bench.tools.settle.submit(7)
    bench.drain("parents")
    parent.cancel()
    again = parent.retry(confirm=True)
    bench.drain()
    assert (again.result(0), bench.paid) == (keyed(bench).id, [7])


def test_one_that_may_have_had_effects_keeps_it(bench):
    parent = bench.tools.settle.submit(7)
    bench.drain("parents")
    claim = bench.claim("kids")
    parent.cancel()
    bench.run(attempts.finish(claim.id, claim.token, Outcome("cancelled", code="cancelled", effects="possible")))
    assert keyed(bench).id == claim.id


def test_a_parent_joins_the_latest_retry_of_the_keys_job(bench):
    failed = keyed(bench, -1)
    bench.drain()
    bench.cluster.effects.open("bank")
    again, parent = failed.retry(), bench.tools.settle.submit(-1)
    bench.drain()
    assert (parent.result(0), bench.paid) == (again.id, [-1])


def test_a_key_is_kept_while_its_jobs_retry_is_unfinished(bench):
    failed = keyed(bench, -1)
    bench.drain()
    again = failed.retry()
    bench.drain()
    again.retry()
    bench.purge()
    assert (keyed(bench, -1).id, bench.kept(again)) == (failed.id, True)
    bench.drain()
    bench.purge()
    assert bench.cluster.job_count() == 0


@pytest.mark.parametrize("key", [None, "mine"])
def test_a_parent_finds_the_child_that_the_first_release_made_for_it(bench, key):
    parent, claim = bench.tools.settle.submit(7, key=key), bench.claim("parents")
    order = bench.tools.pay.options(idempotency_key="invoice-7")._request((7,), {})
    order.id, order.key, order.parent = canonical.digest(f"{parent.id} {order.key}")[:32], None, parent.id
    bench.run(bench.cluster.deployment.admission.admit(order, parent_token=claim.token))
    bench.run(attempts.finish(claim.id, claim.token, Outcome("waiting", value=order.id)))
    bench.drain()
    assert (parent.result(0), keyed(bench).id, bench.paid) == (order.id, order.id, [7])


# Suspending


def test_concurrent_waits_are_all_honoured_and_none_becomes_a_result(bench):
    parent = bench.tools.gather.submit()
    for _ in range(3):
        bench.drain("parents")
        assert (parent.info().state, parent.info().attempt) == ("blocked", 1)
        bench.step("kids")
    bench.drain()
    assert parent.result(0) == ["0", "1", "2"]


def test_an_attempt_that_catches_its_suspension_can_do_nothing_more(bench):
    parent = bench.tools.stubborn.submit()
    bench.drain("parents")
    assert (parent.info().state, bench.cluster.job_count()) == ("blocked", 2)
    assert not bench.redis.hexists(bench.keys("data", parent.id), "checkpoint")
    bench.drain()
    assert (parent.result(0), bench.paid) == (1, [1])


# Cancel


@pytest.mark.parametrize(("depth", "wait"), [(0, True), (12, True), (12, False)])
def test_no_descendant_starts_after_a_cancel(bench, depth, wait):
    parent = bench.tools.fan.submit(40, depth, wait)
    bench.drain("parents")
    bench.purge()  # the jobs between, which may have ended, must stay
    parent.cancel()
    bench.drain()
    assert (bench.paid, bench.cluster.overview().counts["queued"]) == ([], 0)
    bench.run_cascades()
    bench.purge()
    assert bench.cluster.job_count() == 0


def test_nor_through_an_approval(bench):
    parent = bench.tools.fan.submit(15, mode="ask")
    bench.drain()
    parent.cancel()
    last = bench.children(parent)[-1]
    last.approve(last.info())
    bench.drain()
    assert (bench.paid, last.info().state) == ([], "cancelled")


@pytest.mark.parametrize("passed_on", [False, True])
def test_nor_through_a_rerun_or_a_retry(bench, passed_on):
    parent = bench.tools.fan.submit(15)
    bench.drain("parents")
    claim = bench.claim("kids")
    bench.run(attempts.finish(claim.id, claim.token, Outcome("crashed", code="crashed")))
    parent.cancel()
    if passed_on:
        bench.run_cascades()
    with pytest.raises(JobsealError, match="was cancelled, so it never runs again"):
        bench.app.job(claim.id).resolve("rerun", attempt=1)
    bench.app.job(claim.id).resolve("failed", attempt=1)
    with pytest.raises(JobsealError, match="nothing more runs under it"):
        bench.app.job(claim.id).retry(confirm=True)


def test_nor_is_a_generation_sent(bench):
    parent = bench.tools.commission.submit()
    bench.drain("parents")
    bench.serve("poller", "kids", "generation")
    (claim,), _ = bench.run(attempts.claim_phases("poller", "poller.1", 1, alone=False))
    parent.cancel()
    assert not bench.app.job(claim.id).info().cancel_requested
    assert bench.run(attempts.mark_submit(claim)) == "cancelled"


def test_nor_do_the_children_of_a_cancelled_batchs_rows(bench):
    batch = bench.tools.fan.map([{"count": 70}], name="rows")
    bench.drain("parents")
    batch.cancel()
    bench.drain()
    assert bench.paid == []


def test_a_childs_retry_stays_in_the_family(bench):
    waited, cancelled = bench.tools.insist.submit(), bench.tools.insist.submit()
    for worker in ("parents", "kids", "parents"):
        bench.drain(worker)
    assert [child.info().state for child in bench.children(waited)] == ["failed", "queued"]
    assert waited.info().state == "blocked"
    cancelled.cancel()
    bench.cluster.effects.open("bank")
    bench.drain()
    assert (waited.result(0), bench.paid) == (-1, [-1])


def test_a_message_supersedes_more_children_than_one_script_handles(bench):
    parent = bench.tools.obey.submit()
    bench.drain("parents")
    parent.steer("Only 7")
    bench.drain()
    bench.run_cascades()
    bench.drain()
    assert (parent.info().state, bench.paid) == ("succeeded", [7])


# Checkpoints


def test_an_unkeyed_child_that_a_checkpoint_makes_ambiguous_is_refused(bench):
    parent = bench.tools.remind.submit(guarded=True)
    bench.drain()
    assert "Give each child `pay` a key" in parent.result(0)


@pytest.mark.parametrize(
    ("tool", "input", "children"),
    [("remind", {"guarded": False}, 1), ("remind", {"guarded": True, "keyed": True}, 2), ("guard_first", {}, 3)],
)
def test_any_other_use_of_a_checkpoint_makes_each_child_once(bench, tool, input, children):
    parent = getattr(bench.tools, tool).submit(**input)
    bench.drain()
    assert parent.result(0) in ("done", 3)
    assert len(bench.paid) == children


# Replacements


def test_a_replacement_takes_the_old_jobs_place(bench):
    snapshot = bench.tools.pay.options(idempotency_key="invoice-7").prepare(7)
    old = bench.app.submit(snapshot)
    before, joiner = bench.tools.collect.options(after=old).submit(), bench.tools.settle.submit(7)
    bench.drain("parents")
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(old.result, 30), pool.submit(asyncio.run, old.ainfo(wait=30))]
        new = bench.replace(bench.replace(old))
        later = bench.tools.collect.options(after=[old, new]).submit()
        bench.run_cascades()
        assert {job.info().state for job in (before, later, joiner)} == {"blocked"}
        bench.purge()
        assert keyed(bench).id == bench.app.submit(snapshot).id == new.id
        bench.drain()
        assert (waiting[0].result(), waiting[1].result().id) == (7, new.id)
    assert (before.result(0), later.result(0), joiner.result(0), old.result(0)) == ([7], [7, 7], new.id, 7)
    assert bench.paid == [7]


def test_a_parent_gets_the_result_of_its_childs_replacement(bench):
    parent = bench.tools.own_key.submit(7)
    bench.drain("parents")
    new = bench.replace(bench.children(parent)[0])
    bench.run_cascades()
    assert (parent.info().state, new.info().parent) == ("blocked", parent.id)
    bench.drain()
    assert (parent.result(0), bench.paid) == (7, [7])
    bench.purge()
    assert bench.cluster.job_count() == 0


def test_a_cancel_of_the_old_job_reaches_the_replacement_and_the_children_of_both(bench):
    old = bench.tools.fan.submit(3)
    claim = bench.claim("parents")
    run_attempt(bench.runtime, claim, Abort(), bench)
    bench.run(attempts.finish(claim.id, claim.token, Outcome("shutdown", code="shutdown")))
    bench.run(fleet.leave("parents"))
    new = old.retry(confirm=True)
    assert old.cancel().id == new.id
    bench.drain("kids")
    assert (new.info().state, bench.paid) == ("cancelled", [])


def test_a_replacement_keeps_the_hold_the_deadline_and_the_messages(bench):
    order = bench.tools.listen.options(start_by=timedelta(hours=1))._request((), {})
    order.hold = 1
    old = bench.app.deployment.jobs.submit(order)
    old.steer("first")
    new = bench.replace(old)
    old.steer("second")
    assert (new.info().waiting, new.info().start_by) == ("held", old.info().start_by)
    old.release()
    bench.drain()
    assert old.result(0) == ["first", "second"]


def test_a_schedule_sees_that_the_replacement_of_its_job_is_unfinished(bench):
    def tick(previous, number):
        order = bench.cluster.deployment.admission.sealed(bench.tools.pay._request((1,), {}))
        terms = {"id": "default/s", "timing": "t", "previous": previous, "tick": number, "skip_if_busy": True}
        return json.loads((yield call("schedule_tick", order=order, **terms))[1])

    first = bench.run(tick(bench.run(tick(0, None))["last"], 1))
    bench.replace(bench.app.job(first["job"]))
    assert bench.run(tick(1, 2))["skipped"] == 1


def test_dependants_follow_a_replacement_that_the_first_release_made(bench):
    old = bench.tools.pay.submit(7)
    dependant, new = bench.tools.collect.options(after=old).submit(), bench.replace(old)
    bench.redis.rename(bench.keys("waiters", new.id), bench.keys("waiters", old.id))
    bench.redis.rpush(bench.keys("cascades"), f"ended {old.id} 0")
    bench.run_cascades()
    bench.drain()
    assert dependant.result(0) == [7]


# Waits that could never end


@pytest.mark.parametrize("target", ["parent", "ancestor", "batch", "dependant", "batch behind", "crowd", "other"])
def test_a_child_cannot_run_after_what_waits_for_it(bench, tmp_path, target):
    batch, pay = bench.tools.knot.map([{"depth": 2}], name="rows"), bench.tools.pay
    root = bench.app.job(next(batch.rows()).job.id)
    bench.step("parents")
    bench.step("parents")

    def behind_a_crowd():
        pay.options(after=root).map([{"invoice": 1}] * 1100, name="crowd")
        return pay.options(after=pay.options(after=batch).submit(1)).submit(1)

    named = {
        "parent": lambda: bench.children(bench.children(root)[0])[0],
        "ancestor": lambda: root,
        "batch": lambda: batch,
        "dependant": lambda: pay.options(after=pay.options(after=batch).submit(1)).submit(1),
        "batch behind": lambda: pay.options(after=root).map([{"invoice": 1}], name="behind"),
        "crowd": behind_a_crowd,
        "other": lambda: pay.options(after=pay.submit(1)).submit(1),
    }[target]()
    (tmp_path / "target").write_text(named._as_upstream)
    said = bench.run(jobs.get(bench.step("parents").id)).info().result
    assert said == ("admitted" if target == "other" else "circular_wait")


def test_nor_join_its_own_ancestor(bench):
    job = bench.tools.selfish.options(idempotency_key="self").submit()
    bench.drain()
    assert job.result(0) == "circular_wait"
