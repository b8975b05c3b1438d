"""A policy gives probabilities over actions for a context, and draws from exactly those."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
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
from regretless.core.draw import UNMARKED, timed
from regretless.core.errors import InputError, shown
from regretless.core.files import PathLike, replacing
from regretless.core.frames import read_contexts
from regretless.core.limits import MAX_BATCH_CELLS
from regretless.core.model_file import State
from regretless.core.notes import Notes
from regretless.core.objective import Costs, Objective
from regretless.core.options import whole_number
from regretless.core.ranking import Ranker, Ranking, ranking_of, remaining
from regretless.core.sampling import pick_rows, seed_at, settle_seed
from regretless.core.single import read_context
from regretless.core.state import restore_into, state_of
from regretless.core.times import read_times

_INT = np.dtype(np.int64)


class Policy(ABC):
    """Chooses actions. Its methods may be called from several threads."""

    name: ClassVar[str]  # on the command line and in model files
    uses_action_features: ClassVar[bool] = False
    has_second_choice: ClassVar[bool] = True  # else a ranking is uniform below its top
    weighs_costs: ClassVar[bool] = False  # it predicts outcomes, and applies the objective to those
    _stored: ClassVar[dict[str, str]] = {}  # what it has learned: see `core/state.py`
    _stored_options: ClassVar[dict[str, str]] = {}

    def __init__(self, actions: Actions, *, seed: int | None = None) -> None:
        self._offer = self._usable(read_offer(actions))
        self._decided = 0
        self._last_listed: tuple[Any, Offer] = (None, self._offer)
        self._lock = threading.RLock()
        self._start_stream(seed)
        self.notes, self._objective = Notes(), Objective()

    @property
    def actions(self) -> list[Action]:
        """The actions on offer in a call that names none."""
        return list(self._offer.ids)

    @property
    def objective(self) -> Objective:
        """What it is to maximize. It is saved with the policy, and a new one can be assigned."""
        return self._objective

    @objective.setter
    def objective(self, objective: Objective) -> None:
        if not isinstance(objective, Objective):
            raise InputError(f"objective must be an Objective, not {shown(objective)}.")
        with self._lock:
            self._follow(objective)

    def decide(
        self,
        context: object = None,
        actions: Actions | None = None,
        *,
        costs: Costs | None = None,
        time: Any = None,
    ) -> Decision:
        """Draw an action for one context, from `actions` and at `costs` if they differ this time.

        `time` is when it is decided: a datetime, or seconds since 1970.
        """
        contexts = read_context(context)
        if costs is not None or time is not None:
            return decision_of(self.decide_many(contexts, actions, costs=costs, time=time)._draw)
        with self._lock:
            offer = self._offer if actions is None else self._offer_of(actions)
            return decision_of(self._draw(contexts, offer))

    def decide_many(
        self,
        contexts: Any,
        actions: Actions | None = None,
        *,
        costs: Costs | None = None,
        time: Any = None,
    ) -> Decisions:
        """Draw an action for each row: the same ones as calling `decide` row by row.

        The time, and each cost, is one for all rows or a list with one for each.
        """
        batch = read_contexts(contexts)
        times, offer = read_times(time, len(batch)), self._offer_for(batch, actions)
        with self._lock if costs is None else self._costing(costs, offer, len(batch)):
            return Decisions(self._draw_at(batch, offer, times))

    def rank(
        self,
        context: object,
        k: int,
        actions: Actions | None = None,
        *,
        costs: Costs | None = None,
        time: Any = None,
    ) -> Ranking:
        """Draw `k` different actions for one context, each from those not yet drawn."""
        contexts = read_context(context)
        with self._lock:
            offer = self._offer if actions is None else self._offer_of(actions)
            if type(k) is not int or not 1 < k <= len(offer.ids) or not (costs is time is None):
                return self.rank_many(contexts, k, offer, costs=costs, time=time)[0]
            draw = self._rank_one(contexts, offer, k)
            self._decided += 1
        return ranking_of(draw)

    def rank_many(
        self,
        contexts: Any,
        k: int,
        actions: Actions | None = None,
        *,
        costs: Costs | None = None,
        time: Any = None,
    ) -> list[Ranking]:
        """Draw a ranking for each row: the same ones as calling `rank` row by row."""
        batch = read_contexts(contexts)
        times, offer = read_times(time, len(batch)), self._offer_for(batch, actions)
        k = whole_number("k, the number of actions to rank,", k, 1, len(offer))
        _refuse_too_large(batch, offer, k)
        with self._costing(costs, offer, len(batch)):
            if k == 1:
                decisions = Decisions(self._draw_at(batch, offer, times))
                return [ranking_of(each._draw) for each in decisions]
            probabilities, chosen = self._draw_positions(batch, offer, k)
            first, self._decided = self._decided, self._decided + len(chosen)
        draws = (
            Draw(batch.one(row), offer, probabilities[row], chosen[row], first + row)
            for row in range(len(chosen))
        )
        each_time = [None] * len(chosen) if times is None else times[:, None]
        return list(map(ranking_of, map(timed, draws, each_time)))

    def ranker(
        self, contexts: Any, actions: Actions | None = None, *, costs: Costs | None = None
    ) -> Ranker:
        """For those who draw a ranking themselves, as from a mixture of policies.

        It returns a function from the (rows, positions) indices of the actions placed so far to
        the (rows, actions) probabilities of the next, ordered as in `probabilities`.
        """
        batch, offer, order = self._query(contexts, actions)
        with self._costing(costs, offer, len(batch)):
            after, own = self._ranker(batch, offer), np.arange(len(offer))[order]

        def in_callers_order(placed: Ints) -> Floats:
            with self._lock:
                return after(own[placed])[:, order]

        return in_callers_order

    def probabilities(
        self, contexts: Any, actions: Actions | None = None, *, costs: Costs | None = None
    ) -> Floats:
        """A (rows, actions) array in the order of `actions`, or of `self.actions`.

        It changes nothing. A single dict counts as one row.
        """
        batch, offer, order = self._query(contexts, actions)
        with self._lock if costs is None else self._costing(costs, offer, len(batch)):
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
            saved["objective"] = self._objective.state()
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
        policy.notes.restore(saved["notes"])
        policy._objective = Objective.from_state(saved["objective"])
        policy._restore(saved["state"])
        return policy

    @abstractmethod
    def _probabilities(self, contexts: Contexts, offer: Offer) -> Floats:
        """A new (rows, actions on offer) array. It must change no later decision."""

    def _options(self) -> State:
        """What `_build` needs: by default, the constructor's keyword arguments."""
        return state_of(self, "_stored_options")

    @classmethod
    def _build(cls, offer: Any, options: State, **handed_back: Any) -> Self:
        return cls(offer, **options)

    def _state(self) -> State:
        """All that has been learned."""
        return state_of(self)

    def _restore(self, state: State) -> None:
        """Take back what `_state` gave."""
        restore_into(self, state)

    def _follow(self, objective: Objective) -> None:
        self._objective = objective

    @contextmanager
    def _costing(self, costs: Costs | None, offer: Offer, rows: int) -> Iterator[None]:
        """Holds the lock, and meanwhile has a call's own costs in the objective."""
        with self._lock:
            standing = self._objective
            if costs is not None:
                if not self.weighs_costs:
                    raise InputError(
                        f"{type(self).__name__} cannot weigh costs as it decides. Use Bandit."
                    )
                self._objective = standing.for_call(costs, rows)
                if others := [action for action in costs if action not in self._offer.position]:
                    Objective(costs=dict.fromkeys(others, 0)).warn_of_mismatches(offer.ids, 5)
            try:
                yield
            finally:
                self._objective = standing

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
        return tuple.__new__(Draw, (contexts, offer, probabilities, chosen, first, *UNMARKED))

    def _draw_at(self, contexts: Contexts, offer: Offer, times: Floats | None) -> Draw:
        return timed(self._draw(contexts, offer), times)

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

    def _rank_one(self, contexts: Contexts, offer: Offer, k: int) -> Draw:
        probabilities, chosen = self._draw_positions(contexts, offer, k)
        fields = contexts, offer, probabilities[0], chosen[0], self._decided
        return tuple.__new__(Draw, fields + UNMARKED)

    def _offer_for(self, batch: Contexts, actions: Actions | None) -> Offer:
        with self._lock:
            offer = self._offer if actions is None else self._offer_of(actions)
        _refuse_too_large(batch, offer)
        return offer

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
