"""Saving, batching and bounded memory, through every part of the model."""

import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from bandit_worlds import coins, frame, last, regret, run, sides
from hypothesis import given
from hypothesis import strategies as st
from subjects import assert_valid
from threadpoolctl import threadpool_info, threadpool_limits

import regretless as rl
from regretless.models.bayes.hyperparameters import Hyperparameters


@pytest.fixture
def small(monkeypatch):
    settings = Hyperparameters(most_rounds=1024, most_token_cells=2**14, most_actions=500)
    monkeypatch.setattr(rl.Bandit, "settings", settings)


def eventful(step, between=lambda bandit: bandit):
    """Sales, action features, new actions, a late column and a change, `step` rows a call."""
    rng, bandit, probabilities = np.random.default_rng(0), rl.Bandit(["none"], seed=0), []
    for batch in range(32):
        offer = {
            n: {"topic": "ab"[n % 2], "price": n % 3} for n in range(batch // 4, batch // 4 + 4)
        }
        contexts = [
            {"likes": "ab"[rng.integers(2)], "age": rng.random() if row > 900 else None}
            for row in range(50 * batch, 50 * batch + 50)
        ]
        decisions = [
            bandit.decide_many(contexts[at : at + step], offer) for at in range(0, 50, step)
        ]
        for some in decisions:
            liked = [(d.context["likes"] == offer[d.action]["topic"]) == (batch < 22) for d in some]
            luck = np.array([(rng.random(), rng.lognormal()) for _ in some])
            bandit.learn_many(some, (luck[:, 0] < np.where(liked, 0.7, 0.1)) * luck[:, 1])
            probabilities += some.probability.tolist()
        bandit = between(bandit)
    assert bandit._model.active[0].regressions[0].changes.start > 1000
    return probabilities


def test_neither_batching_nor_saving_nor_explaining_changes_a_decision(small, monkeypatch):
    monkeypatch.setattr(rl.Bandit, "settings", replace(rl.Bandit.settings, restart_odds=-3.0))

    def reloaded(bandit):
        bandit.explain()
        return rl.load(bandit.to_bytes())

    assert eventful(50) == eventful(1) == eventful(50, reloaded)


def test_the_model_stops_growing_among_ids_that_never_repeat_and_stays_good(small):
    contexts = frame(12_000).with_columns(visit=pl.int_range(12_000).cast(pl.String))
    means = sides(contexts, 0.2, 0.6)
    rewards, bandit, sizes = coins(means), None, []
    for start in range(0, 12_000, 300):
        bandit, chosen = run(contexts[start : start + 300], rewards[start : start + 300], bandit)
        sizes.append(len(bandit.to_bytes()))
    assert max(sizes[20:]) < 1.05 * max(sizes[:20])
    assert regret(means[-300:], chosen, last(300)) < 0.15


def test_folded_rounds_count_as_much_as_held_ones(monkeypatch):
    contexts, found = frame(16_000), []
    means = 0.1 + 0.05 * contexts.to_numpy()
    logged = rl.Uniform([0, 1], seed=0).decide_many(contexts)
    for most in (32_768, 1024):
        monkeypatch.setattr(rl.Bandit, "settings", Hyperparameters(most_rounds=most))
        bandit = rl.Bandit([0, 1])
        bandit.learn_many(logged, coins(means)[np.arange(16_000), logged.action])
        found.append(bandit.predict(contexts))
    held, folded = found
    assert np.abs(folded.mean - held.mean).mean() < held.sd.mean() / 2
    assert folded.sd.mean() == pytest.approx(held.sd.mean(), rel=0.25)


@pytest.mark.parametrize("change", ["new column", "new unit"])
def test_columns_may_change_after_rounds_are_folded(small, change):
    contexts = frame(8000)
    means, late = sides(contexts, 0.2, 0.8), pl.int_range(pl.len()) >= 4000
    before = None if change == "new column" else pl.col("x0")
    contexts = contexts.with_columns(
        x0=pl.when(late).then(1e4 + 100 * pl.col("x0")).otherwise(before)
    )
    assert regret(means, run(contexts, coins(means))[1], last(1000)) < 0.15


def test_compacting_leaves_no_raw_value_and_keeps_what_was_learned():
    contexts = frame(2000)
    means = sides(contexts, 0.2, 0.6)
    bandit, _ = run(contexts, coins(means))
    values = [struct.pack("d", value) for value in contexts.to_numpy().ravel()[::7]]
    assert all(value in bandit.to_bytes() for value in values[:3])
    bandit.compact()
    saved = bandit.to_bytes()
    assert not any(value in saved for value in values)
    assert regret(means, rl.load(saved).probabilities(contexts).argmax(axis=1)) < 0.1
    assert str(bandit.explain())
    assert regret(means[:500], run(contexts[:500], coins(means, 1)[:500], bandit)[1]) < 0.1


def test_an_endless_stream_of_actions_is_forgotten(small):
    bandit = rl.Bandit([""], seed=0)
    for batch in range(40):
        decisions = bandit.decide_many([None] * 100, range(1000 * batch, 1000 * batch + 1000))
        bandit.learn_many(decisions, np.arange(100) % 2)
    assert len(bandit._model.model.action_index) <= 1500


extremes = st.sampled_from([0.0, 1.0, -1.0, 5e-324, 1e-200, 1e100, -1e100, 3.5])
values = st.one_of(st.none(), extremes, st.sampled_from("ab"), st.lists(extremes, max_size=2))
spells = st.tuples(values, values, st.lists(extremes, min_size=1, max_size=3), st.integers(1, 150))


@given(st.lists(spells, min_size=1, max_size=5))
def test_extreme_features_and_rewards_leave_valid_probabilities(spells):
    bandit = rl.Bandit([0], seed=0)
    for value, feature, rewards, rounds in spells:
        offer = {0: {"f": feature}, 1: {"f": value}, 2: None}
        decisions = bandit.decide_many(([{"c": value}, {"c": feature}] * rounds)[:rounds], offer)
        assert_valid(decisions[0], offer)
        bandit.learn_many(decisions, np.resize(rewards, rounds))
    assert_valid(bandit.decide({"c": 1.0}, offer), offer)
    assert str(bandit.explain(offer))


@pytest.mark.parametrize("keep", [0, 19])
def test_compacting_after_twenty_rounds_does_no_lasting_harm(keep):
    contexts = frame(3000, columns=4)
    means = sides(contexts.select(x0=pl.col("x0") * pl.col("x1")), 0.0, 1.0)
    bandit = run(contexts[:20], means[:20])[0]
    bandit.compact(keep)
    chosen = run(contexts[20:], means[20:], bandit)[1]
    usual = regret(means, run(contexts, means)[1], last(1000))
    assert regret(means[20:], chosen, last(1000)) < usual + 0.03


def test_learners_in_several_threads_leave_blas_its_threads():
    contexts = frame(300)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: run(contexts, coins(sides(contexts, 0.2, 0.6), seed)), range(4)))
        assert {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"} == {2}
