"""The dense features of a row: a constant, linear terms and kernel terms.

Linear terms are the standardised columns or, for a wide table, its principal components and the
columns that plainly matter. Kernel terms are Nyström features (Williams and Seeger, 2001) of a
Cauchy kernel over the linear terms.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import kernel
from regretless.core.matrices import LANES, aligned, multiply
from regretless.core.model_file import State
from regretless.features.entries import Entries
from regretless.features.scales import NO_SCALES, Commonness, Scales, encode

COMPONENTS = -1.0  # the group of the principal components

_TILE = 32  # rows expanded at once
_SAMPLE = 2048
_MOST_TELLING = 32


class KernelMap(NamedTuple):
    metric: Singles  # (linear terms, axes): to the space in which distances are taken
    landmarks: Singles  # (axes, landmarks), times -2
    offsets: Singles  # (2, landmarks): 1 + its squared length, and the mean similarity to it
    mixing: Singles  # (landmarks, kernel terms): similarities to uncorrelated terms


_EMPTY = np.empty((0, 0), np.float32)
_NO_KERNEL = KernelMap(_EMPTY, _EMPTY, np.empty((2, 0), np.float32), _EMPTY)


@dataclass(frozen=True)
class Basis:
    scales: Scales
    components: Singles  # (columns, the first linear terms)
    direct: Ints  # the columns that are the other linear terms
    centres: Singles  # of the linear terms
    variance: float  # theirs in all
    kernel: KernelMap = _NO_KERNEL
    curves: int = 0  # kernel terms

    @property
    def groups(self) -> Floats:
        """Of each linear term."""
        own = self.scales.groups[self.direct]
        return np.concatenate([np.full(self.components.shape[1], COMPONENTS), own])

    @property
    def width(self) -> int:
        return 1 + len(self.centres) + self.curves

    @cached_property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """For the kernel `expand`."""
        scales, linear = self.scales, (self.components, self.direct, self.centres)
        return scales.places, scales.discounts, scales.standards, *linear, *self.kernel

    def expand(self, entries: Entries) -> tuple[Singles, Floats, int]:
        """The rows' features, each entry's value if no feature reads it, and the count of those."""
        features = np.empty((len(entries.starts) - 1, self.width), np.float32)
        rare = np.empty(len(entries.keys))
        return features, rare, expand(*entries, self.arrays, features, rare)

    def squared_slopes(self, features: Singles, weights: Singles) -> Floats:
        """Along each linear term, the mean of those of the curves that have these `weights`."""
        metric, landmarks, offsets, mixing = self.kernel
        points, linear = features[:, 1 : 1 + len(metric)] @ metric, len(self.centres)
        landmarks = np.pad(landmarks, ((0, points.shape[1] - len(landmarks)), (0, 0)))
        distances = points @ landmarks + (points**2).sum(axis=1, keepdims=True) + offsets[0]
        pulls = (weights[:, 1 + linear :] @ mixing[:, : self.curves].T)[:, None] / distances**2
        slopes = 2 * pulls.sum(axis=2, keepdims=True) * points + pulls @ landmarks.T
        slopes = slopes.reshape(-1, len(landmarks))
        squares = (metric @ (slopes.T @ slopes / len(slopes)) * metric).sum(axis=1)
        return np.pad(squares.astype(float), (0, linear - len(metric)))

    def extended(self, sample: Entries, rule: Commonness, bent: Ints) -> "Basis":
        """With linear terms for what has become common, after the old ones."""
        scales = self.scales.extended(sample, rule).with_splines(bent)
        encoded = scales.encode(sample)
        unused = np.ptp(encoded, axis=0) > 0
        unused[self.direct] = unused[np.flatnonzero(self.components.any(axis=1))] = False
        new = np.flatnonzero(unused)
        same = all(map(np.array_equal, scales, self.scales))
        if same or len(new) + len(self.centres) > rule.terms:
            return self
        # Rounds that are already summed lacked these, so a new term must be 0 where it is absent.
        centres = np.pad(self.centres, (0, len(new)))
        return replace(self, scales=scales, direct=np.append(self.direct, new), centres=centres)

    def renumbered(self, kept: Ints) -> "Basis":
        """For a vocabulary that has only the keys `kept`, in that order."""
        scales, kept = self.scales, kept[kept < len(self.scales.places)]
        scales = scales._replace(places=scales.places[kept], discounts=scales.discounts[kept])
        return replace(self, scales=scales)

    def state(self) -> State:
        scales, nystrom = self.scales, self.kernel
        return {
            "scales": [scales.places, scales.standards, scales.groups, scales.discounts],
            "linear": [self.components, self.direct, self.centres, self.variance],
            "kernel": [nystrom.metric, nystrom.landmarks, nystrom.offsets, nystrom.mixing],
            "curves": self.curves,
        }

    @staticmethod
    def from_state(state: State) -> "Basis":
        components, direct, centres, variance = state["linear"]
        scales, nystrom = Scales(*state["scales"]), KernelMap(*map(aligned, state["kernel"]))
        return Basis(scales, components, direct, centres, variance, nystrom, state["curves"])


NO_BASIS = Basis(NO_SCALES, _EMPTY, np.empty(0, np.int64), np.empty(0, np.float32), 1.0)


def sample_rows(count: int) -> Ints:
    """Rows to fit a basis to, half of them the latest."""
    if count <= _SAMPLE:
        return np.arange(count)
    half = _SAMPLE // 2
    # Uneven steps, so that a column which cycles is not seen at one phase only.
    spread = np.arange(half) * (5**0.5 - 1) / 2 % 1 * (count - half)
    return np.concatenate([np.sort(spread.astype(np.int64)), np.arange(count - half, count)])


def linear_basis(
    sample: Entries, rule: Commonness, bent: Ints, actions: Ints, rewards: Floats
) -> Basis:
    """At most `rule.terms` linear terms.

    Where there are more columns, those that move `rewards` within `actions` are kept whole.
    """
    scales, most = NO_SCALES.extended(sample, rule).with_splines(bent), rule.terms
    encoded = scales.encode(sample)
    direct, components = np.flatnonzero(np.ptp(encoded, axis=0) > 0), _EMPTY
    terms = encoded[:, direct]
    if len(direct) > most:
        flags = np.intersect1d(direct, scales.places[:, 1])[: most // 4]
        centred = encoded - encoded.mean(axis=0)
        centred[:, flags] = 0
        components = _components(centred, most // 4)
        direct = np.union1d(flags, _telling(centred, actions, rewards)[:_MOST_TELLING])
        terms = np.hstack([encoded @ components, encoded[:, direct]])
    variance = float(terms.var(axis=0).sum()) or 1.0
    return Basis(scales, components, direct, terms.mean(axis=0), variance)


def with_kernel(basis: Basis, terms: Singles, metric: Floats, landmarks: int, most: int) -> Basis:
    """Add at `most` this many kernel terms, whose variances add up to 1.

    `terms` are a sample's linear terms, and distances are taken between rows of `terms @ metric`.
    """
    points = terms @ metric.astype(np.float32)
    if not (spread := float(points.var(axis=0).sum()) ** 0.5) or not most:
        return basis
    points /= spread
    centres = _cluster_centres(points, landmarks)
    values, vectors = np.linalg.eigh(1 / (1 + _distances(centres, centres).astype(float)))
    sound = values > 1e-5 * values[-1]
    whitening = (vectors[:, sound] / np.sqrt(values[sound])).astype(np.float32)
    similarities = 1 / (1 + _distances(points, centres))
    typical = similarities.mean(axis=0)
    curves = (similarities - typical) @ whitening
    values, vectors = np.linalg.eigh((curves.T @ curves).astype(float) / len(curves))

    if not (count := min(most, int(np.count_nonzero(values > 1e-6)))):
        return basis
    mixing = whitening @ vectors[:, -count:] / np.sqrt(values[-count:].sum())
    offsets = [1 + (centres**2).sum(axis=1), typical]
    parts = _padded(metric / spread), -2 * centres.T, offsets, _padded(mixing)
    nystrom = KernelMap(*(aligned(np.asarray(part)) for part in parts))
    return replace(basis, kernel=nystrom, curves=count)


def _padded(matrix: np.ndarray) -> np.ndarray:
    return np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % LANES)))


def _components(centred: Singles, count: int) -> Singles:
    """The leading principal axes, by a few rounds of subspace iteration."""
    axes = np.random.default_rng(0).standard_normal((centred.shape[1], count + 16), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes)).Q
    scores = centred @ axes
    rotation = np.linalg.eigh(scores.T @ scores).eigenvectors[:, ::-1][:, :count]
    return np.ascontiguousarray(axes @ rotation * centred.any(axis=0, keepdims=True).T, np.float32)


def _telling(centred: Singles, actions: Ints, rewards: Floats) -> Ints:
    """Columns whose tie to the rewards is too strong for luck among so many, best first."""
    scores = np.zeros(centred.shape[1])
    tested = np.flatnonzero(np.bincount(actions) >= 16)
    for action in tested:
        own, values = centred[actions == action], rewards[actions == action]
        products = (own - own.mean(axis=0)) * (values - values.mean())[:, None]
        scores += products.sum(axis=0) ** 2 / ((products**2).sum(axis=0) + 1e-12)
    count = np.count_nonzero(scores > chdtri(max(len(tested), 1), 0.2 / len(scores)))
    return np.argsort(-scores, kind="stable")[:count]


def _cluster_centres(points: Singles, count: int) -> Singles:
    """Distinct points, moved by two rounds of k-means."""
    drawn = points[np.random.default_rng(len(points)).permutation(len(points))[: 4 * count]]
    first = list({point.tobytes(): row for row, point in enumerate(drawn)}.values())
    centres = drawn[first[:count]]
    for _ in range(2):
        nearest = np.zeros((len(points), len(centres)), np.float32)
        nearest[np.arange(len(points)), _distances(points, centres).argmin(axis=1)] = 1
        centres = (nearest.T @ points + centres / 64) / (nearest.sum(axis=0)[:, None] + 1 / 64)
    return centres


def _distances(points: Singles, centres: Singles) -> Singles:
    squares: Singles = points @ (-2 * centres.T)
    squares += (points**2).sum(axis=1)[:, None]
    squares += (centres**2).sum(axis=1)
    return np.maximum(squares, 0, out=squares)


@kernel
def expand(
    starts: Ints, items: Floats, keys: Ints, arrays: tuple[np.ndarray, ...], features: Singles,
    rare: Floats,
) -> int:  # fmt: skip
    """Fill in what `Basis.expand` returns."""
    places, discounts, standards, components, direct, centres = arrays[:6]
    metric, landmarks, offsets, mixing = arrays[6:]
    rows, linear, reduced, one = len(starts) - 1, len(centres), components.shape[1], np.float32(1)
    tile, unread = min(rows, _TILE), 0
    encoded, terms = (
        np.empty((tile, len(standards)), np.float32),
        np.empty((tile, linear), np.float32),
    )
    points, curves = (
        np.empty((tile, metric.shape[1]), np.float32),
        np.empty((tile, mixing.shape[1]), np.float32),
    )
    similarities = np.empty((tile, len(mixing)), np.float32)
    for first in range(0, rows, _TILE):
        count = min(_TILE, rows - first)
        unread += encode(
            starts[first : first + count + 1],
            items,
            keys,
            places,
            discounts,
            standards,
            encoded,
            rare,
        )
        multiply(encoded, components, terms, count, False)
        for row in range(count):
            for term in range(len(direct)):
                terms[row, reduced + term] = encoded[row, direct[term]]
            for term in range(linear):
                terms[row, term] -= centres[term]
        multiply(terms, metric, points, count, False)
        multiply(points, landmarks, similarities, count, False)
        for row in range(count):
            length = np.float32(0)
            for axis in range(points.shape[1]):
                length += points[row, axis] * points[row, axis]
            for landmark in range(len(mixing)):
                distance = similarities[row, landmark] + length + offsets[0, landmark]
                similarities[row, landmark] = (
                    one / (distance if distance > one else one) - offsets[1, landmark]
                )
        multiply(similarities, mixing, curves, count, False)
        for row in range(count):
            own = features[first + row]
            own[0], straight, curved = one, own[1:], own[1 + linear :]
            for term in range(linear):
                straight[term] = terms[row, term]
            for term in range(len(curved)):
                curved[term] = curves[row, term]
    return unread
