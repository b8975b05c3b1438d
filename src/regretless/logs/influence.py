"""Finding context columns that the action influenced.

If a column was known before the action was drawn, then among the rows in any set of its values
an action's weight, 1/propensity where it was taken and 0 elsewhere, averages at most 1. So a bet
that it is higher cannot be expected to gain, and the mean wealth of all such bets reaches 1/α
with probability at most α. That holds at any sample size, however large the weights.
"""

import math
from collections.abc import Container
from dataclasses import replace

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.contexts import Contexts
from regretless.core.errors import InputError, listed
from regretless.core.frames import read_contexts
from regretless.features.column_bins import Bins, choose_bins
from regretless.logs.design import RUN
from regretless.logs.log import Log
from regretless.logs.rows import Rows, draws_for

FALSE_POSITIVE_RATE = 0.001
_BETS = (0.01, 0.03, 0.08, 0.2, 0.45, 0.9)
_NEAR, _FAR, _MOST_TOGETHER = range(1, 11), 50, 5
_MOST_ROWS, _MOST_CELLS = 300_000, 10_000_000


def tested_rows(log: Log, context: bool = True) -> Rows:  # noqa: PT028
    """A sample with one row for each unit, since a unit's rows are not separate evidence."""
    rows = log.sample(min(_MOST_ROWS, _MOST_CELLS / max(len(log.context or ()), 1)), context)
    rows = log.thinned(rows)
    if rows.units is None or log.design.assigned == RUN:  # a long run is more often the control's
        return replace(rows, units=None)
    shuffled = np.argsort(draws_for(rows.places, rows.seed + 1))
    return rows.take(shuffled[np.unique(rows.units[shuffled], return_index=True)[1]])


def refuse_influenced(log: Log, name: str) -> None:
    """Refuses a column of the log's table if the action influenced it."""
    if log.observational:
        return
    rows = tested_rows(log.with_columns([name]), context=False)
    assert rows.extra is not None
    refuse_late(log, rows, read_contexts(rows.extra.get_column(name).to_frame()))


def refuse_late(log: Log, rows: Rows, contexts: Contexts, among: Container[str] = ()) -> None:
    if late := [name for name in influenced(rows, contexts) if not among or name in among]:
        raise refusal(late, log)


def influenced(rows: Rows, contexts: Contexts) -> list[str]:
    """The names of the columns that the action predicts better than its propensities allow."""
    actions = np.unique(rows.actions, return_inverse=True)[1]
    weights = 1 / rows.probabilities
    # An action that is too frequent everywhere has wrong propensities, which is no column's fault.
    weights /= np.maximum(np.bincount(actions, weights) / len(rows), 1)[actions]
    gains = [np.log1p(bet * weights / (1 - bet)) for bet in _BETS]
    all_bins, together = choose_bins(contexts), assigned_together(rows)
    found = []
    for bins in all_bins:
        codes = bins.codes(contexts.cells[:, contexts.layout.position[bins.column]])
        cells = codes.astype(np.int64) * (actions.max() + 1) + actions
        sizes = np.bincount(codes, minlength=bins.size)
        by_bin = np.array(
            [
                np.bincount(cells, gain, bins.size * (actions.max() + 1)).reshape(bins.size, -1)
                + sizes[:, None] * math.log1p(-bet)
                for bet, gain in zip(_BETS, gains, strict=True)
            ]
        )
        wealth = _sets(bins) @ by_bin / together
        if np.logaddexp.reduce(wealth, axis=None) >= math.log(
            wealth.size * len(all_bins) / FALSE_POSITIVE_RATE
        ):
            found.append(bins.column.name)
    return list(dict.fromkeys(found))


def assigned_together(rows: Rows) -> float:
    """How many neighbouring rows seem to share one draw of the action, as a household's do.

    It is 1 unless near rows agree far more often than distant ones, so a sorted log gives 1.
    """
    if rows.units is not None or len(rows) < 20 * _FAR:
        return 1.0
    *near, far = (np.mean(rows.actions[lag:] == rows.actions[:-lag]) for lag in (*_NEAR, _FAR))
    if far > 0.9 or near[0] - far < 0.05 + 3 / math.sqrt(len(rows)):
        return 1.0
    return float(np.clip(1 + 2 * np.sum(np.subtract(near, far)) / (1 - far), 1, _MOST_TOGETHER))


def _sets(bins: Bins) -> Floats:
    """Each bin alone, and for numbers all that lie below or above each edge."""
    alone = np.eye(bins.size)
    if bins.column.is_text:
        return np.vstack([alone, 1 - alone])
    below = np.tri(bins.size - 1, bins.size)
    return np.vstack([alone, below, below[-1] - below[:-1]])


def refusal(names: list[str], log: Log) -> InputError:
    these, they = ("column", "it") if len(names) == 1 else ("columns", "they")
    other = " If the odds depended on the context, the log needs --propensity or --strata."
    return InputError(
        f"The action predicts the {these} {listed(names, 100)} better than chance allows, so "
        f"{they} probably came after it, and would make any policy look good. Use only what was "
        "known before the action was chosen."
        + (other if log.randomized else " If it was, check the propensities.")
        + (" If rows were assigned in groups, name the group with --unit." if not log.unit else "")
    )
