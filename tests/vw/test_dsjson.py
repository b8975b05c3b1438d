import json
import random

import pytest
from made_events import ALWAYS_COCOA, LOGGER, ODDS, Made, as_dsjson, events
from made_logs import offered

import regretless as rl

EVENT = Made("sun", 30, ["water", "cocoa", "lemonade"], "lemonade", 1)


def test_a_and_p_are_in_ranked_order(read):
    _, rows = read(as_dsjson(EVENT), "dsjson")
    offer, probabilities = offered(rows)[0]
    assert dict(zip(offer.ids, probabilities, strict=True)) == ODDS
    assert (rows.names[rows.actions[0]], rows.rewards[0], rows.probabilities[0]) == (
        "lemonade",
        1,
        0.3,
    )
    assert offer.features.records[offer.position["water"]]["served"] == "plain"


def test_the_ranking_alone_says_what_was_taken(read):
    bare = as_dsjson(EVENT, _labelIndex=None, _label_Action=None, _label_probability=None)
    _, rows = read(bare + as_dsjson(EVENT, a=[3], p=[0.3]), "dsjson")
    assert [rows.names[code] for code in rows.actions] == ["lemonade"] * 2
    assert rows.probabilities.tolist() == [0.3, 0.3]
    assert offered(rows)[1].probabilities is None


def test_plain_namespaces_and_unnamed_actions(read):
    context = {
        "u": {"age": 3, "_secret": 1, "v": [0.5, 2]},
        "l": [{"a": 1}, {"b": "x"}],
        "_text": "to be to",
        "_multi": [{"k": {"x": number}} for number in (2, 3, 4)],
    }
    log, rows = read(as_dsjson(EVENT, c=context), "dsjson")
    assert list(rows.records) == [
        {"u": {"age": 3, "v": [0.5, 2]}, "l": {"a": 1, "b": "x"}, "_text": {"to": 2, "be": 1}}
    ]
    assert (log.actions, list(log.summary.chosen)) == (["1", "2", "3"], ["3"])


def test_an_id_listed_twice_is_numbered(read):
    twice = EVENT._replace(listed=["water", "lemonade", "water"])
    assert read(as_dsjson(twice, p=None), "dsjson")[0].actions == ["lemonade", "water", "water#2"]


def test_events_left_out_are_counted(read):
    lines = [
        as_dsjson(EVENT, _skipLearn=False),
        as_dsjson(EVENT, DeferredAction=True, o=[{"v": 1}, {"ActionTaken": True}]),
        as_dsjson(EVENT, DeferredAction=True, o=[{"DeferredAction": False}]),
        as_dsjson(EVENT, DeferredAction=True, o=[{"v": 1, "ActionTaken": False}]),
        as_dsjson(EVENT, _deferred=True),
        as_dsjson(EVENT, _skipLearn=True),
        as_dsjson(EVENT, _label_cost=None),
        '{"RewardValue": 1, "EventId": "x"}\n',
        '[{"Offset": 7}]\n',
    ]
    log, _ = read("".join(lines), "dsjson")
    assert len(log) == 3
    assert log.notes == (
        "Left out of 9 events: 2 deferred and never activated, 1 holding only a checkpoint, "
        "1 holding only a late reward, 1 marked _skipLearn, 1 with no label.",
    )


@pytest.mark.parametrize(
    "pdrop",
    [
        lambda event: 0.7,
        lambda event: 0.8 * (event.reward == 0),
        lambda event: 0.7 * (event.weather == "sun"),
        lambda event: 0.6 * (event.chosen == "cocoa"),
    ],
    ids=["evenly", "by reward", "by context", "by action"],
)
def test_a_thinned_log_gives_the_full_result(read, pdrop):
    rng = random.Random(1)
    kept = [
        as_dsjson(e, pdrop=pdrop(e), c={"_multi": [{"_tag": name} for name in e.listed]})
        for e in events(10_000)
        if rng.random() >= pdrop(e)
    ]
    log, rows = read("".join(kept), "dsjson", context=[])
    result = rl.evaluate(log, "cocoa")
    assert result.low < ALWAYS_COCOA < result.high
    assert result.lift.low < ALWAYS_COCOA - LOGGER < result.lift.high
    for estimate in result.estimators.values():
        assert estimate == pytest.approx(ALWAYS_COCOA, abs=0.04)
    assert result.logged == pytest.approx(LOGGER, abs=0.03)
    assert len(set(rows.draws)) == len(kept)  # an event's copies stay together
    assert "pdrop" in result.notes[0]


def test_copies_are_bounded(read):
    log, _ = read(as_dsjson(EVENT) * 9 + as_dsjson(EVENT, pdrop=1 - 1e-9), "dsjson")
    assert len(log) in (199, 200)
    assert "To bound the copies" in log.notes[0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (as_dsjson(EVENT)[:-9], "is not one JSON object"),
        (f"[{as_dsjson(EVENT).strip()}]", "is not a JSON object"),
        ('{"c":' * 100_000, "is nested too deeply"),
        (as_dsjson(EVENT, c=json.loads('{"x":' * 30 + "1" + "}" * 30)), "nested more than"),
        (as_dsjson(EVENT, c=None), "has no object 'c'"),
        (as_dsjson(EVENT, c={"x": float("inf")}), "Feature 'x' is inf"),
        (as_dsjson(EVENT, _outcomes=[]), "slate"),
        (as_dsjson(EVENT, _label_ca={}), "continuous-action"),
        (as_dsjson(EVENT, _label_cost="NaN"), "finite number"),
        (as_dsjson(EVENT, _labelIndex=3), "3 for '_labelIndex'"),
        (as_dsjson(EVENT, _label_probability=0), "propensity 0"),
        (as_dsjson(EVENT, p=[0.2, 0.5, 0.3]), "'a' and 'p' give that action 0.2"),
        (as_dsjson(EVENT, p=[0.3, 0.7]), "a probability for each"),
        (as_dsjson(EVENT, p=[0.3, 0.7, 0.7]), "sum to 1.7"),
        (as_dsjson(EVENT, a=[2, 0, 1]), "from 1 to 3"),
        (as_dsjson(EVENT, a=[1, 2], p=[0.5, 0.5]), "give no probability"),
        (as_dsjson(EVENT, pdrop=1), "pdrop 1"),
        (as_dsjson(EVENT, _skipLearn="yes"), "true or false"),
    ],
    ids=lambda value: value[:25],
)
def test_refusals(read, line, cause):
    with pytest.raises(rl.InputError, match=f"line 3 .*{cause}"):
        read(as_dsjson(EVENT) + "\n" + line, "dsjson")


def test_apprentice_mode_is_reported(read):
    online = as_dsjson(EVENT, _original_label_cost=-1.0)
    assert read(online, "dsjson")[0].notes == ()
    [note] = read(online + as_dsjson(EVENT, _original_label_cost=0) * 2, "dsjson")[0].notes
    assert note.startswith("2 events have an _original_label_cost")


def test_the_label_is_read_in_either_case(read):
    line = as_dsjson(EVENT, a=None, p=None, _labelIndex=None)
    for old, new in (("_cost", "_Cost"), ("_probability", "_Probability"), ("_Action", "_action")):
        line = line.replace(old, new)
    _, rows = read(line, "dsjson")
    assert (rows.names[rows.actions[0]], rows.rewards[0], rows.probabilities[0]) == (
        "lemonade",
        1,
        0.3,
    )
