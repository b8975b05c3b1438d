import numpy as np
import polars as pl
import pytest
from made_logs import made, read

import regretless as rl


def test_a_rare_consequence_of_the_action_is_refused_by_name():
    table, rng = made(30_000), np.random.default_rng(0)
    late = rng.random(len(table)) < np.where(table["action"] == "b", 0.02, 0.008)
    table = table.with_columns(spend=late * rng.lognormal(4, 1, len(table)))
    with pytest.raises(rl.InputError, match="column 'spend' better than chance"):
        read(table, context=["age", "device", "spend"])
    plain = rl.analyze(read(table))
    assert plain.usable_context == ["age", "device", "noise"]
    assert any("the action predicts them: 'spend'" in note for note in plain.notes)
    with pytest.raises(rl.InputError, match="policy reads 'spend'"):
        rl.evaluate(read(table), lambda row: "b" if row["spend"] else "a")
    assert rl.evaluate(read(table), lambda row: "a").value == rl.evaluate(read(table), "a").value


def test_a_logger_that_used_the_context_is_not_randomized():
    read(made(), context=["device"])
    with pytest.raises(rl.InputError, match=r"'device'.*needs --propensity"):
        read(made(), context=["device"], randomized=True)


@pytest.mark.slow
def test_clean_logs_pass_whatever_their_weights_and_columns():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        table = pl.DataFrame(rng.normal(size=(1500, 25)))
        context, probability = table.columns, 1 / (1 + np.exp(4 * table[:, 0].to_numpy()))
        taken = rng.random(1500) < probability
        table = table.with_columns(
            action=taken, p=np.where(taken, probability, 1 - probability), reward=1
        )
        read(table.sort("action") if seed % 2 else table, context=context)


def test_households_assigned_together_pass_and_are_pointed_out():
    homes = made(3000, uniform=True).with_row_index("home")
    people = homes[np.repeat(np.arange(3000), 4)]
    context = ["age", "device", "noise"]
    assert "--unit" in read(people, context=context, randomized=True).notes[0]
    shuffled = people.sample(fraction=1, shuffle=True, seed=0)
    assert not read(shuffled, context=context, randomized=True, unit="home").notes
