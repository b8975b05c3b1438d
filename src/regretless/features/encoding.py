"""Raw columns to a vector of well-scaled numbers."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, frozen
from regretless.core.contexts import Column, Contexts, Layout, layout_of
from regretless.core.kernel import kernel
from regretless.core.model_file import State

NUMBER, CATEGORY, MISSING, PRESENT = 0, 1, 2, 3

_SETTLED = 200  # a scale that rests on this many values off the median only widens
_STRAIGHT, _LARGEST = 4.0, 8.0  # standard scores grow by their logarithm between these
_OUTGROWN = 2.5  # a scale is too narrow once most standard scores are past this
_MOST_PER_COLUMN = 128


class Feature(NamedTuple):
    column: Column
    kind: int
    centre: float = 0.0  # for a category, its token
    scale: float = 0.0  # 0 while a number has not varied
    support: int = 0  # how many values off the median the scale rests on


class Encoding:
    """The features in use. Revising it only adds features, so each keeps its position.

    It knows columns by their hashes, as `Layout.hashed` gives them.
    """

    def __init__(self, features: Iterable[Feature] = ()) -> None:
        self.features = list(features)
        self._plans: dict[Layout, Floats] = {}

    def __len__(self) -> int:
        """The length of an encoded row, which starts with a constant 1."""
        return len(self.features) + 1

    def plan(self, layout: Layout) -> Floats:
        """What `encode` needs to read rows of this layout: source, kind, centre and 1/scale."""
        plan = self._plans.get(layout)
        if plan is None:
            if len(self._plans) >= 64:
                self._plans.clear()
            rows = [
                (layout.position.get(f.column, -1), f.kind, f.centre, f.scale and 1 / f.scale)
                for f in self.features
            ]
            plan = self._plans[layout] = np.array(rows, np.float64).reshape(-1, 4)
        return plan

    def source(self, contexts: Contexts) -> tuple[Floats, Floats]:
        """Cells and their plan. Of a sparse batch, only the columns in use are filled in."""
        if type(contexts) is Contexts:
            return contexts.cells, self.plan(contexts.layout.hashed)
        layout = layout_of(tuple(sorted({feature.column for feature in self.features})))
        return frozen(contexts.hashed().columns(layout.columns)), self.plan(layout)

    def apply(self, layout: Layout, cells: Floats) -> Floats:
        encoded = np.empty((len(cells), len(self)))
        _encode_rows(frozen(np.ascontiguousarray(cells)), self.plan(layout), encoded)
        return encoded

    def revised(
        self, columns: Sequence[Column], cells: Floats, room: int, stretch: float = 1.0
    ) -> "Encoding":
        """This encoding, brought up to date with recent rows; itself if they change nothing.

        Every numeric column gets a feature. Categories seen twice and marks of whether a number
        is there get one too, commonest first, until there are `room` of them. A settled scale
        that its column has outgrown, as a clock does, widens by a factor of at most `stretch`.
        """
        numbers = {f.column: f for f in self.features if f.kind == NUMBER}
        flags = {(f.column, f.kind, f.centre) for f in self.features if f.kind != NUMBER}
        marked = {column for column, _, _ in flags}
        missing = np.isnan(cells)
        absences = missing.sum(axis=0).tolist() if missing.any() else [0] * len(columns)
        candidates: list[tuple[int, Feature]] = []
        for index in sorted(range(len(columns)), key=columns.__getitem__):
            column, absent = columns[index], absences[index]
            known = numbers.get(column)
            if column.is_text:
                tokens, counts = np.unique(cells[~missing[:, index], index], return_counts=True)
                common = zip(tokens[counts > 1].tolist(), counts[counts > 1].tolist(), strict=True)
                candidates += [(count, Feature(column, CATEGORY, token)) for token, count in common]
                continue
            if absent < len(cells) and (known is None or known.support < _SETTLED):
                fresh = _scaled(column, cells[~missing[:, index], index], known)
                numbers[column] = fresh
            elif known is not None and stretch > 1:
                numbers[column] = _widened(known, cells[:, index], len(cells) - absent, stretch)
            if absent and column in numbers and column not in marked:
                # A mark must be 0 in the rows that came before it, and those lacked a new column.
                mark = Feature(column, PRESENT if known is None else MISSING)
                candidates.append((min(absent, len(cells) - absent), mark))

        features = [numbers.pop(f.column) if f.kind == NUMBER else f for f in self.features]
        features += numbers.values()
        used = Counter(column for column, _, _ in flags)
        room -= len(flags)
        for _, feature in sorted(candidates, key=lambda pair: -pair[0]):
            new = (feature.column, feature.kind, feature.centre) not in flags
            if new and room > 0 and used[feature.column] < _MOST_PER_COLUMN:
                features.append(feature)
                used[feature.column] += 1
                room -= 1
        return self if features == self.features else Encoding(features)

    def without_raw_values(self) -> "Encoding":
        """A number that has never varied is its own centre, which may be one person's value."""
        return Encoding(
            f._replace(centre=0.0) if f.kind == NUMBER and not f.support and f.centre != 1 else f
            for f in self.features
        )

    def shrinkage(self, before: "Encoding") -> Floats:
        """For each place in an encoded row, the factor by which a wider scale has shrunk it."""
        factors = np.ones(len(self))
        for index, (old, new) in enumerate(zip(before.features, self.features, strict=False), 1):
            if new.scale > old.scale > 0:
                factors[index] = old.scale / new.scale
        return factors

    def state(self) -> State:
        return {"features": self.features}

    @staticmethod
    def from_state(state: State) -> "Encoding":
        return Encoding(Feature(Column(*column), *rest) for column, *rest in state["features"])


