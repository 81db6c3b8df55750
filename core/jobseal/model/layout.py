"""What the canonical form of an input leaves out: the order of its dicts' keys, and the zones of its times.

Python calls two values equal whatever these are, so they are no part of the fingerprint. They are sealed with the job,
as an entry in its `unset` field. Release 0.1 seals and copies that field and passes over the entry, so its API still
verifies, approves and retries such a job. Its workers are kept from running one by the job's contract.
"""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from jobseal.base import canonical, zones
from jobseal.base.zones import Zones

_ENTRY = ["", 0]  # in place of a parameter's name and a model's number


@dataclass(frozen=True)
class Layout:
    """`order` has, for each parameter, each order of keys and the numbers of the objects that have it. An order
    lists the keys by their ranks, such as "2,0,1". Objects are numbered as they come in the canonical form."""

    order: dict[str, dict[str, list[int]]] = field(default_factory=dict)
    zones: Zones = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.order or self.zones)

    @classmethod
    def of(cls, input: dict[str, Any], found: Zones) -> "Layout":
        order: dict[str, dict[str, list[int]]] = {}
        for parameter, value in input.items():
            for number, keys in enumerate(_objects(value)):
                if keys != sorted(keys):
                    rank = {key: str(place) for place, key in enumerate(sorted(keys))}
                    order.setdefault(parameter, {}).setdefault(",".join(map(rank.__getitem__, keys)), []).append(number)
        return cls(order, found)

    @classmethod
    def read(cls, unset: str | None) -> "Layout":
        last = json.loads(unset)[-1] if unset else []
        return cls(**last[2]) if last[:2] == _ENTRY else cls()

    def written_into(self, unset: str) -> str:
        """An `unset` field with this layout in place of any that it had."""
        if not (unset or self):
            return ""
        entries = [entry for entry in json.loads(unset or "[]") if entry[:2] != _ENTRY]
        if self:
            entries.append([*_ENTRY, {name: part for name, part in vars(self).items() if part}])
        return canonical.dumps(entries) if entries else ""

    def ordered(self, input: dict[str, Any]) -> dict[str, Any]:
        """A canonical input with its keys in the order that they were given in."""
        input = dict(input)
        for parameter in self.order.keys() & input.keys():
            orders = {number: ranks for ranks, numbers in self.order[parameter].items() for number in numbers}
            input[parameter] = _reordered(input[parameter], orders, itertools.count())
        return input

    def applied(self, input: dict[str, Any]) -> dict[str, Any]:
        """A canonical input with its order and its zones, for a `Codec` to read."""
        return dict(zones.attach(self.ordered(input), self.zones))


def _objects(value: Any) -> Iterator[list[str]]:
    if isinstance(value, dict):
        yield list(value)
        value = [value[key] for key in sorted(value)]
    if isinstance(value, list):
        for item in value:
            if isinstance(item, dict | list):
                yield from _objects(item)


def _reordered(value: Any, orders: dict[int, str], numbers: Iterator[int]) -> Any:
    if isinstance(value, list):
        return [_reordered(item, orders, numbers) for item in value]
    if not isinstance(value, dict):
        return value
    ranks = orders.get(next(numbers))
    members = [(key, _reordered(value[key], orders, numbers)) for key in sorted(value)]
    if ranks is None or ranks.count(",") + 1 != len(members):  # 0.1 copies a layout to a retry, whatever today's types
        return dict(members)
    return dict(members[int(rank)] for rank in ranks.split(","))
