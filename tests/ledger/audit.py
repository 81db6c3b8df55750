"""What must be true of a ledger at every instant, read straight from Redis."""

import json
from collections import Counter, defaultdict
from functools import lru_cache
from graphlib import TopologicalSorter
from itertools import chain

from jobseal.model.kinds import FINAL
from jobseal.model.packs import is_pack
from jobseal.model.record import HASH_FIELDS
from jobseal.storage.ledger.keys import TEMPLATES
from tests.ledger import audit_cache, audit_lanes, audit_packs, audit_sequences, audit_workflows

# docs/reference/states.md shows this table, and a test keeps the two the same.
MOVES = {
    None: {"awaiting_approval", "blocked", "queued", "scheduled", "succeeded"},
    "awaiting_approval": {"blocked", "queued", "scheduled", "failed", "cancelled"},
    "blocked": {"queued", "scheduled", "failed", "cancelled"},
    "scheduled": {"queued", "failed", "cancelled"},
    "queued": {"running", "generating", "needs_review", "succeeded", "failed", "cancelled"},
    "running": {"blocked", "queued", "scheduled", "needs_review", "succeeded", "failed", "cancelled"},
    "generating": {"queued", "scheduled", "needs_review", "succeeded", "failed", "cancelled"},
    "needs_review": {"queued", "generating", "succeeded", "failed"},
}
STATES = {state for targets in MOVES.values() for state in targets}

_DUMP = """
local all = {}
for _, key in ipairs(redis.call('KEYS', ARGV[1] .. '*')) do
  local kind = redis.call('TYPE', key).ok
  local read = {hash = {'HGETALL', key}, zset = {'ZRANGE', key, 0, -1, 'WITHSCORES'}, set = {'SMEMBERS', key},
                list = {'LRANGE', key, 0, -1}, string = {'GET', key}}
  all[string.sub(key, #ARGV[1] + 1)] = {kind, redis.call(unpack(read[kind]))}
end
return cjson.encode(all)
"""


_BY_LENGTH = sorted(TEMPLATES.items(), key=lambda item: -len(item[1].partition("{")[0]) - ("{" in item[1]) / 2)


@lru_cache(maxsize=10_000)
def _name_and_parts(key):
    for name, template in _BY_LENGTH:
        stem, has_parts, _ = template.partition("{")
        if key.startswith(stem) if has_parts else key == stem:
            return name, key.removeprefix(stem)
    raise AssertionError(f"{key} is not in the map of keys")


def dump(redis, keys):
    """The whole ledger at one instant, as {key's name: {key's parts: value}}."""
    ledger = defaultdict(dict)
    for key, (kind, value) in json.loads(redis.eval(_DUMP, 0, keys.prefix)).items():
        name, parts = _name_and_parts(key)
        ledger[name][parts] = dict(zip(value[::2], value[1::2], strict=True)) if kind in ("hash", "zset") else value
    ledger["pack"] = {id: ledger["job"].pop(id) for id, record in list(ledger["job"].items()) if is_pack(record)}
    return ledger


def lane(job):
    return f"{job['queue']}/{job['tool']}/{job.get('runs_as', job['contract'])}"


def on_hold(job):
    return "hold" in job and "release" not in job


def successor(jobs, id):
    """The job that stands in this one's place."""
    while (jobs[id]["state"], jobs[id].get("code")) == ("cancelled", "replaced"):
        leads = jobs[id].get("burst", id) if jobs[id]["cause"] == "debounced" else id
        if jobs[leads]["retried_as"] not in jobs:
            break
        id = jobs[leads]["retried_as"]
    return id


def moves(ledger, id):
    later = [kind for kind, *_ in map(json.loads, ledger["events"].get(id, ())) if kind in STATES]
    states = [ledger["job"][id]["first"].split()[0], *later]
    return list(zip([None, *states], states, strict=False))


def check_cluster(cluster):
    check(dump(cluster.redis.client, cluster.ledger.keys))


