"""What to ask of each chunk about policies. Every row is scored by a policy fitted without it."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from regretless.analysis.candidates import cross_fitted_probabilities, probabilities_of
from regretless.core.arrays import Floats, Mask
from regretless.evaluation.comparison import Side
from regretless.evaluation.predicted import PredictedRows
from regretless.features.column_bins import Bins
from regretless.policies.scoring import Cases, ScoringPolicy

Asked = Iterator[tuple[Hashable, Any]]


@dataclass(frozen=True)
class Scorer:
    bins: list[Bins]
    playable: Floats  # 1 for each action that a policy may choose
    held_out_from: float  # if not 0, policies were fitted to the rows whose draw is below it

    def side(self, chunk: PredictedRows, policy: ScoringPolicy | None) -> Side:
        """None is the logger."""
        if policy is None:
            return chunk.logger
        if chunk.rows.offers is None and not (policy.bins or policy.cross_fitted):
            alike = policy.probabilities([{}])
            if policy.rationing:
                return chunk.drawing(alike, alike[0])
            return chunk.always(int(alike.argmax()))
        versions = policy.cross_fitted or [policy]
        if policy.cross_fitted:
            probabilities = cross_fitted_probabilities(versions, self.bins, chunk.codes, chunk.rows)
        else:
            probabilities = probabilities_of(policy, self.bins, chunk.codes, chunk.offered)
        most = self.playable if chunk.rows.offers is None else np.ones(len(self.playable))
        if any(version.rationing for version in versions):
            return chunk.drawing(probabilities, most)
        return chunk.choosing(probabilities.argmax(axis=1), most)

    def tested(self, chunk: PredictedRows) -> Mask | None:
        return chunk.rows.draws >= self.held_out_from if self.held_out_from else None

    def against_rivals(
        self, policies: dict[str, ScoringPolicy], rivals: dict[int, Cases], chunk: PredictedRows
    ) -> Asked:
        """`rivals` are keyed by the action that each plays first."""
        among, varies = self.tested(chunk), any(policy.bins for policy in policies.values())
        others = {code: self.side(chunk, rival) for code, rival in rivals.items() if varies}
        for name, policy in policies.items():
            side = self.side(chunk, policy)
            yield name, chunk.compare(side, None, among)
            for code, rival in others.items() if policy.bins else ():
                yield (name, code), chunk.compare(side, rival, among)


def together(parts: list[Any], chunk: PredictedRows) -> Asked:
    for part in filter(None, parts):
        yield from part(chunk)


def both(first: Mask | None, second: Mask | None) -> Any:
    """None marks every row."""
    return first if second is None else second if first is None else first & second
