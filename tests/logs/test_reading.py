import pickle

import numpy as np
import polars as pl
import pytest
from made_logs import NAMED, best_rule, exported, made, offered, read

import regretless as rl
from regretless.logs import columns
from regretless.tables.writing import write_table

CONTEXT = ["age", "device", "noise"]


def figures(log):
    result = rl.evaluate(log, best_rule)
    return [result.rows, result.value, result.low, result.high, *result.lift, *result.reward_range]


def test_every_way_of_saving_gives_the_same_result(tmp_path):
    table = made(1500).with_columns(pl.col("reward") * pl.col("noise") * 100)
    for name in ["log.csv", "log.tsv.gz", "log.parquet", "log.jsonl"]:
        write_table([table], tmp_path / name)
    table.write_csv(tmp_path / "european.csv", separator=";", decimal_comma=True)
    table.write_excel(tmp_path / "log.xlsx", float_precision=10)
    expected = figures(read(table))
    for source in [*tmp_path.iterdir(), table.to_pandas(), table.to_arrow()]:
        assert figures(read(source)) == pytest.approx(expected), source


def test_ids_stay_text(tmp_path):
    (tmp_path / "log.csv").write_text("action,reward\nNA,1\n01,0\n1,1\n 1 ,0\n'-10%,1\n")
    log = read(tmp_path / "log.csv", randomized=True)
    assert (log.actions, len(log)) == (["-10%", "01", "1", "NA"], 5)
    assert rl.evaluate(log, rl.Always(1)).value == 0.5


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("p", 0.0, "rounded"),
        ("p", -0.69, "logarithm"),
        ("p", 33.0, "percentage"),
        ("p", None, "no propensity"),
        ("reward", None, "--missing-reward"),
        ("reward", np.inf, "too large"),
        ("action", None, "nothing in column 'action'"),
        ("action", "  ", "nothing in column 'action'"),
    ],
)
def test_a_bad_cell_is_refused_by_its_row(column, value, cause):
    table = made(20).cast({"reward": pl.Float64})
    table[6, column] = value
    with pytest.raises(rl.InputError, match=f"row 7 .*{cause}"):
        read(table)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "--propensity.*--randomized.*--estimate-propensity"),
        ({"propensity": "p", "randomized": True}, "only one"),
        ({"propensity": "p", "min_propensity": 0.3}, "below --min-propensity"),
        ({"propensity": "p", "min_propensity": 0.2500004}, r"0\.25, .* 0\.2500004"),
        ({"propensity": "p", "context": ["age", "REWARD"]}, "'reward' is the reward"),
        ({"propensity": "p", "reward_range": (1, 0)}, "lower first"),
        ({"propensity": "p", "format": "xml"}, "formats are"),
        ({"estimate_propensity": True}, "needs --context"),
    ],
)
def test_bad_options_name_the_way_forward(options, cause):
    with pytest.raises(rl.InputError, match=cause):
        rl.read_log(made(50), **NAMED, **options)


def test_a_bad_context_is_refused_by_its_row():
    table = made(20).with_columns(home=np.arange(20))
    table[6, "noise"] = np.inf
    with pytest.raises(rl.InputError, match="Row 7: Feature 'noise'"):
        read(table, context=CONTEXT, unit="home")


def test_missing_rewards_can_be_filled_and_are_counted():
    table = made(500)
    log = read(table.with_columns(pl.col("reward").replace(0, None)), missing_reward=0)
    assert figures(log) == figures(read(table))
    assert f"{(table['reward'] == 0).sum()} rows had no reward" in log.notes[0]


def elsewhere(work, parts):
    """Like a cluster: all is pickled, and the work is done in another order."""
    done = [
        pickle.dumps(pickle.loads(pickle.dumps(work))(pickle.loads(pickle.dumps(part))))
        for part in parts[::-1]
    ]
    return map(pickle.loads, done[::-1])


