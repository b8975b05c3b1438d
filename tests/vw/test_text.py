import gzip

import numpy as np
import pytest
from made_events import as_adf, as_cb, as_dsjson, events, write
from made_logs import offered

import regretless as rl
from regretless.core.frames import read_contexts


def taken(rows):
    return [rows.names[code] for code in rows.actions]


def test_single_lines(read):
    log, rows = read("1:2:0.5 |a x\n| y\n\n02:-1.5:0.25 'tag|a x\n3 1 | z\n")
    assert taken(rows) == ["1", "2"]
    assert (rows.rewards.tolist(), rows.probabilities.tolist()) == ([-2, 1.5], [0.5, 0.25])
    assert rows.offers is None
    assert log.notes == ("Left out of 4 events: 2 with no label.",)


def test_listed_actions_are_the_offer(read):
    _, rows = read("1:9 3:2:0.5 | a\n2:1:0.5 4 | a\n4:0:0.25 | a\n")
    assert (taken(rows), rows.rewards.tolist()) == (["3", "2", "4"], [-2, -1, 0])
    assert ["".join(each.offer.ids) for each in offered(rows)] == ["13", "24", "1234"]


@pytest.mark.parametrize(
    ("features", "context"),
    [
        ("| a b:2.5 c:-1e2", {"a": 1, "b": 2.5, "c": -100}),
        ("|u a |v a:3 |u b", {"u": {"a": 1, "b": 1}, "v": {"a": 3}}),
        ("|u:0.5 a b:4 c=d", {"u": {"a": 0.5, "b": 2, "c=d": 0.5}}),
        ("| a a\ta:0.5", {"a": 2.5}),
        ("| city=Köln day:mon", {"city": "Köln", "day": "mon"}),
        ("| t=a t=b t=c:2", {"t": "a", "t=b": 1, "t=c": 2}),
        ("| t=c t=b t=a", {"t": "a", "t=b": 1, "t=c": 1}),
        ("| :3 :4", {"[0]": 3, "[1]": 4}),
        ("| u |u a", {"u": {"a": 1}, "u#2": 1}),
        ("|", {}),
    ],
)
def test_features(read, features, context):
    assert read(f"1:0:1 {features}\n")[1].records[0] == context


def test_the_labelled_line_is_the_action_whatever_its_number(read):
    _, rows = read("shared |u a\n| p:2\n0:-1:0.2 | p:3\n| p:4\n\n\n7:1:0.5 | p:5\n| p:6")
    assert (taken(rows), rows.rewards.tolist()) == (["1", "0"], [1, -1])
    assert list(rows.records) == [{"u": {"a": 1}}, {}]
    assert [each.offer.features.cells.ravel().tolist() for each in offered(rows)] == [
        [2, 3, 4],
        [5, 6],
    ]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("1:0:0.5 'tea | a\n'jam | b\n\n'jam | b\n2:0:0.5 tea| a\n\n", ["tea", "tea"]),
        ("0:0:0.5 | k=a p:2\n| k=b\n\n| k=b\n0:0:0.5 | k=a p:3\n", ["k=a", "k=a"]),
        ("0:0:0.5 | k=a\n| k=b\n\n| k=a\n0:0:0.5 | k=b\n", ["0", "1"]),
        ("0:0:0.5 | k=a p:1\n| k=b\n\n| k=b\n0:0:0.5 | k=a p:3\n", ["k=a", "k=a"]),
        ("0:0:0.5 |u a\n| b\n\n| b\n0:0:0.5 |v a\n", ["0", "1"]),
        ("0:0:0.5 'e1 | k=a\n'e1 | k=b\n", ["0"]),
    ],
)
def test_action_ids(read, text, ids):
    assert taken(read(text)[1]) == ids


def test_long_descriptions_tell_actions_apart(read):
    a, b = (f"| title={'x' * 300}{end}\n" for end in "ab")
    log, rows = read(f"0:0:0.5 {a}{b}\n{b}0:0:0.5 {a}\n0:0:0.5 {b}{a}")
    first, again, other = taken(rows)
    assert first == again != other
    assert max(map(len, log.actions)) < 60


