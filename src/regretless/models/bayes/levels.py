"""Spells in which all rewards were worse than they are now, such as an outage or a slow start.

Left in, they count against whichever actions were played then, and those are never played again
to put it right. Spells of better rewards are left in: they make the learner try other actions,
which is the only way to tell a fall of all rewards from a fall of one action's.
"""

import numpy as np

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import kernel
from regretless.models.bayes.posterior import Solution, links_of
from regretless.models.bayes.rows import Rows

STEP_NEEDS = 4.0  # standard errors
_STEP_VARIANCE = 4.0
_FARTHEST = 3.0  # standard deviations
_MOST_SPELLS, _FEWEST_ROWS = 64, 16  # the level can step between spells
_DEEP, _DEEPEST = 0.5, 2.0  # on the logit scale, for one turn


class Levelling:
    """Looks for such spells at each turn of a fit, until a turn finds none."""

    def __init__(self, times: Floats, logistic: bool, direction: float) -> None:
        self._logistic, self._direction = logistic, direction
        self._count = min(len(times) // _FEWEST_ROWS, _MOST_SPELLS)
        self._spells = times.argsort().argsort() * self._count // len(times)
        self._pursued: list[int] = []
        self.lowered, self.done = np.zeros(len(times)), self._count < 2

    def dips(self, rows: Rows, solution: Solution, noise: float) -> Floats:
        """What to add to the shifts of `rows`, which `solution` was fitted to."""
        before = np.triu(np.ones((self._count, self._count - 1)))  # the spells that a step moves
        precision, moments = self._evidence(rows, solution, noise)
        precision = before.T @ precision @ before + np.eye(self._count - 1) / _STEP_VARIANCE
        moments = moments @ before

        chosen = self._pursued or _clear_steps(precision, moments)
        covariance = np.linalg.inv(precision[np.ix_(chosen, chosen)])
        steps = covariance @ moments[chosen]
        if not self._pursued:  # picked for their size, so one that is only just clear counts half
            steps *= steps**2 / (steps**2 + STEP_NEEDS**2 * covariance.diagonal())
        deepest = _DEEPEST if self._logistic else np.inf
        depths = np.clip(-self._direction * before[:, chosen] @ steps, 0, deepest)
        # Newton's method nears a chance of zero by short moves, soon too short to be clear.
        self._pursued = chosen if self._logistic and depths.max() > _DEEP else []
        self.done = not depths.any()
        dips: Floats = -self._direction * depths[self._spells]
        self.lowered += dips
        return dips

    def _evidence(self, rows: Rows, solution: Solution, noise: float) -> tuple[Floats, Floats]:
        """The precision and moments of each spell's level, with the weights free to follow."""
        curvature, pull = rows.linearised(self._logistic, noise)
        residuals = pull - curvature * links_of(rows, solution.weights)
        if not self._logistic:  # one large reward is no rise
            reach = _FARTHEST * curvature * noise**0.5
            residuals = np.clip(residuals, -reach, reach)
            residuals -= curvature * residuals.sum() / curvature.sum()
        overlaps = np.zeros((len(solution.weights), self._count, rows.features.shape[1]))
        _add_up(rows.features, curvature, rows.members, self._spells, overlaps)
        moved = overlaps @ solution.alone
        total = moved.sum(axis=0)
        precision = np.diag(np.bincount(self._spells, curvature).astype(float))
        precision -= (moved @ overlaps.transpose(0, 2, 1)).sum(axis=0)
        precision += total @ solution.tie @ total.T / len(moved)
        return precision, np.bincount(self._spells, residuals).astype(float)


def _clear_steps(precision: Floats, moments: Floats) -> list[int]:
    """Forward selection of the steps that are beyond luck."""
    chosen = set()
    for _ in range(len(moments)):
        left = np.maximum(precision.diagonal(), 1 / _STEP_VARIANCE)
        best = int(np.argmax(moments**2 / left))
        if moments[best] ** 2 < STEP_NEEDS**2 * left[best]:
            break
        chosen.add(best)
        share = precision[best] / left[best]
        moments = moments - share * moments[best]
        precision = precision - np.outer(share, precision[best])
    return sorted(chosen)


@kernel
def _add_up(
    features: Singles, curvature: Floats, members: Ints, spells: Ints, sums: Floats
) -> None:
    for row in range(len(features)):
        own = sums[members[row], spells[row]]
        for term in range(len(own)):
            own[term] += curvature[row] * features[row, term]
