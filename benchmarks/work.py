"""The no-op job that every system runs, and the drain rate that its results give."""

import os
import time
from collections.abc import Iterable
from typing import NamedTuple

PAYLOAD = "x" * 200
PROCESSES = 2


class Stamp(NamedTuple):
    at: float
    pid: int


def stamp(payload: str) -> str:
    """The whole job. One string, so that no system's serializer has more to do than another's."""
    return f"{len(payload)} {os.getpid()} {time.time()}"


def checked(result: str) -> Stamp:
    length, pid, at = result.split()
    assert int(length) == len(PAYLOAD), f"A job gave the wrong result: {result}"
    return Stamp(float(at), int(pid))


def drain_rate(stamps: Iterable[Stamp]) -> float:
    """Jobs a second, from when every process is at work and a tenth is done, until a tenth is left."""
    ordered = sorted(stamps)
    firsts = {each.pid: number for number, each in reversed(list(enumerate(ordered)))}
    assert len(firsts) == PROCESSES, f"{len(firsts)} of {PROCESSES} processes ran jobs. Try a larger --scale."
    first, last = max(len(ordered) // 10, *firsts.values()), len(ordered) * 9 // 10
    assert last - first >= len(ordered) // 4, "A process joined too late for a fair rate. Try a larger --scale."
    return (last - first) / (ordered[last].at - ordered[first].at)
