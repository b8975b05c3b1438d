"""Deleting, listing, moving models, backing up, and what the database comes to hold."""

import sqlite3
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
import sqlalchemy as sa
from command import regretless

import regretless as rl
from regretless.core import model_file
from regretless.service import listing
from regretless.service.store import bandits, baselines, deleting, versions
from regretless.service.store.schema import decisions, metadata, models

SALARY = 87_654.321


def pays_a(_, action):
    return action == "a"


def stored_models(service):
    with service.database.reading() as connection:
        stored = connection.scalars(sa.select(models.c.content)).all()
        baseline = baselines.content_of(connection, bandits.find(connection, "shop"))
    return b"".join(map(zlib.decompress, filter(None, [*stored, baseline])))


def rows_by_table(service):
    with service.database.reading() as connection:
        return {
            name: connection.execute(table.select().order_by(*table.primary_key)).all()
            for name, table in metadata.tables.items()
            if "bandit" in table.c or "name" in table.c
        }


def test_a_deleted_bandit_leaves_nothing_and_its_name_starts_afresh(start, url, monkeypatch):
    monkeypatch.setattr(deleting, "AT_ONCE", 4)
    one, stale = start(url), start(url)
    one.create()
    stale.traffic([{"secret": "private words"}] * 9, pays_a)
    assert one.ok("DELETE", "shop") == {"name": "shop"}
    stale.refused("POST", "shop/decisions", {}, 404)
    assert [name for name, rows in rows_by_table(one).items() if rows] == ["regretless_bandits"]
    assert one.request("GET", "/bandits").json() == []
    if one.database.is_sqlite:
        files = Path(one.database.url).parent.glob("service.db*")
        assert not any(b"private words" in file.read_bytes() for file in files)
    one.create(actions=["new"])
    stale.wait()
    assert stale.traffic([{}], pays_a) == ["new"]
    assert (one.status()["decisions"], one.status()["learned"]) == (1, 1)


def test_an_erased_unit_loses_its_decisions_and_no_other_does(either, monkeypatch):
    monkeypatch.setattr(deleting, "AT_ONCE", 3)
    either.create()
    for _ in range(2):
        either.traffic([{}] * 10, lambda *_: 1, units=["gone/1", "stays"] * 5)
    either.reward(either.decide(unit="gone/1")["id"], 1)
    assert either.ok("DELETE", "shop/units/gone%2F1")["decisions"] == 11
    assert either.ok("DELETE", "shop/units/gone%2F1")["decisions"] == 0
    left = rows_by_table(either)
    assert {row.unit for row in left["regretless_decisions"]} == {"stays"}
    assert len(left["regretless_rewards"]) == 10
    either.traffic([{}] * 5, pays_a)
    assert (either.status()["waiting"], either.status()["learned"]) == (0, 25)


@pytest.mark.parametrize("how", ["erasure", "retention"])
def test_no_stored_model_keeps_a_raw_value_that_was_deleted(service, how):
    service.create(retention_days=1 if how == "retention" else None)
    others = [{"salary": 1000.0 * n} for n in range(10, 130)]
    service.traffic([{"salary": SALARY}, *others], pays_a, units=["gone", *range(120)])
    service.traffic(others, pays_a)
    assert struct.pack("<d", SALARY) in stored_models(service)
    service.ok("POST", "shop/pin", {"version": 2})
    if how == "erasure":
        service.ok("DELETE", "shop/units/gone")
    for _ in range(3):
        service.wait(40_000)
        service.traffic(others, pays_a)
    for form in (struct.pack("<d", SALARY), struct.pack("<f", SALARY), b"87654.3"):
        assert form not in stored_models(service)
    files = Path(service.database.url).parent.glob("service.db*")
    assert not any(b"87654.3" in file.read_bytes() for file in files)
    service.ok("POST", "shop/pin", {})
    assert service.status()["learned"] == service.model().explain().rounds == 601
    assert service.model().probabilities(others[0])[0, 0] > 0.9


@pytest.mark.parametrize("place", ["a column of its own", "the largest reward", "the baseline"])
def test_an_erased_value_is_in_no_summary_and_no_copy(service, place):
    service.create()
    own = {"a column of its own": {"bonus": SALARY}, "the baseline": {"salary": SALARY}}
    theirs = [own.get(place, {})] * (5 if place == "a column of its own" else 1)
    others = [{"salary": 1000.0 * n} for n in range(10, 130)]

    def reward(context, action):
        return context.get("salary", 0) / 7e3 * (action == "a") if context else SALARY

    service.traffic(others + theirs, reward, units=[*range(120), *["gone"] * len(theirs)])
    if place == "the baseline":
        service.request("PUT", "/bandits/shop/baseline", content=service.model().to_bytes())
    assert struct.pack("<d", SALARY) in stored_models(service)
    service.ok("DELETE", "shop/units/gone")
    assert struct.pack("<d", SALARY) not in stored_models(service)
    service.traffic(others, reward)
    assert service.model().probabilities(others[60])[0, 0] > 0.9


