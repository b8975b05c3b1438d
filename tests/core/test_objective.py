"""One objective, and what the learners do with it."""

import warnings
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl

ACTIONS = ["none", "mail", "coupon"]
RATES = {"click": [0.1, 0.5, 0.2], "sale": [0.05, 0.05, 0.2], "leave": [0.0, 0.1, 0.0]}
WORTH = {"click": 1, "sale": 10, "leave": -1}
amounts = st.integers(-9, 9)


def taught(learner, rows=6000):
    """On uniform play, so that every action is known."""
    rng, decisions = np.random.default_rng(0), rl.Uniform(ACTIONS, seed=1).decide_many([{}] * rows)
    chosen = [ACTIONS.index(action) for action in decisions.action]
    outcomes = {name: rng.random(rows) < np.take(rates, chosen) for name, rates in RATES.items()}
    learner.learn_many(decisions, outcomes)
    return learner


def favourite(learner, **call):
    return ACTIONS[learner.probabilities({}, **call).argmax()]


@given(st.lists(amounts, min_size=7, max_size=7), st.booleans(), st.integers(0, 2))
def test_a_payoff_is_the_worth_less_the_costs(numbers, minimize, chosen):
    click, sale, other_sale, stamp, discount, clicks, sales = numbers
    worth = {"click": click, "sale": {"none": sale, "mail": sale, "coupon": other_sale}}
    costs = {"mail": stamp, "coupon": {"sale": discount, "per_decision": 1}}
    objective = rl.Objective(worth, costs, minimize=minimize)
    gross = click * clicks + [sale, sale, other_sale][chosen] * sales
    paid = [0, stamp, 1 + discount * sales][chosen]
    for each in (objective, rl.Objective.from_state(objective.state())):
        payoffs = each.payoffs(np.array([[clicks, sales]], float), ACTIONS, np.array([chosen]))
        assert payoffs.tolist() == [(-gross if minimize else gross) - paid]


def test_a_changed_worth_or_cost_acts_at_once_and_unlearns_nothing():
    bandit = taught(rl.Bandit(ACTIONS, worth=WORTH, seed=0))
    sales = bandit.predict({}, outcome="sale").mean
    assert sales[0] == pytest.approx(RATES["sale"], abs=0.03)
    assert favourite(bandit) == "coupon"
    assert favourite(bandit, costs={"coupon": 2}) == "mail"
    assert favourite(bandit) == "coupon"
    bandit.costs = {"coupon": {"sale": 12}}
    assert favourite(bandit) == "mail"
    bandit.worth = WORTH | {"leave": -20}
    assert favourite(bandit) == favourite(rl.load(bandit.to_bytes())) == "none"
    assert (bandit.predict({}, outcome="sale").mean == sales).all()


def test_each_row_may_have_its_own_cost():
    bandit = taught(rl.Bandit(ACTIONS, worth=WORTH, seed=0))
    probabilities = bandit.probabilities([{}, {}], costs={"coupon": [0, 2]})
    assert probabilities.argmax(axis=1).tolist() == [2, 1]
    with pytest.raises(rl.InputError, match="one for each row"):
        bandit.decide_many([{}, {}], costs={"coupon": [0, 1, 2]})


@pytest.mark.parametrize("kind", [rl.Bandit, rl.LinUCB, rl.SquareCB])
@pytest.mark.parametrize(("minimize", "best"), [(False, "coupon"), (True, "none")])
def test_the_objective_is_saved_with_any_learner(kind, minimize, best):
    learner = kind(ACTIONS, seed=0)
    learner.objective = rl.Objective(WORTH, minimize=minimize)
    loaded = rl.load(learner.to_bytes())
    assert loaded.objective == learner.untrained().objective == learner.objective
    assert favourite(taught(loaded)) == best


def test_an_outcome_that_was_not_measured_is_not_taken_for_zero():
    bandit = rl.Bandit(["only"], worth={"good": 1, "quick": 1}, seed=0)
    judged = [[1, 0, 1, 1][turn // 10 % 4] if turn % 10 == 0 else None for turn in range(4000)]
    bandit.learn_many(bandit.decide_many([{}] * 4000), {"good": judged, "quick": [0, 1] * 2000})
    assert bandit.predict({}, outcome="good").mean.item() == pytest.approx(0.75, abs=0.05)


@pytest.mark.parametrize("kind", [rl.Bandit, rl.LinUCB])
def test_a_misspelt_outcome_is_named_and_nothing_is_learned(kind):
    learner = kind(ACTIONS, seed=0)
    learner.objective = rl.Objective(WORTH)
    decisions = learner.decide_many([{}, {}])
    before = learner.to_bytes()
    for report in ([{"sale": 1}, {"slae": 1}], {"sale": [1, 0], "slae": [0, 1]}):
        with pytest.raises(rl.InputError, match="no outcome 'slae'"):
            learner.learn_many(decisions, report)
    with pytest.raises(rl.InputError, match="give a dict"):
        learner.learn(decisions[0], 1.0)
    assert learner.to_bytes() == before


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"worth": {"sale": 1}, "costs": {"mail": {"sales": 1}}}, "Did you mean 'sale'"),
        ({"costs": {"mail": {"sale": 1}}}, "no outcome has a name"),
        ({"worth": {"sale": 1}, "margin": 2}, "cannot go with worth"),
        ({"worth": {"sale": np.nan}}, "worth of 'sale'"),
        ({"worth": ["sale"]}, "must be a dict"),
        ({"worth": dict.fromkeys("abcdefghijklmnopq", 1)}, "at most 16"),
        ({"minimize": "no"}, "True or False"),
    ],
)
def test_a_faulty_objective_is_refused(parts, message):
    with pytest.raises(rl.InputError, match=message):
        rl.Bandit(ACTIONS, **parts)


def test_a_cost_for_an_action_that_is_not_on_offer_is_warned_of():
    with pytest.warns(UserWarning, match="'cupon'"):
        rl.Bandit(ACTIONS, costs={"cupon": 1})
    with pytest.warns(UserWarning, match="'cupon'"):
        rl.Bandit(ACTIONS).decide({}, costs={"cupon": 1})
    with warnings.catch_warnings(action="error"):
        rl.Bandit(ACTIONS, costs={"coupon": 1}).decide({}, ["mail"], costs={"coupon": 2})


def test_a_decision_keeps_its_time():
    bandit, noon = rl.Bandit(ACTIONS, seed=0), datetime(2026, 5, 1, 12, tzinfo=UTC)
    spellings = noon, noon.replace(tzinfo=None), noon.timestamp(), np.datetime64("2026-05-01T12")
    for time in spellings:
        decision = bandit.decide({}, time=time)
        assert rl.Decision.from_json(decision.to_json()).time == noon.timestamp()
    assert [each.time for each in bandit.decide_many([{}, {}], time=[5, 9])] == [5, 9]
    assert bandit.decide({}).time is None
    for bad in (1000 * noon.timestamp(), np.nan, True):
        with pytest.raises(rl.InputError, match="seconds since 1970"):
            bandit.decide({}, time=bad)
