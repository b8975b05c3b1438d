"""Generated files, read here and by Vowpal Wabbit's own parser."""

import random
from collections import Counter

import pytest
import vowpalwabbit
from made_events import as_dsjson, events
from made_logs import offered


def random_features(rng):
    def feature():
        return rng.choice("abcde") + rng.choice(
            ["", "", ":2", ":-0.25", ":1e2", "=x", "=y", "=x:3"]
        )

    spaces = [rng.choice(["", "u", "v", "w:0.5", "u:2"]) for _ in range(rng.randint(1, 3))]
    gap = rng.choice([" ", "  ", "\t"])
    return " ".join(f"|{space} {gap.join(feature() for _ in range(4))}" for space in spaces)


def random_label(rng, action):
    return f"{action}:{rng.choice([0, -1, 2.5, '1e-2'])}:{rng.choice([1, 0.5, '.125'])}"


def our_weights(workspace, record, space=""):
    weights = Counter()
    for name, value in record.items():
        if isinstance(value, dict):
            weights.update(our_weights(workspace, value, name))
            continue
        name, value = (f"{name}={value}", 1) if isinstance(value, str) else (name, value)
        weights[workspace.hash_feature(name, workspace.hash_space(space))] += value
    return {key: value for key, value in weights.items() if value}


def their_weights(example):
    weights = Counter()
    for key, value in example.iter_features():
        weights[key] += value
    return {key: value for key, value in weights.items() if value}


def their_outcome(examples):
    [found] = [
        (at, cost.action, -cost.cost, cost.probability)
        for at, example in enumerate(examples)
        for cost in example.get_label(vowpalwabbit.LabelType.CONTEXTUAL_BANDIT).costs
        if cost.probability > 0
    ]
    return found


def test_single_lines(read):
    rng, workspace = random.Random(0), vowpalwabbit.Workspace("--cb 4 --quiet --noconstant")
    lines = [
        rng.choice(["", "4 ", "4:7 "])
        + random_label(rng, rng.randint(1, 3))
        + rng.choice([" ", " 'tag ", " tag"])
        + random_features(rng)
        for _ in range(300)
    ]
    _, rows = read("\n".join(lines))
    assert len(rows) == len(lines)
    for row, line in enumerate(lines):
        example = workspace.parse(line)
        ours = (int(rows.names[rows.actions[row]]), rows.rewards[row], rows.probabilities[row])
        assert ours == pytest.approx(their_outcome([example])[1:])
        assert our_weights(workspace, rows.records[row]) == pytest.approx(their_weights(example))
        workspace.finish_example(example)


def test_multiple_lines(read):
    rng, workspace = random.Random(0), vowpalwabbit.Workspace("--cb_adf --quiet --noconstant")
    groups = []
    for _ in range(150):
        lines = [f"'{at} {random_features(rng)}" for at in range(rng.randint(1, 5))]
        taken = rng.randrange(len(lines))
        lines[taken] = f"{random_label(rng, rng.randint(0, 3))} {lines[taken]}"
        groups.append([f"shared {random_features(rng)}", *lines])
    _, rows = read("\n\n".join(map("\n".join, groups)))
    assert len(rows) == len(groups)
    for row, lines in enumerate(groups):
        examples, offer = workspace.parse(lines), offered(rows)[row].offer
        at, _, *outcome = their_outcome(examples)
        assert rows.names[rows.actions[row]] == examples[at].get_tag()
        assert [rows.rewards[row], rows.probabilities[row]] == pytest.approx(outcome)
        ours = [rows.records[row], *(offer.features.records[n] for n in range(len(offer)))]
        for record, example in zip(ours, examples, strict=True):
            assert our_weights(workspace, record) == pytest.approx(their_weights(example))
        workspace.finish_example(examples)


def test_dsjson(read):
    workspace = vowpalwabbit.Workspace("--cb_adf --dsjson --chain_hash --quiet")
    lines = [as_dsjson(event) for event in events(150)]
    _, rows = read("".join(lines), "dsjson")
    for row, line in enumerate(lines):
        examples = workspace.parse(line.strip())
        at, _, *outcome = their_outcome(examples)
        assert rows.names[rows.actions[row]] == examples[at].get_tag()
        assert [rows.rewards[row], rows.probabilities[row]] == pytest.approx(outcome)
        assert {*offered(rows)[row].offer.ids} == {each.get_tag() for each in examples} - {""}
        workspace.finish_example(examples)
