"""A wrong clock, a full disk, a large model, an awkward id, and what a fall back must keep."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sa
from serving import eventually

from regretless.service.errors import UnavailableError
from regretless.service.store import bandits, baselines, deleting, reserve, versions
from regretless.service.store.lease import Lease

DAY = 86_400


def pays_a(_, action):
    return action == "a"


def test_learning_carries_on_after_the_clock_was_a_day_fast(service):
    service.create(retention_days=30)
    service.traffic([{}] * 50, pays_a)
    service.clock.now += DAY
    service.traffic([{}] * 50, pays_a)
    Lease(service.database).renew(service.clock.now)  # by a server that is then killed
    service.clock.now -= DAY
    before = service.status()["latest_version"]
    service.traffic([{}] * 50, pays_a)
    assert service.status()["latest_version"] == before + 1
    (successor := Lease(service.database)).renew(service.clock.now)
    assert successor.until


def test_any_unit_can_be_erased_by_a_query(service):
    service.create()
    units = ["ab//c", "ab/c", "../x", "a+b &c"]
    service.traffic([{}] * 4, pays_a, units=units)
    assert "?unit=" in service.refused("DELETE", "shop/units/ab/c")  # as a proxy sends the first
    for unit in units:
        erased = service.request("DELETE", "/bandits/shop/units", params={"unit": unit}).json()
        assert (erased["unit"], erased["decisions"]) == (unit, 1)


def test_erasure_lists_the_actions_that_only_that_unit_was_offered(service):
    service.create()
    service.traffic([{}], pays_a, units=["ann"], actions=["a", "shared", "ann's list"])
    service.traffic([{}], pays_a, units=["bob"], actions=["shared"])
    assert service.ok("DELETE", "shop/units/ann")["remaining_actions"] == ["ann's list"]


def test_the_last_version_before_harm_is_never_thinned(service, monkeypatch):
    monkeypatch.setattr(versions, "RECENT", 2)
    service.create()
    for turn in range(30):
        service.traffic([{}] * 40, pays_a)
        if turn == 4:
            good = service.status()["latest_version"]
            with service.database.writing() as connection:
                bandits.note_change(connection, service.row(), "fell back", since=service.clock.now)
    kept = [each["version"] for each in service.ok("GET", "shop/versions")]
    assert good in kept
    assert not {good - 1, good + 1} <= set(kept)


@pytest.fixture
def full_disk(service, monkeypatch):
    """Writes fail for as long as the reserve takes up the last of the disk."""
    monkeypatch.setattr(reserve, "_PLENTY_BYTES", 2**70)
    monkeypatch.setattr(reserve, "_MOST_BYTES", 1_000)
    service.create(retention_days=1)
    service.traffic([{}] * 4, pays_a, units=[1, 2, 3, 4])
    reserve.set_aside(service.database)
    file, writing = Path(f"{service.database.url}-reserve"), service.database.writing

    def writing_if_room():
        if not file.exists():
            return writing()
        cause = sqlite3.OperationalError()
        cause.sqlite_errorcode = sqlite3.SQLITE_FULL
        raise UnavailableError("full") from cause

    monkeypatch.setattr(service.database, "writing", writing_if_room)
    service.refused("POST", "shop/decisions", {}, 503)


def test_a_unit_can_be_erased_on_a_full_disk(service, full_disk):
    assert service.ok("DELETE", "shop/units/1")["decisions"] == 1


def test_retention_makes_room_on_a_full_disk(service, full_disk):
    service.wait(100)
    service.refused("POST", "shop/decisions", {}, 503)
    for seconds in (2 * DAY, 2):
        service.wait(seconds)
    assert not deleting.any_expired(service.database, service.clock.now)


@pytest.mark.slow
def test_a_replica_that_is_slow_to_send_a_large_model_is_not_ended(start, postgres):
    service = start(postgres.new_database())
    service.create()
    silent = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' "
    silent += "AND clock_timestamp() - state_change > interval '2.2s'"

    def has_waited():
        with service.database.reading() as connection:
            return connection.scalar(sa.text(silent))

    with ThreadPoolExecutor(1) as pool, service.database.writing() as connection:
        baselines.put(connection, bandits.find(connection, "shop", lock=True), bytes(2**21))
        pool.submit(versions.pin, service.database, "shop", 1)
        eventually(has_waited)
        assert service.database.end_frozen_transactions() == 0
