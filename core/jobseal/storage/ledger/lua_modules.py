"""Reads a Lua module as a list of *parts*, which are its top-level declarations.

Redis keeps nothing of a script between calls, so each call pays again for every function and table that it builds. A
script therefore builds a part only when the call first uses it. For that, each name of a part becomes `_parts[NUMBER]`.

A module may hold only these statements at its top level, each beginning at the start of a line:

    local records = require('records')     then used only as `records.member`
    local function name(...) ... end
    local NAME = ...                       a constant
    local first, second = ...              variables, which last for one call
    name = function(...) ... end           after `local name`, for functions that call each other
    return {member = name, ...}            where a function of one line may stand for a name
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

_REQUIRE = re.compile(r"^local (\w+) = require\('(\w+)'\)$", re.MULTILINE)
_TEXT = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\[\[[\s\S]*?\]\]"""
_COMMENT = re.compile(rf"({_TEXT})|--.*")
_STATEMENT = re.compile(r"^(?=\w)(?!end\b)", re.MULTILINE)
_FUNCTION = re.compile(r"(?:local function (\w+)|(\w+) = function)(\(.*)", re.DOTALL)
_LOCALS = re.compile(r"local (\w+(?:, \w+)*)(?: =(.*))?", re.DOTALL)
_EXPORT = re.compile(r"(\w+) = (function\(.*? end(?=,\n)|\w+)")
# Text, a key in a table's constructor, or a name that is not itself a member, with its member if it has one.
_TOKEN = re.compile(
    rf"{_TEXT}|(?P<key>(?<=[{{,])\s*\w+(?= = ))|(?P<bracket>[(){{}}])"
    r"|(?<![\w:])(?<![^.]\.)(?P<name>[A-Za-z_]\w*)(?P<member>\.\w+)?"
)

USE = re.compile(r"@(\w+)([.:]\w+)@")
"""How a use is marked in the code: @module.member@ for an export, and @module:name@ for a module's own name."""


@dataclass(frozen=True)
class Part:
    label: str
    code: str  # an expression


def read(path: str) -> str:
    return files("jobseal.storage.ledger").joinpath("lua", path).read_text(encoding="utf-8")


def script(path: str) -> str:
    """A script's code, with its uses of modules marked."""
    code, required = _code(path)
    return _bound(code, required, {})


@cache
def module(name: str) -> dict[str, tuple[Part, str]]:
    """Maps each `.member` and `:name` to its part, and to what follows `_parts[NUMBER]` to reach it."""
    code, required = _code(f"modules/{name}.lua")
    *statements, last = filter(None, map(str.strip, _STATEMENT.split(code)))
    names: dict[str, tuple[Part, str]] = {}
    own: dict[str, str] = {}  # grows, since a name is not in scope above its declaration
    for statement in statements:
        if function := _FUNCTION.fullmatch(statement):
            declared, value, places = [function[1] or function[2]], f"function{function[3]}", [""]
        elif (local := _LOCALS.fullmatch(statement)) and local[1].isupper() and "," not in local[1]:
            declared, value, places = [local[1]], local[2], [""]
        elif local:
            declared, value = local[1].split(", "), f"{{{local[2] or ''}}}"
            places = [f"[{place}]" for place in range(1, len(declared) + 1)]
        else:
            raise SyntaxError(f"modules/{name}.lua may only declare things at its top level: {statement[:60]}")
        own |= {each: f"@{name}:{each}@" for each in declared}
        part = Part(f"{name}.{declared[0]}", _bound(value, required, own))
        names |= {f":{each}": (part, place) for each, place in zip(declared, places, strict=True)}
    for member, value in _EXPORT.findall(last):
        names[f".{member}"] = names.get(f":{value}") or (Part(f"{name}.{member}", _bound(value, required, own)), "")
    return names


def _code(path: str) -> tuple[str, dict[str, str]]:
    """Comments are dropped, since Redis keeps the text of every script in memory. Also gives the required modules."""
    text = _COMMENT.sub(lambda found: found[1] or "", read(path))
    return _REQUIRE.sub("", text), dict(_REQUIRE.findall(text))


def _bound(code: str, required: Mapping[str, str], own: Mapping[str, str]) -> str:
    brackets = [""]

    def bind(token: re.Match[str]) -> str:
        if bracket := token["bracket"]:
            brackets.append(bracket) if bracket in "({" else brackets.pop()
        elif token["key"] and brackets[-1] != "{":  # the last target of an assignment
            name = token["key"].strip()
            return token[0].replace(name, own.get(name, name))
        elif token["name"] in required and token["member"]:
            return f"@{required[token['name']]}{token['member']}@"
        elif token["name"] in own:
            return own[token["name"]] + (token["member"] or "")
        return token[0]

    return _TOKEN.sub(bind, code)
