"""A Bayesian generalized linear model whose link is a sum of parts.

Rounds update it in turn by assumed-density filtering. A refit finds the posterior mode by Newton's
method, one part at a time, and lets the evidence revise the prior. Folding keeps the Laplace
approximation of the rounds fitted so far, so that they need not be held.
"""

import math
from typing import Protocol

import numpy as np

from regretless.core.arrays import Floats, Ints, Mask
from regretless.core.state import Stored, stored_as
from regretless.models.bayes.changes import ALL, ChangeOdds, ChangePoint
from regretless.models.bayes.delays import Delays
from regretless.models.bayes.dense import DenseWeights
from regretless.models.bayes.design import Predictors, Steps
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.inputs import Inputs
from regretless.models.bayes.levels import Levels, reliability
from regretless.models.bayes.likelihood import EVENT, GAMMA, linearised, mean_sd, probabilities
from regretless.models.bayes.offsets import ActionOffsets
from regretless.models.bayes.products import ProductWeights
from regretless.models.bayes.rounds import SLOT, TIME, WEIGHT, decision_order
from regretless.models.bayes.tokens import TokenWeights

_FITTED = 3.0  # log odds that fitting a part's prior may gain by luck
_MOST_TURNS = 6
_SETTLED = 0.1  # the mean square of a Newton step, in logits
_LONGEST_STEP = 2.0  # Newton's method overshoots where a probability is near 0 or 1
_LEAST_NOISE = 1e-4


class Component(Protocol):
    """Weights that carry over between actions. Each is fitted to what the other parts leave."""

    def moments(self, design: Predictors) -> Floats:
        """The (2, rounds) mean and variance of what it adds to the links."""

    def update(self, design: Predictors, steps: Steps) -> None: ...

    def refit(
        self, design: Predictors, curvature: Floats, targets: Floats, noise: float
    ) -> tuple[Floats, float]:
        """Returns its new links, and how many weights the rounds have measured."""


Links = dict[object, Floats]  # the moments of each part but the tokens


