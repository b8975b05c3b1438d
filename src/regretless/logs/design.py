"""How a log's test was run."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints

HOUR, DAY = 3_600.0, 86_400.0
ROW, UNIT, PERIOD = "row", "unit", "period"
RUN = "run"  # of rows with one action, which holds whole units that no column names
SUM, ANY, ONCE = "sum", "any", "once"


class Periods(NamedTuple):
    """Stretches of time. One begins at each multiple of `length`, and at each of `cuts`."""

    length: float = np.inf  # in seconds
    cuts: tuple[float, ...] = ()

    def __call__(self, times: Floats) -> Ints:
        whole = np.floor(times / self.length).astype(np.int64)
        return whole + np.searchsorted(self.cuts, times, side="right")


@dataclass(frozen=True)
class Design:
    """What the options state, and what the data show beside that. It decides how rows are read."""

    assigned: str = ROW  # what one draw of an action was for: ROW, UNIT, PERIOD or RUN
    unit: str | None = None  # its column; with periods, that of places which switched apart
    within: str | None = None  # a second column, where it takes both to name a unit
    placeholder: int | None = None  # the hash of a value, such as 0 for guests, that names no unit
    periods: Periods | None = None  # of a switchback
    per_unit: str = ""  # SUM, ANY or ONCE makes one row of each unit
    first_exposure: bool = False  # each row counts for the first action of its unit
    time: str | None = None
    strata: str | None = None  # the column within whose values the odds and the offer were fixed
    strata_periods: Periods | None = None  # in place of its values, if it holds times
    notes: tuple[str, ...] = ()  # a line for each thing that was found

    @property
    def regroups(self) -> bool:
        return bool(self.per_unit or self.first_exposure)
