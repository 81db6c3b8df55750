"""Converts between Python values of one type and JSON, in the same way in every process."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, get_origin

from pydantic import BaseModel, EncodedBytes, Secret, SecretBytes, SecretStr, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import SchemaSerializer, SchemaValidator, core_schema

from jobseal.base import canonical, exact_numbers, zones
from jobseal.catalog import zoned
from jobseal.model.artifact import Artifact, Binding
from jobseal.storage.tables import schemas

Node = dict[str, Any]

_CONFIG: core_schema.CoreConfig = {
    "cache_strings": "keys",  # see `base/stored_json.py`
    "val_json_bytes": "base64",
    "ser_json_bytes": "base64",
    "ser_json_inf_nan": "constants",  # pydantic's default turns them into null without a word
}
_NOT_STORED = "A file must be stored first: pass what `upload(...)` gives, or in a tool, `ctx.save(...)`"
_WITH_LAYOUT = {"dict", "ordered-dict", "counter", "any", "datetime", "time", "function-plain", "json"}
_NOT_SCHEMAS = {"metadata", "default", "config", "expected", "members", "serialization"}


class Codec:
    """pydantic, with three changes that reach into nested models: bytes are base64, sets are sorted, and
    a `closed` codec refuses unknown fields unless a model allows them.

    JSON is written by field name. Aliases are accepted on the way in.
    """

    def __init__(self, hint: Any, *, closed: bool = False) -> None:
        self._build(_rewrite(TypeAdapter(hint).core_schema, closed))

    def _build(self, schema: Any) -> None:
        self._schema = schema
        # Without `_use_prebuilt=False`, nested models would keep the validators of their own classes.
        self._validator = SchemaValidator(schema, _CONFIG, _use_prebuilt=False)
        self._serializer = SchemaSerializer(schema, _CONFIG, _use_prebuilt=False)

    def validate(self, value: Any, binding: Binding | None = None) -> Any:
        return self._validator.validate_python(value, context=binding, by_alias=True, by_name=True)

    def read(self, text: str, binding: Binding | None = None) -> Any:
        """Validate JSON that a caller wrote. A time may be followed by its zone."""
        if self._has_times and zoned.appears_in(text):
            return self._with_zones(text, binding, by_alias=True)
        return self._validator.validate_json(zoned.untagged(text), context=binding, by_alias=True, by_name=True)

    def with_exact_decimals(self, value: Any) -> Any:
        """Parsed JSON in which the numbers for its Decimals and integers have all the digits that the caller wrote."""
        if self._has_decimals or exact_numbers.marked(value) is not value:
            for schema in self._callers_schemas:
                value = schemas.with_exact_decimals(value, schema)
        return value

    def restore(self, text: str, binding: Binding | None = None, *, with_zones: bool = False) -> Any:
        """Validate JSON that `dump` wrote. `with_zones` says that `zones.attach` has added to it."""
        if with_zones:
            return self._with_zones(text, binding, by_alias=False)
        return self._validator.validate_json(text, context=binding, by_alias=False, by_name=True)

    def dump(self, value: Any, *, exclude_unset: bool = False, only: str | None = None) -> Any:
        return self._serializer.to_python(
            value,
            mode="json",
            by_alias=False,
            round_trip=True,
            exclude_unset=exclude_unset,
            include={only} if only else None,
            warnings=False,
        )

    def zones_in(self, value: Any, data: Any) -> zones.Zones:
        """The zones of a value's times, by their places in `data`, which is its dump."""
        return zones.find(value, data, self.dump)

    def json_schema(self, *, by_alias: bool = False) -> JsonSchemaValue:
        return _Schemas(by_alias=by_alias).generate(self._schema)

    def has_files(self) -> bool:
        return any(node["type"] == "model" and issubclass(node["cls"], Artifact) for node in _walk(self._schema))

    def may_have_layout(self) -> bool:
        """Whether a value can hold a dict or a time, of which canonical JSON does not keep everything."""
        return any(
            node["type"] in _WITH_LAYOUT or node.get("config", {}).get("extra_fields_behavior") == "allow"
            for node in _walk(self._schema)
        )

    def hidden_fields(self) -> Iterator[str]:
        """The fields that JSON would lose: secret or excluded ones, at any depth."""
        for node in _walk(self._schema):
            fields = node["fields"] if node["type"] in ("model-fields", "typed-dict", "dataclass-args") else {}
            named = fields.items() if isinstance(fields, dict) else ((f["name"], f) for f in fields)
            for name, field in named:
                if field.get("serialization_exclude") or field.get("serialization_exclude_if"):
                    yield f"`{name}` is excluded from serialization"
                elif any(_is_secret(inner) for inner in _walk(field, stop_at="fields")):
                    yield f"`{name}` is a secret"

    @cached_property
    def without_made_defaults(self) -> "Codec":
        """The same, but a field is required if its default could differ from one call to the next."""
        other = object.__new__(Codec)
        other._build(_without_made_defaults(self._schema))
        return other

    @cached_property
    def other_readings(self) -> list["Codec"]:
        """The same, but the Nth tries the Nth member of each union first."""
        most = max((len(node["choices"]) for node in _walk(self._schema) if node["type"] == "union"), default=0)
        others = [object.__new__(Codec) for _ in range(most)]
        for index, other in enumerate(others):
            other._build(_preferring(self._schema, index))
        return others

    @cached_property
    def _has_decimals(self) -> bool:
        return any(node["type"] == "decimal" for node in _walk(self._schema))

    @cached_property
    def _callers_schemas(self) -> list[JsonSchemaValue]:
        """A caller may name a field by its name or by its alias."""
        if not any(node["type"] in ("decimal", "int") for node in _walk(self._schema)):
            return []
        return [self.json_schema(), self.json_schema(by_alias=True)]

    @cached_property
    def _has_times(self) -> bool:
        return any(node["type"] in ("datetime", "time") for node in _walk(self._schema))

    @cached_property
    def _zoned_validator(self) -> SchemaValidator:
        return SchemaValidator(_reading_zones(self._schema), _CONFIG, _use_prebuilt=False)

    def _with_zones(self, text: str, binding: Binding | None, *, by_alias: bool) -> Any:
        validate = partial(self._zoned_validator.validate_json, by_alias=by_alias, by_name=True)
        aside = binding and Binding(binding.store, fresh=binding.fresh)  # or each file would be listed twice
        return zoned.validate(text, partial(validate, context=aside), partial(validate, context=binding))


