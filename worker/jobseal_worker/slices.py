"""How many jobs a slot takes at once. `lua/modules/slices.lua` decides which jobs those may be."""

from dataclasses import dataclass

from jobseal.base import limits
from jobseal.storage.ledger.attempts import Slice

PLANNED = 0.01  # the seconds of work in a slice
LONGEST = 0.05  # after this long, a slice's other jobs go back
LATEST = 1.0  # or this long after the slot asked for it, since its leases may be gone if the reply came that late
SHORT = PLANNED / 4  # a tool whose jobs take longer gains too little
MEMORY = 32  # roughly how many of the latest jobs an average follows
HEAD_START = 7  # an average begins with this many instant jobs, so that one wait for a core does not rule a tool out
PROOF = 8  # each job of a slice is earned by this many short ones, so little is lost when it has to go back


def break_off_at(asked: float, received: float) -> float:
    return min(received + LONGEST, asked + LATEST)


@dataclass(slots=True)
class _Average:
    seconds: float = 0.0
    count: int = 0

    def add(self, seconds: float) -> None:
        self.count += self.count < MEMORY
        self.seconds += (seconds - self.seconds) / self.count


class SliceSizer:
    """Follows how long one slot's repeatable jobs take."""

    def __init__(self) -> None:
        self._tools: dict[str, _Average] = {}
        self._short: set[str] = set()
        self._short_jobs = _Average()
        self._streak = 0

    def observe(self, tool: str, seconds: float) -> None:
        average = self._tools.get(tool) or self._tools.setdefault(tool, _Average(count=HEAD_START))
        average.add(seconds)
        if average.seconds > SHORT:
            self._short.discard(tool)
        else:
            self._short.add(tool)
            self._short_jobs.add(seconds)
            self._streak += 1

    def start_over(self) -> None:
        """Call this when there is no backlog."""
        self._streak = 0

    def back_off(self) -> None:
        """Call this when a slice was broken off."""
        self._streak = min(self._streak, PROOF * limits.SLICE_JOBS) // 4

    def next(self) -> Slice | None:
        most = min(self._streak // PROOF, limits.SLICE_JOBS)
        if most * self._short_jobs.seconds > PLANNED:
            most = int(PLANNED / self._short_jobs.seconds)
        return Slice(most, ",".join(self._short)) if most > 1 and self._short else None
