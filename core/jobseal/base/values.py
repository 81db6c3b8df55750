"""Turning values that have no declared type, and those of numpy and pandas, into what JSON can hold.

Neither library is imported here. A value can be one of theirs only if the user's code has imported it.
"""

import copy
import dataclasses
import operator
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from typing import Any

from pydantic import BaseModel
from pydantic_core import SchemaSerializer, core_schema

from jobseal.base import limits

_ATOMS = frozenset({str, int, float, bool, bytes, type(None)})
_ANY = SchemaSerializer(core_schema.any_schema(), {"ser_json_bytes": "base64", "ser_json_inf_nan": "constants"})


def jsonable(value: Any) -> Any:
    """Raises ValueError for what JSON cannot hold."""
    value = settled(value)
    converted = native(value)
    check_keys(converted)
    try:
        return dump(converted)
    except ValueError:
        if converted is value:
            raise
        return dump(value)  # a model may have a serializer of its own, which expects the array


def dump(value: Any, fallback: Callable[[Any], Any] | None = None) -> Any:
    return _ANY.to_python(value, mode="json", by_alias=False, warnings=False, fallback=fallback)


def settled(value: Any) -> Any:
    """The value with its iterators read out, so that it can be written more than once."""
    return replaced(value, _read_out)


def native(value: Any) -> Any:
    """The value with Python's own types in place of those of numpy and pandas."""
    return replaced(value, _from_library) if "numpy" in sys.modules else value


def are_atoms(parts: Iterable[Any]) -> bool:
    """Whether each is plain text, bytes, a number, a truth value or None."""
    return _ATOMS.issuperset(map(type, parts))


