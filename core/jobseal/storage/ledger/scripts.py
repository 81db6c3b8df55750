"""Loading the Lua scripts, and binding their arguments by name."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from jobseal.base import limits
from jobseal.model.kinds import STATES
from jobseal.storage.ledger import assembling
from jobseal.storage.ledger.keys import Keys

FORMAT = 2  # see `lua/modules/ledger_format.lua`

_CONSTANTS = {
    "FORMAT": FORMAT,
    "LATENCY_BUCKETS": f"{{{', '.join(map(str, limits.LATENCY_BUCKETS))}}}",
    "STATES": f"{{{', '.join(map(repr, STATES))}}}",
    **{name: value for name, value in vars(limits).items() if type(value) is int},
}


@dataclass(frozen=True)
class Script:
    source: str
    sha: str
    parameters: frozenset[str]

    def bind(self, arguments: Mapping[str, Any]) -> list[Any]:
        """Names and values in turn. An argument that is None, False or empty is left out."""
        if not arguments.keys() <= self.parameters:
            raise TypeError(f"The script takes no {sorted(arguments.keys() - self.parameters)}")
        bound: list[Any] = []
        for name, value in arguments.items():
            if value is not None and value is not False and value != "":
                bound += (name, 1 if value is True else value)
        return bound


@cache
def load(app: str, name: str, allow_oom: bool = False) -> Script:
    source, parameters = assembling.assemble(name, Keys(app), _CONSTANTS)
    if allow_oom:
        source = source.replace("flags=\n", "flags=allow-oom\n", 1)
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest(), parameters)
