"""Work out an explanation from the default learner's model and the rounds that it holds."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from regretless.core.actions import Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.objective import Objective
from regretless.features.entries import FIELD, Entries, source_of
from regretless.learners.explanation import FIRM, OPEN, ActionEstimate, Explanation
from regretless.learners.present_rule import present_rule
from regretless.models.bayes.changes import ALL
from regretless.models.bayes.model import BayesModel
from regretless.models.bayes.posterior import Posterior
from regretless.models.bayes.rounds import POSITION, REWARD, SLOT, TIME
from regretless.models.outcomes import OutcomeModels

_PULL = 0.3  # a standard deviation, as a share of the gap between an action's best contexts and all
_OVERSIGHT = 0.5  # standard deviations that the model may be off where an action does not lead
_LEAST_SHARE = 0.01
_PREDICTIONS = 2**16  # for each of the two tables, which keeps it quick


class _Sample(NamedTuple):
    """Some of the rounds that count, shuffled, and what is predicted for them now."""

    outcomes: Floats
    contexts: Entries
    mean: Floats
    sd: Floats


class _Findings(NamedTuple):
    """Of one outcome, in the unit in which it is learned."""

    table: Floats  # each action's mean, and the ends of its interval
    plays: Floats
    chance: float
    columns: dict[str, float]
    contexts: Entries | None


def explain(models: OutcomeModels, offer: Offer, objective: Objective, rule: bool) -> Explanation:
    """Each action's mean is that of the outcomes' worth, before any cost."""
    found = [_findings(model, offer) for model, _ in models.active]
    factors = np.array([factor for _, factor in models.active])
    gross = objective.gross_terms(offer.ids).gains[:, 0] / factors[:, None]
    parts = np.array([each.table for each in found]) * gross[:, :, None]
    for own, (model, _), worth in zip(parts, models.active, gross, strict=True):
        if model.leader is None and any(other.model.leader for other in models.active):
            own[:] = (model.unvaried(offer)[0] * worth)[:, None]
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
    lead = max(counting, key=lambda at: (found[at].contexts is not None, found[at].chance))
    (model, _), (_, _, chance, columns, contexts) = models.active[lead], found[lead]
    words: tuple[list[str], float] = [], math.nan
    if rule and contexts is not None:
        payoffs = models.payoffs(contexts, offer, objective.terms(offer.ids), upside=False).mean
        vocabulary = model.rounds.contexts.vocabulary
        words = present_rule(contexts, vocabulary, payoffs, offer, chance > 1 - OPEN)
    return Explanation(max(m.now for m, _ in models.active), chance, columns, actions, *words)


def _findings(model: BayesModel, offer: Offer) -> _Findings:
    posterior, outcomes = model.leader, model.rounds.outcomes
    slots, plays = model.action_index.slots(offer), np.zeros(len(model.action_index))
    plays += model.constants.plays if posterior is None else posterior.plays
    np.add.at(plays, outcomes[len(outcomes) - model.waiting :, SLOT].astype(np.int64), 1)
    table, probability, columns, contexts = np.full((len(offer), 3), np.nan), 0.0, {}, None
    if posterior is not None:
        probability = float(expit(posterior.context_odds(model.rounds)))
        rows = np.flatnonzero(outcomes[:, TIME] >= posterior.since[ALL])
        rows = np.random.default_rng(0).permutation(rows)[: max(_PREDICTIONS // len(offer), 64)]
        if len(rows):
            contexts = model.rounds.contexts.entries(rows)
            sample = _Sample(outcomes[rows], contexts, *model.average(contexts, offer))
            table = _estimates(posterior, sample, slots, probability)
            if probability > FIRM:
                rivals = [offer.ids[at] for at in np.argsort(-table[:, 0])[:: len(offer) // 32 + 1]]
                columns = _shares(model, contexts, offer.only(rivals))
    return _Findings(table, plays[slots], probability, columns, contexts)


def _estimates(posterior: Posterior, sample: _Sample, slots: Ints, probability: float) -> Floats:
    """Each action's mean reward over the contexts, and the ends of its interval."""
    rewards = np.clip(sample.outcomes[:, REWARD], *posterior.scale.limits)
    unit = float(np.ptp(rewards) or np.ptp(sample.mean) or sample.sd.max() or 1)
    origin = sample.mean[0, 0]
    means, sd = (sample.mean - origin) / unit, sample.sd.mean(axis=0) / unit
    values = means.mean(axis=0)
    # Where an action is seldom played, the prior pulls it towards what it earns where it leads.
    leads = means == means.max(axis=1, keepdims=True)
    pull = _PULL * (leads * (means - values)).sum(axis=0) / np.maximum(leads.sum(axis=0), 1)
    variances = (sd * _uncancelled(posterior, sample, slots)) ** 2 + pull**2
    variances += means.var(axis=0) / len(means)

    # Rounds of an earlier epoch or a lower position were paid at another level.
    since = np.maximum(posterior.since[slots], posterior.regressions[0].epochs.max(initial=0))
    comparable = (sample.outcomes[:, [TIME]] >= since) & (sample.outcomes[:, [POSITION]] == 0)
    rows, played = np.nonzero((sample.outcomes[:, [SLOT]] == slots) & comparable)
    if len(rows):
        residuals = (rewards[rows] - origin) / unit - means[rows, played]
        corrections, extra = _corrections(leads, rows, played, residuals)
        if posterior.features.context.expand(sample.contexts)[2] > _LEAST_SHARE * len(means):
            corrections[:] = 0  # rare ids and words have fitted these very rounds
        values += corrections
        # If the context is idle, which action leads is luck, and so is the correction.
        variances += extra + (1 - probability) * corrections**2
    radii = 1.96 * np.sqrt(variances)
    table = origin + unit * np.column_stack([values, values - radii, values + radii])
    if posterior.size is not None:
        return table  # type: ignore[no-any-return]
    ends = posterior.scale.usual[slots, None] + np.sort([0, posterior.scale.centre])
    return np.clip(table, ends[:, :1], ends[:, 1:])  # type: ignore[no-any-return]


