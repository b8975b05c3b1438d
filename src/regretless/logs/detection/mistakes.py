"""Totals, weights and probabilities that were taken for something else."""

import numpy as np
import polars as pl

from regretless.core.arrays import Floats
from regretless.core.errors import InputError, shown
from regretless.logs.detection.names import is_named_as_weight
from regretless.logs.log import Log
from regretless.logs.terms import DECISION_ID, split_ids
from regretless.tables.numbers import read_numbers

_ROWS_PREVIEWED, _ROWS_COMPARED = 100, 100_000
_FEWEST_FOR_A_TEST = 3
_ROUNDED_BY = 0.005  # a logged probability may have only two decimals


def refuse_mistakes(log: Log) -> None:
    options = log.options
    if options.over and options.context and options.context != options.columns_if_unnamed:
        raise InputError("--over compares whole actions, so leave out --context.")
    if options.check_influence and not (options.over or options.weight):
        if options.trials is None:
            _refuse_unstated_totals(log)
        if options.propensity and options.propensity_of is None:
            _refuse_one_actions_probability(log)
        if options.weight is None:
            _refuse_unstated_weights(log)
            _refuse_only_responders(log)


def _refuse_only_responders(log: Log) -> None:
    """Of a campaign's results. `learn` has a stricter check of its own."""
    if log.summary.lowest <= 0 or log.advice or DECISION_ID not in log.spare:
        return
    ids = log.first_rows([DECISION_ID], _ROWS_COMPARED).to_series()
    decided = split_ids(ids).drop_nulls("row").group_by("batch").agg(pl.max("row"))["row"].sum()
    if len(log) < 0.9 * int(decided):
        raise InputError(
            f"The ids show that these are {len(log):,} of at least {decided:,} decisions, and all "
            "of them earned something. If a join dropped the others, keep every row, and pass "
            f"--missing-reward 0. If not, remove the column {DECISION_ID!r}."
        )


def _refuse_unstated_totals(log: Log) -> None:
    """Asks which is meant, if dividing by a column of counts would change the leader."""
    action, reward = str(log.options.action), log.reward_name
    if log.objective.worth or log.summary.binary or log.summary.lowest < 0 or len(log.actions) < 2:
        return
    names = list(_counts(log, list(log.spare), _ROWS_PREVIEWED))
    if not names:
        return
    table = log.first_rows([action, reward], _ROWS_COMPARED)
    actions, rewards = table[action].rank("dense").to_numpy() - 1, _numbers(table[reward])
    rows, total = np.bincount(actions), np.bincount(actions, np.nan_to_num(rewards))
    sign = log.objective.sign
    for name, counts in _counts(log, names, _ROWS_COMPARED).items():
        means = np.bincount(actions, counts) / rows
        leaders = [np.argmax(sign * total / rows / per) for per in (1, np.maximum(means, 1e-9))]
        # Where the counts differ only by chance, so does the change of leader.
        error = np.sqrt(sum(np.var(counts[actions == a]) / max(rows[a] - 1, 1) for a in leaders))
        differ = rows[leaders].min() < _FEWEST_FOR_A_TEST or np.ptp(means[leaders]) > 5 * error
        if (leaders[0] != leaders[1] and differ) or len(table) == len(log.actions):
            raise InputError(
                f"Is each row a total? {shown(reward)} is never above {shown(name)}, and the "
                "answer depends on which is meant. If it counts successes among that many, pass "
                f'--trials {shown(name)}. If each row is one decision, pass --trials "". '
                f"For the ratio of the two, pass --over {shown(name)}."
            )


def _refuse_unstated_weights(log: Log) -> None:
    """Where rows with no reward were thinned out, every rate looks too high."""
    if log.objective.worth or not log.spare:
        return
    table = log.first_rows([log.reward_name, *log.spare], 10 * _ROWS_PREVIEWED)
    rewarded = np.nan_to_num(_numbers(table[log.reward_name])) != 0
    for name in log.spare if 5 <= rewarded.sum() <= len(table) - 5 else ():
        if not (named := is_named_as_weight(name)) and table[name].n_unique() != 2:
            continue
        weights = _numbers(table[name])
        least = 1.5 if named else 5
        if (weights[rewarded] == 1).all() and (weights[~rewarded] >= least).all():
            raise InputError(
                f"Were rows with no reward sampled? {shown(name)} is 1 wherever there is a reward, "
                "and higher elsewhere. If it is one over the probability that a row was kept, pass "
                f'--weight {shown(name)}. If no row was left out, pass --weight "".'
            )


def _counts(log: Log, names: list[str], rows: int) -> dict[str, np.ndarray]:
    """Those columns that hold whole numbers, none of them below a reward that is whole too."""
    table = log.first_rows([log.reward_name], rows)
    rewards = np.nan_to_num(_numbers(table[log.reward_name]))
    if not names or (rewards % 1).any():
        return {}
    columns = {column.name: _numbers(column) for column in log.first_rows(names, rows)}
    return {
        n: c for n, c in columns.items() if ((c >= rewards) & (c == c.round()) & (c < 1e15)).all()
    }


def _numbers(cells: pl.Series) -> np.ndarray:
    return read_numbers(cells.alias(""), decimal_comma=False).to_numpy()


def _refuse_one_actions_probability(log: Log) -> None:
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
