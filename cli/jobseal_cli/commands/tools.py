"""Showing the catalog."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

import jobseal
from jobseal_cli import api, output
from jobseal_cli.commands.options import AsJson

if TYPE_CHECKING:
    from jobseal import Client
    from jobseal.model.tools import CatalogInfo, ToolInfo


def tools(
    name: Annotated[str | None, typer.Argument(help="Show this tool's parameters.")] = None, as_json: AsJson = False
) -> None:
    """List the tools and any that failed to load, or describe one."""
    client = jobseal.Client()
    if as_json:
        print((describe(client, name) if name else client.tools()).model_dump_json(indent=2))
    elif name:
        _detail(describe(client, name))
    else:
        _list(client.tools())


def describe(client: Client, name: str) -> ToolInfo:
    return api.remote(client).tool(name).run()


def usage(tool: ToolInfo) -> str:
    """A command that submits the tool, with a placeholder for each required parameter."""
    schema = tool.input_schema
    required = [
        f"{name}={_type(schema['properties'][name], schema).split()[0].upper()}" for name in schema.get("required", [])
    ]
    return " ".join(["jobseal submit", tool.name, *required, *["--confirm"] * (tool.effect != "read"), "--wait"])


def _list(catalog: CatalogInfo) -> None:
    rows = [(f"{t.name}@{t.version}", t.kind, t.effect, t.description.partition("\n")[0]) for t in catalog.tools]
    output.table(rows, "TOOL", "KIND", "EFFECT", "", whole=3)
    for error in catalog.load_errors:
        output.say(f"Failed to load {error.tool or error.source}: {error.cause}", "yellow")


def _detail(tool: ToolInfo) -> None:
    schema = tool.input_schema
    traits = [tool.effect, *["repeatable"] * tool.repeatable, *["has a dry run"] * tool.dry_run]
    guards = [f"requires the mode {tool.requires}"] * (tool.requires != "read_only")
    guards += ["always needs approval"] * bool(tool.approval) + ["held until released"] * tool.hold
    rows = [
        ("tool", f"{tool.name}@{tool.version}"),
        ("about", tool.description),
        ("effect", ", ".join(traits)),
        ("narrows", f"{tool.alias_of} with {json.dumps(tool.fixed)}" if tool.alias_of else ""),
        ("guards", ", ".join(guards)),
        ("bounds", f"{output.duration(tool.timeout)}, {tool.retries} retries, queue {tool.queue}"),
        ("returns", _type(tool.result_schema, tool.result_schema)),
        ("errors", ", ".join(error.code for error in tool.errors)),
        ("usage", usage(tool)),
    ]
    output.table(row for row in rows if row[1])
    if schema.get("properties"):
        output.out.print()
        output.table(_fields(schema, schema), "PARAMETER", "TYPE", "DEFAULT", "")


def _fields(schema: dict[str, Any], root: dict[str, Any], depth: int = 0) -> Iterator[tuple[str, str, str, str]]:
    """A model's fields follow it, indented."""
    for name, field in schema.get("properties", {}).items():
        default = json.dumps(field["default"]) if "default" in field else ""
        default = "(required)" if name in schema.get("required", []) else default
        yield "  " * depth + name, _type(field, root), default, field.get("description", "")
        for form in (field, field.get("items", {}), *field.get("anyOf", [])):
            inner = root.get("$defs", {}).get(form.get("$ref", "").rpartition("/")[2], {})
            if depth < 2 and "format" not in inner:
                yield from _fields(inner, root, depth + 1)


def _type(schema: dict[str, Any], root: dict[str, Any]) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        inner = root["$defs"][name]
        return _type(inner, root) if "enum" in inner or "format" in inner else f"JSON ({name})"
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(_type(choice, root) for choice in choices)
    if "enum" in schema:
        return " | ".join(map(str, schema["enum"]))
    if schema.get("type") == "array":
        return f"list of {_type(schema.get('items', {}), root)}"
    kind = str(schema.get("format") or schema.get("type", "anything"))
    return {"artifact": "file", "image": "image file", "string": "text"}.get(kind, kind)
