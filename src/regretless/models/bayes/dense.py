"""Each action's weights on the dense features of the context, with their full covariance."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import kernel
from regretless.core.matrices import aligned, dot, multiply
from regretless.core.model_file import State
from regretless.features.basis import Basis
from regretless.models.bayes import hierarchy
from regretless.models.bayes.design import Predictors, Steps
from regretless.models.bayes.hierarchy import Precisions, Solution, WeightMoments
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.likelihood import matched
from regretless.models.bayes.nuisance import Coupling, Nuisance, coupled
from regretless.models.bayes.roots import shrink, triangular
from regretless.models.bayes.rounds import TIME
from regretless.models.bayes.variances import VarianceEvidence, Variances

INTERCEPT, LINEAR, KERNEL = range(3)
_CERTAIN = 4.0  # log odds past which scaling the prior would change nothing
_LEAST_LEVERAGE = 0.005  # the share of a link's variance that an update takes away
_GOLDEN = (5**0.5 - 1) / 2
_TILE = 32  # rows multiplied at once
_LEAST_BELIEF = 1e-3
# The sd of links at which rewards are all but certain. The evidence would then raise the variances
# without end, and a quadratic says nothing of a fit far from this one.
_SATURATED = 6.0
_FOLDED_RANK = 12
_LATEST = 512  # rounds


class _Solved(NamedTuple):
    moments: WeightMoments  # of all members, folded rounds included
    coupling: Coupling
    active: Ints  # the members that have rounds, of which the rest are
    leveled: WeightMoments  # with the levels held at their estimates
    prior: Precisions
    solution: Solution
    extra: Floats  # a root of what the levels add to the covariance


class DenseWeights:
    """Member 0 is the regression of every action that has none of its own."""

    def __init__(
        self, settings: Hyperparameters, strength: float, wide: float, curved: bool
    ) -> None:
        self.settings, self._wide, self._curved = settings, wide, curved
        intercept = settings.intercept_variance * max(strength, settings.gaussian_strength)
        self._guesses = (
            intercept, strength * settings.linear_variance, strength * settings.kernel_variance,
        )  # fmt: skip
        self.contrast = [Variances.guessed(guess) for guess in self._guesses]
        self.shared = [Variances.guessed(settings.shared_share * g) for g in self._guesses]
        self.prior_odds = self.odds = settings.context_odds  # that the context has contrasts
        self.weights, self.roots = np.zeros((1, 1), np.float32), np.ones((1, 1, 1), np.float32)
        self.folded: WeightMoments | None = None
        self.coupling = Coupling(np.empty((0, 1, 1)), np.empty(0))  # of the folded rounds
        self.linear, self._saturated = 0, False
        self._latest: _Solved | None = None

    def means(self, design: Predictors) -> Floats:
        return _means(design.context.features, design.members, self.weights)

    def moments(self, design: Predictors) -> Floats:
        variances = _variances(design.context.features, design.members, self.roots)
        return np.array([self.means(design), variances])

    def update(
        self, design: Predictors, targets: Floats, weights: Floats, form: int, links: Floats
    ) -> Steps:
        """Learn from rounds in turn. `links`, the moments of the other parts, become totals."""
        rounds = design.context.features, design.members, design.table, targets, weights
        return Steps(*_update(*rounds, form, self.weights, self.roots, *links), links[1])

    def refit(
        self,
        design: Predictors,
        curvature: Floats,
        targets: Floats,
        noise: float,
        nuisance: Nuisance,
    ) -> tuple[Floats, Floats, float]:
        """Fit to weighted targets, with the nuisance, and revise the prior.

        Returns the links, the nuisance's effects, and how many weights the rounds have measured.
        """
        basis, features = design.map.context, design.context.features
        self._conform(len(basis.centres), features.shape[1])
        targets = targets - nuisance.links(nuisance.means)
        rounds = features, design.members, curvature, targets, self.weights.shape
        moments, (new, to_effects) = _moments_of(*rounds), nuisance.coupling(*rounds)
        coupling = new
        if self.folded is not None:
            moments = WeightMoments(*(a + b for a, b in zip(moments, self.folded, strict=True)))
            coupling = new.joined(self.coupling)
        active = np.flatnonzero(moments.grams[:, 0, 0] > 0)
        prior = self._precisions(basis, len(active))
        if design.action is not None:  # the more such actions, the less of its own each can have
            prior.contrast[1:] *= np.clip(design.slot_count / self.settings.described, 1, 30)
        own = WeightMoments(moments.grams[active], moments.crosses[active])
        solution, extra = hierarchy.solve(own, prior), coupling.loadings[:, active]
        if len(extra):
            among = Coupling(extra, coupling.shifts)
            weights, extra = coupled(solution, among)
            own.crosses[:] -= np.tensordot(among.values(weights), among.loadings, 1)
            solution = solution._replace(weights=weights, fit=float((weights * own.crosses).sum()))
        self._latest = _Solved(moments, coupling, active, own, prior, solution, extra)
        self._take_weights(active, solution.weights)
        links = self.means(design)
        self._saturated = bool(links.std() > _SATURATED)
        effects = nuisance.means + to_effects @ new.values(self.weights)
        return links, effects, self._revise(basis, solution, prior, noise)

    def finish(self, design: Predictors, noise: float, rounds: float, fold: bool) -> None:
        """Weigh whether the context has contrasts, scale their prior by that, and settle."""
        assert self._latest is not None
        moments, coupling, active, own, prior, solution, extra = self._latest
        before = self.odds
        self.odds = self.prior_odds if self.weights.shape[1] > 1 else -math.inf
        if min(own.crosses.shape) > 1:
            fit, complexity = hierarchy.solve_without_contrasts(own, prior)
            self.odds += ((solution.fit - fit) / noise - (solution.complexity - complexity)) / 2
        if self._saturated:
            self.odds = max(self.odds, before)
        if -math.inf < self.odds < _CERTAIN:
            prior.contrast[1:] /= max(expit(self.odds), _LEAST_BELIEF)
            solution = hierarchy.solve(own, prior)
            self._take_weights(active, solution.weights)
        # Real effects have heavier tails than the prior, so where an action has not been played
        # the uncertainty is that of a wider one. Early on, contexts bring exploration enough.
        prior.contrast[0] /= self.settings.intercept_tail
        prior.contrast[1:] /= min(1 + rounds / self.settings.tail_rounds, self.settings.heavy_tail)
        solution = hierarchy.solve(own, prior)
        self.roots = aligned(np.diag(prior.contrast**-0.5), moments.grams.shape)
        if len(extra):  # what matters is how each compares with what is being played
            latest = design.context.features[-_LATEST:, : extra.shape[2]]
            played = np.equal.outer(active, design.members[-_LATEST:]) @ latest / len(latest)
            extra[:, :, 0] -= np.tensordot(extra, played, 2)[:, None]
        covariances = hierarchy.covariances(solution, prior, extra)
        self.roots[active], self._latest = np.linalg.cholesky(covariances), None
        if fold:
            scales = np.sqrt(np.einsum("aii->ai", moments.grams) + prior.contrast)
            self.coupling, rest = coupling.reduced(_FOLDED_RANK, scales)
            moments.crosses[:] -= np.tensordot(rest.values(self.weights), rest.loadings, 1)
            self.folded = moments

    def relevance(self, basis: Basis, features: Singles, noise: float) -> Variances:
        """Each group's variance, with what the curves now carry of its effect."""
        linear = self.contrast[LINEAR]
        if not basis.curves or self.weights.shape[1] != basis.width:
            return linear
        slopes = basis.squared_slopes(features, self.weights - self.weights.mean(axis=0))
        groups, which = np.unique(basis.groups, return_inverse=True)
        carried = basis.variance * np.bincount(which, slopes) / np.bincount(which) / noise
        carried *= self.settings.curve_relevance
        return Variances(groups, np.append(linear.of(groups) + carried, linear.values[-1]))

    def forget(self, member: int | None) -> None:
        """What was summed of one member, or of all. That the context mattered is kept in mind."""
        if member is None:
            self.folded, self.prior_odds = None, min(max(self.odds, self.prior_odds), _CERTAIN)
        else:
            everyone = np.arange(len(self.weights))
            self._rearrange_sums(np.where(everyone == member, -1, everyone))

    def rearrange(self, sources: Ints) -> None:
        """Member i becomes what `sources[i]` was. At -1 it is new, and starts from member 0."""
        self._rearrange_sums(sources)
        old = np.maximum(sources, 0)
        self.weights, self.roots = self.weights[old], aligned(self.roots[old])

    def _rearrange_sums(self, sources: Ints) -> None:
        if self.folded is not None:
            kept, leaving = sources >= 0, ~np.isin(np.arange(len(self.weights)), sources)
            grams, crosses = (sums[sources] for sums in self.folded)
            self.folded = WeightMoments(grams * kept[:, None, None], crosses * kept[:, None])
            shifts = self.coupling.values(self.weights * leaving[:, None])
            self.coupling = Coupling(self.coupling.loadings[:, sources] * kept[:, None], shifts)

    def _take_weights(self, active: Ints, weights: Floats) -> None:
        self.weights[:] = weights.mean(axis=0)
        self.weights[active] = weights

    def _conform(self, linear: int, width: int) -> None:
        if self.folded is not None and linear > self.linear:
            at = [1 + self.linear] * (linear - self.linear)
            grams = np.insert(np.insert(self.folded.grams, at, 0, axis=1), at, 0, axis=2)
            self.folded = WeightMoments(grams, np.insert(self.folded.crosses, at, 0, axis=1))
            loadings, shifts = self.coupling
            self.coupling = Coupling(np.insert(loadings, at, 0, axis=2), shifts)
        self.linear, width = linear, width if self._curved else 1 + linear
        self.weights = np.zeros((len(self.weights), width), np.float32)

    def _kinds(self, basis: Basis) -> list[tuple[slice, Floats, float]]:
        """Each kind of term: its place, its groups, and the variance of its terms in all."""
        curves = self.weights.shape[1] - 1 - self.linear  # grouped in bands, from fine to broad
        return [
            (slice(1), np.zeros(1), 1.0),
            (slice(1, 1 + self.linear), basis.groups, basis.variance),
            (slice(1 + self.linear, None), np.log2(np.arange(curves, 0, -1)) // 1.5, 1.0),
        ]

    def _precisions(self, basis: Basis, actions: int) -> Precisions:
        kinds = self._kinds(basis)
        contrast, shared = (
            np.concatenate(
                [size / v.of(groups) for v, (_, groups, size) in zip(own, kinds, strict=True)]
            )
            for own in (self.contrast, self.shared)
        )
        shared[0] = 1 / self._wide
        return Precisions(contrast, shared / actions)

    def _revise(self, basis: Basis, solution: Solution, prior: Precisions, noise: float) -> float:
        settings, actions = self.settings, len(solution.weights)
        contrasts, squared, shared = hierarchy.measured(solution, prior)
        mean = solution.weights.mean(axis=0)
        sizes = ((solution.weights - mean) ** 2).sum(axis=0) * prior.contrast / noise
        shared_sizes = actions * mean**2 * prior.shared / noise
        for kind, (at, groups, _) in enumerate(self._kinds(basis)):
            spread = settings.intercept_spread if kind == INTERCEPT else settings.guess_spread
            between = (0.0, settings.field_spread, settings.band_spread)[kind]
            found = VarianceEvidence.of(
                groups, self.contrast[kind], sizes[at], contrasts[at], squared[at]
            )
            if not self._saturated:
                own = self.contrast[kind]
                self.contrast[kind] = own.revised(found, self._guesses[kind], spread, between)
            if kind != INTERCEPT:
                own, guess = self.shared[kind], settings.shared_share * self._guesses[kind]
                found = VarianceEvidence.of(
                    groups, own, shared_sizes[at], shared[at], shared[at] ** 2
                )
                self.shared[kind] = own.revised(found, guess, spread, between)
        return float(contrasts.sum() + shared.sum())

    def state(self) -> State:
        folded = None
        if self.folded is not None:  # a Gram matrix is symmetric
            rows, columns = np.triu_indices(self.folded.grams.shape[1])
            folded = {"grams": self.folded.grams[:, rows, columns], "crosses": self.folded.crosses}
            folded |= self.coupling._asdict()
        return {
            "contrast": [each.state() for each in self.contrast],
            "shared": [each.state() for each in self.shared],
            "odds": [self.prior_odds, self.odds],
            "linear": self.linear,
            "weights": self.weights,
            "roots": self.roots,
            "folded": folded,
        }

    def restore(self, state: State) -> None:
        self.contrast = [Variances.from_state(each) for each in state["contrast"]]
        self.shared = [Variances.from_state(each) for each in state["shared"]]
        self.prior_odds, self.odds = state["odds"]
        self.linear, self.weights = state["linear"], state["weights"]
        self.roots, self.folded = triangular(state["roots"]), None
        if (folded := state["folded"]) is not None:
            (rows, columns), grams = (
                np.triu_indices(self.weights.shape[1]),
                np.empty(self.roots.shape),
            )
            grams[:, rows, columns] = grams[:, columns, rows] = folded["grams"]
            self.folded = WeightMoments(grams, folded["crosses"])
            self.coupling = Coupling(folded["loadings"], folded["shifts"])


def _moments_of(
    features: Singles, members: Ints, curvature: Floats, targets: Floats, shape: tuple[int, ...]
) -> WeightMoments:
    count, width = shape
    grams, crosses = np.empty((count, width, width)), np.empty((count, width))
    order, roots = _by_member(members, count), np.sqrt(curvature)
    for member, span in enumerate(pairwise(np.searchsorted(members[order], range(count + 1)))):
        rows = order[slice(*span)]
        scaled = _scaled(features, rows, roots, width)
        grams[member] = scaled.T @ scaled
        crosses[member] = (roots[rows] * targets[rows]).astype(np.float32) @ scaled
    # Sums in single precision can fall just short of positive definite.
    np.einsum("aii->ai", grams)[:] *= 1 + 2e-5
    return WeightMoments(grams, crosses)


@kernel
def _scaled(features: Singles, rows: Ints, factors: Floats, width: int) -> Singles:
    scaled = np.empty((len(rows), width), np.float32)
    for at in range(len(rows)):
        factor, row = np.float32(factors[rows[at]]), rows[at]
        for term in range(width):
            scaled[at, term] = factor * features[row, term]
    return scaled


@kernel
def _means(features: Singles, members: Ints, weights: Singles) -> Floats:
    means = np.empty(len(members))
    for row in range(len(members)):
        means[row] = dot(weights, members[row], features, row)
    return means


@kernel
def dense_links(features: Singles, members: Ints, weights: Singles, roots: Singles) -> Floats:
    """(2, rows, members): the mean and variance of each link."""
    found, pooled = np.empty((2, len(features), len(members))), -1
    errors = np.empty((min(len(features), _TILE), roots.shape[1]), np.float32)
    for action in range(len(members)):
        member = members[action]
        if member == 0 and pooled >= 0:
            for row in range(len(features)):
                found[0, row, action], found[1, row, action] = (
                    found[0, row, pooled],
                    found[1, row, pooled],
                )
            continue
        pooled = action if member == 0 else pooled
        for first in range(0, len(features), _TILE):
            count = min(_TILE, len(features) - first)
            multiply(features[first:], roots[member], errors, count, True)
            for row in range(count):
                found[0, first + row, action] = dot(weights, member, features, first + row)
                found[1, first + row, action] = dot(errors, row, errors, row)
    return found


@kernel
def _by_member(members: Ints, count: int) -> Ints:
    """The order that sorts them, by counting."""
    order, places = np.empty(len(members), np.int64), np.zeros(count + 1, np.int64)
    for member in members:
        places[member + 1] += 1
    for member in range(count):
        places[member + 1] += places[member]
    for row, member in enumerate(members):
        order[places[member]] = row
        places[member] += 1
    return order


@kernel
def _gather(features: Singles, members: Ints, rows: Ints, gathered: Singles) -> int:
    """Copy the first of `rows`, as far as they have one member, and count them."""
    count = 0
    while count < len(rows) and members[rows[count]] == members[rows[0]]:
        row = rows[count]
        for term in range(gathered.shape[1]):
            gathered[count, term] = features[row, term]
        count += 1
    return count


@kernel
def _variances(features: Singles, members: Ints, roots: Singles) -> Floats:
    variances, width = np.empty(len(members)), roots.shape[1]
    gathered, errors = np.empty((_TILE, width), np.float32), np.empty((_TILE, width), np.float32)
    order, at = _by_member(members, len(roots)), 0
    while at < len(order):
        count = _gather(features, members, order[at : at + _TILE], gathered)
        multiply(gathered, roots[members[order[at]]], errors, count, True)
        for own in range(count):
            variances[order[at + own]] = dot(errors, own, errors, own)
        at += count
    return variances


@kernel
def _update(
    features: Singles, members: Ints, table: Floats, targets: Floats, counts: Floats, form: int,
    weights: Singles, roots: Singles, means: Floats, variances: Floats,
) -> tuple[Floats, Floats]:  # fmt: skip
    """The Kalman update. The mean's moves are gathered in `pull`, in the root's coordinates.

    Of the rounds that would barely shrink the covariance, a sample does so for all. The others move
    only the mean, so the errors of the next rounds can be found together.
    """
    gradients, curvatures, width = np.empty(len(members)), np.empty(len(members)), roots.shape[1]
    gathered, errors = np.empty((_TILE, width), np.float32), np.empty((_TILE, width), np.float32)
    pull, order = np.zeros((1, width), np.float32), _by_member(members, len(roots))
    at, reach = 0, 1
    while at < len(order):
        member, count = (
            members[order[at]],
            _gather(features, members, order[at : at + reach], gathered),
        )
        root, own = roots[member], 0
        multiply(gathered, root, errors, count, True)
        for own in range(count):
            row, variance = order[at + own], dot(errors, own, errors, own)
            means[row] += dot(weights, member, gathered, own) + dot(pull, 0, errors, own)
            elsewhere = variances[row]
            variances[row] += variance
            gradient, curvature = matched(
                means[row], variances[row], targets[row], counts[row], form
            )
            gradients[row], curvatures[row] = gradient, curvature
            for axis in range(width):
                pull[0, axis] += np.float32(gradient) * errors[own, axis]
            precision = curvature / (1 + curvature * elsewhere)
            share, draw = precision * variance / _LEAST_LEVERAGE, table[row, TIME] * _GOLDEN
            if share > draw - math.floor(draw):
                shrink(root, errors[own:], precision / min(share, 1.0), pull)
                reach = 0
                break
        at, reach = at + own + 1, min(max(4 * reach, 1), _TILE)
        if at == len(order) or members[order[at]] != member:
            for term in range(width):
                weights[member, term] += dot(pull, 0, root, term)
            pull[:] = 0
    return gradients, curvatures
