"""Outcomes from another table, joined by a decision's id, or by its unit and time."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from command import regretless
from made_designs import DAY, arms, times
from made_logs import exported

import regretless as rl
from regretless.core.objective import Objective
from regretless.logs.rows import joined
from regretless.tables import scan_table

WORTH = {"sale": 40, "leave": -10}


def warehouse(seed=0):
    """Some users have several decisions, and some events belong to nobody."""
    rng = np.random.default_rng(seed)
    decisions = {"user": rng.integers(0, 150, 400), "at": times(rng.random(400) * 20 * DAY)}
    events = {"user": rng.integers(0, 170, 900), "at": times(rng.random(900) * 21 * DAY)}
    decisions["variant"] = arms(rng.random(400) < 0.5)
    events |= {"event": rng.choice([*WORTH, "view"], 900), "value": rng.integers(1, 4, 900)}
    return pl.DataFrame(decisions), pl.DataFrame(events)


def slowly(decisions, events, name, days, as_of=None):
    """Each ripe decision's sum, by the rule as it is worded."""
    rows, wait = decisions.rows(), timedelta(days=days)
    as_of, sums = as_of or events["at"].max(), [0] * len(rows)
    for user, at, _, value in events.filter(event=name).rows():
        earlier = [(row[1], n) for n, row in enumerate(rows) if row[0] == user and row[1] <= at]
        if earlier and at - max(earlier)[0] <= wait:
            sums[max(earlier)[1]] += value
    return [each for each, row in zip(sums, rows, strict=True) if row[1] + wait <= as_of]


def read(decisions, events, **options):
    options = {"action": "variant", "randomized": True, "unit": "user", "wait": "3d"} | options
    return rl.read_log(decisions, events=events, **options)


def outcomes(log):
    return joined(list(log.chunks())).outcomes.T.tolist()


@pytest.mark.parametrize("form", ["long", "wide", "files", "twice", "other time"])
def test_each_event_goes_to_its_units_latest_decision_within_the_wait(form, tmp_path):
    decisions, events = warehouse()
    expected = [slowly(decisions, events, name, 3) for name in sorted(WORTH)]
    if form == "wide":
        amounts = {name: pl.when(event=name).then("value") for name in WORTH}
        events = events.select("user", "at", **amounts)
    elif form == "twice":
        events = pl.concat([events.with_row_index("event_id")] * 2)
    elif form == "other time":
        events = events.with_columns(pl.col("at").dt.epoch("ms")).rename({"at": "happened"})
    elif form == "files":
        decisions.write_csv(decisions := tmp_path / "decisions.csv")
        events.with_columns(pl.col("user") * 1.0).write_parquet(events := tmp_path / "e.parquet")
    log = read(decisions, events, worth=WORTH)
    assert outcomes(log) == expected
    assert f"{400 - len(log)} of 400 decisions are left out" in " ".join(log.notes)
    assert ("900 repeat an earlier one" in " ".join(log.notes)) == (form == "twice")


def test_what_is_not_counted_is_reported():
    decisions, events = warehouse()
    firsts = decisions.group_by("user").agg(first=pl.min("at"))
    stray = events.join(firsts, on="user", how="left")
    count = stray.filter(pl.col("first").is_null() | (pl.col("at") < pl.col("first"))).height
    notes = " ".join(read(decisions, events, worth=WORTH).notes)
    assert f"Of 900 events, {count} match no decision" in notes
    assert "named 'view' have no worth" in notes


def test_as_of_says_which_decisions_are_ripe():
    decisions, events = warehouse()
    for text in ("2026-03-12", "2026-06-01T00:00"):
        as_of = np.datetime64(text, "ms").item()
        log = read(decisions, events, reward="sale", as_of=text, wait=timedelta(days=3))
        assert outcomes(log) == [slowly(decisions, events, "sale", 3, as_of)]


def test_another_event_can_be_a_guardrail_but_no_context():
    decisions, events = warehouse()
    log, other = (read(decisions, events, reward=name) for name in WORTH)
    result = rl.analyze(log, control="A", guardrails=["leave"])
    control = rl.analyze(other, control="A").against_control["B"].value
    assert result.guardrails["leave"].value == pytest.approx(control * (result.best_action == "B"))
    assert log.spare == ("at",)


def test_ids_need_no_times_and_with_no_reward_named_events_are_counted():
    decisions = pl.DataFrame({"decision_id": [*"abcc"], "variant": [*"ABAA"]})
    events = pl.DataFrame({"decision_id": ["c", "a", "c", "z", None]})
    log = read(decisions, events, unit=None, wait=None)
    assert outcomes(log) == [[1, 0, 2]]
    assert "2 match no decision" in log.notes[0]


