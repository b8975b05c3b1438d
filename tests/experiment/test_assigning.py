"""Requests as they come, with a control, units and limits."""

from itertools import count

import numpy as np
import pytest

import regretless as rl
from regretless.core.actions import read_offer
from regretless.core.frames import read_contexts
from regretless.core.pacing import Pacer
from regretless.core.usage import Usage
from regretless.experiment.assigning import Requests, assign
from regretless.experiment.design import Experiment

OFFER, DAY = read_offer(["none", "gift"]), 86_400


@pytest.fixture(autouse=True)
def seeded_draws(monkeypatch):
    seeds = count()
    monkeypatch.setattr("regretless.experiment.assigning.settle_seed", lambda _: next(seeds))


def serve(experiment, policy, pacer, rows, time=0.0):
    requests = Requests(read_contexts([None] * rows), OFFER, time=time)
    assigned = assign(experiment, policy, requests, pacer)
    pacer.charge(assigned.outlook.used_by(assigned.chosen[:, 0]), time)
    return assigned


def generous(**limits):
    """It has learned that a gift, which costs 1, earns 3."""
    bandit = rl.Bandit(OFFER.ids, costs={"gift": 1}, seed=0)
    decisions = bandit.decide_many([None] * 2000)
    noise = np.random.default_rng(0).normal(size=2000)
    bandit.learn_many(decisions, 3 * (np.array(decisions.action) == "gift") + noise)
    bandit.budget = limits
    return bandit


@pytest.mark.parametrize(
    ("salts_text", "held"),
    [
        (False, [24, 28, 39, 41, 43, 50, 56, 62, 64, 73, 74, 82, 90]),
        (True, [5, 9, 17, 25, 26, 51, 58, 66, 67, 74, 79, 81, 86]),
    ],
)
def test_a_model_file_keeps_who_is_held_out_and_what_they_get(salts_text, held):
    policy = rl.Always("gift")
    Experiment(12345, rl.Always("none"), salts_text=salts_text).save_in(policy)
    experiment = Experiment.of(rl.load(policy.to_bytes()))
    requests = Requests(read_contexts([None] * 100), OFFER, units=[f"c{i}" for i in range(100)])
    assigned = assign(experiment, policy, requests, Pacer())
    assert np.flatnonzero(assigned.held_out).tolist() == held
    assert np.flatnonzero(assigned.chosen[:, 0] == 0).tolist() == held
    np.testing.assert_allclose(assigned.probabilities[:, 0], [[0.1, 0.9]] * 100)


@pytest.mark.parametrize("make", [generous, lambda: rl.Always("gift")])
@pytest.mark.parametrize("cap", [0.0, 0.3])
def test_a_cap_counts_the_holdout_and_the_probabilities_are_those_drawn_from(make, cap):
    experiment, policy, pacer = Experiment(0, None, 0.2, {"gift": cap}), make(), Pacer()
    served = [serve(experiment, policy, pacer, 50) for _ in range(100)]
    gifts = np.concatenate([each.chosen[:, 0] for each in served])
    logged = np.concatenate([each.probabilities[:, 0, 1] for each in served])
    assert gifts.mean() == pytest.approx(cap, rel=0.03)
    assert abs(gifts.sum() - logged.sum()) <= 3 * np.sqrt(logged @ (1 - logged))


def test_replicas_share_a_day_s_budget_and_a_costly_baseline_stops_with_it():
    experiment, policy = Experiment(0, rl.Always("gift"), 0.5), generous(per_day=600)
    replicas, stored, gifts = [Pacer(), Pacer()], Usage().state(), np.zeros(2)
    for step in range(400):
        if step == 70:
            replicas[0] = Pacer()  # it restarts
        pacer = replicas[step % 2]
        pacer.usage = Usage.from_state(stored)
        assigned = serve(experiment, policy, pacer, 10, step * DAY / 200)
        gifts[step // 200] += assigned.chosen.sum()
        stored = pacer.usage.state()
    assert (gifts >= 600).all()
    assert (gifts <= 618).all()
    assert not assigned.probabilities[:, 0, 1].any()
    assert not assigned.held_out.any()
