"""Logs that are not one row a decision with its own propensity, and rewards with costs."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from command import regretless
from made_logs import NAMED, made, read

import regretless as rl
from regretless.logs import influence
from regretless.logs.rows import joined


def weighted_means(log):
    """Each action's inverse propensity estimate."""
    rows = joined(list(log.chunks()))
    totals = np.bincount(rows.actions, rows.rewards / rows.probabilities) / len(log)
    return dict(zip(log.actions, totals, strict=True))


def two_arms(treated_share, rates, seed=0):
    rng = np.random.default_rng(seed)
    treated = rng.random(len(treated_share)) < treated_share
    reward = rng.random(len(treated)) < np.where(treated, *rates)
    return pl.DataFrame({"action": 1 * treated, "reward": 1 * reward})


@pytest.mark.parametrize("minimize", [False, True])
def test_the_reward_is_the_margin_less_the_cost(minimize):
    table, sign = made(300), -1 if minimize else 1
    log = read(table, costs={"b": 0.1}, margin=0.5, minimize=minimize)
    expected = (sign * 0.5 * table["reward"] - 0.1 * (table["action"] == "b")).to_numpy()
    rows = log.sample(300)
    assert rows.rewards == pytest.approx(expected)
    assert rows.totals.tolist() == table["reward"].to_list()
    assert log.payoff_range() == pytest.approx((expected.min(), expected.max()))
    taught = np.concatenate([rewards for _, rewards in log.feedback(rl.Bandit(log.actions))])
    assert taught.sum() == table["reward"].sum()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"costs": {"mail": 1}}, "'mail', but the log's actions are 'a', 'b', 'c'"),
        ({"costs": {"a": float("nan")}}, "cost of 'a'"),
        ({"costs": [1, 2]}, "costs must be a dict"),
        ({"margin": 0}, "margin"),
        ({"missing_reward": "skip"}, "a number or 'drop'"),
        ({"per_unit": "mean"}, '"sum", "any" or ""'),
        ({"per_unit": "sum"}, "needs --unit"),
        ({"propensity_of": "a"}, "one of two actions"),
        ({"trials": "noise"}, "row 1 has .* successes in"),
        ({"randomized": True, "strata": "action"}, "is the action"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(rl.InputError, match=cause):
        read(made(50), **options)


@pytest.mark.parametrize("shares", [[0.6], [0.1, 0.5], np.linspace(0.3, 0.9, 50)])
def test_the_probability_of_treatment_is_not_taken_for_a_propensity(shares):
    p = np.resize(shares, 8000)
    table = two_arms(p, (0.2, 0.4)).with_columns(p=p, x=p)
    with pytest.raises(rl.InputError, match=r"--propensity-of '1'"):
        read(table, context=["x"])
    assert weighted_means(read(table, propensity_of=1)) == pytest.approx(
        {"0": 0.4, "1": 0.2}, abs=0.03
    )
    own = table.with_columns(p=np.where(table["action"], p, 1 - p))
    assert weighted_means(read(own)) == weighted_means(read(table, propensity_of=1))


def test_two_actions_picked_from_a_larger_test_are_not_blamed_on_the_column():
    read(made(uniform=True).filter(pl.col("action") != "c"))


def ramp(rows=9000):
    """The new action is no better, but most of its rows come from better days."""
    day = np.arange(rows) * 6 // rows
    table = two_arms(np.where(day < 3, 0.1, 0.6), [0.1 + 0.2 * (day >= 3)] * 2)
    return table.with_columns(day=day)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series("day", range(6)),
        pl.Series("seen", range(20240301, 20240307)),
        pl.Series("seen", [1_709_251_200_000 + 86_400_000 * day for day in range(6)]),
        pl.Series("seen", [f"03/0{1 + day}/2024" for day in range(6)]),
        pl.Series("seen", [date(2024, 3, 1 + day) for day in range(6)]),
        pl.Series("seen", [f"{12 + day}/03/2024" for day in range(6)]),
    ],
)
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_ramp_up_is_compared_within_its_days(column, shuffled):
    table = ramp().sample(fraction=1, shuffle=shuffled, seed=0)
    table = table.drop("day").with_columns(column.gather(table["day"]))
    found = read(table, randomized=True)
    assert f"shares change with '{column.name}'" in found.notes[0]
    within = weighted_means(read(table, randomized=True, strata=column.name, context=[column.name]))
    assert weighted_means(found) == within == pytest.approx({"0": 0.2, "1": 0.2}, abs=0.025)
    assert weighted_means(read(table, randomized=True, strata=""))["1"] > 0.25


def test_a_ramp_up_shows_in_the_order_of_rows_but_sorting_is_harmless():
    with pytest.raises(rl.InputError, match=r"start of the log.*--strata"):
        read(ramp().drop("day"), randomized=True)
    table = made(uniform=True).with_columns(day=np.arange(6000) % 7)
    for order in (["action"], ["reward"], ["device", "action"], ["day", "reward"], ["age"]):
        for rows in (60, 210, 6000):
            read(table.head(rows).sort(order, maintain_order=True), randomized=True)


def test_within_strata_a_ramp_up_shows_no_difference():
    log = read(ramp(), randomized=True, strata="day")
    assert rl.analyze(log).verdict == "inconclusive"
    lift = rl.evaluate(log, 1).lift
    assert lift.low < 0 < lift.high < 0.04