def _scaled(column: Column, values: Floats, known: Feature | None) -> Feature:
    """A centre and scale that outliers cannot move far, unless the known ones rest on more."""
    median = np.sort(values)[(len(values) - 1) // 2]
    offsets = values - median
    distances = np.sort(np.abs(offsets[offsets != 0]))
    if known is not None and len(distances) < max(known.support, 1):
        if known.support or median == known.centre:
            return known
        # It is constant within each batch of rows but moves between them, as a date does.
        return Feature(
            column, NUMBER, known.centre, max(abs(float(median) - known.centre), 1e-300), 1
        )
    if not len(distances):
        return Feature(column, NUMBER, float(median))
    typical = max(float(distances[(len(distances) - 1) // 2]), 1e-300)
    tamed = np.clip(offsets, -8 * typical, 8 * typical) / typical
    # The floor keeps a column that is rarely off its median from looming large when it is.
    scale = typical * max(float(tamed.std()), 0.5)
    return Feature(column, NUMBER, float(median + typical * tamed.mean()), scale, len(distances))


def _widened(known: Feature, cells: Floats, present: int, stretch: float) -> Feature:
    if 2 * _count_beyond(cells, known.centre, _OUTGROWN * known.scale) <= max(present, _SETTLED):
        return known
    distances = np.abs(cells - known.centre)
    far = distances[distances > _OUTGROWN * known.scale]
    if far.min() == far.max():  # one value over and over is more likely a code for "unknown"
        return known
    return known._replace(scale=min(float(np.median(far)), stretch * known.scale))


@kernel
def _count_beyond(cells: Floats, centre: float, distance: float) -> int:
    count = 0
    for cell in cells:
        count += abs(cell - centre) > distance
    return count


@kernel
def encode(cells: Floats, plan: Floats, encoded: Floats) -> int:
    """Encode one row, and return how many of its cells the features took account of."""
    encoded[0] = 1.0
    accounted = 0
    for feature in range(len(plan)):
        source, kind, centre = int(plan[feature, 0]), plan[feature, 1], plan[feature, 2]
        cell = cells[source] if source >= 0 else math.nan
        value = 0.0
        if math.isnan(cell):
            if kind == MISSING:
                value = 1.0
        elif kind == NUMBER:
            value = (cell - centre) * plan[feature, 3]
            if abs(value) > _STRAIGHT:
                size = min(_STRAIGHT + math.log1p(abs(value) - _STRAIGHT), _LARGEST)
                value = math.copysign(size, value)
            accounted += plan[feature, 3] > 0 or cell == centre
        elif kind == CATEGORY and cell == centre:
            value = 1.0
            accounted += 1
        elif kind == PRESENT:
            value = 1.0
        encoded[feature + 1] = value
    return accounted


@kernel
def _encode_rows(cells: Floats, plan: Floats, encoded: Floats) -> None:
    for row in range(len(cells)):
        encode(cells[row], plan, encoded[row])
