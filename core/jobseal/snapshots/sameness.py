"""Whether a restored value is the one that was given: the same types as well as equal values."""

import dataclasses
from collections import OrderedDict, deque
from collections.abc import Iterable
from datetime import datetime, time
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel

from jobseal.artifacts.artifact import Artifact

Difference = tuple[str, str]  # where, and what happens there

_SCALARS = {str, int, bool, float, bytes, type(None)}


def difference(given: Any, restored: Any) -> Difference | None:
    kind = type(given)
    if kind is not type(restored):
        # A nested model keeps a default such as `scale: float = 1` as it was written.
        if kind is int and type(restored) is float and given == restored:
            return None
        return "", f"It is a `{kind.__name__}` and would come back as a `{type(restored).__name__}`"
    if kind in _SCALARS:
        return _unless(given == restored)
    if isinstance(given, BaseModel):
        names = kind.model_fields
        fields = _first((name, getattr(given, name, None), getattr(restored, name, None)) for name in names)
        private = isinstance(given, Artifact) or given.__pydantic_private__ == restored.__pydantic_private__
        return fields or difference(given.model_extra, restored.model_extra) or _unless(private)
    if isinstance(given, dict):
        if isinstance(given, OrderedDict) and list(given) != list(restored):
            return "", "Its keys would come back in another order"
        if _members(given, restored):
            return "", "Its keys would come back as other values or types"
        return _first((key, value, restored[key]) for key, value in given.items())
    if isinstance(given, list | tuple | deque):
        return _unless(len(given) == len(restored)) or _first(zip(range(len(given)), given, restored, strict=True))
    if isinstance(given, set | frozenset):
        return _members(given, restored)
    if dataclasses.is_dataclass(given):
        return _first((f.name, getattr(given, f.name), getattr(restored, f.name)) for f in dataclasses.fields(given))
    if isinstance(given, datetime | time):
        # Python calls an ambiguous wall time unequal to every time in another zone, so compare the text.
        return _unless(given.isoformat() == restored.isoformat())
    if isinstance(given, PurePath):
        return _unless(str(given) == str(restored))
    return _unless(given == restored)


def _unless(same: bool) -> Difference | None:
    return None if same else ("", "It would come back as a different value")


def _first(parts: Iterable[tuple[Any, Any, Any]]) -> Difference | None:
    for name, given, restored in parts:
        if found := difference(given, restored):
            return f"{name}.{found[0]}".rstrip("."), found[1]
    return None


def _members(given: Any, restored: Any) -> Difference | None:
    twins = {member: member for member in restored}
    if len(given) != len(twins) or any(member not in twins for member in given):
        return _unless(False)
    return next(filter(None, (difference(member, twins[member]) for member in given)), None)
