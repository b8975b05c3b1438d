"""Rounds that have come but are not yet stored. Storing many at once is several times as quick."""

from collections.abc import Sequence
from types import NoneType

import numpy as np

from regretless.core.arrays import Floats, Ints, frozen
from regretless.core.contexts import Contexts, layout_of
from regretless.models.bayes.rounds import PastRounds

# Some rounds' slots, rewards, positions, contexts and actions' features.
Delivery = tuple[Ints, Floats, Ints | None, Contexts, Contexts | None]


def store(inbox: Sequence[Delivery], rounds: PastRounds, now: int) -> None:
    """Add them to the rounds held. The last came just before the time `now`."""
    slots, rewards, positions, contexts, actions = zip(*inbox, strict=True)
    played, shown_at = np.concatenate(slots), None
    if set(map(type, positions)) != {NoneType}:
        pairs = zip(positions, slots, strict=True)
        shown_at = np.concatenate([0 * top if own is None else own for own, top in pairs])
    rounds.append(played, np.concatenate(rewards), now - len(played), shown_at)
    rounds.contexts.append(contexts)
    if actions.count(None) == len(actions):
        rounds.actions.append_empty(len(played))
    else:
        rounds.actions.append([a or _blank(len(s)) for a, s in zip(actions, slots, strict=True)])


def _blank(rows: int) -> Contexts:
    return Contexts(layout_of(()), frozen(np.empty((rows, 0))), ())
