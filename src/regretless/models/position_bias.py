"""How much less each position of a ranking is seen, for the classical learners.

This is the position-based click model (Craswell, Zoeter, Taylor and Ramsey, 2008): an action's
mean reward at a position is its mean at the top, times the position's examination probability.
A round there then counts as that fraction of a round, as in PBM-UCB (Lagrée, Vernade and Cappé,
2016).
"""

from collections.abc import Callable

import numpy as np

from regretless.core.action_index import ActionIndex
from regretless.core.arrays import Floats
from regretless.core.decision import Draw
from regretless.core.state import Stored, stored_as
from regretless.models.cell_means import with_room

_POSITIONS = 50  # lower ones are taken to be like the last of these
_ACTION_PRIOR, _POSITION_PRIOR = 2.0, 1.0  # in rewards of the usual size
_LEAST, _MOST = 0.02, 4.0
_SWEEPS = 20


class PositionBias(Stored):
    """Fits earnings = times shown × the action's rate × examination, by turns.

    A position's plain average would blame it for the poorer actions that are put there. The prior
    on the rates allows for actions moving down after bad luck, and up after good.
    """

    _stored = stored_as(
        "examination", table="_table", rows="_rows", due="_due", paid="_paid", size="_size"
    )

    def __init__(self) -> None:
        self.examination = np.ones(1)  # of each position, if the top's is 1
        self._table = np.zeros((1, 1, 2))  # (action's slot, position): times shown, and earnings
        self._rows = self._due = self._paid = 0
        self._size = 0.0  # the mean size of the rewards other than 0

    def teach(
        self,
        draw: Draw,
        rewards: Floats,
        learn: Callable[[Draw, Floats, float], None],
        action_index: ActionIndex,
    ) -> None:
        """Hand the rows to `learn` with their weights. It must give their actions slots."""
        if draw.shown_at is None:
            learn(draw, rewards, 1.0)
            return
        for row, position in enumerate(draw.shown_at.tolist()):
            weight = self.examination.item(min(position, len(self.examination) - 1))
            learn(draw.take(np.array([row])), rewards[row : row + 1], weight)
            slot = action_index.slots(draw.offer).item(draw.chosen.item(row))
            self._count(slot, min(position, _POSITIONS - 1), abs(rewards.item(row)))

    def _count(self, slot: int, position: int, size: float) -> None:
        if size and self._paid:  # an outlier counts as no more than a large reward
            size = min(size, 10 * self._size)
        if size:
            self._paid += 1
            self._size += (size - self._size) / self._paid
        self._table = with_room(self._table, slot + 1, position + 1)
        self._table[slot, position] += 1.0, size and size / self._size
        self._rows += 1
        if self._rows >= self._due and self._paid:
            self._fit()
            self._due = self._rows + max(self._rows // 10, 16)

    def _fit(self) -> None:
        shown, earned = self._table[:, :, 0], self._table[:, :, 1]
        by_action, by_position = earned.sum(axis=1), earned.sum(axis=0)
        seen = np.pad(self.examination, (0, shown.shape[1] - len(self.examination)), "edge")
        for _ in range(_SWEEPS):
            views = shown @ seen
            usual_rate = by_action.sum() / views.sum()
            rates = (by_action + _ACTION_PRIOR) / (views + _ACTION_PRIOR / usual_rate)
            seen = (by_position + _POSITION_PRIOR) / (rates @ shown + _POSITION_PRIOR)
            seen = np.clip(seen / seen[0], _LEAST, _MOST)
        self.examination = seen
