"""Stamps that put rounds in the order of deciding: their times, or else their numbers.

Rounds with neither are stamped in order of arrival. That clock stands still while rewards or
actions come sorted, since then the order is not that of time.
"""

import math

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.kernel import kernel

_TIMED, _NUMBERED, _UNDATED = range(3)

# The clock's state is a vector. It starts with what is added to each kind of stamp, and when each
# kind last came.
_OFFSET, _LAST_SEEN, _LATEST, _TICKS, _AMOUNT, _DIRECTION, _SLOT, _TURNS, _SWAPS = (
    0,
    3,
    *range(6, 13),
)
_APART = 2.0**32  # between one kind of stamp and the next
_LAPSE = 4096  # rounds without a kind, after which it starts afresh from the latest stamp
_MIXED = 4  # turns of the amounts and swaps of action, for each tick


def new_clock() -> Floats:
    clock = np.zeros(_SWAPS + 1)
    clock[_LAST_SEEN:_LATEST] = -2 * _LAPSE
    return clock


@kernel
def stamped(clock: Floats, seconds: Floats, rounds: Floats) -> Floats:
    """`rounds` has each one's number or -1, its place in the order of arrival, slot and amount."""
    stamps, (numbers, arrivals, slots, amounts) = (
        np.empty(len(seconds)),
        (rounds[:, 0], rounds[:, 1], rounds[:, 2], rounds[:, 3]),
    )
    for row, stamp in enumerate(seconds):
        kind = _TIMED if not math.isnan(stamp) else _NUMBERED if numbers[row] >= 0 else _UNDATED
        if kind == _NUMBERED:
            stamp = numbers[row]
        elif kind == _UNDATED:
            if amounts[row] < clock[_AMOUNT] or amounts[row] > clock[_AMOUNT]:
                direction = 1.0 if amounts[row] > clock[_AMOUNT] else -1.0
                clock[_TURNS] += direction != clock[_DIRECTION]
                clock[_AMOUNT], clock[_DIRECTION] = amounts[row], direction
            clock[_SWAPS] += slots[row] != clock[_SLOT]
            clock[_SLOT] = slots[row]
            if clock[_TURNS] >= _MIXED and clock[_SWAPS] >= _MIXED:
                clock[_TICKS], clock[_TURNS], clock[_SWAPS] = clock[_TICKS] + 1, 0.0, 0.0
            stamp = clock[_TICKS]
        if arrivals[row] - clock[_LAST_SEEN + kind] > _LAPSE:
            clock[_OFFSET + kind] = (clock[_LATEST] - stamp) // _APART * _APART + 2 * _APART
        clock[_LAST_SEEN + kind], stamps[row] = arrivals[row], stamp + clock[_OFFSET + kind]
        clock[_LATEST] = max(clock[_LATEST], stamps[row] // _APART * _APART)
    return stamps
