import pytest

from tests.chaos import plan
from tests.chaos.checker import Claimed, in_flight, judge
from tests.harness import effects


@pytest.mark.parametrize(
    ("tool", "claimed", "happened", "finding"),
    [
        ("write", Claimed("succeeded", "k"), ["effect", "done"], None),
        ("write", Claimed("needs_review"), ["effect"], None),
        ("read", Claimed("succeeded", "k"), ["effect", "effect", "done"], None),
        ("write", Claimed(None), [], "lost"),
        ("write", Claimed("running"), ["effect"], "stuck"),
        ("write", Claimed("succeeded", "k"), ["effect", "effect", "done"], "repeated"),
        ("write", Claimed("succeeded", "k"), ["effect"], "misreported"),
        ("write", Claimed("succeeded", "another's result"), ["effect", "done"], "misreported"),
        ("write", Claimed("failed", no_effects=True), ["effect"], "misreported"),
        ("write", Claimed("cancelled"), [], "misreported"),
        ("read", Claimed("failed", code="crashed"), ["effect"] * 3, None),
        ("read", Claimed("failed", code="crashed"), ["effect"] * 2, "blamed"),
        ("short", Claimed("failed", code="crashed"), ["effect", "done"] * 3, "blamed"),
    ],
)
def test_the_checker_finds_each_way_of_breaking_the_promise(tmp_path, monkeypatch, tool, claimed, happened, finding):
    monkeypatch.setenv("TEST_FOLDER", str(tmp_path))
    for what in happened:
        effects.record(what, "k")
    verdict = judge([plan.Call("k", tool, 0, 0, cancel=False)], {"k": claimed}, effects.Effects(tmp_path)())
    found = [name for name in ("lost", "stuck", "repeated", "misreported", "blamed") if getattr(verdict, name)]
    assert (found, verdict.clean) == ([finding] if finding else [], finding is None)


def test_a_plan_hits_every_service_and_server_in_every_way():
    hits = {(fault.target, fault.kind) for fault in plan.faults(1, 120)}
    assert hits >= {(target, kind) for target in plan.TARGETS for kind in ("kill", "freeze", "cut")}
    assert hits >= {("database", "kill"), ("database", "freeze")}


def test_a_plan_has_jobs_around_every_fault_and_bursts_just_before_some():
    faults = plan.faults(1, 50)
    calls = plan.calls(1, 10_000, faults)
    assert len({call.key for call in calls}) == 10_000
    steady = [(call.at, call.at + 0.1) for call in calls if call.tool != "short"]
    assert min(in_flight(steady, [fault.at for fault in faults])) > 0 == in_flight(steady, [1000])[0]
    bursts = {round(call.at + call.delay + 0.15, 3) for call in calls if call.tool == "short"}
    assert len(bursts) == 10 and bursts <= {round(fault.at, 3) for fault in faults if fault.target in plan.WORKERS}
    assert sum(call.fatal for call in calls) == 3
