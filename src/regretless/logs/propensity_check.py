"""Refusing a log whose column of propensities holds something else."""

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.errors import InputError, shown
from regretless.logs.log import Log

_ROUNDED_BY = 0.005  # a logged probability may have only two decimals


def refuse_one_actions_probability(log: Log) -> None:
    """With two actions, the column often holds the probability of treatment on every row.

    Each reading implies how often an action is taken at each logged value, which a G-test checks.
    The log is refused only if its own reading fails and the other one fits.
    """
    if len(log.actions) != 2 or len(log.summary.calibration) != 2:
        return
    first, second = (log.summary.calibration[name] for name in log.actions)
    rows, sums = second[:, ::-1]  # as the first action's probabilities
    if _fit(first, np.array([rows, rows - sums])) > 1e-6:
        return
    fits = [_fit(first, second), _fit(second, first)]
    if max(fits) > 1e-4:
        action, other = log.actions if fits[0] > fits[1] else log.actions[::-1]
        raise InputError(
            f"Column {shown(log.options.propensity)} looks like the probability of {shown(action)} "
            f"on every row, even where {shown(other)} was taken. A propensity is the probability "
            f"of the action that was taken. Pass --propensity-of {shown(action)} to read it so."
        )


def _fit(taken: Floats, not_taken: Floats) -> float:
    """A p-value, from each bin's rows and the sum of their probabilities of being taken."""
    from scipy.special import chdtrc, rel_entr

    rows, sums = (taken + not_taken)[:, (used := (taken + not_taken)[0] > 0)]
    seen, stated = taken[0, used] / rows, sums / rows
    nearest = seen.clip(stated - _ROUNDED_BY, stated + _ROUNDED_BY)
    return float(
        chdtrc(len(rows), 2 * rows @ (rel_entr(seen, nearest) + rel_entr(1 - seen, 1 - nearest)))
    )
