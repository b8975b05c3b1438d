"""The default learner's model: the latest rounds, their features and the outcomes' regressions."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from regretless.core.action_index import ActionIndex
from regretless.core.actions import Offer
from regretless.core.arrays import Floats, Ints, Mask
from regretless.core.draw import Draw
from regretless.core.kernel import held
from regretless.core.model_file import State
from regretless.core.state import Stored, stored_as
from regretless.features.entries import Entries, entries_of, no_entries
from regretless.features.vocabulary import COUNT, find_keys
from regretless.models.bayes.changes import ALL, ChangePoint
from regretless.models.bayes.design import FeatureMap
from regretless.models.bayes.forecast import forecast
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.inbox import Inbox, key_of
from regretless.models.bayes.likelihood import EVENT
from regretless.models.bayes.membership import Membership
from regretless.models.bayes.outcome import Outcome
from regretless.models.bayes.refitting import one_thread, refit
from regretless.models.bayes.regression import Regression
from regretless.models.bayes.rounds import END, SLOT, STAMP, START, TIME, PastRounds
from regretless.models.bayes.schedule import SHORTEST_GAP, Schedule
from regretless.models.bayes.watermark import Watermark

_TOO_SOON = 200  # rounds since the start, in which the fit is too rough to show a change


class BayesModel(Stored):
    """`now` counts the rounds that have come, and each stretch of a wait is one."""

    _stored = stored_as(
        "rounds", "features", "membership", "schedule", "now", "waiting", "block", "decisions",
        "oldest", "watermark", "held_back", known="action_index",
    )  # fmt: skip

    def __init__(self, settings: Hyperparameters) -> None:
        self.settings, self.action_index, self._rounds = settings, ActionIndex(()), PastRounds()
        self.features, self.membership = FeatureMap(), Membership(settings)
        self.schedule, self.outcomes, self._inbox = Schedule(settings), list[Outcome](), Inbox([])
        self.now, self.waiting, self.block = 0, 0, 1  # `waiting` are held but not taken in
        self.watermark, self.held_back = Watermark(), 0  # those come before the `waiting`
        self.decisions = 0  # among the rounds taken in
        self.oldest = 0.0  # the age at which the latest stretch ended, of all so far
        self._wait: float | None = None
        self._offer: Offer | None = None
        self._forecasts: dict[int, list[Any]] = {}  # for that offer, by the outcome's column
        self._read_with: tuple[Any, ...] = None, None

    @property
    def rounds(self) -> PastRounds:
        if self._inbox.draws:
            inbox, self._inbox = self._inbox, Inbox(self._inbox.columns)
            inbox.store(self._rounds, self.now)
        return self._rounds

    @property
    def regressions(self) -> list[Regression]:
        return [regression for outcome in self.outcomes for regression in outcome.regressions]

    @property
    def taken_in(self) -> int:
        return self.now - self.waiting - self.held_back

    @property
    def ripe(self) -> Floats:
        """The table of the rounds held that are taken in."""
        return self.rounds.table[: self.rounds.count - self.waiting - self.held_back]

    @property
    def wait(self) -> float | None:
        return self._wait

    @wait.setter
    def wait(self, seconds: float | None) -> None:
        if self.oldest and self._wait and seconds != self._wait:  # a whole wait was the old one
            ends = self.rounds.table[:, END]
            ends[np.isinf(ends)] = self._wait
        self._wait = seconds
        self.make_room()

    def new_outcome(self) -> Outcome:
        self.outcomes.append(outcome := Outcome(self.settings, self.rounds.add_column()))
        self.make_room()
        return outcome

    def listen_for(self, outcomes: Sequence[Outcome]) -> None:
        """`learn` is to take the amounts of these."""
        assert self.rounds is not None  # those that have come are stored first
        self._inbox = Inbox([outcome.column for outcome in outcomes])

    @property
    def reader(self) -> Any:
        """What a kernel needs to expand contexts."""
        vocabulary, basis = self._rounds.contexts.vocabulary, self.features.context
        if self._read_with[0] is not vocabulary.table or self._read_with[1] is not basis:
            reader = held((vocabulary.table, vocabulary.known, basis.arrays, basis.width))
            self._read_with = vocabulary.table, basis, reader
        return self._read_with[2]

    def forecast(self, outcome: Outcome, offer: Offer) -> list[Any]:
        if self._offer is not offer:
            self._offer, self._forecasts = offer, {}
        if (sides := self._forecasts.get(outcome.column)) is None:
            slots, now = self.action_index.slots(offer), self.taken_in
            actions = slots, self.membership.members[slots], self._features_of(offer)
            sides = forecast(outcome, self.features, *actions, key_of(offer), now)
            self._forecasts[outcome.column] = sides
        return sides

    def _features_of(self, offer: Offer) -> Entries | None:
        vocabulary = self._rounds.actions.vocabulary
        if offer.features is None:
            return no_entries(len(offer)) if vocabulary.size else None
        starts, items = entries_of(offer.features)
        return Entries(starts, items, find_keys(vocabulary.table, vocabulary.known, items))

    def learn(self, draw: Draw, amounts: Floats) -> None:
        if (count := len(amounts)) > self.block - self.waiting:
            end = 0
            while end < count:
                rows = np.arange(end, end := min(end + self.block - self.waiting, count))
                self.learn(draw.take(rows), amounts[rows])
            return
        if not self.action_index.knows(draw.offer) and (new := self.action_index.newcomers(draw)):
            self.action_index.enrol(new)
            self.make_room()
        self._inbox.add(draw, self.action_index.slots(draw.offer), amounts)
        self.now, self.waiting = self.now + count, self.waiting + count
        if self.waiting >= self.block:
            self._take_in()

    def compact(self, keep: int) -> None:
        """Hold no more than the latest `keep` rounds raw."""
        if self.rounds.count > keep:
            self._take_in(everything=True)
            self._fold(keep)
        if not keep:  # some summaries are themselves raw values
            self.features.context.scales.forget_constants()
            for outcome in self.outcomes:
                outcome.hurdle.coarsen(max((abs(s.spread) for s in outcome.sides), default=0.0))
            for regression in self.regressions:
                regression.levels.forget_times()

    def make_room(self) -> None:
        """For every action that has a slot, in every regression."""
        slots, now = len(self.action_index), self.taken_in
        for outcome in self.outcomes:
            outcome.enrol(slots, now)
        self.membership.enrol(slots, self.features.context.width, self.features.action is not None)
        for regression in self.regressions:
            if (had := len(regression.dense.weights)) < (count := self.membership.count):
                regression.rearrange(np.where(np.arange(count) < had, np.arange(count), -1))
            if self.oldest and regression.form == EVENT:
                regression.delays.expect(slots, self._wait or self.oldest)
        self._expire()

    def _expire(self) -> None:
        self._offer = None

    def _take_in(self, everything: bool = False) -> None:
        rounds, new, self.waiting = self.rounds, self.rounds.count - self.waiting, 0
        first, has_changed = new - self.held_back, self._count(rounds.table[new:])
        was_selective = self.watermark.is_selective
        stamp = self.watermark.advance(rounds.table[new:], self._inbox.columns[0])
        if everything or self.held_back > self.settings.kept_share * self.settings.most_rounds:
            self.watermark, stamp = Watermark(), np.inf
        if stamp < np.inf and not was_selective:  # the latest were taken in too soon
            for regression in self.regressions:  # and what seemed a change was that
                regression.since[:] = regression.since[ALL]
            since = max((regression.since[ALL] for regression in self.regressions), default=0)
            is_ahead = (rounds.table[:, STAMP] > stamp) & (rounds.table[:, TIME] >= since)
            first, has_changed = int(np.flatnonzero(is_ahead).min(initial=first)), True
        if stamp < np.inf or self.held_back:
            self.held_back = rounds.hold_back(first, stamp)
        if not has_changed and self.regressions and first < len(self.ripe):
            with one_thread() if self.features.action else nullcontext():
                has_changed = self._update(np.arange(first, len(self.ripe)))
        to_fold = self.settings.most_rounds - rounds.count
        if self._is_full():
            self._fold(max(int(self.settings.kept_share * rounds.count), self.held_back))
        elif has_changed or (self.regressions and self.schedule.is_due(self.taken_in, to_fold)):
            with one_thread():
                refit(self)
        self.block = self.schedule.block(self.taken_in, rounds) if self.regressions else 1
        self._expire()

    def _count(self, table: Floats) -> bool:
        """Take note of new rounds. True if an outcome has now varied enough to be fitted."""
        if (ends := table[:, END]).min(initial=np.inf) < np.inf:
            table, oldest = table[table[:, START] == 0], float(ends[ends < np.inf].max())
            if oldest > self.oldest:
                self.oldest = oldest
                self.make_room()
        self.decisions, begins = self.decisions + len(table), False
        for outcome in self.outcomes:
            slots = table[table[:, outcome.column] < np.inf, SLOT].astype(np.int64)
            outcome.plays += np.bincount(slots, minlength=len(outcome.plays))
            outcome.rounds += len(slots)
            if not outcome.sides and outcome.has_varied(self.rounds.table, len(ends)):
                # However many amounts were the same, as little is known as at the start.
                self.schedule.changed, begins = self.taken_in - SHORTEST_GAP, True
        return begins

    def _update(self, new: Ints) -> bool:
        """Learn from these rows. True if some earlier ones no longer count."""
        rounds, has_changed, surprises, unused = self.rounds, False, 0, 0
        design = self.features.design(rounds, new, self.membership)
        is_settled = self.taken_in - self.schedule.changed > _TOO_SOON
        for outcome in self.outcomes:
            samples, unexpected = outcome.samples(design.table, bounded=True)
            surprises += unexpected
            for regression, rows, targets, sign in samples:
                if len(targets) and regression.is_fitted:
                    better = sign * outcome.better
                    change, skipped = regression.update(design.where(rows), targets, better)
                    unused = max(unused, skipped)
                    if change is not None and is_settled:
                        self._forget(outcome, regression, change)
                        has_changed = True
        self.schedule.notice(self.taken_in, design.unread, surprises, unused)
        self.schedule.urgent |= design.action is None and rounds.actions.vocabulary.size > 0
        return has_changed

    def _forget(self, outcome: Outcome, regression: Regression, change: ChangePoint) -> None:
        regression.forget(change, self.membership.members[change.slot])
        if regression is outcome.regressions[0]:
            table = self.ripe
            counted = (table[:, TIME] >= change.time) & (table[:, START] == 0)
            slots = table[counted & ~np.isnan(table[:, outcome.column]), SLOT].astype(np.int64)
            changed = slice(None) if change.slot == ALL else change.slot
            outcome.plays[changed] = np.bincount(slots, minlength=len(outcome.plays))[changed]
            if change.slot == ALL:
                self.schedule.changed = change.time

    def _most_keys(self) -> int:
        return self.settings.most_token_cells // max(self.membership.count, 8)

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
        rounds = self.rounds
        with one_thread():
            refit(self, fold=True)
        rounds.keep(np.arange(max(rounds.count - keep, 0), rounds.count))
        kept = [self._worth_keeping(side) for side in range(2)]
        if not all(mask.all() for mask in kept):
            for side, mask in zip(rounds.sides, kept, strict=True):
                side.keep_keys(mask)
            context_keys, action_keys = map(np.flatnonzero, kept)
            self.features = self.features.renumbered(context_keys, action_keys)
            for regression in self.regressions:
                regression.tokens.keep(context_keys)
                regression.action_tokens.keep(action_keys)
        if len(self.action_index) > self.settings.most_actions:
            self._forget_actions()
        self._expire()

    def _worth_keeping(self, side: int) -> Mask:
        vocabulary, most = self.rounds.sides[side].vocabulary, self._most_keys() * 3 // 4
        counts = vocabulary.known[: vocabulary.size, COUNT]
        kept = np.ones(len(counts), bool)
        if len(counts) > most:
            # Among equals the latest stay. Counts fade, so that new keys can displace old ones.
            kept[np.argsort(counts, kind="stable")[:-most]] = False
            counts *= 0.98
            if basis := (self.features.context, self.features.action)[side]:
                kept[np.flatnonzero((basis.scales.places >= 0).any(axis=1))] = True
        return kept

    def _forget_actions(self) -> None:
        """All but those in the rounds held and the most recently played."""
        table, ids, regressions = self.rounds.table, self.action_index.ids, self.regressions
        played = regressions[0].changes.played if regressions else np.arange(len(ids) + 1)
        latest = np.argsort(played, kind="stable")[-self.settings.most_actions // 2 :]
        slots: Ints = np.unique([0, *latest, *table[:, SLOT].astype(np.int64)])
        table[:, SLOT] = np.searchsorted(slots, table[:, SLOT])
        self.action_index = ActionIndex(ids[slot - 1] for slot in slots[1:])
        self.membership.members = self.membership.members[slots]
        for outcome in self.outcomes:
            outcome.keep_slots(slots)

    def __getstate__(self) -> State:
        return vars(self) | {"_offer": None, "_forecasts": {}, "_read_with": (None, None)}

    def state(self) -> State:
        return super().state() | {"outcomes": [outcome.state() for outcome in self.outcomes]}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.outcomes = [Outcome(self.settings, 0) for _ in state["outcomes"]]
        for outcome, saved in zip(self.outcomes, state["outcomes"], strict=True):
            outcome.restore(saved)
        self._expire()
