"""What a policy decided, with all that learning needs."""

from collections.abc import Iterator, Mapping
from typing import Any, overload

import numpy as np

from regretless.core import draw_json
from regretless.core.actions import Action, Actions, UnrecordedOffer, read_action, read_offer
from regretless.core.arrays import Floats
from regretless.core.draw import Draw as Draw
from regretless.core.draw import recorded
from regretless.core.ranking import ranking_of
from regretless.core.single import read_context
from regretless.core.times import read_times


class Decision:
    """An action drawn for one context. It cannot change, and may be learned from at any time.

    Policies make decisions. Call the constructor only to rebuild one from your own records.
    """

    __slots__ = ("_draw",)
    _draw: Draw

    def __init__(
        self,
        context: object,
        action: Action,
        probability: float,
        *,
        actions: Actions | None = None,
        time: Any = None,
    ) -> None:
        action = read_action(action)
        offer = UnrecordedOffer((action,)) if actions is None else read_offer(actions)
        drawn = recorded(offer, [action], [probability])
        self._draw = Draw(read_context(context), offer, *drawn, times=read_times(time, 1))

    @property
    def action(self) -> Action:
        """One of the ids, as given."""
        draw = self._draw
        return draw.offer.ids[draw.chosen.item()]

    @property
    def features(self) -> dict[str, Any]:
        """Those of the action, such as the parts of a combination. Lists are left out."""
        return self._draw.offer.parts(self._draw.chosen.item())

    @property
    def probability(self) -> float:
        """The exact probability with which the action was drawn."""
        return float(self._draw.probabilities.item(self._draw.chosen.item()))

    @property
    def probabilities(self) -> Mapping[Action, float]:
        """The probability of every action on offer."""
        return dict(zip(self._draw.offer.ids, self._draw.probabilities[0].tolist(), strict=True))

    @property
    def context(self) -> Any:
        return self._draw.contexts.records[0]

    @property
    def time(self) -> float | None:
        """When it was made, in seconds since 1970, if that was given."""
        return None if self._draw.times is None else float(self._draw.times[0])

    def to_json(self) -> str:
        """Text from which `from_json` rebuilds it, as for a cache or a queue."""
        return draw_json.encode("decision", self._draw)

    @staticmethod
    def from_json(text: str | bytes) -> Any:
        """The `Decision` or the `Ranking` whose `to_json` gave this text."""
        kind, draw = draw_json.decode(text)
        return ranking_of(draw) if kind == "ranking" else decision_of(draw)

    def __repr__(self) -> str:
        return f"Decision(action={self.action!r}, probability={self.probability:.4g})"


def decision_of(draw: Draw) -> Decision:
    decision = object.__new__(Decision)
    decision._draw = draw
    return decision


class Decisions:
    """The decisions for a batch of contexts. Index it to get one, or to get some."""

    __slots__ = ("_draw",)

    def __init__(self, draw: Draw) -> None:
        self._draw = draw

    @property
    def action(self) -> list[Action]:
        ids = self._draw.offer.ids
        return [ids[index] for index in self._draw.chosen.tolist()]

    @property
    def features(self) -> list[dict[str, Any]]:
        return list(map(self._draw.offer.parts, self._draw.chosen.tolist()))

    @property
    def probability(self) -> Floats:
        return self._draw.propensities

    @property
    def probabilities(self) -> Mapping[Action, Floats]:
        """For every action on offer, its probability in each row."""
        return dict(zip(self._draw.offer.ids, self._draw.probabilities.T.copy(), strict=True))

    def __len__(self) -> int:
        return len(self._draw.chosen)

    def __iter__(self) -> Iterator[Decision]:
        return (self[row] for row in range(len(self)))

    @overload
    def __getitem__(self, rows: int) -> Decision: ...
    @overload
    def __getitem__(self, rows: slice | list[int] | np.ndarray[Any, Any]) -> "Decisions": ...
    def __getitem__(self, rows: Any) -> "Decision | Decisions":
        if isinstance(rows, int | np.integer):
            return decision_of(self._draw.take(np.array([range(len(self))[rows]])))
        return Decisions(self._draw.take(np.arange(len(self))[rows]))

    def __repr__(self) -> str:
        return f"Decisions({len(self):,} rows)"
