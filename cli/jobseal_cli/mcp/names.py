"""A name for each version of each tool that every MCP client accepts."""

import hashlib
import re
from collections.abc import Collection, Iterable

from jobseal.catalog.registry import version_order
from jobseal.model.tools import ToolInfo

CHARS = 48  # models take 64, and clients put the server's name in front


def assign(tools: Iterable[ToolInfo], reserved: Collection[str]) -> dict[str, ToolInfo]:
    """The highest version has the tool's own name, and the others `NAME_vVERSION`."""
    ordered = sorted(tools, key=lambda tool: (tool.name, version_order(tool.version)))
    highest = {tool.name: tool for tool in ordered}
    wishes = [
        (_plain(tool.name if highest[tool.name] is tool else f"{tool.name}_v{tool.version}"), tool) for tool in ordered
    ]
    named: dict[str, ToolInfo] = {}
    # Names that need no change go first, so that no tool answers to another's real name.
    for name, tool in sorted(wishes, key=lambda wish: wish[0] != wish[1].name):
        while name in named or name in reserved or len(name) > CHARS:
            mark = hashlib.sha256(f"{name} {tool.name}".encode()).hexdigest()[:6]
            name = f"{name[: CHARS - 7]}_{mark}"
        named[name] = tool
    return dict(sorted(named.items()))


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)
