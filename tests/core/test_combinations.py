from datetime import date

import numpy as np
import pytest

import regretless as rl


def test_one_part_keeps_its_values_as_ids():
    assert rl.combinations(price=range(5, 8)) == {p: {"price": p} for p in (5, 6, 7)}


def test_a_decision_gives_its_parts_wherever_it_has_been():
    actions = rl.combinations(subject=["a", "b"], hour=[8, 12, 18], urgent=[True, False])
    assert len(actions) == 12
    assert actions["b/12/true"] == {"subject": "b", "hour": 12, "urgent": True}
    for bandit in (first := rl.Bandit(actions, seed=0), rl.load(first.to_bytes())):
        decision, batch = bandit.decide({"x": 1}), bandit.decide_many([{"x": 1}] * 9)
        assert decision.features == actions[decision.action]
        assert rl.Decision.from_json(decision.to_json()).features == decision.features
        assert batch.features == [actions[action] for action in batch.action]


def test_features_keep_their_types_and_leave_out_vectors():
    bandit = rl.Bandit({"story": {"day": date(2026, 1, 2), "embedding": np.ones(8)}})
    assert rl.load(bandit.to_bytes()).decide().features == {"day": date(2026, 1, 2)}
    assert rl.Bandit(["a"]).decide().features == {}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({}, "each part"),
        ({"subject": "abc"}, "part 'subject'"),
        ({"subject": []}, "part 'subject'"),
        ({"hour": [8, 8.0]}, "listed twice"),
        ({"a": ["x/y", "x"], "b": ["z", "y/z"]}, "'x/y/z' is listed twice"),
        ({"a": range(1000), "b": range(1000)}, "1,000,000 actions"),
    ],
)
def test_bad_parts_are_named(parts, message):
    with pytest.raises(rl.InputError, match=message):
        rl.combinations(**parts)
