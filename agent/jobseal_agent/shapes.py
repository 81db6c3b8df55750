"""A tool's JSON Schema in the narrow form that strict output allows, and the way back from that form.

Strict output wants every field required and every object closed. So null stands for a field that is left out, a file
is named by its id, and whatever has no fixed form travels as JSON in a string. The tool's own validation has the last word.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Schema = dict[str, Any]

_SCALARS = {"string", "integer", "number", "boolean", "null"}
_REMARKS = (
    "format", "contentEncoding", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum",
    "multipleOf", "minLength", "maxLength", "minItems", "maxItems", "default",
)  # fmt: skip
_DEPTH = 4  # of objects within an argument


class Invalid(Exception):
    """What is wrong with the model's output, in words that the model is shown."""


@dataclass(frozen=True)
class Shape:
    schema: Schema
    text: str  # for the prompt, since some servers enforce the schema without showing it
    read: Callable[[Any], Any] = lambda value: value
    nullable: bool = False

    def or_null(self) -> Schema:
        return self.schema if self.nullable else {"anyOf": [self.schema, {"type": "null"}]}


def closed(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def literal(*values: str) -> Schema:
    return {"type": "string", "enum": list(values)}


def fields_of(value: Any, allowed: Sequence[str] | Mapping[str, Any], what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Invalid(f"{what} must be a JSON object")
    if unknown := [name for name in value if name not in allowed]:
        raise Invalid(f"{what} may not have `{unknown[0][:80]}`")
    return value


class Fields:
    """An object's properties. `files` has the references that the model may name, by id."""

    def __init__(self, node: Schema, definitions: Schema, files: Mapping[str, Any], depth: int = 0) -> None:
        self._nodes: dict[str, Schema] = node.get("properties", {})
        self._required = set(node.get("required", ()))
        self._definitions = definitions
        self._files = files
        self._depth = depth
        self.shapes = {name: self._shape(each) for name, each in self._nodes.items()}

    def schema(self, names: Sequence[str] | None = None, *, partial: bool = False) -> Schema:
        """With `partial`, even a required field may be null."""
        shapes = {name: self.shapes[name] for name in (self.shapes if names is None else names)}
        needed = set() if partial else self._required
        return closed(**{name: each.schema if name in needed else each.or_null() for name, each in shapes.items()})

    def read(self, value: Any, what: str, names: Sequence[str] | None = None, *, partial: bool = False) -> Schema:
        given = fields_of(value, self.shapes if names is None else names, what)
        return {
            name: None if item is None else self.shapes[name].read(item)
            for name, item in given.items()
            if item is not None or (self.shapes[name].nullable and not partial)
        }

    def line(self, name: str) -> str:
        node = self._nodes[name]
        remarks = [*["required"] * (name in self._required), *_remarks(node)]
        return f"{name}: {self.shapes[name].text}" + (f" ({'; '.join(remarks)})" if remarks else "")

    def _shape(self, node: Schema) -> Shape:
        node = self._definitions.get(node.get("$ref", "").rpartition("/")[2], node)
        kind, choices = node.get("type"), node.get("enum", [node["const"]] if "const" in node else None)
        if node.get("format") in ("artifact", "image"):
            schema = literal(*self._files) if self._files else {"type": "string"}
            return Shape(schema, f"the id of {'an image' if node['format'] == 'image' else 'a file'}", self._file)
        if choices is not None:
            return Shape(
                {"enum": choices} | ({"type": kind} if kind else {}),
                " | ".join(map(json.dumps, choices)),
                nullable=None in choices,
            )
        if branches := node.get("anyOf") or node.get("oneOf"):
            return self._union([self._shape(each) for each in branches])
        if isinstance(kind, list):
            return self._union([self._shape({"type": each}) for each in kind])
        if kind in _SCALARS:
            return Shape({"type": kind}, kind, nullable=kind == "null")
        if kind == "array" and node.get("items") and "prefixItems" not in node and self._depth < _DEPTH:
            item = Fields({"properties": {"": node["items"]}}, self._definitions, self._files, self._depth + 1).shapes[
                ""
            ]
            return Shape(
                {"type": "array", "items": item.schema},
                f"list of {item.text}",
                lambda value: [item.read(each) for each in value] if isinstance(value, list) else value,
            )
        if node.get("properties") and not node.get("additionalProperties") and self._depth < _DEPTH:
            inner = Fields(node, self._definitions, self._files, self._depth + 1)
            text = f"{{{', '.join(map(inner.line, inner.shapes))}}}"
            return Shape(inner.schema(), text, lambda value: inner.read(value, "An argument"))
        return _as_text(
            json.dumps({name: value for name, value in node.items() if name not in ("title", "description", "default")})
        )

    def _union(self, branches: list[Shape]) -> Shape:
        """Where reading a value would take a guess at its branch, it travels as text."""
        real, text = (
            [each for each in branches if each.schema != {"type": "null"}],
            " | ".join(b.text for b in branches),
        )
        nullable, schema = any(each.nullable for each in branches), {"anyOf": [each.schema for each in branches]}
        if len(real) == 1:
            return Shape(schema, text, lambda value: None if value is None else real[0].read(value), nullable)
        if all(each.read is Shape.read for each in real):
            return Shape(schema, text, nullable=nullable)
        inner = _as_text(text)
        schema = inner.or_null() if nullable else inner.schema
        return Shape(schema, inner.text, lambda value: self._with_files(inner.read(value)), nullable)

    def _file(self, id: Any) -> Any:
        if not isinstance(id, str) or id not in self._files:
            raise Invalid(f"there is no file {json.dumps(id)[:80]}")
        return self._files[id]

    def _with_files(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._with_files(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._with_files(item) for item in value]
        return self._files.get(value, value) if isinstance(value, str) else value


def loads(text: str) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()  # or it could not be stored
    except (ValueError, RecursionError) as error:
        raise Invalid(f"it is not valid JSON ({error})") from None
    return value


def _as_text(form: str) -> Shape:
    text = "a string that holds JSON" + (f" like {form}" if form != "{}" else "")
    return Shape({"type": "string"}, text, lambda value: loads(value) if isinstance(value, str) else value)


def _remarks(node: Schema) -> list[str]:
    own = node | (node.get("anyOf") or [{}])[0]
    limits = [f"{name} {json.dumps(own[name])}" for name in _REMARKS if name in own]
    return [*limits, node["description"]] if "description" in node else limits
