"""Odds that changed, and actions that were on offer for only a part of the log."""

from dataclasses import replace

import numpy as np
import polars as pl

from regretless.core.arrays import Floats, Ints
from regretless.core.errors import InputError, shown
from regretless.logs.design import DAY, HOUR, ROW, Design, Periods
from regretless.logs.detection.names import (
    is_named_as_period,
    is_named_as_response,
    is_named_as_trait,
)
from regretless.logs.detection.survey import MOST_LABELS, Survey, has_one_propensity, tenths
from regretless.logs.evenness import evenness
from regretless.logs.propensities import TELLING_ABSENCE
from regretless.logs.rows import Rows
from regretless.tables.times import period_numbers

_PERIODS, _MOST_TOGETHER = 30, 5
_ROWS_PER_CELL = 20  # of a stratum, for each action
_NEVER_CHANGED = (
    'If that column came after the action, and the odds never changed, pass --strata "".'
)


def with_changed_odds(design: Design, survey: Survey, rows_in_log: int) -> Design:
    """In a ramp-up, the later action is credited with whatever else changed over time."""
    at = _separate_draws(design, survey)
    rows = survey.rows.take(at)
    if design.assigned != ROW and rows.trials is not None:  # a total is one draw
        rows = replace(rows, raw=rows.totals / rows.trials, trials=None)
    named = {
        name: period_numbers(cells).fill_null(cells.rank("dense")).to_numpy()
        for name, cells in survey.columns.items()
        if is_named_as_period(name) and not cells.has_nulls() and name not in survey.times
    }
    clocks = named | survey.times
    for name in sorted(clocks, key=lambda name: (name != design.time, name not in named)):
        usable = name == design.time or name in named
        if not _confounds(rows, groups := _grouped(clocks[name][at]), 1e-3 if usable else 1e-4):
            continue
        if _only_through_rewards(rows, groups):
            raise InputError(
                f"The actions' shares change with {shown(name)}, but not among rows with like "
                'rewards, so the outcome seems to have moved that time. If so, pass --time "" '
                f'--strata "". If the odds changed, pass --strata {shown(name)}.'
            )
        change = f"The actions' shares change with {shown(name)}, as in a ramp-up, so "
        if not usable:
            raise InputError(
                f"{change}--randomized alone would compare different periods. Pass --strata "
                f"{shown(name)} to compare within each. {_NEVER_CHANGED}"
            )
        periods, each = None, "value"
        if name in survey.times:
            span, width = np.ptp(clocks[name]), _ROWS_PER_CELL * len(rows.names)
            lengths = (
                {DAY: "day", 7 * DAY: "week"} if span > 3 * DAY else {HOUR: "hour", DAY: "day"}
            )
            fits = (n for n in lengths if rows_in_log * n >= width * span)
            length = next(fits, max(lengths))
            periods, each = Periods(length, _entries(survey, clocks[name])), lengths[length]
        note = f"{change}actions are compared within each {each}. {_NEVER_CHANGED}"
        return replace(design, strata=name, strata_periods=periods, notes=(*design.notes, note))
    in_order = np.arange(len(rows)) * _PERIODS // len(rows)
    if _shares_drift(rows) and not _is_sorted(rows, in_order) and _confounds(rows, in_order, 1e-4):
        raise InputError(
            "The actions' shares change from the start of the log to its end, as in a ramp-up, "
            "so --randomized alone would compare different periods. Name the column of the "
            "date or phase with --strata, or give each row's probability with --propensity. "
            'If the odds never changed, and the log is only sorted, pass --strata "".'
        )
    if rows.trials is None and len(rows.names) <= MOST_LABELS:
        _refuse_segments(survey, rows, at)
    return design


def _refuse_segments(survey: Survey, rows: Rows, at: Ints) -> None:
    """Odds that differ by segment credit an action with what its segment would earn anyway."""
    others = sorted(survey.columns.keys() - survey.labels.keys() - survey.times.keys())
    for name in (*survey.uneven_labels, *others):
        cells, is_label = survey.columns[name], name in survey.labels
        if not _may_be_a_segment(name, cells, rows.actions):
            continue
        groups = survey.labels[name] if is_label else tenths(cells)
        if groups is not None and _changes_verdict(rows, groups[at]):
            cure = f"pass --strata {shown(name)}"
            if not is_label:
                cure = "name a column of its bands with --strata, or pass --propensity"
            raise InputError(
                f"The actions' shares differ with {shown(name)}, and comparing rows that are alike "
                f"in it gives another answer. If the odds differed, {cure}. {_NEVER_CHANGED}"
            )


