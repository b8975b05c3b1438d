"""JSON Lines: one object a line, flattened to columns such as `user.age` and `scores[0]`."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import polars as pl

from regretless.core.errors import InputError, shown
from regretless.tables.cells import (
    CELLS_PER_BLOCK,
    CHARACTERS_PER_BLOCK,
    LINE,
    Cells,
    stored,
    trimmed,
)
from regretless.tables.limits import MAX_NESTING, check_width
from regretless.tables.names import tidy

_TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep, which is the limit"
_Record = dict[str, str | None]


def _plain_float(literal: str) -> str:
    return repr(float(literal)).removesuffix(".0")


# Objects come as tuples of pairs, so that a repeated key can be seen.
_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple, parse_int=str, parse_float=_plain_float, parse_constant=str
)


def read_json_lines(lines: Iterable[str], cleanup: ExitStack) -> Cells:
    # The last line may bring a new key, so the names are known only once all are read.
    keys: _Record = {}
    blocks = cleanup.enter_context(stored(_blocks(lines, keys)))
    if not keys:
        raise InputError("it is empty")
    names = list(keys)
    return Cells(names, (_with_all(names, block) for block in blocks))


def _with_all(names: list[str], block: pl.DataFrame) -> pl.DataFrame:
    absent = set(names).difference(block.columns)
    return block.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)


def _blocks(lines: Iterable[str], keys: _Record) -> Iterator[pl.DataFrame]:
    records: dict[int, _Record] = {}
    characters = 0
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        records[number] = record = _record(line, number)
        if not record.keys() <= keys.keys():
            keys.update(dict.fromkeys(record))
            check_width(len(keys))
        characters += len(line)
        if len(records) * len(keys) >= CELLS_PER_BLOCK or characters >= CHARACTERS_PER_BLOCK:
            yield _block(records, keys)
            records, characters = {}, 0
    if records:
        yield _block(records, keys)


def _block(records: dict[int, _Record], keys: Iterable[str]) -> pl.DataFrame:
    columns = {
        key: trimmed(pl.Series([record.get(key) for record in records.values()], dtype=pl.String))
        for key in keys
    }
    return pl.DataFrame({**columns, LINE: pl.Series(list(records), dtype=pl.Int64)})


def _record(line: str, number: int) -> _Record:
    record: _Record = {}
    try:
        pairs = _DECODER.decode(line)
        if not isinstance(pairs, tuple):
            raise InputError("is not an object; JSON Lines has one {…} on each line")
        for key, value in pairs:
            _flatten(tidy(key) or "column", value, record, 1)
        if "\\ud" in line or "\\uD" in line:
            "".join(f"{key}{value}" for key, value in record.items()).encode()
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {number} is not JSON ({error.msg} at character {error.pos + 1}); "
            "JSON Lines has one whole {…} on each line, with no array around them"
        ) from None
    except UnicodeEncodeError:
        raise InputError(f"line {number} has a \\u escape that is half a character") from None
    except RecursionError:
        raise InputError(f"line {number} {_TOO_DEEP}") from None
    except InputError as error:
        raise InputError(f"line {number} {error}") from None
    return record


def _flatten(name: str, value: object, record: _Record, depth: int) -> None:
    if isinstance(value, bool):
        value = "true" if value else "false"
    if value is None or isinstance(value, str):
        if name in record:
            raise InputError(f"has the key {shown(name)} twice")
        record[name] = value
    elif depth > MAX_NESTING:
        raise InputError(_TOO_DEEP)
    elif isinstance(value, tuple):
        for key, item in value:
            _flatten(f"{name}.{tidy(key)}", item, record, depth + 1)
    elif isinstance(value, list):
        for place, item in enumerate(value):
            _flatten(f"{name}[{place}]", item, record, depth + 1)
