"""Azure Personalizer's lists of feature objects, as one context."""

from collections.abc import Iterable
from typing import Any


def merged_features(objects: Iterable[Any]) -> dict[str, Any]:
    """One dict with the fields of them all, so that their order does not matter.

    Objects under one name merge. Any other name that repeats is numbered, as `name#2`.
    """
    merged: dict[str, Any] = {}
    groups: dict[str, list[Any]] = {}
    repeats: dict[str, int] = {}
    for fields in objects:
        for name, value in fields.items() if isinstance(fields, dict) else [("value", fields)]:
            if name not in merged:
                merged[name] = value
            elif isinstance(value, dict) and isinstance(merged[name], dict):
                groups.setdefault(name, [merged[name]]).append(value)
            else:
                free = name
                while free in merged:
                    repeats[name] = repeats.get(name, 1) + 1
                    free = f"{name}#{repeats[name]}"
                merged[free] = value
    for name, group in groups.items():
        merged[name] = merged_features(group)
    return merged
