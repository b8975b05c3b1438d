"""The OpenAPI description, made from the same operations that the server runs."""

from collections.abc import Sequence
from typing import Any

from msgspec import json

from regretless import __version__
from regretless.service.engine import ID_PATTERN
from regretless.service.http.access import Role
from regretless.service.http.operation import Operation, Problem
from regretless.service.settings import NAME_PATTERN

_PARAMETERS = {"name": NAME_PATTERN, "id": ID_PATTERN}
_PROBLEMS = {
    "400": "The body is not JSON",
    "401": "No valid key",
    "403": "The wrong key, or a foreign Host or Origin",
    "404": "No such bandit, decision or version",
    "409": "The id was used with another body",
    "413": "The body is over 1 MB",
    "422": "Bad input",
    "429": "Too many requests are waiting; retry",
    "503": "The database is unavailable; retry",
}


def describe(operations: Sequence[Operation]) -> dict[str, Any]:
    types = list(
        {Problem: 0} | {t: 0 for o in operations for t in (o.body, o.reply) if t is not None}
    )
    schemas, components = json.schema_components(types, ref_template="#/components/schemas/{name}")
    content = {t: {"application/json": {"schema": s}} for t, s in zip(types, schemas, strict=True)}
    paths: dict[str, Any] = {}
    for operation in operations:
        path = operation.path
        good = {"description": "Done", "content": content[operation.reply]}
        entry: dict[str, Any] = {
            "operationId": operation.handle.__name__,
            "summary": operation.handle.__doc__,
            "security": [{"key": []}] if operation.role > Role.ANYONE else [],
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
                status: {"description": why, "content": content[Problem]}
                for status, why in _PROBLEMS.items()
            },
        }
        if operation.body is not None:
            entry["requestBody"] = {"content": content[operation.body]}
        paths.setdefault(path, {})[operation.method.lower()] = entry
    key = {"type": "http", "scheme": "bearer", "description": "Needed only if the server has keys."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "regretless", "version": __version__},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"key": key}},
    }
