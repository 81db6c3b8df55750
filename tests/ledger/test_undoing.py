"""Where undos meet retries, idempotency keys, replacements and retention. The test is the worker."""

import pytest

from jobseal import JobsealError
from jobseal.executor.abort import Abort
from jobseal.executor.attempt import run_attempt
from jobseal.services.jobs.admission import Admission
from jobseal.storage.ledger import attempts, fleet
from tests.ledger.bench import Bench, afresh, quiet_cluster


class Orders(Bench):
    def settled(self, job):
        self.drain()
        self.run_cascades()
        self.drain()
        return job

    def cancelled(self, job):
        self.settled(job).cancel()
        assert self.settled(job).info().state == "cancelled"
        return job

    @property
    def story(self):
        return self.cluster.effects.story("order")


@pytest.fixture(scope="module")
def _cluster(tmp_path_factory):
    with quiet_cluster(tmp_path_factory.mktemp("undoing"), "tests.apps.undoing") as cluster:
        yield cluster


@pytest.fixture
def bench(_cluster, tmp_path, monkeypatch):
    with afresh(Orders, _cluster, tmp_path, monkeypatch) as bench:
        yield bench


# What followed an undone step


@pytest.mark.parametrize(("how", "name"), [("step", "do[ship]"), ("child", "label")])
def test_a_write_that_was_not_undone_is_not_silently_repeated_with_the_new_result(bench, how, name):
    again = bench.settled(bench.cancelled(bench.tools.shipping.submit(how)).retry())
    assert bench.story == ["charge", "ship", "uncharge", "charge"]
    assert again.info().error.code == "diverged"
    assert f"--from-step {name}" in again.info().error.next.replace("'", "")
    again.resolve("failed", attempt=again.info().attempt)
    bench.settled(bench.settled(again).retry(from_step=name, confirm=True))
    assert bench.story[4:] == ["uncharge", "charge", "ship"]


@pytest.mark.parametrize("how", ["step", "child"])
def test_a_confirmation_covers_one_retry(bench, how):
    again = bench.cancelled(bench.cancelled(bench.tools.shipping.submit(how)).retry(confirm=True))
    assert bench.story == ["charge", "ship", "uncharge"] * 2
    assert bench.settled(again.retry()).info().error.code == "diverged"
    assert bench.story.count("ship") == 2


def test_an_idempotent_write_is_done_again_after_what_it_built_on(bench):
    bench.settled(bench.cancelled(bench.cancelled(bench.tools.installing.submit()).retry()).retry())
    assert bench.story == ["machine", "install", "mail", *["unmachine", "machine", "install"] * 2]


def test_a_retry_undoes_in_the_order_of_its_own_run(bench):
    bench.cluster.effects.open("no-label")
    job = bench.settled(bench.tools.labelling.submit())
    bench.cluster.effects.open("mended")
    bench.cancelled(job.retry())
    assert bench.story == ["charge", "uncharge", "charge", "label", "unlabel", "uncharge"]


def test_a_signal_that_the_retry_will_not_get_is_not_taken_for_a_repeat(bench):
    job = bench.settled(bench.tools.keyed.submit())
    job.signal("go", idempotency_key="once")
    again = bench.cancelled(job).retry()
    with pytest.raises(JobsealError, match="Give it a new key"):
        again.signal("go", idempotency_key="once")


def test_nor_is_one_that_a_resumed_child_will_not_get(bench):
    parent = bench.settled(bench.tools.above_keyed.submit())
    bench.children(parent)[0].signal("go", idempotency_key="once")
    again = bench.settled(bench.cancelled(parent).retry())
    with pytest.raises(JobsealError, match="Give it a new key"):
        bench.children(again)[0].signal("go", idempotency_key="once")


# Children


def test_a_child_that_the_cancel_stopped_runs_again_in_the_retry(bench):
    job = bench.tools.tidying.submit()
    bench.drain("kids")
    job.cancel()
    assert bench.settled(bench.settled(job).retry()).info().state == "succeeded"
    assert bench.story == ["charge", "uncharge", "charge", "label", "tidy"]


@pytest.mark.parametrize("retried", [True, False])
def test_an_undone_child_gives_up_its_idempotency_key(bench, retried):
    job = bench.cancelled(bench.tools.keyed.submit())
    bench.settled(job.retry() if retried else bench.tools.keyed.submit())
    assert bench.story == ["label", "unlabel", "label"]


