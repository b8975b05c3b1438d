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
    raise InputError(
        f"A reward must be a finite number of at most {MAX_MAGNITUDE:g} in size, "
        f"not {shown(reward)}."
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
