"""Replaying a log to a learner."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command import regretless

import regretless as rl

RATES = np.array([[0.6, 0.2, 0.3], [0.2, 0.6, 0.3]])  # by kind and action
EVEN, UNEVEN = np.full((2, 3), 1 / 3), np.array([[0.1, 0.7, 0.2], [0.7, 0.1, 0.2]])
NAMES = np.array(["a", "b", "<c>"])
ROLES = {"action": "action", "reward": "won", "propensity": "p", "context": ["kind"]}


def table(rows, logger=EVEN, seed=0):
    rng = np.random.default_rng(seed)
    kinds = rng.integers(2, size=rows)
    actions = (rng.random((rows, 1)) > logger[kinds].cumsum(axis=1)[:, :2]).sum(axis=1)
    columns = {"kind": np.array(["x", "y"])[kinds], "noise": rng.choice(["u", "v"], rows)}
    columns |= {"action": NAMES[actions], "p": logger[kinds, actions]}
    return pl.DataFrame(columns | {"won": 1 * (rng.random(rows) < RATES[kinds, actions])})


def read(rows, **options):
    return rl.read_log(rows, **ROLES | options)


def spy(told):
    """It plays uniformly, and keeps its last run's rounds."""

    class Spy(rl.Learner):
        name = "spy"

        def __init__(self, actions, seed):
            super().__init__(actions, seed=seed)
            told.clear()

        def _probabilities(self, contexts, offer):
            self.now = contexts.records[0]
            return np.full((len(contexts), len(offer)), 1 / len(offer))

        def _learn(self, draw, rewards):
            for row, chosen in enumerate(draw.chosen):
                told.append((draw.contexts.records[row], draw.offer.ids[chosen], self.now))

    return Spy


def test_it_agrees_with_live_play_though_the_logger_favours_the_wrong_actions():
    live = rl.simulate(rl.FiniteWorld(RATES), rl.PerContext, rounds=100, seeds=200)
    truth = 0.6 - live.learners[0].curves[rl.theory.Against.PER_CONTEXT][:, -1].mean() / 100
    logs = (read(table(1000, UNEVEN, seed), seed=seed) for seed in range(12))
    results = [rl.backtest(log, "per-context") for log in logs]
    assert {each.rounds for each in results} == {100}
    assert np.mean([each.value for each in results]) == pytest.approx(truth, abs=0.02)
    assert sum(each.low < truth < each.high for each in results) >= 11
    assert truth > 0.39  # and the logger earns 0.26


def test_a_learner_is_told_the_rounds_that_it_would_have_played():
    rl.backtest(read(table(9000, UNEVEN)), spy(told := []))
    _, counts = np.unique(
        [(row["kind"], action) for row, action, _ in told], axis=0, return_counts=True
    )
    assert counts == pytest.approx([150] * 6, abs=35)


def test_the_command_gives_a_curve_and_tells_useful_columns_from_others(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table(2400).write_csv("log.csv")
    flags = [
        "log.csv",
        "--action",
        "action",
        "--reward",
        "won",
        "--randomized",
        "--context",
        "kind",
    ]
    flags += ["--learner", "linucb"]
    result = regretless(
        "backtest", *flags, "--versus", "noise", "--out", "page.html", "--json"
    ).json
    assert result["curve"][-1]["rounds"] == result["rounds"] == pytest.approx(800, rel=0.07)
    last = result["curve"][-1]["over_best"]
    assert 0 < last["low"] < 0.2 < last["high"]
    assert result["lift"]["value"] == pytest.approx(result["value"] - table(2400)["won"].mean())
    assert 0.1 < result["versus"]["lift"]["low"] < result["versus"]["lift"]["value"] < 0.25
    assert "would have beaten" in Path("page.html").read_text()
    page = regretless("backtest", *flags, "--cost", "a=1", "--cost", "b=1", "--out", "page.html")
    assert "always '<c>'" in page.out
    assert "<c>" not in Path("page.html").read_text()


def test_it_follows_the_log_s_objective_and_leaves_a_learner_as_it_was():
    learner = rl.Bandit(NAMES.tolist(), seed=0)
    before = learner.to_bytes()
    result = rl.backtest(read(table(1500), minimize=True, margin=10), learner)
    assert 2 < result.high < 3  # the best policy has 2, and the best fixed action 3
    assert (result.best_action, result.lift.high < 0) == ("<c>", True)
    assert learner.to_bytes() == before


@pytest.mark.slow
def test_a_budget_is_kept_in_a_replay():
    log = read(table(9000), reward=None, worth={"won": 10}, costs={"a": 1, "b": 1})
    result = rl.backtest(log, lambda actions: rl.Bandit(actions, budget={"per_decision": 0.25}))
    assert result.low < 0.25 * 5 + 0.75 * 3 < result.high < 4


def test_each_row_has_its_own_offer():
    rows = table(3000).filter((pl.col("noise") == "u") | (pl.col("action") != "a"))
    is_all = pl.col("noise") == "u"
    offered = pl.when(is_all).then(pl.lit("a|b|<c>")).otherwise(pl.lit("b|<c>"))
    rows = rows.with_columns(offered=offered, p=1 / (2 + is_all))
    result = rl.backtest(read(rows, offered="offered"), "linucb")
    assert result.low < 0.53 < result.high < 0.6


def test_a_unit_s_one_action_is_not_given_away_by_its_first_rows():
    """Each user always earns 1 or always 0, whatever the action."""
    rows = table(400).with_row_index("user").with_columns(won=pl.col("user") % 2)
    rows = pl.concat([rows] * 12).with_columns(kind=pl.format("user {}", "user"))
    result = rl.backtest(read(rows, unit="user"), "per-context")
    assert result.lift.value == pytest.approx(0, abs=0.01)
    assert result.high - result.low > 0.08


def test_rows_are_played_in_time_and_outcomes_wait_for_their_events():
    rows = table(900).with_row_index("user").with_columns(hour=pl.col("user"))
    rows = rows.with_columns(time=pl.from_epoch(1_700_000_000 + 3600 * pl.col("hour")))
    events = rows.filter(won=1).select("user", pl.col("time") + pl.duration(hours=100))
    joined = {"events": events, "unit": "user", "time": "time", "reward": None}
    log = read(rows.drop("won").reverse(), context=["hour"], **joined)
    rl.backtest(log, spy(told := []))
    ages = [now["hour"] - row["hour"] for row, _, now in told]
    assert 90 < min(ages) <= max(ages) < 110


@pytest.mark.parametrize(
    ("rows", "options", "learner", "cause"),
    [
        (table(250), {}, "bandit", "at least 300 rows"),
        (table(900).with_columns(p=1.0), {}, "bandit", "weights average 0.33"),
        (table(9000).with_columns(p=0.2), {}, "bandit", "propensities cannot be right"),
        (table(900), {"propensity": None, "estimate_propensity": True}, "bandit", "are estimates"),
        (table(900), {}, lambda: rl.Bandit(["a", "new"]), "what 'new' would have earned"),
        (table(900), {}, rl.Always("a"), "use evaluate"),
        (table(900), {}, "follow-the-leader", "every action's reward"),
    ],
)
def test_what_a_log_cannot_support_is_refused(rows, options, learner, cause):
    with pytest.raises(rl.InputError, match=cause):
        rl.backtest(read(rows, **options), learner)


def test_a_learner_that_has_seen_the_log_is_refused():
    log = read(table(1200))
    (learner := rl.LinUCB(log.actions)).learn_log(log)
    with pytest.raises(rl.InputError, match="fitted to rows of this log"):
        rl.backtest(log, learner)
