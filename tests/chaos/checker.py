"""Holds what a system says of its jobs against what the jobs did."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Claimed:
    """What the system says of an acknowledged job. `state` is None if it has no trace of it."""

    state: str | None
    result: object = None
    no_effects: bool = False


@dataclass
class Verdict:
    states: Counter = field(default_factory=Counter)
    lost: list = field(default_factory=list)
    stuck: list = field(default_factory=list)
    repeated: list = field(default_factory=list)
    misreported: list = field(default_factory=list)

    @property
    def clean(self):
        return not (self.lost or self.stuck or self.repeated or self.misreported)


def judge(calls, claims, effects):
    done = {entry.key for entry in effects if entry.what == "done"}
    runs = Counter(entry.key for entry in effects if entry.what == "effect")
    verdict = Verdict()
    for call in calls:
        claimed = claims[call.key]
        verdict.states[claimed.state or "unknown"] += 1
        if claimed.state is None:
            verdict.lost.append(call.key)
        elif claimed.state not in ("succeeded", "failed", "cancelled", "needs_review"):
            verdict.stuck.append(call.key)
        if not call.repeatable and runs[call.key] > 1:
            verdict.repeated.append(call.key)
        false_success = claimed.state == "succeeded" and (call.key not in done or claimed.result != call.key)
        false_innocence = claimed.no_effects and not call.repeatable and runs[call.key]
        if false_success or false_innocence or (claimed.state == "cancelled" and not call.cancel):
            verdict.misreported.append(call.key)
    return verdict
