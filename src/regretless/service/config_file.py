"""The file of `serve --config`: a TOML table of settings for each bandit."""

import tomllib
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict

from regretless.core.errors import InputError, shown
from regretless.service.settings import Change, Settings


def read_config(path: Path) -> dict[str, Change]:
    """Each bandit's change, in which a setting that is left out has its default."""
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else f"It is not UTF-8 TOML: {error}"
        raise InputError(f"Cannot read {path}. {cause}.") from None
    changes = {}
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise InputError(f"In {path}, {shown(name)} must be under a bandit's name, as [shop].")
        try:
            changes[name] = msgspec.convert(_completed(table, path.resolve().parent), Change)
        except msgspec.ValidationError as error:
            raise InputError(f"In {path}, under [{name}]: {error}") from None
    return changes


def _completed(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    settings = asdict(Settings()) | table
    if settings["default_reward"] == "none":  # TOML has no null
        settings["default_reward"] = None
    for name in ("model", "baseline"):
        if isinstance(text := settings[name], str) and (name == "model" or text.endswith(".rgl")):
            settings[name] = str(folder / Path(text).expanduser())
    if "model" in table and "actions" not in table:  # their default is the model's
        del settings["actions"]
    return settings
