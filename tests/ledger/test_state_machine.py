"""The real Lua scripts, driven in arbitrary orders, with repeats and long-delayed copies of earlier calls."""

import itertools
import json
import random
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import timedelta
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from jobseal import JobsealError
from jobseal.model.actor import TRUSTED
from jobseal.model.batches import BatchOptions, Content
from jobseal.model.jobs import Decision, RetryOptions, Ruling
from jobseal.model.kinds import FINAL, STATES
from jobseal.model.options import Options
from jobseal.services.batches import operations as batch_operations
from jobseal.services.jobs import approvals, operations, retrying, reviews
from jobseal.storage.ledger import attempts, batches, fleet
from jobseal.storage.ledger.attempts import Outcome
from jobseal.storage.ledger.calls import Query
from tests.harness.emptying import start_afresh
from tests.ledger import audit
from tests.ledger.cache_rules import CacheRules
from tests.ledger.lane_rules import LaneRules
from tests.ledger.limit_rules import LimitRules
from tests.ledger.sequence_rules import SequenceRules
from tests.ledger.workflow_rules import WorkflowRules

pytestmark = [pytest.mark.own_redis, pytest.mark.lengthy]

ANY = ["succeeded", "failed", "cancelled", "retry", "unavailable", "error", "unverified", "crashed", "shutdown"]
OUTCOMES = {  # by phase; the first two of each lead forward
    None: [*ANY, "timeout", "unstarted"],
    "submitting": ["submitted"] * 4
    + ["unknown"] * 2
    + ["retry", "unavailable", "failed", "error", "crashed", "shutdown"],
    "polling": ["ready", "abandon", "pending", "failed", "error", "crashed", "shutdown"],
    "accepting": ["succeeded", "failed", "unknown", "error", "crashed"],
    "cancelling": ["cancelled", "failed", "unknown", "error", "crashed"],
}
DELAYS = [0, 3_600_000]
NOTHING_WAS_DONE = ("retry", "unavailable", "unstarted")
ESTIMATE = 1_000_000  # one unit of money
SHARING = "w2"  # has the writer as a shared tool, as one release may while another does not
WORKERS = {"w1": "tool", "w2": "tool", "p1": "generation", "p2": "generation"}
# A digest, since it is taken twice for each call and a dump would take most of the run's time.
RECORDS = """
local all = {}
for i, pattern in ipairs(ARGV) do
  for _, key in ipairs(redis.call('KEYS', pattern)) do
    local parts = i == 3 and redis.call('LRANGE', key, 0, -1) or redis.call('HGETALL', key)
    if i < 3 then  -- a large hash changes its order as it is read
      local fields = {}
      for n = 1, #parts, 2 do fields[#fields + 1] = parts[n] .. '=' .. parts[n + 1] end
      table.sort(fields)
      parts = fields
    end
    all[#all + 1] = key .. redis.sha1hex(table.concat(parts, ' '))
  end
end
table.sort(all)
return redis.sha1hex(table.concat(all))
"""

pick = st.integers(0, 10**6)
workers = st.sampled_from(sorted(WORKERS))


