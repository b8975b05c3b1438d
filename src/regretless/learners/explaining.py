"""Work out an explanation from the default learner's model and the rounds that it holds."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from regretless.core.actions import Offer
from regretless.core.arrays import Floats, Ints, Mask
from regretless.core.objective import Objective
from regretless.features.entries import FIELD, Entries, source_of
from regretless.learners.explanation import FIRM, OPEN, ActionEstimate, Explanation
from regretless.learners.present_rule import present_rule
from regretless.models.bayes.changes import ALL
from regretless.models.bayes.inbox import key_of
from regretless.models.bayes.model import BayesModel
from regretless.models.bayes.outcome import Outcome
from regretless.models.bayes.rounds import END, OFFER, SLOT, START, TIME
from regretless.models.outcomes import OutcomeModels

_PULL = 0.3  # a standard deviation, as a share of the gap between an action's best contexts and all
_OVERSIGHT = 0.5  # standard deviations that the model may be off where an action does not lead
_ENOUGH = 200  # rounds where it does not lead, which halve that
_LEAST_SHARE = 0.01
_SAME_LEVEL = 0.1
_MOST_VALUES = 50  # of a feature, for it to be called a part
_PREDICTIONS = 2**16  # for each of the two tables, which keeps it quick


class _Sample(NamedTuple):
    """Some of the rounds that count, shuffled, and what is predicted for them now."""

    table: Floats
    contexts: Entries
    mean: Floats
    sd: Floats


class _Findings(NamedTuple):
    """Of one outcome."""

    table: Floats  # each action's mean, and the ends of its interval
    plays: Floats
    chance: float
    columns: dict[str, float]
    sample: _Sample | None


def explain(
    models: OutcomeModels, offer: Offer, objective: Objective, rule: bool, as_offered: bool
) -> Explanation:
    """Each action's mean is that of the outcomes' worth, before any cost.

    If `as_offered`, the rule gives each context only what its round had on offer.
    """
    found = [_findings(models, at, offer) for at in range(len(models.active))]
    gross = objective.gross_terms(offer.ids).gains[:, 0]
    parts = np.array([each.table for each in found]) * gross[:, :, None]
    for at, outcome in enumerate(models.active):
        if not outcome.sides and any(other.sides for other in models.active):
            parts[at] = (models.unvaried(offer, at)[0] * gross[at])[:, None]
    parts[gross == 0] = 0
    values, ends = parts[:, :, 0], np.sort(parts[:, :, 1:])
    below, above = np.hypot.reduce(abs(ends - values[:, :, None]), axis=0).T
    means, plays = values.sum(axis=0), np.max([each.plays for each in found], axis=0)
    table = np.column_stack([means, means - below, means + above])
    table[plays == 0] = np.nan
    actions = {
        offer.ids[at]: ActionEstimate._make([*table[at].tolist(), round(plays[at])])
        for at in np.argsort(-objective.sign * table[:, 0], kind="stable").tolist()
    }
    counting = [at for at, gain in enumerate(objective.typical_gains) if gain] or [0]
    lead = max(counting, key=lambda at: (found[at].sample is not None, found[at].chance))
    (_, _, chance, columns, sample), model = found[lead], models.model
    words: tuple[list[str], float] = [], math.nan
    if rule and sample is not None:
        payoffs = models.payoffs(sample.contexts, offer, objective.terms(offer.ids), upside=False)
        if as_offered:
            payoffs.mean[~_offered(model, sample.table, offer)] = np.nan
        vocabulary = model.rounds.contexts.vocabulary
        words = present_rule(sample.contexts, vocabulary, payoffs.mean, offer, chance > 1 - OPEN)
    rounds = model.decisions + int(np.count_nonzero(_waiting(model)[:, START] == 0))
    return Explanation(rounds, chance, columns, actions, *words, _effects_of_parts(offer, means))


def _waiting(model: BayesModel) -> Floats:
    return model.rounds.table[model.rounds.count - model.waiting :]


def _offered(model: BayesModel, table: Floats, offer: Offer) -> Mask:
    """(rounds, actions). A round whose offer is unknown, or has none of them, could have any."""
    keys, which = np.unique(table[:, OFFER], return_inverse=True)
    offered = np.zeros((len(keys), len(offer) + 1), bool)
    for row, key in enumerate(keys.tolist()):
        offered[row, offer.position.indices(model.rounds.offers.get(key, ()))] = True
    offered[~offered[:, :-1].any(axis=1)] = True
    return offered[which, :-1]


def _effects_of_parts(offer: Offer, means: Floats) -> dict[str, dict[Any, float]]:
    """For each value of a feature that several actions share, their mean less that of all."""
    groups: dict[str, dict[Any, list[int]]] = defaultdict(lambda: defaultdict(list))
    for at in range(len(offer) if np.isfinite(means).all() else 0):
        for name, value in offer.parts(at).items():
            if isinstance(value, str | int | float):  # a vector, tags or an object is no part
                groups[name][value].append(at)
    return {
        name: {value: float(means[rows].mean() - means.mean()) for value, rows in own.items()}
        for name, own in groups.items()
        if 1 < len(own) <= min(len(offer) / 2, _MOST_VALUES)
    }


def _findings(models: OutcomeModels, at: int, offer: Offer) -> _Findings:
    model, outcome = models.model, models.active[at]
    slots, plays, waiting = model.action_index.slots(offer), outcome.plays.copy(), _waiting(model)
    counted = ~np.isnan(waiting[:, outcome.column]) & (waiting[:, START] == 0)
    np.add.at(plays, waiting[counted, SLOT].astype(np.int64), 1)
    table, probability, columns, sample = np.full((len(offer), 3), np.nan), 0.0, {}, None
    if regressions := outcome.regressions:
        vocabulary, held = model.rounds.contexts.vocabulary, model.rounds.table
        known = vocabulary.known[: vocabulary.size]
        probability = float(expit(max(each.context_odds(known) for each in regressions)))
        rows = np.flatnonzero(held[:, TIME] >= regressions[0].changes.start)
        rows = np.random.default_rng(0).permutation(rows)[: max(_PREDICTIONS // len(offer), 64)]
        if len(rows):
            contexts = model.rounds.contexts.entries(rows)
            sample = _Sample(held[rows], contexts, *models.predict(contexts, offer, at))
            table = _estimates(model, outcome, sample, offer, probability)
            if probability > FIRM:
                rivals = [offer.ids[at] for at in np.argsort(-table[:, 0])[:: len(offer) // 32 + 1]]
                columns = _shares(models, at, contexts, offer.only(rivals))
    return _Findings(table, plays[slots], probability, columns, sample)


def _comparable(outcome: Outcome, table: Floats, offer: Offer) -> Mask:
    """Rounds that are whole, and were paid at the level that this offer now has."""
    comparable = np.isinf(table[:, END]) & ~np.isnan(table[:, outcome.column])
    for regression in outcome.regressions:
        levels, since = regression.levels, regression.since[table[:, SLOT].astype(np.int64)]
        level = levels.present + levels.effect_of(np.array([key_of(offer)]))
        comparable &= np.abs(levels.at(table) - level) < _SAME_LEVEL * regression.noise**0.5
        comparable &= (table[:, TIME] >= since) | (since == regression.since[ALL])
    return comparable


def _estimates(
    model: BayesModel, outcome: Outcome, sample: _Sample, offer: Offer, probability: float
) -> Floats:
    """Each action's mean amount over the contexts, and the ends of its interval."""
    slots, comparable = model.action_index.slots(offer), _comparable(outcome, sample.table, offer)
    rewards = outcome.hurdle.capped(np.nan_to_num(sample.table[:, outcome.column]))
    unit = float(np.ptp(rewards) or np.ptp(sample.mean) or sample.sd.max() or 1)
    origin = sample.mean[0, 0]
    means, sd = (sample.mean - origin) / unit, sample.sd.mean(axis=0) / unit
    values = means.mean(axis=0)
    # Where an action is seldom played, the prior pulls it towards what it earns where it leads.
    leads = outcome.better * means == (outcome.better * means).max(axis=1, keepdims=True)
    pull = _PULL * (leads * (means - values)).sum(axis=0) / np.maximum(leads.sum(axis=0), 1)
    is_played = sample.table[:, [SLOT]] == slots
    sampled = len(means) / max(outcome.plays.sum(), len(means))
    oversights = 1 / (1 + (is_played & ~leads).sum(axis=0) / sampled / _ENOUGH)
    variances = pull**2 * oversights
    variances += (sd * _uncancelled(model, outcome, sample, slots)) ** 2
    variances += means.var(axis=0) / len(means)

    rows, played = np.nonzero(is_played & comparable[:, None])
    if len(rows):
        residuals = (rewards[rows] - origin) / unit - means[rows, played]
        spread = float(np.var(rewards / unit))
        corrections, extra = _corrections(leads, rows, played, residuals, spread, oversights)
        if model.features.context.expand(sample.contexts)[2] > _LEAST_SHARE * len(means):
            corrections[:] = 0  # rare ids and words have fitted these very rounds
        values += corrections
        # If the context is idle, which action leads is luck, and so is the correction.
        variances += extra + (1 - probability) * corrections**2
    radii = 1.96 * np.sqrt(variances)
    table = origin + unit * np.column_stack([values, values - radii, values + radii])
    (side, *others) = outcome.sides
    if others or side.size is not None or side.event is None or side.event.delays:
        return table  # type: ignore[no-any-return]
    ends = outcome.hurdle.usual[slots, None] + np.sort([0, side.centre])
    return np.clip(table, ends[:, :1], ends[:, 1:])  # type: ignore[no-any-return]


