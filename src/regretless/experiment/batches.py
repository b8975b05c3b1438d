"""Drawing actions for a whole batch at once, so that no count passes its cap.

Each row's action is drawn from a mixture: the control's probabilities for the share held out, and
for the rest the policy's, at prices that keep it within its limits. The mixture's is logged.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regretless.core.actions import Action, ActionLookup, Offer
from regretless.core.arrays import Floats, Ints, Mask
from regretless.core.contexts import Contexts
from regretless.core.errors import InputError, listed, shown
from regretless.core.outlook import Demand, Outlook
from regretless.core.pacing import Pacer
from regretless.core.policy import Policy
from regretless.core.sampling import pick_rows, settle_seed
from regretless.experiment.asking import outlook_of, ranker_of
from regretless.experiment.design import Experiment, unit_hashes
from regretless.experiment.rounding import draw_together, largest_excess
from regretless.learners.limited import LimitedLearner

_CELLS_AT_ONCE = 2**22  # rows × actions
_ROUNDING = 1e-6

Parts = Callable[[int], Iterator[Contexts]]  # a batch's rows, at most so many at a time


class Assignments(NamedTuple):
    actions: Ints  # positions in the offer
    probabilities: Floats
    held_out: Mask

    def take(self, rows: Ints | slice) -> "Assignments":
        return Assignments(self.actions[rows], self.probabilities[rows], self.held_out[rows])


class _Group(NamedTuple):
    """Rows that have one offer."""

    contexts: Contexts
    offer: Offer
    places: Ints  # in the batch


class _Candidates(NamedTuple):
    """All that is needed of some rows, however many actions there are.

    Among the uncapped actions the draw is made early, once as the policy would and once as the
    control would. The middle axis below is for those two.
    """

    columns: Floats  # (rows, 2, capped + 1): each capped action's probability, then all others'
    picks: Ints  # (rows, 2)
    shares: Floats  # (rows, 2, 2): of each pick, among the uncapped actions
    used: Floats  # (rows, capped + 2, 2, limits): by each capped action and each pick


class BatchAssigner:
    def __init__(self, experiment: Experiment, policy: Policy, offer: Offer, time: float) -> None:
        self._pacer = policy.pacer if isinstance(policy, LimitedLearner) else Pacer()
        self._pacer.time, self._earlier_prices = time, self._pacer.prices
        if self._pacer.is_spent():
            amounts, certain = policy.objective.uses(offer.ids)
            is_free = (amounts[0].sum(axis=0) + certain[0])[0] <= 0  # the budget is the first limit
            offer = offer.only([offer.ids[at] for at in np.flatnonzero(is_free)] or offer.ids)
        self._experiment, self._policy, self.offer = experiment, policy, offer
        self._share, self._rng = experiment.share(policy), np.random.default_rng(settle_seed(None))
        self._caps = {a: cap for a, cap in experiment.caps.items() if a in offer.position}
        self._rows_at_once = max(_CELLS_AT_ONCE // len(offer), 1)
        self.is_limited = bool(self._caps or self._pacer.limits)  # so it takes a batch in one call

    def assign(
        self,
        parts: Parts,
        rows: int,
        units: Sequence[str] | None = None,
        offered: Sequence[tuple[Action, ...]] | None = None,
    ) -> Assignments:
        """A unit gets the draw of its first row. `offered` has the ids that each row may get."""
        kinds: dict[tuple[Action, ...], int] = {}
        kind_of = np.array(
            [kinds.setdefault(ids, len(kinds)) for ids in offered or ()] or [0] * rows
        )
        offers = list(map(self._narrowed, kinds or [self.offer.ids]))
        groups = partial(self._groups, parts, offers, kind_of)
        weights, held = np.ones(rows, np.int64), np.full(rows, self._share)
        draw_of = np.arange(rows)
        if units is not None:
            _, first, unit_of, sizes = np.unique(unit_hashes(units), True, True, True)
            weights[:], weights[first] = 0, sizes
            held = 1.0 * (self._experiment.unit_draws(units) < self._share)
            draw_of = (np.cumsum(weights > 0) - 1)[first][unit_of]
            if (unlike := np.flatnonzero(kind_of != kind_of[first][unit_of])).size:
                raise InputError(
                    f"The rows of unit {shown(units[unlike[0]])} get one action, so they need the "
                    "same actions on offer."
                )
        drawn = weights > 0
        counts = self._most_rows(weights)
        prices = self._prices(groups, weights, held, counts) if self.is_limited else None
        each = ((group.places, *self._candidates(group, prices)) for group in groups(drawn))
        places, *columns = map(np.concatenate, zip(*each, strict=True))
        order = slice(None) if len(offers) == 1 else np.argsort(places)
        candidates = _Candidates._make(column[order] for column in columns)
        assignments, used = self._draw(candidates, weights[drawn], held[drawn], counts)
        self._pacer.charge(used[draw_of].transpose(1, 2, 0), self._pacer.time)
        return assignments.take(draw_of)

    def _narrowed(self, ids: tuple[Action, ...]) -> Offer:
        wanted = ActionLookup(ids)
        kept = [action for action in self.offer.ids if action in wanted]
        if len(kept) == sum(action in wanted for action in self._caps):
            raise InputError(
                f"Some rows are offered only {listed(ids)}, and each of those has a cap or a spent "
                "budget. Leave one without, for the rows that are left over."
            )
        return self.offer if len(kept) == len(self.offer) else self.offer.only(kept)

    def _groups(
        self, parts: Parts, offers: list[Offer], kind_of: Ints, wanted: Mask
    ) -> Iterator[_Group]:
        done = 0
        for contexts in parts(self._rows_at_once):
            places = done + np.flatnonzero(wanted[done : done + len(contexts)])
            for kind in np.unique(kind_of[places]):
                own = places[kind_of[places] == kind]
                taken = contexts if len(own) == len(contexts) else contexts.take(own - done)
                yield _Group(taken, offers[kind], own)
            done += len(contexts)

    def _most_rows(self, weights: Ints) -> Floats:
        """The expected rows that each capped action may get, so that no draw passes its cap."""
        room = largest_excess(len(self._caps) + 1, weights) - 1 + _ROUNDING
        most = [math.floor(cap * weights.sum() + _ROUNDING) - room for cap in self._caps.values()]
        return np.maximum(most, 0)

    def _prices(
        self,
        groups: Callable[[Mask], Iterator[_Group]],
        weights: Ints,
        held: Floats,
        counts: Floats,
    ) -> Floats | None:
        """From all the rows, or from a sample if their scores would take too much memory."""
        sampled = np.zeros(len(weights), bool)
        sampled[self._rng.permutation(np.flatnonzero(weights))[: self._rows_at_once]] = True
        demands = [
            Demand.of(self._outlook(g), held[g.places, None] * self._control(g), weights[g.places])
            for g in groups(sampled)
        ]
        demand, pacer, rows = Demand.joined(demands), self._pacer, int(weights.sum())
        allowed = [pacer.usage.allowance(limit, pacer.time, rows, True) for limit in pacer.limits]
        for limit, least, most in zip(pacer.limits, demand.least, allowed, strict=False):
            if limit.seconds and least > most:
                raise InputError(
                    f"These {rows:,} rows would cost at least {rows * least:,.6g}, the holdout's "
                    f"included, and {rows * most:,.6g} is left of the budget {limit.name}. Name a "
                    "--baseline that costs nothing, lower --holdout, or raise --budget."
                )
        return pacer.set_prices(demand, np.append(allowed, counts / rows))

    def _outlook(self, group: _Group) -> Outlook:
        return outlook_of(self._policy, *group[:2], self._caps, self._earlier_prices)

    def _control(self, group: _Group) -> Floats:
        (contexts, offer, _), control, rows = group, self._experiment.control, len(group.places)
        if control is None or not self._share:
            return np.broadcast_to(1 / len(offer), (rows, len(offer)))
        odds = ranker_of(control, contexts, offer, 1)(np.empty((rows, 0), np.int64))
        if not odds.any(axis=1).all():
            raise InputError(
                f"The baseline plays {listed(control.actions)}, but the actions on offer are "
                f"{listed(offer.ids)}."
            )
        return odds

    def _candidates(self, group: _Group, prices: Floats | None) -> _Candidates:
        outlook, rows = self._outlook(group) if self.is_limited else None, len(group.places)
        own = outlook.at(prices) if outlook else self._policy.probabilities(*group[:2])
        capped = group.offer.position.indices(self._caps)  # -1 where it is not on offer
        uncapped = np.setdiff1d(np.arange(len(group.offer)), capped)
        columns, among, picks = [], [], np.empty((2, rows), np.int64)
        for odds, picked in zip((own, self._control(group)), picks, strict=True):
            rest = np.ascontiguousarray(odds[:, uncapped]) if self._caps else odds.copy()
            total = rest.sum(axis=1, keepdims=True)
            columns.append(np.column_stack([odds[:, capped] * (capped >= 0), total]))
            rest[total[:, 0] == 0] = 1.0
            rest /= rest.sum(axis=1, keepdims=True)
            pick_rows(rest, int(self._rng.integers(2**63)), 0, picked)
            among.append(rest)
        shares = [np.take_along_axis(rest, picks.T, axis=1) for rest in among]
        used = np.empty((rows, len(capped) + 2, 2, len(self._pacer.limits)))
        if outlook and used.size:
            for at, actions in enumerate([*capped[:, None].repeat(rows, 1), *uncapped[picks]]):
                used[:, at] = outlook.used_by(actions)[:, : used.shape[3]].transpose(2, 0, 1)
        picks = self.offer.position.indices(group.offer.ids)[uncapped[picks]]
        return _Candidates(np.stack(columns, 1), picks.T, np.stack(shares, 1), used)

    def _draw(
        self, candidates: _Candidates, weights: Ints, held: Floats, counts: Floats
    ) -> tuple[Assignments, Floats]:
        """And what they use. `held` is the probability of being held out: 0 or 1 for a unit."""
        (policy, control), rows = candidates.columns.swapaxes(0, 1), np.arange(len(weights))
        holdout = held[:, None] * control
        self._trim(policy, weights * (1 - held), counts - weights @ holdout[:, :-1], weights.sum())
        mixture = (1 - held)[:, None] * policy + holdout
        column = draw_together(mixture, weights, self._rng)
        # By Bayes' rule, so that the holdout is a fair sample though the action was drawn first.
        is_held = self._rng.random(len(rows)) * mixture[rows, column] < holdout[rows, column]

        is_capped, pick = column < len(self._caps), 1 * is_held
        capped = np.append(self.offer.position.indices(self._caps), 0)[column]
        actions = np.where(is_capped, capped, candidates.picks[rows, pick])
        shares = np.where(is_capped[:, None], 1, candidates.shares[rows, :, pick])
        logged = (candidates.columns[rows, :, column] * shares) @ [1 - self._share, self._share]
        used = candidates.used[rows, column + pick * ~is_capped]
        return Assignments(actions, np.minimum(logged, 1), is_held), used

    def _trim(self, policy: Floats, weights: Floats, allowed: Floats, rows: int) -> None:
        """Prices come near a cap. This takes off, in place, whatever they left above it."""
        for column, (action, cap) in enumerate(self._caps.items()):
            if allowed[column] < 0:
                raise InputError(
                    f"The holdout alone could give {shown(action)} to more than {100 * cap:g}% "
                    f"of these {rows:,} rows. Name another --baseline, lower --holdout, or raise "
                    "--max-share."
                )
            if (wanted := weights @ policy[:, column]) > allowed[column]:
                policy[:, -1] += policy[:, column] * (1 - allowed[column] / wanted)
                policy[:, column] *= allowed[column] / wanted
