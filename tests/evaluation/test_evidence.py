import json

import numpy as np
import polars as pl
import pytest

import regretless as rl
from regretless import InputError
from regretless.evaluation.evidence import Evidence
from regretless.evaluation.grid import Grid
from regretless.evaluation.histogram import Histogram


def test_the_grid_keeps_means_and_never_raises_a_gain():
    rng = np.random.default_rng(0)
    factors = rng.choice([-1, 0, 1], 5000) * np.exp(rng.uniform(-10, 4, 5000))
    rewards = rng.random(5000).round(2)
    grid = Grid.of(factors, rewards)
    assert grid.counts.sum() == pytest.approx(5000)
    assert (grid.factors * grid.rewards) @ grid.counts == pytest.approx(factors @ rewards)
    exact = np.log1p(0.01 * factors * (rewards - 0.5)).sum()
    binned = np.log1p(0.01 * grid.factors * (grid.rewards - 0.5)) @ grid.counts
    assert exact - 0.01 < binned <= exact


def test_a_histogram_stays_small_and_keeps_its_sums():
    rng = np.random.default_rng(0)
    weights, rewards = rng.exponential(size=(20, 5000)), rng.lognormal(0, 2, (20, 5000))
    parts = map(Histogram.of, rewards, weights, np.ones(20))
    r, w, _, counts = sum(parts, Histogram()).cells
    assert len(counts) < 2500
    assert [w @ counts, r @ counts] == pytest.approx([weights.sum(), rewards.sum()])
    assert (w * r) ** 2 @ counts == pytest.approx(((weights * rewards) ** 2).sum(), rel=0.1)


@pytest.mark.parametrize(
    ("rewards", "usual", "full"),
    [
        ([0] * 500, None, (0, 0)),
        ([0] * 500 + [30] * 19, None, (0, 30)),
        ([0] * 80 + [1] * 20, (0, 1), (0, 1)),
        ([0] * 80 + [10, 40] * 10, (0, 40), (0, 40)),
        ([-1010, -1000, -990] * 40, (-1010, -990), (-1010, -990)),
        ([999.6, 999.7, 999.8] * 40, (999.6, 999.8), (999.6, 999.8)),
        ([1e4, -1e100, 1e9] + [0, 1] * 500, (0, 1), (0, 1e4)),
        ([15] + [0, 1] * 500, (0, 1), (0, 15)),
        ([300] + [0, 1] * 500, (0, 1), (0, 1)),
        ([300, 300] + [0, 1] * 500, (0, 1), (0, 300)),
        ([0] * 9000 + [1] * 500 + [50] * 20, (0, 50), (0, 50)),  # sales that are no outliers
    ],
)
def test_the_ranges_leave_out_outliers_and_nothing_else(rewards, usual, full):
    parts = np.array_split(np.array(rewards, float), [1, 50])
    total = sum(map(Histogram.of, parts), Histogram())
    assert (total.usual_range(), total.full_range(usual)) == (usual, full)


@pytest.mark.parametrize("ends", [None, (0, 10)])
@pytest.mark.parametrize("monitoring", [False, True])
def test_parts_merge_through_json(ends, monitoring):
    rng = np.random.default_rng(1)
    weights, rewards = rng.exponential(size=900), rng.normal(5, 3, 900)
    units = np.char.add("u", rng.integers(400, size=900).astype(str))
    whole, merged = Evidence.of(weights, rewards, ends, units=units), Evidence(ends)
    for at in np.array_split(np.arange(900), 4):
        saved = json.dumps(Evidence.of(weights[at], rewards[at], ends, units=units[at]).to_dict())
        merged += Evidence.from_dict(json.loads(saved))
    lift, counted = merged.lift(50, monitoring=monitoring), rewards.clip(*ends or (-99, 99))
    assert lift.value == pytest.approx(np.average(counted, weights=weights) - counted.mean())
    assert lift == pytest.approx(whole.lift(50, monitoring=monitoring), rel=0.05)


@pytest.mark.parametrize("largest", [3, None])
@pytest.mark.parametrize("monitoring", [False, True])
def test_intervals_hold_the_truth_and_tell_actions_apart(largest, monitoring):
    rng = np.random.default_rng(2)
    actions = rng.integers(3, size=20_000)
    rewards = np.where(rng.random(20_000) < np.array([0.5, 0.3, 0.1])[actions], 8.0, -2.0)
    lift = Evidence.of(3.0 * (actions == 0), rewards, (-2, 8)).lift(largest, monitoring=monitoring)
    assert 1.3 < lift.low < 2 < lift.high < 2.7


@pytest.mark.parametrize("repeated", [False, True])
def test_a_holdout_has_the_lift_that_evaluate_gives(repeated):
    rng = np.random.default_rng(3)
    units = rng.integers(1500, size=6000) if repeated else np.arange(6000)
    held = (rng.random(6000) < 0.1)[units]
    rewards = (rng.random(6000) < 0.1 + 0.05 * ~held) * rng.choice([10, 30, 200], 6000)
    table = pl.DataFrame({"held": held, "reward": rewards, "user": units})
    options = {"unit": "user"} if repeated else {}
    log = rl.read_log(table, action="held", reward="reward", randomized=True, context=[], **options)
    lift = Evidence.of_holdout(held, rewards, units if repeated else None).lift()
    expected = rl.evaluate(log, False, against=True).lift
    assert lift.value == pytest.approx(expected.value)
    assert lift == pytest.approx(expected, abs=0.2 if repeated else 1e-6)  # units hash otherwise


@pytest.mark.parametrize(
    ("rows", "rate", "spread", "power"), [(2000, 0.01, 0, 0), (4000, 0.05, 1, 0.2)]
)
def test_a_holdout_with_a_handful_of_events_is_covered_and_shows_a_gain(rows, rate, spread, power):
    rng, lifts = np.random.default_rng(0), []
    for _ in range(200):
        held = rng.random(rows) < 0.05
        rewards = (rng.random(rows) < rate * 1.8**~held) * rng.lognormal(0, spread, rows)
        lifts.append(Evidence.of_holdout(held, rewards).lift())
    (_, low, high), truth = np.transpose(lifts), 0.8 * rate * np.exp(spread**2 / 2)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.935
    assert np.mean(low > 0) >= power


def test_monitoring_holds_at_every_look_under_drift():
    missed = 0
    for seed in range(20):
        rng, evidence, gains = (
            np.random.default_rng(seed),
            Evidence((0, 1)),
            np.linspace(0, 0.8, 12),
        )
        covered = []
        for look, gain in enumerate(gains, 1):
            taken = rng.random(200) < 1 / 3
            evidence += Evidence.of(3 * taken, rng.random(200) < 0.1 + gain * taken)
            lift = evidence.lift(3, monitoring=True)
            covered.append(lift.low < gains[:look].mean() * 2 / 3 < lift.high)
        missed += not all(covered)
    assert missed <= 1
    assert lift.high - lift.low < 0.13


def test_no_rows_give_the_whole_range():
    assert Evidence().lift(4) == (0, -1, 1)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="above largest_weight"):
        Evidence.of([5.0], [1.0]).lift(4, monitoring=True)
    with pytest.raises(InputError, match="finite"):
        Evidence.of([1.0], [np.nan])
    with pytest.raises(InputError, match="one unit for each row"):
        Evidence.of([1.0], [1.0], units=["a", "b"])
    with pytest.raises(InputError, match="held out"):
        Evidence.of_holdout([False, False], [1, 0])
    with pytest.raises(InputError, match="different reward ranges"):
        Evidence((0, 1)) + Evidence((0, 2))
