"""Holds what a system says of its jobs against what the jobs did."""

from bisect import bisect
from collections import Counter
from dataclasses import dataclass, field

from jobseal.base import limits


@dataclass(frozen=True)
class Claimed:
    """What the system says of an acknowledged job. `state` is None if it has no trace of it."""

    state: str | None
    result: object = None
    no_effects: bool = False
    code: str | None = None

    @classmethod
    def of(cls, job):
        error = job.error
        return cls(job.state, job.result, bool(error and error.effects == "none"), error and error.code)


@dataclass
class Verdict:
    states: Counter = field(default_factory=Counter)
    lost: list = field(default_factory=list)
    stuck: list = field(default_factory=list)
    repeated: list = field(default_factory=list)
    misreported: list = field(default_factory=list)
    blamed: list = field(default_factory=list)  # repeatable jobs that failed for crashes that were not their own

    @property
    def clean(self):
        return not (self.lost or self.stuck or self.repeated or self.misreported or self.blamed)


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
        if call.repeatable and claimed.code == "crashed" and claimed.state == "failed" and not call.fatal:
            # Faults may really strike a long job that often. A short one was only in the slices that they struck.
            struck = call.tool != "short" and runs[call.key] >= limits.CRASHES
            verdict.blamed += [] if struck else [call.key]
    return verdict


def in_flight(spans, moments):
    """How many of the spans, each a start and an end, are open at each moment."""
    starts, ends = (sorted(times) for times in zip(*spans, strict=True))
    return [bisect(starts, moment) - bisect(ends, moment) for moment in moments]
