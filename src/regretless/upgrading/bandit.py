"""The default learner's model, from formats 1 and 2."""

import numpy as np

from regretless.core.action_index import ActionIndex
from regretless.core.arrays import Floats
from regretless.core.contexts import Column, sealed
from regretless.core.model_file import State
from regretless.core.rewards import PLAIN
from regretless.features.standard_scores import KNEE
from regretless.models.bayes import rounds as columns
from regretless.models.bayes.design import FeatureMap
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.likelihood import EVENT, NORMAL
from regretless.models.bayes.model import BayesModel
from regretless.models.bayes.outcome import Departure
from regretless.models.bayes.refitting import one_thread, refit
from regretless.models.bayes.regression import Regression
from regretless.models.bayes.rounds import KeyedRows

_REFITS = 4  # the prior and the features settle over a few


def bandit_from_format_1(saved: State) -> None:
    """It was refitted from a weighted sample of its rounds, which become the rounds held."""
    old = saved["state"]
    notes, memory, now = old["history"]["notes"], old["memory"], old["clock"]["now"]
    rows = np.flatnonzero(notes[:, 3] >= memory["start"])
    slots, rewards, weights, times = notes[rows, :4].T
    weights = weights * np.exp2((times - now) / (memory["half_life"] or np.inf))
    sides = [KeyedRows(), KeyedRows()]
    for side, (names, cells) in zip(sides, old["history"]["tables"], strict=True):
        side.append([sealed([Column(*name) for name in names], cells[rows], [None] * len(rows))])
    outcomes = np.column_stack([slots, rewards, times, 0 * times, weights])
    rounds = {"outcomes": outcomes, "sides": [side.state() for side in sides]}
    model = {"known": old["known"], "rounds": rounds, "kept": None, "clock": [now, 0, 1]}
    saved["state"] = {"costs": [], "model": model}


def models_from_format_2(old: State, factor: float) -> State:
    """It had one outcome, which it was taught times this `factor`."""
    model = BayesModel(Hyperparameters())
    model.action_index, outcome = ActionIndex(old["known"]), model.new_outcome()
    model.now, model.waiting, model.block = old["clock"]
    model.decisions = outcome.rounds = model.taken_in
    slots, rewards, times, positions, weights = old["rounds"]["outcomes"].T
    table = np.ones((len(slots), model.rounds.width))
    table[:, [columns.START, columns.END]] = 0, np.inf
    given = columns.SLOT, columns.TIME, columns.STAMP, columns.POSITION, columns.WEIGHT
    table[:, [*given, outcome.column]] = np.column_stack(
        [slots, times, times, positions, weights, rewards / factor + 0.0]
    )
    contexts, actions = (
        side | {"vocabulary": {"senders": np.empty(0, np.uint64)} | side["vocabulary"]}
        for side in old["rounds"]["sides"]
    )
    model.rounds.restore(
        model.rounds.state() | {"table": table, "contexts": contexts, "actions": actions}
    )
    model.make_room()

    posterior = old["fresh"] if old.get("fresh") and sum(old["contest"][:2]) > 0 else old["kept"]
    if posterior and _has_exact_hurdle(posterior["scale"], slots, rewards):
        _take_posterior(model, posterior, factor)
    else:
        ripe = model.ripe
        outcome.plays += np.bincount(
            ripe[:, columns.SLOT].astype(int), ripe[:, columns.WEIGHT], len(outcome.plays)
        )
        has_varied = len(ripe) > 0 and outcome.has_varied(ripe, len(ripe))
        with one_thread():
            for _ in range(_REFITS * has_varied):
                refit(model)
    return {"model": model.state(), "names": [PLAIN]}


def _has_exact_hurdle(scale: State, slots: Floats, rewards: Floats) -> bool:
    """An outage could make it take all ordinary rewards for one usual value."""
    if scale["hurdle"] is None:
        return True
    direction, height = scale["hurdle"]
    misses = np.abs(rewards - scale["usual"][slots.astype(int)])[
        direction * (rewards - height) <= 0
    ]
    return not len(misses) or bool(np.quantile(misses, 0.95) <= 1e-3 * abs(scale["standard"][0]))