def with_offers(design: Design, survey: Survey, propensity: str) -> Design:
    """Where the propensities of the actions that were taken add up to 1, no other was on offer."""
    rows, groupings = survey.rows, dict(survey.labels)
    periods = None
    if design.time in survey.times:
        periods = Periods(cuts=_entries(survey, survey.times[design.time]))
        groupings[design.time] = periods(survey.times[design.time])
    groupings[propensity] = np.unique(rows.probabilities, return_inverse=True)[1]
    shares = np.bincount(rows.actions, None, len(rows.names)) / len(rows)
    for name, groups in sorted(groupings.items(), key=lambda g: (g[0] == propensity, g[1].max())):
        cells, size = groups * len(shares) + rows.actions, (groups.max() + 1) * len(shares)
        if groups.max() >= MOST_LABELS or not has_one_propensity(cells, rows.probabilities):
            continue
        counts = np.bincount(cells, None, size).reshape(-1, len(shares))
        means = np.bincount(cells, rows.probabilities, size).reshape(counts.shape) / counts.clip(1)
        whole = np.abs(means.sum(axis=1) - 1) < 0.02
        absent = (counts == 0) & (np.outer(counts.sum(axis=1), shares) >= TELLING_ABSENCE)
        if whole[groups].mean() > 0.98 and absent.any() and whole[absent.any(axis=1)].all():
            note = (
                f"The propensities show that what was on offer differs with {shown(name)}. "
                "Actions are compared only where both could be chosen. If all always could, pass "
                '--strata "".'
            )
            own = periods if name == design.time else None
            return replace(design, strata=name, strata_periods=own, notes=(*design.notes, note))
    return design


def _only_through_rewards(rows: Rows, periods: Ints) -> bool:
    """Whether the shares change far less among the rows with low rewards, and among the rest."""
    high = rows.totals > np.median(rows.totals)
    if rows.trials is not None or not high.any():
        return False
    return min(evenness(periods[each], rows.actions[each]) for each in (high, ~high)) > 0.005


def _may_be_a_segment(name: str, cells: pl.Series, actions: Ints) -> bool:
    """Numbers, and answers of yes or no, that differ by action are usually its outcomes. But odds
    that differ by segment seldom add up to an even split of the whole log."""
    from scipy.special import chdtrc

    if not cells.head(1000).str.contains(r"(?i)^(-?[\d.]+|y|n|yes|no|true|false)$").any():
        return True
    counts = np.unique(actions, return_counts=True)[1]
    is_even = chdtrc(len(counts) - 1, len(counts) * counts.var() / counts.mean()) > 1e-3
    return not is_named_as_response(name) and (is_named_as_trait(name) or not is_even)


def _changes_verdict(rows: Rows, groups: Ints) -> bool:
    """Whether some action's lead is clear in only one of two regressions: with the groups' levels
    and without. A group that fixes the reward or the action came after them."""
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)

    def within(values: np.ndarray) -> Floats:
        return values - (np.bincount(groups, values) / sizes)[groups]  # type: ignore[no-any-return]

    def score(taken: Floats, rewards: Floats) -> float:
        return float(taken @ rewards / (np.sqrt(taken**2 @ rewards**2) or 1))

    rewards, residuals = rows.totals - rows.totals.mean(), within(rows.totals)
    for values in (rewards, 1.0 * rows.actions):
        if np.any(
            (np.bincount(groups, within(values) ** 2) <= 1e-9 * values.var()) & (sizes >= 100)
        ):
            return False
    for action in np.unique(rows.actions) if evenness(groups, rows.actions) < 1e-6 else ():
        taken = 1.0 * (rows.actions == action)
        scores = np.array([score(taken - taken.mean(), rewards), score(within(taken), residuals)])
        if np.ptp(scores) > 2 and np.ptp(np.sign(scores) * (abs(scores) > 2)):
            return True
    return False


