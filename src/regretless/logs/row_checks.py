"""Refusing a row that cannot be a decision, by its number."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from regretless.core.errors import InputError, shown
from regretless.core.limits import MAX_MAGNITUDE
from regretless.logs.options import SMALLEST_PROPENSITY, ReadOptions
from regretless.logs.rows import PLACE_BITS, Rows

ROUNDING = 5e-7  # a 32-bit float is this close to the number meant
MAX_TRIALS = 2_000_000_000


def check_rows(rows: Rows, label: str, options: ReadOptions, outcomes: Sequence[str]) -> None:
    least, missing_reward = options.min_propensity, options.missing_reward

    def refusal(row: Any, fault: str) -> InputError:
        return InputError(f"In {label}, row {rows.places[row] % 2**PLACE_BITS + 1:,} {fault}")

    trials = rows.trials
    if trials is not None and missing_reward is not None:  # a total with no reward may lack both
        trials = np.where(np.isnan(trials) & np.isnan(rows.rewards), 0, trials)
    for name, amounts in zip(outcomes, rows.outcomes.T, strict=True):
        if missing_reward is not None:
            filler = 0 if isinstance(missing_reward, str) else missing_reward
            amounts = np.where(np.isnan(amounts), filler, amounts)
        where = f" in {shown(name)}" * bool(name)
        if not -MAX_MAGNITUDE <= amounts.min() <= amounts.max() <= MAX_MAGNITUDE:
            if np.isnan(amounts[row := np.argmin(np.abs(amounts) <= MAX_MAGNITUDE)]):
                raise refusal(
                    row,
                    f"has no reward{where}. If that means that nothing was earned, pass "
                    "--missing-reward 0. If it was not measured, or is not in yet, pass "
                    "--missing-reward drop.",
                )
            raise refusal(row, f"has the reward {amounts[row]:g}{where}, which is too large.")
        if trials is not None:
            whole = (amounts == amounts.round()) & (trials == trials.round())
            if not (fits := whole & (amounts >= 0) & (amounts <= trials)).all():
                if np.isnan(trials[row := np.argmin(fits)]):
                    raise refusal(row, "has no count of trials.")
                raise refusal(
                    row,
                    f"has {amounts[row]:g} successes{where} in {trials[row]:g} trials. With "
                    "--trials, the reward is a whole number, from 0 to the number of trials. For "
                    "a ratio of any two columns, pass --over in its place.",
                )
    if trials is not None and trials.sum() > MAX_TRIALS:
        raise InputError(f"{label} has more than {MAX_TRIALS:,} trials, which is the limit.")

    weights = np.zeros(1) if rows.weights is None else rows.weights
    if not (fits := (weights >= 0) & (weights <= MAX_MAGNITUDE)).all():
        what = "denominator" if options.over else "weight"
        raise refusal(np.argmin(fits), f"needs a {what} that is a number, and not negative.")

    if (given := rows.propensities) is not None:
        floor = (least or SMALLEST_PROPENSITY) * (1 - ROUNDING)
        if not floor <= given.min() <= given.max() <= 1 + ROUNDING:
            row = np.argmin((given >= floor) & (given <= 1 + ROUNDING))
            raise refusal(row, propensity_fault(given[row], least))

    if rows.offers is not None:
        entries, own = rows.offer_entries, np.full(len(rows), -1.0)
        taken = entries.columns == rows.actions[at := entries.rows()]
        own[at[taken]] = entries.values[taken]
        for row in np.flatnonzero(own <= 0)[:1]:
            why = "whose probability was 0" if own[row] == 0 else "which was not on offer"
            raise refusal(row, f"has the action {shown(rows.names[rows.actions[row]])}, {why}.")


def propensity_fault(value: float, least: float | None) -> str:
    if np.isnan(value):
        return "has no propensity."
    if value < 0:
        cause = "Is it a logarithm? If so, pass its exponential."
    elif 1 < value <= 100:
        cause = "Is it a percentage, or a weight? If so, divide it by 100, or invert it."
    elif value > 100:
        cause = "Is it a weight? If so, invert it."
    elif value == 0:
        cause = "The action was taken, so was the number rounded, or a default?"
    else:
        limit = f"--min-propensity, {least}" if least else f"the limit, {SMALLEST_PROPENSITY:g}"
        return f"has the propensity {value:.9g}, which is below {limit}."
    return f"has the propensity {value:g}, but a probability is above 0 and at most 1. {cause}"