def check(ledger):
    jobs, packs = ledger["job"], ledger["pack"]
    # A pack holds the lease, the phase and the place at the provider, in place of its rows.
    callers = {id: job for id, job in jobs.items() if "pack" not in job} | packs
    calling = {id: job for id, job in callers.items() if "settled_row" not in job}

    def single(name):
        return ledger[name].get("", {})

    def members(name):
        return {part: set(value) for part, value in ledger[name].items()}

    def grouped(by, where=lambda job: True, among=jobs):
        groups = defaultdict(set)
        for id, job in among.items():
            if where(job):
                groups[by(job)].add(id)
        return groups

    def in_state(*states):
        return {id for id, job in jobs.items() if job["state"] in states}

    def awaits_phase_call_in(job):
        if job["state"] != "generating" or "token" in job:
            return None
        return (
            "suspects"
            if "suspect" in job
            else "fetches"
            if job["phase"] == "accepting" and "expires" in job
            else "phase_calls"
        )

    undeclared = {name for job in jobs.values() for name in job.keys() - HASH_FIELDS if not name.endswith("_notes")}
    assert not undeclared, f"model/record.py does not declare {undeclared}"

    # The indexes agree with the records.
    assert set(jobs) == set(ledger["call"]) >= (ledger["data"].keys() | ledger["events"].keys()) - packs.keys()
    assert ledger["stream"].keys() == {id for id, job in jobs.items() if "streamed" in job}
    assert ledger["log_tail"].keys() <= jobs.keys()
    for field in ("state", "tenant"):
        assert members(f"by_{field}") == grouped(lambda job, field=field: job[field])
    aliased = grouped(lambda job: job["alias"], lambda job: "alias" in job)
    assert members("by_tool") == grouped(lambda job: job["tool"]) | aliased
    assert members("by_batch") == grouped(lambda job: job["batch"], lambda job: "batch" in job)
    assert members("by_source") == grouped(lambda job: job["cached_from"], lambda job: "cached_from" in job)
    held = grouped(lambda job: job["tenant"], lambda job: on_hold(job) and job["state"] not in FINAL)
    assert all(ids <= held[tenant] for tenant, ids in members("on_hold").items() if tenant != "*")
    assert members("on_hold").get("*", set()) <= set(chain(*held.values()))  # release 0.1 does not index them
    tagged = {(tag, id) for id, job in jobs.items() for tag in job.get("tags", "").split(",") if tag}
    assert {(tag, id) for tag, ids in members("by_tag").items() for id in ids} == tagged
    assert {id for id in single("expiring") if not id.startswith("b:")} <= jobs.keys()
    assert {*single("finished"), *single("copied")} == in_state(*FINAL)
    assert ledger["idempotency"] == {f"{job['tenant']}:{job['key']}": id for id, job in jobs.items() if "key" in job}
    assert single("lane_jobs") == {name: str(len(ids)) for name, ids in grouped(lane).items()}
    assert single("lanes").keys() == single("lane_jobs").keys()

    flying = grouped(
        lambda job: job.get("fallback_provider", job["provider"]),
        lambda job: "provider" in job and job["state"] in ("running", "generating"),
        callers,
    )
    assert members("in_flight") == audit_packs.with_a_place(ledger, flying)
    handles = {(job["provider"], job["handle"], id) for id, job in callers.items() if "handle" in job}
    assert {(name, *entry) for name, known in ledger["handles"].items() for entry in known.items()} <= handles
    schedules = {f"schedule:{id}" for id in single("schedules")}
    entries = {f"cache:{key}" for key in ledger["cache_entry"]}
    assert ledger["holds"].keys() - packs.keys() <= jobs.keys() | ledger["batch"].keys() | schedules | entries
    assert single("held") == {file: str(n) for file, n in Counter(chain(*ledger["holds"].values())).items()}

    # Each job that is not settled is in exactly one place from which it will move on.
    assert set(single("scheduled")) == in_state("scheduled")
    assert members("waiting") == grouped(
        lane, lambda job: job["state"] == "queued" and not on_hold(job) and not {"aside", "awaits_turn"} & job.keys()
    )
    assert set(single("last_starts")) <= set(jobs) - in_state(*FINAL)
    _check_ready_queues(ledger)
    _check_accounts(ledger)
    _check_waits(ledger)
    _check_families(ledger)
    audit_packs.check(ledger, lane)
    audit_cache.check(ledger)
    audit_sequences.check(ledger)
    audit_workflows.check(ledger)
    for name in ("phase_calls", "fetches", "suspects"):
        assert members(name) == grouped(lane, lambda job, name=name: awaits_phase_call_in(job) == name, calling)

    # One live lease, held by a worker that the reaper knows of.
    leases = sorted((id, worker, token) for worker, held in ledger["leases"].items() for id, token in held.items())
    assert leases == sorted((id, job["worker"], job["token"]) for id, job in (jobs | packs).items() if "token" in job)
    leased = {id for id, _, _ in leases} - packs.keys()
    assert in_state("running") & callers.keys() <= leased <= in_state("running", "generating") & callers.keys()
    assert ledger["leases"].keys() | ledger["turns"].keys() | ledger["serves"].keys() <= set(single("workers"))
    assert ledger["worker"].keys() == set(single("workers"))
    capacity = Counter()
    assert ledger["serves_singly"].keys() | ledger["serves_shared"].keys() <= ledger["serves"].keys()
    for worker, lanes in ledger["serves"].items():
        assert sorted([*ledger["serves_singly"].get(worker, ()), *ledger["serves_shared"].get(worker, ())]) == sorted(
            lanes
        )
        capacity.update(dict.fromkeys(lanes, int(ledger["worker"][worker]["slots"])))
    assert single("capacity") == {name: str(slots) for name, slots in capacity.items()}

    # The events tell the record's story, in allowed moves, so there is at most one final state.
    for id, job in jobs.items():
        if "erased" in job:
            assert job["state"] in FINAL and id not in ledger["data"] and id not in ledger["holds"]
            continue
        story = moves(ledger, id)
        assert story[-1][1] == job["state"]
        assert all(after in MOVES.get(before, ()) for before, after in story), story
        assert ("result" in ledger["data"].get(id, ())) == (job["state"] == "succeeded")
        assert "code" in job or job["state"] not in ("failed", "cancelled", "needs_review")
        only_undid = "replacements" in job and any(json.loads(e)[0] == "undoing" for e in ledger["events"].get(id, ()))
        if any(after in ("running", "generating") for _, after in story) and not only_undid:
            assert not on_hold(job) and ("approval" in job) == ('"approved":true' in job.get("decision", ""))
        assert not ("cancel" in job and job["state"] in ("queued", "scheduled"))


