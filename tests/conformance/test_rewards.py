"""Rewards in any unit and any order; bad input changes nothing."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from subjects import (
    ACTIONS,
    assert_valid,
    build,
    by_segment,
    each_learner,
    feedback,
    messy_contexts,
    play,
    trained,
)

import regretless as rl


@each_learner()
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, "1", None, [1.0], 10**400, 1j])
def test_a_bad_reward_is_refused_and_the_whole_batch_with_it(name, bad):
    learner = trained(name, 30)
    decisions = learner.decide_many(messy_contexts(3))
    before = learner.to_bytes()
    rewards = [
        feedback(learner, d, lambda _, r=r: r) for d, r in zip(decisions, [1, 0, bad], strict=True)
    ]
    with pytest.raises(rl.InputError, match="finite number"):
        learner.learn(decisions[2], rewards[2])
    for batch in (decisions, list(decisions)):
        with pytest.raises(rl.InputError, match="Row 2"):
            learner.learn_many(batch, rewards)
        with pytest.raises(rl.InputError, match="3 decisions but 2 rewards"):
            learner.learn_many(batch, rewards[:2])
    assert learner.to_bytes() == before


@each_learner()
@pytest.mark.parametrize("bad", [math.inf, -math.inf, 1e200, object(), [0.0, math.inf]])
def test_a_bad_feature_is_refused_by_name(name, bad):
    learner = trained(name, 30)
    learner.decide({"age": 1.0})
    before = learner.to_bytes()
    with pytest.raises(rl.InputError, match="'age"):
        learner.decide({"age": bad})
    with pytest.raises(rl.InputError, match=r"Row 1.*'age"):
        learner.decide_many([{"age": 1}, {"age": bad}])
    assert learner.to_bytes() == before


@each_learner("takes_any_reward")
@pytest.mark.parametrize(("low", "high"), [(0, 480), (-1, 0), (-1001, -1000), (0, 1e-9)])
def test_any_unit_of_reward_does_as_well_as_zero_and_one(name, low, high):
    contexts = messy_contexts(400)
    right = by_segment(contexts)

    def earned(low, high):
        decisions = play(
            build(name, ["a", "b"]), contexts, lambda t, a: high if right(t, a) else low
        )
        return np.mean([right(turn, d.action) for turn, d in enumerate(decisions)])

    assert earned(0, 1) > 0.8
    assert earned(low, high) == pytest.approx(earned(0, 1), abs=0.02)


@each_learner(without=["takes_any_reward"])
@pytest.mark.parametrize("reward", [480, -1])
def test_a_reward_outside_a_proofs_range_is_refused_naming_the_option(name, reward):
    learner = build(name)
    decision = learner.decide({})
    before = learner.to_bytes()
    with pytest.raises(rl.InputError, match="reward_range"):
        learner.learn(decision, feedback(learner, decision, lambda _: reward))
    assert learner.to_bytes() == before


@each_learner(without=["takes_any_reward"])
def test_reward_range_only_changes_the_unit(name):
    contexts = messy_contexts(200)
    right, unit, wide = by_segment(contexts), build(name), build(name, reward_range=(-32, 480))
    decisions = (
        play(unit, contexts, right),
        play(wide, contexts, lambda t, a: 512 * right(t, a) - 32),
    )
    assert [d.action for d in decisions[0]] == [d.action for d in decisions[1]]
    assert wide.regret_bound(200) == pytest.approx(512 * unit.regret_bound(200))


@each_learner()
def test_five_thousand_zero_rewards_leave_valid_probabilities(name):
    learner, contexts = build(name), messy_contexts(100)
    for _ in range(50):
        decisions = learner.decide_many(contexts)
        learner.learn_many(decisions, np.zeros((100, 3) if learner.full_information else 100))
    for decision in learner.decide_many(contexts):
        assert_valid(decision, ACTIONS)


@each_learner()
def test_late_rewards_in_any_order_are_learned_from(name):
    learner, rng = build(name, table=[{}]), np.random.default_rng(0)
    for _ in range(60):
        pending = [learner.decide({}) for _ in range(25)]
        for index in rng.permutation(25):
            learner.learn(
                pending[index], feedback(learner, pending[index], lambda a: float(a == "c"))
            )
    assert learner.probabilities({})[0, 2] > 0.85


@each_learner()
def test_a_context_edited_after_the_decision_does_not_reach_it(name):
    learners, contexts = [build(name), build(name)], [messy_contexts(40), messy_contexts(40)]
    decisions = [[b.decide(c) for c in own] for b, own in zip(learners, contexts, strict=True)]
    for context in contexts[1]:
        context.get("basket", {}).clear()
        context.clear()
    for learner, own in zip(learners, decisions, strict=True):
        for decision in own:
            learner.learn(decision, feedback(learner, decision, lambda a: float(a == "a")))
    assert learners[0].to_bytes() == learners[1].to_bytes()
    assert [d.context for d in decisions[1]] == contexts[0]


@each_learner("takes_any_reward")
@given(rewards=st.lists(st.floats(-1e100, 1e100), max_size=30))
def test_any_finite_rewards_leave_valid_probabilities(name, rewards):
    for decision in play(build(name), messy_contexts(len(rewards)), lambda turn, _: rewards[turn]):
        assert_valid(decision, ACTIONS)


@each_learner()
def test_a_decision_rebuilt_from_records_teaches_as_much_as_the_original(name):
    direct, rebuilt, contexts = build(name), build(name), messy_contexts(150)
    reward_of = by_segment(contexts)
    for turn, context in enumerate(contexts):
        decision = direct.decide(context)
        reward = feedback(direct, decision, lambda action, t=turn: reward_of(t, action))
        direct.learn(decision, reward)
        record = rl.Decision(context, decision.action, decision.probability)
        if name == "policy-bandit":
            with pytest.raises(rl.InputError, match="only from its own decisions"):
                rebuilt.learn(record, reward)
            return
        rebuilt.learn(record, reward)
    np.testing.assert_allclose(rebuilt.probabilities(contexts), direct.probabilities(contexts))
