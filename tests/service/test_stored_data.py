"""Exports, the commands that work on the database, and its migrations."""

import json
import zipfile
from pathlib import Path

import polars as pl
import psycopg
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from command import regretless
from xxhash import xxh3_64_intdigest

from regretless import InputError
from regretless.service import export, exported_log
from regretless.service.learning import scheduler
from regretless.service.store import bandits, closing, history
from regretless.service.store.database import Database
from regretless.service.store.schema import metadata

FROZEN = Path(__file__).parent.parent / "frozen"


def test_an_export_holds_every_finished_decision_and_loses_nothing(either, tmp_path, monkeypatch):
    monkeypatch.setattr(exported_log, "_PAGE", 2)
    either.create(default_reward=-1)
    contexts = [
        {"time": "noon", "id": 7, "context.id": 8, "user": {"age": 30}, "mixed": 1},
        {"tags": ["x"], "v": [0.5, None], "mixed": "01", "huge": 10**30},
        {},
    ]
    made = []
    for context, actions in zip(
        contexts * 2, [None, {"=1+1": {"size": 2}, "NA": None}] * 3, strict=True
    ):
        made.append(either.decide(context=context, actions=actions))
        either.reward(made[0]["id"], 2.5)
        either.wait()
    either.decide(defer=True)
    either.wait()
    either.decide()

    out = tmp_path / "log.parquet"
    found = regretless("export", "shop", "--db", either.url, "--out", out, "--json").json
    assert (found["rows"], found["waiting"], found["never_activated"]) == (6, 1, 1)
    log = pl.read_parquet(out)
    assert log.select(list(made[0])).to_dicts() == made
    assert log["reward"].to_list() == [2.5] + [-1] * 5
    assert list(map(json.loads, log["context_json"])) == contexts * 2
    assert log.select("context.time", "context.id", "context.context.id", "user").row(0) == (
        "noon",
        7,
        8,
        '{"age":30}',
    )
    assert log.select("tags", "v", "mixed", "huge").row(1) == ('["x"]', "[0.5,null]", "01", 1e30)
    offer = list(
        map(json.loads, log.select("offered", "offered_features", "offered_probabilities").row(1))
    )
    assert offer[:2] == [["=1+1", "NA"], [{"size": 2}, {}]]
    assert offer[2][offer[0].index(made[1]["action"])] == made[1]["probability"]


def test_text_in_a_csv_export_stays_text(service, tmp_path):
    service.create(actions=["=1+1"])
    service.decide(id="@id", context={"=name": "+cmd"})
    service.wait()
    assert (
        regretless("export", "shop", "--db", service.url, "--out", tmp_path / "log.csv").status == 0
    )
    assert pl.read_csv(tmp_path / "log.csv").select("id", "action", "'=name").row(0) == (
        "'@id",
        "'=1+1",
        "'+cmd",
    )


def test_one_command_pins_or_rolls_back(service):
    service.create()
    service.traffic([{}] * 9, lambda _, action: action == "a")

    def served(*options):
        found = regretless("versions", "shop", "--db", service.url, *options, "--json").json
        service.wait(0)
        assert service.decide()["model_version"] == found["model_version"]
        return found["model_version"]

    assert [served(), served("--pin", 1), served("--unpin"), served("--rollback", 1)] == [
        2,
        1,
        2,
        3,
    ]


@pytest.mark.parametrize(
    ("db", "cause"),
    [
        ("absent.db", "no database at"),
        ("notes.txt", "not a database"),
        ("sqlite://", "plain file"),
        ("mysql://host/db", "SQLite or PostgreSQL"),
    ],
)
def test_a_bad_database_is_named_and_left_alone(db, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("some notes " * 50)
    ran = regretless("export", "shop", "--db", db, "--out", "log.csv")
    assert (ran.status, [path.name for path in tmp_path.iterdir()]) == (2, ["notes.txt"])
    assert cause in ran.err


def test_a_password_never_reaches_a_message(postgres):
    url = postgres.new_database().replace("tester@", "tester:hunter2@") + "_absent?password=hunter2"
    ran = regretless("versions", "shop", "--db", url)
    assert "does not exist" in ran.err
    assert "hunter2" not in ran.err


def test_the_migrations_build_the_schema(either):
    with either.database.reading() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": "regretless_version"}
        )
        assert compare_metadata(context, metadata) == []


def test_a_database_from_a_later_release_asks_for_an_upgrade(service):
    with service.database.writing() as connection:
        connection.execute(sa.text("UPDATE regretless_version SET version_num = '999'"))
    assert "Upgrade regretless" in regretless("versions", "shop", "--db", service.url).err


def test_large_decisions_are_finished_and_exported_a_few_at_a_time(either, monkeypatch):
    monkeypatch.setattr(closing, "BATCH_SIZE", 1500)
    monkeypatch.setattr(exported_log, "_PAGE_SIZE", 3500)
    either.create()
    either.traffic([{"text": "x" * 1000}] * 9, lambda *_: 1)
    with either.database.reading() as connection:
        row = bandits.find(connection, "shop")
    assert (row.batches, row.learned) == (5, 9)
    pages = exported_log._pages(either.database, row, history.Selection())
    assert list(map(len, pages)) == [4, 4, 1]


