"""The default learner's reward model: the latest rounds, a posterior, and its rival after a change.

When a change becomes likely, a fresh posterior starts from there. The two are averaged by how well
each has predicted since, until one is far ahead: Bayesian change-point detection (Adams and MacKay,
2007) with two run lengths.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from regretless.core.action_index import ActionIndex
from regretless.core.actions import Offer
from regretless.core.arrays import Floats, Ints, Mask
from regretless.core.contexts import Contexts
from regretless.core.decision import Draw
from regretless.core.learner import Feedback
from regretless.core.model_file import State
from regretless.core.prediction import Prediction
from regretless.features.entries import Entries, entries_of, no_entries
from regretless.features.vocabulary import COUNT, find_keys
from regretless.models.bayes.changes import ALL
from regretless.models.bayes.constant_rewards import ConstantRewards
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.inbox import Inbox
from regretless.models.bayes.posterior import Posterior
from regretless.models.bayes.rounds import REWARD, SLOT, TIME, PastRounds
from regretless.models.bayes.schedule import SHORTEST_GAP

_ROWS_AT_ONCE = 1024
_NEGLIGIBLE = 0.02  # a weight in the average


class BayesModel:
    def __init__(self, settings: Hyperparameters) -> None:
        self.settings, self.action_index, self._rounds = settings, ActionIndex(()), PastRounds()
        self._inbox = Inbox()
        self.constants = ConstantRewards()
        self.kept: Posterior | None = None
        self.fresh: Posterior | None = None
        self.odds = self.prior_odds = 0.0  # log odds for `fresh`: from the rounds since, and before
        self.false_positives = 0
        self.now, self.waiting, self.block = 0, 0, 1  # rounds; `waiting` are held but not taken in
        self._described: tuple[Contexts | None, Entries | None] = (None, None)

    @property
    def rounds(self) -> PastRounds:
        if self._inbox.slots:
            inbox, self._inbox = self._inbox, Inbox()
            inbox.store(self._rounds, self.now)
        return self._rounds

    @property
    def posteriors(self) -> list[Posterior]:
        return [each for each in (self.kept, self.fresh) if each is not None]

    @property
    def _by_slot(self) -> Sequence[Posterior | ConstantRewards]:
        """What holds something for each action."""
        return [self.constants] if self.kept is None else self.posteriors

    @property
    def fresh_weight(self) -> float:
        return 0.0 if self.fresh is None else 1 / (1 + math.exp(-self.odds - self.prior_odds))

    @property
    def leader(self) -> Posterior | None:
        return self.fresh if self.fresh_weight > 0.5 else self.kept

    def predict(
        self,
        contexts: Contexts | Entries,
        offer: Offer,
        upside: bool = False,
        costs: float = 0.0,
    ) -> Prediction:
        """With `upside` the sd is that of the upper tail, which is what optimism needs.

        `costs` is how far the actions' known costs differ, which hints at the rewards' unit.
        """
        if self.kept is None:
            return self.constants.predict(count_of(contexts), self.action_index.slots(offer), costs)
        if isinstance(contexts, Entries):  # perhaps with the keys of another outcome's model
            known = self._rounds.contexts.vocabulary
            keys = find_keys(known.table, known.known, contexts.items)
            return self.average(contexts._replace(keys=keys), offer, upside)
        if (rows := len(contexts)) > _ROWS_AT_ONCE:
            cuts = range(0, rows, _ROWS_AT_ONCE)
            parts = (contexts.take(np.arange(at, min(at + _ROWS_AT_ONCE, rows))) for at in cuts)
            found = [self.average(part, offer, upside) for part in parts]
            return Prediction(*(np.concatenate(each) for each in zip(*found, strict=True)))
        return self.average(contexts, offer, upside)

    def unvaried(self, offer: Offer) -> tuple[float, Floats]:
        """While `predict` gives NaN: the reward so far, and each action's rounds."""
        values, plays = self.constants.values, self.constants.plays
        return float(values[plays.argmax()]), plays[self.action_index.slots(offer)]

    def average(self, rows: Contexts | Entries, offer: Offer, upside: bool = False) -> Prediction:
        """Of what the posteriors predict."""
        assert self.kept is not None
        offered = self.action_index.slots(offer), self._features_of(offer)
        given = rows, self._rounds.contexts.vocabulary, self.settings.reach if upside else 0.0
        if self.fresh is None or (weight := self.fresh_weight) < _NEGLIGIBLE:
            return self.kept.forecast(*offered).predict(*given)
        fresh = self.fresh.forecast(*offered).predict(*given)
        if weight > 1 - _NEGLIGIBLE:
            return fresh
        kept = self.kept.forecast(*offered).predict(*given)
        gap = fresh.mean - kept.mean
        sd = np.hypot((1 - weight) ** 0.5 * kept.sd, weight**0.5 * fresh.sd)
        return Prediction(kept.mean + weight * gap, np.hypot(sd, (weight - weight**2) ** 0.5 * gap))

    def _features_of(self, offer: Offer) -> Entries | None:
        vocabulary = self._rounds.actions.vocabulary
        if offer.features is None:
            return no_entries(len(offer)) if vocabulary.size else None
        if self._described[0] is not offer.features:
            starts, items = entries_of(offer.features)
            keys = find_keys(vocabulary.table, vocabulary.known, items)
            self._described = offer.features, Entries(starts, items, keys)
        return self._described[1]

    def check(self, feedback: Sequence[Feedback]) -> None:
        """No valid round is refused."""

    def learn(self, draw: Draw, rewards: Floats) -> None:
        if (count := len(rewards)) > self.block - self.waiting:
            end = 0
            while end < count:
                rows = np.arange(end, end := min(end + self.block - self.waiting, count))
                self.learn(draw.take(rows), rewards[rows])
            return
        if not self.action_index.knows(draw.offer):
            self._enrol(draw)
        self._inbox.add(draw, self.action_index.slots(draw.offer), rewards)
        self.now, self.waiting = self.now + count, self.waiting + count
        if self.waiting >= self.block:
            self._take_in()

    def compact(self, keep: int) -> None:
        """Hold no more than the latest `keep` rounds raw."""
        if self.rounds.count > keep:
            self._take_in()
            with one_thread():
                self._fold(keep)
        for posterior in () if keep else self.posteriors:  # two summaries are themselves raw values
            posterior.scale.coarsen_extremes()
            posterior.features.context.scales.forget_constants()

    def _enrol(self, draw: Draw) -> None:
        if newcomers := self.action_index.newcomers(draw):
            self.action_index.enrol(newcomers)
            for each in self._by_slot:
                each.enrol(len(self.action_index))

    def _take_in(self) -> None:
        if not self.waiting:
            return
        rounds, first, self.waiting = self.rounds, self.rounds.count - self.waiting, 0
        self._described = (None, None)  # they may have new keys
        if self.kept is None:
            self.constants.update(rounds.outcomes[first:])
            if self.constants.outgrown and np.ptp(rounds.outcomes[:, REWARD]):
                # However many rewards were the same, what is known is as little as at the start.
                self.begin(self.constants.plays, informed=self.now - SHORTEST_GAP)
        else:
            fits = [posterior.update(rounds, first) for posterior in self.posteriors]
            if self.fresh is not None:
                self.odds += float(np.nansum(fits[1] - fits[0]))
            self._review()
        if self._is_full():
            with one_thread():
                self._fold(int(self.settings.kept_share * rounds.count))
        if self.kept is not None:
            self.block = self.posteriors[-1].schedule.block(self.now, self.settings, rounds)

    def begin(self, plays: Floats | Ints, start: float = 0.0, informed: float = 0.0) -> None:
        """Make the first posterior, from the rounds since `start`. Refits count from `informed`."""
        self.kept, self.constants = Posterior(self.settings), ConstantRewards()
        self.kept.now, self.kept.since[ALL] = self.now, start
        self.kept.schedule.changed = max(start, informed)
        self.kept.enrol(len(self.action_index))
        self.kept.plays[:] = plays
        with one_thread():
            self.kept.refit(self.rounds)

    def _review(self) -> None:
        """Settle or start a contest between the posteriors, and refit those that are due."""
        assert self.kept is not None
        if self.fresh is not None and not self.kept.arrival.is_time:
            self.fresh = None
        if self.fresh is not None and abs(self.odds) > self.settings.verdict:
            self._settle()
        changes = [posterior.detect_change(self.rounds) for posterior in self.posteriors]
        if self.fresh is not None and (own := changes[1]) and own.slot == ALL and own.shift < 0:
            self._settle()  # under a slow drift the fresh one is outdated before it has won
            changes[0] = own
        # A rise of all rewards needs only its new level.
        if self.fresh is None and (change := changes[0]) and (change.slot or change.shift < 0):
            with one_thread():
                self.fresh = self.kept.after(change, self.rounds)
            # A fall of all may hide better actions, which only playing afresh can find.
            self.odds, self.prior_odds = 0.0, -self.settings.afresh_odds
            if change.slot == ALL:
                self.prior_odds = self.settings.afresh_odds - self._wariness()
        to_fold = self.settings.most_rounds - self.rounds.count
        if self.kept.schedule.is_due(self.now, self.settings, math.inf) and self._begin_again():
            return
        for posterior in self.posteriors:
            if posterior.schedule.is_due(self.now, self.settings, to_fold):
                with one_thread():
                    posterior.refit(self.rounds, keep_hurdle=posterior is self.fresh)
        if self.fresh is not None and (self.fresh.event is None) != (self.kept.event is None):
            self.fresh = None

    def _begin_again(self) -> bool:
        """If the rewards have moved to another range, the rounds before say nothing of events."""
        assert self.kept is not None
        hurdle = self.kept.scale.hurdle
        if hurdle is None or not (count := hurdle.overtaken(self.rounds.outcomes[:, REWARD])):
            return False
        self.rounds.keep_latest(count)
        slots, self.fresh = self.rounds.outcomes[:, SLOT].astype(np.int64), None
        self.begin(np.bincount(slots, minlength=len(self.action_index)), self.now - count)
        return True

    def _wariness(self) -> float:
        return 2 * math.log1p(self.false_positives)

    def _settle(self) -> None:
        if self.odds > 0:
            self.kept, self.false_positives = self.fresh, 0
        elif self.prior_odds + self._wariness() > 0:
            self.false_positives += 1
        self.fresh = None

    def _most_keys(self) -> int:
        members = self.kept.membership.count if self.kept else 1
        return self.settings.most_token_cells // max(members, 8)

    def _is_full(self) -> bool:
        rounds, settings = self.rounds, self.settings
        keys = max(side.vocabulary.size for side in rounds.sides)
        entries = rounds.contexts.size + rounds.actions.size
        return (
            rounds.count >= settings.most_rounds
            or entries > settings.most_entries
            or keys > self._most_keys()
        )

    def _fold(self, keep: int) -> None:
        """Sum up the rounds held, let most go, and forget the least seen keys and actions."""
        for posterior in self.posteriors:
            posterior.refit(self.rounds, fold=True, keep_hurdle=posterior is self.fresh)
        if self.fresh is not None and self.fresh.schedule.changed < self.rounds.outcomes[0, TIME]:
            self._settle()
        self.rounds.keep_latest(keep)
        kept = [self._worth_keeping(side) for side in range(2)]
        if not all(mask.all() for mask in kept):
            for side, mask in zip(self.rounds.sides, kept, strict=True):
                side.keep_keys(mask)
            for posterior in self.posteriors:
                posterior.keep_keys(*map(np.flatnonzero, kept))
        if len(self.action_index) > self.settings.most_actions:
            self._forget_actions()
        self._described = (None, None)

    def _worth_keeping(self, side: int) -> Mask:
        vocabulary, most = self.rounds.sides[side].vocabulary, self._most_keys() * 3 // 4
        counts = vocabulary.known[: vocabulary.size, COUNT]
        kept = np.ones(len(counts), bool)
        if len(counts) > most:
            # Among equals the latest stay. Counts fade, so that new keys can displace old ones.
            kept[np.argsort(counts, kind="stable")[:-most]] = False
            counts *= 0.98
            for posterior in self.posteriors:
                if basis := (posterior.features.context, posterior.features.action)[side]:
                    kept[np.flatnonzero((basis.scales.places >= 0).any(axis=1))] = True
        return kept

    def _forget_actions(self) -> None:
        """All but those in the rounds held and the most recently played."""
        outcomes, ids = self.rounds.outcomes, self.action_index.ids
        played = self.kept.regressions[0].changes.played if self.kept else np.arange(len(ids) + 1)
        latest = np.argsort(played, kind="stable")[-self.settings.most_actions // 2 :]
        slots = np.unique([0, *latest, *outcomes[:, SLOT].astype(np.int64)])
        outcomes[:, SLOT] = np.searchsorted(slots, outcomes[:, SLOT])
        self.action_index = ActionIndex(ids[slot - 1] for slot in slots[1:])
        for each in self._by_slot:
            each.keep_slots(slots)

    def state(self) -> State:
        return {
            "known": self.action_index.ids,
            "rounds": self.rounds.state(),
            "constants": self.constants.state(),
            "kept": self.kept and self.kept.state(),
            "fresh": self.fresh and self.fresh.state(),
            "contest": [self.odds, self.prior_odds, self.false_positives],
            "clock": [self.now, self.waiting, self.block],
        }

    def restore(self, state: State) -> None:
        self.action_index, self._described = ActionIndex(state["known"]), (None, None)
        self.rounds.restore(state["rounds"])
        self.constants.restore(state["constants"])
        self.kept = state["kept"] and Posterior.from_state(state["kept"], self.settings)
        self.fresh = state["fresh"] and Posterior.from_state(state["fresh"], self.settings)
        self.odds, self.prior_odds, self.false_positives = state["contest"]
        self.now, self.waiting, self.block = state["clock"]


def count_of(rows: Contexts | Entries) -> int:
    return len(rows.starts) - 1 if isinstance(rows, Entries) else len(rows)


def one_thread() -> Any:
    """Threads gain little on matrices this small, stall on a busy machine and reorder sums."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()
