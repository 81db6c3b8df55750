"""What a row found: its figures, and whether they meet their targets."""

import math
import operator
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

_RELATIONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}

Series = list[tuple[float, float]]  # readings, each after its time


@dataclass
class Report:
    """A measure names its unit, as "Drain, jobs/s"."""

    figures: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    targets: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    compared: list[str] = field(default_factory=list)

    def add(self, measure: str, subject: str, value: float) -> None:
        self.figures.setdefault(measure, {}).setdefault(subject, []).append(value)

    def compare(self, measure: str, subject: str, value: float) -> None:
        """As `add`, for a measure that is shown with ratios to its first subject."""
        self.add(measure, subject, value)
        if measure not in self.compared:
            self.compared.append(measure)

    def median(self, measure: str, subject: str = "jobseal") -> float:
        return statistics.median(self.figures[measure][subject])

    def ratio(self, measure: str, to: str, subject: str = "jobseal") -> float:
        return self.median(measure, subject) / self.median(measure, to)

    def target(self, name: str, value: float, relation: str, bound: float) -> None:
        met = _RELATIONS[relation](value, bound)
        self.targets.append({"name": name, "value": value, "relation": relation, "bound": bound, "met": met})

    @property
    def met(self) -> bool:
        return all(target["met"] for target in self.targets)

    def lines(self) -> Iterator[str]:
        for measure, subjects in self.figures.items():
            base = self.median(measure, next(iter(subjects)))
            for place, (subject, values) in enumerate(subjects.items()):
                median = statistics.median(values)
                spread = f"({shown(min(values))} to {shown(max(values))})" if len(values) > 1 else ""
                ratio = f"{median / base:.2f}x" if measure in self.compared else ""
                yield f"{'' if place else measure:<36} {subject:<24} {shown(median):>9} {spread:<22} {ratio}".rstrip()
        yield from self.notes
        for target in self.targets:
            verdict, wanted = "Met" if target["met"] else "MISSED", f"{target['relation']} {target['bound']:,.4g}"
            yield f"{verdict:<7}{target['name']}: {shown(target['value'])} ({wanted})"


def shown(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percentile(values: Sequence[float], percent: float) -> float:
    """By nearest rank, so it is a value that was seen."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def trend(series: Series) -> tuple[float, float]:
    """Its median, and how far it rises from end to end. The median slope of all pairs is not moved by a few spikes."""
    slope = statistics.median((b - a) / (later - earlier) for (earlier, a), (later, b) in combinations(series, 2))
    return statistics.median(value for _, value in series), slope * (series[-1][0] - series[0][0])
