"""A `decide` that cannot finish leaves no copy of customers' data, and changes nothing."""

import resource
import signal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command import regretless

from regretless.campaign import deciding

each_format = pytest.mark.parametrize("out", ["out.csv", "out.parquet"])


@pytest.fixture(autouse=True)
def customers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("regretless.campaign.customers._ROWS_AT_ONCE", 2000)
    pl.DataFrame({"score": np.random.default_rng(0).random(6000)}).write_parquet("in.parquet")


def decide(out):
    ran = regretless("decide", "m.rgl", "in.parquet", "--out", out, "--actions", "a,b")
    assert [path.name for path in Path().iterdir()] == ["in.parquet"]
    return ran


@each_format
def test_a_sigterm_part_of_the_way(out, monkeypatch):
    write_ids = deciding.write_ids

    def stopped(batch, rows_before, *others):
        if rows_before:
            signal.raise_signal(signal.SIGTERM)
        return write_ids(batch, rows_before, *others)

    monkeypatch.setattr(deciding, "write_ids", stopped)
    assert decide(out).status == 128 + signal.SIGTERM


@each_format
@pytest.mark.parametrize("room", [5_000, 50_000])  # for no part, and for parts but not the whole
def test_a_full_disk_gives_one_line(out, room):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        ran = decide(out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (ran.status, ran.err.count("\n")) == (1, 1)
    assert ran.err.startswith(f"Error: {Path(out).resolve()}: File too large")
