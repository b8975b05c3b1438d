"""Dependent rounding: a draw for each row with exactly its probabilities, and with steady totals.

Independent draws would overshoot a cap half the time. Here each pair of columns is settled by
systematic sampling (Madow, 1949, "On the theory of systematic sampling, II"). No step changes a
row's expected entries, and no step moves a column's total by as much as the largest weight.
"""

from itertools import combinations

import numpy as np

from regretless.core.arrays import Floats, Ints


def largest_excess(columns: int, weights: Ints) -> int:
    """A column's weighted count differs from its expectation by less than this."""
    return (columns - 1) * int(weights.max())


def draw_together(probabilities: Floats, weights: Ints, rng: np.random.Generator) -> Ints:
    """A column for each row of (rows, columns) probabilities. A row counts `weights` times."""
    mass = probabilities.T.copy()
    for first, second in combinations(mass, 2):
        rows = rng.permutation(np.flatnonzero((first > 0) & (second > 0)))
        # In order of what is at stake, so that the errors of neighbours cancel.
        rows = rows[np.argsort((first + second)[rows] * weights[rows], kind="stable")]
        stake = first[rows] + second[rows]
        steps = np.floor(rng.random() + np.cumsum(first[rows] / stake))
        won = np.diff(steps, prepend=0) > 0
        first[rows], second[rows] = stake * won, stake * ~won
    chosen: Ints = mass.argmax(axis=0)
    return chosen
