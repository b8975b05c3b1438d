"""How far in the order of deciding the rewards are complete.

Where sales are reported at once and silences later, the newest rounds are no fair sample. They are
then held back until the late rewards of their time have come, as a stream processor does.
"""

import math

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.kernel import kernel
from regretless.core.state import Stored, stored_as
from regretless.models.bayes.rounds import STAMP, START

_NEWEST, _LATE, _SIGNS, _PAIRS = range(4)
_REMEMBERED = 64  # late amounts, and pairs
_SURE = 16.0  # the sign test's squared score


class Watermark(Stored):
    _stored = stored_as("stamp", "counts", "late")

    def __init__(self) -> None:
        self.stamp = -math.inf
        self.counts = np.array([-math.inf, 0, 0, 0])
        self.late = np.zeros(_REMEMBERED)  # amounts that are not yet paired with a prompt one

    def advance(self, table: Floats, column: int) -> float:
        """Take in new rounds. Returns the stamp up to which rounds may be learned from."""
        self.stamp = max(self.stamp, _pair(table, column, self.counts, self.late))
        return self.stamp if self.is_selective else math.inf

    @property
    def is_selective(self) -> bool:
        return bool(self.counts[_SIGNS] ** 2 > _SURE * self.counts[_PAIRS])


@kernel
def _pair(table: Floats, column: int, counts: Floats, late: Floats) -> float:
    """Compare prompt and late amounts. Returns the least stamp of the last few late ones."""
    least, seen, newest = math.inf, 0, counts[_NEWEST]
    stamps = np.full(8, math.inf)
    for row in range(len(table)):
        stamp, amount = table[row, STAMP], table[row, column]
        if table[row, START] > 0 or math.isnan(amount):
            continue
        if stamp < newest:
            stamps[seen % len(stamps)], seen = stamp, seen + 1
            counts[_LATE] = min(counts[_LATE] + 1, _REMEMBERED)
            late[int(counts[_LATE]) - 1] = amount
        elif counts[_LATE]:
            counts[_LATE] -= 1
            difference = amount - late[int(counts[_LATE])]
            if difference != 0:
                counts[_SIGNS] += math.copysign(1, difference) - counts[_SIGNS] / _REMEMBERED
                counts[_PAIRS] += 1 - counts[_PAIRS] / _REMEMBERED
        newest = max(newest, stamp)
    counts[_NEWEST] = newest
    for at in range(len(stamps)):
        least = min(least, stamps[at])
    return least if seen else -math.inf
