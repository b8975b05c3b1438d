import os
import signal
import socket
import sys
import threading
from pathlib import Path

import distributed
import numpy as np
import polars as pl
import pytest
from command import regretless

import regretless as rl
from regretless.analysis.example import shop_test
from regretless.logs import cluster as cluster_module

COLUMNS = {"action": "offer", "reward": "bought", "propensity": "p"}
OPTIONS = [f"--{name}={column}" for name, column in COLUMNS.items()]
TABLE = shop_test(6000).with_columns(p=1 / 3)
CONTEXT = [name for name in TABLE.columns if name not in COLUMNS.values()]
pytestmark = pytest.mark.xdist_group("cluster")


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "log").mkdir()
    for number, part in enumerate(TABLE.iter_slices(1000)):
        part.write_parquet(tmp_path / "log" / f"{number}.parquet")
    return tmp_path / "log"


@pytest.mark.slow
def test_commands_answer_as_they_do_locally(client, folder, tmp_path):
    there = ["--cluster", client.scheduler.address]
    common = [folder, *OPTIONS, "--context", ",".join(CONTEXT), "--json"]
    for words in (
        ["analyze", *common, "--out", tmp_path / "out"],
        ["evaluate", *common, "--policy", tmp_path / "out" / "policy.rgl"],
    ):
        assert regretless(*words, *there).json == regretless(*words).json


@pytest.mark.slow
def test_a_learner_travels_and_no_file_is_read_here(client, folder, monkeypatch):
    learner = rl.LinUCB(sorted(set(TABLE["offer"])), seed=0)
    learner.learn_many(learner.decide_many(TABLE[:50, CONTEXT]), np.arange(50) % 2)
    expected = rl.evaluate(rl.read_log(folder, **COLUMNS, context=CONTEXT), learner)
    monkeypatch.setattr(pl.LazyFrame, "collect_batches", None)
    log = rl.read_log(folder, **COLUMNS, context=CONTEXT, cluster=client)
    assert rl.evaluate(log, learner).to_dict() == expected.to_dict()


def test_bad_input_on_a_worker_is_an_input_error(client, folder):
    TABLE[:5].with_columns(p=33.0).write_parquet(folder / "3.parquet")
    words = ["evaluate", folder, *OPTIONS, "--uniform"]
    ran = regretless(*words, "--cluster", client.scheduler.address)
    assert (ran.status, ran.err) == (2, regretless(*words).err)
    assert "3.parquet, row 1 has the propensity 33" in ran.err


def test_what_cannot_run_there_is_refused(client, folder, monkeypatch):
    with pytest.raises(rl.InputError, match="needs a Parquet"):
        rl.read_log(TABLE, **COLUMNS, cluster=client)
    log, lock = rl.read_log(folder, **COLUMNS, context=CONTEXT, cluster=client), threading.Lock()
    with pytest.raises(rl.InputError, match="cannot be sent"):
        rl.evaluate(log, lambda context: lock and "gift")
    monkeypatch.setattr(rl, "__version__", "0.0")
    with pytest.raises(rl.InputError, match=r"A worker has regretless .*, not 0\.0"):
        rl.read_log(folder, **COLUMNS, cluster=client)


@pytest.mark.slow
def test_killing_a_worker_changes_nothing(client, folder, tmp_path):
    action, here, death = TABLE["offer"][0], os.getpid(), str(tmp_path / "death")

    def policy(context):
        """The first worker to get here dies in the middle of its file."""
        if os.getpid() != here and not Path(death).exists():
            try:
                with Path(death).open("x") as file:
                    file.write(str(os.getpid()))
            except FileExistsError:
                return action
            os.kill(os.getpid(), signal.SIGKILL)
        return action

    workers = set(client.run(os.getpid).values())
    local, spread = (
        rl.evaluate(rl.read_log(folder, **COLUMNS, context=CONTEXT, cluster=where), policy)
        for where in (None, client)
    )
    assert len(workers) == 2
    assert int(Path(death).read_text()) in workers
    assert spread.to_dict() == local.to_dict()


def test_no_scheduler_no_worker_and_no_dask(folder, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.3)
    monkeypatch.setattr(cluster_module, "NO_WORKER_SECONDS", 0)
    words = ["evaluate", folder, *OPTIONS, "--uniform", "--cluster"]
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        ran = regretless(*words, f"tcp://127.0.0.1:{unanswered.getsockname()[1]}")
    assert (ran.status, ran.err.count("\n")) == (2, 1)
    assert "Cannot reach a Dask scheduler" in ran.err
    assert "scheduler's address" in regretless(*words, "").err
    with local_cluster(0) as empty:
        assert "no worker" in regretless(*words, empty.scheduler_address).err
        monkeypatch.setitem(sys.modules, "distributed", None)
        ran = regretless(*words, empty.scheduler_address)
        monkeypatch.undo()
    assert ran.status == 2
    assert 'pip install ".[cluster]"' in ran.err
