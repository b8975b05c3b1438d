"""PostgreSQL as it is deployed: behind a pooler, failing over, and with replicas that freeze."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import quote

import psycopg
import pytest
from postgres import free_port, pgbouncer, pgbouncer_program
from serving import eventually, need

from regretless.service import engine
from regretless.service.errors import UnavailableError
from regretless.service.store import bandits, closing
from regretless.service.store.database import Database, open_database
from regretless.service.store.schema import decisions, tallies


@pytest.fixture
def pooled_url(postgres):
    need(pgbouncer_program(), "PgBouncer")
    with pgbouncer(postgres) as port:
        url = postgres.new_database().replace(f":{postgres.port}/", f":{port}/")

        def answers():
            with suppress(psycopg.OperationalError), psycopg.connect(url):
                return True

        eventually(answers)
        yield url


def test_it_works_through_pgbouncer_in_transaction_mode(start, pooled_url):
    replicas = [start(pooled_url) for _ in range(3)]
    replicas[0].create(sticky_seconds=5)

    def visit(own):
        return [own.reward(own.decide(unit=f"{id(own)} {n}")["id"], 1) for n in range(15)]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(visit, replicas)) == [["accepted"] * 15] * 3
    replicas[0].wait()
    assert replicas[1].status()["learned"] == 45
    assert replicas[2].database.end_frozen_transactions() == 0


@pytest.mark.parametrize(
    "form",
    [
        "postgres://tester@127.0.0.1:{closed},127.0.0.1:{port}/{name}",
        "postgresql://tester@{socket}:{port}/{name}",
        "postgresql:///{name}?host={socket}&port={port}&user=tester",
        "postgresql+psycopg://tester@127.0.0.1:{port}/{name}",
    ],
)
def test_libpqs_forms_of_url_work(postgres, form):
    name, socket = postgres.new_database().rpartition("/")[2], quote(str(postgres.folder), safe="")
    url = form.format(name=name, socket=socket, port=postgres.port, closed=free_port())
    database = open_database(url, create=True)
    database.try_writing()
    database.close()


@pytest.mark.parametrize("pooled", [False, True])
def test_it_recovers_when_the_database_takes_writes_again(start, postgres, request, pooled):
    url = request.getfixturevalue("pooled_url") if pooled else postgres.new_database()
    name, service = url.rpartition("/")[2], start(url)
    service.create()
    postgres.run(
        f"ALTER DATABASE {name} SET default_transaction_read_only = on",
        f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'",
    )
    assert "read-only" in service.refused("POST", "shop/decisions", {}, 503)
    postgres.run(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    assert service.decide()["action"]


def test_commits_are_synced_whatever_the_databases_default(postgres):
    url = postgres.new_database()
    postgres.run(f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off")
    database = Database(url)
    with database.writing() as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"
    database.close()


@pytest.mark.parametrize("mid_statement", [False, True])
def test_a_replica_frozen_in_a_transaction_holds_up_no_other(
    start, postgres, monkeypatch, mid_statement
):
    monkeypatch.setattr(engine, "_STALLED_SECONDS", 0.5)
    url = postgres.new_database()
    healthy, frozen = start(url), start(url)
    healthy.create()
    healthy.decide(id="locked")

    async def reward_and_health():
        watch = asyncio.create_task(healthy.engine.keep_unblocked())
        path = "/bandits/shop/decisions/locked/reward"
        reward = asyncio.create_task(healthy.client.post(path, json={"value": 1}))
        await asyncio.sleep(1)
        during = await healthy.client.get("/health")
        replies = during, await reward, await healthy.client.get("/health")
        watch.cancel()
        return [reply.status_code for reply in replies]

    def freeze():
        with frozen.database.writing() as connection:
            bandits.find(connection, "shop", lock=True)
            connection.execute(decisions.select().with_for_update())
            connection.execute(tallies.update().where(tallies.c.shard < 8).values(rewards=99))
            driver = connection.connection.driver_connection.pgconn
            if mid_statement:
                driver.exec_(b"COPY regretless_rewards FROM STDIN")
            started = time.monotonic()
            assert all(healthy.decide() for _ in range(8))  # these need none of its locks
            assert healthy.run(reward_and_health()) == [503, 200, 200]
            assert time.monotonic() - started < 8
            if mid_statement:
                connection.invalidate()
                raise UnavailableError

    with pytest.raises(UnavailableError):
        freeze()
    healthy.wait()
    assert (healthy.status()["learned"], healthy.status()["rewards"]) == (9, 1)


@pytest.mark.parametrize("idle", [False, True])
def test_a_connection_that_was_ended_is_replaced_unnoticed(start, postgres, monkeypatch, idle):
    monkeypatch.setattr("regretless.service.store.database._TRUSTED_SECONDS", 0 if idle else 1000)
    url = postgres.new_database()
    name, service = url.rpartition("/")[2], start(url)
    service.create()
    service.decide()
    postgres.run(
        f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
    )
    assert service.decide()["action"]


def test_a_backlog_is_counted_and_learned_once(start, postgres, monkeypatch):
    monkeypatch.setattr(closing, "BATCH", 4)
    service = start(postgres.new_database())
    service.create()
    service.traffic([{"n": n} for n in range(90)], lambda context, _: context["n"] % 2)
    status = service.status()
    assert (status["learned"], status["waiting"], status["seconds_behind"]) == (90, 0, 0)
