"""Designs that `read_log` works out from the data, and the keywords that state them."""

import numpy as np
import polars as pl
import pytest
from command import regretless
from made_designs import DAY, OPTIONS, SHAPES, arms, both_arms, clean, switchback, times, visits
from scipy.stats import ttest_ind

import regretless as rl
from regretless.logs.offers import listed_ids


def made(shape, seed=0, lift=0.0, **sizes):
    return shape(np.random.default_rng([seed, 77]), lift, **sizes)


def read(table, **options):
    return rl.read_log(table, **{**OPTIONS, **options})


def lift_of(log, action="B", control="A"):
    return rl.evaluate(log, action, against=control).lift


@pytest.mark.parametrize("name", SHAPES)
def test_each_shape_gets_the_interval_of_a_t_test_on_its_units(name):
    table, options, (treated, values) = made(SHAPES[name])
    lift = lift_of(rl.read_log(table, **options))
    low, high = ttest_ind(
        values[treated == 1], values[treated == 0], equal_var=False
    ).confidence_interval()
    assert lift.high - lift.low == pytest.approx(high - low, rel=0.2)
    assert lift.value == pytest.approx((low + high) / 2, abs=(high - low) / 5)


@pytest.mark.parametrize("order", [None, "variant", "postcode", "seen"])
def test_a_clean_log_is_read_as_it_stands(order):
    table = made(clean, lift=0.3)[0]
    log = read(table.sort(order) if order else table)
    assert (log.design.assigned, log.design.time, log.strata, log.notes) == (
        "row",
        "seen",
        None,
        (),
    )