@pytest.mark.parametrize("unit", [None, "customer"])
def test_neither_chunks_nor_workers_change_an_answer(tmp_path, monkeypatch, unit):
    table = made(4000).with_columns(
        pl.col("reward") * pl.col("noise") * 9, customer=np.arange(4000) % 1900
    )
    table.write_parquet(tmp_path, partition_by="device")
    table.head(0).drop("device").write_parquet(tmp_path / "device=phone" / "empty.parquet")

    def answers(**options):
        log = read(tmp_path, context=CONTEXT, unit=unit, **options)
        result, analysis = rl.evaluate(log, best_rule), rl.analyze(log)
        return [*figures(log), *result.estimators.values(), *analysis.lift, analysis.held_out_rows]

    expected = answers()
    assert expected[0] == 4000
    monkeypatch.setattr(columns, "_CELLS_PER_CHUNK", 32 * 700)
    assert answers(run=elsewhere) == pytest.approx(expected)


def test_a_unit_is_never_split():
    rows = read(made(2000).with_columns(u=np.arange(2000) % 100), unit="u").sample(1000)
    assert 600 < len(rows) < 1400
    assert set(np.unique(rows.units, return_counts=True)[1]) == {20}


def test_estimated_propensities_undo_confounding_and_are_not_certified():
    table = made(6000).with_columns(pl.col("reward") + 2 * (pl.col("device") == "phone"))
    log = rl.read_log(table, **NAMED, estimate_propensity=True, context=CONTEXT)
    result = rl.evaluate(log, "a")
    assert table.filter(action="a")["reward"].mean() < 1.05
    assert result.value == pytest.approx(1.3, abs=0.06)
    assert result.diagnostics.mean_weight == pytest.approx(1, abs=0.002)
    assert "not certified" in str(result)
    assert not result.to_dict()["certified"]
    analysis = rl.analyze(log)
    assert "not certified" in analysis.headline
    assert not analysis.to_dict()["certified"]


@pytest.mark.parametrize("name", ["export.csv", "export.parquet", "export.jsonl"])
def test_an_export_needs_no_options_and_loses_nothing(tmp_path, name):
    write_table([exported(50)], tmp_path / name)
    log = rl.read_log(tmp_path / name)
    assert log.context == ("time", "user.age", "user.tier")
    rows = next(log.chunks())
    offer, probabilities = next(each for each in offered(rows) if len(each.offer) == 3)
    assert (offer.ids, offer.features.cells.ravel().tolist()) == (("1", "2", "3"), [1, 2, 3])
    assert probabilities == pytest.approx([1 / 3] * 3)
    assert rows.records[8]["time"] == 1
    narrow = rl.read_log(tmp_path / name, **NAMED, context=["user.age", "context.time"])
    assert next(narrow.chunks()).records[0] == {"user": {"age": 30}, "time": 0}


def test_a_damaged_export_is_refused_by_its_row():
    table = exported(5)
    with pytest.raises(rl.InputError, match="No context in the log has 'tier'"):
        rl.read_log(table, context=["tier"])
    table[2, "offered"] = "[1, "
    with pytest.raises(rl.InputError, match="row 3 has an offer"):
        rl.read_log(table)


@pytest.mark.parametrize("twin", ["10%\u00a0off", "10% OFF", "10%  off", "10% off.", "10% off\0"])
def test_actions_that_look_alike_stay_apart_and_are_pointed_out(twin):
    table = pl.DataFrame({"action": ["10% off", twin, "-10% off", "1.0", "10"], "reward": 1})
    log = read(table, randomized=True)
    (note,) = log.notes
    assert len(log.actions) == 5
    assert " and ".join(map(repr, sorted(["10% off", twin]))) + ". If" in note
    assert ";" not in note


def test_a_refusal_that_a_stray_spelling_caused_names_it():
    actions = ["10%\u00a0off", *["10% off", "gift"] * 200]
    log = read(pl.DataFrame({"action": actions, "reward": 1, "p": 0.5}))
    with pytest.raises(rl.InputError, match=r"cannot tell.*look alike"):
        rl.evaluate(log, rl.Uniform(log.actions))


def test_an_export_is_known_after_a_warehouse_put_its_names_in_capitals():
    table = exported(300)
    plain, capitals = (rl.read_log(each) for each in (table, table.rename(str.upper)))
    assert capitals.context == plain.context
    assert rl.evaluate(capitals, rl.Always(1)).value == rl.evaluate(plain, rl.Always(1)).value


def test_numbers_stored_as_text_are_labels_and_are_pointed_out():
    table = made(300).with_columns(pl.col("age").cast(pl.String), day=pl.lit("2024-01-31"))
    (note,) = read(table, context=[*CONTEXT, "day"]).notes
    assert "read as labels: 'age'." in note
