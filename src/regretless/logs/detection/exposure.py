"""Whether a unit's rows can be compared as they are, or only as a whole."""

from dataclasses import replace

import numpy as np
import polars as pl

from regretless.core.arrays import Ints
from regretless.core.errors import InputError, shown
from regretless.logs.design import ONCE, PERIOD, SUM, Design
from regretless.logs.detection.agreement import agreement
from regretless.logs.detection.assignment import repeats
from regretless.logs.detection.survey import MOST_LABELS, has_one_propensity
from regretless.logs.log import Log
from regretless.logs.rows import Rows

_MOST_ROWS = 300_000
_AS_WRITTEN = 'To compare rows as they are written, pass --per-unit "".'


def with_exposure(design: Design, log: Log) -> Design:
    """`log` is read by `design`, and has units."""
    options, rows = log.options, log.sample(_MOST_ROWS, context=False)
    rows = rows.take(np.lexsort((rows.places, rows.places if rows.times is None else rows.times)))
    _, firsts, units = np.unique(rows.keys, return_index=True, return_inverse=True)
    shared, unit, notes = agreement(units, rows.actions, rows.probabilities), shown(log.unit), []
    fixed = not log.recorded_propensities or has_one_propensity(rows.actions, rows.probabilities)
    strays = shared.has_strays and fixed and not log.observational and design.assigned != PERIOD
    if options.per_unit and shared.mixed > 0.01 and not strays:
        raise InputError(
            f"--per-unit needs each {unit} to have one action, but {shared.mixed:.0%} of them had "
            "several, as when each row is drawn afresh. Leave it out to compare rows."
        )
    if strays:
        _refuse_unordered(rows, units, firsts, unit)
        first = "in the order of the rows" if rows.times is None else f"by {shown(design.time)}"
        notes.append(
            f"{100 * shared.mixed:.2g}% of the units had several actions. Leaving them out "
            f"would bias the result, so each counts for its first, {first}."
        )
    per_unit = options.per_unit or ""
    whole = strays or not shared.mixed
    if not per_unit and whole and shared.pairs and fixed:
        uneven = _sizes_differ(np.bincount(units), rows.actions[firsts])
        if (uneven or strays or not options.unit) and repeats(units, rows.totals):
            per_unit = ONCE
            notes.append(f"The rows of each {unit} repeat one reward, so each counts once.")
        elif uneven:
            if not options.unit:
                _refuse_doubtful_totals(rows, firsts, unit)
            per_unit = SUM
            notes.append(
                f"The action changes how many rows each {unit} has, so means over rows would "
                "mislead. The figures are for the total of each, in which a column that "
                "repeats one value counts once."
            )
    elif per_unit:
        what = "the total" if per_unit == SUM else "whether there was any reward in the rows"
        notes.append(f"The figures are for {what} of each {unit}.")
    if notes and not options.per_unit:
        notes[-1] += f" {_AS_WRITTEN}"
    return replace(design, per_unit=per_unit, first_exposure=strays, notes=(*design.notes, *notes))


def _sizes_differ(sizes: Ints, actions: Ints) -> bool:
    """By an analysis of variance of the units' numbers of rows, cut at their 99th percentile."""
    from scipy.special import chdtrc

    counts, cut = np.bincount(actions), np.minimum(sizes, max(np.quantile(sizes, 0.99), 2))
    gaps = np.bincount(actions, cut - cut.mean())[counts > 0] ** 2 / counts[counts > 0]
    return len(gaps) > 1 and cut.var() > 0 and chdtrc(len(gaps) - 1, gaps.sum() / cut.var()) < 1e-3


def _refuse_doubtful_totals(rows: Rows, firsts: Ints, unit: str) -> None:
    """Each action may have its own pages or products, which only look like units."""
    of_rows, of_units = (np.bincount(each) for each in (rows.actions, rows.actions[firsts]))
    if len(firsts) < MOST_LABELS or _imbalance(of_rows) < 3 < 5 < _imbalance(of_units):
        raise InputError(
            f"Each value of {unit} has one action, and more rows under some actions than others. "
            f"If it is what was assigned, such as a customer, pass --unit {unit} to compare their "
            'totals. If each row was drawn afresh, pass --unit "".'
        )


def _imbalance(counts: Ints) -> float:
    """In standard errors, from an even split."""
    return float(np.ptp(counts) / np.sqrt(2 * counts.mean()))


def _refuse_unordered(rows: Rows, units: Ints, firsts: Ints, unit: str) -> None:
    """In a file that is sorted by action, or by unit and action, the first row is no exposure."""
    later = np.flatnonzero(rows.actions != rows.actions[firsts][units])
    first = firsts[units[later]]
    if rows.times is not None and np.mean(rows.times[later] > rows.times[first]) > 0.5:
        return
    rising = rows.actions[later] > rows.actions[first]
    in_file = pl.DataFrame({"unit": units, "action": rows.actions})[np.argsort(rows.places)]
    grouped = any(column.rle_id().max() < column.n_unique() for column in in_file)  # type: ignore[operator]
    if grouped and len(np.unique(first)) >= 8 and rising.all() == rising.any():
        raise InputError(
            f"Some values of {unit} have several actions, and each should count for its first. But "
            "the rows seem sorted, so that is not known. Name the column of the time of each row "
            f"with --time. {_AS_WRITTEN}"
        )
