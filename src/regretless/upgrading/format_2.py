"""From model file 2, in which the objective was not one record."""

from typing import Any

from regretless.core.contexts import Column, Layout
from regretless.core.model_file import State
from regretless.core.objective import Objective
from regretless.core.pacing import Pacer
from regretless.learners.registry import LEARNERS
from regretless.upgrading.bandit import models_from_format_2
from regretless.upgrading.campaigns import with_experiment


def from_format_2(saved: State) -> State:
    campaign = saved["notes"]["campaign"]
    settings: State = campaign["settings"] if campaign else {"margin": 1.0, "minimize": False}
    costs = dict(saved["state"]["costs"]) if saved["kind"] == "bandit" else {}
    objective = Objective(costs=costs, margin=settings["margin"], minimize=settings["minimize"])
    saved["objective"], saved["notes"]["served"] = objective.state(), {}
    with_experiment(saved["notes"], saved["kind"] in LEARNERS)
    if features := saved["offer"]["features"]:
        features["parts"] = "null"  # it held only their hashes
    state = saved["state"]
    if saved["kind"] == "bandit":  # it was taught the reward with its sign and margin
        models = models_from_format_2(state["model"], objective.sign * objective.margin)
        saved["state"] = {"model": models, "pacer": Pacer().state()}
    elif "window" in state:
        saved["state"] = {"positions": state.pop("positions"), "model": _linear_model(state)}
    elif "first_offer" in state:
        state["first_offer"] = {"ids": state["first_offer"], "features": None}
        state.update(zip(("counts", "sums", "bounds"), state.pop("arms", ()), strict=False))
    return saved


def _linear_model(model: State) -> State:
    """It knew columns by their names, and not by their hashes."""
    window = model["window"]
    window["columns"] = [_hashed(column) for column in window["columns"]]
    features = model["encoding"]["features"] if "encoding" in model else []
    for entry in (*features, *window["frequent"]["sightings"]):
        entry[0] = _hashed(entry[0])
    model.update(zip(("count", "filled", "fitted", "due"), model.pop("counts", ()), strict=False))
    return model


def _hashed(column: list[Any]) -> Column:
    return Layout((Column(*column),)).hashed.columns[0]
