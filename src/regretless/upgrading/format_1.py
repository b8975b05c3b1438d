"""From model file 1 to model file 2."""

from collections.abc import Callable

import numpy as np

from regretless.core.contexts import Column, sealed
from regretless.core.model_file import State
from regretless.upgrading.bandit import bandit_from_format_1

# Format 1 did not say whether the user gave the seed. One drawn at random had 63 bits.
_LARGEST_GIVEN_SEED = 2**48


def from_format_1(saved: State) -> State:
    notes: State = {"columns": None, "fitted": None, "sketch": None, "campaign": None, "dated": {}}
    saved["notes"] = notes | {"text": [], "mixed": [], "learned": []} | saved.get("notes", {})
    if saved["seed"] > _LARGEST_GIVEN_SEED:
        saved["seed"] = None
    offer, features = saved["offer"], None
    if "cells" in offer:
        columns = [Column(*column) for column in offer["columns"]]
        features = sealed(columns, offer["cells"], [None] * len(offer["ids"])).state()
    saved["offer"] = {"ids": offer["ids"], "features": features}
    if upgrade := _FORMAT_1_KINDS.get(saved["kind"]):
        upgrade(saved)
    return saved


def _no_rankings_yet(saved: State) -> None:
    nothing = {"table": np.zeros((1, 1, 2)), "examination": np.ones(1)}
    saved["state"]["positions"] = nothing | {"rows": 0, "due": 0, "paid": 0, "size": 0.0}


def _linear(saved: State) -> None:
    _no_rankings_yet(saved)
    state, window = saved["state"], saved["state"]["window"]
    window["rows"] = np.insert(window["rows"], 2, 1.0, axis=1)  # each row's weight
    window["frequent"] = {"sightings": []}
    if "scalars" in state:  # a ridge, whose first three scalars were its exploration rule
        names = ("level", "residual", "count", "filled", "due", "patience", "earliest")
        scalars = dict(zip(names, state["scalars"][3:].tolist(), strict=True))
        state["scalars"] = scalars | {"origin": state["origin"], "reach": 0.0}
        state["furthest"] = []


def _cases(saved: State) -> None:
    saved["state"] = {"rationing": None, "cross_fitted": []}


def _boosted(saved: State) -> None:
    """It had trees alone."""
    _cases(saved)
    saved["options"]["features"] = [np.zeros((0, 2), np.int64), np.zeros((0, 2, 0))]
    saved["options"]["coefficients"] = np.zeros((0, len(saved["options"]["means"])))


# Each changes, in place, what its kind of policy saved.
_FORMAT_1_KINDS: dict[str, Callable[[State], None]] = {
    "bandit": bandit_from_format_1,
    "boosted": _boosted,
    "cases": _cases,
    "epsilon-greedy": _linear,
    "ignore-context": _no_rankings_yet,
    "per-context": _no_rankings_yet,
    "lints": _linear,
    "linucb": _linear,
    "squarecb": _linear,
}