@pytest.mark.parametrize("how", ["erasure", "retention"])
def test_the_id_of_a_heavy_unit_that_was_deleted_is_nowhere(service, how):
    service.create(retention_days=1 if how == "retention" else None)
    theirs = {"user": "alice-id", "account": {"owner": "alice-own"}, "tags": ["alice-tag"]}
    contexts = [theirs, *({"user": f"u{n}"} for n in range(2))] * 60
    for _ in range(3):
        service.traffic(
            contexts,
            lambda context, action: (context is theirs) == (action == "a"),
            units=["gone" if each is theirs else None for each in contexts],
        )
    service.request("PUT", "/bandits/shop/baseline", content=service.model().to_bytes())
    service.ok("POST", "shop/pin", {"version": 3})
    service.wait()
    assert b"alice-id" not in stored_models(service)  # only one unit has sent it
    assert "alice" in str(service.status()["rule"])
    if how == "erasure":
        service.ok("DELETE", "shop/units/gone")
    else:
        service.wait(90_000)
    assert b"alice" not in stored_models(service)
    assert "alice" not in str(service.status())
    files = Path(service.database.url).parent.glob("service.db*")
    assert not any(b"alice" in file.read_bytes() for file in files)


def test_deleting_during_a_backup_holds_up_no_decision(service):
    service.create()
    service.decide(unit="gone")
    with service.database.snapshot() as backup, ThreadPoolExecutor(1) as pool:
        backup.execute(decisions.select()).all()
        erasing = pool.submit(deleting.erase_unit, service.database, "shop", "gone")
        with closing(sqlite3.connect(service.database.url, timeout=2)) as writer:
            while not erasing.done():
                writer.executescript("BEGIN IMMEDIATE; COMMIT")  # raises if it is kept out
                time.sleep(0.01)
        assert erasing.result() == 1


def test_decisions_are_listed_in_pages_and_exported_by_time(either, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_SCANNED", 4)
    either.create(actions=[1, 2])
    made = []
    for _ in range(3):
        made += either.ok("POST", "shop/decisions", [{"unit": n % 2} for n in range(6)])
        either.wait(3600)

    def listed(query):
        found, after = [], ""
        while after is not None:
            page = either.ok("GET", f"shop/decisions?limit=4&{query}&after={after}")
            found, after = found + [each["id"] for each in page["decisions"]], page["next"]
        return found

    everything = listed("")
    assert sorted(everything) == sorted(each["id"] for each in made)
    assert listed("order=newest") == everything[::-1]
    assert set(listed("unit=1")) == {each["id"] for each in made[1::2]}
    assert set(listed("action=2")) == {each["id"] for each in made if each["action"] == 2}
    since, until = "2027-01-15T09:00:00Z", "2027-01-15 10:00"
    assert listed(f"since={since}&until={until}") == everything[6:12]
    out = tmp_path / "log.csv"
    regretless(
        "export", "shop", "--db", either.url, "--out", out, "--since", since, "--until", until
    )
    assert pl.read_csv(out)["id"].to_list() == everything[6:12]
    for query in ("since=yesterday", "after=1", "limit=0", "user=1", "unit=%00"):
        either.refused("GET", f"shop/decisions?{query}")


def test_a_model_moves_between_bandits_as_bytes(service):
    service.create()
    service.traffic([{}] * 60, pays_a)
    content = service.request("GET", "/bandits/shop/model").content
    codes = [
        service.request("PUT", "/bandits/copy/model", content=content).status_code for _ in "12"
    ]
    assert (codes, service.status("copy")["latest_version"]) == ([201, 200], 1)
    assert service.stored(service.decide("copy")["id"], "copy")["probabilities"][0] > 0.9
    first = rl.load(service.request("GET", "/bandits/shop/model?version=1").content)
    assert first.probabilities({})[0] == pytest.approx(0.5)
    for broken in (b"", content[:-1]):
        assert service.request("PUT", "/bandits/copy/model", content=broken).status_code == 422
    service.request("PUT", "/bandits/copy/baseline", content=rl.Always("b").to_bytes())
    service.ok("PUT", "copy", {"holdout": 1})
    assert service.decide("copy")["action"] == "b"


def test_a_rebuilt_model_file_is_announced_and_can_be_undone(service, tmp_path):
    rl.LinUCB(["a", "b"], seed=0).save(path := tmp_path / "start.rgl")
    service.create(model=str(path))
    service.traffic([{}] * 9, pays_a)
    rl.LinUCB(["a", "b"], seed=1).save(path)
    (warning,) = service.create(model=str(path))["warnings"]
    assert "learned from 9 decisions" in warning
    assert '{"version": 2}' in warning
    service.ok("POST", "shop/rollback", {"version": 2})
    status = service.create(model=str(path))
    assert (status["learned"], status["warnings"]) == (9, [])


def test_a_version_from_a_later_release_is_not_said_to_be_served(start, sqlite_url, monkeypatch):
    service = start(sqlite_url)
    service.create()
    service.traffic([{}] * 9, pays_a)
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 99)
        later = zlib.compress(rl.Always("a").to_bytes())
    with service.database.writing() as connection:
        row, counts = bandits.find(connection, "shop"), {"learned": 9, "refused": 0}
        versions.add_version(
            connection, row, origin="learning", through_batch=1, content=later, **counts
        )
    service.wait()
    for replica in (service, start(sqlite_url)):
        status = replica.status()
        assert replica.decide()["model_version"] == status["model_version"] == 2
        assert "Version 3 is from a later release" in status["warnings"][0]
    assert "Upgrade" in service.refused("POST", "shop/pin", {"version": 3}, 409)
    with service.database.writing() as connection:
        connection.execute(models.update().values(content=later))
    assert "Upgrade" in start(sqlite_url).refused("POST", "shop/decisions", {}, 503)