def problems(error: ValidationError) -> Iterator[tuple[str, str]]:
    """Each wrong field and why. The values stay out, as they may be private."""
    for problem in error.errors(include_url=False, include_input=False, include_context=True):
        wants_file = problem.get("ctx", {}).get("class_name") in ("Artifact", "Image")
        place = ".".join(str(part) for part in problem["loc"] if part not in zoned.BRANCHES)
        yield place, _NOT_STORED if wants_file else problem["msg"]


class _Schemas(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def bytes_schema(self, schema: core_schema.BytesSchema) -> JsonSchemaValue:
        return {"type": "string", "contentEncoding": "base64"}

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        # pydantic's own pattern changes between its releases, and would change tools' contracts with it.
        return {"type": ["number", "string"], "format": "decimal"}


def _is_schema(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("type"), str)


def _map_parts(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a schema, a list or a dict, with `change` applied to each part that may hold a schema."""
    if isinstance(value, list | tuple):
        return type(value)(map(change, value))
    if not isinstance(value, dict):
        return value
    kept = _NOT_SCHEMAS if _is_schema(value) else ()
    return {key: item if key in kept else change(item) for key, item in value.items()}


def _rewrite(value: Any, closed: bool) -> Any:
    node = _map_parts(value, lambda part: _rewrite(part, closed))
    if not _is_schema(value):
        return node
    match node["type"]:
        case "model" | "dataclass" | "typed-dict":
            config = node["config"] = node.get("config", {}) | _CONFIG
            if closed and config.get("extra_fields_behavior") != "allow":
                config["extra_fields_behavior"] = "forbid"
        case "set" | "frozenset" if "serialization" not in node:
            node["serialization"] = core_schema.wrap_serializer_function_ser_schema(_sort, when_used="json")
        case "function-after" if isinstance(getattr(node["function"]["function"], "__self__", 0), EncodedBytes):
            del node["serialization"]  # Base64Bytes: on the wire it is encoded once, like any bytes
            return core_schema.json_or_python_schema(node["schema"], node)
    return node


def _reading_zones(value: Any) -> Any:
    if _is_schema(value) and (kind := zoned.time_kind(value)):
        return zoned.reading(value, kind)
    return _map_parts(value, _reading_zones)


def _without_made_defaults(value: Any) -> Any:
    if _is_schema(value) and value["type"] == "default" and not _makes_a_constant(value.get("default_factory")):
        return _without_made_defaults(value["schema"])
    return _map_parts(value, _without_made_defaults)


def _preferring(value: Any, index: int) -> Any:
    node = _map_parts(value, lambda part: _preferring(part, index))
    if _is_schema(value) and node["type"] == "union":
        node |= {"mode": "left_to_right", "choices": node["choices"][index:] + node["choices"][:index]}
    return node


def _makes_a_constant(factory: Any) -> bool:
    if isinstance(factory, type) and issubclass(factory, BaseModel):
        return all(_makes_a_constant(field.default_factory) for field in factory.model_fields.values())
    return (get_origin(factory) or factory) in (None, list, dict, set, frozenset, tuple, str)


def _sort(value: Any, handler: core_schema.SerializerFunctionWrapHandler) -> Any:
    items = handler(value)
    if not isinstance(value, set | frozenset):
        return items
    # Sort without the zones, so that `zones_in` finds each member at the same position as in the plain dump.
    return sorted(items, key=lambda item: zoned.untagged(canonical.dumps(item)))


def _walk(value: Any, stop_at: str | None = None) -> Iterator[Node]:
    if _is_schema(value):
        yield value
        value = [item for key, item in value.items() if key not in _NOT_SCHEMAS and key != stop_at]
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _walk(item, stop_at)


def _is_secret(node: Node) -> bool:
    if node["type"] == "is-instance":
        return isinstance(node["cls"], type) and issubclass(node["cls"], SecretStr | SecretBytes | Secret)
    function = node.get("function")
    return isinstance(function, dict) and getattr(function["function"], "__name__", "") == "validate_secret_value"