def replaced(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to each part of a value that is not JSON already. Only the parts that change are copied."""
    return value if type(value) in _ATOMS or _is_json(value) else _Replacing(change).whole(value)


def _is_json(value: Any) -> bool:
    """Whether the value is plain JSON already.

    Most large values are, and checking level by level is much faster than a recursive walk.
    """
    level = [value]
    for _ in range(limits.JSON_DEPTH):
        kinds = set(map(type, level)) - _ATOMS
        if not kinds or not kinds <= {dict, list}:
            return not kinds
        # By id, or a list that holds itself twice would double with each level.
        dicts, lists = ({id(part): part for part in level if type(part) is kind}.values() for kind in (dict, list))
        if not set(map(type, chain.from_iterable(dicts))) <= {str}:
            return False
        level = [*chain.from_iterable(map(operator.methodcaller("values"), dicts)), *chain.from_iterable(lists)]
    return False


class _Replacing:
    def __init__(self, change: Callable[[Any], Any]) -> None:
        self._change = change
        self._seen: dict[int, tuple[Any, Any]] = {}  # holds each part too, so that its id is not reused

    def whole(self, value: Any) -> Any:
        if id(value) not in self._seen:
            self._seen[id(value)] = value, value  # an ORM's objects, for one, refer back to each other
            changed = self._change(value)
            self._seen[id(value)] = value, self._inside(value) if changed is value else changed
        return self._seen[id(value)][1]

    def _inside(self, value: Any) -> Any:
        if isinstance(value, dict):
            keys, items = self._each(value), self._each(value.values())
            return dict(zip(keys or value, items or value.values(), strict=True)) if keys or items else value
        for kind in (list, tuple, set, frozenset, deque):
            if isinstance(value, kind):
                return kind(items) if (items := self._each(value)) else value
        if isinstance(value, BaseModel):
            fields = self._fields(value, type(value).model_fields) | (value.model_extra or {})
            return value.model_copy(update=changes) if (changes := self._changes(fields)) else value
        is_dataclass = dataclasses.is_dataclass(value) and not isinstance(value, type)
        if is_dataclass and (changes := self._changes(self._fields(value, value.__dataclass_fields__))):
            value = copy.copy(value)
            for name, item in changes.items():
                object.__setattr__(value, name, item)
        return value

    def _each(self, items: Collection[Any]) -> list[Any] | None:
        """None if no item changes."""
        if are_atoms(items):
            return None
        again = [item if type(item) in _ATOMS else self.whole(item) for item in items]
        return again if any(map(operator.is_not, again, items)) else None

    def _changes(self, fields: dict[str, Any]) -> dict[str, Any]:
        again = zip(fields, self._each(fields.values()) or (), strict=False)
        return {name: item for name, item in again if item is not fields[name]}

    @staticmethod
    def _fields(value: Any, names: Iterable[str]) -> dict[str, Any]:
        """The fields that the object has loaded. Asking an ORM's object for any other would run a query."""
        if hasattr(value, "__dict__"):
            return {name: vars(value)[name] for name in names if name in vars(value)}
        return {name: getattr(value, name) for name in names if hasattr(value, name)}


def _read_out(value: Any) -> Any:
    return settled(list(value)) if isinstance(value, Iterator) else value


def check_keys(value: Any) -> None:
    """JSON writes the keys `1` and `"1"` alike, and one of the two entries would be lost without a word."""

    def check(part: Any) -> Any:
        mixed = isinstance(part, dict) and len(set(map(type, part))) > 1
        if mixed and len(dump(dict.fromkeys(part), str)) < len(part):
            raise ValueError("Two keys of one dict would be the same key in JSON")
        return part

    replaced(value, check)


def _from_library(value: Any) -> Any:
    numpy, pandas = sys.modules["numpy"], sys.modules.get("pandas")
    if isinstance(value, numpy.ndarray | numpy.generic):
        return _from_numpy(numpy, value)
    return _from_pandas(pandas, value) if pandas else value


def _from_numpy(numpy: Any, value: Any) -> Any:
    if value is numpy.ma.masked:
        return None
    # `tolist` would give a bare integer for a time in nanoseconds, and drop the names of a record's fields.
    if value.ndim and (value.dtype.kind in "mM" or value.dtype.names):
        return [_from_numpy(numpy, item) for item in numpy.asanyarray(value)]
    if value.dtype.names:
        return {name: native(value[name]) for name in value.dtype.names}
    if value.dtype.kind in "mM" and isinstance(value.tolist(), int):
        coarse = value.astype(f"{value.dtype.kind}8[us]")
        is_exact = numpy.datetime_data(value.dtype)[0] in ("ns", "ps", "fs", "as") and coarse == value
        return coarse.tolist() if is_exact else str(value)
    if value.dtype.char in "gG":  # Python has no number as wide as a long double
        return value.astype(float if value.dtype.kind == "f" else complex).tolist()
    return native(value.tolist()) if value.dtype.kind == "O" else value.tolist()


def _from_pandas(pandas: Any, value: Any) -> Any:
    if value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, pandas.Timestamp):
        return value.isoformat() if value.nanosecond else value.to_pydatetime()
    if isinstance(value, pandas.Timedelta):
        return value.isoformat() if value.nanoseconds else value.to_pytimedelta()
    if isinstance(value, pandas.Period | pandas.Interval):
        return str(value)
    if isinstance(value, pandas.DataFrame):
        return _rows(pandas, value)
    if isinstance(value, pandas.Series) and _has_labels(pandas, value):
        if value.index.is_unique and value.index.nlevels == 1:
            return dict(zip(_cells(pandas, value.index), _cells(pandas, value), strict=True))
        return _rows(pandas, value.to_frame("value" if value.name in (None, *value.index.names) else value.name))
    if isinstance(value, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        return _cells(pandas, value)
    return value


def _has_labels(pandas: Any, table: Any) -> bool:
    return table.index.name is not None or not table.index.equals(pandas.RangeIndex(len(table)))


def _rows(pandas: Any, frame: Any) -> list[dict[Any, Any]]:
    if _has_labels(pandas, frame):
        # An index that was made from a column which is still there says nothing more.
        name = frame.index.name
        repeats = name is not None and name in frame.columns and frame.index.equals(pandas.Index(frame[name]))
        frame = frame.reset_index(drop=repeats)
    if not frame.columns.is_unique:
        raise ValueError("Two columns of a DataFrame have the same name")
    names = [
        ",".join(str(part) for part in name if part != "") if isinstance(name, tuple) else name
        for name in _cells(pandas, frame.columns)
    ]
    columns = [_cells(pandas, column) for _, column in frame.items()]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _cells(pandas: Any, column: Any) -> list[Any]:
    """In pandas, NaN marks a missing value, in columns of text too."""
    return [None if pandas.isna(cell) is True else native(cell) for cell in column.tolist()]
