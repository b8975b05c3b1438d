import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
from subjects import play, trace

import regretless as rl
from regretless.core.frames import read_contexts
from regretless.features import identity

RNG = np.random.default_rng(0)
POINTS = RNG.uniform(-1, 1, (1500, 2))
ACROSS = (POINTS[:, 0] * POINTS[:, 1] > 0).astype(int)  # no line separates the two


def share_right(learner):
    right = []
    for rows in np.split(np.arange(1500), 30):
        decisions = learner.decide_many(POINTS[rows])
        right.append(decisions.action == ACROSS[rows])
        learner.learn_many(decisions, right[-1])
    return np.mean(right[-10:])


@pytest.mark.parametrize("regressor", [DecisionTreeRegressor(), KNeighborsRegressor(15)])
def test_squarecb_learns_with_a_regressor_what_the_ridge_cannot(regressor):
    assert share_right(rl.SquareCB([0, 1], regressor=regressor, seed=0)) > 0.85
    assert share_right(rl.SquareCB([0, 1], seed=0)) < 0.75


def test_a_regressor_is_handed_back_and_continues_exactly():
    learner = rl.SquareCB([0, 1], regressor=ExtraTreeRegressor(max_depth=4), seed=0)
    play(learner, POINTS[:70], lambda turn, action: action == ACROSS[turn])
    saved = learner.to_bytes()
    wrong = [
        (None, "Hand it back"),
        (DecisionTreeRegressor(), "class"),
        (ExtraTreeRegressor(), "max_depth 4"),
    ]
    for regressor, cause in wrong:
        with pytest.raises(rl.InputError, match=cause):
            rl.load(saved, regressor=regressor)
    twins = learner, rl.load(saved, regressor=ExtraTreeRegressor(max_depth=4))
    runs = [trace(play(twin, POINTS[:70], lambda t, a: a == ACROSS[t])) for twin in twins]
    assert runs[0] == runs[1]


def test_a_regressor_that_fails_leaves_the_learner_as_it_was(monkeypatch):
    learner = rl.SquareCB([0, 1], regressor=DecisionTreeRegressor(), seed=0)
    decisions = learner.decide_many(POINTS[:100])
    before = learner.to_bytes()
    monkeypatch.setattr(DecisionTreeRegressor, "fit", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        learner.learn_many(decisions, ACROSS[:100])
    assert learner.to_bytes() == before


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: rl.SquareCB([0], regressor=LogisticRegression()), "scikit-learn regressor"),
        (lambda: rl.SquareCB([0], regressor=DecisionTreeRegressor(max_depth=-1)), "max_depth"),
        (lambda: rl.EpsilonGreedy([0], epsilon=5), "epsilon must be a number from 0 to 1"),
        (lambda: rl.LinUCB([0], alpha=float("nan")), "alpha"),
        (lambda: rl.LinTS([0], seed=-1), "seed"),
        (lambda: rl.PerContext([0], delta=1), "delta"),
        (lambda: rl.PerContext([0], reward_range=(1, 1)), "reward_range"),
    ],
)
def test_a_bad_option_is_named(make, cause):
    with pytest.raises(rl.InputError, match=cause):
        make()


def test_epsilon_is_the_share_of_uniform_play():
    learner = rl.EpsilonGreedy(["a", "b"], epsilon=0.2, seed=0)
    play(learner, [{}] * 50, lambda _, action: action == "a")
    assert learner.decide({}).probabilities == pytest.approx({"a": 0.9, "b": 0.1})


def test_the_default_gives_every_action_a_positive_probability():
    learner = rl.Bandit(["a", "b", "c"], seed=0)
    decisions = play(learner, [{}] * 2000, lambda _, action: action == "a")
    assert min(min(decision.probabilities.values()) for decision in decisions) > 1e-6


def test_unique_ids_neither_grow_the_model_nor_hide_the_signal():
    learner, sizes = rl.LinUCB([0, 1], seed=0), []
    for batch in range(12):
        sides = RNG.integers(2, size=1024)
        rows = [{"id": f"{batch}-{row}", "side": str(side)} for row, side in enumerate(sides)]
        decisions = learner.decide_many(rows)
        learner.learn_many(decisions, decisions.action == sides)
        sizes.append(len(learner.to_bytes()))
    assert (decisions.action == sides).mean() > 0.99
    assert sizes[-1] <= sizes[3] + 64


@pytest.mark.parametrize(
    ("actions", "columns", "cause"),
    [(2, 2001, "at most 2,000"), (1000, 500, "too many for a linear")],
)
def test_too_large_a_model_is_refused_before_it_is_built(actions, columns, cause):
    learner = rl.LinUCB(range(actions))
    decisions = [learner.decide(np.ones(3)), learner.decide(np.ones(columns))]
    before = learner.to_bytes()
    with pytest.raises(rl.InputError, match=cause):
        learner.learn_many(decisions, [1, 0])
    assert learner.to_bytes() == before


def test_too_many_distinct_contexts_are_refused(monkeypatch):
    monkeypatch.setattr(identity, "MAX_CONTEXTS", 5)
    learner = rl.PerContext([0, 1])
    decisions = learner.decide_many(range(6))
    before = learner.to_bytes()
    with pytest.raises(rl.InputError, match="at most 5 distinct contexts"):
        learner.learn_many(list(decisions), [1] * 6)
    assert learner.to_bytes() == before


def right_in_a_long_run(learner, columns, best):
    rewards = np.eye(2)[best.astype(int)]
    return learner.play(read_contexts(pl.DataFrame(columns)), rewards) == best


def test_a_tag_that_first_appears_after_many_rounds_is_learned():
    tagged = (np.random.default_rng(0).random(40_000) < 0.05) & (np.arange(40_000) > 30_000)
    columns = {"tags": [["new"] if tag else [] for tag in tagged]}
    right = right_in_a_long_run(rl.LinUCB([0, 1], seed=0), columns, tagged)
    assert right[tagged].mean() > 0.9


def test_a_time_that_keeps_rising_is_still_read_late_in_a_long_run():
    rounds = np.arange(60_000)
    joined = 1.7e9 + 60 * rounds * np.random.default_rng(0).random(60_000)
    best = joined > 1.7e9 + 60 * 25_000
    right = right_in_a_long_run(rl.LinUCB([0, 1], seed=0), {"joined": joined}, best)
    assert right[50_000:].mean() > 0.9


@pytest.mark.parametrize("varied", [True, False])
def test_a_burst_of_wild_values_does_no_lasting_harm(varied):
    x = np.random.default_rng(0).normal(size=30_000)
    seen = x.copy()
    seen[10_000:13_000] = 5e19 * (x[10_000:13_000] if varied else 1)
    right = right_in_a_long_run(rl.LinUCB([0, 1], seed=0), {"x": seen}, x > 0)
    assert right[15_000:].mean() > 0.95
