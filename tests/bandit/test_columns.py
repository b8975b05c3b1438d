"""Wide and messy contexts."""

import numpy as np
import polars as pl
import pytest
from bandit_worlds import coins, frame, last, regret, run, sides


def test_one_telling_column_is_found_among_784():
    contexts = frame(1000, columns=784)
    means = sides(contexts, 0.0, 1.0, "x400")
    assert regret(means, run(contexts.to_numpy(), means, batch=100)[1], last(300)) < 0.15


def test_a_signal_spread_thinly_over_784_columns_is_found():
    hidden, rng = frame(800), np.random.default_rng(1)
    contexts = hidden.to_numpy() @ rng.normal(0, 0.4, (2, 784)) + rng.standard_normal((800, 784))
    means = sides(hidden, 0.0, 1.0)
    assert regret(means, run(contexts, means, batch=100)[1], last(300)) < 0.2


def test_ids_and_a_million_values_do_not_distract_it():
    plain, rng = frame(3000), np.random.default_rng(1)
    contexts = plain.with_columns(
        visit=pl.Series([f"visit-{row}" for row in range(3000)]),
        serial=pl.Series(np.arange(3000) + 10**12),
        user=pl.Series(rng.integers(10**6, size=3000)).cast(pl.String),
    )
    means = sides(plain, 0.2, 0.7)
    assert regret(means, run(contexts, coins(means))[1], last(1500)) < 0.1


def test_the_common_values_of_a_column_with_a_million_are_learned():
    users = np.minimum(np.random.default_rng(1).zipf(1.5, 3000), 10**6)
    contexts = pl.DataFrame({"user": users.astype(str), "odd": users % 2})
    means = sides(contexts, 0.0, 1.0, "odd")
    assert regret(means, run(contexts.drop("odd"), means)[1], last(1000)) < 0.25


def test_an_embedding_is_learned_from():
    vectors = np.random.default_rng(1).standard_normal((1500, 48))
    means = sides(pl.DataFrame({"x0": vectors.sum(axis=1)}), 0.0, 1.0)
    contexts = [{"embedding": vector} for vector in vectors.tolist()]
    assert regret(means, run(contexts, means)[1], last(500)) < 0.2


@pytest.mark.parametrize("as_text", [False, True])
def test_a_column_that_turns_up_late_is_used_soon(as_text):
    contexts = frame(7500)
    means = sides(contexts, 0.2, 0.8)
    late = (pl.col("x0") > 0).cast(pl.String) if as_text else pl.col("x0")
    contexts = contexts.with_columns(x0=pl.when(pl.int_range(pl.len()) >= 6000).then(late))
    assert regret(means, run(contexts, coins(means))[1], last(500)) < 0.25


def test_an_effect_that_rises_and_falls_along_one_number_among_many_is_found():
    contexts = frame(8000, columns=10)
    bands = np.floor(4 * contexts["x0"].to_numpy()).astype(int)
    means = np.where(np.eye(4)[bands % 4], 0.6, 0.1)
    assert regret(means, run(contexts, coins(means))[1], last(2000)) < 0.1
