import datetime as dt
import enum
import pickle
from collections import namedtuple
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.core.contexts import token
from regretless.core.flatten import flatten
from regretless.core.frames import read_contexts
from regretless.core.single import read_context
from regretless.core.text import words


def cells(contexts, row=0):
    pairs = zip(contexts.layout.columns, contexts.cells[row].tolist(), strict=True)
    return {column: cell for column, cell in pairs if cell == cell}


def test_each_kind_of_value_has_its_cell():
    plan = enum.Enum("Plan", {"PRO": "pro"})
    context = {
        "user": {"plan": plan.PRO, "since": dt.date(1970, 1, 2)},
        "seen": np.datetime64("1970-01-01T00:01"),
        "price": Decimal("1.5"),
        "vector": [0.3, None, True],
        "tags": {"sport"},
        "gone": pd.NA,
        7: np.float32(2),
    }
    assert cells(read_context(context)) == {
        ("user.plan", True): token("pro"),
        ("user.since", False): 86400,
        ("seen", False): 60,
        ("price", False): 1.5,
        ("vector[0]", False): 0.3,
        ("vector[2]", False): 1,
        ("tags[sport]", False): 1,
        ("7", False): 2,
    }


flat_values = st.none() | st.booleans() | st.text(max_size=2) | st.floats(-9, 9) | st.just([1])


@given(st.lists(st.dictionaries(st.sampled_from("abc"), flat_values), max_size=12))
def test_the_shortcut_and_batches_agree_with_the_plain_walk(contexts):
    batch = read_contexts(contexts)
    for row, context in enumerate(contexts):
        expected = flatten(context)[0].cells
        assert cells(read_context(context)) == cells(read_context(context)) == expected
        assert cells(batch, row) == expected


def test_typed_columns_agree_with_dicts():
    rows = [
        {"when": dt.datetime(2024, 1, 31, 12), "kind": "a", "flag": True, "count": 3},
        {"when": None, "kind": None, "flag": None, "count": None},
    ]
    frames = [
        pl.DataFrame(rows, schema_overrides={"kind": pl.Categorical, "count": pl.UInt8}),
        pd.DataFrame(rows).astype({"kind": "category", "count": "Int8", "flag": "boolean"}),
    ]
    for frame in frames:
        assert [cells(read_contexts(frame), r) for r in (0, 1)] == [
            flatten(r)[0].cells for r in rows
        ]


def test_an_arrays_rows_are_bare_vectors():
    array = np.arange(24).reshape(2, 12)
    assert cells(read_contexts(array), 1) == cells(read_context(array[1]))


def circular():
    context = {}
    context["self"] = context
    return context


def ballooning():
    value = [None]
    for _ in range(12):
        value = [value] * 100
    return {"v": value}


@pytest.mark.parametrize(
    ("context", "cause"),
    [
        (circular, "nested more than 16"),
        (ballooning, "more than 10,000 features"),
        (lambda: {"v": [0.0] * 10_001}, "more than 10,000 features"),
        (lambda: {"a.b": 1, "a": {"b": 2}}, "both named 'a.b'"),
        (lambda: {"blob": b"x"}, "'blob' is a bytes"),
    ],
)
def test_past_a_limit_the_cause_is_named(context, cause):
    with pytest.raises(rl.InputError, match=cause):
        read_context(context())


@pytest.mark.parametrize("source", [{"a": [1, 2]}, "text", 3, np.zeros(3), np.zeros((1, 1, 1))])
def test_what_is_not_a_batch_is_refused(source):
    with pytest.raises(rl.InputError, match=r"2-D array|two dimensions"):
        read_contexts(source)


def test_a_named_row_is_read_as_its_table_is():
    frame = pd.DataFrame({"country": ["DE"], "basket": [41.5]})
    expected = {"country": token("DE"), "basket": 41.5}
    for row in (next(frame.itertuples(index=False)), frame.to_records(index=False)[0]):
        assert by_name(read_context(row)) == expected
        assert read_context(row).records[0].country == "DE"
    place = namedtuple("Place", "city")("Oslo")
    assert by_name(read_context({"at": place})) == {"at.city": token("Oslo")}


def by_name(contexts):
    pairs = zip(contexts.layout.columns, contexts.cells[0].tolist(), strict=True)
    return {column.name: cell for column, cell in pairs if cell == cell}