def test_events_with_only_a_date_follow_that_days_decision():
    decisions = pl.DataFrame({"user": [1, 2], "at": times([100, 200]), "variant": ["A", "B"]})
    events = pl.DataFrame({"user": [1, 2], "at": ["2026-03-02", "2026-03-09"]})
    assert outcomes(read(decisions, events)) == [[1, 0]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"worth": {"sael": 1}}, "no outcome 'sael'. The events have 'leave', 'sale'"),
        ({}, "several kinds: 'leave', 'sale', 'view'"),
        ({"wait": "soon"}, "such as 90s"),
        ({"wait": "14"}, "such as 90s"),
        ({"wait": "9w", "reward": "sale"}, "No decision's wait was over.*--as-of"),
        ({"as_of": "yesterday", "reward": "sale"}, "as_of is a time"),
        ({"unit": None}, "name with --unit"),
        ({"events": None}, "go with --events"),
        ({"events": pl.DataFrame({"user": [1]})}, "says when each row happened"),
        ({"events": pl.DataFrame({"user": ["u1"], "at": ["2026-03-09"]})}, "written alike"),
    ],
)
def test_a_join_that_cannot_be_right_is_refused(options, cause):
    decisions, events = warehouse()
    with pytest.raises(rl.InputError, match=cause):
        read(decisions, **{"events": events, **options})


def test_learn_gives_an_event_to_one_batch_only(tmp_path, monkeypatch):
    model, batches = tmp_path / "m.rgl", [tmp_path / f"{name}.csv" for name in ("one", "two")]
    pl.DataFrame({"user": range(200), "age": [20, 60] * 100}).write_csv(users := tmp_path / "u.csv")
    for out in batches:
        flags = "--actions", "a,b", "--unit", "user", "--context", "age", "--out", out
        assert regretless("decide", model, users, *flags).status == 0
    sales = pl.DataFrame({"user": range(0, 200, 4), "at": "2099-01-01 10:00", "sale": 1})
    sales.write_csv(events := tmp_path / "sales.csv")
    flags = "--events", events, "--reward", "sale", "--wait", "9000w", "--as-of", "2999-01-01"
    taught, learn = [], rl.Bandit.learn_many
    monkeypatch.setattr(rl.Bandit, "learn_many", lambda *a: taught.extend(a[2]) or learn(*a))
    assert regretless("learn", model, *batches, *flags, "--json").json["rows"] == 400
    assert (sum(taught[:200]), sum(taught[200:])) == (0, 50)


def test_learn_and_report_leave_out_a_batch_that_is_not_ripe(tmp_path):
    model, batches = tmp_path / "m.rgl", [tmp_path / f"{name}.csv" for name in ("old", "new")]
    pl.DataFrame({"user": range(300)}).write_csv(users := tmp_path / "u.csv")
    for out in batches:
        flags = "--actions", "a,b", "--unit", "user", "--baseline", "a", "--holdout", 0.3
        assert regretless("decide", model, users, *flags, "--out", out).status == 0
    old = pl.read_csv(batches[0]).with_columns(pl.col("decision_id").str.replace(r"^\d{4}", "2020"))
    old.write_csv(batches[0])
    sales = old.filter(~pl.col("holdout")).select("decision_id", at=pl.lit("2021-01-01"), sale=2)
    sales.write_csv(events := tmp_path / "sales.csv")
    flags = "--events", events, "--reward", "sale", "--wait", "60w", "--as-of", "2023-01-01"
    done = regretless("report", *batches, *flags, "--out", tmp_path / "r.html", "--json").json
    assert (done["rows"], done["lift"]["value"]) == (300, pytest.approx(2))
    assert "300 of 600 decisions are left out" in " ".join(done["notes"])
    assert regretless("learn", model, *batches, *flags, "--json").json["rows"] == 300


def test_a_tie_favours_no_action_in_a_sorted_log():
    decisions = pl.DataFrame({"user": [*range(400)] * 2, "variant": ["A"] * 400 + ["B"] * 400})
    events = pl.DataFrame({"user": range(400), "at": "2026-03-09"})
    log = read(decisions.with_columns(at=pl.lit("2026-03-02")), events, wait="7d")
    assert sum(outcomes(log)[0][:400]) == pytest.approx(200, abs=35)
    assert "400 events follow several decisions" in log.notes[0]


def test_decisions_from_before_the_table_of_events_are_not_taken_for_failures():
    decisions, events = warehouse()
    events = events.filter(pl.col("at") > pl.datetime(2026, 3, 12))
    log = read(decisions, events, reward="sale")
    later = decisions.filter(pl.col("at") >= events["at"].min() - timedelta(days=0.06))
    assert outcomes(log) == [slowly(later, events, "sale", 3)]
    assert "before the events begin" in " ".join(log.notes)


def test_events_take_the_place_of_an_exports_rewards():
    table = exported(300)
    events = pl.DataFrame({"decision_id": ["d3", "d5", "d3"], "value": [2.0, 1.0, 4.0]})
    (amounts,) = outcomes(rl.read_log(table, events=events))
    assert (amounts[3], amounts[5], sum(amounts)) == (6, 1, 7)


