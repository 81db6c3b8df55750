"""Orders of events that are too narrow to hit with real processes, stepped by hand through the real scripts."""

import pytest

from jobseal import JobsealError
from jobseal.model.actor import TRUSTED
from jobseal.model.jobs import Decision, RetryOptions
from jobseal.services.jobs import retrying, reviews
from jobseal.storage.ledger import attempts, fleet
from jobseal.storage.ledger.attempts import Outcome
from tests.ledger import audit


@pytest.fixture
def run(cluster):
    """Runs flows, with a worker `w` and a poller `p` that exist only in the ledger."""
    for worker, tool in (("w", cluster.tools.writer), ("p", cluster.tools.render)):
        offer = fleet.Offer(tool._spec.declared.kind, 1, [tool._spec.lane])
        cluster.ledger.run(fleet.heartbeat(worker, offer, {}, 3600))
    yield cluster.ledger.run
    audit.check_cluster(cluster)


def interrupted(flow, meanwhile):
    """The flow, with something else happening just after its first call."""
    reply = yield next(flow)
    meanwhile()
    try:
        while True:
            reply = yield flow.send(reply)
    except StopIteration as done:
        return done.value


def step(run, turn, *, alone=False):
    (claim,), _ = run(attempts.claim_phases("p", f"s.{turn}", 1, alone=alone))
    return claim


def test_a_job_that_fails_while_its_retry_is_prepared_still_needs_confirming(cluster, run):
    job, claim = cluster.tools.writer.submit("k", []), run(attempts.claim("w", "s.1"))
    fails = attempts.finish(job.id, claim.token, Outcome("error", code="exception", effects="possible"))
    retry = retrying.retry(cluster.deployment.admission, job.id, TRUSTED, RetryOptions())
    with pytest.raises(JobsealError) as refused:
        run(interrupted(retry, lambda: run(fails)))
    assert (refused.value.code, cluster.job_count()) == ("confirmation_required", 1)


def test_a_decision_made_before_the_review_began_changes_nothing(cluster, run):
    job, claim = cluster.tools.writer.submit("k", []), run(attempts.claim("w", "s.1"))
    crashes = attempts.finish(job.id, claim.token, Outcome("crashed", code="crashed"))
    parts = cluster.deployment.sealer, cluster.deployment.catalog, cluster.deployment.files
    resolve = reviews.resolve(*parts, job.id, TRUSTED, Decision(attempt=1, outcome="succeeded"))
    with pytest.raises(JobsealError):
        run(interrupted(resolve, lambda: run(crashes)))
    assert [event.type for event in job.events()] == ["queued", "running", "needs_review"]


def test_a_rerun_decided_before_a_late_reference_cannot_submit_again(cluster, run):
    job, submit = cluster.tools.render.submit("k"), step(run, 1)
    run(attempts.mark_submit(submit))
    run(attempts.finish(job.id, submit.token, Outcome("unknown", code="submit_unknown")))
    reviewed = job.info().attempt
    assert run(attempts.finish(job.id, submit.token, Outcome("submitted", value='"late"')))
    run(attempts.finish(job.id, step(run, 2).token, Outcome("unknown", code="accept_failed")))
    with pytest.raises(JobsealError) as refused:
        job.resolve("rerun", attempt=reviewed)
    assert (refused.value.code, job.info().generation.ref) == ("stale_attempt", "late")


def test_a_submit_that_may_have_been_sent_is_never_said_to_have_no_effects(cluster, run):
    job, submit = cluster.tools.render.submit("k"), step(run, 1)
    run(attempts.mark_submit(submit))
    run(attempts.finish(job.id, submit.token, Outcome("crashed", code="crashed")))
    run(attempts.finish(job.id, step(run, 2, alone=True).token, Outcome("unverified", code="bad_seal")))
    assert job.info().error.effects == "possible"


def test_a_claim_repeated_after_a_long_outage_is_the_same_claim(cluster, run):
    job, _ = (cluster.tools.writer.submit(key, []) for key in "ab")
    assert run(attempts.claim("w", "s.1")).id == job.id
    cluster.redis.client.zadd(cluster.ledger.keys("workers"), {"w": 1})
    assert run(attempts.claim("w", "s.1")).id == job.id
    assert run(attempts.claim("w", "s.2")) is None


def test_a_flood_of_polls_leaves_room_for_new_generations(cluster, run):
    old = cluster.tools.render.submit("old")
    run(attempts.finish(old.id, step(run, 1).token, Outcome("submitted", value='"ref"')))
    new, claimed = cluster.tools.render.submit("new"), []
    for turn in range(2, 6):
        claimed.append((claim := step(run, turn)).id)
        run(attempts.finish(claim.id, claim.token, Outcome("pending", delay=0 if claim.id == old.id else 10**6)))
    assert claimed.count(new.id) == 1