def _uncancelled(posterior: Posterior, sample: _Sample, slots: Ints) -> Floats:
    """The share of each action's standard deviation that is left in a mean over contexts."""
    main = posterior.regressions[0]
    if main.catalogue:
        return np.ones(len(slots))
    features = posterior.features.context.expand(sample.contexts)[0][:1024]
    members, own = np.unique(posterior.membership.members[slots], return_inverse=True)
    errors = features[:, : main.dense.weights.shape[1]] @ main.dense.roots[members]
    each = np.linalg.norm(errors, axis=2).mean(axis=1)
    return (np.linalg.norm(errors.mean(axis=1), axis=1) / each)[own]  # type: ignore[no-any-return]


def _corrections(
    leads: Floats, rows: Ints, played: Ints, residuals: Floats
) -> tuple[Floats, Floats]:
    """What to add to each action's mean, and the variance of that.

    An action that leads in some contexts is seldom played in the others, so the model expects too
    much of it there. The few rounds in which it was played there anyway say by how much.
    """
    leading, noise = leads.mean(axis=0), float(np.mean(residuals**2)) + 1e-9
    elsewhere = np.where(leading > _LEAST_SHARE, 1 - leading, 0.0)
    astray = ~leads[rows, played].astype(bool) * elsewhere[played]
    worth = astray.sum() ** 2 / (astray @ astray + 1e-9)  # in rounds
    variance = 1 / ((_OVERSIGHT * _OVERSIGHT * max(noise, 0.1)) ** -1 + worth / noise)
    error = variance * worth / noise * (astray @ residuals) / (astray.sum() + 1e-9)
    # An action that leads nowhere is pulled up towards the others, as its own rounds show.
    plays = np.bincount(played, minlength=len(leading)) + _OVERSIGHT**-2
    pulled = np.bincount(played, residuals, len(leading)) / plays
    return elsewhere * error, elsewhere**2 * variance + (leading <= _LEAST_SHARE) * pulled**2


def _shares(model: BayesModel, contexts: Entries, offer: Offer) -> dict[str, float]:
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
        means = model.average(shuffled, offer).mean
        return means - means.mean(axis=1, keepdims=True)  # type: ignore[no-any-return]

    usual, names = differences(rows), model.rounds.contexts.vocabulary.names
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
