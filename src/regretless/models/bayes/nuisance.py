"""Effects that all actions share, integrated out of the likelihood of the actions' weights.

That couples the actions: their precision becomes block-diagonal less a matrix of low rank. So
rounds of one action alone, at a level of their own, say nothing of how it compares with the others.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import kernel
from regretless.models.bayes.hierarchy import Solution, solved


class Coupling(NamedTuple):
    """With U the rows of `loadings`, the precision loses UᵀU and the linear term Uᵀ shifts."""

    loadings: Floats  # (rank, members, features)
    shifts: Floats

    def joined(self, other: "Coupling") -> "Coupling":
        return Coupling(*map(np.concatenate, zip(self, other, strict=True)))

    def values(self, weights: Floats | Singles) -> Floats:
        """Of the whitened effects, given the actions' weights."""
        return self.shifts - np.tensordot(self.loadings, weights, 2)

    def reduced(self, rank: int, scales: Floats) -> tuple["Coupling", "Coupling"]:
        """The directions that matter most, for weights measured on these `scales`, and the rest."""
        scaled = (self.loadings / scales).reshape(len(self.shifts), scales.size)
        axes = np.linalg.eigh(scaled @ scaled.T).eigenvectors[:, ::-1].T
        loadings, shifts = np.tensordot(axes, self.loadings, 1), axes @ self.shifts
        return Coupling(loadings[:rank], shifts[:rank]), Coupling(loadings[rank:], shifts[rank:])


class Nuisance(NamedTuple):
    groups: Ints  # (kinds, rounds): the effects that each round has, or -1
    means: Floats  # of the effects' prior
    root: Floats  # (effects, rank): of its covariance

    def links(self, effects: Floats) -> Floats:
        return np.append(effects, 0)[self.groups].sum(axis=0)  # type: ignore[no-any-return]

    def coupling(
        self, features: Singles, members: Ints, curvature: Floats, targets: Floats,
        shape: tuple[int, ...],
    ) -> tuple[Coupling, Floats]:  # fmt: skip
        """Also the matrix that takes the whitened effects back. `targets` are less the `means`."""
        count, rank = self.root.shape
        if not rank:
            return Coupling(np.empty((0, *shape)), np.empty(0)), self.root
        gram, totals, sums = np.zeros((count, count)), np.zeros(count), np.zeros((count, *shape))
        _sum_groups(self.groups, features, members, curvature, targets, gram, totals, sums)
        lower = np.linalg.cholesky(self.root.T @ gram @ self.root + np.eye(rank))
        whitening = solve_triangular(lower, self.root.T, lower=True)
        return Coupling(np.tensordot(whitening, sums, 1), whitening @ totals), whitening.T


def coupled(solution: Solution, coupling: Coupling) -> tuple[Floats, Floats]:
    """By Woodbury's identity: the weights' mean, and a root of what their covariance gains."""
    moves = solved(solution, coupling.loadings)
    kept = np.eye(len(moves)) - np.tensordot(coupling.loadings, moves, ((1, 2), (1, 2)))
    values, axes = np.linalg.eigh(kept)
    axes /= np.sqrt(np.maximum(values, 1e-7))
    root = np.tensordot(axes.T, moves, 1)
    return solution.weights - np.tensordot(coupling.values(solution.weights) @ axes, root, 1), root


@kernel
def _sum_groups(
    groups: Ints, features: Singles, members: Ints, curvature: Floats, targets: Floats,
    gram: Floats, totals: Floats, sums: Floats,
) -> None:  # fmt: skip
    for row in range(len(members)):
        member, weight = members[row], curvature[row]
        for kind in range(len(groups)):
            group = groups[kind, row]
            if group >= 0:
                totals[group] += weight * targets[row]
                for other in range(len(groups)):
                    gram[group, groups[other, row]] += weight * (groups[other, row] >= 0)
                for term in range(sums.shape[2]):
                    sums[group, member, term] += weight * features[row, term]