def test_households_assigned_together_are_not_taken_for_a_ramp_up():
    for seed in range(10):
        day = np.arange(150) // 10
        homes = two_arms(np.full(150, 0.5), [day / 20] * 2, seed).with_columns(day=day)
        read(homes[np.repeat(np.arange(150), 4)], randomized=True)


def test_a_time_stands_for_its_day_and_a_day_of_one_action_is_left_out():
    table = ramp().with_columns(
        pl.when(pl.col("day") == 0).then(0).otherwise("action").alias("action")
    )
    start = datetime(2024, 3, 1)
    times = [start + timedelta(days=day, seconds=at) for at, day in enumerate(table["day"])]
    log = read(table.with_columns(at=pl.Series(times)), randomized=True, strata="at")
    assert (len(log), sum(map(len, log.chunks()))) == (7500, 7500)
    assert "1,500 of 9,000 rows are left out" in log.notes[0]
    with pytest.raises(rl.InputError, match="cannot tell"):
        read(table.with_row_index("id"), randomized=True, strata="id")


def test_totals_count_as_their_trials():
    rng = np.random.default_rng(0)
    shown = np.tile([3000, 1000], 10) + rng.integers(0, 200, 20)
    clicks = rng.binomial(shown, np.tile([0.02, 0.04], 10))
    table = pl.DataFrame({"action": ["a", "b"] * 10, "shown": shown, "reward": clicks})
    for totals in (table, table.head(2)):
        with pytest.raises(rl.InputError, match="--trials 'shown'"):
            read(totals, randomized=True)
    log = read(table, randomized=True, trials="shown")
    assert (len(log), log.summary.binary) == (shown.sum(), True)
    rates = [clicks[at::2].sum() / shown[at::2].sum() for at in (0, 1)]
    assert list(weighted_means(log).values()) == pytest.approx(rates)
    assert len(read(table, randomized=True, trials="")) == 20


@pytest.mark.parametrize("options", [{}, {"randomized": True}])
def test_unmeasured_rows_are_left_out_and_counted_by_action(options):
    table = made(9000, uniform=True).with_columns(pl.col("reward") + 10)
    lost = (pl.col("action") == "a") & (pl.int_range(9000) % 2 == 0)
    table = table.with_columns(reward=pl.when(~lost).then("reward"))
    with pytest.raises(rl.InputError, match=r"--missing-reward 0.*--missing-reward drop"):
        read(table, **options)
    log = read(table, missing_reward="drop", context=["age"], **options)
    assert len(log) == table["reward"].count()
    assert "% of 'a', 0% of 'b', 0% of 'c'" in log.notes[0]
    assert weighted_means(log) == pytest.approx({"a": 10.3, "b": 10.3, "c": 10.175}, rel=0.03)


@pytest.mark.parametrize("rows", [300, 6000])
def test_a_log_without_overlap_cannot_tell(rows):
    x = np.arange(rows) % 2
    table = two_arms(x, (0.5, 0.1)).with_columns(x=x)
    with pytest.raises(rl.InputError, match="cannot tell"):
        rl.read_log(table, **NAMED, estimate_propensity=True, context=["x"])


def test_rows_without_overlap_do_not_count():
    x = np.arange(9000) % 3
    table = two_arms(x / 2, [0.1 + 0.3 * x] * 2).with_columns(x=x)
    log = rl.read_log(table, **NAMED, estimate_propensity=True, context=["x"])
    assert len(log) == 3000
    assert weighted_means(log) == pytest.approx({"0": 0.4, "1": 0.4}, abs=0.04)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_other_columns_stay_with_their_rows(tmp_path, name):
    table = made(2000).with_columns(twice=2 * pl.col("reward"), late=pl.col("action") + "!")
    getattr(table, f"write_{name[4:]}")(tmp_path / name)
    log = read(tmp_path / name, context=["device"]).with_columns(["device"], numbers=["twice"])
    for rows in (log.sample(500, context=False), log.reopen(context=["age"]).sample(500)):
        assert rows.extra["twice"].to_list() == (2 * rows.rewards).tolist()
        assert rows.extra["device"].equals(table["device"].gather(rows.places))
    influence.refuse_influenced(log, "device")
    with pytest.raises(rl.InputError, match="'late'"):
        influence.refuse_influenced(log, "late")


def test_the_flags_reach_the_log(tmp_path):
    text = "arm,n,won\nKöln,100,10\nBern,100,30\nBern,5,\n"
    (path := tmp_path / "log.csv").write_bytes(text.encode("cp1252"))
    flags = "--action arm --reward won --randomized --trials n --missing-reward drop --always Köln"
    command = ["evaluate", path, *flags.split(), "--encoding", "cp1252", "--json"]
    assert regretless(*command).json["rows"] == 200
    found = regretless(*command, "--margin", "2", "--cost", "Köln=0.05").json
    assert found["value"] == pytest.approx(0.15)
    assert "cost is given for 'Rom'" in regretless(*command, "--cost", "Rom=0.05").err
    assert "ACTION=NUMBER" in regretless(*command, "--cost", "0.05").err
    assert "twice" in regretless(*command, *["--cost", "Bern=1"] * 2).err
