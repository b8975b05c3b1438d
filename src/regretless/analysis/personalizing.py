"""From a fitted model to the policies that are tested, and the one that is handed over."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regretless.analysis.actions import ActionValues
from regretless.analysis.candidates import (
    FLEXIBLE,
    RULE_ROWS,
    Candidates,
    cross_fitted_probabilities,
    probabilities_of,
    simplest,
)
from regretless.analysis.eligibility import within_offers
from regretless.analysis.limits import Limits
from regretless.analysis.request import AnalysisRequest
from regretless.analysis.training import Training
from regretless.core.arrays import Floats
from regretless.evaluation.remembered import remember_columns
from regretless.features.column_bins import binned
from regretless.logs.overlap import added, sketched_columns
from regretless.logs.rows import draws_for
from regretless.logs.usable import owners
from regretless.policies.scoring import Case, Cases, Rationing, ScoringPolicy

_WORTH_VARYING = 0.15  # standard errors of the difference between two actions
_CELLS = 4_000_000  # rows × actions, on which policies are fitted


class Policies(NamedTuple):
    # None if the log has no context. One that is not expected to gain enough is `single`.
    personalized: dict[str, ScoringPolicy]
    kind: str | None  # the simplest that does nearly as well as the model
    rule: Cases  # the best guess if that is a short rule, and else the best that is one
    rivals: dict[int, Cases]  # each plays one action first; the best action's comes first
    playable: list[int]  # the actions that a personalized policy may choose
    codes: np.ndarray  # of some rows, in random order

    @property
    def used(self) -> str | None:
        return self.kind if self.kind and self.personalized[self.kind].bins else None

    @property
    def single(self) -> Cases:
        return next(iter(self.rivals.values()))

    @property
    def best_guess(self) -> ScoringPolicy:
        return self.personalized[self.used] if self.used else self.single

    def shares(self, training: Training) -> Floats:
        """Of the rows, that the best guess gives each action."""
        policy, examples = self.best_guess, training.examples
        codes = binned(policy.bins, examples.contexts)
        return probabilities_of(policy, policy.bins, codes, examples.on_offer()).mean(axis=0)  # type: ignore[no-any-return]


def single_policy(
    request: AnalysisRequest, actions: ActionValues, first: int, limits: Limits | None = None
) -> Cases:
    """One policy for everyone: `first`, as far as the limits allow if they are given, and else
    the best of the rest."""
    names, scores = request.log.actions, np.zeros(len(request.caps))
    scores[list(actions.lifts)] = [lift.value for lift in actions.lifts.values()]
    caps = request.caps if limits else np.ones(len(names))
    order = sorted(dict.fromkeys([first, *actions.ranked]), key=lambda code: caps[code] == 0)
    order += [code for code in range(len(names)) if code not in actions.lifts]
    # The scores move as little as that order needs.
    steps = (step := 1e-6 * (float(np.ptp(scores)) or 1.0)) * np.arange(len(names))
    scores[order] = np.minimum.accumulate(scores[order] + steps) - steps
    policy = Cases(names, [], [Case((), scores)])
    policy.objective = request.objective
    if limits and len(limits.most) and (request.objective.limits or len(limits.offered) > 1):
        tried = np.where(limits.offered, scores, -np.inf)
        policy.rationing = limits.rationing(tried, limits.prices(tried, limits.means[:, None]))
    elif caps[order[0]] < 1:  # the caps fill in turn, so their prices need no search
        shares, logits = np.diff(np.cumsum(caps[order]).clip(max=1), prepend=0), 0 * scores
        logits[order] = np.log(shares, where=shares > 0, out=-1000 * (steps / step + 1))
        policy.rationing = Rationing(scores - step * logits, step)
    return policy


def fit_policies(request: AnalysisRequest, training: Training, actions: ActionValues) -> Policies:
    limits, model = Limits.of(request, training), training.estimator.predictor.model
    rivals = {code: single_policy(request, actions, code, limits) for code in actions.rivals}
    single = rivals[actions.best]
    if model is None:
        return Policies({}, None, single, rivals, actions.known, training.codes[:0])
    fitter, (*by_fold, whole) = _fitter(request, training, actions, limits), model.effects
    if limits.models:
        versions = [fitter.flexible(effects, fold) for fold, effects in enumerate(by_fold)]
        chances = cross_fitted_probabilities(versions, fitter.bins, training.codes, training.rows)
        fitter = replace(fitter, limits=limits.corrected(chances, request.objective, training))
    policies = fitter.fit(whole, -1)
    gains = fitter.gains(whole, policies, single)
    error = math.hypot(*(actions.values[code].standard_error for code in actions.ranked[:2]))
    kind, short = simplest(policies, gains, error)
    worth = {name for name in policies if gains[name] > _WORTH_VARYING * error}
    if FLEXIBLE in worth and policies[FLEXIBLE].bins:
        # No rule picks at random, so under a limit the best one stands however little it gains.
        worth |= {*policies} if single.rationing else {kind}
    policies = {name: p if name in worth and p.bins else single for name, p in policies.items()}
    tested = [name for name, policy in policies.items() if policy.bins]
    fewer = replace(fitter, codes=fitter.codes[:RULE_ROWS], offered=fitter.offered[:RULE_ROWS])
    if tested and not training.held_out_from:
        fitted = [fewer.fit(effects, fold) for fold, effects in enumerate(by_fold)]
        for name in tested:
            policies[name].cross_fitted = [each[name] for each in fitted]
    for name in tested:
        _annotate(policies[name], request, training)
    rule = policies[short] if kind in tested else single
    assert isinstance(rule, Cases)
    return Policies(policies, kind, rule, rivals, fitter.known, fewer.codes)


def _fitter(
    request: AnalysisRequest, training: Training, actions: ActionValues, limits: Limits
) -> Candidates:
    rows, caps = training.rows, request.caps
    most = _CELLS // len(caps) // max(len(limits.models), 1)
    at = np.argsort(draws_for(rows.places, rows.seed + 1))
    at = at[: most if len(limits.most) else min(most, RULE_ROWS)]
    known = [code for code in actions.known if caps[code]]
    if caps[known].max(initial=0) < 1:  # some action must be left for the other rows
        known.append(next(code for code in actions.ranked if caps[code] == 1))
    bins, offered = list(training.estimator.predictor.bins), rows.take(at).on_offer()
    return Candidates(request.log.actions, bins, training.codes[at], offered, known, limits)


def handed_over(
    policy: ScoringPolicy, request: AnalysisRequest, training: Training
) -> ScoringPolicy:
    """Fit for customers who come with no offer."""
    if (kept := within_offers(policy, request.eligibility, training)) is not policy:
        _annotate(kept, request, training)
    kept.notes.offered = request.log.options.offered
    return kept


def _annotate(policy: ScoringPolicy, request: AnalysisRequest, training: Training) -> None:
    """Note which columns it needs, and how this log can still judge it."""
    log, examples, notes = request.log, training.examples, policy.notes
    policy.objective = request.objective
    layout, table = examples.contexts.layout.position, examples.table
    names = list(dict.fromkeys(bins.column.name for bins in policy.bins))
    if policy.cross_fitted or training.held_out_from:
        notes.fitted = log.fingerprint
        notes.sketch = added(None, sketched_columns(log.context), training.luck)
    if notes.fitted and training.held_out_from:
        notes.fitted["held_out_from"] = training.held_out_from
    notes.mixed = [name for name, is_text in layout if is_text and (name, False) in layout]
    notes.columns = names
    if table is not None:
        remember_columns(policy, table[:, owners(names, log.context or ())])
    notes.text = [
        name
        for name, is_text in layout
        if is_text and name in (log.context or ()) and name not in notes.mixed
    ]
    for version in policy.cross_fitted:
        version.notes = notes
