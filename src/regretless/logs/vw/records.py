"""Events' contexts as they were parsed, kept packed since few are ever asked for."""

import marshal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl


@dataclass(frozen=True)
class PackedRecords:
    """An index gives one record, and an array or a slice gives `PackedRecords`."""

    packed: pl.Series

    @staticmethod
    def of(records: Sequence[Any]) -> "PackedRecords":
        return PackedRecords(pl.Series(list(map(marshal.dumps, records)), dtype=pl.Binary))

    @staticmethod
    def joined(parts: Sequence["PackedRecords"]) -> "PackedRecords":
        return PackedRecords(pl.concat([part.packed for part in parts], rechunk=True))

    def __len__(self) -> int:
        return len(self.packed)

    def __iter__(self) -> Iterator[Any]:
        return map(marshal.loads, self.packed)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            return marshal.loads(self.packed[int(rows)])
        return PackedRecords(self.packed[rows])
