"""Sums within each unit, for logs whose rows are not independent."""

from dataclasses import dataclass

import numpy as np

from regretless.core.arrays import Floats, Ints


@dataclass(frozen=True)
class UnitSums:
    """Some columns, summed by unit. Pieces pile up, and are combined when they have doubled."""

    pieces: tuple[tuple[Ints, Floats], ...]

    @staticmethod
    def of(units: Ints, *columns: Floats) -> "UnitSums":
        return UnitSums((_combined(units, np.array(columns)),))

    def __add__(self, other: "UnitSums") -> "UnitSums":
        both = UnitSums(self.pieces + other.pieces)
        doubled = sum(len(units) for units, _ in both.pieces) > 2 * len(both.pieces[0][0])
        return UnitSums((both.table(),)) if doubled else both

    def table(self) -> tuple[Ints, Floats]:
        """The units, sorted, and a (columns, units) array."""
        if len(self.pieces) == 1:
            return self.pieces[0]
        units, sums = zip(*self.pieces, strict=True)
        return _combined(np.concatenate(units), np.hstack(sums))


def _combined(units: Ints, columns: Floats) -> tuple[Ints, Floats]:
    distinct, where = np.unique(units, return_inverse=True)
    return distinct, np.array([np.bincount(where, each, len(distinct)) for each in columns], float)