def test_versions_grow_with_the_logarithm_of_time(service):
    service.create()
    kept, values = [], {"through_batch": 0, "learned": 0, "refused": 0, "origin": "learning"}
    for numbers in (range(2, 151), range(151, 601)):
        with service.database.writing() as connection:
            for number in numbers:
                service.clock.now += 600
                row = bandits.find(connection, "shop")
                versions.add_version(connection, row, content=zlib.compress(b""), **values)
                if number == 77:
                    bandits.update(connection, row, pinned=77)
        kept.append([each["version"] for each in service.ok("GET", "shop/versions")])
    assert len(kept[1]) <= len(kept[0]) + 7 < 45
    assert {1, 77, *range(581, 601)} <= set(kept[1])
    for newer, older in zip(kept[1], kept[1][1:], strict=False):
        assert 601 - older <= 2 * (601 - newer)


def test_a_catalogue_is_stored_once_and_each_decision_keeps_its_own(service):
    products = {f"p{n}": {"title": f"product number {n}", "price": n} for n in range(200)}
    service.create(actions=products)
    whole, part = service.decide()["id"], service.decide(actions=["p1", "new"])["id"]
    service.create(actions=["other"])
    assert service.stored(whole)["actions"] == products
    assert service.stored(part)["actions"] == {"p1": products["p1"], "new": None}
    with service.database.reading() as connection:
        assert (
            max(len(repr(row._asdict())) for row in connection.execute(decisions.select())) < 2000
        )
    service.wait()
    assert service.status()["learned"] == 2


def test_a_backup_made_while_serving_restores_whole(either, start, postgres, tmp_path):
    either.create(baseline="a")
    either.traffic([{"text": "🎁\t\\N\n"}] * 30, pays_a, units=list(range(30)))
    either.decide(id="waiting")
    copy = tmp_path / "copy.db"
    assert "31 decisions" in regretless("backup", "--db", either.url, "--out", copy).out
    assert [file.name for file in tmp_path.glob("*copy*")] == ["copy.db"]
    for url in (postgres.new_database(), str(tmp_path / "restored.db")):
        assert regretless("restore", copy, "--db", url).status == 0
        assert "already has bandits" in regretless("restore", copy, "--db", url).err
        restored = start(url)
        assert rows_by_table(restored) == rows_by_table(either)
        assert restored.reward("waiting", 1) == "accepted"
        restored.create("another")
        restored.decide()
    restored.wait()
    assert restored.status()["learned"] == 32


def test_a_backup_never_replaces_the_database(service):
    service.create()
    ran = regretless("backup", "--db", service.url, "--out", service.database.url)
    assert (ran.status, service.status()["name"]) == (2, "shop")


@pytest.mark.parametrize("senders", [1, 40])
def test_a_category_that_one_unit_keeps_sending_is_not_kept_as_text(service, senders):
    service.create(holdout=0)
    units = [f"u{at % senders}" for at in range(40)]
    service.traffic([{"tag": "ann@example.com"}] * 40, lambda _, a: a == "a", units=units)
    model = service.request("GET", "/bandits/shop/model").content
    assert (b"ann@example.com" in model) == (senders > 1)
