"""Budgets and guardrails in the library, and the prices behind them."""

import numpy as np
import pytest
from scipy.optimize import linprog

import regretless as rl
from regretless.core.prices import cap_uses, find_prices, priced_probabilities, sharp_temperature
from regretless.core.usage import Limit, Usage

DAY = 86_400
KINDS = [{"kind": "keen"}, {"kind": "mild"}, {"kind": "sure"}]
SALES = np.array([[0.1, 0.5], [0.1, 0.2], [0.6, 0.65]])  # with no coupon, and with one


def coupons(cost, **limits):
    return rl.Bandit([0, 1], worth={"sale": 40}, costs={1: cost}, seed=0, **limits)


def visit(bandit, rng, rows, learn=True, **call):
    kinds = rng.integers(3, size=rows)
    decisions = bandit.decide_many([KINDS[kind] for kind in kinds], **call)
    given = np.array(decisions.action)
    sales = 1.0 * (rng.random(rows) < SALES[kinds, given])
    if learn:
        bandit.learn_many(decisions, {"sale": sales})
    return kinds, given, sales, decisions


@pytest.mark.parametrize("seed", range(5))
def test_prices_give_the_linear_program_s_answer_even_where_rows_tie(seed):
    rng = np.random.default_rng(seed)
    scores = (rng.normal(size=(6, 4)) + np.array([0, 2, 2, 2])).repeat(10, axis=0)
    costs = rng.random((1, 60, 4)) * [0, 1, 1, 1]
    uses = np.vstack([costs, cap_uses([1, 2], 4).repeat(60, axis=1)])
    limits = np.array([0.15, 0.1, 0.2])
    prices = find_prices(scores, uses, limits)
    chosen = priced_probabilities(scores, uses, prices, np.full(60, sharp_temperature(scores)))
    each_row = np.eye(60).repeat(4, axis=1)
    best = linprog(-scores.ravel(), uses.reshape(3, -1), 60 * limits, each_row, np.ones(60))
    assert ((chosen * uses).sum(axis=(1, 2)) <= 60 * limits).all()
    assert (chosen * scores).sum() == pytest.approx(-best.fun, rel=1e-3)


@pytest.mark.slow
def test_a_budget_on_what_is_redeemed_is_kept_and_goes_where_it_earns_most():
    bandit, rng = coupons({"sale": 5}, budget={"per_decision": 0.4}), np.random.default_rng(0)
    batches = [visit(bandit, rng, 250) for _ in range(40)]
    kinds, given, sales = (np.concatenate([each[at] for each in batches]) for at in range(3))
    (status,) = bandit.limits()
    assert status.used == pytest.approx(5 * (given * sales).mean())
    assert status.used == pytest.approx(0.4, rel=0.05)
    assert status.price == pytest.approx((35 * 0.5 - 40 * 0.1) / (5 * 0.5), rel=0.3)
    assert (kinds[5000:][given[5000:] == 1] == 0).mean() > 0.9
    odds = np.concatenate([each[3].probability for each in batches])
    odds = np.where(given, odds, 1 - odds)
    assert abs(given.sum() - odds.sum()) < 3 * np.sqrt(odds @ (1 - odds))


@pytest.mark.slow
def test_a_day_s_budget_follows_the_traffic_though_sales_come_at_night():
    bandit, rng = coupons({"sale": 5}, budget={"per_day": 1500}), np.random.default_rng(1)
    traffic = np.array([50, 50, 100, 400, 900, 1500, 800, 200])
    spent = np.zeros((4, len(traffic)))
    for day, by_part in enumerate(spent):
        waiting = []
        for part, rows in enumerate(traffic):
            times = DAY * (day + (part + np.sort(rng.random(rows))) / len(traffic))
            _, given, sales, decisions = visit(bandit, rng, rows, learn=False, time=times)
            by_part[part] = 5 * given @ sales
            waiting.append((decisions, {"sale": sales}))
        for results in waiting:
            bandit.learn_many(*results)
        bandit = rl.load(bandit.to_bytes())
    assert spent[0].sum() < 1500
    assert spent[1:].sum() == pytest.approx(3 * 1500, rel=0.08)
    by_then = spent[1:].sum(axis=0).cumsum() / spent[1:].sum()
    np.testing.assert_allclose(by_then, traffic.cumsum() / traffic.sum(), atol=0.05)


def test_once_the_amount_is_spent_what_costs_has_probability_0_until_the_next_period():
    bandit, rng = coupons(2, budget={"per_hour": 21}), np.random.default_rng(2)
    given, decisions = visit(bandit, rng, 300, time=np.r_[[3599.0] * 200, [7199.0] * 100])[1::2]
    assert (given[:200].sum(), given[200:].sum() > 0) == (11, True)
    after = np.flatnonzero(given[:200])[-1] + 1
    assert set(decisions.probability[after:200]) == {1.0}


