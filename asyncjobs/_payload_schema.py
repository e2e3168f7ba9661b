"""What a job type's pydantic schema tells about its payloads, before there is one."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias, cast

from pydantic import BaseModel, PydanticUndefinedAnnotation
from pydantic_core import core_schema

from asyncjobs._errors import ConfigurationError

_Schema: TypeAlias = Mapping[str, Any]

_KEPT: dict[str, Any] = {"asyncjobs": "text in bytes"}
_NOT_JSON = {
    "callable": "a callable",
    "is-subclass": "a class",
    "is-instance": "an arbitrary object",
    "generator": "an iterator",
}
# Schemas that hand their input, unchanged, to the schema under this key.
_WRAPPERS = {
    "definitions": "schema",
    "default": "schema",
    "function-after": "schema",
    "model": "schema",
    "dataclass": "schema",
    "json-or-python": "json_schema",
}


def check_rebuildable(job_type: type[BaseModel]) -> None:
    """Refuse a type of which no job could ever be rebuilt from its row. `encode` judges the rest, job by job."""
    try:
        job_type.model_rebuild()
    except PydanticUndefinedAnnotation as error:
        cause: str | None = f"its annotations name {error.name!r}, which is not defined yet"
    else:
        schema = job_type.__pydantic_core_schema__
        definitions = {node["ref"]: node for node in _nodes(schema) if isinstance(node.get("ref"), str)}
        cause = _obstacle(schema, "", definitions)
    if cause:
        raise ConfigurationError(f"{job_type.__qualname__} cannot be rebuilt from its row: {cause}")


def field_names(job_type: type[BaseModel]) -> set[str]:
    """Return the name of every field that the type declares, at any depth."""
    if not job_type.__pydantic_complete__:
        return set()
    return {name for node in _nodes(job_type.__pydantic_core_schema__) for name in _fields(node)}


def keep_text_in_bytes(owner: type[BaseModel], schema: _Schema) -> None:
    """Rows hold bytes as base64, and pydantic would read a str that code gives to a bytes field that way too."""
    nodes = list(_nodes(schema))
    # A nested model has its own config, and shares its schema with its other users.
    others = [
        node
        for node in nodes[1:]
        if node.get("metadata") == _KEPT or (node["type"] == "model" and node["cls"] is not owner)
    ]
    done = {id(node) for other in others for node in _nodes(other)}
    for node in nodes:
        if node["type"] == "bytes" and id(node) not in done and not node.get("strict"):
            plain: Any = {key: value for key, value in node.items() if key != "ref"}
            typed = core_schema.no_info_before_validator_function(_encoded, plain)
            both = core_schema.json_or_python_schema(plain, typed, ref=node.get("ref"), metadata=_KEPT)
            cast("dict[str, Any]", node).clear()
            cast("dict[str, Any]", node).update(both)


def _encoded(value: object) -> object:
    return value.encode() if isinstance(value, str) else value


def _nodes(schema: object) -> Iterator[_Schema]:
    if isinstance(schema, dict):
        is_node = isinstance(schema.get("type"), str)
        if is_node:
            yield schema
        # These two keys hold the user's own values.
        schema = [item for key, item in schema.items() if not (is_node and key in ("default", "metadata"))]
    if isinstance(schema, (list, tuple)):
        for item in schema:
            yield from _nodes(item)


def _fields(schema: _Schema) -> Mapping[str, _Schema]:
    if schema["type"] == "dataclass-args":
        return {field["name"]: field for field in schema["fields"]}
    fields: Mapping[str, _Schema] = schema["fields"] if schema["type"] in ("model-fields", "typed-dict") else {}
    return fields


def _obstacle(schema: _Schema, path: str, definitions: Mapping[str, _Schema]) -> str | None:
    """Say why no JSON can satisfy `schema`. Where the user's own code reads the input first, assume that it can."""
    kind = schema["type"]
    if kind in _NOT_JSON:
        return f"{path} is {_NOT_JSON[kind]}, which JSON cannot hold; pass an id or a name instead"
    if kind == "definition-ref":
        rest = dict(definitions)  # each definition is followed once on a path, so recursive types end
        target = rest.pop(schema["schema_ref"], None)
        return _obstacle(target, path, rest) if target else None
    if kind in _WRAPPERS:
        takes_over = schema.get("custom_init") or (kind == "model" and "serialization" in schema)
        return None if takes_over else _obstacle(schema[_WRAPPERS[kind]], path, definitions)
    if kind == "union":
        choices = (choice[0] if isinstance(choice, tuple) else choice for choice in schema["choices"])
        causes = [_obstacle(choice, path, definitions) for choice in choices]
        return causes[0] if all(causes) else None
    for name, field in _fields(schema).items():
        if cause := _field_obstacle(field, f"{path}.{name}" if path else name, definitions):
            return cause
    return None


def _field_obstacle(field: _Schema, path: str, definitions: Mapping[str, _Schema]) -> str | None:
    if field.get("required") is False or field.get("serialization_exclude_if"):
        return None
    if not field.get("serialization_exclude"):
        return _obstacle(field["schema"], path, definitions)
    return None if field["schema"]["type"] == "default" else f"{path} is required, but excluded from the payload"
