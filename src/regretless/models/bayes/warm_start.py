"""A model fitted at once to weighted past rounds."""

from collections.abc import Sequence

import numpy as np

from regretless.core.action_index import ActionIndex
from regretless.core.actions import Action
from regretless.core.arrays import Floats
from regretless.core.contexts import Contexts
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.model import BayesModel, one_thread
from regretless.models.bayes.rounds import SLOT, TIME, WEIGHT

_REFITS = 4  # the prior and the features settle over a few


def warm_started(
    ids: Sequence[Action], outcomes: Floats, sides: Sequence[Contexts], epochs: Floats, now: int
) -> BayesModel:
    """`outcomes` are as in `PastRounds`, `sides` their contexts and actions' features, in order."""
    model = BayesModel(Hyperparameters())
    model.action_index, model.now = ActionIndex(ids), now
    slots = outcomes[:, SLOT].astype(np.int64)
    model.rounds.append(slots, np.zeros(len(slots)), 0, None)
    model.rounds.outcomes[:] = outcomes
    for side, given in zip(model.rounds.sides, sides, strict=True):
        side.append([given])
    model.constants.enrol(len(model.action_index))
    model.constants.update(outcomes)
    if model.constants.outgrown:
        model.begin(np.bincount(slots, outcomes[:, WEIGHT], len(model.action_index)).astype(float))
        assert model.kept is not None
        model.kept.regressions[0].epochs = epochs[epochs > outcomes[0, TIME]]
        with one_thread():
            for _ in range(_REFITS):
                model.kept.refit(model.rounds)
    return model
