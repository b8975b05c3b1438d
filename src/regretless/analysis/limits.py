"""What a policy must keep within: caps on actions' shares, a budget, and limits on outcomes."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regretless.analysis.request import AnalysisRequest
from regretless.analysis.training import Training
from regretless.core.arrays import Floats, Mask
from regretless.core.objective import Objective
from regretless.core.prices import cap_uses, find_prices, sharp_temperature
from regretless.evaluation.crossfit import CrossFit
from regretless.features.column_bins import Codes
from regretless.logs.rows import Rows
from regretless.models.action_effects import ActionEffects
from regretless.policies.scoring import Rationing


def use_of(objective: Objective, limit: int, rows: Rows) -> Floats:
    """What each row used of one of the objective's limits."""
    amounts, certain = objective.uses(rows.names)
    each = amounts[limit, :, 0].T[rows.actions] * rows.outcomes
    return each.sum(axis=1) + certain[limit, 0, rows.actions]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Limits:
    """The objective's come first, and then the caps."""

    most: Floats  # that each mean use may be
    means: Floats  # (limits, actions): each action's mean use
    offered: Mask  # (some rows or 1, actions)
    models: dict[int, CrossFit]  # where the context may change that
    effects: dict[int, list[ActionEffects]]  # theirs, centred

    @staticmethod
    def of(request: AnalysisRequest, training: Training) -> "Limits":
        objective, rows, predictor = request.objective, training.rows, training.estimator.predictor
        emphasis = predictor.emphasis(rows) if predictor.emphasis else None
        weights, width = (1 if emphasis is None else emphasis) / rows.probabilities, len(rows.names)
        total = partial(np.bincount, rows.actions, minlength=width)
        amounts, certain = objective.uses(rows.names)
        means, models = certain[:, 0], {}
        for limit in np.flatnonzero(amounts.any(axis=(1, 2, 3))).tolist():
            used = use_of(objective, limit, rows)
            means[limit] = total(weights * used) / total(weights).clip(1e-300)
            if predictor.model:
                used_rows = replace(rows, rewards=used)
                models[limit] = CrossFit.fit(predictor.bins, training.codes, used_rows, emphasis)
        effects = {at: [e.centred(training.codes) for e in m.effects] for at, m in models.items()}
        capped = np.flatnonzero(request.caps < 1)
        most = np.append([limit.most for limit in objective.limits], request.caps[capped])
        means = np.vstack([means, cap_uses(capped, width)[:, 0]])
        offered = training.examples.on_offer() & (request.log.counts > 0)
        return Limits(most, means, offered, models, effects)

    def uses(self, codes: Codes, version: int) -> Floats:
        """(limits, rows or 1, actions), by one version of the models."""
        uses = np.repeat(self.means[:, None], len(codes) if self.models else 1, axis=1)
        for limit, versions in self.effects.items():
            uses[limit] += versions[version].predict(codes)
        return uses

    def kept(self, scores: Floats, uses: Floats) -> bool:
        """By the best action of each row. A score may be -inf."""
        rows = np.arange(len(scores)) % uses.shape[1]
        return bool(np.all(uses[:, rows, scores.argmax(axis=1)].mean(axis=1) <= self.most))

    def prices(self, scores: Floats, uses: Floats) -> Floats:
        return 0 * self.most if self.kept(scores, uses) else find_prices(scores, uses, self.most)

    def rationing(self, scores: Floats, prices: Floats) -> Rationing | None:
        """It takes off the price of what the actions use on average."""
        return Rationing(prices @ self.means, sharp_temperature(scores)) if prices.any() else None

    def priced(self, effects: ActionEffects, prices: Floats, version: int) -> ActionEffects:
        """Less the price of what the context adds to that."""
        for limit, versions in self.effects.items():
            if prices[limit]:
                effects = effects.plus(versions[version], -prices[limit])
        return effects

    def corrected(self, chances: Floats, objective: Objective, training: Training) -> "Limits":
        """A model misjudges what the rows that a policy picks will use. So each limit moves by
        what those rows were seen to use beyond it. `chances` are from policies fitted without each
        row."""
        rows, codes, most = training.rows, training.codes, self.most.copy()
        at, emphasis = (np.arange(len(rows)), rows.actions), training.estimator.predictor.emphasis
        counted = emphasis(rows) if emphasis else np.ones(len(rows))
        for limit, model in self.models.items():
            predicted = model.predict(codes, rows)
            errors = use_of(objective, limit, rows) - predicted[at]
            most[limit] -= np.average(errors, weights=counted * chances[at] / rows.probabilities)
            for fold, effects in enumerate(self.effects[limit][:-1]):
                inside = rows.folds == fold
                predicted[inside] -= self.means[limit] + effects.predict(codes[inside])
            most[limit] -= np.average((chances * predicted).sum(axis=1), weights=counted)
        return replace(self, most=most)
