"""Checks of the rewards that users report."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from regretless.core.actions import Action, ActionLookup, Offer
from regretless.core.arrays import Floats
from regretless.core.errors import InputError, listed, shown
from regretless.core.limits import MAX_MAGNITUDE

PLAIN = ""  # the name of a plain reward, as an outcome
PLAIN_NUMBERS = (float, int, bool, np.float64)


def read_reward(reward: Any) -> float:
    if type(reward) in PLAIN_NUMBERS and abs(reward) <= MAX_MAGNITUDE:
        return float(reward)
    if isinstance(reward, np.ndarray | np.generic) and reward.ndim == 0:
        reward = reward.tolist()  # None if it is masked
    elif isinstance(reward, Decimal):
        reward = float(reward)
    if isinstance(reward, int | float | Real) and abs(reward) <= MAX_MAGNITUDE:  # type: ignore[operator]
        return float(reward)
    named = " To name outcomes, give each a worth, as in Bandit(actions, worth={...})."
    raise InputError(
        f"A reward must be a finite number of at most {MAX_MAGNITUDE:g} in size, "
        f"not {shown(reward)}.{named * isinstance(reward, Mapping)}"
    )


def read_rewards(rewards: Any, rows: int) -> Floats:
    """One reward for each of `rows` decisions."""
    if type(rewards) is not np.ndarray or rewards.shape != (rows,):
        rewards = as_rows(rewards, rows)
    if type(rewards) is np.ndarray and rewards.ndim == 1 and rewards.dtype.kind in "biuf":
        values: Floats = rewards.astype(np.float64)
        if np.count_nonzero(np.abs(values) <= MAX_MAGNITUDE) == rows:
            return values
    values = np.empty(rows)
    for row, reward in enumerate(rewards):
        try:
            values[row] = read_reward(reward)
        except InputError as error:
            raise InputError(f"Row {row}: {error}") from None
    return values


def read_outcomes(given: Any, names: Sequence[str]) -> list[float]:
    """One decision's amount of each named outcome: 0 if it is absent, and NaN if it is None."""
    if not isinstance(given, Mapping):
        if len(names) > 1:
            raise InputError(
                f"The outcomes are {listed(names)}, so give a dict such as {{{names[0]!r}: 1}}, "
                f"or {{}} if nothing happened, not {shown(given)}."
            )
        return [read_reward(given)]
    amounts = [0.0] * len(names)
    for name, amount in given.items():
        at = place_of(name, names)
        try:
            amounts[at] = np.nan if amount is None else read_reward(amount)
        except InputError as error:
            raise InputError(f"In {shown(name)}: {error} None says it was not measured.") from None
    return amounts


def read_outcome_rows(given: Any, names: Sequence[str], rows: int) -> Floats:
    """(rows, outcomes), from a column for each outcome or a dict for each row."""
    if hasattr(given, "columns"):
        given = {name: given[name] for name in getattr(given, "column_names", given.columns)}
    amounts = np.zeros((rows, len(names)))
    if len(names) == 1 and hasattr(given, "dtype") and np.asarray(given).dtype.kind != "O":
        return read_rewards(given, rows)[:, None]
    if not isinstance(given, Mapping):
        for row, own in enumerate(as_rows(given, rows)):
            try:
                amounts[row] = read_outcomes(own, names)
            except InputError as error:
                raise InputError(f"Row {row}: {error}") from None
        return amounts
    for name, column in given.items():
        at = place_of(name, names)
        try:
            amounts[:, at] = np.nan if column is None else _with_gaps(as_rows(column, rows), rows)
        except InputError as error:
            raise InputError(f"In {shown(name)}: {error}") from None
    return amounts


def place_of(name: object, names: Sequence[str]) -> int:
    if name not in names:
        known = "one plain reward" if PLAIN in names else listed(names, len(names))
        raise InputError(
            f"There is no outcome {shown(name)}: this learns {known}. To learn one "
            "that counts for nothing, give it a worth of 0."
        )
    return names.index(name)


def _with_gaps(column: Any, rows: int) -> Floats:
    """NaN is how arrays and data frames hold None."""
    if type(column) is np.ndarray and column.ndim == 1 and column.dtype.kind in "biuf":
        gaps = column != column
        filled: Any = np.where(gaps, 0, column)
    else:
        cells = column.tolist() if isinstance(column, np.ndarray) else column
        gaps = [cell is None or (isinstance(cell, float) and cell != cell) for cell in cells]
        filled = [0 if gap else cell for gap, cell in zip(gaps, cells, strict=True)]
    return np.where(gaps, np.nan, read_rewards(filled, rows))


def as_rows(rewards: Any, rows: int) -> Any:
    """`rewards` as an array or a list, once it is known to have `rows` entries."""
    if hasattr(rewards, "columns") and hasattr(rewards, "to_numpy"):
        raise InputError("Rewards come as one column, a list or an array, not as a data frame.")
    if hasattr(rewards, "to_numpy"):
        rewards = np.asarray(rewards)
    single = isinstance(rewards, str | bytes | Mapping | set) or getattr(rewards, "ndim", 1) == 0
    if single or not isinstance(rewards, Iterable):
        raise InputError(f"Give a list with one reward for each decision, not {shown(rewards)}.")
    if not isinstance(rewards, np.ndarray):
        rewards = list(rewards)
    if len(rewards) != rows:
        raise InputError(f"There are {rows:,} decisions but {len(rewards):,} rewards.")
    return rewards


def read_full_reward(rewards: Any, offer: Offer) -> list[float]:
    """Every offered action's reward, from a dict, in the offer's order."""
    if not isinstance(rewards, Mapping):
        raise InputError(
            "Full information means the reward of every action on offer, as in "
            f"{{action: reward}}, not {shown(rewards)}."
        )
    given, values = ActionLookup(rewards), list(rewards.values())
    if absent := [action for action in offer.ids if action not in given]:
        raise InputError(f"Full information needs a reward for {listed(absent)} too.")
    return [read_reward(values[given[action]]) for action in offer.ids]


def read_full_rewards(rewards: Any, rows: int, offer: Offer, order: Sequence[Action]) -> Floats:
    """A (rows, actions on offer) array, from dicts or from rows of numbers in `order`."""
    values = np.empty((rows, len(offer)))
    for row, given in enumerate(as_rows(rewards, rows)):
        try:
            if isinstance(given, list | tuple | np.ndarray):
                if len(given) != len(order):
                    raise InputError(
                        f"There are {len(order):,} actions but {len(given):,} rewards."
                    )
                given = dict(zip(order, given, strict=True))
            values[row] = read_full_reward(given, offer)
        except InputError as error:
            raise InputError(f"Row {row}: {error}") from None
    return values
