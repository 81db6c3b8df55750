"""How much of a row to run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    rounds: int
    scale: float

    def size(self, full: int, least: int = 1) -> int:
        """A count of jobs or of seconds, scaled."""
        return max(least, round(full * self.scale))

    def interleaved(self, subjects: Sequence[T]) -> Iterator[T]:
        """Each subject once in each round. They take turns to go first, so that drift favours none."""
        for number in range(self.rounds):
            first = number % len(subjects)
            yield from [*subjects[first:], *subjects[:first]]
