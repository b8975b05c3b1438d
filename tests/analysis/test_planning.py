import numpy as np
import polars as pl
import pytest
from command import regretless

import regretless as rl


@pytest.mark.slow
def test_analyze_shows_the_lift_four_times_in_five():
    rate, lift, actions = 0.05, 1.0, 4
    rng, rows, shown = np.random.default_rng(0), rl.plan(rate, lift, actions).rows, []
    for _ in range(100):
        action = rng.integers(actions, size=rows)
        reward = rng.random(rows) < rate * (1 + lift * (action == 1))
        table = pl.DataFrame({"action": action, "reward": reward})
        log = rl.read_log(table, action="action", reward="reward", randomized=True, context=[])
        found = rl.analyze(log, control="0").against_control["1"]
        shown.append(found.low > 0)
    assert np.mean(shown) == pytest.approx(0.8, abs=0.1)


def test_the_command_gives_the_textbook_size():
    found = regretless("plan", "--rate", "0.03", "--lift", "0.1", "--json").json
    textbook = (1.96 + 0.8416) ** 2 * (0.03 * 0.97 + 0.033 * 0.967) / 0.003**2
    assert found["rows"] == 2 * found["rows_per_action"] == pytest.approx(2 * textbook, rel=1e-3)
    assert "3% to 3.3%" in regretless("plan", "--rate", "0.03", "--lift", "0.1").out
    assert rl.plan(100, 0.01, sd=10).rows_per_action == pytest.approx(1586, abs=3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((3, 0.1), "For 3%, give 0.03"),
        ((0.3, 10), "past 1"),
        ((0.03, 0), "too small"),
        ((0.03, 1e-300), "too small"),
        ((0.03, 0.1, 1), "from 2"),
        ((float("nan"), 0.1), "rate must be"),
    ],
)
def test_a_plan_that_makes_no_sense_is_refused(arguments, cause):
    with pytest.raises(rl.InputError, match=cause):
        rl.plan(*arguments)