@pytest.mark.parametrize("budget", [{"per_decision": 0.3}, {"per_hour": 30}])
def test_neither_batching_nor_saving_nor_asking_changes_a_decision(budget):
    whole, rng = coupons({"per_decision": 0.1, "sale": 5}, budget=budget), np.random.default_rng(3)
    visit(whole, rng, 500, time=0)
    single = rl.load(whole.to_bytes())
    contexts, times = KINDS * 50, np.linspace(3000, 9000, 150)
    together = whole.decide_many(contexts, time=times)
    for row, (context, time) in enumerate(zip(contexts, times, strict=True)):
        single = single if row % 40 else rl.load(single.to_bytes())
        single.probabilities(KINDS)
        one = single.decide(context, time=time)
        assert one.action == together.action[row]
        assert one.probability == pytest.approx(together.probability[row], abs=1e-3)


def test_each_call_s_own_costs_count():
    bandit, rng = coupons(0, budget={"per_decision": 0.2}), np.random.default_rng(4)
    costs = rng.lognormal(0, 1, (20, 200))
    given = np.array([visit(bandit, rng, 200, costs={1: each})[1] for each in costs])
    assert (costs * given).mean() == pytest.approx(0.2, rel=0.03)
    assert costs[given == 1].mean() < 0.5 * costs.mean()


@pytest.mark.slow
@pytest.mark.parametrize(("most", "pushy"), [(0.1, 1 / 3), (0.01, 0)])
def test_a_guardrail_is_kept_or_else_comes_as_near_as_it_can(most, pushy, recwarn):
    bandit = rl.Bandit([0, 1], worth={"click": 1}, guardrails={"leave": most}, seed=0)
    rng, given = np.random.default_rng(5), []
    for _ in range(30):
        decisions = bandit.decide_many([None] * 200)
        assert given or bandit.limits()[0].reachable  # it knows nothing yet
        given.append(own := np.array(decisions.action))
        rates = {"click": 0.1 + 0.3 * own, "leave": 0.05 + 0.15 * own}
        bandit.learn_many(decisions, {name: rng.random(200) < p for name, p in rates.items()})
    assert np.mean(given[10:]) == pytest.approx(pushy, abs=0.08)
    assert bandit.limits()[0].reachable == bool(pushy)
    assert any("No policy can keep" in str(each.message) for each in recwarn) != bool(pushy)


def test_a_lower_budget_acts_at_once_whatever_was_saved_under_the_old_one():
    bandit, rng = coupons(1, budget={"per_decision": 10}), np.random.default_rng(6)
    assert [visit(bandit, rng, 500)[1] for _ in range(4)][-1].mean() > 0.5
    bandit.budget = {"per_decision": 0.1}
    assert visit(bandit, rng, 2000)[1].mean() == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: coupons(1, budget={"per_week": 5}), "'per_hour'"),
        (lambda: coupons(1, budget=5), "must be a dict"),
        (lambda: coupons(1, budget={"per_day": -1}), "The budget per_day"),
        (lambda: coupons(1, guardrails={"sales": 0.1}), "Did you mean 'sale'"),
        (lambda: rl.Bandit([0, 1], guardrails={"leave": 0.1}), "no outcome has a name"),
        (lambda: coupons(1, budget={"per_day": 1}).rank(None, 2), "not rankings"),
        (
            lambda: setattr(rl.LinUCB([0, 1]), "objective", rl.Objective(budget={"per_day": 1})),
            "Use Bandit",
        ),
    ],
)
def test_a_limit_that_would_not_be_kept_is_refused(mistake, cause):
    with pytest.raises(rl.InputError, match=cause):
        mistake()


def test_what_was_expected_of_settled_decisions_leaves_no_trace():
    usage, limit, ones = Usage(), Limit("guardrail", "leave", 0.01), np.ones(100)
    usage.charge(limit, ones, ones, ones)
    usage.settle(limit, 0.02 * ones, ones, ones)
    usage.charge(limit, 0.01 * ones, 0.01 * ones, ones)
    assert usage.used(limit, 1) == pytest.approx(2 + 1)


def test_more_of_a_spent_budget_earns_what_the_best_use_of_it_would():
    rng, options = np.random.default_rng(0), {"costs": {"coupon": 2}, "budget": {"per_day": 100}}
    bandit = rl.Bandit(["none", "coupon"], worth={"sale": 40}, seed=0, **options)
    for hour in range(48):
        made = bandit.decide_many([None] * (400 if hour % 24 == 12 else 20), time=hour * 3600)
        rates = np.where(np.equal(made.action, "coupon"), 0.4, 0.05)
        bandit.learn_many(made, {"sale": rng.random(len(made)) < rates})
    (status,) = bandit.limits()
    assert status.used >= 100
    assert status.price == pytest.approx((40 * 0.35 - 2) / 2, rel=0.4)