def _entries(survey: Survey, times: Floats) -> tuple[float, ...]:
    """The times at which an action began late or ended early."""
    cuts, actions, ordered = set(), survey.rows.actions, np.sort(times)
    for action in np.unique(actions) if len(survey.rows.names) <= 50 else ():
        own = times[actions == action]
        start, end = ordered.searchsorted(own.min()), ordered.searchsorted(own.max(), side="right")
        share = len(own) / (end - start)
        cuts |= {at for at, n in ((start, start), (end, len(times) - end)) if n * share > 30}
    return tuple(ordered[sorted(cuts)].tolist())


def _separate_draws(design: Design, survey: Survey) -> Ints:
    """The first row of each unit, since a unit's other rows are no further evidence."""
    if (units := survey.units(design)) is None:
        return np.arange(len(survey.rows))
    order = np.argsort(survey.times.get(design.time or "", survey.rows.draws), kind="stable")
    return np.sort(order[np.unique(units[order], return_index=True)[1]])


def _grouped(values: Floats) -> Ints:
    """Neighbouring values in a few groups."""
    ranks: Ints = np.unique(values, return_inverse=True)[1]
    return ranks * _PERIODS // (ranks.max() + 1)  # type: ignore[no-any-return]


def _shares_drift(rows: Rows) -> bool:
    """Whether some action comes early or late, by the sum of its rows' numbers."""
    size, counts = float(len(rows)), np.bincount(rows.actions)
    gaps = np.bincount(rows.actions, np.arange(size) - (size - 1) / 2)
    variances = counts * (size - counts) * (size + 1) / 12
    return rows.trials is None and bool((gaps**2 > 3**2 * variances).any())


def _is_sorted(rows: Rows, periods: Ints) -> bool:
    """By the reward, or in runs of one action."""
    if np.count_nonzero(np.diff(rows.actions)) < 10 * len(rows.names):
        return True
    steps = np.diff(rows.totals)
    return bool((steps >= 0).all() or (steps <= 0).all() or _lag_one(rows, periods) > 0.5)


def _lag_one(rows: Rows, periods: Ints) -> float:
    """The correlation of neighbouring rows' actions, beyond what their periods' shares explain."""
    counts = _counts(rows, periods, None)
    agreement = np.sum(counts**2 / np.maximum(counts.sum(axis=1, keepdims=True), 1)) / len(rows)
    return float(1 - np.mean(np.diff(rows.actions) != 0) / max(1 - agreement, 0.01))


def _counts(rows: Rows, periods: Ints, weights: Floats | None) -> Ints:
    width = len(rows.names)
    return np.bincount(periods * width + rows.actions, weights, _PERIODS * width).reshape(-1, width)


def _confounds(rows: Rows, periods: Ints, level: float) -> bool:
    """Whether the shares differ by Pearson's test, and that moves some action's mean."""
    from scipy.special import chdtrc

    trials, outcomes = rows.trials, rows.totals
    counts = _counts(rows, periods, trials)
    used = counts.any(axis=1)
    sums = np.bincount(periods, outcomes, _PERIODS)
    means = sums[used] / counts.sum(axis=1)[used]
    spread = outcomes.std() if trials is None else np.sqrt(abs(means.mean() * (1 - means.mean())))
    counts = counts[used][:, counts.sum(axis=0) >= 20]  # rarer ones would upset the test
    if min(counts.shape) < 2:
        return False
    sizes = counts.sum(axis=0)
    expected = np.outer(counts.sum(axis=1), sizes) / sizes.sum()
    # Neighbours that were assigned together are not separate evidence.
    together = np.clip(2 / max(1 - _lag_one(rows, periods), 0.1) - 1, 1, _MOST_TOGETHER)
    statistic = np.sum((counts - expected) ** 2 / np.maximum(expected, 1)) / together
    moved = np.abs(means @ (counts - expected) / sizes) > 0.25 * spread / np.sqrt(sizes)
    return bool(moved.any() and chdtrc((len(counts) - 1) * (len(sizes) - 1), statistic) < level)
