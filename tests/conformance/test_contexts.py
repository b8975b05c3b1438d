"""Raw contexts: any scale, any order, any gaps."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from subjects import (
    ACTIONS,
    SEGMENTS,
    assert_valid,
    build,
    by_segment,
    each_learner,
    messy_contexts,
    play,
    trace,
    trained,
)


def share_right(decisions, reward_of, last):
    turns = range(len(decisions) - last, len(decisions))
    return np.mean([reward_of(turn, decisions[turn].action) for turn in turns])


def signed(values):
    return lambda turn, action: float((action == "a") == (values[turn] > 0))


@each_learner()
def test_nan_none_and_an_absent_key_are_the_same_missing_value(name):
    contexts = messy_contexts(150)
    with_nan = [{k: math.nan if v is None else v for k, v in c.items()} for c in contexts]
    without = [{k: v for k, v in c.items() if v is not None} for c in contexts]
    runs = [
        trace(play(build(name), c, by_segment(contexts))) for c in (contexts, with_nan, without)
    ]
    assert runs[0] == runs[1] == runs[2]


@each_learner()
def test_the_order_of_columns_changes_nothing(name):
    contexts, rng = messy_contexts(150), np.random.default_rng(1)
    shuffled = [{key: c[key] for key in rng.permutation(list(c)).tolist()} for c in contexts]
    reward_of = by_segment(contexts)
    assert trace(play(build(name), contexts, reward_of)) == trace(
        play(build(name), shuffled, reward_of)
    )


@each_learner("uses_context")
def test_opposite_best_actions_are_learned_despite_a_nan(name):
    contexts = [SEGMENTS[side] for side in np.random.default_rng(0).integers(2, size=1500)]
    contexts[3] = {**contexts[3], "age": math.nan}
    decisions = play(build(name, ["a", "b"]), contexts, by_segment(contexts))
    assert share_right(decisions, by_segment(contexts), 300) > 0.85


@each_learner()
def test_an_empty_context_is_a_plain_bandit(name):
    def reward_of(turn, action):
        return float(action == "b")

    decisions = play(build(name, table=[{}]), [{}, None] * 750, reward_of)
    assert share_right(decisions, reward_of, 300) > 0.85


@each_learner()
def test_text_is_opaque(name):
    actions = ["10% off | a:b", "10% off", "", "<b>\n\ud800"]
    table = [{"city | x:1": "New York"}, {"city | x:1": "New"}]
    plain_table = [{"city": "p"}, {"city": "q"}]
    odd = play(build(name, actions, table), table * 50, lambda t, a: float(a == actions[t % 2]))
    plain = play(
        build(name, range(4), plain_table), plain_table * 50, lambda t, a: float(a == t % 2)
    )
    assert {decision.action for decision in odd} <= set(actions)
    earned = [
        sum(d.action == names[t % 2] for t, d in enumerate(run))
        for run, names in ((odd, actions), (plain, range(4)))
    ]
    assert earned[0] == pytest.approx(earned[1], abs=15)


@each_learner("generalizes")
@pytest.mark.parametrize(("scale", "offset"), [(5e19, 0), (1e-25, 0), (3e7, 1.7e9)])
def test_any_scale_is_learned_as_well_as_a_standard_one(name, scale, offset):
    values = np.random.default_rng(0).normal(size=500)
    standard, raw = (
        share_right(
            play(build(name, ["a", "b"]), [{"x": x} for x in xs], signed(values)),
            signed(values),
            500,
        )
        for xs in (values.tolist(), (values * scale + offset).tolist())
    )
    assert standard > 0.8
    assert raw == pytest.approx(standard, abs=0.02)


@each_learner("generalizes")
@pytest.mark.parametrize("when", [0, 1, 300])
def test_an_outlier_does_no_lasting_harm(name, when):
    values = np.random.default_rng(0).normal(size=900)
    contexts = [{"x": x} for x in values.tolist()]
    contexts[when] = {"x": 5e19}
    assert (
        share_right(play(build(name, ["a", "b"]), contexts, signed(values)), signed(values), 300)
        > 0.85
    )


@each_learner("generalizes")
@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: {"v": [0.3, x]},
        lambda x: {"v": np.array([x, -0.2])},
        lambda x: {"user": {"profile": {"x": x}}},
        lambda x: {"flag": x > 0},
        lambda x: {"tags": ["new", "sport"] if x > 0 else ["new"]},
        lambda x: {"x": 1.0 if x > 0 else None},
        lambda x: [x, 1.0],
    ],
    ids=["list", "array", "nested", "boolean", "tags", "missing", "bare vector"],
)
def test_every_shape_of_feature_is_learned_from(name, wrap):
    values = np.random.default_rng(0).normal(size=600)
    decisions = play(build(name, ["a", "b"]), map(wrap, values.tolist()), signed(values))
    assert share_right(decisions, signed(values), 200) > 0.85


@each_learner("generalizes")
@pytest.mark.parametrize(
    "late", [lambda x: {"new": x}, lambda x: {"kind": "up" if x > 0 else "down"}]
)
def test_columns_and_categories_first_seen_late_are_learned(name, late):
    rng, learner = np.random.default_rng(0), build(name, ["a", "b"])
    early = learner.decide_many([{"kind": "old", "noise": x} for x in rng.normal(size=2500)])
    learner.learn_many(early, rng.random(2500) < 0.5)
    values = rng.normal(size=900)
    contexts = [{"kind": "old", "noise": rng.normal(), **late(x)} for x in values.tolist()]
    assert share_right(play(learner, contexts, signed(values)), signed(values), 200) > 0.8


@each_learner()
def test_every_kind_of_frame_gives_the_same_probabilities(name):
    learner, rows = trained(name), messy_contexts(60, seed=1)[30:]
    expected = np.vstack([learner.probabilities(row) for row in rows])
    frames = [
        rows,
        pl.DataFrame(rows),
        pl.DataFrame(rows).lazy(),
        pd.DataFrame(rows),
        pa.Table.from_pylist(rows),
    ]
    for frame in frames:
        np.testing.assert_allclose(learner.probabilities(frame), expected, atol=1e-6)


values = st.recursive(
    st.none()
    | st.booleans()
    | st.text(max_size=3)
    | st.floats(-1e100, 1e100)
    | st.integers()
    | st.just(math.nan),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("pq"), inner),
    max_leaves=4,
)
any_contexts = st.dictionaries(st.sampled_from(["x", "y", "segment", ""]), values)


@each_learner()
@given(rounds=st.lists(st.tuples(any_contexts, st.floats(0, 1)), max_size=12))
def test_any_context_gives_valid_probabilities(name, rounds):
    contexts = [context for context, _ in rounds]
    for decision in play(build(name), contexts * 2, lambda turn, _: rounds[turn % len(rounds)][1]):
        assert_valid(decision, ACTIONS)