def test_numpy_times_count_in_seconds_every_time():
    moment, span = np.datetime64(10**18, "ns"), np.timedelta64(10**9, "ns")
    for _ in range(3):
        assert by_name(read_context({"when": moment, "span": span})) == {"when": 1e9, "span": 1}
    assert by_name(read_context({"visits": np.array([moment])})) == {"visits[0]": 1e9}


def test_binned_pandas_columns_are_categories():
    frame = pd.DataFrame({"age": pd.cut([30], [18, 65]), "month": [pd.Period("2024-03")]})
    assert by_name(read_contexts(frame)) == {"age": token("(18, 65]"), "month": token("2024-03")}


@pytest.mark.parametrize("base", [None, str])
def test_a_list_of_enums_is_the_tags_of_their_values(base):
    topic = enum.Enum("Topic", {"SPORT": "sport"}, type=base)
    assert by_name(read_context({"likes": [topic.SPORT]})) == {"likes[sport]": 1}


def test_what_a_mask_hides_is_never_read():
    hidden = np.ma.array([[1.0, -999.0]], mask=[[False, True]])
    assert by_name(read_contexts(hidden)) == {"x0": 1}
    learner = rl.LinUCB(["a", "b"])
    with pytest.raises(rl.InputError, match="Row 1"):
        learner.learn_many(learner.decide_many([{}, {}]), hidden[0])


def test_a_duration_counts_in_seconds_under_a_key_that_has_held_a_float():
    for span in (5.0, np.timedelta64(5 * 10**9, "ns"), 5.0, np.timedelta64(5 * 10**9, "ns")):
        assert by_name(read_context({"span": span})) == {"span": 5}


def test_every_spelling_of_a_time_is_the_same_time():
    moment = dt.datetime(2024, 3, 9, 18, 30, 0, 250_000)
    zoned = moment.replace(tzinfo=dt.UTC).astimezone(dt.timezone(dt.timedelta(hours=5.5)))
    read_context({"at": "a label"})
    spellings = (moment, zoned, moment.isoformat(), zoned.isoformat(), f"{moment}Z")
    found = [read_context({"at": spelling}) for spelling in spellings]
    found += [read_contexts(pl.DataFrame({"at": [each]})) for each in (moment, str(zoned))]
    found.append(
        read_contexts(pl.DataFrame({"at": [moment]}).cast(pl.Datetime("ns", "Asia/Tokyo")))
    )
    for each in found:
        assert (by_name(each), each.layout.times) == ({"at": 1710009000.25}, {"at"})
    assert by_name(read_context({"at": "2024-13-45"})) == {"at": token("2024-13-45")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("free shipping", None),
        ("東京都", None),
        ("Reset my PASSWORD, my password!", ["reset", "my", "password"]),
        ("मेरा पासवर्ड बदलें", ["मेरा", "पासवर्ड", "बदलें"]),
        ("密码忘记了", ["密", "密码", "码", "码忘", "忘", "忘记", "记", "记了", "了"]),
    ],
)
def test_free_text_has_words_and_a_label_has_none(text, expected):
    read_context({"query": "label"})
    for found in (read_context({"query": text}), read_contexts(pl.DataFrame({"query": [text]}))):
        assert [list(map(bytes.decode, words(each))) for each in found.texts.values()] == (
            [expected] if expected else []
        )


@pytest.mark.parametrize("table", [list, pl.DataFrame])
def test_a_batch_may_hold_any_number_of_tags(table):
    rows = [{"age": row, "seen": [f"p{3 * row + n}" for n in range(4)]} for row in range(4000)]
    batch = read_contexts(table(rows))
    assert len(batch.layout.columns) == 12_002
    for each in (batch, pickle.loads(pickle.dumps(batch))):
        picked = each.take(np.array([7, 0, -1])).columns([("seen[p3]", False), ("age", False)])
        np.testing.assert_equal(picked, [[np.nan, 7], [1, 0], [np.nan, 3999]])
    assert batch.one(5).records[0] == rows[5]


@given(st.text(st.characters(codec="ascii")))
def test_ascii_text_has_the_words_that_it_has_beside_other_text(text):
    assert [*words(text), "é".encode()] == words(f"{text} É")
