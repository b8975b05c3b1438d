"""The model file: a marker, a version, a SHA-256 checksum, then safetensors. Never pickle."""

import hashlib
import json
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from regretless.core.errors import InputError
from regretless.core.files import PathLike, as_path

State = dict[str, Any]  # JSON values and NumPy arrays, nested at will

FORMAT_VERSION = 3
_MARKER = b"regretless\n"
_ARRAY = "\0array"


class Saved(NamedTuple):
    version: int
    state: State


def encode(state: State) -> bytes:
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"A {type(value).__name__} cannot go in a model file.")
        arrays[name := str(len(arrays))] = np.ascontiguousarray(value)
        return {_ARRAY: name}

    text = json.dumps(state, default=set_aside).encode()
    payload = safetensors.numpy.save({**arrays, "json": np.frombuffer(text, np.uint8)})
    version = FORMAT_VERSION.to_bytes(4, "little")
    return b"".join([_MARKER, version, _checksum(version, payload), payload])


def format_version(start: bytes) -> int:
    """What the first bytes of a model file say of its format."""
    return int.from_bytes(start[len(_MARKER) : len(_MARKER) + 4], "little")


def decode(content: bytes, source: object) -> Saved:
    """The state in `content`. `source` names it in messages."""
    if not content.startswith(_MARKER):
        raise InputError(f"{source} is not a regretless model file, or its start is damaged.")
    start = len(_MARKER)
    version, checksum = content[start : start + 4], content[start + 4 : start + 36]
    payload = content[start + 36 :]
    if checksum != _checksum(version, payload):
        raise InputError(f"{source} was cut short or altered: its checksum does not match.")
    if (found := format_version(content)) > FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {found}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade regretless."
        )
    arrays = safetensors.numpy.load(payload)

    def bring_back(fields: State) -> Any:
        return arrays[fields[_ARRAY]].copy() if _ARRAY in fields else fields

    return Saved(found, json.loads(arrays["json"].tobytes(), object_hook=bring_back))


def read(path: PathLike) -> Saved:
    try:
        with as_path(path).open("rb") as file:
            content = file.read(len(_MARKER))
            if content == _MARKER:  # a large file of another kind is refused unread
                content += file.read()
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror}.") from None
    return decode(content, path)


def _checksum(version: bytes, payload: bytes) -> bytes:
    digest = hashlib.sha256(version)
    digest.update(payload)
    return digest.digest()
