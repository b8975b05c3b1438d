"""Rankings: exact conditional probabilities, and a reward for each position."""

from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from scipy import stats
from subjects import ACTIONS, build, each_learner, messy_contexts, trained

import regretless as rl
from regretless.core.frames import read_contexts
from regretless.learners.model_based import ModelBasedLearner


def traced(rankings):
    return [(ranking.actions, pytest.approx(ranking.probabilities)) for ranking in rankings]


@each_learner()
def test_each_position_is_a_decision_among_the_actions_left(name):
    learner, context = trained(name, 6), {"segment": "left"}
    rankings = learner.rank_many([context] * 1500, 3)
    counts = Counter(tuple(ranking.actions) for ranking in rankings)
    reported = {tuple(ranking.actions): ranking.probabilities for ranking in rankings}
    assert counts.keys() <= set(permutations(ACTIONS))
    for order in permutations(ACTIONS):
        exact = [learner.probabilities(context, order[at:])[0, 0] for at in range(3)]
        assert reported.get(order, exact) == pytest.approx(exact, abs=1e-5)
        assert stats.binomtest(counts[order], 1500, min(np.prod(exact), 1)).pvalue > 1e-4


@each_learner()
@pytest.mark.parametrize("k", [1, 2])
def test_a_batch_of_rankings_equals_its_rows_and_their_tops_are_decisions(name, k):
    contexts, offer = messy_contexts(20, seed=1), ["c", "a", "b"]
    batched, single, deciding = (trained(name, 8) for _ in range(3))
    rankings = [single.rank(context, k) for context in contexts]
    found = batched.rank_many(contexts, k, offer)
    assert [(r.actions, r.probabilities) for r in found] == traced(rankings)
    assert [r.actions[0] for r in rankings] == deciding.decide_many(contexts).action
    assert [r.context for r in found] == contexts


@each_learner("generalizes")
def test_the_quick_ways_to_rank_equal_the_plain_one(name):
    learner, batch = trained(name, 12), read_contexts(messy_contexts(30, seed=1))
    expected = rl.Policy._draw_positions(learner, batch, learner._offer, 3)
    for kind in (ModelBasedLearner, type(learner)) if hasattr(learner, "predict") else ():
        probabilities, chosen = kind._draw_positions(learner, batch, learner._offer, 3)
        np.testing.assert_allclose(probabilities, expected[0], atol=1e-9)
        np.testing.assert_array_equal(chosen, expected[1])


@each_learner()
def test_a_ranker_follows_any_prefix_in_the_callers_order(name):
    learner, contexts = trained(name, 30), messy_contexts(2, seed=1)
    found = learner.ranker(contexts, ["c", "a", "b"])(np.array([[0], [1]]))
    np.testing.assert_allclose(found[0], [0, *learner.probabilities(contexts[0], ["a", "b"])[0]])
    np.testing.assert_allclose(found[1, ::2], learner.probabilities(contexts[1], ["c", "b"])[0])


@each_learner("learns_rankings")
def test_a_ranking_rebuilt_from_records_teaches_as_much_as_the_original(name):
    direct, rebuilt, contexts = build(name), build(name), messy_contexts(60)
    records, rewards = [], []
    for turn, context in enumerate(contexts):
        ranking = direct.rank(context, 3)
        rewards.append(
            [None if turn % 4 == at else a == "c" for at, a in enumerate(ranking.actions)]
        )
        direct.learn(ranking, rewards[-1])
        records.append(rl.Ranking(context, ranking.actions, ranking.probabilities))
    rebuilt.learn_many(records, rewards)
    np.testing.assert_allclose(rebuilt.probabilities(contexts), direct.probabilities(contexts))
    assert rebuilt.to_bytes() != build(name).to_bytes()


@each_learner("learns_rankings")
def test_unseen_positions_and_bad_rewards_teach_nothing(name):
    learner = trained(name, 10)
    ranking = learner.rank({}, 2)
    before = learner.to_bytes()
    learner.learn(ranking, [None, None])
    learner.learn_many([ranking], [[None, None]])
    for bad in (1, [1], [1, 0, 0], {"a": 1, "b": 0}, "10", np.array(1.0)):
        with pytest.raises(rl.InputError, match="a reward for each position"):
            learner.learn(ranking, bad)
    with pytest.raises(rl.InputError, match=r"Row 1.*finite number"):
        learner.learn_many([ranking, ranking], [[1, 0], [1, float("inf")]])
    assert learner.to_bytes() == before


@each_learner("learns_rankings")
def test_a_low_position_is_not_held_against_an_action(name):
    """The best action is last in nine rankings of ten, and so earns the least."""
    rng, learner = np.random.default_rng(0), build(name)
    rates, seen = {"a": 0.45, "b": 0.35, "c": 0.8}, [1, 0.5, 0.2]
    for _ in range(900):
        order = (
            [*rng.permutation(["a", "b"]), "c"] if rng.random() < 0.9 else rng.permutation(ACTIONS)
        )
        clicks = [rng.random() < rates[action] * seen[at] for at, action in enumerate(order)]
        learner.learn(rl.Ranking({}, order, [1 / 3, 1 / 2, 1]), clicks)
    assert learner.probabilities({})[0, 2] > 0.85


@each_learner(without=["learns_rankings"])
def test_a_learner_that_cannot_allow_for_positions_says_so(name):
    learner = build(name)
    with pytest.raises(rl.InputError, match="does not learn from rankings"):
        learner.learn(learner.rank({}, 2), [1, 0])
    assert learner.regret_bound(10) is None


@pytest.mark.parametrize("policy", [rl.Always("b"), rl.Rule(ACTIONS, lambda _: "b")])
def test_a_policy_with_one_answer_ranks_the_rest_uniformly(policy):
    ranking = policy.rank({}, 3, ACTIONS)
    assert (ranking.actions[0], ranking.probabilities) == ("b", [1, 0.5, 1])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: rl.LinUCB(ACTIONS).rank({}, 4), "from 1 to 3"),
        (lambda: rl.Uniform(ACTIONS).rank({}, 0), "from 1 to 3"),
        (lambda: rl.Ranking({}, ["a", "a"], [0.5, 1]), "twice"),
        (lambda: rl.Ranking({}, ["a", "b"], [0.5]), "a probability for each position"),
        (lambda: rl.Ranking({}, ["a", "b"], [0.5, 0]), "above 0"),
        (lambda: rl.Ranking({}, ["a", "z"], [0.5, 1], actions=ACTIONS), "'z' is not among"),
    ],
)
def test_an_impossible_ranking_is_refused(make, cause):
    with pytest.raises(rl.InputError, match=cause):
        make()


def test_a_ranking_of_one_takes_its_actions_from_an_iterator():
    assert rl.Uniform(["a", "b"]).rank(None, 1, iter(["b"])).actions == ["b"]
