"""Leads that fade, reverse, or are only a head start."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from made_logs import read

import regretless as rl

DAYS = np.arange(20)


def analyzed(old, new, seed=0, rows=12_000, **options):
    """From each action's rate on each day."""
    rng = np.random.default_rng(seed)
    day, is_new = rng.integers(len(DAYS), size=rows), rng.integers(2, size=rows)
    table = pl.DataFrame(
        {
            "day": [date(2025, 6, 1) + timedelta(int(each)) for each in day],
            "action": np.array(["old", "new"])[is_new],
            "reward": rng.random(rows) < np.array([old + 0 * DAYS, new + 0 * DAYS])[is_new, day],
        }
    )
    return rl.analyze(read(table, randomized=True, time="day", **options), control="old")


@pytest.mark.parametrize("context", [[], ["day"]])
def test_a_lead_that_reverses_is_not_recommended_and_makes_no_rule_on_the_date(context):
    result = analyzed(0.2, np.where(DAYS < 7, 0.5, 0.12), context=context)
    assert result.rule.words == ["Always: old"]
    assert result.against_control["new"].low < -0.08 < result.against_control["new"].high
    assert "In the last 13 days, 'new' lost to 'old'" in str(result)
    assert result.over_time["2025-06-02"].low > 0 > result.over_time["2025-06-19"].value


def test_the_time_may_be_the_number_of_a_week():
    rng = np.random.default_rng(0)
    week, action = rng.integers(1, 9, 8000), rng.integers(2, size=8000)
    reward = rng.random(8000) < 0.2 + action * np.where(week < 6, 0.15, -0.1)
    table = pl.DataFrame({"week": week, "action": action, "reward": reward})
    result = rl.analyze(read(table, randomized=True, time="week"))
    assert result.headline.endswith("has lost to 0 in the rows from week 6 on")
    assert "week 8" in result._repr_html_()


@pytest.mark.parametrize("early", [0.1, 0.5])
def test_a_control_that_stopped_early_is_not_compared_with_what_came_later(early):
    rng, rows = np.random.default_rng(0), 12_000
    day = rng.integers(20, size=rows)
    action = rng.integers(2, size=rows) + (day >= 5) * (2 if early == 0.1 else 1)
    rates = np.choose(action, [0.1, np.where(day < 9, early, 0.1), 0.2, 0.3])
    dates = np.datetime64("2025-06-01") + day
    table = pl.DataFrame({"day": dates, "action": action, "reward": rng.random(rows) < rates})
    result = rl.analyze(read(table, randomized=True), control=0)
    assert result.policy_against_control is None
    assert result.gain.low > 0
    assert min(each.value for each in result.actions.values()) > 0.05


def test_a_reversal_in_the_last_few_days_names_no_winner():
    result = analyzed(0.2, np.where(DAYS < 16, 0.3, 0.1))
    assert (
        result.headline == "Inconclusive: new led at first, but has lost to old in the last 4 days"
    )


def test_a_lead_that_fades_is_no_win():
    result = analyzed(0.2, np.where(DAYS < 6, 0.4, 0.2))
    assert result.headline == "Inconclusive: new led at first, but its lead has faded"


def test_a_head_start_is_no_win():
    result = analyzed(0.3 * (1 - np.exp((DAYS - 20) / 4)), 0.3)
    assert result.verdict == "inconclusive"
    assert "may not have had time to come" in str(result)


def test_unripe_days_do_not_hide_a_real_lead():
    ripeness = np.minimum(1, (20 - DAYS) / 8) ** 2
    result = analyzed(0.2 * ripeness, 0.35 * ripeness)
    assert result.headline == "Use one action: new"
    assert result.gain.low < 0.15 < result.gain.high


def test_a_weekly_cycle_in_a_large_log_is_no_change():
    result = analyzed(0.2, np.where(DAYS % 7 >= 4, 0.2, 0.3), rows=100_000)
    assert (result.change, result.verdict) == (None, "single_action")


@pytest.mark.slow
def test_a_steady_lead_is_seldom_said_to_change():
    assert sum(bool(analyzed(0.1, 0.13, seed, 4000, context=[]).change) for seed in range(60)) <= 1
