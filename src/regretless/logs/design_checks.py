"""Refusing a log whose actions were not assigned in the way that its options say."""

import re

import numpy as np
import polars as pl

from regretless.core.arrays import Floats, Ints
from regretless.core.errors import InputError, shown
from regretless.logs.columns import without_clock
from regretless.logs.influence import tested_rows
from regretless.logs.log import Log
from regretless.logs.rows import Rows
from regretless.tables.cells import as_text, cells_of
from regretless.tables.dates import read_dates

_ROUNDED_BY = 0.005  # a logged probability may have only two decimals
_PERIODS, _ROWS_PREVIEWED, _MOST_TOGETHER = 30, 100, 5
_PERIOD_NAME = re.compile(
    r"((test|exp|experiment|assign(ed|ment)?|start|enroll?(ed|ment)?)[ _]?)?"
    r"(day|date|week|month|period|batch|wave|phase|cohort|timestamp)([ _]?(id|no|num|number))?",
    re.IGNORECASE,
)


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


def refuse_changing_odds(log: Log) -> None:
    """In a ramp-up, the later action is credited with whatever else changed over time."""
    if names := _period_columns(log):
        rows = tested_rows(log.with_only(names), context=False)
        for name in names:
            assert rows.extra is not None
            periods = _periods(without_clock(as_text(cells_of(rows.extra, name))))
            if periods is not None and _confounds(rows, periods):
                raise InputError(
                    f"The actions' shares change with {shown(name)}, as in a ramp-up, so "
                    "--randomized alone would compare different periods. Pass --strata "
                    f"{shown(name)} to compare within each. If whole periods were assigned, pass "
                    f"--unit {shown(name)}. If that column came after the action, and the odds "
                    'never changed, pass --strata "".'
                )
    if _shares_drift(log):
        rows = tested_rows(log, context=False)
        rows = rows.take(np.argsort(rows.places))
        periods = np.arange(len(rows)) * _PERIODS // len(rows)
        if not _is_sorted(rows, periods) and _confounds(rows, periods):
            raise InputError(
                "The actions' shares change from the start of the log to its end, as in a ramp-up, "
                "so --randomized alone would compare different periods. Name the column of the "
                "date or phase with --strata, or give each row's probability with --propensity. "
                'If the odds never changed, and the log is only sorted, pass --strata "".'
            )


def _period_columns(log: Log) -> list[str]:
    """Dates, and numbers named like periods. Other columns may simply follow from the action."""
    if not log.spare:
        return []
    table = log.first_rows(log.spare, _ROWS_PREVIEWED)
    cells = pl.concat(column.alias("") for column in table)
    dated = (
        read_dates(cells, False).is_not_null() | read_dates(cells, True).is_not_null()
    ).to_numpy()
    dates = dated.reshape(table.width, -1).mean(axis=1) > 0.9
    return [n for n, d in zip(table.columns, dates, strict=True) if d or _PERIOD_NAME.fullmatch(n)]


def _periods(cells: pl.Series) -> Ints | None:
    """Neighbouring values in a few groups. A date that many rows lack is that of an outcome."""
    if cells.null_count() > 0.02 * len(cells):
        return None
    readings = (
        cells.cast(pl.Float64, strict=False),
        read_dates(cells, False),
        read_dates(cells, True),
    )
    ranks = min([*readings, cells], key=pl.Series.null_count).rank("dense").fill_null(0).to_numpy()
    periods: Ints = ranks.astype(np.int64) * _PERIODS // (ranks.max() + 1)
    return periods


def _shares_drift(log: Log) -> bool:
    """Whether some action comes early or late, by the sum of its rows' numbers."""
    sums = np.array([log.summary.row_numbers[name] for name in log.actions], np.float64)
    rows, counts = float(len(log)), log.counts
    variances = counts * (rows - counts) * (rows + 1) / 12
    return bool(((sums - counts * (rows - 1) / 2) ** 2 > 3**2 * variances).any())


def _is_sorted(rows: Rows, periods: Ints) -> bool:
    """By the reward, or in runs of one action."""
    if np.count_nonzero(np.diff(rows.actions)) < 10 * len(rows.names):
        return True
    steps = np.diff(rows.totals)
    return bool((steps >= 0).all() or (steps <= 0).all() or _lag_one(rows, periods) > 0.5)


def _lag_one(rows: Rows, periods: Ints) -> float:
    """The correlation of neighbouring rows' actions, beyond what their periods' shares explain."""
    counts = _counts(rows, periods)
    agreement = np.sum(counts**2 / np.maximum(counts.sum(axis=1, keepdims=True), 1)) / len(rows)
    return float(1 - np.mean(np.diff(rows.actions) != 0) / max(1 - agreement, 0.01))


def _counts(rows: Rows, periods: Ints) -> Ints:
    width = len(rows.names)
    return np.bincount(periods * width + rows.actions, None, _PERIODS * width).reshape(-1, width)


def _confounds(rows: Rows, periods: Ints) -> bool:
    """Whether the shares differ by Pearson's test, and that moves some action's mean."""
    from scipy.special import chdtrc

    counts = _counts(rows, periods)
    used = counts.any(axis=1)
    means = np.bincount(periods, rows.totals, _PERIODS)[used] / counts.sum(axis=1)[used]
    counts = counts[used][:, counts.sum(axis=0) >= 20]  # rarer ones would upset the test
    if min(counts.shape) < 2:
        return False
    sizes = counts.sum(axis=0)
    expected = np.outer(counts.sum(axis=1), sizes) / sizes.sum()
    # Neighbours that were assigned together are not separate evidence.
    together = np.clip(2 / max(1 - _lag_one(rows, periods), 0.1) - 1, 1, _MOST_TOGETHER)
    statistic = np.sum((counts - expected) ** 2 / np.maximum(expected, 1)) / together
    bias = means @ (counts - expected) / sizes
    moved = np.abs(bias) > 0.25 * rows.totals.std() / np.sqrt(sizes)  # in standard errors
    return bool(moved.any() and chdtrc((len(counts) - 1) * (len(sizes) - 1), statistic) < 1e-4)
