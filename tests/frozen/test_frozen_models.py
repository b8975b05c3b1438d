"""Model files from every released format version open, and hold what they had learned."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from made_logs import best_rule
from sklearn.linear_model import Ridge
from subjects import play

import regretless as rl
from regretless.core import model_file


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("models-*.zip")))
def test_frozen_models_open_and_go_on_learning(path):
    with zipfile.ZipFile(path) as archive:
        expected = json.loads(archive.read("expected.json"))
        files = {name: archive.read(f"{name}.rgl") for name in expected["chances"]}
    contexts = expected["contexts"]
    for name, content in files.items():
        model = rl.load(content, policies=[best_rule], regressor=Ridge())
        found = model.probabilities(contexts)
        if isinstance(model, rl.Bandit) and path.stem == "models-1":  # it is fitted afresh
            unit = 20 if name == "action-features" else 1  # of the ages that it was taught
            taught = [context | {"age": context["age"] // unit} for context in contexts]
            chosen = [model.actions[at] for at in model.probabilities(taught).argmax(axis=1)]
            assert chosen == list(map(best_rule, contexts))
        elif isinstance(model, rl.Bandit):  # a file holds its model, and not how it explores
            predicted = json.loads(path.with_suffix(".json").read_text())[name]
            np.testing.assert_allclose(model.predict(contexts), predicted, rtol=1e-4, err_msg=name)
            assert (found.argmax(axis=1) == np.argmax(expected["chances"][name], axis=1)).all()
        else:
            np.testing.assert_allclose(found, expected["chances"][name], atol=1e-3, err_msg=name)
        if isinstance(model, rl.Learner):
            named = bool(model.objective.worth)
            play(
                model, contexts * 30, lambda t, _, named=named: {"sale": t % 2} if named else t % 2
            )
            assert model.probabilities(contexts).sum() == pytest.approx(len(contexts))


def keys_of(state, path=""):
    if isinstance(state, dict):
        return {path}.union(*(keys_of(value, f"{path}/{key}") for key, value in state.items()))
    if isinstance(state, list):
        return {path}.union(*(keys_of(value, path) for value in state))
    return {path}


def test_what_is_saved_has_the_keys_of_its_frozen_format():
    """So a renamed attribute, or a new one, cannot change the format unnoticed."""
    frozen = Path(__file__).with_name(f"models-{model_file.FORMAT_VERSION}.zip")
    with zipfile.ZipFile(frozen) as archive:
        files = {name: archive.read(name) for name in archive.namelist() if name.endswith(".rgl")}
    assert len(files) > 15
    for name, content in files.items():
        again = rl.load(content, policies=[best_rule], regressor=Ridge()).to_bytes()
        before, after = (model_file.decode(each, name).state for each in (content, again))
        assert keys_of(after) == keys_of(before), name
