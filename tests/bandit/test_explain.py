import json
import pickle

import numpy as np
import polars as pl
import pytest
from bandit_worlds import coins, frame, run, sides

import regretless as rl


def test_it_names_the_column_that_matters_and_not_one_that_moves_all_actions_alike():
    contexts = frame(3000, columns=5)
    means = sides(contexts, 0.3, 0.6, "x3") + 0.25 * contexts["x1"].to_numpy()[:, None]
    found = run(contexts, coins(means))[0].explain()
    assert found.context_matters
    assert found.columns["x3"] > 0.7
    assert found.rounds == 3000
    assert "The context matters" in str(found)
    assert "x3" in str(found)


@pytest.mark.parametrize("common", [0, 0.25])
def test_intervals_cover_the_truth_and_an_idle_context_is_not_called_useful(common):
    covered, widths = [], []
    for seed in range(10):
        contexts, truth = frame(1500, seed), np.array([0.3, 0.35, 0.4, 0.5])
        means = truth + common * contexts["x0"].to_numpy()[:, None]
        found = run(contexts, 40 * coins(means, seed) - 1000)[0].explain()
        assert not found.context_matters
        assert found.columns == {}
        covered += [e.low < 40 * truth[a] - 1000 < e.high for a, e in found.actions.items()]
        best = next(iter(found.actions.values()))
        widths.append((best.high - best.low) / 40)
    assert np.mean(covered) >= 0.85
    assert np.mean(widths) < 0.08


def two_countries(seed, low, high):
    contexts = frame(500, seed, columns=1).select(pl.col("x0").sign())
    rewards = coins(sides(contexts, low, high), seed)
    bandit = rl.Bandit([0, 1], seed=seed)
    return run(contexts.cast(pl.String), rewards, bandit, batch=20 if seed % 2 else 1)[0].explain()


@pytest.mark.parametrize("seed", range(4))
def test_a_few_early_mistakes_prove_that_opposite_countries_matter(seed):
    found = two_countries(seed, 0.0, 1.0)
    assert found.context_matters
    assert [e.value for e in found.actions.values()] == pytest.approx([0.5, 0.5], abs=0.1)


def test_intervals_allow_for_the_countries_where_an_action_is_seldom_played():
    estimates = [e for seed in range(6) for e in two_countries(seed, 0.2, 0.8).actions.values()]
    assert np.mean([e.low < 0.5 < e.high for e in estimates]) >= 0.8


@pytest.mark.slow
def test_a_policy_that_is_seldom_wrong_does_not_make_every_action_look_good():
    estimates = []
    for seed in range(4):
        contexts = frame(10_000, seed, columns=3)
        found = run(contexts, coins(sides(contexts, 0.2, 0.5), seed))[0].explain()
        estimates += found.actions.values()
    assert np.mean([e.value for e in estimates]) == pytest.approx(0.35, abs=0.04)
    assert np.mean([e.low < 0.35 < e.high for e in estimates]) >= 0.85


@pytest.mark.slow
def test_evidence_short_of_firm_is_not_called_none():
    found = [two_countries(seed, 0.2, 0.5) for seed in range(8)]
    unsettled = [str(each) for each in found if not each.context_matters]
    assert len(unsettled) >= 4
    assert all(said.startswith("Not yet clear") for said in unsettled)


def test_it_is_plain_json_before_and_after_learning():
    bandit, contexts = rl.Bandit([0, 1], seed=0), frame(400)
    blank = json.loads(json.dumps(bandit.explain().to_dict(), allow_nan=False))
    assert blank["actions"][0] == {
        "action": 0,
        "value": None,
        "low": None,
        "high": None,
        "plays": 0,
    }
    assert "never played" in str(bandit.explain())
    run(contexts, sides(contexts, 0.0, 1.0), bandit)
    found = json.loads(json.dumps(bandit.explain().to_dict(), allow_nan=False))
    assert found["context_matters"] is True
    assert all(0 <= a["low"] < 0.5 < a["high"] <= 1 for a in found["actions"])


def test_one_outlier_does_not_blur_the_estimates():
    contexts = frame(4000)
    rewards = np.random.default_rng(1).normal(sides(contexts, 0.2, 0.6), 0.5)
    rewards[1000] = 1e6
    for estimate in run(contexts, rewards)[0].explain().actions.values():
        assert estimate.low < 0.4 < estimate.high < estimate.low + 0.5