def _check_ready_queues(ledger):
    """Each ready job can be reached from `heads`, or is in a wait queue that a limiter has throttled."""
    throttled_by, reached = ledger["throttled_by"].get("", {}), []
    assert {(queue, limiter) for limiter, queues in ledger["throttled"].items() for queue in queues} == set(
        throttled_by.items()
    )
    budgets = {limiter: queues.keys() for limiter, queues in ledger["throttled"].items() if limiter.startswith("$")}
    assert all(queues.keys() <= budgets[limiter] for limiter, queues in ledger["throttled_costs"].items())
    for queue, costs in ledger["wait_queue_costs"].items():
        assert costs.keys() == set(
            sorted(ledger["wait_queue"][queue], key=lambda id: float(ledger["wait_queue"][queue][id]))[: len(costs)]
        )
    assert set(ledger["heads"].get("", [])) == ledger["tenants"].keys()
    owners = {f"{name}|{tenant}" for name, tenants in ledger["tenants"].items() for tenant in tenants}
    assert owners == ledger["groups"].keys()
    assert {f"{owner}|{group}" for owner in owners for group in ledger["groups"][owner]} == ledger["ready"].keys()
    for group, entries in ledger["ready"].items():
        for entry in entries:
            reached += ledger["wait_queue"][f"{group}|{entry[1:]}"] if entry.startswith("~") else [entry]
    for queue in throttled_by:
        reached += ledger["wait_queue"][queue]
    assert sorted(reached) == sorted(chain(*ledger["waiting"].values()))
    audit_lanes.check(ledger)


