"""Which jobs are claimed together, and what becomes of them, through the real scripts."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest

from jobseal.storage.ledger import attempts, fleet
from jobseal.storage.ledger.attempts import Finished, Outcome, Slice
from jobseal.storage.ledger.calls import call
from tests.ledger.stepping import Stepper

SHORT = "plain,risky,paced,single,polite,metered"


class Slot(Stepper):
    def __init__(self, cluster):
        super().__init__(cluster)
        self.turns = itertools.count(1, 100)

    def take(self, most=10, *, token=None, finished=(), short=SHORT):
        token = token or f"s.{next(self.turns)}"
        return self.run(attempts.finish_and_claim(finished, "w", token, Slice(most, short)))

    def end(self, claims, kind="succeeded"):
        outcome = Outcome(kind, value='"ok"' if kind == "succeeded" else None)
        return self.run(attempts.finish_many([Finished(claim.id, claim.token, outcome) for claim in claims], "w"))

    def submit(self, count, **options):
        return [self.tools.plain.options(**options).submit() for _ in range(count)]


@pytest.fixture
def slot(new_cluster):
    slot = Slot(new_cluster("tests.apps.pipeline"))
    yield slot
    slot.audit()


def ids(jobs):
    return [job.id for job in jobs]


def test_a_slice_has_the_jobs_that_single_claims_would_take_in_the_same_order(slot):
    a, b = slot.submit(3, tenant="a"), slot.submit(2, tenant="b")
    urgent = slot.submit(1, tenant="b", priority=5)
    claims = slot.take(5)
    assert ids(claims) == ids([*urgent, a[0], b[0], a[1], b[1]])
    assert [claim.token for claim in claims] == [f"s.{turn}" for turn in range(1, 6)]
    assert ids(slot.take(5, token="s.1")) == ids(claims), "a repeated call must get the same jobs"
    assert a[2].info().state == "queued"


def test_the_rows_of_a_batch_are_taken_together_and_counted(slot):
    batch = slot.tools.plain.map([{}] * 6, name="rows")
    assert slot.end(slot.take()) == [True] * 6
    assert batch.info().counts["succeeded"] == 6
    totals = slot.redis.hgetall(slot.keys("totals"))
    assert sum(int(n) for name, n in totals.items() if name.startswith("succeeded|") and "sum" not in name) == 6


def under_a_tenants_budget(slot):
    def set_budget():
        yield call("tenant", tenant="default", changes='{"budget": 1000000}')

    slot.run(set_budget())
    slot.tools.plain.submit()


NOT_PLAIN = {
    "unrepeatable": lambda slot: slot.tools.risky.submit(),
    "rate": lambda slot: slot.tools.paced.submit(),
    "concurrency": lambda slot: slot.tools.single.submit(),
    "keyed limit": lambda slot: slot.tools.polite.submit(host="a"),
    "estimate": lambda slot: slot.tools.metered.submit(1),
    "deadline": lambda slot: slot.submit(1, start_by=datetime.now(UTC) + timedelta(hours=1)),
    "batch's budget": lambda slot: slot.tools.plain.map([{}], name="rows", budget=1),
    "not short": lambda slot: slot.tools.tally.submit(),
}


@pytest.mark.parametrize("submit", NOT_PLAIN.values(), ids=NOT_PLAIN)
def test_any_other_job_ends_the_slice_keeps_its_turn_and_goes_alone(slot, submit):
    first = slot.submit(2, priority=1)
    submit(slot)
    last = slot.submit(2, priority=-1)
    assert ids(slot.take()) == ids(first)
    (alone,) = slot.take()
    assert "sliced" not in alone.record
    assert ids(slot.take()) == ids(last)


def test_a_budget_that_was_set_after_admission_keeps_a_tenants_jobs_out(slot):
    first = slot.submit(2, tenant="free", priority=1)
    slot.submit(2)
    under_a_tenants_budget(slot)
    assert ids(slot.take()) == ids(first)
    assert len(slot.take()) == 1


def test_large_inputs_end_a_slice(slot):
    for _ in range(4):
        slot.tools.plain.submit(host="x" * 150_000)
    assert len(slot.take()) == 2


def test_a_job_that_was_not_begun_goes_back_to_its_place_and_counts_for_nothing(slot):
    jobs = slot.submit(4)
    before = slot.redis.hgetall(slot.keys("job", jobs[1].id))
    claims = slot.take(3)
    jobs[2].cancel()
    assert slot.end(claims[1:], "unstarted") == [True, True]
    after = slot.redis.hgetall(slot.keys("job", jobs[1].id))
    assert {name for name, _ in before.items() ^ after.items()} <= {"changed"}
    assert (jobs[2].info().state, jobs[2].info().attempt, jobs[2].info().started_at) == ("cancelled", 0, None)
    again = slot.take()
    assert [(claim.id, claim.count("attempt")) for claim in again] == [(jobs[1].id, 1), (jobs[3].id, 1)]
    assert slot.end(claims[1:2]) == [False], "the old token must settle nothing"


def test_a_lost_worker_is_held_against_no_job_of_its_slice_and_each_then_goes_alone(slot):
    jobs = slot.submit(3)
    assert len(slot.take()) == 3
    slot.redis.zadd(slot.keys("workers"), {"w": 0})
    slot.redis.hset(slot.keys("meta"), mapping={"pulse": slot.redis.time()[0] * 1000 + 500, "watching_since": 1})
    while not slot.run(fleet.reap()):
        slot.redis.hset(slot.keys("meta"), "watching_since", 1)
    assert [slot.redis.hmget(slot.keys("job", job.id), "state", "crashes") for job in jobs] == [["queued", None]] * 3
    assert ids(Slot(slot.cluster).take()) == ids(jobs[:1])


def test_the_indexes_agree_with_the_records_if_the_script_stops_halfway(slot):
    jobs = slot.submit(3)
    claims = slot.take()
    slot.redis.rename(slot.keys("job", jobs[1].id), saved := slot.keys("job", "saved"))
    slot.redis.set(slot.keys("job", jobs[1].id), "written over by hand")
    with pytest.raises(Exception, match="WRONGTYPE"):
        slot.end(claims)
    slot.redis.rename(saved, slot.keys("job", jobs[1].id))
    assert [job.info().state for job in jobs] == ["succeeded", "running", "running"]
