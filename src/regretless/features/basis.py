"""Raw cells to the features of a Bayesian model: a constant, straight terms and curved ones.

Straight terms are the encoded columns or, for a wide table, its principal components and the
columns that plainly matter. Curved terms are Nyström features of a Cauchy kernel over them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from regretless.core.arrays import Floats, Ints, Singles, frozen
from regretless.core.contexts import Layout
from regretless.core.kernel import kernel
from regretless.core.model_file import State
from regretless.features.encoding import NUMBER, Encoding, encode

LANDMARKS = 128
FEWEST_CURVES = 64
COMPONENT = "\0"  # starts the name of a term that is no single column

_LANE = 32  # loops over a multiple of this many singles have no slow remainder
_SAMPLE = 2048
_FLAG_SIZE = 1.4  # puts two categories about as far apart as two standard scores


@dataclass(frozen=True)
class Basis:
    encoding: Encoding
    names: list[str]  # the column behind each straight term
    direct: Ints  # the encoded features that are straight terms as they stand
    components: Floats  # (further straight terms, encoded features)
    centres: Floats
    scales: Floats
    metric: Singles  # stretches the straight terms before distances are taken
    landmarks: Singles  # (straight terms, landmarks)
    typical: Singles  # the mean similarity to each landmark
    mixing: Singles  # (landmarks, all terms): similarities to uncorrelated curved terms

    @property
    def width(self) -> int:
        return int(self.mixing.shape[1])

    @property
    def straight(self) -> int:
        """The number of straight terms. They follow the constant."""
        return len(self.centres)

    def expand(self, layout: Layout, cells: Floats) -> tuple[Singles, int]:
        """The features of read-only rows, and how many of their values no feature stands for."""
        features = np.empty((len(cells), self.mixing.shape[1]), np.float32)
        unread = _expand(
            cells, self.encoding.plan(layout), self.direct, self.components, self.centres,
            self.scales, self.metric, self.landmarks, self.typical, self.mixing, features,
        )  # fmt: skip
        return features, unread

    def state(self) -> State:
        return {**vars(self), "encoding": self.encoding.state()}

    @staticmethod
    def from_state(state: State) -> "Basis":
        return Basis(**{**state, "encoding": Encoding.from_state(state["encoding"])})


def sample_of(cells: Floats) -> Floats:
    """Read-only rows from all of `cells`, half of them the latest, to fit a basis to."""
    rows = np.arange(len(cells))
    if len(cells) > _SAMPLE:
        half = _SAMPLE // 2
        # Uneven steps, so that a column which cycles is not seen at one phase only.
        spread = np.arange(half) * (5**0.5 - 1) / 2 % 1 * (len(cells) - half)
        rows = np.concatenate([np.sort(spread.astype(np.int64)), rows[-half:]])
    return frozen(cells[rows])


def straight_basis(
    layout: Layout, cells: Floats, most: int, groups: Ints, rewards: Floats
) -> Basis:
    """At most `most` straight terms, whose variances add up to 1.

    Where there are more features, those that move `rewards` within `groups` are kept whole.
    """
    sample = sample_of(cells)
    numbers = [index for index, column in enumerate(layout.columns) if not column.is_text]
    varying = np.count_nonzero(
        np.fmax.reduce(sample[:, numbers]) > np.fmin.reduce(sample[:, numbers])
    )
    encoding = Encoding().revised(layout.columns, sample, max(most - int(varying), most // 4))
    sizes = np.array([1.0] + [1 if f.kind == NUMBER else _FLAG_SIZE for f in encoding.features])
    encoded = encoding.apply(layout, sample)
    direct = np.flatnonzero(np.ptp(encoded, axis=0) > 0)
    components = np.empty((0, len(encoding)))
    if len(direct) > most:
        components = _components((encoded - encoded.mean(axis=0)) * sizes, min(64, most // 2))
        components *= sizes
        direct = _telling(encoding.apply(layout, cells), groups, rewards)[:32]
    terms = np.hstack([encoded[:, direct], encoded @ components.T])
    scales = np.concatenate([sizes[direct], np.ones(len(components))])
    scales /= np.sqrt(terms.var(axis=0) @ scales**2) or 1
    names = [encoding.features[index - 1].column.name for index in direct]
    names += [f"{COMPONENT}{index}" for index in range(len(components))]
    none = np.empty(0, np.float32)
    return Basis(
        encoding, names, direct, components, terms.mean(axis=0), scales,
        none, none.reshape(0, 0), none, none.reshape(0, 1 + len(names)),
    )  # fmt: skip


def with_curves(
    basis: Basis,
    layout: Layout,
    cells: Floats,
    relevance: Mapping[str, float],
    rng: np.random.Generator,
) -> Basis:
    """Add curved terms, whose variances add up to 1. Relevant columns count for more distance."""
    if not basis.straight:
        return basis
    points = basis.expand(layout, sample_of(cells))[0][:, 1:]
    metric = np.array([relevance.get(name, 1.0) ** 0.25 for name in basis.names], np.float32)
    metric /= np.sqrt(points.var(axis=0) @ metric**2)
    points = points * metric
    landmarks = _landmarks(points, rng)

    values, vectors = np.linalg.eigh(1 / (1 + _distances(landmarks, landmarks).astype(float)))
    sound = values > 1e-5 * values[-1]
    whitening = (vectors[:, sound] / np.sqrt(values[sound])).astype(np.float32)
    similarities = 1 / (1 + _distances(points, landmarks))
    typical = similarities.mean(axis=0)
    curves = (similarities - typical) @ whitening
    values, vectors = np.linalg.eigh((curves.T @ curves).astype(float) / len(curves))

    before = 1 + basis.straight
    wanted = FEWEST_CURVES + -(before + FEWEST_CURVES) % _LANE
    count = min(wanted, int(np.count_nonzero(values > 1e-9)))
    if not count:
        return basis
    mixing = np.zeros((len(landmarks), before + count), np.float32)
    mixing[:, before:] = whitening @ vectors[:, -count:] / np.sqrt(values[-count:].sum())
    return replace(
        basis, metric=metric, landmarks=landmarks.T.copy(), typical=typical, mixing=mixing
    )


def _components(centred: Floats, count: int) -> Floats:
    """The leading principal axes, by a few rounds of subspace iteration."""
    axes = np.random.default_rng(0).standard_normal((centred.shape[1], count + 16))
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes)).Q
    scores = centred @ axes
    rotation = np.linalg.eigh(scores.T @ scores).eigenvectors[:, ::-1][:, :count]
    return np.ascontiguousarray((axes @ rotation).T)


def _telling(encoded: Floats, groups: Ints, rewards: Floats) -> Ints:
    """Features whose tie to the rewards is too strong for chance among so many, best first."""
    scores = np.zeros(encoded.shape[1])
    tested = np.flatnonzero(np.bincount(groups) >= 16)
    for group in tested:
        own, values = encoded[groups == group], rewards[groups == group]
        products = (own - own.mean(axis=0)) * (values - values.mean())[:, None]
        scores += products.sum(axis=0) ** 2 / ((products**2).sum(axis=0) + 1e-12)
    count = np.count_nonzero(scores > chdtri(max(len(tested), 1), 0.2 / len(scores)))
    return np.argsort(-scores, kind="stable")[:count]


def _landmarks(points: Singles, rng: np.random.Generator) -> Singles:
    """Distinct points, moved by two rounds of k-means."""
    drawn = points[rng.permutation(len(points))[: 4 * LANDMARKS]]
    first = list({point.tobytes(): row for row, point in enumerate(drawn)}.values())
    landmarks = drawn[first[:LANDMARKS]]
    for _ in range(2):
        nearest = np.zeros((len(points), len(landmarks)), np.float32)
        nearest[np.arange(len(points)), _distances(points, landmarks).argmin(axis=1)] = 1
        landmarks = (nearest.T @ points + landmarks / 64) / (nearest.sum(axis=0)[:, None] + 1 / 64)
    return landmarks


def _distances(points: Singles, landmarks: Singles) -> Singles:
    squares: Singles = points @ (-2 * landmarks.T)
    squares += (points**2).sum(axis=1)[:, None]
    squares += (landmarks**2).sum(axis=1)
    return np.maximum(squares, 0, out=squares)


@kernel
def times_matrix(vector: Singles, matrix: Singles, product: Singles) -> None:
    """product = vector @ matrix. Four rows at a time, so that `product` is seldom rewritten."""
    for column in range(len(product)):
        product[column] = 0
    whole = len(vector) - len(vector) % 4
    for row in range(0, whole, 4):
        a, b, c, d = vector[row], vector[row + 1], vector[row + 2], vector[row + 3]
        for column in range(len(product)):
            product[column] += (
                a * matrix[row, column]
                + b * matrix[row + 1, column]
                + c * matrix[row + 2, column]
                + d * matrix[row + 3, column]
            )
    for row in range(whole, len(vector)):
        for column in range(len(product)):
            product[column] += vector[row] * matrix[row, column]


@kernel
def _expand(
    cells: Floats, plan: Floats, direct: Ints, components: Floats, centres: Floats,
    scales: Floats, metric: Singles, landmarks: Singles, typical: Singles, mixing: Singles,
    features: Singles,
) -> int:  # fmt: skip
    encoded, straight = np.empty(len(plan) + 1), np.empty(len(centres), np.float32)
    similarities = np.empty(len(typical), np.float32)
    one, unread = np.float32(1), 0
    for row in range(len(cells)):
        unread -= encode(cells[row], plan, encoded)
        for column in range(cells.shape[1]):
            unread += not np.isnan(cells[row, column])
        for term in range(len(straight)):
            if term < len(direct):
                value = encoded[direct[term]]
            else:
                value = 0.0
                for feature in range(len(encoded)):
                    value += components[term - len(direct), feature] * encoded[feature]
            straight[term] = (value - centres[term]) * scales[term]

        for landmark in range(len(typical)):
            similarities[landmark] = one
        for term in range(len(metric)):
            place = straight[term] * metric[term]
            for landmark in range(len(typical)):
                gap = place - landmarks[term, landmark]
                similarities[landmark] += gap * gap
        for landmark in range(len(typical)):
            similarities[landmark] = one / similarities[landmark] - typical[landmark]
        times_matrix(similarities, mixing, features[row])
        features[row, 0] = one
        for term in range(len(straight)):
            features[row, 1 + term] = straight[term]
    return unread