def _check_accounts(ledger):
    jobs = ledger["job"]
    places = {(limiter, id) for id, job in jobs.items() for limiter in job.get("taken", "").split(",") if limiter}
    assert {(limiter, id) for limiter, ids in ledger["running"].items() for id in ids} == places
    assert all(jobs[id]["state"] in ("running", "generating") for _, id in places)

    holding = [job for job in jobs.values() if "tokens_held" in job]
    assert all("taken" in job and int(job["tokens_held"]) <= int(job["tokens"]) for job in holding)
    for window in ledger["token_window"].values():
        assert all(int(count) >= 0 for date, count in window.items() if date.isdigit())

    def total(field, among):
        """In trillionths."""
        return sum(int(each.get(field, 0)) * 10**6 - int(each.get(f"{field}_rounding", 0)) for each in among)

    for name, tenant in ledger["tenant"].items():
        own = [job for job in jobs.values() if job["tenant"] == name]
        assert int(tenant.get("backlog", 0)) == sum(job["state"] not in FINAL for job in own)
        assert total("reserved", [tenant]) == total("reserved", own)
    for id, batch in ledger["batch"].items():
        own = [job for job in jobs.values() if id in (job.get("batch"), job.get("group"))]
        latest = Counter(job["state"] for job in own if "batch" in job and "retried_as" not in job)
        assert {name[2:]: int(n) for name, n in batch.items() if name.startswith("n:") and int(n)} == latest
        assert int(batch.get("open", 0)) == sum(n for state, n in latest.items() if state not in FINAL)
        assert total("reserved", [batch]) == total("reserved", own)
        assert total("spent", [batch]) >= total("cost", own)
        over = not int(batch.get("open", 0)) and ("stopped" in batch or batch["loaded"] == batch["total"])
        assert ("ended" in batch) == over


def _check_waits(ledger):
    """A blocked job waits for something that has not ended, or whose ending is still to be passed on."""
    jobs, waits = ledger["job"], Counter(chain(*ledger["waiters"].values()))
    cascades = {entry.split()[1] for entry in ledger["cascades"].get("", [])}
    for id, job in jobs.items():
        if "asleep" in job:  # the first of several to end may be enough, and it may wait for no job at all
            assert int(job["waits"]) in (waits[id], min(waits[id], 1))
        elif job["state"] == "blocked":
            assert 0 < int(job["waits"]) == waits[id]
        if "open_children" in job:
            children = [child for child in jobs.values() if child.get("parent") == id]
            assert int(job["open_children"]) == sum(child["state"] not in FINAL for child in children)
    for target in ledger["waiters"].keys() - cascades:
        kind, _, id = target.rpartition(":")
        if kind == "p":
            assert "pilot" in ledger["batch"][id]
        elif kind == "b":
            assert "ended" not in ledger["batch"][id]
        else:
            assert int(jobs[id]["open_children"]) if kind else jobs[id]["state"] not in FINAL


def _check_families(ledger):
    jobs = ledger["job"]
    unfinished = {id: job for id, job in jobs.items() if job["state"] not in FINAL}
    assert ledger["children"].keys() | ledger["joined"].keys() | ledger["joiners"].keys() <= jobs.keys()
    for id, job in jobs.items():
        if job.get("parent") in jobs:
            assert id in ledger["children"][job["parent"]]
        if job.get("retry_of") in jobs:
            assert job.get("parent") == jobs[job["retry_of"]].get("parent"), "a retry left its family"

    # A job is pinned by just those that need it, and a parent keeps what it joined.
    named = [job.get("after", "") for job in unfinished.values()] + [job.get("keeps", "") for job in jobs.values()]
    pins = Counter(chain(*(names.split(",") for names in named)))
    assert {id: int(job.get("pins", 0)) for id, job in jobs.items()} == {id: pins[id] for id in jobs}
    for parent in ledger["joined"].keys() & unfinished.keys():
        for id in (entry.split()[0] for entry in ledger["joined"][parent].values()):
            assert jobs[id].get("parent") == parent or parent in ledger["joiners"][id]

    # Nothing waits for itself, however far round.
    needs = defaultdict(set)
    for target, waiters in ledger["waiters"].items():
        for id in unfinished.keys() & set(waiters):
            needs[id].add(target)
    for id, job in unfinished.items():
        for kind, field in (("b", "batch"), ("c", "parent")):
            if field in job:
                needs[f"{kind}:{job[field]}"].add(id)
    for later, earlier in audit_sequences.waits(ledger):
        needs[later].add(earlier)
    TopologicalSorter(needs).prepare()
