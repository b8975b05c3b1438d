"""The policy's gain: in all, in each period and segment, and on each outcome."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regretless.analysis.actions import Outlier, offering
from regretless.analysis.over_time import TimeBins
from regretless.analysis.questions import Asked, Scorer, both
from regretless.core.arrays import Floats, Ints
from regretless.core.errors import InputError, shown
from regretless.core.frames import read_contexts
from regretless.evaluation.estimator import Answers, Estimator
from regretless.evaluation.predicted import PredictedRows
from regretless.features.column_bins import Bins, binned, choose_bins
from regretless.logs.rows import Rows
from regretless.policies.description import ColumnWords
from regretless.policies.scoring import ScoringPolicy

GAIN = "gain"
_OWN_SEGMENTS_UP_TO, _RANGES = 12, 5
_FEWEST_ROWS = 10


class Segments(NamedTuple):
    """A column's values, or for many numbers its fifths."""

    column: str
    bins: Bins
    labels: dict[str, Ints]  # each segment's bins

    @staticmethod
    def of(column: str, rows: Rows) -> "Segments":
        contexts = read_contexts(rows.extra[[column]])  # type: ignore[index]
        if len(chosen := choose_bins(contexts, _FEWEST_ROWS)) != 1:
            raise InputError(
                f"--by needs a column of categories or numbers that many rows share, and "
                f"{shown(column)} is not one."
            )
        bins, codes = chosen[0], binned(chosen, contexts)[:, 0]
        counts, groups = np.bincount(codes, minlength=bins.size), np.arange(bins.size)
        if ranges := not bins.column.is_text and bins.size > _OWN_SEGMENTS_UP_TO + 1:
            middles = (np.cumsum(counts) - counts / 2)[:-1] / counts[:-1].sum()
            groups = np.append(np.minimum(middles * _RANGES, _RANGES - 1), _RANGES).astype(np.int64)
        words, labels = ColumnWords(bins, contexts), {}
        for group in np.unique(groups[counts > 0]):
            inside = np.flatnonzero(groups == group)
            condition = words.condition(sum(1 << code for code in inside.tolist()))
            label = condition.words.removeprefix(f"{column} is ")
            if condition.ranges and not ranges:  # each value has a bin of its own
                value = contexts.records[int(np.argmax(codes == group))][column]
                label = str(value).removesuffix(".0")
            labels["(others)" if condition.negated else label] = inside
        if bins.column.is_text:
            last = {"(others)": 1, "missing": 2}
            labels = {k: labels[k] for k in sorted(labels, key=lambda k: (last.get(k, 0), k))}
        return Segments(column, bins, labels)

    def codes(self, rows: Rows) -> Ints:
        return binned([self.bins], read_contexts(rows.extra[[self.column]]))[:, 0]  # type: ignore[index,return-value]


@dataclass(frozen=True)
class GainQuestions:
    scorer: Scorer
    policy: ScoringPolicy
    reference: ScoringPolicy | None  # None is the logger
    offered: tuple[int, ...]  # only rows that had these on offer count
    rule: ScoringPolicy | None = None
    segments: Segments | None = None
    time_bins: TimeBins | None = None
    outlier: Outlier | None = None
    actions: Sequence[int] = ()  # whose own means are wanted

    def __call__(self, chunk: PredictedRows) -> Asked:
        first, second = (self.scorer.side(chunk, each) for each in (self.policy, self.reference))
        tested = self.scorer.tested(chunk) if self.policy.bins else None
        among = both(tested, offered := offering(chunk, *self.offered))
        counted = both(offered, None if chunk.emphasis is None else chunk.emphasis > 0)
        counted = np.ones(len(chunk.rows), bool) if counted is None else counted
        weights = chunk.rows.weights
        yield GAIN, (gain := chunk.compare(first, second, among))
        yield (GAIN, "rows"), np.sum(counted if weights is None else weights[counted])
        yield (GAIN, "after"), chunk.compare(first, None, among)
        yield (GAIN, "before"), chunk.compare(second, None, among)
        if self.rule:
            yield (GAIN, "rule"), chunk.compare(self.scorer.side(chunk, self.rule), second, among)
        if self.outlier:
            others = np.abs(chunk.rows.outcomes[:, self.outlier.outcome]) < self.outlier.size
            yield (GAIN, "others"), chunk.compare(first, second, both(among, others))
        if self.time_bins:
            yield from self.time_bins.compare(GAIN, chunk, gain)
        if self.segments:
            codes = self.segments.codes(chunk.rows)
            for label, bins in self.segments.labels.items():
                inside = np.isin(codes, bins)
                yield ("segment", label), chunk.compare(first, second, both(among, inside))
                yield ("segment", label, "rows"), int((counted & inside).sum())
        for code in self.actions:
            yield code, chunk.compare(chunk.always(code), None, offering(chunk, code))


def measure_amounts(
    estimator: Estimator, questions: GainQuestions, amounts: Callable[[Rows], Floats]
) -> Answers:
    """With those in place of the payoffs, and no model of them."""
    swap, held = partial(_judged_by, amounts), estimator.held
    predictor = replace(estimator.predictor, origin=0.0, stated_range=None, model=None)
    own = replace(estimator, predictor=predictor, prepare=swap, own_rewards=False, assumed=None)
    own.held = held and predictor(swap(held.rows), held.codes)
    return own.measure(questions)


def _judged_by(amounts: Callable[[Rows], Floats], rows: Rows) -> Rows:
    return replace(rows, rewards=amounts(rows))


def amounts_of(name: str, outcomes: tuple[str, ...], rows: Rows) -> Floats:
    """Of one of the log's outcomes, or of another column."""
    if name in outcomes:
        return rows.outcomes[:, outcomes.index(name)].copy()
    values = np.array(rows.extra[name], np.float64)  # type: ignore[index]
    if not np.isfinite(values).all():
        raise InputError(
            f"The guardrail {shown(name)} needs a number in every row. If a blank means that "
            "nothing happened, fill it with 0."
        )
    return values
