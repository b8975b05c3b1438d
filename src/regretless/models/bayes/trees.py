"""Small boosted trees for each action. They find the thresholds that smooth features blur."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import kernel
from regretless.models.bayes.rows import Rows

TREES, DEPTH, BINS = 20, 4, 32
RATE = 0.3
DAMPING = 2.0  # the prior precision of a leaf
LEAST_GAIN = 1.0
COLUMN_SHARE = 0.6
FEWEST_ROWS = 100
LEAVES = 2**DEPTH

Bins = NDArray[np.uint8]


class Forest(NamedTuple):
    """Each part is (actions, trees, LEAVES). Node n has children 2n and 2n + 1; the root is 1."""

    splits: Ints  # a position in the features
    cuts: Singles
    leaves: Singles


def grow(
    rows: Rows, actions: int, straight: int, logistic: bool, rng: np.random.Generator
) -> Forest:
    """Boost from `rows.links`, over the straight terms."""
    shape = (actions, TREES if straight and len(rows.members) >= FEWEST_ROWS else 0, LEAVES)
    forest = Forest(np.zeros(shape, np.int64), *np.zeros((2, *shape), np.float32))
    if not shape[1]:
        return forest
    sample = np.sort(rows.features[:: len(rows.members) // 2048 + 1, 1 : 1 + straight], axis=0)
    edges = np.full((straight, BINS), np.inf, np.float32)
    for term, values in enumerate(sample.T):
        found = _edges(values)
        edges[term, : len(found)] = found
    bins = np.empty((len(rows.members), straight), np.uint8)
    _bin(rows.features, edges, bins)
    links, tried = rows.links + rows.shifts, math.ceil(COLUMN_SHARE * straight)
    for action, span in enumerate(rows.spans(actions)):
        columns = np.sort(rng.random((TREES, straight)).argsort(axis=1)[:, :tried], axis=1)
        _boost(
            bins[span], edges, columns, rows.targets[span], rows.weights[span], links[span],
            logistic, forest.splits[action], forest.cuts[action], forest.leaves[action],
        )  # fmt: skip
    return forest


def _edges(ordered: Singles) -> Singles:
    """Cuts near the quantiles, each halfway between two distinct values."""
    distinct = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    middles: Singles = (distinct[1:] + distinct[:-1]) / 2
    if len(middles) < BINS:
        return middles
    # Half follow the rows and half the distinct values, which a common value cannot crowd out.
    steps = np.arange(1, BINS // 2) / (BINS // 2)
    by_rows = np.searchsorted(middles, ordered[(steps * len(ordered)).astype(np.int64)])
    by_values: Ints = ((np.append(steps, 1) - 1 / BINS) * len(middles)).astype(np.int64)
    chosen: Ints = np.union1d(np.minimum(by_rows, len(middles) - 1), by_values)
    return middles[chosen]


@kernel
def forest_sum(features: Singles, splits: Ints, cuts: Singles, leaves: Singles) -> float:
    """What one action's trees add to the link."""
    total, two = 0.0, np.uint64(2)  # unsigned, to spare each step a check for a negative index
    for tree in range(len(splits)):
        node = np.uint64(1)
        while node < np.uint64(LEAVES):  # a counted loop compiles to gathers, five times slower
            right = features[np.uint64(splits[tree, node])] > cuts[tree, node]
            node = two * node + np.uint64(right)
        total += leaves[tree, node - np.uint64(LEAVES)]
    return total


@kernel
def _bin(features: Singles, edges: Singles, bins: Bins) -> None:
    for row in range(len(bins)):
        for term in range(len(edges)):
            below, step = 0, BINS // 2
            while step:
                below += step * int(features[row, 1 + term] > edges[term, below + step - 1])
                step //= 2
            bins[row, term] = below


@kernel
def _best_split(sums: Singles) -> tuple[int, int]:
    """The column and last left bin of the best split of (columns, BINS, 2) sums, if any pays."""
    pull = curvature = 0.0
    for bin_ in range(BINS):
        pull += sums[0, bin_, 0]
        curvature += sums[0, bin_, 1]
    best, found = pull**2 / (curvature + DAMPING) + LEAST_GAIN, (0, BINS - 1)
    for column in range(len(sums) if curvature > 0 else 0):
        left_pull = left = 0.0
        for bin_ in range(BINS - 1):
            if sums[column, bin_, 1] > 0:
                left_pull += sums[column, bin_, 0]
                left += sums[column, bin_, 1]
                score = left_pull**2 / (left + DAMPING)
                score += (pull - left_pull) ** 2 / (curvature - left + DAMPING)
                if score > best:
                    best, found = score, (column, bin_)
    return found


@kernel
def _boost(
    bins: Bins, edges: Singles, columns: Ints, targets: Floats, weights: Floats, links: Floats,
    logistic: bool, splits: Ints, cuts: Singles, leaves: Singles,
) -> None:  # fmt: skip
    count, tried = len(bins), columns.shape[1]
    nodes, slopes = np.empty(count, np.int64), np.empty((count, 2), np.float32)
    last_left = np.empty(LEAVES, np.int64)
    for tree in range(len(splits)):
        own = columns[tree]
        for row in range(count):
            mean = 1 / (1 + math.exp(-links[row])) if logistic else links[row]
            slopes[row, 0] = weights[row] * (targets[row] - mean)
            slopes[row, 1] = weights[row] * (mean * (1 - mean) if logistic else 1.0)
            nodes[row] = 1
        for depth in range(DEPTH):
            first = 1 << depth
            sums = np.zeros((first, tried, BINS, 2), np.float32)
            for row in range(count):
                at, pull, curvature = np.uint64(nodes[row] - first), slopes[row, 0], slopes[row, 1]
                for column in range(tried):
                    bin_ = bins[row, np.uint64(own[column])]
                    sums[at, column, bin_, 0] += pull
                    sums[at, column, bin_, 1] += curvature
            for node in range(first, 2 * first):
                column, last_left[node] = _best_split(sums[node - first])
                splits[tree, node] = 1 + own[column]
                cuts[tree, node] = edges[own[column], last_left[node]]
            for row in range(count):
                node = nodes[row]
                nodes[row] = 2 * node + int(bins[row, splits[tree, node] - 1] > last_left[node])
        totals = np.zeros((LEAVES, 2))
        for row in range(count):
            totals[nodes[row] - LEAVES, 0] += slopes[row, 0]
            totals[nodes[row] - LEAVES, 1] += slopes[row, 1]
        for leaf in range(LEAVES):
            leaves[tree, leaf] = RATE * totals[leaf, 0] / (totals[leaf, 1] + DAMPING)
        for row in range(count):
            links[row] += leaves[tree, nodes[row] - LEAVES]