def _take_posterior(model: BayesModel, old: State, factor: float) -> None:
    (outcome,), scale, members = model.outcomes, old["scale"], old["membership"]
    for basis in filter(None, (old["features"]["context"], old["features"]["action"])):
        basis["scales"][1] = np.insert(basis["scales"][1], KNEE, 0, axis=1)
    model.features = FeatureMap.from_state(old["features"])
    model.membership.restore(members | {"is_catalogue": members["catalogue"]})
    unread, surprises, *usual = old["schedule"]["odd"]
    model.schedule.restore(
        old["schedule"] | {"unread": unread, "surprises": surprises, "usual": usual, "unused": 0.0}
    )
    direction = scale["hurdle"][0] if scale["hurdle"] else 0
    side, hurdle = Departure(model.settings, int(np.sign(direction * factor))), outcome.hurdle
    side.centre, side.spread = np.divide(scale["standard"], factor).tolist()
    side.bounds, outcome.sides, outcome.plays = [-8.0, 8.0], [side], old["plays"]
    hurdle.usual, hurdle.gap = scale["usual"] / factor + 0.0, abs(direction * side.centre)
    hurdle.limits = sorted(limit / factor for limit in scale["limits"])
    hurdle.extremes = scale["extremes"] / factor
    side.event, side.size = (
        old[name] and _regression(model, old, old[name]) for name in ("event", "size")
    )
    unit = side.centre if side.event else side.spread
    outcome.regressions[0].typical_sd = old["typical_sd"] / abs(factor * unit)


def _regression(model: BayesModel, posterior: State, old: State) -> Regression:
    new = Regression(model.settings, EVENT if old["logistic"] else NORMAL, old["strength"])
    new.enrol(len(model.action_index), model.taken_in)
    if folded := old["dense"]["folded"]:
        folded |= {"loadings": np.empty((0, *folded["crosses"].shape)), "shifts": np.empty(0)}
    for name in ("dense", "tokens", "action_tokens"):
        getattr(new, name).restore(old[name])
    new.products.restore(new.products.state() | _products(old["products"]))
    new.noise, new.folded_rounds, new.is_fitted = old["noise"], old["folded_rounds"], True
    new.changes.start, new.changes.played = posterior["since"][0], old["changes"]["played"]
    new.since = np.maximum(posterior["since"], max(new.changes.start, posterior["folded_until"]))
    if old["catalogue"]:
        offsets, count = old["actions"], len(old["actions"]["sums"])
        new.offsets.variance = offsets["variance"]
        new.offsets.sums[:count], new.offsets.folded[:count] = offsets["sums"], offsets["folded"]
    levels, positions = _offsets(old["levels"]), _offsets(old["positions"])
    new.levels.present = float(levels[min(len(old["epochs"]), len(levels) - 1)])
    new.levels.strata, new.levels.effects = (
        np.arange(1.0 - len(positions), 0),
        positions[:0:-1].copy(),
    )
    new.levels.forget_times()
    if new.folded_rounds:
        new.levels.fold()
    return new


def _products(old: State) -> State:
    """They were all independent, and an action had no constant term."""
    (rows, columns), (main, crossed, matched) = old["shape"], old["priors"]
    at = np.arange(rows * (columns > 0)) * columns
    return old | {
        "shape": [rows, columns + (columns > 0)],
        "priors": [main, main, crossed, matched],
        "means": np.insert(old["means"], at, 0),
        "precisions": np.insert(old["precisions"], at, 1e12),
        "folded": np.insert(old["folded"], at, 0, axis=1),
    }


def _offsets(old: State) -> Floats:
    """They were counted from the first."""
    precisions, shifts = old["sums"].T
    return np.append(0, (shifts / (1 / old["variance"] + precisions))[1:])
