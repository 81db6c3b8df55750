"""The OpenAPI document, in the form that generators of clients need, and with a typed operation for each tool."""

import copy
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from jobseal.catalog.registry import version_order
from jobseal.model.tools import ToolInfo
from jobseal_api import problems

Document = dict[str, Any]
Schema = dict[str, Any]

_COMPONENTS = "#/components/schemas/"
_SUBMIT, _GET = "/v1/tools/{name}/jobs", "/v1/tools/{name}/jobs/{id}"
_BY_NAME = ("properties", "patternProperties", "$defs")
_NESTED = ("items", "prefixItems", "additionalProperties", "propertyNames", "anyOf", "oneOf", "allOf", "contentSchema")


def complete(document: Document) -> None:
    """Add what FastAPI cannot know to the document that it has made."""
    schemas = document["components"]["schemas"]
    schemas["Problem"] = problems.Problem.model_json_schema()
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if path.startswith(("/v1/", "/metrics")):
                operation["security"] = [{"key": []}]
            for content in operation.get("requestBody", {}).get("content", {}).values():
                _describe_defaults(content.get("schema", {}), schemas)


def with_tools(general: Document, tools: Iterable[ToolInfo]) -> Document:
    """The document in which each tool has its own two operations, in place of those that take any tool's name."""
    document = copy.deepcopy(general)
    paths, schemas = document["paths"], document["components"]["schemas"]
    submit, get = paths.pop(_SUBMIT)["post"], paths.pop(_GET)["get"]
    submission = schemas.pop("ToolSubmission")
    for name, tool in sorted(_by_name(tools).items()):
        label = re.sub(r"[^A-Za-z0-9_.-]", "_", name.replace("@", ".v"))
        body = _submission(submission, tool, _add(schemas, f"{label}.Input", tool.input_schema))
        schemas[f"{label}.Submission"] = body
        _describe_defaults(body, schemas)
        job = schemas[f"{label}.Job"] = copy.deepcopy(schemas["JobInfo"]) | {"title": f"{label}.Job"}
        job["properties"]["result"] = {
            "anyOf": [_add(schemas, f"{label}.Result", tool.result_schema), {"type": "null"}],
            "description": "Null until the job succeeds, or if `result_artifact` holds it. A dry run has its own type.",
        }
        job["required"].append("result")

        own_submit, own_get = _operation(submit, label, "submit", "202"), _operation(get, label, "get", "200")
        own_submit["summary"], own_get["summary"] = f"Submit {name}", f"Get a job of {name}"
        own_submit["description"] = tool.description
        own_submit["requestBody"]["content"]["application/json"]["schema"] = _reference(f"{label}.Submission")
        paths[_SUBMIT.replace("{name}", quote(name, "@"))] = {"post": own_submit}
        paths[_GET.replace("{name}", quote(name, "@"))] = {"get": own_get}
    return document


def _by_name(tools: Iterable[ToolInfo]) -> dict[str, ToolInfo]:
    """The highest version goes by the plain name, as it does everywhere."""
    named: dict[str, ToolInfo] = {}
    for tool in sorted(tools, key=lambda tool: version_order(tool.version), reverse=True):
        named[f"{tool.name}@{tool.version}" if tool.name in named else tool.name] = tool
    return named


def _submission(general: Schema, tool: ToolInfo, input: Schema) -> Schema:
    body: Schema = copy.deepcopy(general) | {"title": f"A call of {tool.name}"}
    body["properties"]["input"] = input
    if tool.input_schema.get("required"):
        body["required"] = ["input"]
    return body


def _operation(general: Schema, label: str, verb: str, status: str) -> Schema:
    operation: Schema = copy.deepcopy(general) | {"operationId": f"tool_{label}_{verb}", "tags": ["Tools"]}
    operation["parameters"] = [each for each in operation["parameters"] if each["name"] != "name"]
    operation["responses"][status]["content"]["application/json"]["schema"] = _reference(f"{label}.Job")
    return operation


def _add(schemas: dict[str, Schema], name: str, schema: Schema) -> Schema:
    """Make components of a schema and its definitions. They are prefixed, since two tools may each have an `Order`."""
    schema = copy.deepcopy(schema)

    def moved(reference: str) -> str:
        return reference.replace("#/$defs/", f"{_COMPONENTS}{name}.", 1)

    for node in _nodes(schema):
        if "$ref" in node:
            node["$ref"] = moved(node["$ref"])
        # Generators would rewrite the tag's type from this, and get numbers and nested unions wrong. `oneOf` is enough.
        node.pop("discriminator", None)
    schemas.update({f"{name}.{inner}": each for inner, each in schema.pop("$defs", {}).items()})
    schemas[name] = schema
    return _reference(name)


def _describe_defaults(request: Schema, schemas: dict[str, Schema]) -> None:
    """Generators take a field with a `default` to be always present, which is true only of a response."""
    pending, seen = [request], set()
    while pending:
        for node in _nodes(pending.pop()):
            if (default := node.pop("default", None)) is not None:
                node["description"] = f"{node.get('description', '')} Default: {json.dumps(default)}.".lstrip()
            if (name := node.get("$ref", "").removeprefix(_COMPONENTS)) in schemas and name not in seen:
                seen.add(name)
                pending.append(schemas[name])


def _nodes(schema: Any) -> Iterator[Schema]:
    """A schema and those inside it. A field that is named `default` or `items` is not taken for a keyword."""
    if isinstance(schema, list):
        for each in schema:
            yield from _nodes(each)
    elif isinstance(schema, dict):
        yield schema
        yield from _nodes([each for key in _BY_NAME for each in schema.get(key, {}).values()])
        yield from _nodes([schema.get(key) for key in _NESTED])


def _reference(name: str) -> Schema:
    return {"$ref": f"{_COMPONENTS}{name}"}
