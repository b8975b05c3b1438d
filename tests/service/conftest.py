import itertools
import random
import time
from contextlib import ExitStack

import pytest
from serving import Clock, InProcess, Server

from regretless.experiment import assigning, design


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/service.db"


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, sqlite_url):
    if request.param == "sqlite":
        return sqlite_url
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def start(monkeypatch):
    """Starts replicas in this process, on one stopped clock and with seeded draws."""
    clock, seeds = Clock(), random.Random(0)
    monkeypatch.setattr(time, "time", clock)
    for module in (assigning, design):
        monkeypatch.setattr(module, "settle_seed", lambda _: seeds.getrandbits(63))
    with ExitStack() as stack:

        def start(url, **options):
            replica = InProcess(url, clock, **options)
            stack.callback(replica.close)
            return replica

        yield start


@pytest.fixture
def service(start, sqlite_url):
    return start(sqlite_url)


@pytest.fixture
def either(start, url):
    """The service on each database."""
    return start(url)


@pytest.fixture
def launch(tmp_path):
    numbers = itertools.count()
    with ExitStack() as stack:

        def launch(url, *arguments, **options):
            server = Server(url, tmp_path / f"server-{next(numbers)}.log", *arguments, **options)
            stack.callback(server.kill)
            return server

        yield launch
