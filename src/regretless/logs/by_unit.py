"""Reading a log unit by unit: each has its first action, and perhaps one row for all of its own."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from regretless.core.arrays import Floats, Ints
from regretless.logs.design import ANY, ONCE
from regretless.logs.rows import Rows


@dataclass(frozen=True)
class ByUnit:
    per_unit: str
    numbers: tuple[str, ...]  # the columns of `Rows.extra` that are outcomes too
    units: Ints  # sorted
    places: Ints  # of each one's first row
    names: tuple[str, ...]
    actions: Ints
    propensities: Floats
    amounts: Floats  # (units, outcomes and then `numbers`)

    @staticmethod
    def of(
        chunks: Iterable[Rows], per_unit: str, numbers: tuple[str, ...], stated: bool
    ) -> "ByUnit":
        """Memory grows with the units: pieces are combined whenever they have doubled."""
        pieces: list[pl.DataFrame] = []
        for rows in chunks:
            pieces.append(_piece(rows, numbers))
            if sum(map(len, pieces)) > 2 * len(pieces[0]):
                pieces = [_combined(pieces)]
        table = _combined(pieces).sort("unit")
        amounts = table.select("^amount.*$").to_numpy()
        sizes = table.select("rows").to_numpy()
        if per_unit == ANY:
            amounts = np.where(np.isnan(amounts), amounts, amounts > 0)
        elif per_unit and not stated:  # a unit's own value may have been joined onto all its rows
            means, squares = amounts / sizes, table.select("^square.*$").to_numpy()
            constant = np.isclose(squares, amounts * means, 1e-9, 0, equal_nan=True).all(axis=0)
            telling = ((sizes - 1) * (means != np.nanmedian(means, axis=0))).sum(axis=0) >= 10
            amounts = np.where((per_unit == ONCE) | (constant & telling), means, amounts)
        names = tuple(table["action"].unique().sort())
        actions = table["action"].cast(pl.Enum(names)).to_physical().cast(pl.Int64).to_numpy()
        units, places, propensities = (table[n].to_numpy() for n in ("unit", "place", "propensity"))
        return ByUnit(per_unit, numbers, units, places, names, actions, propensities, amounts)

    def __call__(self, rows: Rows) -> Rows:
        assert rows.units is not None
        at = self.units.searchsorted(rows.units).clip(max=len(self.units) - 1)
        recorded = None if rows.propensities is None else self.propensities[at]
        rows = replace(rows, names=self.names, actions=self.actions[at], propensities=recorded)
        if not self.per_unit:
            return rows
        first = self.places[at] == rows.places
        rows, amounts, width = rows.where(first), self.amounts[at[first]], rows.outcomes.shape[1]
        if rows.extra is not None and self.numbers:
            summed = map(pl.Series, self.numbers, amounts[:, width:].T)
            rows = replace(rows, extra=rows.extra.with_columns(summed))
        return replace(rows.with_outcomes(amounts[:, :width]), units=None)


def _piece(rows: Rows, numbers: tuple[str, ...]) -> pl.DataFrame:
    others = [] if rows.extra is None else [rows.extra[name].to_numpy() for name in numbers]
    amounts = [*rows.outcomes.T, *others]
    return pl.DataFrame(
        {
            "unit": rows.units,
            "time": np.zeros(len(rows)) if rows.times is None else rows.times,
            "place": rows.places,
            "action": pl.Series(rows.names).gather(rows.actions),
            "propensity": np.ones(len(rows)) if rows.propensities is None else rows.propensities,
            "rows": np.ones(len(rows)),
            **{f"amount{at}": each for at, each in enumerate(amounts)},
            **{f"square{at}": each**2 for at, each in enumerate(amounts)},
        }
    )


def _combined(pieces: list[pl.DataFrame]) -> pl.DataFrame:
    by_unit = pl.concat(pieces).sort("time", "place").group_by("unit")
    return by_unit.agg(
        pl.first("time", "place", "action", "propensity"),
        pl.sum("rows", "^amount.*$", "^square.*$"),
    )
