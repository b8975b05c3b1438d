"""From a fitted model to the policies that are tested, and the one that is handed over."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regretless.analysis.actions import ActionValues
from regretless.analysis.candidates import FLEXIBLE, RULE_ROWS, Candidates, in_order, simplest
from regretless.analysis.request import AnalysisRequest
from regretless.analysis.training import Training
from regretless.evaluation.remembered import dated_columns
from regretless.logs.overlap import added, sketched_columns
from regretless.logs.rows import draws_for
from regretless.logs.usable import owners
from regretless.policies.scoring import Cases, ScoringPolicy

_WORTH_VARYING = 0.15  # standard errors of the difference between two actions
_CELLS = 4_000_000  # rows × actions, on which policies are fitted


class Policies(NamedTuple):
    personalized: dict[str, ScoringPolicy]  # none if the log has no context
    varies: dict[str, bool]  # whether each is expected to gain enough to matter
    kind: str | None  # the simplest that does nearly as well as the model
    rule: Cases  # the best guess if that is a short rule, and else the best that is one
    rivals: dict[int, Cases]  # each plays one action first; the best action's comes first
    playable: list[int]  # the actions that a personalized policy may choose
    codes: np.ndarray  # of some rows, in random order

    @property
    def used(self) -> str | None:
        return self.kind if self.kind and self.varies[self.kind] else None

    @property
    def single(self) -> Cases:
        return next(iter(self.rivals.values()))

    @property
    def best_guess(self) -> ScoringPolicy:
        return self.personalized[self.used] if self.used else self.single


def single_policy(
    request: AnalysisRequest, actions: ActionValues, first: int, capped: bool = True
) -> Cases:
    names, scores = request.log.actions, np.zeros(len(request.caps))
    scores[list(actions.lifts)] = [lift.value for lift in actions.lifts.values()]
    order = [first, *(code for code in actions.ranked if code != first)]
    if capped:
        order.sort(key=lambda code: request.caps[code] == 0)
    policy = in_order(names, order, scores, request.caps if capped else np.ones(len(names)))
    policy.objective = request.log.objective
    return policy


def fit_policies(request: AnalysisRequest, training: Training, actions: ActionValues) -> Policies:
    rivals = {code: single_policy(request, actions, code) for code in actions.rivals}
    predictor, rows, width = training.estimator.predictor, training.rows, len(request.caps)
    single, free = rivals[actions.best], next(c for c in actions.ranked if request.caps[c] == 1)
    unrationed = single_policy(request, actions, free) if single.rationing else single
    if predictor.model is None:
        return Policies({}, {}, None, unrationed, rivals, actions.known, training.codes[:0])
    most = _CELLS // width if request.caps.min() < 1 else RULE_ROWS
    at = np.argsort(draws_for(rows.places, rows.seed + 1))[: min(most, _CELLS // width)]
    known = [code for code in actions.known if request.caps[code]]
    if request.caps[known].max(initial=0) < 1:  # some action must be left for the other rows
        known = [*known, free]
    offered = rows.take(at).on_offer()
    fitter = Candidates(
        request.log.actions, list(predictor.bins), training.codes[at], offered, known, request.caps
    )
    fewer = replace(fitter, codes=fitter.codes[:RULE_ROWS], offered=offered[:RULE_ROWS])
    *by_fold, whole = predictor.model.effects
    policies = fitter.fit(whole)
    gains = fitter.gains(whole, policies, single)
    error = float(
        np.hypot.reduce([actions.values[code].standard_error for code in actions.ranked[:2]])
    )
    # Under a cap the alternative is to pick rows at random, which even a faint pattern beats.
    least = (1e-9 if single.rationing else _WORTH_VARYING) * error
    varies = {name: bool(policy.bins) and gains[name] > least for name, policy in policies.items()}
    if single.rationing and varies[FLEXIBLE]:  # no rule can pick at random, so the best one stands
        varies = {name: bool(policy.bins) for name, policy in policies.items()}
    kind, short = simplest(policies, gains, error)
    if varies[FLEXIBLE] and policies[kind].bins:
        varies[kind] = True
    policies = {name: policy if varies[name] else single for name, policy in policies.items()}
    tested = [name for name in policies if varies[name]]
    if tested and not training.held_out_from:
        versions = [fewer.fit(effects) for effects in by_fold]
        for name in tested:
            policies[name].cross_fitted = [each[name] for each in versions]
    for name in tested:
        _annotate(policies[name], request, training)
    rule = policies[short] if varies[kind] and varies[short] else unrationed
    assert isinstance(rule, Cases)
    return Policies(policies, varies, kind, rule, rivals, known, fewer.codes)


def _annotate(policy: ScoringPolicy, request: AnalysisRequest, training: Training) -> None:
    """Note which columns it needs, and how this log can still judge it."""
    log, examples, notes = request.log, training.examples, policy.notes
    policy.objective = log.objective
    layout, table = examples.contexts.layout.position, examples.table
    names = list(dict.fromkeys(bins.column.name for bins in policy.bins))
    notes.fitted = log.fingerprint
    if training.held_out_from:
        notes.fitted["held_out_from"] = training.held_out_from
    notes.sketch = added(None, sketched_columns(log.context), training.luck)
    notes.mixed = [name for name, is_text in layout if is_text and (name, False) in layout]
    notes.columns = names if table is None else owners(names, log.context or ())
    notes.dated = {
        name: dated for name, dated in dated_columns(policy, table).items() if name in names
    }
    notes.text = [
        name
        for name, is_text in layout
        if is_text and name in (log.context or ()) and name not in notes.mixed
    ]
    for version in policy.cross_fitted:
        version.notes = notes
