"""The monitor's statistics, against known truths."""

import numpy as np
import pytest

from regretless.service.learning.monitor import GROUPS, Monitor, Observations, Rules
from regretless.service.learning.time_series import Bucket, TimeSeries

HOLDOUT = 0.1


def add(monitor, held, rewards, groups=None, costs=0.0, **rules):
    """The learner always plays another action than the baseline's."""
    ones = np.ones(len(held))
    seen = Observations(
        ones, held / HOLDOUT, HOLDOUT * ones, rewards * 1.0, ones, costs * ones, groups
    )
    monitor.add(seen, ones > 0, Rules(HOLDOUT, **rules))
    return monitor


def feed(monitor, rng, learner, baseline, looks, rows=500, size=lambda rows: 1):
    for _ in range(looks):
        held = rng.random(rows) < HOLDOUT
        yield add(
            monitor, held, (rng.random(rows) < np.where(held, baseline, learner)) * size(rows)
        )


@pytest.mark.parametrize("money", [False, True])
def test_the_lift_holds_at_every_look_and_no_harm_is_invented(money):
    rng, missed = np.random.default_rng(0), 0
    size = (lambda rows: rng.lognormal(-0.5, 1, rows)) if money else lambda rows: 1
    for truth in [0.0, 0.05] * 5:
        looks = [(m.lift, m.harm) for m in feed(Monitor(), rng, 0.3 + truth, 0.3, 12, 1000, size)]
        missed += any(harm or not lift.low <= truth <= lift.high for lift, harm in looks)
    assert missed == 0
    assert looks[-1][0].high - looks[-1][0].low < (0.3 if money else 0.15)


def test_a_long_good_record_does_not_hide_new_harm():
    rng, monitor = np.random.default_rng(0), Monitor()
    assert not any(m.harm for m in feed(monitor, rng, 0.5, 0.3, 40, rows=5000))
    assert monitor.gained.low < 0.2 * 0.9 * 200_000 < monitor.gained.high
    assert any(m.harm for m in feed(monitor, rng, 0.15, 0.3, 20))
    assert monitor.recent.value < monitor.lift.low > 0.15  # the whole record still looks fine
    assert monitor.restarted(2).gained == monitor.gained


def clicks_and(monitor, rng, looks, extra, **rules):
    """The learner gets a third fewer clicks than the baseline."""
    for look in range(looks):
        held = rng.random(2500) < HOLDOUT
        clicks = rng.random(2500) < np.where(held, 0.3, 0.2)
        yield add(monitor, held, clicks + extra(look, held), **rules)


def test_rare_large_sales_that_make_up_for_fewer_clicks_are_no_harm():
    rng = np.random.default_rng(0)
    for _ in range(4):
        monitor = Monitor()
        runs = clicks_and(monitor, rng, 8, lambda _, held: 300 * (rng.random(2500) < 0.001) * ~held)
        assert not any(m.harm for m in runs)
        assert monitor.lift.low < 0.2 < monitor.lift.high


@pytest.mark.parametrize(
    ("looks", "side", "size", "harm"),
    [
        ([0], False, 1e9, True),
        ([0, 1], False, 1e9, False),
        ([0, 1], True, 1e9, True),
        ([0, 1], False, 30, True),
    ],
    ids=["a single one", "two", "two for the baseline", "two that cannot reverse the sign"],
)
def test_outliers_stop_a_fall_back_only_if_two_could_reverse_the_sign(looks, side, size, harm):
    def extra(look, held):
        return size * (look in looks) * (np.arange(2500) == np.argmax(held == side))

    monitor = Monitor()
    assert any(m.harm for m in clicks_and(monitor, np.random.default_rng(1), 8, extra)) == harm
    assert monitor.rests_on_outliers or harm
    assert len(looks) > 1 or -0.2 < monitor.lift.low < -0.1 < monitor.lift.high < 0


def test_one_unit_of_a_named_outcome_is_no_outlier():
    def extra(look, held):
        return 3000 * (look == 0) * (np.arange(2500) == np.argmin(held))

    *_, last = clicks_and(Monitor(), np.random.default_rng(1), 4, extra, worths=(0, 3000))
    assert (last.harm, last.lift.value > 0.1) == (None, True)


def test_a_cost_is_not_taken_for_harm_before_rare_sales_have_shown():
    rng, monitor = np.random.default_rng(0), Monitor()
    for _ in range(100):
        held = rng.random(2000) < HOLDOUT
        sales = 60 * (rng.random(2000) < np.where(held, 0.001, 0.002))
        assert not add(monitor, held, sales, costs=0.01 * ~held).harm
    assert monitor.lift.low < 0.05 < monitor.lift.high


def visits(rng, effect, shares, looks, with_units=True, users=3000):
    """Users have rates of their own, and the first few make `shares` of the visits."""
    often = np.append(
        shares, np.full(users - len(shares), (1 - sum(shares)) / (users - len(shares)))
    )
    rate, held = 0.2 + 0.6 * rng.beta(0.5, 0.5, users), rng.random(users) < HOLDOUT
    group, monitor = rng.integers(GROUPS, size=users), Monitor()
    for _ in range(looks):
        who = rng.choice(users, 2500, p=often)
        rewards = rng.random(2500) < rate[who] + effect * ~held[who]
        yield add(monitor, held[who], rewards, group[who] if with_units else None)


@pytest.mark.slow
def test_the_lift_holds_with_a_few_very_heavy_users():
    def misses(with_units):
        rng = np.random.default_rng(1)
        runs = (visits(rng, 0, [0.25, 0.15, 0.1], 5, with_units) for _ in range(25))
        return sum(any(m.harm or not m.lift.low <= 0 <= m.lift.high for m in run) for run in runs)

    assert misses(with_units=True) <= 1
    assert misses(with_units=False) > 10


def test_returning_users_still_show_a_lift_and_a_robot_hides_no_harm():
    rng = np.random.default_rng(2)
    *_, last = visits(rng, 0.15, [], 12)
    assert 0 < last.lift.low < 0.15 < last.lift.high
    assert any(m.harm for m in visits(rng, -0.2, [0.5], 12))


def test_a_vanishing_holdout_does_not_stop_the_monitor():
    monitor, ones = Monitor(), np.ones(9)
    seen = Observations(ones, ones, 1e-320 * ones, ones, ones, 0 * ones, None)
    monitor.add(seen, ones > 0, Rules(1e-320, stated_range=(0, 1)))
    assert str(monitor.lift.value) == "0.0"


def test_the_charts_go_on_after_the_clock_was_a_day_fast():
    series = TimeSeries(widest=128)
    for now in (1e6 + 86_400, 1e6, 1e6 + 500):
        series.add([(now, Bucket(decisions=1))], now)
    assert sum(bucket.decisions for bucket in series.buckets.values()) == 3
