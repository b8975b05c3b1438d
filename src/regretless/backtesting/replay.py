"""Playing a learner on a log as if live (Li, Chu, Langford and Wang 2011, "Unbiased Offline
Evaluation of Contextual-Bandit-Based News Article Recommendation Algorithms").

The learner decides for each row, and is told the outcome only if it drew the logged action. Where
the logger was not uniform, rejection sampling then gives every row the same chance to be told. So
the rounds that it learns from are distributed as live ones would be.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regretless.core.actions import ActionLookup, Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.decision import Decisions
from regretless.core.errors import InputError, listed
from regretless.core.learner import Learner
from regretless.logs.event_outcomes import JoinedTable
from regretless.logs.feedback import offer_for, order_of
from regretless.logs.log import Log
from regretless.logs.rows import Rows

_LAG = 0.01  # outcomes are told in batches of this share of the rounds so far
_CELLS_AT_ONCE = 2**22  # rows × actions
_STICKY = 0.03  # how much oftener than by chance a unit's rows may share an action


@dataclass(frozen=True)
class Replay:
    log: Log
    rows: Rows  # in the order of play
    offers: list[Offer]  # in the log's own ids
    offer_of: Ints  # for each row
    times: Floats | None
    breaks: Ints  # the rows before which the learner may be told outcomes, and the end

    @staticmethod
    def of(log: Log, most_rows: float, learner: Learner) -> "Replay":
        rows = log.thinned(log.sample(most_rows))
        if rows.times is not None or not log.own_contexts:  # which were written as they came
            rows = rows.take(np.argsort(order_of(rows)))
        times, breaks = rows.times, np.arange(len(rows) + 1)
        if rows.units is not None:
            _, first, unit_of = np.unique(rows.units, return_index=True, return_inverse=True)
            first = first[unit_of]
            again = first != np.arange(len(rows))
            excess = (rows.actions == rows.actions[first]) - rows.probabilities
            # An action that was drawn once for a unit would be known from its first row.
            if excess[again].sum() > _STICKY * again.sum():
                order = np.argsort(first, kind="stable")
                rows, first = rows.take(order), first[order]
                times = None if times is None else times[first]
                breaks = np.append(np.flatnonzero(np.diff(first, prepend=-1)), len(rows))
        offers, offer_of = [], np.zeros(len(rows), np.int64)
        if rows.offers is not None:
            offers, offer_of = list(rows.offers.kinds), rows.offers.which
        return Replay(log, rows, offers or [_shared_offer(log, learner)], offer_of, times, breaks)

    @cached_property
    def logged(self) -> Ints:
        """Each row's action as a position in its offer, or -1 if the learner does not have it."""
        names, pairs = self.rows.names, zip(self.offer_of, self.rows.actions, strict=True)
        if len(self.offers) == 1:
            return self.offers[0].position.indices(names)[self.rows.actions]
        return np.array([self.offers[offer].position[names[code]] for offer, code in pairs])

    @cached_property
    def recorded(self) -> Floats:
        """The logger's probabilities of all that was on offer, from the rows that have them."""
        return np.empty(0) if self.rows.offers is None else self.rows.offers.logged.values

    @cached_property
    def acceptance(self) -> float:
        """The chance that a row becomes a round: the least that the logger gave an action."""
        drawn = self.rows.probabilities[self.logged >= 0].min(initial=1)
        stated = self.log.options.min_propensity or 1
        return float(min(drawn, stated, self.recorded[self.recorded > 0].min(initial=1)))

    @cached_property
    def own_costs(self) -> bool:
        """Whether rows cost other than the objective says. A learner is then told net payoffs."""
        rows, objective = self.rows, self.log.objective
        return rows.paid is not None and not np.allclose(
            objective.payoffs(rows.outcomes, rows.names, rows.actions), rows.rewards, atol=0
        )

    @property
    def rounds(self) -> int:
        return round(len(self.rows) * self.acceptance)

    @property
    def delay(self) -> float:
        """The seconds that a decision's outcomes usually took, if the log tells."""
        table = self.log.source.again
        return table.outcomes.delay if isinstance(table, JoinedTable) else 0.0

    def play(self, learner: Learner, contexts: Contexts, seed: int) -> Floats:
        """Each row's weight: the learner's probability of its action then, over the logger's."""
        rows, times, weights = self.rows, self.times, np.zeros(len(self.rows))
        offers = [offer_for(learner, offer) for offer in self.offers]
        luck = np.random.default_rng(seed).random(len(rows))
        is_accepted, delay = luck * rows.probabilities < self.acceptance, self.delay
        waiting, played = deque[tuple[float, Decisions, Ints]](), learner._decided
        for block in self._blocks():
            now = times[block[0]] if times is not None and delay else np.inf
            while waiting and waiting[0][0] <= now:
                _, decisions, told = waiting.popleft()
                outcomes = self.log.as_taught(learner, rows.outcomes[told])
                learner.learn_many(decisions, rows.rewards[told] if self.own_costs else outcomes)
            for index in np.unique(self.offer_of[block]):
                at, offer = block[self.offer_of[block] == index], offers[index]
                time = None if times is None else times[at]
                draw = learner.decide_many(contexts.take(at), offer, time=time)._draw
                logged = np.append(draw.offer.position.indices(offer.ids), -1)[self.logged[at]]
                weights[at] = draw.probabilities[np.arange(len(at)), logged] * (logged >= 0)
                if (kept := np.flatnonzero((draw.chosen == logged) & is_accepted[at])).size:
                    units = None if rows.units is None else rows.units[at[kept]]
                    numbers, played = played + np.arange(len(kept)), played + len(kept)
                    draw = draw.take(kept)._replace(first=-1, order=numbers, units=units)
                    due = 0.0 if time is None else time[kept[-1]] + delay
                    waiting.append((due, Decisions(draw), at[kept]))
        return weights / rows.probabilities

    def _blocks(self) -> Iterator[Ints]:
        start, most = 0, _CELLS_AT_ONCE // max(map(len, self.offers))
        while start < len(self.rows):
            size = min(max(int(_LAG * start), int(1 / self.acceptance), 1), most)
            end = self.breaks[self.breaks.searchsorted(min(start + size, len(self.rows)))]
            yield np.arange(start, end)
            start = end


def _shared_offer(log: Log, learner: Learner) -> Offer:
    known = ActionLookup(log.actions)
    if untried := [action for action in learner.actions if action not in known]:
        raise InputError(
            f"The log cannot tell what {listed(untried)} would have earned. Its actions are "
            f"{listed(log.actions)}."
        )
    return Offer(tuple(log.actions[known[action]] for action in learner.actions))