@pytest.mark.slow
def test_the_interval_of_an_action_that_never_leads_reaches_what_it_earned():
    covered = []
    for seed in range(30):
        contexts = frame(1500, seed)
        means = np.column_stack([sides(contexts, 0.15, 0.6), np.full(1500, 0.1)])
        worst = run(contexts, coins(means, seed))[0].explain().actions[2]
        covered.append(worst.low < 0.1 < worst.high)
    assert np.mean(covered) >= 0.9


def test_the_present_policy_is_put_in_words():
    rng = np.random.default_rng(0)
    plans, ages = rng.choice(["free", "pro", "team"], 4000), rng.uniform(18, 80, 4000)
    users = [f"person-{row}" for row in range(4000)]
    means = 0.2 + 0.5 * np.eye(2)[(plans == "pro") * 1]
    bandit = run(pl.DataFrame({"plan": plans, "age": ages, "user": users}), coins(means))[0]
    found = pickle.loads(pickle.dumps(bandit)).explain()
    cases = sorted(case.split(" (")[0] for case in found.rule)
    assert cases == ["If plan is not pro: 0", "If plan is pro: 1"]
    assert found.agreement > 0.95
    assert found.rule[0] in repr(found)
    assert found.to_dict()["rule"] == found.rule
    bandit.costs = {1: 1.0}
    assert bandit.explain().rule == ["Always: 0"]

    assert b"team" in bandit.to_bytes()
    assert b"person-" not in bandit.to_bytes()
    bandit.compact()
    assert b"team" not in bandit.to_bytes()


def test_the_rule_names_the_hour_of_a_time():
    hours = np.random.default_rng(0).integers(24 * 60, size=4000)
    times = np.datetime64("2025-01-01", "ms") + hours.astype("timedelta64[h]")
    means = np.eye(2)[(hours % 24 >= 18) * 1]
    rule = run(pl.DataFrame({"at": times}), means)[0].explain().rule
    assert "If the hour of at (UTC) is at least 18: 1" in [case.rsplit(" (", 1)[0] for case in rule]


def test_an_idle_context_gives_no_rule_on_noise():
    means = np.tile([0.3, 0.3, 0.1], (4000, 1))
    (case,) = run(frame(4000, columns=4), coins(means))[0].explain().rule
    assert case in ("Always: 0", "Always: 1")


def test_after_random_play_an_interval_is_near_that_of_the_plain_mean():
    contexts, rng = frame(12_000), np.random.default_rng(0)
    rewards = coins(sides(contexts, 0.01, 0.02)) * rng.lognormal(4, 1, (12_000, 2))
    bandit = run(contexts, rewards, rl.Bandit([0, 1], min_exploration=1, seed=0), batch=4000)[0]
    for action, estimate in bandit.explain().actions.items():
        plain = 2 * 1.96 * rewards[:, action].std() / np.sqrt(6000)
        assert estimate.low < 0.015 * np.exp(4.5) < estimate.high < estimate.low + 1.7 * plain


def test_an_interval_rests_on_the_folded_rounds_too():
    contexts = frame(12_000)
    rewards = coins(np.column_stack([sides(contexts, 0.1, 0.2), np.full(12_000, 0.05)]))
    bandit = run(contexts, rewards, rl.Bandit(range(3), min_exploration=1, seed=0), batch=4000)[0]
    bandit.compact(keep=300)
    for action, estimate in bandit.explain().actions.items():
        assert estimate.low < [0.15, 0.15, 0.05][action] < estimate.high < estimate.low + 0.04


def test_the_rule_gives_each_visitor_only_what_was_on_offer():
    rng, bandit = np.random.default_rng(0), rl.Bandit(["de-a", "de-b", "fr-a", "fr-b"], seed=0)
    rates = {"de-a": 0.6, "de-b": 0.4, "fr-a": 0.1, "fr-b": 0.3}
    for language in ["de", "fr"] * 30:
        offer = [action for action in rates if action.startswith(language)]
        made = bandit.decide_many([{"language": language}] * 40, offer)
        bandit.learn_many(made, rng.random(40) < [rates[action] for action in made.action])
    assert sorted(case.split(": ")[1][:4] for case in bandit.explain().rule) == ["de-a", "fr-b"]
