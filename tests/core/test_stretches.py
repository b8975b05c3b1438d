from datetime import timedelta

import numpy as np
import pytest

import regretless as rl


class Listener(rl.Learner):
    name, learns_early = "listener", True

    def _probabilities(self, contexts, offer):
        return np.full((len(contexts), len(offer)), 1 / len(offer))

    def _learn(self, draw, rewards):
        self.heard += draw.during.tolist()


def test_stretches_reach_the_learner_row_by_row():
    learner = Listener(["a", "b"])
    learner.heard, batch = [], learner.decide_many([{}, {}])
    learner.learn(batch[0], 1, during=(timedelta(0), timedelta(hours=1)))
    learner.learn_many(batch, [0, 1], during=([1, 2], 9))
    learner.learn_many([batch[1], learner.rank({}, 2)], [0, [1, 0]], during=(3, [4, 5]))
    assert learner.heard == [[0, 3600], [1, 9], [2, 9], [3, 4], [3, 5], [3, 5]]


@pytest.mark.parametrize("during", [5, (5, 5), (-1, 5), (0, np.inf), ("0", "5"), (0, 1, 2)])
def test_a_bad_stretch_is_refused(during):
    learner = Listener(["a", "b"])
    with pytest.raises(rl.InputError, match="two ages"):
        learner.learn(learner.decide(), 1, during=during)


def test_a_classical_learner_refuses_a_stretch():
    learner = rl.LinUCB(["a", "b"])
    with pytest.raises(rl.InputError, match="whole rewards"):
        learner.learn(learner.decide({"x": 1}), 1.0, during=(0, 5))