@pytest.mark.parametrize(
    "db",
    [
        "postgresql://me:p@hunter2@127.0.0.1/db",
        "postgresql:/me:hunter2@127.0.0.1/db",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_password_in_a_malformed_url_is_not_shown(db):
    ran = regretless("versions", "shop", "--db", db)
    assert (ran.status, "must look like" in ran.err, "hunter2" in ran.err) == (2, True, False)


def test_only_serving_puts_tables_in_a_database(url):
    database = Database(url, create=True)
    assert "never used" in regretless("versions", "shop", "--db", url).err
    assert sa.inspect(database.engine).get_table_names() == []
    database.close()


def test_postgres_must_be_able_to_hold_any_text(start, postgres):
    server = postgres.new_database().rpartition("/")[0]
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        for name in ("latin1", "sql_ascii"):
            connection.execute(
                f"CREATE DATABASE {name} ENCODING '{name}' LOCALE 'C' TEMPLATE template0"
            )
    with pytest.raises(InputError, match="is in LATIN1"):
        start(f"{server}/latin1")
    service = start(f"{server}/sql_ascii")
    service.create()
    assert service.stored(service.decide(context={"a": "🎁"})["id"])["context"] == {"a": "🎁"}


def copy_as_it_is(path, url, revision):
    source, target, tables = Database(path), Database(url), sa.MetaData()
    target.upgrade(revision)
    tables.reflect(source.engine, only=lambda name, _: not name.endswith(("_version", "_lease")))
    with source.reading() as reader, target.writing() as writer:
        for table in tables.sorted_tables:
            for row in reader.execute(table.select()).mappings():
                writer.execute(table.insert(), {k: v for k, v in row.items() if k != "key"})
    source.close()
    target.close()


@pytest.mark.parametrize(
    "frozen", sorted(FROZEN.glob("database-*.zip")), ids=lambda path: path.stem
)
def test_a_frozen_database_opens_whole_and_goes_on(frozen, start, url, tmp_path):
    with zipfile.ZipFile(frozen) as archive:
        path = archive.extract("service.db", tmp_path)
    if url.startswith("postgres"):
        copy_as_it_is(path, url, revision=frozen.stem.removeprefix("database-"))
    service = start(url)
    status = service.status()
    assert (status["decisions"], status["learned"], status["model_version"]) == (121, 120, 3)
    assert (status["settings"]["baseline"], status["lift"]["decisions"]) == ("a", 120)
    assert service.reward("waiting", 1) == "accepted"
    salt = int(service.row().created * 1e6) + service.row().key
    for unit in map(str, range(30 * (frozen.stem < "database-3"))):  # by their release's hash
        was_held = (xxh3_64_intdigest(unit.encode(), salt) >> 11) < status["holdout"] * 2**53
        assert service.stored(service.decide(unit=unit, defer=True)["id"])["held_out"] == was_held
    right = service.stored(service.decide(context={"side": "right"})["id"])
    assert right["probabilities"][1] > 0.8
    service.wait(1000)
    assert (service.status()["learned"], service.status()["model_version"]) == (122, 4)
    assert service.ok("POST", "shop/rollback", {"version": 2})["learned"] == 60
    assert export.export(service.database, "shop", tmp_path / "log.csv") == 122


def test_a_frozen_bandit_keeps_its_holdout_its_spending_and_its_waiting_sales(start, tmp_path):
    with zipfile.ZipFile(FROZEN / "database-3.zip") as archive:
        service = start(archive.extract("service.db", tmp_path))
    service.wait(3700)
    status = service.status("mail")
    assert (status["waiting"], status["rewards"], status["limits"][0]["used"]) == (40, 10, 40)
    for unit in range(40):
        again = service.stored(service.decide("mail", unit=unit, defer=True)["id"], "mail")
        assert again["held_out"] == service.stored(f"m{unit}", "mail")["held_out"]
    service.wait(2 * 86_400)
    status = service.status("mail")
    assert (status["learned"], status["outcomes"]["sale"]["mean"]) == (40, 0.25)


@pytest.mark.parametrize("learning_already", [False, True])
def test_a_unit_erased_between_the_monitor_and_the_learner_is_not_learned(
    service, monkeypatch, learning_already
):
    service.create(holdout=0)
    service.traffic([{}] * learning_already, lambda *_: 1)
    monitor_batches = scheduler.monitor_batches

    def and_erase(*arguments):
        read = monitor_batches(*arguments)
        service.ok("DELETE", "shop/units/gone")
        return read

    monkeypatch.setattr(scheduler, "monitor_batches", and_erase)
    service.traffic([{}, {}], lambda *_: 1, units=["gone", "kept"])
    service.wait()
    assert service.status()["learned"] == 1 + learning_already
