"""A rule's SQL, run on real engines beside the policy that it states."""

import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from functools import cache

import duckdb
import numpy as np
import polars as pl
import psycopg
import pytest
import sqlglot
from command import regretless
from made_logs import made

from regretless.core.frames import read_contexts
from regretless.policies.rules import short_rule
from regretless.policies.sql_dialects import DIALECTS

ACTIONS = ["plain", "O'Brien; DROP TABLE t", "50% \\ off"]
ODD = 'it\'s "odd", */ --'
START = datetime(2024, 1, 1)
# For each kind of column: its values, its type in PostgreSQL, and who has no SQL for it.
KINDS = {
    "text": (["N'Djamena", "x\\y", "", "Zürich", "a", "A", "b\nc", "d"], "text", ""),
    "numbers": ([-1.5, 1e-7, 0.1 + 0.2, 0.3, 2 / 3, 3.0, 4.25, 1e21], "float8", ""),
    "many numbers": ([step / 7 for step in range(-40, 40)], "float8", ""),
    "integers": (list(range(80)), "bigint", ""),
    "truths": ([True, False], "boolean", ""),
    "days": ([date(2024, 1, 1) + timedelta(days) for days in range(80)], "date", ""),
    "times": ([START + timedelta(hours=step / 3) for step in range(80)], "timestamp", ""),
    "instants": ([START + timedelta(seconds=step / 8) for step in range(16)], "timestamp", ""),
    "zoned": (
        [START.replace(tzinfo=UTC) + timedelta(hours=step) for step in range(80)],
        "timestamptz",
        "",
    ),
    "times of day": ([time(step // 4, step % 4 * 15) for step in range(96)], "time", ""),
    "durations": ([timedelta(seconds=step**4 / 4) for step in range(80)], "interval", "sqlite"),
    "tags": ([["it's", "a"], ["it's"], ["b"], []], "text[]", "sqlite standard"),
    "nested": ([{"Age": {"years": age}} for age in range(80)], "", "postgres sqlite standard"),
    "vectors": ([[age, 1] for age in range(80)], "", "duckdb postgres sqlite standard"),
}


@cache
def rule_for(kind, name):
    """A rule on two columns, and a table with rows that it has not seen."""
    rng, values = np.random.default_rng(0), KINDS[kind][0]
    pick, other = rng.integers(len(values) + 1, size=500), rng.integers(2, size=500)
    best = np.where(pick < len(values) / 2, 0, 1 + other)
    unseen = ["new" if kind == "text" else np.nan if "numbers" in kind else None, values[0]]
    cells = [*([*values, None][at] for at in pick), *unseen]
    table = pl.DataFrame({name: cells, "user": [*other.tolist(), 0, None]})
    rule = short_rule(read_contexts(table.head(500)), np.eye(3)[best], ACTIONS)
    assert any(bins.column.name.startswith(name) for bins in rule.policy.bins)
    return rule, table


def in_duckdb(sql, table, _):
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'Asia/Tokyo'").register("t", table)
        return database.execute(f"SELECT {sql} FROM t").fetchall()


def in_sqlite(sql, table, _):
    def stored(value, row):
        if isinstance(value, datetime):
            return value.isoformat("T" if row % 2 else " ")
        return str(value) if isinstance(value, date | time | timedelta) else value

    name = table.columns[0].replace('"', '""')
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f'CREATE TABLE t ("{name}", "user")')
        rows = [(stored(value, row), user) for row, (value, user) in enumerate(table.iter_rows())]
        database.executemany("INSERT INTO t VALUES (?, ?)", rows)
        return database.execute(f"SELECT {sql} FROM t").fetchall()


@pytest.fixture(scope="module")
def in_postgres(postgres_cluster):
    with psycopg.connect(postgres_cluster.new_database(), autocommit=True) as database:
        database.execute("SET TimeZone = 'Asia/Tokyo'")

        def run(sql, table, kind):
            name = table.columns[0].replace('"', '""')
            database.execute("DROP TABLE IF EXISTS t")
            database.execute(f'CREATE TABLE t ("{name}" {KINDS[kind][1]}, "user" int, n int)')
            with database.cursor().copy("COPY t FROM STDIN") as copy:
                for number, row in enumerate(table.iter_rows()):
                    copy.write_row((*row, number))
            return database.execute(f"SELECT {sql} FROM t ORDER BY n").fetchall()

        yield run


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "postgres"])
def test_the_sql_chooses_what_the_policy_does_or_there_is_none(kind, engine, request):
    run = {"duckdb": in_duckdb, "sqlite": in_sqlite}.get(engine)
    run = run or request.getfixturevalue("in_postgres")
    for name, dialect in [("seen", "standard"), (ODD, "standard"), (ODD, engine)]:
        rule, table = rule_for(kind, name)
        sql = rule.description.to_sql(dialect)
        if dialect in KINDS[kind][2]:
            assert sql.startswith("/* There is no SQL")
            assert sql.index("*/") == len(sql) - 2
        elif (engine, dialect) == ("sqlite", "standard") and kind in ("zoned", "durations"):
            with pytest.raises(sqlite3.OperationalError):
                run(sql, table, kind)
        else:
            chosen = rule.policy.decide_many(table).action
            assert [row[0] for row in run(sql, table, kind)] == chosen, sql


