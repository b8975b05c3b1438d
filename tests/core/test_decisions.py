import enum

import numpy as np
import pandas as pd
import pytest

import regretless as rl


def test_a_decision_cannot_change():
    decision = rl.Uniform(["a", "b"]).decide({})
    with pytest.raises(AttributeError):
        decision.action = "b"
    decision.probabilities["a"] = 1
    assert decision.probabilities == {"a": 0.5, "b": 0.5}


def test_part_of_a_batch_is_a_batch():
    decisions = rl.Uniform(range(9), seed=0).decide_many([{"row": row} for row in range(6)])
    assert (
        decisions[np.arange(6) % 2 == 1].action == decisions.action[1::2] == decisions[1::2].action
    )
    assert (decisions[-1].action, decisions[-1].context) == (decisions.action[5], {"row": 5})


def test_a_decision_rebuilt_from_records_teaches_the_same():
    original, rebuilt = rl.LinTS(["a", "b"], seed=0), rl.LinTS(["a", "b"], seed=0)
    for x in range(30):
        decision = original.decide({"x": x})
        original.learn(decision, x % 3)
        rebuilt.learn(rl.Decision({"x": x}, decision.action, decision.probability), x % 3)
    np.testing.assert_allclose(rebuilt.probabilities({"x": 3}), original.probabilities({"x": 3}))


def test_learn_says_what_it_takes():
    learner = rl.LinUCB(["a"])
    with pytest.raises(rl.InputError, match="use learn_many"):
        learner.learn(learner.decide_many([{}]), 1)
    with pytest.raises(rl.InputError, match="list of decisions"):
        learner.learn_many(["a"], [1])


@pytest.mark.parametrize("method", ["decide_many", "probabilities"])
def test_a_batch_too_large_for_memory_is_refused(method):
    with pytest.raises(rl.InputError, match="at most 50,000 rows"):
        getattr(rl.Uniform(range(10_000)), method)(np.zeros((50_001, 1)))


def test_a_table_or_a_plain_enum_is_refused_as_actions():
    with pytest.raises(rl.InputError, match="must be a list"):
        rl.Uniform(pd.DataFrame({"id": ["a", "b"]}))
    with pytest.raises(rl.InputError, match="Use its value"):
        rl.Uniform(enum.Enum("Offer", "GIFT NOTHING"))
