"""Claims among many busy lanes, through the real scripts, by workers that exist only in the ledger."""

import itertools
import random
from dataclasses import replace

import pytest

from jobseal.storage.ledger import attempts, fleet, flow_control
from jobseal.storage.ledger.attempts import Outcome
from jobseal_worker.lanes import Lanes
from jobseal_worker.options import WorkerOptions
from jobseal_worker.slot import Worker
from tests.ledger import audit, audit_lanes

pytestmark = pytest.mark.own_redis

DERIVED = [
    *("lane_sets", "lane_set_of", "lane_set", "lane_set_users", "loose_lanes", "indexed_lanes"),
    *("closed_lanes", "closed_by", "lane_index", "to_index", "indexed_in"),
]


class Fleet:
    def __init__(self, cluster):
        self.run, self.redis, self.keys = cluster.ledger.run, cluster.redis.client, cluster.ledger.keys
        self.plain, self.paired, self.limited = cluster.tools.plain, cluster.tools.paired, cluster.tools.limited
        self.offer = Lanes(Worker(cluster.app, WorkerOptions("tool", 1), cluster.folder, "w")).offer(1)
        self.offers, self.turns = {}, itertools.count(1)

    def join(self, worker, *queues, shared=False):
        lanes = [lane for lane in self.offer.lanes if not queues or lane.partition("/")[0] in queues]
        self.offers[worker] = replace(self.offer, lanes=lanes, shared=lanes if shared else [])
        self.beat(worker)

    def beat(self, worker):
        self.run(fleet.heartbeat(worker, self.offers[worker], {}, 3600))

    def claim(self, worker):
        return self.run(attempts.claim(worker, f"s.{next(self.turns)}"))

    def claim_many(self, worker, most):
        return self.run(attempts.claim_shared(worker, f"s.{next(self.turns)}", most, polite=False))

    def finish(self, claim):
        self.run(attempts.finish(claim.id, claim.token, Outcome("succeeded", value="null")))

    def dump(self):
        return audit.dump(self.redis, self.keys)

    def stored(self, name):
        key = self.keys(name, "*")
        return self.redis.keys(key)

    def commands(self, work):
        self.redis.config_resetstat()
        work()
        return sum(stats["calls"] for stats in self.redis.info("commandstats").values())

    def expected(self, ledger, worker, paused=()):
        def is_open(lane):
            queue, tool, *_ = lane.split("/")
            limit = self.offer.tools.get(tool)
            full = limit and len(ledger["running"].get(limit, ())) >= (2 if limit == "pair" else 1)
            return queue not in paused and not full

        return audit_lanes.may_be_next(ledger, set(filter(is_open, self.offers[worker].lanes)))


@pytest.fixture
def workers(new_cluster):
    cluster = new_cluster("tests.apps.many_tools", durability="relaxed")
    cluster.redis.client.config_set("appendonly", "no")
    workers = Fleet(cluster)
    yield workers
    audit.check(workers.dump())
    for worker in workers.offers:
        workers.run(fleet.leave(worker))
    while workers.run(fleet.release_due()) == 0:
        pass
    assert [key for name in DERIVED for key in workers.stored(name)] == []


@pytest.mark.lengthy
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))])
def test_each_claim_takes_the_job_that_the_plain_order_names(workers, seed):
    chance, running, paused, jobs = random.Random(seed), [], set(), []
    tools = [*workers.plain[:12], *workers.paired, *workers.limited[:2]]

    def submit():
        tool = chance.choice(tools).options(tenant=chance.choice("abcd"), priority=chance.choice([0, 0, 0, 1, -1]))
        if chance.random() < 0.15:
            tool.map([{}] * 3, name=f"batch-{next(workers.turns)}")
        else:
            jobs.append(tool.submit())

    for _ in range(40):
        submit()
    workers.join("all")
    workers.join("twin")
    workers.join("some", "q0", "q1", "q2")
    workers.join("few", "q3")
    assert len(workers.dump()["lane_set"]) == 3
    for _ in range(100):
        ledger, worker = workers.dump(), chance.choice(sorted(workers.offers))
        audit_lanes.check(ledger)
        expected, claim = workers.expected(ledger, worker, paused), workers.claim(worker)
        assert claim.id in expected if claim else not expected
        running += filter(None, [claim])
        if running and chance.random() < 0.8:
            workers.finish(running.pop(chance.randrange(len(running))))
        if chance.random() < 0.5:
            submit()
        if chance.random() < 0.1:
            queue = f"q{chance.randrange(4)}"
            workers.run(flow_control.queues(queue, "resume" if queue in paused else "pause"))
            paused ^= {queue}
        if chance.random() < 0.1:
            workers.beat(worker)
            workers.run(fleet.release_due())
        if chance.random() < 0.05 and (job := jobs.pop()).info().state == "queued":
            job.cancel()


def test_one_call_claims_in_the_same_order_as_many_calls(workers):
    for tenant in "ab":
        workers.plain[0].options(tenant=tenant).submit()
    workers.join("w", shared=True)
    workers.claim_many("w", 2)  # so that each tenant has had a turn
    chance, queues = random.Random(0), {"a": [], "b": []}
    for tenant in "aaab" * 20:
        queues[tenant].append(chance.choice(workers.plain[:9]).options(tenant=tenant).submit().id)
    urgent = workers.plain[20].options(tenant="b", priority=1).submit().id
    in_turns = [id for pair in zip(queues["a"], queues["b"], strict=False) for id in pair]
    claimed = [claim.id for _ in range(4) for claim in workers.claim_many("w", 25)]
    assert claimed == [urgent, *in_turns, *queues["a"][20:]]