def _uncancelled(model: BayesModel, outcome: Outcome, sample: _Sample, slots: Ints) -> Floats:
    """The share of each action's standard deviation that is left in a mean over contexts."""
    main = outcome.regressions[0]
    if model.membership.is_catalogue or not main.is_fitted:
        return np.ones(len(slots))
    features = model.features.context.expand(sample.contexts)[0][:1024]
    members, own = np.unique(model.membership.members[slots], return_inverse=True)
    errors = features[:, : main.dense.weights.shape[1]] @ main.dense.roots[members]
    each = np.linalg.norm(errors, axis=2).mean(axis=1)
    return (np.linalg.norm(errors.mean(axis=1), axis=1) / each)[own]  # type: ignore[no-any-return]


def _corrections(
    leads: Floats, rows: Ints, played: Ints, residuals: Floats, spread: float, oversights: Floats
) -> tuple[Floats, Floats]:
    """What to add to each action's mean, and the variance of that.

    An action that leads in some contexts is seldom played in the others, so the model expects too
    much of it there. The few rounds in which it was played there anyway say by how much.
    `oversights` are the shares of such an error that all of those rounds have left in the model.
    """
    leading, noise = leads.mean(axis=0), float(np.mean(residuals**2)) + 1e-9
    elsewhere = np.where(leading > _LEAST_SHARE, 1 - leading, 0.0)
    astray = ~leads[rows, played].astype(bool) * elsewhere[played]
    worth = astray.sum() ** 2 / (astray @ astray + 1e-9)  # in rounds
    oversight = _OVERSIGHT * np.average(oversights[played], weights=astray + 1e-9)
    variance = 1 / (1 / (oversight**2 * max(noise, spread / 2)) + worth / noise)
    error = variance * worth / noise * (astray @ residuals) / (astray.sum() + 1e-9)
    # An action that leads nowhere is pulled up towards the others, as its own rounds show.
    plays = np.bincount(played, minlength=len(leading)) + (_OVERSIGHT * oversights) ** -2
    pulled = np.bincount(played, residuals, len(leading)) / plays
    return elsewhere * error, elsewhere**2 * variance + (leading <= _LEAST_SHARE) * pulled**2


