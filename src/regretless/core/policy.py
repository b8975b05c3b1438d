"""A policy gives probabilities over actions for a context, and draws from exactly those."""

import os
import threading
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self
from weakref import WeakValueDictionary

import numpy as np

from regretless.core import model_file
from regretless.core.actions import (
    Action,
    Actions,
    Offer,
    read_offer,
    with_features_from,
)
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.decision import Decision, Decisions, Draw, decision_of
from regretless.core.errors import InputError
from regretless.core.files import PathLike, replacing
from regretless.core.frames import read_contexts
from regretless.core.limits import MAX_BATCH_CELLS
from regretless.core.model_file import State
from regretless.core.notes import Notes
from regretless.core.options import whole_number
from regretless.core.ranking import Ranker, Ranking, ranking_of, remaining
from regretless.core.sampling import pick_rows, seed_at, settle_seed
from regretless.core.single import read_context

_INT = np.dtype(np.int64)


class Policy(ABC):
    """Chooses actions. Its methods may be called from several threads."""

    name: ClassVar[str]  # on the command line and in model files
    uses_action_features: ClassVar[bool] = False
    has_second_choice: ClassVar[bool] = True  # else a ranking is uniform below its top

    def __init__(self, actions: Actions, *, seed: int | None = None) -> None:
        self._offer = self._usable(read_offer(actions))
        self._decided = 0
        self._last_listed: tuple[Any, Offer] = (None, self._offer)
        self._lock = threading.RLock()
        self._start_stream(seed)
        self.notes = Notes()

    @property
    def actions(self) -> list[Action]:
        """The actions on offer in a call that names none."""
        return list(self._offer.ids)

    def decide(self, context: object = None, actions: Actions | None = None) -> Decision:
        """Draw an action for one context, from `actions` if they differ this time."""
        contexts = read_context(context)
        with self._lock:
            offer = self._offer if actions is None else self._offer_of(actions)
            return decision_of(self._draw(contexts, offer))

    def decide_many(self, contexts: Any, actions: Actions | None = None) -> Decisions:
        """Draw an action for each row: the same ones as calling `decide` row by row."""
        batch = read_contexts(contexts)
        with self._lock:
            offer = self._offer if actions is None else self._offer_of(actions)
            _refuse_too_large(batch, offer)
            return Decisions(self._draw(batch, offer))

    def rank(self, context: object, k: int, actions: Actions | None = None) -> Ranking:
        """Draw `k` different actions for one context, each from those not yet drawn."""
        contexts = read_context(context)
        with self._lock:
            offer = self._offer if actions is None else self._offer_of(actions)
            if type(k) is not int or not 1 < k <= len(offer.ids):
                return self.rank_many(contexts, k, offer)[0]
            probabilities, chosen = self._draw_positions(contexts, offer, k)
            first, self._decided = self._decided, self._decided + 1
        fields = contexts, offer, probabilities[0], chosen[0], first, None, None
        return ranking_of(tuple.__new__(Draw, fields))

    def rank_many(self, contexts: Any, k: int, actions: Actions | None = None) -> list[Ranking]:
        """Draw a ranking for each row: the same ones as calling `rank` row by row."""
        batch = read_contexts(contexts)
        with self._lock:
            offer = self._offer if actions is None else self._offer_of(actions)
            k = whole_number("k, the number of actions to rank,", k, 1, len(offer))
            _refuse_too_large(batch, offer, k)
            if k == 1:
                return [ranking_of(each._draw) for each in Decisions(self._draw(batch, offer))]
            probabilities, chosen = self._draw_positions(batch, offer, k)
            first, self._decided = self._decided, self._decided + len(chosen)
        return [
            ranking_of(Draw(batch.one(row), offer, probabilities[row], chosen[row], first + row))
            for row in range(len(chosen))
        ]

    def ranker(self, contexts: Any, actions: Actions | None = None) -> Ranker:
        """For those who draw a ranking themselves, as from a mixture of policies.

        It returns a function from the (rows, positions) indices of the actions placed so far to
        the (rows, actions) probabilities of the next, ordered as in `probabilities`.
        """
        with self._lock:
            batch, offer, order = self._query(contexts, actions)
            after, own = self._ranker(batch, offer), np.arange(len(offer))[order]

        def in_callers_order(placed: Ints) -> Floats:
            with self._lock:
                return after(own[placed])[:, order]

        return in_callers_order

    def probabilities(self, contexts: Any, actions: Actions | None = None) -> Floats:
        """A (rows, actions) array in the order of `actions`, or of `self.actions`.

        It changes nothing. A single dict counts as one row.
        """
        with self._lock:
            batch, offer, order = self._query(contexts, actions)
            return self._probabilities(batch, offer)[:, order]

    def reseed(self, seed: int | None = None) -> None:
        """Start a new stream of draws. Copies of a seeded policy otherwise share theirs."""
        with self._lock:
            self._start_stream(seed)

    def save(self, path: PathLike) -> None:
        """Write one file from which `regretless.load` continues: exactly, if it has a seed."""
        with self._lock, replacing(path) as file:
            file.write(self.to_bytes())

    def to_bytes(self) -> bytes:
        """The content of the file that `save` writes."""
        with self._lock:
            saved = {"kind": self.name, "offer": self._offer.state(), "options": self._options()}
            draws = {"seed": self._given_seed, "decided": self._decided}
            learned = {"notes": self.notes.state(), "state": self._state()}
            return model_file.encode(saved | draws | learned)

    @classmethod
    def from_state(cls, saved: State, **handed_back: Any) -> Self:
        """The policy that `to_bytes` described, given what of the user's a file cannot hold."""
        offer = Offer.from_state(saved["offer"])
        policy = cls._build(offer, saved["options"], **handed_back)
        policy._offer, policy._decided = offer, saved["decided"]
        policy._start_stream(saved["seed"])
        policy.notes = Notes.from_state(saved["notes"])
        policy._restore(saved["state"])
        return policy

    @abstractmethod
    def _probabilities(self, contexts: Contexts, offer: Offer) -> Floats:
        """A new (rows, actions on offer) array. It must change no later decision."""

    def _options(self) -> State:
        """What `_build` needs: by default, the constructor's keyword arguments."""
        return {}

    @classmethod
    def _build(cls, offer: Any, options: State, **handed_back: Any) -> Self:
        return cls(offer, **options)

    def _state(self) -> State:
        """All that has been learned."""
        return {}

    def _restore(self, state: State) -> None:  # noqa: B027
        """Take back what `_state` gave."""

    def _start_stream(self, seed: int | None) -> None:
        """With no seed, every copy starts its own stream: loaded, unpickled or forked."""
        self._seed = settle_seed(seed)
        self._given_seed = None if seed is None else self._seed
        _in_this_process[id(self)] = self

    def _draw(self, contexts: Contexts, offer: Offer) -> Draw:
        probabilities = self._probabilities(contexts, offer)
        first, rows = self._decided, len(probabilities)
        chosen = np.empty(rows, _INT)
        pick_rows(probabilities, self._seed, first, chosen)
        self._decided = first + rows
        fields = contexts, offer, probabilities, chosen, first, None, None
        return tuple.__new__(Draw, fields)  # twice as quick as Draw(...)

    def _ranker(self, contexts: Contexts, offer: Offer) -> Ranker:
        """By default, the policy is asked again with only the actions that are left."""

        def after(placed: Ints) -> Floats:
            if not placed.shape[1]:
                return self._probabilities(contexts, offer)
            probabilities = np.zeros((len(contexts), len(offer)))
            offers, which = np.unique(remaining(placed, len(offer)), axis=0, return_inverse=True)
            for index, left in enumerate(offers):
                rows, rest = np.flatnonzero(which == index), [offer.ids[at] for at in left]
                probabilities[rows[:, None], left] = (
                    self._probabilities(contexts.take(rows), offer.only(rest))
                    if self.has_second_choice
                    else 1 / len(left)
                )
            return probabilities

        return after

    def _draw_positions(self, contexts: Contexts, offer: Offer, k: int) -> tuple[Floats, Ints]:
        """The (rows, k, actions) probabilities and (rows, k) choices of the next rankings."""
        after, rows = self._ranker(contexts, offer), len(contexts)
        probabilities, chosen = np.empty((rows, k, len(offer))), np.empty((k, rows), _INT)
        for position in range(k):
            probabilities[:, position] = found = after(chosen[:position].T.copy())
            pick_rows(found, seed_at(self._seed, position), self._decided, chosen[position])
        return probabilities, chosen.T.copy()

    def _query(
        self, contexts: Any, actions: Actions | None
    ) -> tuple[Contexts, Offer, slice | Ints]:
        """The rows and the offer asked about, and how to put an answer in the caller's order."""
        batch = read_context(contexts) if isinstance(contexts, dict) else read_contexts(contexts)
        given = self._offer if actions is None else read_offer(actions)
        _refuse_too_large(batch, given)
        if actions is None:
            return batch, given, slice(None)
        offer = self._in_own_order(given)
        return batch, offer, offer.position.indices(given.ids)

    def _usable(self, offer: Offer) -> Offer:
        """Refuse an offer that this kind of policy cannot take."""
        if offer.features is not None and not self.uses_action_features:
            raise InputError(
                f"{type(self).__name__} cannot use action features. Pass a list of ids, or use "
                "Bandit."
            )
        return offer

    def _offer_of(self, actions: Actions) -> Offer:
        """A call's own offer. The same list again gives the same object, which is quicker."""
        if type(actions) is not list:
            return self._in_own_order(read_offer(actions))
        listed = self._offer, list(map(type, actions)), actions.copy()
        if listed != self._last_listed[0]:
            self._last_listed = listed, self._in_own_order(read_offer(actions))
        return self._last_listed[1]

    def _in_own_order(self, offer: Offer) -> Offer:
        """One fixed order for any set of actions, so that the caller's order changes nothing."""
        own = self._offer
        if offer.features is None and own.features is not None:
            offer = with_features_from(own, offer)
        places = own.position.find(offer.ids)
        ids = [offer.ids[at] for at in sorted(range(len(places)), key=places.__getitem__)]
        if strangers := places.count(-1):
            ids = ids[strangers:] + sorted(ids[:strangers], key=str)
        same = tuple(ids) == own.ids and list(map(type, ids)) == list(map(type, own.ids))
        if same and own.features is offer.features is None:
            return own
        return self._usable(offer if tuple(ids) == offer.ids else offer.only(ids))

    def __getstate__(self) -> dict[str, Any]:
        """For `copy` and `pickle`, which cannot take a lock. Model files hold `_state` instead."""
        return {**self.__dict__, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=threading.RLock())
        self._start_stream(self._given_seed)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self._offer):,} actions)"


_in_this_process: WeakValueDictionary[int, Policy] = WeakValueDictionary()


def _restart_streams() -> None:
    for policy in list(_in_this_process.values()):
        policy._start_stream(policy._given_seed)


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_restart_streams)


def _refuse_too_large(batch: Contexts, offer: Offer, positions: int = 1) -> None:
    if len(batch) > (most := MAX_BATCH_CELLS // len(offer) // positions):
        raise InputError(
            f"With {len(offer):,} actions, one call takes at most {most:,} rows, "
            f"not {len(batch):,}. Split the batch."
        )
