"""JSON Lines: one object a line. Each key is a column, and values keep their JSON types."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import polars as pl

from regretless.core.errors import InputError, shown
from regretless.tables.files import File
from regretless.tables.json_values import dtype_for, types_in
from regretless.tables.limits import CELLS_PER_BLOCK, CHARACTERS_PER_BLOCK, MAX_NESTING, check_width
from regretless.tables.names import ColumnSelection
from regretless.tables.spool import Spool
from regretless.tables.table import Table, within

_CHARACTERS_PER_BLOCK = CHARACTERS_PER_BLOCK // 16  # as Python's values they take far more room
_TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep, which is the limit"


class JsonLinesTable(Table):
    """The last line may bring a new key or type, so all are read at once."""

    def __init__(self, files: Sequence[File], encoding: str | None) -> None:
        self.files = files
        self._types: dict[str, set[type]] = {}
        self._stored: Spool[tuple[int, dict[str, list[Any]]]] = Spool()
        for file in files:
            with within(file, files):
                self._read(file.lines(encoding))
        if not self._types:
            raise InputError("it is empty")

    @property
    def names(self) -> list[str]:
        return list(self._types)

    def blocks(self, selection: ColumnSelection, rows: int) -> Iterator[pl.DataFrame]:
        dtypes = {name: dtype_for(self._types[name]) for name in selection.columns}
        for height, stored in self._stored:
            columns = {
                n: pl.Series(stored.get(n, [None] * height), dtype=dtypes[n]) for n in dtypes
            }
            yield pl.DataFrame(
                {n: c.fill_nan(None) if c.dtype.is_float() else c for n, c in columns.items()}
            )

    def _read(self, lines: Iterator[str]) -> None:
        records: list[dict[str, Any]] = []
        characters = 0
        for number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            records.append(record := _record(line, number))
            if not record.keys() <= self._types.keys():
                self._types |= {key: set() for key in record if key not in self._types}
                check_width(len(self._types))
            characters += len(line)
            cells = len(records) * len(self._types)
            if cells >= CELLS_PER_BLOCK or characters >= _CHARACTERS_PER_BLOCK:
                self._store(records)
                records, characters = [], 0
        if records:
            self._store(records)

    def _store(self, records: list[dict[str, Any]]) -> None:
        columns = {key: [record.get(key) for record in records] for key in self._types}
        for key, values in columns.items():
            self._types[key] |= types_in(values)
        self._stored.append((len(records), columns))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        twice = next(key for key, _ in pairs if fields.pop(key, pairs) is pairs)
        raise InputError(f"has the key {shown(twice)} twice")
    return fields


_decode = json.JSONDecoder(object_pairs_hook=_object).decode


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        record = _decode(line)
        if not isinstance(record, dict):
            raise InputError("is not an object; JSON Lines has one {…} on each line")
        if line.count("{") + line.count("[") > MAX_NESTING:
            _check_depth(record)
        if "\\ud" in line or "\\uD" in line:
            json.dumps(record, ensure_ascii=False).encode()
        return record
    except json.JSONDecodeError as error:
        cause = (
            f"is not JSON ({error.msg} at character {error.pos + 1}); "
            "JSON Lines has one whole {…} on each line, with no array around them"
        )
    except UnicodeEncodeError:
        cause = "has a \\u escape that is half a character"
    except RecursionError:
        cause = _TOO_DEEP
    except InputError as error:
        cause = str(error)
    except ValueError:
        cause = "has a number that is too long"
    raise InputError(f"line {number} {cause}")


def _check_depth(record: dict[str, Any]) -> None:
    level: list[Any] = [record]
    for _ in range(MAX_NESTING + 1):
        inner = chain.from_iterable(v.values() if isinstance(v, dict) else v for v in level)
        if not (level := [value for value in inner if isinstance(value, dict | list)]):
            return
    raise InputError(_TOO_DEEP)
