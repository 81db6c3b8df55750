"""What must be true of the lane sets, and a plain statement of the order in which ready jobs start."""

from collections import defaultdict
from typing import NamedTuple

BAND = 10**13


class Head(NamedTuple):
    """The first entry of one fairness group in one lane. The fields are in the order in which they decide."""

    band: int
    tenant_turn: int
    group_turn: int
    place: int
    lane: str
    tenant: str
    group: str
    id: str


def heads(ledger):
    turns = ledger["served"].get("", {})
    for name, entries in ledger["ready"].items():
        lane, tenant, group = name.split("|")
        place, id = _first(entries)
        if id.startswith("~"):
            _, id = _first(ledger["wait_queue"][f"{name}|{id[1:]}"])
        last_turns = (int(turns.get(who, 0)) for who in (tenant, f"{tenant}|{group}"))
        yield Head(place // BAND, *last_turns, place, lane, tenant, group, id)


def may_be_next(ledger, lanes):
    """The ids of the jobs that may start next. There are several only among groups that have never had a turn."""
    ordered = sorted(head for head in heads(ledger) if head.lane in lanes)
    return set({(head.tenant, head.group): head.id for head in ordered[::-1] if head[:3] == ordered[0][:3]}.values())


def check(ledger):
    sets, every_head = ledger["lane_sets"].get("", {}), list(heads(ledger))
    users = {(id, key) for id, keys in ledger["lane_set_users"].items() for key in keys}
    assert users == {(id, key) for key, id in ledger["lane_set_of"].get("", {}).items()}
    assert ledger["lane_set_users"].keys() == ledger["lane_set"].keys() <= sets.keys()
    causes = {f"{id}|{cause}" for id, causes in ledger["closed_by"].items() for cause in causes}
    assert causes == ledger["closed_lanes"].keys()
    closed = defaultdict(set)
    for name, lanes in ledger["closed_lanes"].items():
        closed[name.partition("|")[0]].update(lanes)

    index = ledger["lane_index"]
    below = {f"{name}|{member}" for name, members in index.items() if name.count("|") < 2 for member in members}
    assert {name for name in index if "|" in name} <= below and {
        name for name in index if "|" not in name
    } <= sets.keys()
    for id, lanes in ledger["lane_set"].items():
        indexed = set(ledger["indexed_lanes"].get(id, ()))
        assert set(lanes) == indexed | closed[id] | set(ledger["loose_lanes"].get(id, ()))
        assert all(id in ledger["indexed_in"][lane] for lane in indexed)
        for head in (head for head in every_head if head.lane in indexed):
            assert float(index[id][head.tenant]) <= _standing(head, head.tenant_turn)
            assert float(index[f"{id}|{head.tenant}"][head.group]) <= _standing(head, head.group_turn)
            assert float(index[f"{id}|{head.tenant}|{head.group}"][head.lane]) <= head.place


def _first(entries):
    return min((int(float(score)), member) for member, score in entries.items())


def _standing(head, turn):
    return head.band * BAND + BAND // 2 + turn if turn else head.place