def test_a_claim_costs_the_same_with_few_lanes_as_with_many_open_or_closed_ones(workers):
    def cost(tools):
        for tool, tenant in itertools.islice(itertools.cycle(itertools.product(tools, "ab")), 120):
            tool.options(tenant=tenant).submit()
        for _ in range(10):
            workers.claim("w")
        return workers.commands(lambda: [workers.claim("w") for _ in range(10)])

    workers.join("w")
    few = cost(workers.plain[:2])
    assert cost(workers.plain) < 1.3 * few
    for queue in ("q1", "q2", "q3"):
        workers.run(flow_control.queues(queue, "pause"))
    for _ in range(20):
        workers.claim("w")
    assert workers.commands(lambda: [workers.claim("w") for _ in range(10)]) < 1.5 * few


def test_a_lane_opens_for_the_next_claim_and_wakes_a_worker_however_many_are_closed(workers):
    for tool in workers.limited * 3:
        tool.submit()
    workers.join("w")
    first = [workers.claim("w") for _ in workers.limited]
    assert workers.claim("w") is None
    for claim in first:
        workers.finish(claim)
        assert workers.claim("w").record["tool"] == claim.record["tool"]
        assert workers.claim("w") is None

    workers.redis.delete(*workers.stored("wakeups"))
    workers.run(flow_control.override_limit("own9", {"concurrency": 2}))
    workers.run(fleet.release_due())
    assert [key.split("/")[1] for key in workers.stored("wakeups")] == ["limited9"]
    assert workers.claim("w").record["tool"] == "limited9"


def test_a_lane_opens_when_a_deploy_takes_its_limit_away(workers):
    for _ in range(2):
        workers.limited[0].submit()
    workers.join("w")
    assert workers.claim("w") and workers.claim("w") is None
    workers.offer = replace(workers.offer, tools=workers.offer.tools | {"limited0": ""})
    workers.join("new")
    assert workers.claim("w")


def test_a_lane_with_many_tenants_is_indexed_and_set_aside_in_pieces(workers):
    ids = [workers.plain[0].options(tenant=f"t{number:03}").submit().id for number in range(200)]
    others = [tool.options(priority=-1).submit().id for tool in workers.plain[1:8] if tool is not workers.plain[4]]
    workers.join("w")
    assert workers.stored("to_index")
    assert [workers.claim("w").id for _ in range(10)] == ids[:10]
    assert not workers.stored("to_index")
    audit_lanes.check(workers.dump())

    workers.run(flow_control.queues("q0", "pause"))
    while workers.run(fleet.release_due()) == 0:
        pass
    assert [workers.claim("w").id for _ in others] == others
    workers.run(flow_control.queues("q0", "resume"))
    assert {workers.claim("w").id for _ in ids[10:]} == set(ids[10:])


def test_a_job_that_the_index_was_not_told_of_is_found(workers):
    """Release 0.1 admits jobs in this way."""

    def submit_unnoticed(tool, **options):
        followers = {key: workers.redis.smembers(key) for key in workers.stored("indexed_in")}
        workers.redis.delete(*followers)
        id = tool.options(**options).submit().id
        for key, sets in followers.items():
            workers.redis.sadd(key, *sets)
        return id

    for tool in workers.plain[:8] * 2:
        tool.submit()
    workers.join("w")
    urgent = submit_unnoticed(workers.plain[3], tenant="other", priority=1)
    workers.beat("w")
    assert workers.claim("w").id == urgent
    while workers.claim("w"):
        pass
    late = submit_unnoticed(workers.plain[5])
    assert workers.claim("w").id == late


def test_a_heartbeat_heals_the_loss_of_any_key_of_a_lane_set(workers):
    workers.join("w")
    for name in DERIVED:
        ids = [tool.submit().id for tool in workers.plain[:8] * 2]
        workers.run(flow_control.queues("q3", "pause"))
        assert workers.claim("w").id == ids[0]
        workers.beat("w")
        for key in workers.stored(name):
            workers.redis.delete(key)
        workers.run(flow_control.queues("q3", "resume"))
        workers.beat("w")
        assert [workers.claim("w").id for _ in ids[1:]] == ids[1:], name
        audit_lanes.check(workers.dump())


def test_the_queues_list_every_lane_once_though_one_call_reads_only_some(workers):
    for tool in workers.plain:
        tool.submit()
    workers.join("w")
    found = workers.run(flow_control.queues("q1", "pause"))
    expected = [(f"plain{n}", 1, "paused" if n % 4 == 1 else "slots_busy") for n in range(60)]
    assert sorted((lane.tool, lane.depth, lane.waiting) for lane in found.lanes) == sorted(expected)
    assert (found.paused, found.slots["q0"]) == ({"q1"}, 1)


def test_every_lane_set_is_rechecked_however_often_all_are_asked_for(workers):
    """In a busy fleet, some job leaves a limit between any two calls of the scheduler."""
    queues = [f"q{number}" for number in range(4)]
    for queue, tool in zip(queues, workers.plain, strict=False):
        workers.run(flow_control.queues(queue, "pause"))
        tool.submit()
    for count in range(1, 5):
        for served in itertools.combinations(queues, count):
            workers.join("-".join(served), *served)
    for queue in queues:
        workers.run(flow_control.queues(queue, "resume"))
    assert len(workers.stored("closed_by")) == 15
    for _ in range(30):
        workers.run(flow_control.queues("q0", "resume"))
        workers.run(fleet.release_due())
    assert not workers.stored("closed_by")
