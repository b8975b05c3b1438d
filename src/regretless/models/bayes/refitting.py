"""A refit: the outcomes' shapes, the features, the members, and then each regression in turn."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from regretless.core.arrays import Floats, Ints
from regretless.features.basis import sample_rows
from regretless.features.bending import bending
from regretless.models.bayes.changes import ALL, ChangePoint
from regretless.models.bayes.design import FeatureMap, Predictors, fitted_map
from regretless.models.bayes.hurdle import centre_and_spread
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.membership import Membership
from regretless.models.bayes.outcome import Outcome, Sample
from regretless.models.bayes.regression import Links, Regression
from regretless.models.bayes.rounds import TIME, PastRounds
from regretless.models.bayes.schedule import Schedule

_LATEST = 256  # rounds
_OUTWEIGHED = 4  # how many times as many rounds must be held as were folded, to start afresh


class Refittable(Protocol):
    """The parts of the model that a refit reads and changes."""

    settings: Hyperparameters
    features: FeatureMap
    membership: Membership
    schedule: Schedule
    outcomes: list[Outcome]

    @property
    def rounds(self) -> PastRounds: ...
    @property
    def regressions(self) -> list[Regression]: ...
    @property
    def taken_in(self) -> int: ...
    @property
    def ripe(self) -> Floats: ...
    def make_room(self) -> None: ...


def refit(model: Refittable, fold: bool = False) -> None:
    """Fit the rounds that are not yet folded, and fold them if asked to."""
    rounds, is_frozen = model.rounds, _thaw(model)
    for outcome in model.outcomes:
        outcome.reshape(model.ripe)
    model.make_room()
    since = min((regression.since.min() for regression in model.regressions), default=math.inf)
    rows = np.flatnonzero(model.ripe[:, TIME] >= since)
    if not len(rows):
        return
    design = model.features.design(rounds, rows, model.membership)
    read = [outcome.samples(design.table) for outcome in model.outcomes]
    samples = list(_counting([sample for own, _ in read for sample in own], design.table))
    starts = [
        s.regression.links(design.where(s.rows)) if s.regression.is_fitted else None
        for s in samples
    ]

    bent = _bent(model, design, samples[0], starts[0]) if samples else np.empty(0, np.int64)
    is_due = model.schedule.urgent or len(bent) > len(model.features.context.scales.bent)
    if is_frozen and (is_due or fold or rounds.count >= _next_map(model)):
        model.features = model.features.extended(rounds, bent, model.settings)
    elif not is_frozen and (is_due or not all(starts) or rounds.count >= _next_map(model)):
        model.features, model.schedule.mapped = _new_features(model, design, bent), rounds.count
    shape = model.features.context.width, model.features.action is not None
    if (sources := model.membership.revise(design.slots, *shape, is_frozen)) is not None:
        for regression in model.regressions:
            regression.rearrange(sources)
    design = model.features.design(rounds, rows, model.membership, design)

    for (regression, own, targets, _), start in zip(samples, starts, strict=True):
        if not regression.folded_rounds:
            regression.products.restart()
        regression.refit(design.where(own), targets, start, fold)
    if fold:
        for regression in model.regressions:
            regression.since[:] = model.taken_in
        for outcome in model.outcomes:
            amounts = design.table[:, outcome.column]
            outcome.hurdle.fold(amounts[~np.isnan(amounts)])
    surprises = sum(count for _, count in read)
    model.schedule.plan(model.taken_in, design.unread / len(rows), surprises / len(rows))


def _thaw(model: Refittable) -> bool:
    """Whether folded rounds still fix the features. A few are not worth that, and are dropped."""
    spans = [r.since[ALL] - r.changes.start for r in model.regressions if r.folded_rounds]
    folded = max(spans, default=0.0)
    if 0 < _OUTWEIGHED * folded < model.rounds.count:
        for regression in model.regressions:
            regression.forget(ChangePoint(ALL, regression.changes.start), 0)
        model.schedule.mapped = folded = 0.0
    return folded > 0


def _counting(samples: list[Sample], table: Floats) -> Iterator[Sample]:
    """Of the rounds that count. A regression with none keeps what it had folded."""
    for regression, rows, targets, sign in samples:
        counts = regression.counts(table)
        if (rows & counts).any():
            yield Sample(regression, rows & counts, targets[counts[rows]], sign)


def _next_map(model: Refittable) -> float:
    return model.settings.remapping * model.schedule.mapped


def _bent(model: Refittable, design: Predictors, main: Sample, links: Links | None) -> Ints:
    """The numbers that are to have a spline: at most one more than before."""
    basis = model.features.context
    if links is None or len(basis.scales.bent) >= model.settings.most_splines:
        return basis.scales.bent
    design = design.where(main.rows)
    residuals = main.regression.residuals(design, links, main.targets)
    keys = bending(basis, design.context.features, design.members, *residuals)
    return np.append(basis.scales.bent, keys[:1])


def _new_features(model: Refittable, design: Predictors, bent: Ints) -> FeatureMap:
    """They are chosen for the first outcome that has varied."""
    rows, outcome = sample_rows(model.rounds.count), next(o for o in model.outcomes if o.sides)
    table = model.rounds.table[rows]
    sizes = np.nan_to_num(outcome.hurdle.sizes(table, outcome.column)[0])
    centre, spread = centre_and_spread(sizes)
    main, latest = model.regressions[0], design.context.features[-_LATEST:]
    relevance = main.dense.relevance(model.features.context, latest, main.noise)
    targets = (sizes - centre) / (spread or 1)
    return fitted_map(model.rounds, rows, bent, targets, relevance, model.settings)


_lock, _limits = threading.Lock(), list[Any]()


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads gain little on matrices this small, stall on a busy machine and reorder sums.

    The limit is the whole process's, so only the last of several refits to end lifts it.
    """
    with _lock:
        _limits.append(_limits[0] if _limits else _thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()
