"""Compares a restored value with the original. Both the types and the values must be the same."""

import dataclasses
from collections import OrderedDict, deque
from collections.abc import Iterable
from datetime import datetime, time
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel

from jobseal.base import zones
from jobseal.model.artifact import Artifact

Difference = tuple[str, str]  # where, and what happens there

_SCALARS = {str, int, bool, float, bytes, type(None)}


def difference(given: Any, restored: Any, ordered: bool) -> Difference | None:
    """The first difference, or None. With `ordered`, key order counts in every dict, not only in an `OrderedDict`."""
    kind = type(given)
    if kind is not type(restored):
        # A nested model keeps a default such as `scale: float = 1` as it was written.
        if kind is int and type(restored) is float and given == restored:
            return None
        return "", f"It is a `{kind.__name__}` and would come back as a `{type(restored).__name__}`"
    if kind in _SCALARS:
        return _unless(given == restored)
    if isinstance(given, BaseModel):
        fields = kind.__pydantic_fields__
        parts = ((name, getattr(given, name, None), getattr(restored, name, None)) for name in fields)
        private = given.__pydantic_private__ == restored.__pydantic_private__ or isinstance(given, Artifact)
        return (
            _first(parts, ordered) or difference(given.model_extra, restored.model_extra, ordered) or _unless(private)
        )
    if isinstance(given, dict):
        if _members(given, restored, ordered):
            return "", "Its keys would come back as other values or types"
        if (ordered or isinstance(given, OrderedDict)) and list(map(_key, given)) != list(map(_key, restored)):
            return "", "Its keys would come back in another order"
        twins = {_key(key): value for key, value in restored.items()}
        return _first(((key, value, twins[_key(key)]) for key, value in given.items()), ordered)
    if isinstance(given, list | tuple | deque):
        parts = zip(range(len(given)), given, restored, strict=False)  # type: ignore[assignment]
        return _unless(len(given) == len(restored)) or _first(parts, ordered)
    if isinstance(given, set | frozenset):
        return _members(given, restored, ordered)
    if dataclasses.is_dataclass(given):
        names = (field.name for field in dataclasses.fields(given))
        return _first(((name, getattr(given, name), getattr(restored, name)) for name in names), ordered)
    if isinstance(given, datetime | time):
        if (zone := zones.name_of(given)) != zones.name_of(restored) and zone:
            return "", f"It would come back without its time zone, {zone}"
        return _unless(_key(given) == _key(restored))
    if isinstance(given, PurePath):
        return _unless(str(given) == str(restored))
    return _unless(given == restored)


def _key(value: Any) -> Any:
    """Python calls an ambiguous wall time unequal to every time in another zone, so times compare by their text."""
    return (type(value), value.isoformat()) if isinstance(value, datetime | time) else value


def _unless(same: bool) -> Difference | None:
    return None if same else ("", "It would come back as a different value")


def _first(parts: Iterable[tuple[Any, Any, Any]], ordered: bool) -> Difference | None:
    for name, given, restored in parts:
        if found := difference(given, restored, ordered):
            return f"{name}.{found[0]}".rstrip("."), found[1]
    return None


def _members(given: Any, restored: Any, ordered: bool) -> Difference | None:
    twins = {_key(member): member for member in restored}
    if len(given) != len(restored) or any(_key(member) not in twins for member in given):
        return _unless(False)
    return next(filter(None, (difference(member, twins[_key(member)], ordered) for member in given)), None)
