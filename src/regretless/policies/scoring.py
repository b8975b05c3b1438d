"""The policies that `analyze` writes. Each scores the actions and plays the best one on offer."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from regretless.core.actions import Actions, Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Column, Contexts
from regretless.core.errors import InputError, shown
from regretless.core.model_file import State
from regretless.core.policy import Policy
from regretless.features.column_bins import Bins, Codes, binned
from regretless.models.action_effects import ActionEffects


class Rationing(NamedTuple):
    """How a fixed policy keeps its limits: a price comes off each score, and ties are drawn."""

    prices: Floats  # of each action
    temperature: float


class Split(NamedTuple):
    """Whether a column's bin is among those in a bit mask."""

    column: int
    mask: int

    def passed(self, codes: Codes) -> Any:
        return (self.mask >> codes[:, self.column].astype(np.int64) & 1).astype(bool)


class Case(NamedTuple):
    """The rows that pass all its splits. A rule's cases cover every row once."""

    splits: tuple[Split, ...]
    scores: Floats  # of each action

    def holds(self, codes: Codes) -> Any:
        passed = (split.passed(codes) for split in self.splits)
        return np.logical_and.reduce([np.ones(len(codes), bool), *passed])


def case_scores(cases: Sequence[Case], codes: Codes) -> Floats:
    scores = np.empty((len(codes), len(cases[0].scores)))
    for case in cases:
        scores[case.holds(codes)] = case.scores
    return scores


class ScoringPolicy(Policy):
    """`bins` are only those of the columns that it reads. An action new to it comes last."""

    def __init__(self, actions: Actions, bins: Sequence[Bins]) -> None:
        super().__init__(actions)
        self.bins = list(bins)
        self.rationing: Rationing | None = None  # if a limit binds
        self.cross_fitted: list[ScoringPolicy] = []  # for each fold, one fitted without it

    def scores(self, contexts: Any, actions: Actions | None = None) -> Floats:
        """(rows, actions): expected rewards less a constant for each row; -inf for a new action."""
        batch, offer, order = self._query(contexts, actions)
        return self._scores_of(batch, offer)[:, order]

    @abstractmethod
    def binned_scores(self, codes: Codes) -> Floats:
        """(rows, its own actions), from the codes of `bins`."""

    def _scores_of(self, contexts: Contexts, offer: Offer) -> Floats:
        self._refuse_other_kinds(contexts)
        where = self._offer.position.indices(offer.ids)
        scores = self.binned_scores(binned(self.bins, contexts))
        return np.where(where >= 0, scores[:, where], -np.inf)

    def _probabilities(self, contexts: Contexts, offer: Offer) -> Floats:
        scores, where = self._scores_of(contexts, offer), self._offer.position.indices(offer.ids)
        if where.max() < 0:  # it knows nothing on offer
            return np.full(scores.shape, 1 / len(offer))
        return self.chosen_by(scores, where)

    def chosen_by(self, scores: Floats, actions: Ints | slice = slice(None)) -> Floats:
        """Probabilities from the scores of those of its own actions."""
        if self.rationing is not None:
            prices, temperature = self.rationing
            return softmax((scores - prices[actions]) / temperature, axis=1)  # type: ignore[no-any-return]
        probabilities = np.zeros(scores.shape)
        probabilities[np.arange(len(scores)), scores.argmax(axis=1)] = 1.0
        return probabilities

    def _state(self) -> State:
        rationing = self.rationing and list(self.rationing)
        versions = [[each._options(), each._state()] for each in self.cross_fitted]
        return {"rationing": rationing, "cross_fitted": versions}

    def _restore(self, state: State) -> None:
        self.rationing = state["rationing"] and Rationing(*state["rationing"])
        self.cross_fitted = []
        for options, own in state["cross_fitted"]:
            self.cross_fitted.append(version := self._build(self._offer, options))
            version._restore(own)
            version.notes = self.notes

    def _refuse_other_kinds(self, contexts: Contexts) -> None:
        """Text where it learned numbers, or the reverse, would pass for a missing value."""
        layout, mixed = contexts.layout.position, self.notes.mixed
        for name, is_text in (bins.column for bins in self.bins):
            twin = layout.get(Column(name, not is_text))
            if (
                twin is not None
                and name not in mixed
                and not np.isnan(contexts.cells[:, twin]).all()
            ):
                kinds = ("text", "a number") if is_text else ("a number or a date", "text")
                raise InputError(f"This policy needs {kinds[0]} in {shown(name)}, not {kinds[1]}.")

    def _usable(self, offer: Offer) -> Offer:
        return offer


class Cases(ScoringPolicy):
    """A short rule: segments, a tree, or one order of the actions for everyone."""

    name = "cases"

    def __init__(self, actions: Actions, bins: Sequence[Bins], cases: Sequence[Case]) -> None:
        used = sorted({split.column for case in cases for split in case.splits})
        super().__init__(actions, [bins[column] for column in used])
        self.cases = [
            Case(tuple(Split(used.index(column), int(mask)) for column, mask in splits), scores)
            for splits, scores in cases
        ]

    def binned_scores(self, codes: Codes) -> Floats:
        return case_scores(self.cases, codes)

    def _options(self) -> State:
        cases = [[[list(split) for split in case.splits], case.scores] for case in self.cases]
        return {"bins": [bins.state() for bins in self.bins], "cases": cases}

    @classmethod
    def _build(cls, offer: Any, options: State, **handed_back: Any) -> Self:
        cases = [Case(tuple(Split(*s) for s in own), scores) for own, scores in options["cases"]]
        return cls(offer, [Bins.from_state(each) for each in options["bins"]], cases)


class Boosted(ScoringPolicy):
    """The action to which a reward model gives the highest mean."""

    name = "boosted"

    def __init__(self, actions: Actions, bins: Sequence[Bins], effects: ActionEffects) -> None:
        super().__init__(actions, [bins[column] for column in effects.columns])
        self.effects = effects.compacted()

    def binned_scores(self, codes: Codes) -> Floats:
        return self.effects.predict(codes)

    def _options(self) -> State:
        return {"bins": [bins.state() for bins in self.bins], **self.effects.state()}

    @classmethod
    def _build(cls, offer: Any, options: State, **handed_back: Any) -> Self:
        bins = [Bins.from_state(each) for each in options["bins"]]
        return cls(offer, bins, ActionEffects.from_state(options))