def test_a_column_joined_onto_an_export_is_context_unless_it_came_later():
    table = exported().with_columns(
        segment=pl.int_range(pl.len()) % 2, later=pl.col("action") + "!"
    )
    log = rl.read_log(table, context=["user.tier", "segment"])
    assert next(log.chunks()).records[1].keys() == {"user", "segment"}
    with pytest.raises(rl.InputError, match="predicts the column 'later'"):
        rl.read_log(table, context=["later"])
    (bandit := rl.Bandit([1, 2, 3], seed=0)).notes.columns = ["segment"]
    seen = [rl.Decision({"segment": at % 2}, 1 + at // 2 % 3, 1 / 3) for at in range(600)]
    bandit.learn_many(seen, [d.action == 1 + d.context["segment"] for d in seen])
    named, unnamed = (rl.read_log(table, context=each) for each in (["segment"], None))
    ips = [rl.evaluate(each, bandit).estimators["ips"] for each in (named, unnamed)]
    assert ips[0] == pytest.approx(ips[1])


def test_dates_have_one_order_in_all_of_a_long_file_and_none_is_guessed(tmp_path, monkeypatch):
    decisions, events = warehouse()
    decisions = decisions.sort("at").with_columns(pl.col("at").dt.truncate("1s"))
    expected = outcomes(read(decisions, events, reward="sale"))
    written = decisions.with_columns(pl.col("at").dt.strftime("%m/%d/%Y %T"), pl.col("user") * 1.0)
    written.write_csv(path := tmp_path / "decisions.csv")
    for module in ("events", "columns"):  # a chunk then holds a single day
        scan = lambda *a, **k: scan_table(*a, **k | {"rows_per_chunk": 7})  # noqa: E731
        monkeypatch.setattr(f"regretless.logs.{module}.scan_table", scan)
    assert outcomes(log := read(path, events, reward="sale")) == expected
    assert (np.diff(joined(list(log.chunks())).times) >= 0).all()
    with pytest.raises(rl.InputError, match="day first or month first"):
        read(written.head(100), events, reward="sale")


def test_an_event_id_is_its_units_own_and_the_services_repeats_do_not_count():
    decisions = exported(3).with_columns(
        unit=pl.Series([*"aba"]), state=pl.Series(["finished"] * 2 + ["repeat"])
    )
    own = {"bandit": "b", "objective": json.dumps(Objective().state()), "late_reward": None}
    decisions = decisions.with_columns(
        time=times([0, 10, 20]), **{k: pl.lit(v) for k, v in own.items()}
    )
    events = pl.DataFrame({"unit": [*"aab"], "time": times([30, 31, 32]), "event_id": ["1"] * 3})
    assert outcomes(rl.read_log(decisions, events=events)) == [[1, 1]]
    events = events.with_columns(
        decision_id=pl.lit("d0"), event_id=pl.lit(None, str), action=pl.lit("1")
    ).with_columns(status=pl.Series(["accepted", "ignored", "late"]))
    assert outcomes(rl.read_log(decisions, events=events)) == [[2, 0]]


def test_a_campaigns_results_are_judged_by_its_objective(tmp_path):
    pl.DataFrame({"user": range(400)}).write_csv(users := tmp_path / "u.csv")
    flags = "--actions", "call,none", "--minimize", "--margin", 20, "--cost", "call=1"
    out = tmp_path / "o.csv"
    assert regretless("decide", tmp_path / "m.rgl", users, *flags, "--out", out).status == 0
    results = pl.read_csv(out).with_columns(churn=pl.col("action") == "none")
    log = rl.read_log(results, action="action", reward="churn", propensity="probability")
    assert (rl.analyze(log).best_action, rl.evaluate(log, "call").value) == (
        "call",
        pytest.approx(1),
    )


def test_a_name_is_read_in_any_case_and_a_repeat_with_another_amount_is_refused():
    decisions, events = warehouse()
    mixed = (
        pl.when(pl.col("user") % 2 == 0).then(pl.col("event").str.to_titlecase()).otherwise("event")
    )
    log = read(decisions, events.with_columns(event=mixed), reward="sale")
    assert outcomes(log) == [slowly(decisions, events, "sale", 3)]
    events = events.with_row_index("event_id")
    with pytest.raises(rl.InputError, match="comes again with another amount"):
        read(decisions, pl.concat([events, events.with_columns(-pl.col("value"))]), reward="sale")


def test_a_clock_that_is_behind_is_refused_but_a_visit_before_its_decision_is_not():
    rng = np.random.default_rng(0)
    at, quick = rng.random(600) * 9 * DAY, rng.random(600) < 0.5
    decisions = pl.DataFrame({"user": range(600), "at": times(at), "variant": arms(quick)})
    events = decisions.select("user", at=times(at + np.where(quick, 600, DAY) - 5 * 3600))[::2]
    with pytest.raises(rl.InputError, match="clock behind"):
        read(decisions, events)
    events = decisions.select("user", at=times(at + rng.choice([-600, 600], 600)))
    assert "match no decision" in read(decisions, events).notes[0]