def test_a_job_that_was_only_joined_is_not_undone(bench):
    owner = bench.settled(bench.tools.keyed.submit())
    bench.cancelled(bench.tools.keyed.submit())
    assert bench.story == ["label"]
    bench.cancelled(owner)
    assert bench.story == ["label", "unlabel"]


def test_one_job_in_two_places_is_undone_once(bench):
    job = bench.cancelled(bench.tools.keyed.submit(times=2))
    assert bench.story == ["label", "unlabel"]
    assert [step.state for step in job.steps() if step.kind == "child"] == ["undone", "undone"]


def test_the_retry_of_a_child_is_undone(bench):
    bench.cluster.effects.open("no-label")
    job = bench.tools.labelling.submit(persist=True)
    bench.drain("kids")
    bench.step("parents")
    bench.cluster.effects.open("mended")
    bench.cancelled(job)
    assert bench.story == ["charge", "label", "unlabel", "uncharge"]


def test_a_joined_job_is_kept_while_a_retry_reads_it(bench):
    bench.tools.label.options(idempotency_key="label-7").submit("label")
    again = bench.settled(bench.cancelled(bench.tools.keyed.submit(undo=False)).retry())
    bench.purge()
    again.signal("go")
    bench.settled(again)
    assert bench.story == ["label"]


# Deploys


def test_a_workflow_whose_result_no_longer_fits_is_undone_when_given_up(bench):
    job = bench.settled(bench.tools.retyped.submit())
    bench.cluster.effects.open("deploy")
    job.signal("go")
    assert bench.settled(job).info().error.code == "diverged"
    job.resolve("failed", attempt=job.info().attempt)
    assert (bench.settled(job).info().state, bench.story) == ("failed", ["charge", "uncharge"])


def test_a_new_step_does_not_take_the_entry_of_another_modules_function(bench):
    job = bench.settled(bench.tools.namesakes.submit())
    bench.cluster.effects.open("deploy")
    job.signal("go")
    seen = bench.settled(job).info()
    assert bench.story == ["invoice"]
    assert "another function" in seen.error.message


def test_a_stranded_workflow_is_replaced_for_its_undos_though_its_parent_is_cancelled(bench):
    parent = bench.settled(bench.tools.above.submit())
    parent.cancel()
    replacement = bench.replace(bench.children(parent)[0])
    assert (bench.settled(replacement).info().state, bench.story) == ("cancelled", ["charge", "uncharge"])


@pytest.mark.parametrize("how", ["deny", "cancel"])
def test_a_replacement_that_is_not_approved_undoes_what_was(bench, how):
    job = bench.tools.approved.submit()
    job.approve(job.info())
    bench.settled(job).signal("go")
    replacement = bench.replace(job)
    replacement.deny(replacement.info()) if how == "deny" else replacement.cancel()
    assert (bench.settled(replacement).info().state, bench.story) == ("cancelled", ["charge", "uncharge"])


def test_a_workflow_that_no_worker_can_undo_can_be_ended(bench):
    job = bench.settled(bench.tools.plain.submit())
    bench.run(fleet.leave("kids"))
    bench.run(
        fleet.heartbeat("newer", fleet.Offer("tool", 1, [*bench.tools.shipping._spec.lanes, "kids/tool"]), {}, 3600)
    )
    assert job.cancel().waiting == "no_compatible_worker"
    seen = job.cancel()
    assert (seen.state, seen.error.code) == ("needs_review", "undo_failed")
    assert job.resolve("failed", attempt=seen.attempt).state == "failed"


def test_a_signal_that_comes_during_a_replacement_reaches_it(bench, monkeypatch):
    job, admit = bench.tools.plain.submit(), Admission.admit_and_read

    def after_a_signal(*args, **kwargs):
        job.signal("go")
        return admit(*args, **kwargs)

    monkeypatch.setattr(Admission, "admit_and_read", after_a_signal)
    assert bench.settled(bench.replace(job)).info().state == "succeeded"


def test_a_replacement_does_not_repeat_a_step_whose_worker_may_still_be_at_it(bench):
    job, claim = bench.tools.interrupted.submit(), bench.claim("kids")
    run_attempt(bench.runtime, claim, Abort(), bench)
    bench.run(attempts.finish(claim.id, claim.token, attempts.Outcome("lost", code="lost")))
    seen = bench.settled(bench.replace(job)).info()
    assert (bench.story, seen.error.code) == (["sent"], "step_unknown")
