"""The OpenAPI description, made from the same operations that the server runs."""

from collections.abc import Sequence
from typing import Any

from msgspec import json

from regretless import __version__
from regretless.service.http.access import Role
from regretless.service.http.operation import Operation, Problem, RefusedItem
from regretless.service.requests import MAX_ITEMS
from regretless.service.settings import NAME_PATTERN
from regretless.service.store.records import ID_PATTERN

_PARAMETERS = {"name": NAME_PATTERN, "id": ID_PATTERN, "unit": ID_PATTERN}
_PROBLEMS = {
    "400": "The body is not JSON",
    "401": "No valid key",
    "403": "The wrong key, or a foreign Host or Origin",
    "404": "No such bandit, decision or version",
    "409": "The id was used with another body, or the version is from a later release",
    "413": "The body is too large",
    "415": "The body is compressed",
    "422": "Bad input",
    "429": "Too many requests are waiting; retry",
    "503": "The database is unavailable; retry",
}


def _content(one: Any, array_of: list[Any]) -> dict[str, Any]:
    """JSON of one schema, or an array whose items have any of some others."""
    forms = [one] if one else []
    if array_of:
        forms.append({"type": "array", "maxItems": MAX_ITEMS, "items": {"anyOf": array_of}})
    return {"application/json": {"schema": {"anyOf": forms} if forms[1:] else forms[0]}}


def _for_generators(schema: Any) -> Any:
    """Code generators take a bare object to be empty, and require a field that has a default."""
    if isinstance(schema, list):
        return list(map(_for_generators, schema))
    if not isinstance(schema, dict):
        return schema
    schema = {key: _for_generators(value) for key, value in schema.items()}
    if schema.get("type") == "object" and "properties" not in schema:
        schema.setdefault("additionalProperties", True)
    if schema.get("additionalProperties") is False:  # as in every request
        for field in schema["properties"].values():
            if (default := field.pop("default", None)) is not None:
                field["description"] = f"By default {json.encode(default).decode()}."
    return schema


def describe(operations: Sequence[Operation]) -> dict[str, Any]:
    used = (kind for each in operations for kind in (each.body, each.items, each.reply, each.query))
    types = list(dict.fromkeys([Problem, RefusedItem, *filter(None, used)]))
    found, components = json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, found, strict=True))

    def content(one: Any, *array_of: Any) -> dict[str, Any]:
        if one is bytes:
            return {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
        return _content(schemas.get(one), [schemas[kind] for kind in array_of if kind])

    paths: dict[str, Any] = {}
    for operation in operations:
        path, reply = operation.path, operation.reply
        replies = (operation.body and reply, reply, RefusedItem) if operation.items else (reply,)
        good = {"description": "Done", "content": content(*replies)}
        entry: dict[str, Any] = {
            "operationId": operation.handle.__name__,
            "summary": operation.handle.__doc__,
            "security": [{"key": []}] if operation.role is not Role.ANYONE else [],
            "parameters": [
                {
                    "name": name,
                    "in": "path",
                    "required": True,
                    "schema": {"type": "string", "pattern": pattern},
                }
                for name, pattern in _PARAMETERS.items()
                if f"{{{name}}}" in path
            ],
            "responses": {str(status): good for status in operation.statuses}
            | {
                status: {"description": why, "content": content(Problem)}
                for status, why in _PROBLEMS.items()
            },
        }
        if operation.body or operation.items:
            entry["requestBody"] = {"content": content(operation.body, operation.items)}
        if operation.query:
            entry["parameters"] += [
                {"name": name, "in": "query", "schema": schema}
                for name, schema in components[operation.query.__name__]["properties"].items()
            ]
        paths.setdefault(path, {})[operation.method.lower()] = entry
    key = {"type": "http", "scheme": "bearer", "description": "Needed only if the server has keys."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "regretless", "version": __version__},
        "paths": paths,
        "components": {"schemas": _for_generators(components), "securitySchemes": {"key": key}},
    }