def test_a_unit_is_found_in_a_file_whatever_its_name_and_can_be_denied(tmp_path):
    table = made(visits)[0].with_columns(home=pl.col("who") // 1000)
    table.write_csv(path := tmp_path / "visits.csv")
    log = read(path)
    assert (log.design.unit, log.design.time, len(log)) == ("who", "at", len(table))
    assert read(path, unit="").unit is None
    assert read(path, context=["WHO"]).design.unit == "who"
    flags = "--action", "variant", "--reward", "y", "--randomized", "--always", "B"
    assert "same 'who' share their action" in " ".join(
        regretless("evaluate", path, *flags).out.split()
    )


def test_the_widest_group_that_shares_an_action_is_the_unit():
    table = made(visits)[0]
    sessions = pl.format("{}-{}", "who", pl.int_range(pl.len()).over("who") // 2)
    assert read(table.select(sessions.alias("session"), pl.all())).design.unit == "who"


def test_guests_with_no_id_are_units_of_their_own():
    table = made(visits)[0].with_columns(who=pl.when(pl.col("who") % 5 > 0).then("who"))
    (rows,) = read(table, per_unit="").chunks()
    assert len(np.unique(rows.units)) == table["who"].n_unique() - 1 + table["who"].null_count()


def test_other_names_of_the_action_and_its_variants_are_no_units():
    table = made(clean)[0].with_columns(
        label=pl.col("variant") + " page",
        creative=pl.format("{}{}", "variant", pl.col("id") % 4),
        coupon=pl.when(variant="B").then(pl.col("id") % 50).otherwise(-1),
        price=(pl.col("id") % 60 + 0.99) * pl.when(variant="B").then(0.9).otherwise(1),
    )
    assert read(table).unit is None


def test_a_logger_that_follows_the_context_has_no_unit():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 70, 5000)
    treated = rng.random(5000) < (share := np.where(age < 40, 0.98, 0.02))
    table = pl.DataFrame({"age": age, "variant": arms(treated), "y": age % 2})
    table = table.with_columns(p=np.where(treated, share, 1 - share))
    assert read(table, randomized=False, propensity="p").unit is None


def test_copies_of_rows_are_found_with_no_id():
    table = made(clean)[0].select("variant", "y", basket=pl.col("id") / 7)
    assert len(read(pl.concat([table] * 3))) == pytest.approx(len(table), rel=0.2)


def test_rows_that_were_drawn_afresh_stay_rows():
    table = made(clean)[0].with_columns(user=pl.col("id") // 4)
    log = read(table, unit="user")
    assert (len(log), log.notes) == (len(table), ())
    with pytest.raises(rl.InputError, match="each row is drawn afresh"):
        read(table, unit="user", per_unit="sum")


def orders(seed=0):
    """B brings twice the orders, each of them smaller."""
    rng = np.random.default_rng(seed)
    treated = rng.random(600) < 0.5
    user = np.repeat(np.arange(600), 1 + rng.poisson(np.where(treated, 1.6, 0.3)))
    y = rng.gamma(4, np.where(treated[user], 7, 10)).round() * (rng.random(len(user)) < 0.8)
    return pl.DataFrame(
        {"user": user, "variant": arms(treated[user]), "y": y, "returns": 1 * (y > 50)}
    )


@pytest.mark.parametrize(
    ("per_unit", "each"), [(None, pl.sum("y")), ("sum", pl.sum("y")), ("any", pl.max("y") > 0)]
)
def test_units_are_compared_whole_where_the_action_changes_their_rows(per_unit, each):
    table = orders()
    means = dict(
        table.group_by("user", "variant").agg(each).group_by("variant").agg(pl.mean("y")).rows()
    )
    log = read(table, per_unit=per_unit)
    assert (len(log), lift_of(log).value) == (600, pytest.approx(means["B"] - means["A"]))
    assert lift_of(read(table, per_unit="")).value < 0 < lift_of(log).value


def test_a_unit_pays_a_cost_once_and_its_guardrails_are_summed():
    users = orders().group_by("user", "variant").sum().group_by("variant").mean().sort("variant")
    log = read(orders(), costs={"B": 2})
    result = rl.analyze(log, control="A", guardrails=["returns"])
    assert result.against_control["B"].value == pytest.approx(users["y"].diff()[1] - 2)
    assert result.guardrails["returns"].value == pytest.approx(users["returns"].diff()[1])


def test_units_span_the_files_of_a_folder(tmp_path):
    table = orders().sample(fraction=1, shuffle=True, seed=0)
    for at, part in enumerate(table.iter_slices(400)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    assert lift_of(read(tmp_path)).value == pytest.approx(lift_of(read(table)).value)


def test_a_unit_in_both_arms_counts_for_its_first_unless_that_is_not_known():
    table, _, (treated, y) = made(both_arms)
    truth = pytest.approx(y[treated].mean() - y[~treated].mean())
    assert lift_of(read(table.sort("variant"))).value == truth
    assert lift_of(read(table.sort("at").drop("at"), unit="user")).value == truth
    for order in (["variant"], ["user", "variant"]):
        with pytest.raises(rl.InputError, match="--time"):
            read(table.drop("at").sort(order))


@pytest.mark.parametrize(
    ("length", "offset"), [(3600, 0), (DAY, 0), (5400, 0), (DAY, 5 * 3600), (7200, 1800)]
)
def test_a_switchback_is_judged_by_its_stretches_however_they_fall(length, offset):
    table, _, (treated, _) = made(switchback, length=length, offset=offset)
    log = read(table.sample(fraction=1, shuffle=True, seed=0))
    units = len(np.unique(next(log.chunks()).units))
    assert log.design.assigned == "period"
    assert np.count_nonzero(np.diff(treated)) - 3 <= units <= len(treated)


def test_one_action_before_and_another_after_cannot_be_compared():
    table = made(clean)[0].with_columns(variant=(pl.col("seen").dt.day() > 8).cast(str))
    table = table.with_columns(y=pl.col("y") + pl.col("seen").dt.day() / 50)
    with pytest.raises(rl.InputError, match=r"cannot tell.*shares change with 'seen'"):
        read(table)


def test_odds_that_change_with_a_date_which_may_be_an_outcome_are_refused():
    table = made(SHAPES["ramp"])[0].rename({"stamp": "lastSeen"})
    with pytest.raises(rl.InputError, match="--strata 'lastSeen'"):
        read(table)
    assert lift_of(read(table, strata="lastSeen")).low < 0 < lift_of(read(table, strata="")).low


def replaced(rows=6000):
    """C takes the place of B at noon of the fourth day, when all begin to earn less."""
    rng = np.random.default_rng(0)
    late = (at := rng.random(rows) * 8 * DAY) > 3.5 * DAY
    variant = np.where(rng.random(rows) < 0.5, "A", np.where(late, "C", "B"))
    y = 1 * (rng.random(rows) < np.where(late, 0.2, 0.5) + 0.1 * (variant == "C"))
    return pl.DataFrame({"at": times(at), "variant": variant, "y": y, "p": 0.5, "late": late})


@pytest.mark.parametrize(
    "options", [{}, {"strata": "late"}, {"randomized": False, "propensity": "p"}]
)
def test_an_arm_is_compared_with_the_control_while_both_ran(options):
    table = replaced()
    log = read(table if "strata" in options else table.drop("late"), **options)
    lifts = rl.analyze(log, control="A").against_control
    assert len(log) > 0.99 * len(table)
    assert lifts["B"].low < 0 < lifts["B"].high
    assert 0 < lifts["C"].low < 0.1 < lifts["C"].high
    assert lift_of(log, "C").value == pytest.approx(lifts["C"].value)


def eligible(rows=4000):
    rng = np.random.default_rng(0)
    adult = (age := rng.integers(10, 30, rows) + rng.random(rows)) >= 18
    variant = np.array(["A", "B", "loan"])[rng.integers(0, 2 + adult)]
    y = 1 * (rng.random(rows) < 0.1 + 0.3 * adult - 0.1 * (variant == "loan"))
    could = np.where(adult, "loan|A|B", "A|B")
    return pl.DataFrame(
        {"age": age, "variant": variant, "y": y, "p": 1 / (2 + adult), "could": could}
    )


@pytest.mark.parametrize(
    "options", [{"offered": "could"}, {"propensity": "p", "randomized": False}]
)
def test_actions_are_compared_only_where_both_were_on_offer(options):
    table = eligible()
    log = read(table.drop("p" if "offered" in options else "could"), context=["age"], **options)
    lift = rl.analyze(log, control="A").against_control["loan"]
    assert lift.low < -0.1 < lift.high < 0
    (learner := rl.Bandit(log.actions, seed=0)).learn_log(log)
    taught = [decision for batch, _ in log.feedback(learner) for decision in batch]
    assert all((d.context["age"] >= 18) == ("loan" in d.probabilities) for d in taught)


def test_an_action_that_was_not_on_offer_is_refused_by_its_row():
    with pytest.raises(rl.InputError, match=r"row \d+ has the action 'loan', which was not on"):
        read(eligible().with_columns(could=pl.lit(["A", "B"])), offered="could")


@pytest.mark.parametrize("text", ['["b", "a"]', "['b', 'a']", "{b,a}", "b|a", "a; b", "b, a, b"])
def test_a_list_of_actions_is_read_as_it_is_commonly_written(text):
    assert listed_ids(text) == ["a", "b"]


@pytest.mark.parametrize("options", [{}, {"randomized": False, "propensity": "p"}])
def test_weights_undo_the_sampling_of_rows_with_no_reward(options):
    rng = np.random.default_rng(0)
    treated = rng.random(60_000) < 0.5
    y = 1 * (rng.random(60_000) < np.where(treated, 0.06, 0.02))
    table = pl.DataFrame({"variant": arms(treated), "y": y, "p": 0.5, "w": np.where(y, 1, 10)})
    table = table.filter((y == 1) | (rng.random(60_000) < 0.1))
    with pytest.raises(rl.InputError, match="--weight 'w'"):
        read(table, randomized=True)
    log = read(table, weight="w", **options)
    result = rl.evaluate(log, "B", against="A")
    assert result.lift.low < 0.04 < result.lift.high < result.lift.low + 0.012
    assert result.logged == pytest.approx(0.04, abs=0.003)
    assert list(result.estimators.values()) == pytest.approx([0.06] * 4, abs=0.005)
    taught = np.concatenate([rewards for _, rewards in log.feedback(rl.Bandit(log.actions))])
    assert taught.mean() == pytest.approx(0.04, abs=0.01)


@pytest.mark.parametrize("options", [{}, {"randomized": False, "propensity": "p"}])
def test_a_ratio_is_that_of_two_sums_with_the_delta_methods_interval(options):
    table = orders().group_by("user", "variant").agg(pl.sum("y"), n=pl.len()).with_columns(p=0.5)
    lift, ratios, variance = lift_of(read(table, over="n", **options)), [], 0
    for arm in "AB":
        y, n = table.filter(variant=arm)["y", "n"].to_numpy().T
        ratios.append(y.sum() / n.sum())
        variance += np.sum((y - ratios[-1] * n) ** 2) / n.sum() ** 2
    assert lift.value == pytest.approx(ratios[1] - ratios[0])
    assert 1 < (lift.high - lift.low) / (2 * 1.96 * variance**0.5) < 1.3  # for uneven weights
    with pytest.raises(rl.InputError, match="has a reward, but 0 in 'n'"):
        read(table.with_columns(n=pl.col("n") - 1), over="n")


def daily(rng):
    sent = np.tile([4000, 1000], 14) + rng.integers(0, 50, 28)
    counts = {"y": np.tile([0.03, 0.05], 14), "left": np.tile([0.005, 0.015], 14)}
    days = times(np.arange(28) // 2 * DAY).astype("datetime64[D]")
    table = pl.DataFrame({"date": days, "variant": ["A", "B"] * 14, "sent": sent})
    return table.with_columns(**{name: rng.binomial(sent, rates) for name, rates in counts.items()})


def test_a_guardrail_in_totals_is_a_rate_and_a_blank_day_can_be_dropped():
    table = daily(np.random.default_rng(0))
    log = read(table, trials="sent")
    lift = rl.analyze(log, control="A", guardrails=["left"]).guardrails["left"]
    assert log.unit is None
    assert 0.005 < lift.low < 0.01 < lift.high
    with pytest.raises(rl.InputError, match="'spend' must count"):
        rl.analyze(read(table.with_columns(spend=0.5), trials="sent"), guardrails=["spend"])
    table[4, "sent"] = table[4, "y"] = None
    assert (
        len(read(table, trials="sent", missing_reward="drop"))
        == table["sent"].sum() - table[5, "sent"]
    )


def test_a_measurement_that_the_action_moved_is_no_unit_but_ids_given_out_by_arm_are():
    rng, table = np.random.default_rng(0), made(clean)[0]
    usual = np.where(table["variant"] == "B", 120, 200)
    for spread in (5, 20, 60):
        assert read(table.with_columns(ms=rng.normal(usual, spread).round())).notes == ()
    table = made(visits)[0].sort("variant", "who").select("variant", "y", id=pl.col("who").rle_id())
    assert read(table.rename({"id": "store"})).design.unit == "store"
    assert read(table.with_columns(pl.col("id") * 3)).design.unit == "id"


def test_serial_numbers_are_no_times():
    table = made(clean)[0].select("variant", "y").sort("variant")
    assert read(table.with_columns(n=pl.int_range(pl.len()) + 10**9)).design.time is None


def test_units_of_which_most_strayed_are_still_units():
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(300), 20)
    treated = (rng.random(300) < 0.5)[user] ^ (rng.random(6000) < 0.12)
    log = read(pl.DataFrame({"who": user, "variant": arms(treated), "y": user % 7}))
    assert (log.design.unit, log.design.first_exposure, len(log)) == ("who", False, 6000)


def test_pages_that_belong_to_one_action_are_not_summed_as_units():
    pages = pl.col("id") % pl.when(variant="A").then(20).otherwise(50)
    table = made(clean)[0].with_columns(page=pl.format("/{}/{}", "variant", pages))
    with pytest.raises(rl.InputError, match="--unit 'page' to compare their totals"):
        read(table)
    assert len(read(table, unit="")) == len(table)


def test_a_switchback_by_date_and_hour_is_found_but_a_staggered_launch_is_none():
    table = made(switchback)[0].with_columns(pl.col("at").dt.date(), hour=pl.col("at").dt.hour())
    assert len(np.unique(next(read(table).chunks()).units)) == 120
    table = made(clean)[0].select("seen", "y", city=pl.col("store") % 5)
    launched = pl.col("seen").dt.day() > 5 + pl.col("city")
    log = read(table.with_columns(variant=launched, y=pl.col("y") + pl.col("seen").dt.day()))
    assert (log.design.periods, log.strata) == (None, "seen")


def test_units_with_no_id_are_found_by_their_runs_but_a_sorted_log_has_none():
    table, _, (treated, values) = made(visits)
    log = read(table.sort("who").select("variant", "y"))
    low, high = ttest_ind(values[treated], values[~treated]).confidence_interval()
    lift = lift_of(log)
    assert (log.unit, lift.high - lift.low) == ("run", pytest.approx(high - low, rel=0.15))
    table = made(clean)[0].with_columns(y=pl.col("y") + pl.col("store") / 40)
    assert read(table.sort("store", "variant")).unit is None


def test_odds_that_differ_by_a_segment_are_refused_but_an_outcome_is_no_segment():
    rng = np.random.default_rng(0)
    at = rng.integers(3, size=6000)
    treated, y = rng.random((2, 6000)) < [
        np.array([0.2, 0.5, 0.5])[at],
        np.array([0.3, 0.1, 0.1])[at],
    ]
    table = pl.DataFrame(
        {"os": np.array(["ios", "web", "tv"])[at], "variant": arms(treated), "y": y}
    )
    with pytest.raises(rl.InputError, match="--strata 'os'"):
        read(table)
    assert lift_of(read(table, strata="")).high < 0 < lift_of(read(table, strata="os")).high
    steps = pl.when(y=1).then(pl.lit("paid")).otherwise(pl.lit("left"))
    assert read(made(clean, lift=0.8)[0].with_columns(step=steps)).notes == ()


def test_a_date_that_the_outcome_moved_is_no_stratum():
    table = made(clean, lift=1.0, rows=6000)[0].select("variant", "y", "seen")
    with pytest.raises(rl.InputError, match="the outcome seems to have moved"):
        read(table.with_columns(pl.col("seen") + pl.duration(days=10 * pl.col("y"))))


def test_a_spreadsheets_days_and_numbered_weeks_are_times():
    table = made(SHAPES["ramp"])[0]
    serials = table.select("variant", "y", n=pl.col("stamp") // (1000 * DAY) + 25_569)
    assert lift_of(read(serials)) == pytest.approx(lift_of(read(table)))
    table = made(clean)[0].select("variant", "y", week=pl.col("store") // 5)
    assert read(table).design.time == "week"


def test_a_unit_may_take_two_columns_to_name():
    rng = np.random.default_rng(0)
    store = rng.integers(60, size=3000)
    table = pl.DataFrame({"variant": arms(rng.random(60) < 0.5)[store], "y": rng.random(60)[store]})
    log = read(table.with_columns(region=store // 6, number=store % 6), per_unit="")
    assert len(np.unique(next(log.chunks()).units)) == 60


@pytest.mark.parametrize("unit", [None, "who"])
def test_an_id_that_all_guests_share_is_no_unit(unit):
    users = made(visits)[0].select("variant", "y", who=pl.col("who") + 1)
    table = pl.concat([users, made(clean)[0].select("variant", "y", who=pl.lit(0, pl.Int64))])
    log = read(table, unit=unit)
    assert not log.design.first_exposure
    assert len(np.unique(next(log.chunks()).units)) == users["who"].n_unique() + 2000


def test_a_units_own_flag_on_all_its_rows_counts_once_beside_its_total():
    table = orders().with_columns(left=1 * (pl.col("user") % 7 == 0))
    users = table.group_by("user", "variant").agg(y=pl.sum("y") - 100 * pl.first("left"))
    means = users.group_by("variant").mean().sort("variant")["y"]
    log = read(table, reward=None, worth={"y": 1, "left": -100})
    assert lift_of(log).value == pytest.approx(means[1] - means[0])


def test_ten_versions_of_each_action_are_no_units_and_ten_of_anything_are_asked_about():
    rng = np.random.default_rng(0)
    treated, version = rng.random(6000) < 0.5, rng.integers(10, size=6000)
    y = rng.random(6000) < 0.02 + 0.04 * version + 0.05 * treated
    table = pl.DataFrame({"variant": arms(treated), "y": y})
    table = table.with_columns(x=np.char.add(arms(treated), version.astype(str)))
    assert lift_of(read(table.rename({"x": "subject_line"}))).low > 0
    with pytest.raises(rl.InputError, match="--unit 'x'"):
        read(table)


def by_segment(odds, rows=8000):
    """Neither action does anything, but the rows with a high `x` earn more and have other odds."""
    rng = np.random.default_rng(0)
    high = (x := rng.random(rows)) > 0.5
    treated, y = rng.random((2, rows)) < [np.where(high, *odds), np.where(high, 0.3, 0.1)]
    return pl.DataFrame({"x": x, "variant": arms(treated), "y": y})


@pytest.mark.parametrize(
    ("odds", "column"),
    [
        ((0.5, 0.2), (pl.col("x") > 0.5).alias("flag")),
        ((0.5, 0.2), (pl.col("x") * 4).floor().alias("band")),
        ((0.8, 0.2), (pl.col("x") > 0.5).cast(int).alias("isMember")),
        ((0.8, 0.2), (pl.col("x") * 4).floor().alias("orders_before")),
    ],
)
def test_odds_that_differ_by_a_number_or_by_yes_and_no_are_refused(odds, column):
    table = by_segment(odds).select("variant", "y", column)
    with pytest.raises(rl.InputError, match=f"--strata '{table.columns[-1]}'"):
        read(table)
    assert lift_of(read(table, strata=table.columns[-1])).low < 0


def test_odds_that_follow_a_score_are_refused():
    with pytest.raises(rl.InputError, match=r"differ with 'x'.*bands"):
        read(
            by_segment((0.5, 0.2)).with_columns(
                other=pl.col("x").shuffle(0), n=pl.col("x").shuffle(1)
            )
        )


@pytest.mark.parametrize(("share", "name"), [(0.5, "flag"), (0.9, "opened"), (0.5, "new_orders")])
def test_a_step_on_the_way_to_the_reward_is_no_segment(share, name):
    rng = np.random.default_rng(0)
    treated = rng.random(20_000) < share
    step = rng.random(20_000) < np.where(treated, 0.6, 0.2)
    y = rng.random(20_000) < np.where(step, 0.3, 0.1)
    assert lift_of(read(pl.DataFrame({"variant": arms(treated), "y": y, name: step}))).low > 0


@pytest.mark.parametrize(
    ("name", "form"),
    [("wk", "{}"), ("dayIndex", "{}.0"), ("days_since_launch", "{}"), ("week", "Week {}")],
)
def test_a_lead_that_fades_over_numbered_periods_does_not_win(name, form):
    rng = np.random.default_rng(0)
    treated, period = rng.random(12_000) < 0.5, np.sort(rng.integers(1, 13, 12_000))
    y = rng.random(12_000) < 0.2 + treated * np.where(period < 5, 0.2, -0.04)
    table = pl.DataFrame({"variant": arms(treated), "y": y, name: list(map(form.format, period))})
    for context in (None, [name]):
        log = read(table, context=context)
        assert (log.design.time, rl.analyze(log, control="A").best_action) == (name, "A")


def test_a_few_places_that_each_had_one_action_are_not_read_as_many_draws():
    store = np.random.default_rng(0).integers(6, size=6000)
    y = np.random.default_rng(1).random(6000) < np.array([0.1, 0.3, 0.3, 0.4, 0.15, 0.1])[store]
    table = pl.DataFrame({"variant": arms(store % 2), "y": y, "store": store})
    with pytest.raises(rl.InputError, match="--unit 'store'"):
        read(table)
    assert lift_of(read(table, unit="store")).low < 0 < lift_of(read(table, unit="")).low
