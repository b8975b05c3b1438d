"""Several different actions for one context, in the order in which to show them."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from regretless.core import draw_json
from regretless.core.actions import Action, Actions, UnrecordedOffer, read_offer
from regretless.core.arrays import Floats, Ints
from regretless.core.draw import Draw, recorded
from regretless.core.errors import InputError, shown
from regretless.core.kernel import kernel
from regretless.core.sampling import pick, seed_at
from regretless.core.single import read_context
from regretless.core.times import read_times

# From the (rows, positions) indices of the actions placed so far, to each action's probability of
# coming next: (rows, actions), with 0 for those placed.
Ranker: TypeAlias = Callable[[Ints], Floats]


class Ranking:
    """Like a decision, it cannot change and may be learned from at any time.

    Policies make rankings. Call the constructor only to rebuild one from your own records.
    """

    __slots__ = ("_draw",)
    _draw: Draw  # a row for each position, but for its contexts and times, which have one

    def __init__(
        self,
        context: object,
        ranked: Iterable[Action],
        probabilities: Iterable[float],
        *,
        actions: Actions | None = None,
        time: Any = None,
    ) -> None:
        if isinstance(ranked, set | frozenset):
            raise InputError("A ranking's actions come as a list, in the order shown, not a set.")
        ids = read_offer(ranked).ids
        offer = UnrecordedOffer(ids) if actions is None else read_offer(actions)
        drawn = recorded(offer, ids, _by_position("probability", probabilities, len(ids)))
        self._draw = Draw(read_context(context), offer, *drawn, times=read_times(time, 1))

    @property
    def actions(self) -> list[Action]:
        """Different ids, as given, from the top down."""
        ids = self._draw.offer.ids
        return [ids[index] for index in self._draw.chosen.tolist()]

    @property
    def probabilities(self) -> list[float]:
        """The exact probability with which each was drawn, given those before it."""
        return list(self._draw.propensities.tolist())

    @property
    def context(self) -> Any:
        return self._draw.contexts.records[0]

    def to_json(self) -> str:
        """Text from which `from_json` rebuilds it, as for a cache or a queue."""
        return draw_json.encode("ranking", self._draw)

    @staticmethod
    def from_json(text: str | bytes) -> "Ranking":
        """The ranking whose `to_json` gave this text. A decision is a ranking of one."""
        return ranking_of(draw_json.decode(text)[1])

    def __len__(self) -> int:
        return len(self._draw.chosen)

    def __repr__(self) -> str:
        return f"Ranking({self.actions!r})"


def ranking_of(draw: Draw) -> Ranking:
    ranking = object.__new__(Ranking)
    ranking._draw = draw
    return ranking


def seen_positions(ranking: Ranking, rewards: Any) -> tuple[Draw, list[Any]]:
    """A row for each position that has a reward, and those rewards as they were given."""
    draw, given = ranking._draw, _by_position("reward", rewards, len(ranking))
    seen = np.array([at for at, reward in enumerate(given) if reward is not None], np.int64)
    same = np.zeros(len(seen), np.int64)
    rows = draw._replace(
        contexts=draw.contexts.take(same),
        probabilities=draw.probabilities[seen],
        chosen=draw.chosen[seen],
        shown_at=seen if len(given) > 1 else None,
        order=same + draw.first,
        times=None if draw.times is None else draw.times[same],
    )
    return rows, [reward for reward in given if reward is not None]


def _by_position(what: str, values: Any, count: int) -> list[Any]:
    ordered = isinstance(values, Iterable) and not isinstance(values, str | dict | set)
    if not (ordered and getattr(values, "ndim", 1) == 1 and len(listed := list(values)) == count):
        raise InputError(
            f"A ranking of {count:,} needs a list with a {what} for each position, "
            f"not {shown(values)}."
        )
    return listed


def remaining(placed: Ints, actions: int) -> Ints:
    """For each row, the indices of the actions that are not yet placed, in order."""
    left = np.empty((len(placed), actions - placed.shape[1]), np.int64)
    _fill_remaining(placed, left)
    return left


@kernel
def _fill_remaining(placed: Ints, left: Ints) -> None:
    taken = np.zeros(placed.shape[1] + left.shape[1], np.bool_)
    for row in range(len(placed)):
        for action in placed[row]:
            taken[action] = True
        filled = 0
        for action in range(len(taken)):
            if not taken[action] and filled < left.shape[1]:
                left[row, filled] = action
                filled += 1
            taken[action] = False


@kernel
def place(
    among_left: Floats, position: int, seed: int, counter: int, probabilities: Floats, chosen: Ints
) -> int:
    """Draw one position of one ranking, and return the index drawn among the actions left.

    It fills that position of the ranking's (positions, actions) `probabilities` and of `chosen`.
    """
    own, drawn = probabilities[position], pick(among_left, seed_at(seed, position), counter)
    for action in range(len(own)):
        own[action] = 1.0
    for above in range(position):
        own[chosen[above]] = 0.0
    # Unsigned, or each index would be tested for counting from the end.
    left = np.uint64(0)
    for action in range(len(own)):
        if own[action]:
            own[action] = among_left[left]
            if left == np.uint64(drawn):
                chosen[position] = action
            left += np.uint64(1)
    return drawn