def _shares(models: OutcomeModels, at: int, contexts: Entries, offer: Offer) -> dict[str, float]:
    """How much shuffling each field moves the differences between actions."""
    fields, counts = np.unique(source_of(contexts.items[:, FIELD]), return_counts=True)
    fields = fields[counts >= _LEAST_SHARE * (len(contexts.starts) - 1)]
    count = min(
        max(_PREDICTIONS // (len(offer) * len(fields) or 1), 32), 1024, len(contexts.starts) - 1
    )
    contexts = contexts.take(np.arange(count))
    rows, sources = contexts.rows(), source_of(contexts.items[:, FIELD])

    def differences(moved: Ints) -> Floats:
        order = np.argsort(moved, kind="stable")
        starts = np.searchsorted(moved[order], np.arange(count + 1))
        shuffled = Entries(starts, contexts.items[order], contexts.keys[order])
        means = models.predict(shuffled, offer, at).mean
        return means - means.mean(axis=1, keepdims=True)  # type: ignore[no-any-return]

    usual, names = differences(rows), models.model.rounds.contexts.vocabulary.names
    unit = np.abs(usual).max() or 1
    moves = {
        names[field]: float(
            (((differences((rows + (sources == field)) % count) - usual) / unit) ** 2).sum()
        )
        for field in fields.tolist()
    }
    total, least = math.fsum(moves.values()), min(_LEAST_SHARE, 1 / (len(fields) or 1))
    ranked = sorted(moves, key=moves.__getitem__, reverse=True)
    return {name: moves[name] / total for name in ranked if moves[name] > least * total}