class Ledger(CacheRules, LaneRules, LimitRules, SequenceRules, WorkflowRules, RuleBasedStateMachine):
    def __init__(self, cluster, moves):
        super().__init__()
        self.cluster, self.redis, self.keys, self.moves = cluster, cluster.redis.client, cluster.ledger.keys, moves
        self.tools = [getattr(cluster.tools, name) for name in ("reader", "writer", "render")]
        start_afresh(cluster)
        self.turns = itertools.count(1)
        self.ids, self.claims, self.calls, self.batches = [], [], [], []
        self.final, self.made = {}, set()
        self.parents, self.cancelled = {}, set()
        self.starts, self.allowed = defaultdict(set), Counter()

    def resolving(self, id, decision):
        deployment = self.cluster.deployment
        return reviews.resolve(deployment.sealer, deployment.catalog, deployment.files, id, TRUSTED, decision)

    def run(self, flow):
        """Run each of a flow's calls twice, as if every first reply were lost."""

        def send(call):
            return (yield call)

        reply = None
        with suppress(JobsealError):
            while True:
                try:
                    call = flow.send(reply)
                except StopIteration as done:
                    return done.value
                if isinstance(call, Query):  # for a job that retention has removed, which a database might have
                    reply = self.cluster.ledger.run(send(call))
                    continue
                self.calls.append(call)
                first, before = self.cluster.ledger.run(send(call)), self.records()
                reply = self.cluster.ledger.run(send(call))
                if call.script not in ("reap", "run_cascades", "purge"):  # which move on to their next piece of work
                    assert self.records() == before, f"repeating {call.script} changed a job"
                if call.script in ("claim", "claim_shared", "claim_phases", "finish"):
                    assert claimed(call, first) == claimed(call, reply)
                reply = first

    def run_once(self, operation):
        with suppress(JobsealError):
            return self.cluster.ledger.run(operation)

    def records(self):
        return self.redis.eval(RECORDS, 0, *(self.keys(name, "*") for name in ("job", "data", "events")))

    def token(self, worker):
        return f"slot-{worker}.{next(self.turns)}"

    def took(self, claim):
        if claim:
            self.claims.append(claim)
            if claim.record["kind"] == "tool":
                self.may_start(claim.id)
            if claim.record["tool"] == "writer":
                self.starts[claim.id].add(claim.token)

    def may_start(self, id):
        while id := self.parents.get(id):
            assert id not in self.cancelled, "a job started after its ancestor was cancelled"

    def call_off(self, id):
        if job := self.run(operations.cancel(id)):
            self.cancelled.add(job.id)

    def spread(self, number):
        """hypothesis favours 0, which would keep choosing the same job and outcome."""
        return random.Random(f"{number} {len(self.calls)}").randrange(10**6)

    def some_claim(self, number):
        """Usually a live one, and sometimes one whose lease is long gone."""
        live = [c for c in self.claims if self.redis.hget(self.keys("job", c.id), "token") == c.token]
        number = self.spread(number)
        among = live if live and number % 4 else self.claims
        return among[number // 4 % len(among)]

    def some_job(self, number, *states):
        among = [id for id in self.ids if self.redis.hget(self.keys("job", id), "state") in states] or self.ids
        return among[number % len(among)]

    def order(self, tool, **options):
        order = self.tools[tool].options(**options)._request(("key",) if tool == 2 else ("key", []), {})
        order.id = f"{next(self.turns):032x}"  # ties are broken by id, and a seeded run must repeat itself
        return order

    def submit(self, order, **terms):
        if id := self.run(self.cluster.deployment.admission.admit(order, **terms)):
            self.ids.append(id)
        return id

    def take_one(self):
        self.heartbeat("w1", 2)
        self.took(claim := self.run(attempts.claim("w1", self.token("w1"))))
        return claim

    @initialize()
    def start(self):
        for worker in WORKERS:
            self.heartbeat(worker, 2)
        for tool in range(3):
            self.admit(tool, 0, None, 0)

    @rule(
        tool=st.integers(0, 2),
        delay=st.sampled_from([0, 0, 3600]),
        key=st.sampled_from([None, "k"]),
        priority=st.integers(-1, 1),
    )
    def admit(self, tool, delay, key, priority):
        self.submit(self.order(tool, delay=delay, idempotency_key=key, priority=priority))

    @rule(number=pick)
    def guarded(self, number):
        """A job that waits for a person or has a time to start by, and some of what can happen to it."""
        chance = random.Random(self.spread(number))
        options = {
            "mode": chance.choice(["ask", "ask", "full"]),
            "delay": chance.choice([0, 3600]),
            "start_by": chance.choice([None, timedelta(hours=2), timedelta(hours=2)]),
            "dry_run": chance.random() < 0.1,
        }
        order = self.order(1, **options)
        order.hold = chance.choice([None, 1])
        self.steer(self.submit(order), chance.sample(["approve", "approve", "deny", "release", "late", "cancel"], 2))

    def steer(self, id, acts):
        for act in acts:
            job = self.run(operations.read(id))
            if act in ("approve", "deny") and job.approval:
                ruling = Ruling(approval_id=job.approval.id, fingerprint=job.fingerprint)
                self.run(
                    approvals.decide(
                        self.cluster.deployment.sealer,
                        self.cluster.deployment.settings,
                        id,
                        TRUSTED,
                        ruling,
                        approve=act == "approve",
                    )
                )
            elif act == "release":
                self.run(approvals.release(self.cluster.deployment.sealer, id, TRUSTED))
            elif act == "late" and job.start_by and not job.finished_at:
                self.redis.hset(self.keys("job", id), "start_by", 1)
                self.redis.zadd(self.keys("last_starts"), {id: 1})
                self.run(fleet.release_due())
                assert self.run(operations.read(id)).error.code == "stale"
            elif act == "cancel":
                self.call_off(id)

    @rule(number=pick)
    def dependent(self, number):
        """A job that runs after a new one, which may end at once, and perhaps after an older job or batch."""
        chance = random.Random(self.spread(number))
        older = [*self.ids[-3:], *(f"batch:{batch.id}" for batch in self.batches[-2:])]
        upstream = self.submit(self.order(0, priority=2))
        options = {
            "after": [upstream, *chance.sample(older, chance.choice([0, 0, 1]))],
            "when": chance.choice(["succeeded", "finished"]),
            "mode": chance.choice(["ask", "full"]),
            "delay": chance.choice([0, 3600]),
            "start_by": timedelta(hours=2),
        }
        if id := self.submit(self.order(1, **options)):
            self.steer(id, chance.choice([["approve"], ["approve"], ["approve", "late"], []]))
        self.holds()
        if chance.random() < 0.3:
            self.steer(upstream, ["cancel"])
        elif claim := self.take_one():
            self.end(claim, chance.choice(["succeeded", "succeeded", "failed", "retry"]), 0, False)

    @rule(number=pick)
    def family(self, number):
        """A running job makes children, and waits for one or for all of them if it may run again."""
        chance = random.Random(self.spread(number))
        self.submit(self.order(0, priority=2))
        if not (parent := self.take_one()):
            return
        children = [self.child_of(parent, tool) for tool in chance.sample(range(3), chance.randint(1, 2))]
        if chance.random() < 0.2:
            self.steer(parent.id, ["cancel"])
        if parent.record["repeatable"] == "1":
            targets = chance.choice([f"c:{parent.id}", children[0], ",".join(children)])
            assert self.run(attempts.finish(parent.id, parent.token, Outcome("waiting", value=targets)))
            self.holds()
            assert self.child_of(parent, 0) is None, "an attempt that had ended made a child"
        self.steer(chance.choice([parent.id, *children]), chance.choice([["cancel"], []]))

    def child_of(self, parent, tool, **options):
        order = self.order(tool, **{"priority": 1} | options)
        order.parent, order.estimate = parent.id, ESTIMATE if tool < 2 else None
        id = self.submit(order, parent_token=parent.token)
        if id == order.id:
            self.parents[id] = parent.id
        return id

    @precondition(lambda self: len(self.ids) < 100)  # every step reads the whole ledger
    @rule(number=pick)
    def large_family(self, number):
        """More children than a cancel reaches at once. Those that it has not reached are then offered to workers."""
        chance = random.Random(self.spread(number))
        self.submit(self.order(0, priority=3))
        if not (parent := self.take_one()):
            return
        for _ in range(10):
            self.child_of(parent, 0, delay=3600)
        self.child_of(parent, 2, priority=3)
        if self.child_of(parent, 0, priority=3) and (child := self.take_one()):
            self.child_of(child, 1, priority=3)
            self.end(child, chance.choice(["succeeded", "failed", "retry"]), 0, False)
        self.heartbeat("p1", 2)
        self.claim("p1", alone=False)
        sending = self.claims[-2:]
        self.call_off(parent.id)
        self.take_one()
        for claim in sending:
            self.intend_for(claim)

    @rule(number=pick)
    def kin(self, number):
        """A child with a key that others use too, one that would wait for its parent, and one that is retried."""
        chance = random.Random(self.spread(number))
        self.submit(self.order(0, priority=3))
        if not (parent := self.take_one()):
            return
        behind = self.submit(self.order(0, after=parent.id))
        assert self.child_of(parent, 0, after=chance.choice([parent.id, behind])) is None
        child = self.child_of(parent, chance.choice([1, 1, 0]), idempotency_key=chance.choice(["k", "l", None]))
        if child and parent.record["repeatable"] == "1":
            self.run(attempts.finish(parent.id, parent.token, Outcome("waiting", value=child)))
        if child and chance.random() < 0.5:
            self.replace(child)
        elif child:
            self.call_off(chance.choice([child, parent.id]))
            self.run_again(child)

    @rule()
    def forgotten(self):
        """An unrepeatable job from before a time to which the ledger went back. No other job is that old."""
        id = self.submit(self.order(1, priority=4))
        self.redis.hset(self.keys("job", id), "origin", 1)
        self.redis.hset(self.keys("meta"), "rewound_at", 2)
        self.take_one()
        self.redis.hdel(self.keys("meta"), "rewound_at")
        assert self.run(operations.read(id)).state == "needs_review"

    @rule(number=pick)
    def stranded(self, number):
        self.replace(self.some_job(self.spread(number), "queued"))

    def replace(self, id):
        for worker in WORKERS:
            self.heartbeat(worker, 0)
        waiters, queued = self.redis.smembers(self.keys("waiters", id)), self.redis.hget(self.keys("job", id), "state")
        if (new := self.run_again(id)) and queued == "queued":
            assert self.redis.smembers(self.keys("waiters", new.id)) == waiters
        for worker in WORKERS:
            self.heartbeat(worker, 2)

    def run_again(self, id):
        if job := self.run(retrying.retry(self.cluster.deployment.admission, id, TRUSTED, RetryOptions(confirm=True))):
            self.ids.append(job.id)
            self.parents[job.id] = self.parents.get(id)
        return job

    @rule(number=pick)
    def batch(self, number):
        """Four rows, of which one is invalid. Its budget may not cover them, and its submitter may stop halfway."""
        chance, deployment = random.Random(self.spread(number)), self.cluster.deployment
        tool, id = chance.randrange(2), f"{next(self.turns):024x}{0:08x}"
        after = chance.choice([[], [], self.ids[-1:]])
        terms = BatchOptions(tool="-", name=f"batch-{id}", budget=chance.choice([None, 1, 2]), after=after, priority=2)
        with mock.patch("secrets.token_hex", return_value=id):  # its rows' ids come from its own
            opening = batch_operations.open_(
                deployment.sealer, self.tools[tool]._spec, terms, Content(total=4, digest="-"), Options()
            )
            if not (batch := self.run(opening)):
                return
        self.batches.append(batch)
        rows = [self.order(tool), "invalid", self.order(tool), self.order(tool)][: chance.choice([2, 4, 4])]
        orders = [row for row in rows if row != "invalid"]
        for order in orders:
            order.estimate = ESTIMATE
        assert self.run(batch_operations.load(deployment.admission, batch, 0, rows)) == len(rows)
        self.ids += [order.id for order in orders]
        claims = [self.take_one() for _ in range(4)]  # together, so that only reservations keep them within the budget
        self.holds()
        for claim in filter(None, claims):
            if chance.random() < 0.8:
                self.end(claim, chance.choice(["succeeded", *ANY]), 0, False)

    @precondition(lambda self: self.batches)
    @rule(number=pick, act=st.sampled_from(["cancel", "retry", "fund"]))
    def steer_batch(self, number, act):
        id = self.batches[self.spread(number) % len(self.batches)].id
        if act == "cancel":
            self.run(batches.cancel(id, TRUSTED))
            self.cancelled.update(self.redis.zrange(self.keys("by_batch", id), 0, -1))
        elif act == "fund":  # room for one more job, since a budget cannot take back what has started
            committed = sum(int(part or 0) for part in self.redis.hmget(self.keys("batch", id), "spent", "reserved"))
            self.run(batches.set_budget(id, committed // ESTIMATE + 1))
        elif done := self.run(
            batch_operations.retry(
                self.cluster.deployment.admission, id, TRUSTED, None, True, RetryOptions(confirm=True)
            )
        ):
            self.ids += [job.id for job in done.items]

    @rule()
    def run_cascades(self):
        while self.run(fleet.run_cascades()):
            pass

    @rule(worker=workers, slots=st.sampled_from([0, 1, 2, 2]))
    def heartbeat(self, worker, slots):
        lanes = [tool._spec.lane for tool in self.tools if slots and tool._spec.declared.kind == WORKERS[worker]]
        offer = fleet.Offer(WORKERS[worker], slots, lanes, shared=lanes[1:] if worker == SHARING else [])
        self.run(fleet.heartbeat(worker, offer, {}, 3600))

    @rule(number=pick)
    def crowd(self, number):
        """Several jobs under one token, of which some end and the others keep their leases."""
        chance = random.Random(self.spread(number))
        slots, limit, polite = chance.choice([1, 2]), chance.randint(1, 3), chance.random() < 0.5
        self.heartbeat(SHARING, slots)
        for tool in (0, 1, 1):
            self.admit(tool, 0, None, 0)
        claims = self.run(attempts.claim_shared(SHARING, token := self.token(SHARING), limit, polite=polite))
        if polite and slots == 1:
            assert not claims, "it did not give way to the reader"
        else:
            assert min(limit, 2) <= len({claim.id for claim in claims}) == len(claims) <= limit
        for claim in claims:
            assert (claim.record["tool"], claim.token) == ("writer", token)
            self.took(claim)
        self.holds()
        for claim in claims[: chance.randint(0, limit)]:
            self.end(claim, chance.choice(OUTCOMES[None]), chance.choice(DELAYS), False)

    @rule(number=pick)
    def slice(self, number):
        """Several jobs with a token each, of which some end, some go back and the others keep their leases."""
        chance = random.Random(self.spread(number))
        self.heartbeat("w1", 2)
        for _ in range(3):
            self.submit(self.order(0, priority=chance.choice([0, 4])))
        token, _, _ = (self.token("w1") for _ in range(3))
        claims = self.run(attempts.finish_and_claim([], "w1", token, attempts.Slice(3, "reader,writer")))
        assert len(claims) < 2 or {claim.record["tool"] for claim in claims} == {"reader"}
        for claim in claims:
            self.took(claim)
        self.holds()
        outcomes = [Outcome(chance.choice(["succeeded", "unstarted"]), value='"value"') for _ in claims[1:]]
        finished = [attempts.Finished(c.id, c.token, each) for c, each in zip(claims[1:], outcomes, strict=True)]
        assert all(self.run(attempts.finish_many(finished, "w1")))

    @rule(worker=workers, alone=st.booleans())
    def claim(self, worker, alone):
        if WORKERS[worker] == "tool":
            return self.took(self.run(attempts.claim(worker, self.token(worker))))
        self.time_passes("phase_calls", "suspects")
        alone = alone and bool(self.redis.keys(self.keys("suspects", "*")))
        for claim in self.run(attempts.claim_phases(worker, self.token(worker), 2, alone=alone))[0]:
            self.took(claim)
        return None

    @precondition(lambda self: self.claims)
    @rule(number=pick)
    def mark_submit(self, number):
        self.intend_for(self.some_claim(number))

    def intend_for(self, claim):
        if claim.record.get("phase") == "submitting" and self.run(attempts.mark_submit(claim)) == "go":
            if claim.token not in self.starts[claim.id]:
                self.may_start(claim.id)
            self.starts[claim.id].add(claim.token)

    @precondition(lambda self: self.claims)
    @rule(number=pick, how=pick, delay=st.sampled_from(DELAYS), claim_next=st.booleans())
    def finish(self, number, how, delay, claim_next):
        claim = self.some_claim(number)
        kinds = OUTCOMES[claim.record.get("phase")]
        self.end(claim, kinds[self.spread(how + 1) % len(kinds)], delay, claim_next)

    def end(self, claim, kind, delay, claim_next):
        worker = claim.record["worker"]
        if kind == "submitted":
            self.intend_for(claim)
        code = None if kind in ("succeeded", "unstarted") else kind
        outcome = Outcome(kind, value='"value"', code=code, delay=delay)
        outcome.cache = self.entries_for(claim, outcome)
        live = self.redis.hget(self.keys("job", claim.id), "token") == claim.token
        before = self.redis.hgetall(self.keys("job", claim.id))
        self.allowed[claim.id] += live and kind in NOTHING_WAS_DONE
        if claim_next and WORKERS[worker] == "tool":
            finished = [attempts.Finished(claim.id, claim.token, outcome)]
            for following in self.run(attempts.finish_and_claim(finished, worker, self.token(worker))):
                self.took(following)
        elif not self.run(attempts.finish(claim.id, claim.token, outcome)):
            assert not live
            assert self.redis.hget(self.keys("job", claim.id), "state") == before.get("state")
        else:
            assert live or kind == "submitted", "a stale token settled an attempt"
        if live and claim_next and WORKERS[worker] == "generation":
            self.claim(worker, alone=True)

    @rule(number=pick)
    def work(self, number):
        """Several moves in a row, mostly forward, so that the later phases are reached often."""
        chance = random.Random(self.spread(number))
        worker = chance.choice(["w1", "p1"])
        self.heartbeat(worker, 2)
        self.admit(chance.randrange(2) if worker == "w1" else 2, 0, None, 0)
        for _ in range(4):
            before = len(self.claims)
            self.claim(worker, alone=False)
            for claim in self.claims[before:]:
                kinds = OUTCOMES[claim.record.get("phase")]
                self.end(
                    claim, chance.choice(kinds[:2] if chance.random() < 0.5 else kinds), chance.choice(DELAYS), False
                )
            self.holds()
        for outcome in chance.sample(["succeeded", "failed", "rerun", "attach"], 2):
            self.resolve(number, outcome, stale=0)

    @precondition(lambda self: self.claims)
    @rule(number=pick, type=st.sampled_from(["log", "progress", "checkpoint"]))
    def note(self, number, type):
        self.run(attempts.note(self.some_claim(number), next(self.turns), type, json.dumps({"message": str(number)})))

    @rule(number=pick)
    def cancel(self, number):
        self.call_off(self.ids[number % len(self.ids)])

    @rule(
        number=pick,
        outcome=st.sampled_from(["succeeded", "failed", "rerun", "attach"]),
        stale=st.sampled_from([0, 0, 1]),
    )
    def resolve(self, number, outcome, stale):
        id = self.some_job(number, "needs_review")
        if job := self.run(operations.read(id)):
            file = vars(self.cluster.app.upload(b"x")) if job.tool == "render" and outcome == "succeeded" else "r"
            decision = Decision(attempt=job.attempt + stale, outcome=outcome, result=file, ref="ref")
            resolved = self.run(self.resolving(id, decision))
            assert not (resolved and (stale or job.state != "needs_review"))
            self.allowed[id] += bool(resolved) and outcome == "rerun"

    @rule(number=pick)
    def retry(self, number):
        self.run_again(self.some_job(number, "failed", "cancelled"))

    @rule(worker=workers, politely=st.booleans(), comes_back=st.booleans())
    def worker_dies(self, worker, politely, comes_back):
        self.run(fleet.leave(worker)) if politely else self.redis.zadd(self.keys("workers"), {worker: 0}, xx=True)
        seconds, _ = self.redis.time()
        self.redis.hset(self.keys("meta"), mapping={"pulse": seconds * 1000, "watching_since": 1})
        self.run(fleet.reap())
        if comes_back:
            self.heartbeat(worker, 2)

    @rule()
    def release_due(self):
        self.time_passes("scheduled")
        self.run(fleet.release_due())

    @rule(number=pick)
    def delayed_copy_arrives(self, number):
        def send():
            yield self.calls[-1 - number % min(len(self.calls), 30)]

        self.cluster.ledger.run(send())

    @precondition(lambda self: self.final)
    @rule()
    def retention_ends(self):
        self.run(fleet.purge(0))
        # No request is in flight for as long as the retention.
        self.calls = [call for call in self.calls if call.script not in ("admit", "batch_open", "batch_load")]

    def time_passes(self, *names):
        for key in (key for name in names for key in self.redis.keys(self.keys(name, "*"))):
            self.redis.zadd(key, dict.fromkeys(self.redis.zrange(key, 0, -1), 0))

    @invariant()
    def holds(self):
        ledger = audit.dump(self.redis, self.keys)
        audit.check(ledger)
        for id, job in ledger["job"].items():
            outcome = (job["state"], ledger["data"].get(id, {}).get("result"))
            assert self.final.get(id, outcome) == outcome
            if job["state"] in FINAL:
                self.final[id] = outcome
            assert len(self.starts[id]) <= 1 + self.allowed[id], "what is not repeatable was started again"
            self.made |= {(id, move) for move in audit.moves(ledger, id)}
            if job["state"] in ("scheduled", "queued", "running"):
                named = [up for up in job.get("after", "").split(",") if len(up) == 32]
                upstream = {ledger["job"][audit.successor(ledger["job"], up)]["state"] for up in named}
                assert upstream <= set(FINAL if job.get("when") == "finished" else ["succeeded"]), "it did not wait"
        for batch in ledger["batch"].values():
            if "budget" in batch:
                assert int(batch.get("spent", 0)) + int(batch.get("reserved", 0)) <= int(batch["budget"])
        assert set(self.ids) <= ledger["job"].keys() | self.final.keys(), "a job was lost"
        counts = Counter(job["state"] for job in ledger["job"].values())
        assert self.cluster.ledger.run(fleet.overview()).counts == {state: counts[state] for state in STATES}

    def teardown(self):
        """Bring everything to an end. Then retention must leave no lasting key but `meta`, `totals` and names."""
        if not self.ids:
            return
        if self.shop:
            self.wind_up_workflows()
        for worker in WORKERS:
            self.worker_dies(worker, politely=False, comes_back=False)
        self.heartbeat("p1", 2)
        self.time_passes("phase_calls", "suspects")
        for alone in (False, True):
            for claim in self.run(attempts.claim_phases("p1", self.token("p1"), 100, alone=alone))[0]:
                self.run(attempts.finish(claim.id, claim.token, Outcome("failed", code="end")))
        self.run(fleet.leave("p1"))
        for batch in self.batches:
            self.run(batches.cancel(batch.id, TRUSTED))
        # A delayed copy of a submit makes a job if its key was given up meanwhile.
        jobs = audit.dump(self.redis, self.keys)["job"]
        for place, id in enumerate(sorted(id for id, job in jobs.items() if job["state"] not in FINAL)):
            # `self.run` hashes the whole ledger around each call, which is quadratic for a large family.
            run = self.run if place < 20 else self.run_once
            if (job := self.run_once(operations.read(id))) and job.state not in FINAL:
                run(self.resolving(id, Decision(attempt=job.attempt, outcome="failed")))
                run(operations.cancel(id))
        self.run_cascades()
        self.time_passes("rechecks")
        self.run(fleet.release_due())
        self.holds()
        self.moves.update(move for _, move in self.made)
        self.time_passes("cache_expiry")
        while self.cluster.ledger.run(fleet.purge(0)):  # a bounded number at a time, so a repeat may do more
            pass
        expiring = {key for key in self.redis.keys(self.keys("lost", "*")) if self.redis.pttl(key) > 0}
        assert set(self.redis.keys()) - expiring - {self.keys("totals"), self.keys("used_batch_names", "default")} == {
            self.keys("meta")
        }


def claimed(call, reply):
    rows = {"claim_phases": lambda: reply[0], "finish": lambda: reply[1]}.get(call.script, lambda: reply)()
    return sorted((json.loads(row[0])["id"], json.loads(row[0])["token"]) for row in rows)


@pytest.fixture
def cluster(new_cluster):
    cluster = new_cluster(durability="relaxed")
    cluster.redis.client.config_set("appendonly", "no")
    return cluster


@pytest.mark.timeout(900)
@pytest.mark.parametrize("runs", [10, pytest.param(100, marks=pytest.mark.slow)])
def test_the_ledgers_invariants_hold_in_any_order(cluster, runs):
    run_state_machine_as_test(
        lambda: Ledger(cluster, set()), settings=settings(max_examples=runs, stateful_step_count=40)
    )


@pytest.mark.timeout(900)
def test_they_hold_on_seeded_walks_that_make_every_allowed_move(cluster):
    """hypothesis keeps its runs short, and by itself seldom reaches the rarer moves."""
    every_move, made = {(before, after) for before, targets in audit.MOVES.items() for after in targets}, set()
    for seed in range(100):
        machine, chance = Ledger(cluster, made), random.Random(seed)
        machine.start()
        for _ in range(6):
            machine.work(chance.randrange(1000))
            if chance.random() < 0.3:
                machine.crowd(chance.randrange(1000))
            machine.delayed_copy_arrives(chance.randrange(1000))
            machine.guarded(chance.randrange(1000))
            chance.choice([machine.dependent, machine.dependent, machine.family, machine.batch])(chance.randrange(1000))
            if chance.random() < 0.3:
                chance.choice([machine.kin, machine.kin, machine.large_family])(chance.randrange(1000))
            chance.choice([machine.duplicates, machine.cached, machine.pilot])(chance.randrange(1000))
            if machine.batches:
                machine.steer_batch(chance.randrange(1000), chance.choice(["cancel", "retry", "fund"]))
            machine.release_due()
            machine.holds()
        chance.choice([machine.unestimated_batch, machine.picky_provider])(chance.randrange(1000))
        machine.forgotten()
        machine.admit(0, 3600, None, 0)
        machine.teardown()
        if made == every_move:
            break
    assert made == every_move


@pytest.mark.timeout(900)
@pytest.mark.parametrize("walks", [2, pytest.param(60, marks=pytest.mark.slow)])
def test_they_hold_on_seeded_walks_of_jobs_that_take_turns(cluster, walks):
    for seed in range(walks):
        machine, chance = Ledger(cluster, set()), random.Random(seed)
        for _ in range(3):
            for step in (machine.takes_turns, machine.takes_turns, machine.delayed_copy_arrives):
                step(chance.randrange(1000))
                machine.holds()
            chance.choice([machine.stranded, machine.retry, machine.cancel])(chance.randrange(1000))
            machine.worker_dies("w1", politely=False, comes_back=True)
            machine.holds()
            machine.retention_ends()
        machine.teardown()


@pytest.mark.timeout(900)
@pytest.mark.parametrize("walks", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_they_hold_on_seeded_walks_of_workflows(cluster, walks):
    for seed in range(walks):
        machine, chance = Ledger(cluster, set()), random.Random(seed)
        for _ in range(3):
            machine.workflow(chance.randrange(1000))
            for _ in range(2):
                machine.delayed_copy_arrives(chance.randrange(1000))
                machine.retention_ends()
                machine.workflows_go_on(chance.randrange(1000))
        machine.teardown()
