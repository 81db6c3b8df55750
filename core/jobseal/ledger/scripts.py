"""Assembles the Lua scripts, and binds their arguments by name.

A script's header declares what it needs:

    --- in: id token delay:number    its arguments, as `A.id`; an absent one is nil
    --- use: job ready               files from `lua/include/`
    --- flags: no-writes             Redis's script flags; the default is allow-oom

With allow-oom, work that was admitted can finish in a Redis that is full.
"""

import hashlib
import re
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar

from jobseal import limits
from jobseal.ledger.keys import Keys

FORMAT = 1

T = TypeVar("T")

_CONSTANTS = {
    "FORMAT": FORMAT,
    "LATENCY_BUCKETS": f"{{{', '.join(map(str, limits.LATENCY_BUCKETS))}}}",
    **{name: value for name, value in vars(limits).items() if type(value) is int},
}


@dataclass(frozen=True, slots=True)
class Call:
    """One run of a script. `durable` tells from the reply whether it must reach disk before the caller goes on."""

    script: str
    arguments: Mapping[str, Any]
    durable: Callable[[Any], bool] | None = None


Flow = Generator[Call, Any, T]
"""An operation: it yields calls, is sent their replies, and does no I/O itself."""


def call(script: str, /, **arguments: Any) -> Call:
    return Call(script, arguments)


def durable_call(script: str, /, **arguments: Any) -> Call:
    return Call(script, arguments, durable=lambda reply: True)


@dataclass(frozen=True)
class Script:
    source: str
    sha: str
    parameters: tuple[str, ...]

    def bind(self, arguments: Mapping[str, Any]) -> list[Any]:
        if unknown := arguments.keys() - self.parameters:
            raise TypeError(f"The script takes no {sorted(unknown)}")
        values = map(arguments.get, self.parameters)
        return ["" if value is None or value is False else 1 if value is True else value for value in values]


@cache
def load(app: str, name: str) -> Script:
    main = _read(f"{name}.lua")
    body = "\n".join([*_includes(main, {}).values(), main])
    declared = [parameter.partition(":") for parameter in _header(main, "in")]
    keys, words = Keys(app), set(re.findall(r"\b[A-Z_]+\b", body))
    lines = [
        f"#!lua flags={','.join(_header(main, 'flags') or ['allow-oom']).replace('none', '')}",
        "local function given(value) if value ~= '' then return value end end",
        _table("A", {p: f"{'tonumber' if kind else 'given'}(ARGV[{i}])" for i, (p, _, kind) in enumerate(declared, 1)}),
        _table("K", {key: keys.lua(key) for key in sorted(set(re.findall(r"\bK\.(\w+)", body)))}),
        *(f"local {constant} = {value}" for constant, value in _CONSTANTS.items() if constant in words),
        body,
    ]
    source = "\n".join(lines)
    sha = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
    return Script(source, sha, tuple(parameter for parameter, _, _ in declared))


def _includes(text: str, found: dict[str, str]) -> dict[str, str]:
    for name in _header(text, "use"):
        if name not in found:
            included = _read(f"include/{name}.lua")
            _includes(included, found)
            found[name] = included
    return found


def _header(text: str, field: str) -> list[str]:
    return " ".join(re.findall(rf"^--- {field}:(.*)$", text, re.MULTILINE)).split()


def _table(name: str, fields: dict[str, str]) -> str:
    return f"local {name} = {{{', '.join(f'[{key!r}] = {value}' for key, value in fields.items())}}}"


def _read(path: str) -> str:
    return files("jobseal.ledger").joinpath("lua", path).read_text(encoding="utf-8")