@pytest.mark.parametrize("dialect", [name for name in DIALECTS if name != "standard"])
def test_each_dialect_reads_its_names_as_columns_and_its_text_as_written(dialect):
    rule, table = rule_for("text", ODD)
    parsed = sqlglot.parse_one(rule.description.to_sql(dialect), dialect)
    assert {column.name for column in parsed.find_all(sqlglot.exp.Column)} - {"user"} == {ODD}
    if dialect != "mysql":  # DuckDB has no cast to bytes that keeps all text
        found = in_duckdb(parsed.sql("duckdb"), table, None)
        assert [row[0] for row in found] == rule.policy.decide_many(table).action


def test_standard_sql_with_quotes_cannot_be_read_where_they_mean_something_else():
    ages = read_contexts([{"Age": age} for age in range(40)])
    sql = short_rule(ages, np.eye(2)[np.arange(40) // 20], ["a", "b"]).description.sql
    for dialect in ("bigquery", "mysql", "spark", "snowflake"):
        with pytest.raises(sqlglot.errors.SqlglotError):
            sqlglot.parse_one(sql, dialect)
    ages = read_contexts([{"age": age} for age in range(40)])
    sql = short_rule(ages, np.eye(2)[np.arange(40) // 20], ["a", "b"]).description.sql
    assert " ".join(sql.split()) == "CASE WHEN age < 20 OR age IS NULL THEN 'a' ELSE 'b' END"


def test_a_column_of_text_and_numbers_has_no_sql():
    sizes = read_contexts([{"size": "XL" if row % 2 else row} for row in range(40)])
    rule = short_rule(sizes, np.eye(2)[np.arange(40) % 2], ["a", "b"])
    assert "not a column of one type" in rule.description.to_sql("duckdb")


def test_analyze_writes_the_dialect_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made(6000).rename({"age": "Age"}).write_csv("shop.csv")
    words = ["analyze", "shop.csv", "--action", "action", "--reward", "reward", "--propensity", "p"]
    words += ["--context", "Age,device", "--json", "--dialect"]
    found = regretless(*words, "BigQuery").json
    assert "`Age`" in found["sql"]
    assert found["sql"] in (tmp_path / "shop-analysis" / "rule.sql").read_text()
    assert "dialects are" in regretless(*words, "excel").err


def test_a_column_in_single_precision_gets_the_same_actions():
    for steps in (10, 100):
        table = pl.DataFrame({"score": np.arange(20 * steps) % steps / steps})
        for cut in (0.1, 0.3, 0.7, 0.9):
            scores = np.eye(2)[1 * (table["score"].to_numpy() >= cut)]
            rule = short_rule(read_contexts(table), scores, ["a", "b"])
            rounded = table.cast(pl.Float32).cast(pl.Float64)
            chosen = [row[0] for row in in_duckdb(rule.description.sql, rounded, None)]
            assert chosen == rule.policy.decide_many(table).action


@pytest.mark.parametrize("name", ["transaction", "raise", "nothing"])
def test_sqlite_takes_its_own_reserved_words_as_names(name):
    rule, table = rule_for("integers", name)
    for dialect in ("standard", "sqlite"):
        found = in_sqlite(rule.description.to_sql(dialect), table, None)
        assert [row[0] for row in found] == rule.policy.decide_many(table).action


@pytest.mark.parametrize(
    ("names", "written"),
    [("age tier", "age tier"), ("Age tier", '"Age" "tier"'), ("order tier", '"ORDER" "TIER"')],
)
def test_snowflake_gets_all_its_names_quoted_or_none(names, written):
    cells = np.random.default_rng(0).integers(2, size=(200, 2))
    contexts = read_contexts(pl.DataFrame(cells, names.split()))
    rule = short_rule(contexts, np.eye(2)[cells.prod(axis=1)], ["a", "b"])
    parsed = sqlglot.parse_one(rule.description.to_sql("snowflake"), "snowflake")
    assert {name.sql() for name in parsed.find_all(sqlglot.exp.Column)} == {*written.split()}