def test_a_position_that_holds_different_actions_is_reported(read):
    for price, reported in ((2, False), (5, True)):
        log, _ = read(f"0:0:0.5 | p:2\n| p:3\n\n0:0:0.5 | p:{price}\n| p:3\n")
        assert ("may stand for different actions" in log.notes[0]) == reported


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1:0:1 | a\n1:x:0.5 | a", "line 2 has the label '1:x:0.5'"),
        ("1:0:1 | a\n\n1:1:33 | a", "line 3 .*percentage"),
        ("1:1:0 | a", "line 1 has the propensity 0"),
        ("1:1 | a", "line 1 has a cost but no probability"),
        ("1:nan:0.5 | a", "line 1 has the cost nan"),
        ("1:1:0.5 2:1:0.5 | a", "line 1 .*more than one action"),
        ("1:1:0.5 1 | a", "line 1 lists an action twice"),
        ("1:1:0.5| a", "line 1 has no space"),
        ("1:1:0.5 a b", r"line 1 has no \|"),
        ("1:1:0.5 | a:1e999", "line 1 gives the feature 'a'"),
        ("1:1:0.5 |u:x a", "line 1 has the namespace 'u:x'"),
        ("1:1:0.5 | u.a |u a", "line 1 .*both named 'u.a'"),
        ("shared | a\n0:1:0.5 | b\n0:1:0.5 | c", "line 3 .*second label"),
        ("shared | a\n0:1:0.5 | b\nshared | a", "line 3 is 'shared' within"),
        ("0:1:0.5 | a\n1:1:0.5 | b", "line 2 .*--cb counts actions from 1"),
        ("0:1:0.5 | a\n\n1:1:0.5 | b", "line 1 is a lone action"),
        ("shared | a\n\n", "line 1 .*no actions"),
        ("1:0:1 | a\n" * 1000 + "shared | a", "line 1001 .*began as --cb"),
        ("shared |\n" + "|\n" * 10_001, "line 10002 .*limit"),
        ("slates shared 1 | a", "line 1 is a slate event"),
        ("ccb shared | a", "line 1 .*CCB"),
        ("ca 1.5:0:0.1 | a", "line 1 is a continuous-action event"),
        ('{"c": {}}', "--format dsjson"),
        ("| a\n| b\n", "no event to use.*2 with no label"),
        ("", "no event to use"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(read, text, cause):
    with pytest.raises(rl.InputError, match=cause):
        read(text)


def test_options_for_tables_are_refused(read):
    for options in ({"action": "a"}, {"randomized": True}, {"propensity": "p"}):
        with pytest.raises(rl.InputError, match="Leave out"):
            read("1:0:1 | a", **options)
    with pytest.raises(rl.InputError, match="no columns"):
        rl.evaluate(read("1:0:1 | a")[0], column="a")


def test_context_and_unit_name_features(read):
    text = "".join(f"1:0:1 |u id={name} age:3 |v b\n" for name in "aba")
    _, rows = read(text, context=["u.age", "v"], unit="u.id")
    assert rows.records[0] == {"u": {"age": 3}, "v": {"b": 1}}
    assert rows.units[0] == rows.units[2] != rows.units[1]
    with pytest.raises(rl.InputError, match=r"line 4 .*no 'u\.id'"):
        read(text + "1:0:1 | a", unit="u.id")
    with pytest.raises(rl.InputError, match="No context in the log has 'w'"):
        read(text, context=["w"])


def test_stored_cells_are_those_of_the_records(read, monkeypatch):
    monkeypatch.setattr("regretless.logs.vw.part._EVENTS_PER_CHUNK", 3)
    features = ["a:2 b=x", "", "b:3", "a:4 b=y", "c", "a:nan c:5", "b=x"]
    log, rows = read("".join(f"1:0:1 | {each}\n" for each in features))
    for some in (rows, rows.take(slice(2, 5)), log.sample(4)):
        again = read_contexts(some.records).columns(some.contexts.layout.columns)
        assert np.array_equal(some.contexts.cells, again, equal_nan=True)
        assert [repr(some.contexts.records[at]) for at in range(len(some))] == [
            repr(each) for each in some.records
        ]


def test_of_very_many_features_the_commonest_are_read(read):
    rare = [" ".join(f"w{row}_{at}" for at in range(300)) for row in range(40)]
    text = "".join(f"1:0:1 | {words} common\n" for words in rare)
    log, rows = read(text)
    assert len(log.context) == 2000
    last = rows.contexts.one(39)
    assert [last.layout.columns[at].name for at in last.sparse().columns] == ["common"]
    assert "12,001 different features" in log.notes[0]
    assert read(text, context=["w39_0"])[1].records[-1] == {"w39_0": 1}


def test_so_are_those_of_actions(read):
    rare = [" ".join(f"w{row}_{at}" for at in range(300)) for row in range(8)]
    log, rows = read("".join(f"0:0:0.5 'a | {words} k=x\n'b | k:2\n\n" for words in rare))
    columns = {column for offer, _ in rows.by_offer() for column in offer.features.layout.columns}
    assert len(columns) == 2000  # the most that a learner takes
    last = offered(rows)[-1].offer.features
    assert [last.layout.columns[at] for at in last.sparse().columns] == [("k", True), ("k", False)]
    assert "actions have at least 2,402 different features" in log.notes[0]


def test_windows_gzip_and_small_chunks_change_nothing(tmp_path, monkeypatch):
    plain = write(tmp_path / "a.vw", as_adf, 50)
    expected = rl.read_log(plain, format="vw")
    saved = plain.read_text().replace("\n", "\r\n").encode("utf-8-sig")
    (tmp_path / "b.vw.gz").write_bytes(gzip.compress(saved))
    monkeypatch.setattr("regretless.logs.vw.part._EVENTS_PER_CHUNK", 7)
    log = rl.read_log(tmp_path / "b.vw.gz", format="vw")
    assert len(list(log.chunks())) == 8
    assert (log.fingerprint, log.context) == (expected.fingerprint, expected.context)


@pytest.mark.parametrize(("format", "form"), [("vw", as_cb), ("vw", as_adf), ("dsjson", as_dsjson)])
def test_joined_files_may_each_have_a_byte_order_mark(read, format, form):
    files = list(map(form, events(4)))
    marked, plain = (read(mark.join(["", *files, ""]), format)[0] for mark in ("\ufeff", ""))
    assert (marked.fingerprint, marked.actions) == (plain.fingerprint, plain.actions)


def test_a_stray_byte_is_named_by_its_line(tmp_path):
    (tmp_path / "log").write_bytes("1:0:1 | é\n".encode() * 2 + "1:0:1 | é\n".encode("latin-1"))
    with pytest.raises(rl.InputError, match="line 3 is not UTF-8"):
        rl.read_log(tmp_path / "log", format="vw")
