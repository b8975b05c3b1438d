import numpy as np
import polars as pl
import pytest

from regretless.core.frames import read_contexts
from regretless.policies.rules import short_rule

RNG = np.random.default_rng(0)
AGE, CITY = RNG.integers(20, size=3000) * 5, RNG.choice([*"abcdefgh"], 3000)
CONTEXTS = read_contexts(pl.DataFrame({"age": AGE, "city": CITY, "noise": RNG.random(3000)}))


@pytest.mark.parametrize(
    ("second", "conditions"),
    [
        ((AGE >= 10) & (AGE < 70), ["age is from 10 to under 70"]),
        (np.isin(CITY, [*"aceg"]), ["city is a or c or e or g"]),
        ((AGE >= 50) & (CITY == "b"), ["age is at least 50", "city is b"]),
    ],
)
def test_a_rule_states_each_column_once(second, conditions):
    rule = short_rule(CONTEXTS, np.eye(2)[1 * second], ["no", "yes"])
    (leaf,) = (leaf for leaf in rule.description.leaves if leaf.action == "yes")
    assert sorted(each.words for each in leaf.conditions) == conditions
    assert leaf.share == second.mean()


def test_scores_that_never_differ_give_one_action():
    assert short_rule(CONTEXTS, np.tile([0.2, 0.8], (3000, 1)), [1, 2])[1].words == ["Always: 2"]
