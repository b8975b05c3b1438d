"""A head predicts one thing about a reward: its chance, or its size.

It averages a regression on the context with one in which the context moves all actions alike, by
their evidence. Trees then move the result by as much as their past predictions earned.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.model_file import State
from regretless.models.bayes import head_kernels as kernels
from regretless.models.bayes import posterior, trees
from regretless.models.bayes.head_kernels import (
    LOGISTIC,
    NOISE,
    ODDS,
    SHORTFALL,
    TREE_GAIN,
    TREE_SIZE,
    WATCHED,
)
from regretless.models.bayes.levels import Levelling
from regretless.models.bayes.posterior import Prior, Solution, Sums
from regretless.models.bayes.rows import Rows
from regretless.models.bayes.sharing import GUESSES, Sharing, fit_sharing

# At these log odds the context matters for good. A good policy plays each action only where it
# pays, so once its early mistakes are forgotten the context would seem to matter no longer.
PROOF = 7.0
KEPT_VARIANCE = 0.95  # for the same reason, the most that a turn shrinks the prior while forgetting
_RECORD_KEPT = 0.6  # of the trees' record at a refit, since the new trees are not the old
SHORTFALL_NEEDS, _SURPLUS_NEEDS = 1.0, 4.0  # standard errors
_MOST_TURNS = 6


class Setting(NamedTuple):
    """What a fit needs to know beyond its rows."""

    terms: list[str]  # the column behind each of the context's straight terms
    traits: list[str]  # the same for the actions' features
    members: int  # the actions with a regression of their own; the rest share one more
    slots: int
    shares: bool  # whether there are features, or too many actions, to share over
    timely: bool  # whether the order of the rounds can be read as time


@dataclass
class Head:
    prior: Prior
    sharing: Sharing | None
    weights: Singles  # (members + 1, features)
    roots: Singles  # (members + 1, features, features)
    plain: Singles  # the weights if the context moves all actions alike
    plain_variances: Floats  # of each constant among those
    splits: Ints
    cuts: Singles
    leaves: Singles
    scalars: Floats

    def __post_init__(self) -> None:
        # Starting on a cache line makes the hottest loop a quarter faster.
        spare = np.empty(self.roots.size + 16, np.float32)
        aligned = spare[-spare.ctypes.data % 64 // 4 :][: self.roots.size].reshape(self.roots.shape)
        aligned[:] = self.roots
        self.roots = aligned

    @property
    def belief(self) -> float:
        """The chance that the context changes the differences between actions."""
        return float(expit(self.scalars[ODDS]))

    def predict(self, features: Singles, members: Ints, found: Floats) -> None:
        kernels.predict_rows(
            features, members, self.weights, self.roots, self.plain, self.plain_variances,
            self.splits, self.cuts, self.leaves, self.scalars, found,
        )  # fmt: skip

    def learn(
        self,
        features: Singles,
        slots: Ints,
        membership: Ints,
        notes: Floats,
        first: int,
        shared: Floats,
    ) -> None:
        kernels.learn_rows(
            features, slots, membership, notes, first, self.weights, self.roots, self.plain,
            self.plain_variances, self.splits, self.cuts, self.leaves, self.scalars, shared,
        )  # fmt: skip

    def surpassed(self) -> bool:
        """Whether the rewards since the fit have been better than predicted, beyond doubt."""
        return bool(-self.scalars[SHORTFALL] > _SURPLUS_NEEDS * self.scalars[WATCHED] ** 0.5)

    def reset_alarm(self, now: int) -> None:
        self.scalars[[kernels.ALARM, kernels.STEEP_ALARM, kernels.CHANGED_AT]] = 0, 0, -1
        self.scalars[[kernels.CALM_AT, kernels.STEEP_CALM_AT]] = now

    def state(self) -> State:
        return {
            **vars(self),
            "prior": vars(self.prior),
            "sharing": self.sharing and vars(self.sharing),
        }

    @staticmethod
    def from_state(state: State) -> "Head":
        sharing = state["sharing"] and Sharing(**state["sharing"])
        return Head(**{**state, "prior": Prior(**state["prior"]), "sharing": sharing})


class HeadFit:
    """Fits a head, starting from the prior and the record of the one before it."""

    def __init__(self, setting: Setting, scalars: Floats, strength: float, before: Head | None):
        self.setting, self.scalars, self.logistic = setting, scalars, bool(scalars[LOGISTIC])
        self.prior = Prior.guess(strength)
        self.guesses = self.variances = strength * np.array(GUESSES)
        self.fell_short = False  # of the predictions, since the last fit
        if before is not None and before.prior.strength == strength:
            self.prior = before.prior
            self.variances = before.sharing.variances if before.sharing else self.guesses
            scalars[NOISE:] = before.scalars[NOISE:]
            self.fell_short = bool(scalars[SHORTFALL] > SHORTFALL_NEEDS * scalars[WATCHED] ** 0.5)
            scalars[[SHORTFALL, WATCHED]] = 0.0
            scalars[[TREE_GAIN, TREE_SIZE]] *= _RECORD_KEPT

    def fit(self, rows: Rows, forgetful: bool, rng: np.random.Generator) -> tuple[Head, Rows]:
        """The head, and `rows` as it fits them. `forgetful` is whether any past is left out."""
        given = rows
        sharing, shared, rows = self._share(rows)
        levels = Levelling(rows.times, self.logistic, float(self.scalars[kernels.DIRECTION]))
        levels.done |= not self.setting.timely
        for turn in range(_MOST_TURNS):
            precisions, sums, solution = self._solve(rows)
            if not levels.done and (dips := levels.dips(rows, solution, self.scalars[NOISE])).any():
                rows = rows._replace(shifts=rows.shifts + dips, links=rows.links - dips)
                precisions, sums, solution = self._solve(rows)
            links = posterior.links_of(rows, solution.weights)
            fitted, rows = rows, rows.stepped(links, self.logistic)
            self._revise(rows, solution, forgetful)
            if turn and levels.done and self._settled(fitted, links):
                break
        plain = self._weigh_context(fitted, sums, solution, precisions)
        head = self._assemble(rows, sharing, sums, solution, plain, precisions, rng)
        return head, given._replace(links=rows.links + shared, shifts=given.shifts + levels.lowered)

    def rehearse(self, rows: Rows) -> Floats:
        """Each row's link by a quick fit, in which rows of weight zero are held out."""
        _, shared, rows = self._share(rows)
        members, width = self._members(rows), rows.features.shape[1]
        contrast, common = self.prior.precisions(self.setting.terms, width, members)
        sums = posterior.sums_of(rows, members, self.logistic, self.scalars[NOISE])
        plain, _ = posterior.solve_without_contrasts(sums, contrast, common)
        weights = plain + expit(self.scalars[ODDS]) * posterior.departures(sums, plain, contrast)
        return posterior.links_of(rows, weights) + shared

    def _solve(self, rows: Rows) -> tuple[tuple[Floats, Floats], Sums, Solution]:
        members, width = self._members(rows), rows.features.shape[1]
        precisions = self.prior.precisions(self.setting.terms, width, members)
        sums = posterior.sums_of(rows, members, self.logistic, self.scalars[NOISE])
        return precisions, sums, posterior.solve(sums, *precisions)

    def _members(self, rows: Rows) -> int:
        return max(self.setting.members, int(rows.members[-1]) + 1)

    def _settled(self, rows: Rows, links: Floats, tolerance: float = 0.1) -> bool:
        curvature = rows.linearised(self.logistic, 1.0)[0]
        return bool(np.average((links - rows.links) ** 2, weights=curvature) < tolerance)

    def _weigh_context(
        self, rows: Rows, sums: Sums, solution: Solution, precisions: tuple[Floats, Floats]
    ) -> Floats:
        """Set the odds that the context matters, and return the weights if it does not."""
        plain, evidence = posterior.solve_without_contrasts(sums, *precisions)
        if 1 in plain.shape:
            self.scalars[ODDS] = -np.inf
        elif self.scalars[ODDS] < np.inf:
            odds = solution.evidence - evidence
            if self.logistic and odds < PROOF:
                # Laplace's approximation holds near a mode, and the two modes can be far apart.
                odds = solution.evidence + rows.linearisation_constant()
                for _ in range(_MOST_TURNS):
                    links = posterior.links_of(rows, plain)
                    if self._settled(rows, links, 1e-3):
                        break
                    rows = rows.stepped(links, logistic=True)
                    sums = posterior.sums_of(rows, len(plain), True, 1.0)
                    plain, evidence = posterior.solve_without_contrasts(sums, *precisions)
                odds -= evidence + rows.linearisation_constant()
            self.scalars[ODDS] = odds if odds < PROOF else np.inf
        return plain

    def _share(self, rows: Rows) -> tuple[Sharing | None, Floats, Rows]:
        """Features get the first say, so that all they can explain carries over to new actions."""
        setting = self.setting
        if not setting.shares:
            return None, np.zeros(len(rows.slots)), rows
        sharing, shared = fit_sharing(
            rows, (setting.terms, setting.traits), setting.slots, self.logistic,
            self.scalars[NOISE], self.guesses, self.variances,
        )  # fmt: skip
        return (
            sharing,
            shared,
            rows._replace(shifts=rows.shifts + shared, links=rows.links - shared),
        )

    def _revise(self, rows: Rows, solution: Solution, forgetful: bool) -> None:
        revised, used = self.prior.revised(solution, self.setting.terms)
        if forgetful:
            revised.contrast[1:] = np.maximum(
                revised.contrast[1:], KEPT_VARIANCE * self.prior.contrast[1:]
            )
        self.prior = revised
        if not self.logistic:
            squares = float(rows.weights @ (rows.targets - rows.shifts - rows.links) ** 2)
            self.scalars[NOISE] = max(
                (squares + 1) / max(float(rows.weights.sum()) - used + 1, 1), 1e-3
            )

    def _assemble(
        self,
        rows: Rows,
        sharing: Sharing | None,
        sums: Sums,
        solution: Solution,
        plain: Floats,
        precisions: tuple[Floats, Floats],
        rng: np.random.Generator,
    ) -> Head:
        contrast, members = precisions[0], self.setting.members
        forest = trees.grow(
            rows._replace(links=posterior.links_of(rows, plain)),
            members, len(self.setting.terms), self.logistic, rng,
        )  # fmt: skip
        weights, roots = solution.weights, posterior.covariance_roots(solution, *precisions)
        variances = 1 / (sums.grams[:, 0, 0] + contrast[0])
        if len(weights) == members:  # no rounds for the last member yet: it starts as the average
            weights, plain = (np.vstack([w, w.mean(axis=0)]) for w in (weights, plain))
            roots = np.concatenate([roots, [np.diag(contrast**-0.5)]], dtype=np.float32)
            variances = np.append(variances, 1 / contrast[0])
        weights32, plain32 = weights.astype(np.float32), plain.astype(np.float32)
        return Head(
            self.prior, sharing, weights32, roots, plain32, variances, *forest, self.scalars
        )
