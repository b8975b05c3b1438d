"""The policy's gain: in all, in each segment of a column, and on each outcome."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regretless.analysis.questions import Asked, Scorer
from regretless.core.arrays import Ints
from regretless.core.errors import InputError, shown
from regretless.core.frames import read_contexts
from regretless.evaluation.estimator import Answers, Estimator, Questions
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
        return Segments(column, bins, labels)

    def codes(self, rows: Rows) -> Ints:
        return binned([self.bins], read_contexts(rows.extra[[self.column]]))[:, 0]  # type: ignore[index,return-value]


@dataclass(frozen=True)
class GainQuestions:
    scorer: Scorer
    policy: ScoringPolicy
    reference: ScoringPolicy | None  # None is the logger
    segments: Segments | None = None

    def __call__(self, chunk: PredictedRows) -> Asked:
        first, second = (self.scorer.side(chunk, each) for each in (self.policy, self.reference))
        tested = self.scorer.tested(chunk)
        yield GAIN, chunk.compare(first, second, tested)
        if self.segments:
            codes = self.segments.codes(chunk.rows)
            for label, inside in self.segments.labels.items():
                among = np.isin(codes, inside) & (True if tested is None else tested)
                yield ("segment", label), chunk.compare(first, second, among)


def measure_outcome(estimator: Estimator, questions: Questions, name: str) -> Answers:
    """With that outcome, or that column, in place of the payoff, and no model of it."""
    swap, held = partial(_judged_by, name, estimator.log.objective.outcomes), estimator.held
    predictor = replace(estimator.predictor, origin=0.0, stated_range=None, model=None)
    own = replace(estimator, predictor=predictor, prepare=swap, own_rewards=False, assumed=None)
    own.held = held and predictor(swap(held.rows), held.codes)
    return own.measure(questions)


def _judged_by(name: str, outcomes: tuple[str, ...], rows: Rows) -> Rows:
    if name in outcomes:
        return replace(rows, rewards=rows.outcomes[:, outcomes.index(name)].copy())
    values = np.array(rows.extra[name], np.float64)  # type: ignore[index]
    if not np.isfinite(values).all():
        raise InputError(
            f"The guardrail {shown(name)} needs a number in every row. If a blank means that "
            "nothing happened, fill it with 0."
        )
    return replace(rows, rewards=values)
