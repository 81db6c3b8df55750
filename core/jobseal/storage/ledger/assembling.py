"""Links a script in `lua/` with the modules in `lua/modules/` that it requires, into the one text that Redis runs.

A script's header declares its interface:

    --- in: id token delay:number    its arguments, as `A.id`; an absent one is nil
    --- flags: no-writes             Redis's script flags; the default is allow-oom

With allow-oom, work that was admitted can finish in a Redis that is full.

`lua_modules.py` says how a module is written. Only those of its parts that the script can reach are linked.
Keys, written `K.NAME`, and constants, written in capitals, become literals.
"""

import json
import re
from collections.abc import Mapping, Sequence

from jobseal.model import transitions
from jobseal.storage.ledger import lua_modules
from jobseal.storage.ledger.keys import TEMPLATES, Keys
from jobseal.storage.ledger.lua_modules import Part


def assemble(name: str, keys: Keys, constants: Mapping[str, object]) -> tuple[str, frozenset[str]]:
    """Returns the script's source, and the names of its parameters. Each of `constants` is a Lua expression."""
    main = lua_modules.read(f"{name}.lua")
    declared = [parameter.partition(":") for parameter in _header(main, "in")]
    code, parts = _linked(lua_modules.script(f"{name}.lua"))
    lines = [lua_modules.script("modules/prelude.lua")]
    lines += (f"A.{parameter} = tonumber(A.{parameter})" for parameter, _, kind in declared if kind)
    lines += ("function _build_part(_part)", _branches(parts, 1), "end", f"-- {name}.lua", code)

    known = {**_TRANSITIONS, **constants}
    text = re.sub(r"\b[A-Z][A-Z_]+\b(?!')", lambda word: str(known.get(word[0], word[0])), "\n".join(lines))
    text = re.sub(r"\bK\.(\w+)(\(?)", lambda use: _key(keys, use[1], called=bool(use[2])), text)
    flags = ",".join(_header(main, "flags") or ["allow-oom"]).replace("none", "")
    return f"#!lua flags={flags}\n{text}", frozenset(parameter for parameter, _, _ in declared)


def _linked(code: str) -> tuple[str, list[Part]]:
    """The code, and the parts that it can reach in the order of their numbers, with each use of one filled in."""
    numbers: dict[str, int] = {}
    reached: list[Part] = []

    def fill(use: re.Match[str]) -> str:
        part, place = lua_modules.module(use[1])[use[2]]
        if part.label not in numbers:
            reached.append(part)
            numbers[part.label] = len(reached)
        return f"_parts[{numbers[part.label]}]{place}"

    code = lua_modules.USE.sub(fill, code)
    return code, [Part(part.label, lua_modules.USE.sub(fill, part.code)) for part in reached]  # which grows meanwhile


def _branches(parts: Sequence[Part], first: int) -> str:
    """A binary search, because a table of builders would cost a closure for each part, used or not."""
    if len(parts) <= 1:
        return "".join(f"-- {part.label}\nreturn {part.code}" for part in parts)
    half = len(parts) // 2
    lower, upper = _branches(parts[:half], first), _branches(parts[half:], first + half)
    return f"if _part < {first + half} then\n{lower}\nend\n{upper}"


def _key(keys: Keys, name: str, *, called: bool) -> str:
    stem, *rest = map(json.dumps, (keys.prefix + TEMPLATES[name]).split("{}"))
    if not rest:
        return stem
    if called and rest == ['""']:
        return f"key_of({stem}, "
    parts = "abcd"[: len(rest)]
    tail = "".join(f" .. {part} .. {text}" for part, text in zip(parts, rest, strict=True))
    return f"(function({', '.join(parts)}) return {stem}{tail} end){'(' * called}"


def _header(text: str, field: str) -> list[str]:
    return " ".join(re.findall(rf"^--- {field}:(.*)$", text, re.MULTILINE)).split()


def _table(entries: Mapping[str, object]) -> str:
    """The brackets let a script index the literal."""
    return f"({{{', '.join(f'[{json.dumps(key)}] = {json.dumps(value)}' for key, value in entries.items())}}})"


_TRANSITIONS = {
    **{
        f"{sort.upper()}_ACTIONS": _table({kind: getattr(row, sort) for kind, row in transitions.ACTIONS.items()})
        for sort in transitions.Actions._fields
    },
    "FIRST_PHASE": json.dumps(transitions.FIRST_PHASE),
    "NEXT_PHASE": _table(transitions.NEXT_PHASE),
    "EFFECTS_OF_PROGRESS": _table(transitions.EFFECTS_OF_PROGRESS),
    "INTERRUPTING_OUTCOMES": _table(dict.fromkeys(transitions.INTERRUPTING_OUTCOMES, True)),
    "EFFECTS_IF_INTERRUPTED": _table(transitions.EFFECTS_IF_INTERRUPTED),
    "CERTAINTY": _table(transitions.CERTAINTY),
}