class Regression(Stored):
    _stored = stored_as(
        "form", "strength", "dense", "tokens", "action_tokens", "products", "offsets", "levels",
        "changes", "delays", "since", "noise", "folded_rounds", "typical_sd", "leverage",
        "is_fitted",
    )  # fmt: skip

    def __init__(self, settings: Hyperparameters, form: int, strength: float) -> None:
        """`strength` scales the variances that the prior starts from."""
        self.settings, self.form, self.strength = settings, form, strength
        wide = 10.0 if form == EVENT else 1e3
        self.dense = DenseWeights(settings, strength, wide, strength > settings.size_strength)
        self.tokens = TokenWeights(settings, strength, shared=True)
        self.action_tokens = TokenWeights(settings, strength, shared=False)
        self.products = ProductWeights(settings, strength)
        self.offsets = ActionOffsets(settings, strength)
        self.levels, self.changes = Levels(settings, form), ChangeOdds(settings, form)
        self.delays = Delays(settings)
        self.since = np.zeros(1)  # each slot's rounds before this are folded, or no longer count
        self.noise, self.folded_rounds, self.is_fitted = 1.0, 0.0, False
        self.typical_sd = 0.0  # of the mean, for the actions lately played
        self.leverage = 0.0  # of their rounds: the weights being measured, over the rounds so far

    def counts(self, table: Floats) -> Mask:
        """Which rounds a refit reads."""
        return table[:, TIME] >= self.since[table[:, SLOT].astype(np.int64)]

    def by_action(self, slots: Ints, actions: Inputs | None, offer: float, now: float) -> Floats:
        """(4, actions): a link's mean and variance in every context, staleness, and a factor."""
        terms = np.empty((4, len(slots)))
        terms[:2], terms[3] = self.offsets.of(slots), 1
        if actions is not None and actions.unread:
            terms[:2] += self.action_tokens.moments(actions.rare, 0 * slots)
        terms[0] += self.levels.present
        if len(self.levels.strata):
            terms[0] += self.levels.effect_of(np.array([offer]))
        if self.delays:
            terms[3], unripe = self.delays.totals(slots)
            terms[1] += unripe
        terms[2] = self.changes.staleness(slots, now)
        return terms

    def context_odds(self, known: Floats) -> float:
        """The best that any part can say for it, less what fitting that part's prior has gained."""
        odds = [self.dense.odds, self.products.context_odds - _FITTED]
        if self.tokens.sums.any():
            odds.append(self.tokens.prior.odds(self.tokens.sums, known, self.noise) - _FITTED)
        return max(odds)

    def update(
        self, design: Predictors, values: Floats, better: float
    ) -> tuple[ChangePoint | None, int]:
        """Learn from new rounds. Returns any change, and how many rounds must await a refit."""
        table, parts, level = design.table, self._parts(design), self.levels.present
        links = np.zeros((2, len(values)))
        for part in parts:
            links += part.moments(design)
        links[0] += (dense := self.dense.means(design))
        rest = links.copy()
        if design.has_tokens or self.delays:
            rest[0] += self.levels.at(table)
        targets, weights = self._weighed(self._shares(table), table, values, rest[0])
        if design.has_tokens:
            links += self._filter_tokens(design, rest, targets, weights)
        self.levels.update(table, links, targets, weights, self._dispersion)
        if self.delays:
            self.delays.update(table, values, probabilities(*links))
        if self.levels.is_sorted:  # updates one by one are led astray by that, and a refit is not
            weights[:] = 0
        elif self.form != EVENT:
            rows = np.arange(len(table))
            weights *= reliability(
                rows, 0 * rows, table[:, SLOT].copy(), targets, links[0], self.noise
            )
        links[0] -= dense
        steps = self.dense.update(design, targets, weights, self.form, links)
        for part in parts:
            part.update(design, steps)
        self._track_sd(links, steps, float(table[-1, TIME]))
        rise = self.levels.present - level
        change = self.changes.observe(
            table, links, targets, weights, self._dispersion, better, rise
        )
        return change, len(table) * self.levels.is_sorted + self.levels.unplaced(table)

    def links(self, design: Predictors) -> Links:
        links: Links = {part: part.moments(design) for part in self._parts(design)}
        levels = np.array([self.levels.at(design.table), np.zeros(len(design.table))])
        return links | {self.dense: self.dense.moments(design), self.levels: levels}

    def residuals(self, design: Predictors, links: Links, values: Floats) -> tuple[Floats, Floats]:
        """What these `links` leave of the targets, and the variance expected of that."""
        table, (means, variances) = design.table, sum(links.values(), np.zeros((2, len(values))))
        targets, weights = self._weighed(self._shares(table), table, values, means)
        curvature, working = linearised(means, variances, 0 * means, targets, self.form)
        residuals = (curvature := curvature * weights) * (working - means)
        return residuals, curvature * (residuals @ residuals / curvature.sum())

    def refit(self, design: Predictors, values: Floats, start: Links | None, fold: bool) -> None:
        """From the `links` that these rounds had under the features before, if any."""
        if start and self.form == EVENT and _is_astray(sum(start.values())[0], values):  # type: ignore[index]
            start = None
        table, turns = design.table, 1 + (self.folded_rounds < len(values)) + (start is None)
        start = start or self._flat(design, values)
        links = {part: moments[0] for part, moments in start.items()}
        rest = sum(start.values(), np.zeros((2, len(values))))
        if self.delays:
            self.delays.refit(table, values, probabilities(*rest))
        targets, weights = self._weighed(shares := self._shares(table), table, values, rest[0])
        tokens = self._refit_tokens(design, rest, targets, weights)
        total, cells = rest[0] + tokens[0], self.levels.recut(table)
        unsure = rest[1] * (self.form == EVENT) + tokens[1]
        if not self.folded_rounds:
            self._give_features_first_say(design, links, weights)
        for turn in range(1, _MOST_TURNS + 1):
            moved = self.levels.smooth(
                cells, np.array([total, unsure]), targets, weights, self._dispersion
            )
            total, links[self.levels] = total + moved, links[self.levels] + moved
            targets, weights = self._weighed(shares, table, values, total)
            curvature, working = linearised(total, rest[1], tokens[1], targets, self.form)
            curvature *= (trusted := weights * self._reliability(design, cells, targets, total))
            used = self._backfit(design, cells, curvature, working - tokens[0], links)
            step = sum(links.values(), tokens[0]) - total
            if self.form != EVENT:
                self._revise_noise(curvature @ (targets - total - step) ** 2, trusted.sum(), used)
            bounded = self.form in (EVENT, GAMMA)
            total = total + (np.clip(step, -_LONGEST_STEP, _LONGEST_STEP) if bounded else step)
            if turn >= turns and (curvature @ step**2 < _SETTLED * curvature.sum() or not bounded):
                break
        total = sum(links.values(), tokens[0])
        self.levels.smooth(cells, np.array([total, unsure]), targets, weights, self._dispersion)
        self.dense.finish(design, self.noise, weights.sum() + self.folded_rounds, fold)
        self.is_fitted = True
        if fold:
            self.folded_rounds += float(weights.sum())
            for part in (self.tokens, self.action_tokens, self.products, self.offsets):
                part.fold()
            self.levels.fold()
            self.delays.fold()

    def enrol(self, slots: int, now: float) -> None:
        if (short := slots - len(self.since)) > 0:
            self.since = np.append(self.since, np.full(short, self.since[ALL]))
            self.changes.enrol(slots, now)
            self.offsets.enrol(slots)

    def rearrange(self, sources: Ints) -> None:
        self.dense.rearrange(sources)
        self.tokens.rearrange(sources)

    def keep_slots(self, slots: Ints) -> None:
        self.since = self.since[slots]
        for part in (self.offsets, self.changes, self.delays):
            part.keep(slots)

    def forget(self, change: ChangePoint, member: int) -> None:
        """The rounds before a change, of one action or of all. The prior stays."""
        if change.slot != ALL:
            self.since[change.slot] = max(change.time, self.changes.start)
            self.offsets.forget(change.slot)
            if member:
                self.dense.forget(member)
                self.tokens.forget(member)
            return
        self.since[:], self.folded_rounds, self.typical_sd = change.time, 0.0, 0.0
        self.levels.origin, self.changes.start = None, change.time
        for part in (self.dense, self.tokens, self.action_tokens, self.offsets, self.products):
            part.forget(None)

    def _parts(self, design: Predictors) -> list[Component]:
        parts: list[Component] = [self.products] if design.action is not None else []
        return [*parts, self.offsets] if design.is_catalogue else parts

    @property
    def _dispersion(self) -> float:
        """The latest decisions have only early stretches, so an error in the delays looks like a
        step of the level, or a change. Those must then be plainer to be believed."""
        return self.settings.stretch_dispersion if self.delays else self.noise

    def _shares(self, table: Floats) -> Floats | None:
        return self.delays.shares(table) if self.delays else None

    def _weighed(
        self, shares: Floats | None, table: Floats, values: Floats, links: Floats
    ) -> tuple[Floats, Floats]:
        """Targets and weights. An event in a stretch is a large target with a small weight.

        The weights give the score of an event whose probability is the share of the whole wait's.
        """
        if shares is None:
            return values, table[:, WEIGHT].copy()
        chances = probabilities(links, 0 * links)
        weights = shares * (1 - chances) / (1 - np.minimum(shares, 1) * chances)
        return values / shares, table[:, WEIGHT] * weights

    def _flat(self, design: Predictors, values: Floats) -> Links:
        """One link for all rounds, to start from."""
        weights, shares = design.table[:, WEIGHT], self._shares(design.table)
        exposure = weights.sum() if shares is None else weights @ shares
        mean = (weights @ values + 0.5 * (self.form == EVENT)) / (exposure + 1)
        link = math.log(mean / max(1 - mean, 0.5 / (exposure + 1))) if self.form == EVENT else mean
        self.levels.present = 0.0
        self.levels.forget_times()
        self.levels.effects[:] = 0
        zeros = np.zeros((2, len(values)))
        return {self.dense: zeros + np.array([[link], [0]]), self.levels: zeros}

    def _give_features_first_say(self, design: Predictors, links: Links, weights: Floats) -> None:
        """So that all that they can explain carries over to other actions."""
        if design.action is not None and len(self.dense.weights) > 1:
            own = links[self.dense] + links.pop(self.offsets, 0.0)
            links[self.dense] = np.full(len(own), weights @ own / weights.sum())

    def _backfit(
        self, design: Predictors, cells: Ints, curvature: Floats, targets: Floats, links: Links
    ) -> float:
        """Fit each part to what the others leave. Returns how many weights are measured."""
        used = 0.0
        for part in self._parts(design):
            links.pop(part, None)
            left = targets - sum(links.values())
            links[part], measured = part.refit(design, curvature, left, self.noise)
            used += measured
        del links[self.dense], links[self.levels]
        nuisance, left = (
            self.levels.nuisance(design.table, cells, curvature),
            targets - sum(links.values()),
        )
        links[self.dense], effects, measured = self.dense.refit(
            design, curvature, left, self.noise, nuisance
        )
        self.levels.take(effects)
        links[self.levels] = nuisance.links(effects)
        return used + measured

    def _reliability(
        self, design: Predictors, cells: Ints, targets: Floats, links: Floats
    ) -> Floats | float:
        if self.form == EVENT:
            return 1.0
        order, slots = decision_order(design.table), design.table[:, SLOT].copy()
        return reliability(order, cells, slots, targets, links, self.noise)

    def _revise_noise(self, squares: float, count: float, used: float) -> None:
        free = count * max(1 - used / (count + self.folded_rounds), 0.1)
        self.noise = max(float((squares + self.noise) / (free + 1)), _LEAST_NOISE)

    def _refit_tokens(
        self, design: Predictors, rest: Floats, targets: Floats, weights: Floats
    ) -> Floats:
        """The other parts are to see what the tokens predicted, not what they have fitted."""
        sides = self.tokens, self.action_tokens
        for tokens in sides:
            tokens.rewind()
        predicted = (
            self._filter_tokens(design, rest, targets, weights) if design.has_tokens else 0 * rest
        )
        for tokens, known in zip(sides, design.known, strict=True):
            for _ in range(self.settings.token_prior_steps):
                tokens.prior.revise(tokens.sums, known, self.noise)
        return predicted

    def _filter_tokens(
        self, design: Predictors, rest: Floats, targets: Floats, weights: Floats
    ) -> Floats:
        """Teach the tokens of both sides. Returns the moments that they had before each round."""
        seen, moments = np.vstack([rest, targets, weights]), np.zeros(rest.shape)
        if design.action is not None and design.action.unread:
            moments = self.action_tokens.update(
                design.action.rare, 0 * design.members, seen, self.form, self.noise
            )
            seen[:2] += moments
        return moments + self.tokens.update(
            design.context.rare, design.members, seen, self.form, self.noise
        )

    def _track_sd(self, links: Floats, steps: Steps, now: float) -> None:
        count, age = links.shape[1], now - self.changes.start
        share = count / (count + age / 8) if self.typical_sd else 1.0
        self.typical_sd += share * (mean_sd(links, self.noise, self.form) - self.typical_sd)
        ratios = steps.curvature * steps.variance
        self.leverage += share * (float(np.mean(ratios / (1 + ratios))) - self.leverage)


def _is_astray(links: Floats, events: Floats) -> bool:
    """Whether a fit is so sure of what did not happen that Newton's method might not recover."""
    wrongness = np.where(events, -links, links)
    return bool(np.mean(wrongness * (wrongness > 8)) > 0.05)
