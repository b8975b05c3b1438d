"""A Bayesian generalised linear model, logistic or Gaussian, whose link is a sum of parts.

Rounds update it in turn by assumed-density filtering. A refit finds the posterior mode by Newton's
method, one part at a time, and lets the evidence revise the prior. Folding keeps the Laplace
approximation of the rounds fitted so far, so that they need not be held.

A Gaussian model's variances are in units of its noise.
"""

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.model_file import State
from regretless.models.bayes.changes import ChangeOdds, ChangePoint
from regretless.models.bayes.dense import DenseWeights
from regretless.models.bayes.design import Design, FeatureMap
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.inputs import Inputs
from regretless.models.bayes.likelihood import linearised
from regretless.models.bayes.offsets import Offsets
from regretless.models.bayes.products import ProductWeights
from regretless.models.bayes.tokens import TokenWeights
from regretless.models.bayes.variances import VarianceEvidence, Variances

_FITTED = 3.0  # log odds that fitting a part's prior may gain by luck
_MOST_TURNS = 6
_SETTLED = 0.1  # the mean square of a Newton step, in logits
_LONGEST_STEP = 2.0  # Newton's method overshoots where a probability is near 0 or 1
_LEAST_NOISE = 1e-4


class Regression:
    def __init__(
        self, settings: Hyperparameters, logistic: bool, strength: float, start: float
    ) -> None:
        self.settings, self.logistic, self.strength = settings, logistic, strength
        wide = 10.0 if logistic else 1e3
        self.dense = DenseWeights(settings, strength, wide, strength > settings.size_strength)
        self.tokens = TokenWeights(settings, strength, shared=True)
        self.action_tokens = TokenWeights(settings, strength, shared=False)
        self.products = ProductWeights(settings, strength)
        self._action_guess = (
            2 * settings.intercept_variance * max(strength, settings.gaussian_strength)
        )
        self.actions = Offsets(self._action_guess, reference=False)
        self.levels, self.positions = (
            Offsets(wide, reference=True),
            Offsets(wide / 10, reference=True),
        )
        self.epochs = np.empty(0)  # when each one after the first began
        self.changes = ChangeOdds(settings, logistic, start)
        self.noise, self.folded_rounds = 1.0, 0.0
        self.catalogue = False  # whether actions have offsets, because they share regressions

    def standing(self, slots: Ints, actions: Inputs | None, now: float) -> Floats:
        """(3, actions): the mean and variance added to a link in every context, and staleness."""
        found = np.zeros((3, len(slots)))
        if self.catalogue:
            found[:2] = self.actions.moments(slots)
        if actions is not None and actions.unread:
            found[:2] += self.action_tokens.moments(actions.rare, 0 * slots)
        if len(self.epochs):
            found[0] += self.level()
        found[2] = self.changes.staleness(slots, now)
        return found

    def level(self, back: int = 0) -> float:
        epoch = len(self.epochs) - back
        return float(self.levels.moments(np.array([epoch]))[0][0]) if epoch > 0 else 0.0

    def context_odds(self, known: Floats) -> float:
        """The best that any part can say for it, less what fitting that part's prior has gained."""
        odds = [self.dense.odds, self.products.context_odds - _FITTED]
        if self.tokens.sums.any():
            odds.append(self.tokens.prior.odds(self.tokens.sums, known, self.noise) - _FITTED)
        return max(odds)

    def update(self, design: Design, targets: Floats) -> tuple[Floats, float]:
        """Learn from rounds. Returns their links' predicted moments, and their log-likelihood."""
        features, members = design.context.features, design.members
        found = sum(self._small_parts(design).values(), np.zeros((2, len(targets))))
        if design.unread:
            rest = found.copy()
            rest[0] += self.dense.means(features, members)
            found += self._filter_tokens(design, rest, targets)
        steps = self.dense.update(features, members, targets, self.logistic, *found)
        for offsets, indices in self._offsets(design).values():
            offsets.update(indices, steps)
        if design.action is not None:
            self.products.update(design, steps)
        seen = design.slots, design.times, targets, found[0], found[1]
        return found, self.changes.observe(*seen, self.noise, len(self.epochs))

    def links(self, design: Design) -> dict[str, Floats]:
        """The (2, rounds) mean and variance of what each part but the tokens adds to the links."""
        dense = self.dense.moments(design.context.features, design.members)
        return self._small_parts(design) | {"dense": dense}

    def residuals(self, links: dict[str, Floats], targets: Floats) -> tuple[Floats, Floats]:
        """What these `links` leave of the targets, and the variance expected of that."""
        means, variances = np.sum(list(links.values()), axis=0)
        curvature, working = linearised(means, variances, 0 * means, targets, self.logistic)
        residuals = curvature * (working - means)
        return residuals, curvature * (residuals @ residuals / curvature.sum())

    def refit(
        self, features: FeatureMap, known: list[Floats], design: Design, targets: Floats,
        start: dict[str, Floats] | None, fold: bool,
    ) -> None:  # fmt: skip
        """Start from the `links` in `start`, if any. `known` are the two vocabularies' tables."""
        weights, count = design.weights, float(design.weights.sum())
        turns = 1 + (self.folded_rounds < count) + (start is None)
        if start is None:
            mean = (weights @ targets + 0.5 * self.logistic) / (count + 1)
            level = np.log(mean / (1 - mean)) if self.logistic else mean
            start = {"dense": np.tile([[level], [0.0]], len(targets))}
        rest = sum(start.values(), np.zeros((2, len(targets))))
        for tokens in (self.tokens, self.action_tokens):
            tokens.rewind()
        # The other parts see what the tokens predicted, not what they have fitted.
        predicted = self._filter_tokens(design, rest, targets) if design.unread else 0 * rest
        for tokens, own in zip((self.tokens, self.action_tokens), known, strict=True):
            for _ in range(self.settings.token_prior_steps):
                tokens.prior.revise(tokens.sums, own, self.noise)

        names = [*self._offsets(design), *["products"] * bool(design.action), "dense"]
        links = {name: start[name][0] if name in start else 0 * targets for name in names}
        total, anchor = sum(links.values(), predicted[0]), rest[0] + predicted[0]
        if design.action is not None and len(self.dense.weights) > 1 and not self.folded_rounds:
            # Features get the first say, so that all that they can explain carries over.
            own = links["dense"] + links.get("actions", 0.0)
            common = weights @ own / count
            links["dense"], links["actions"] = 0 * own + common, 0 * own
            total = total - own + common
        for turn in range(1, _MOST_TURNS + 1):
            curvature, working = linearised(anchor, rest[1], predicted[1], targets, self.logistic)
            curvature *= weights
            used = 0.0
            for name in sorted(names, key=_ORDER.index):
                total = total - links[name]
                links[name], measured = self._refit_part(
                    name, features, design, curvature, working - total
                )
                total, used = total + links[name], used + measured
            step = curvature @ (total - anchor) ** 2 / (curvature.sum() + 1e-9)
            anchor = anchor + np.clip(total - anchor, -_LONGEST_STEP, _LONGEST_STEP)
            if not self.logistic:
                free = count * max(1 - used / (count + self.folded_rounds), 0.1)
                squares = curvature @ (targets - total) ** 2
                self.noise = max(float((squares + self.noise) / (free + 1)), _LEAST_NOISE)
            if turn >= turns and (step < _SETTLED or not self.logistic):
                break
        self.dense.finish(self.noise, count + self.folded_rounds, fold)
        if fold:
            self._fold(count)

    def _fold(self, count: float) -> None:
        self.folded_rounds += count
        for part in (
            self.tokens,
            self.action_tokens,
            self.products,
            self.actions,
            self.levels,
            self.positions,
        ):
            part.fold()
        self.levels.keep(np.unique([0, len(self.epochs)]))
        self.epochs = self.epochs[-1:]

    def begin_epoch(self, change: ChangePoint) -> None:
        """Give the rounds since a change a level of their own, at first the last one shifted."""
        level = self.level() + change.shift * self.noise**0.5
        self.epochs = np.append(self.epochs[self.epochs < change.time], change.time)
        self.levels.forget(slice(len(self.epochs), None))
        self.levels.guess(len(self.epochs), level)

    def merge_epochs(self, count: int) -> None:
        """Undo the latest epochs."""
        self.epochs = self.epochs[: max(len(self.epochs) - count, 0)]
        self.levels.forget(slice(len(self.epochs) + 1, None))

    def rearrange(self, sources: Ints) -> None:
        self.dense.rearrange(sources)
        self.tokens.rearrange(sources)

    def forget(self, slot: int, member: int, time: float) -> None:
        """What was folded of one action, or with slot 0 of all. The prior stays."""
        if slot:
            self.actions.forget(slice(slot, slot + 1))
            if member:
                self.dense.forget(member)
                self.tokens.forget(member)
            return
        for weights in (self.dense, self.tokens, self.action_tokens):
            weights.forget(None)
        self.products.forget()
        self.actions.forget(slice(None))
        self.levels.forget(slice(None))
        self.epochs, self.folded_rounds = np.empty(0), 0.0
        self.changes = ChangeOdds(self.settings, self.logistic, time)

    def _offsets(self, design: Design) -> dict[str, tuple[Offsets, Ints]]:
        found = {}
        if len(self.epochs):
            found["levels"] = self.levels, np.searchsorted(self.epochs, design.times, "right")
        if design.positions.any():
            found["positions"] = self.positions, design.positions
        if self.catalogue:
            found["actions"] = self.actions, design.slots
        return found

    def _small_parts(self, design: Design) -> dict[str, Floats]:
        """The (2, rounds) means and variances of the offsets and the products."""
        found = {
            name: np.array(own.moments(at)) for name, (own, at) in self._offsets(design).items()
        }
        if design.action is not None:
            found["products"] = np.array(self.products.moments(design))
        return found

    def _filter_tokens(self, design: Design, rest: Floats, targets: Floats) -> Floats:
        """Teach the tokens of both sides. Returns the moments that they had before each round."""
        seen, found = np.vstack([rest, targets, design.weights]), np.zeros(rest.shape)
        if design.action is not None and design.action.unread:
            found = self.action_tokens.update(
                design.action.rare, 0 * design.slots, seen, self.logistic, self.noise
            )
            seen[:2] += found
        return found + self.tokens.update(
            design.context.rare, design.members, seen, self.logistic, self.noise
        )

    def _refit_part(
        self, name: str, features: FeatureMap, design: Design, curvature: Floats, targets: Floats
    ) -> tuple[Floats, float]:
        """Its new links, and how many weights it has measured."""
        given = curvature, targets, self.noise
        if name == "dense":
            return self.dense.refit(
                features.context, design.context.features, design.members, *given
            )
        if name == "products":
            return self.products.refit(features, design, *given)
        offsets, indices = self._offsets(design)[name]
        links = offsets.refit(indices, curvature, targets)
        if offsets is not self.actions:
            return links, 0.0
        prior = Variances.guessed(offsets.variance)
        means, variances = offsets.moments(np.flatnonzero(offsets.sums[:, 0]))
        measured, sizes = 1 - variances / offsets.variance, means**2 / offsets.variance / self.noise
        found = VarianceEvidence.of(0 * means, prior, sizes, measured, measured**2)
        revised = prior.revised(found, self._action_guess, self.settings.intercept_spread, 0.0)
        offsets.variance = float(revised.values[-1])
        return links, float(measured.sum())

    def _saved_parts(
        self,
    ) -> dict[str, DenseWeights | TokenWeights | ProductWeights | Offsets | ChangeOdds]:
        return {
            "dense": self.dense,
            "tokens": self.tokens,
            "action_tokens": self.action_tokens,
            "products": self.products,
            "actions": self.actions,
            "levels": self.levels,
            "positions": self.positions,
            "changes": self.changes,
        }

    def state(self) -> State:
        return {
            "logistic": self.logistic,
            "strength": self.strength,
            "epochs": self.epochs,
            "noise": self.noise,
            "folded_rounds": self.folded_rounds,
            "catalogue": self.catalogue,
            **{name: part.state() for name, part in self._saved_parts().items()},
        }

    @staticmethod
    def from_state(state: State, settings: Hyperparameters) -> "Regression":
        found = Regression(settings, state["logistic"], state["strength"], 0.0)
        found.epochs, found.noise = state["epochs"], state["noise"]
        found.folded_rounds, found.catalogue = state["folded_rounds"], state["catalogue"]
        for name, part in found._saved_parts().items():
            part.restore(state[name])
        return found


_ORDER = ["levels", "positions", "products", "actions", "dense"]
