"""What one stretch of rounds says of the rewards: features, a hurdle, and its regressions."""

import copy
import math

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.model_file import State
from regretless.features.basis import sample_rows
from regretless.features.bending import bending
from regretless.features.entries import Entries
from regretless.models.bayes.arrival import Arrival
from regretless.models.bayes.changes import ALL, ChangePoint
from regretless.models.bayes.dense import LINEAR
from regretless.models.bayes.design import Design, FeatureMap, fitted_map
from regretless.models.bayes.forecast import Forecast
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.membership import Membership
from regretless.models.bayes.regression import Regression
from regretless.models.bayes.reward_moments import ABSENT, USUAL, reward_moments
from regretless.models.bayes.reward_scale import RewardUnit
from regretless.models.bayes.rounds import REWARD, SLOT, TIME, PastRounds
from regretless.models.bayes.schedule import Schedule

_LONG_RUNS = 100  # rounds


class Posterior:
    """`event` predicts whether a reward clears the hurdle, and `size` by how much.

    With no hurdle there is only `size`. With rewards of two values there is only `event`.
    """

    def __init__(self, settings: Hyperparameters) -> None:
        self.settings, self.features, self.scale = settings, FeatureMap(), RewardUnit()
        self.event: Regression | None = None
        self.size: Regression | None = None
        self.membership, self.arrival, self.schedule = Membership(), Arrival(), Schedule()
        self.since = np.zeros(1)  # the time from which each slot's rounds count; slot 0 is for all
        self.plays = np.zeros(1)
        self.folded_until = self.now = 0.0
        self.typical_sd = 0.0  # of the predictions for the actions lately played
        self.detections: list[float] = []  # when the main regression's latest epochs were begun
        self._forecast: Forecast | None = None

    @property
    def regressions(self) -> list[Regression]:
        return [each for each in (self.event, self.size) if each is not None]

    @property
    def age(self) -> float:
        return self.now - float(self.since[ALL])

    def forecast(self, slots: Ints, actions: Entries | None) -> Forecast:
        """For an offer of these actions, with these features."""
        found = self._forecast
        if found is None or found.slots is not slots or found.actions is not actions:
            model = self.features, (self.event, self.size), self.scale
            members = self.membership.members[slots]
            found = self._forecast = Forecast(*model, slots, members, actions, self.now)
        return found

    def context_odds(self, rounds: PastRounds) -> float:
        """The log odds that the context changes the differences between actions."""
        vocabulary = rounds.contexts.vocabulary
        return max(
            each.context_odds(vocabulary.known[: vocabulary.size]) for each in self.regressions
        )

    def enrol(self, slots: int) -> None:
        """Make room for this many slots."""
        if (short := slots - len(self.plays)) > 0:
            self.since, self.plays = np.pad(self.since, (0, short)), np.pad(self.plays, (0, short))
            self.scale.enrol(slots)
            self._rearrange(self.membership.enrol(slots, self._most_members()))
        for regression in self.regressions:
            regression.changes.enrol(slots, self.now)
        self._forecast = None

    def update(self, rounds: PastRounds, first: int) -> Floats:
        """Learn from the rounds from row `first` on. Returns each regression's log-likelihood."""
        rows = np.arange(first, rounds.count)
        design = self.features.design(rounds, rows, self.membership.members)
        rewards, fits = rounds.outcomes[first:, REWARD], np.array([np.nan, np.nan])
        self.schedule.notice(design, self.scale.surprises(design.slots, rewards), rounds)
        for at, regression, own, targets in self._views(design, rewards, online=True):
            links, fits[at] = regression.update(own, targets) if len(targets) else (targets, 0.0)
            if regression is self.size:
                fits[at] -= len(targets) * math.log(self.scale.spread)
            if own is design:
                self._watch_order(regression, design.times, targets, links[0])
                self._track_sd(regression, links)
        np.add.at(self.plays, design.slots, 1)
        self.now, self._forecast = float(design.times[-1]) + 1, None
        return fits

    def _track_sd(self, main: Regression, links: Floats) -> None:
        given = links[:, :, None].copy()
        event, size = (given, ABSENT) if main.logistic else (ABSENT, given)
        unit, (mean, sd) = (self.scale.centre, self.scale.spread, main.noise), np.empty(given.shape)
        reward_moments(event, size, np.zeros((USUAL + 1, 1)), *unit, 0.0, mean, sd)
        share = len(sd) / (len(sd) + self.age / 8) if self.typical_sd else 1.0
        self.typical_sd += share * (float(sd.sum()) / len(sd) - self.typical_sd)

    def _watch_order(self, main: Regression, times: Floats, targets: Floats, links: Floats) -> None:
        # A level that the silences have just pulled down must not make the sales look surprising.
        recovered = links + max(main.level(back=1) - main.level(), 0) if main.logistic else None
        mistaken = 0
        if self.arrival.observe(times, targets, recovered):
            mistaken = sum(time > self.arrival.previous_start for time in self.detections)
            main.merge_epochs(mistaken)
            self.detections = []
        if not self.arrival.is_time:
            # Updates one by one are led astray by long runs, and a refit is not.
            runs = self.now - self.arrival.previous_start
            self.schedule.urgent |= mistaken > 0 or runs > max(self.age / 16, _LONG_RUNS)
            for regression in self.regressions:
                regression.changes.clear()

    def detect_change(self, rounds: PastRounds) -> ChangePoint | None:
        """A change that has become likely. If it is to all actions, a new epoch begins there."""
        for regression in self.regressions:
            if (change := regression.changes.detected()) is None:
                continue
            if regression.logistic and change.shift > 0 and self.arrival.in_run_of_events:
                continue  # it may yet turn out to be a day's sales
            regression.changes.clear(change.slot)
            change = change._replace(
                time=max(change.time, self.folded_until, rounds.outcomes[0, TIME])
            )
            if change.slot == ALL:
                regression.begin_epoch(change)
                self._forecast = None
                if regression is self.regressions[0]:
                    self.detections = [*self.detections[-7:], self.now]
                elif self.age < self.settings.youth:
                    continue  # few sizes are easily misjudged, and who buys must not be forgotten
            return change
        return None

    def after(self, change: ChangePoint, rounds: PastRounds) -> "Posterior":
        """The posterior if the rounds before a change say nothing of what it changed."""
        fresh = copy.deepcopy(self)
        fresh.since[change.slot], fresh.detections = change.time, []
        fresh.schedule.changed = change.time
        own = rounds.outcomes[:, TIME] >= change.time
        plays = np.bincount(rounds.outcomes[own, SLOT].astype(np.int64), minlength=len(self.plays))
        for regression in fresh.regressions:
            regression.forget(change.slot, self.membership.members[change.slot], change.time)
            regression.changes.enrol(len(self.plays), self.now)
        if change.slot == ALL:
            fresh.folded_until, fresh.typical_sd, fresh.plays[:] = 0.0, 0.0, plays
        else:
            fresh.plays[change.slot] = plays[change.slot]
        fresh.refit(rounds, keep_hurdle=True, restart=change.slot == ALL)
        return fresh

    def refit(
        self,
        rounds: PastRounds,
        fold: bool = False,
        keep_hurdle: bool = False,
        restart: bool = False,
    ) -> None:
        """Fit the rounds that are not yet folded afresh, and fold them if asked to."""
        outcomes = rounds.outcomes
        slots, times = outcomes[:, SLOT].astype(np.int64), outcomes[:, TIME]
        counted = times >= np.maximum(self.since[slots], self.since[ALL])
        if not (counted & (times >= self.folded_until)).any():
            return
        if self.scale.refit(outcomes, counted, self.folded_until, keep_hurdle):
            self.event, self.size, self.folded_until = None, None, 0.0
        if not self.scale.spread:
            self.size = None
        rows = np.flatnonzero(counted & (times >= self.folded_until))
        rewards, known = outcomes[rows, REWARD], self.regressions
        before, links, scales = None, {}, self.features.context.scales
        bent = scales.bent
        if known and not restart:
            before = self.features.design(rounds, rows, self.membership.members)
            views = self._views(before, rewards)
            links = {at: each.links(own) for at, each, own, _ in views}
            at, main, _, targets = views[0]
            if len(bent) < self.settings.most_splines:
                found = main.residuals(links[at], targets)
                keys = bending(
                    self.features.context, before.context.features, before.members, *found
                )
                bent = np.append(bent, keys[:1])
        old_features = self.features
        outgrown = rounds.count >= self.settings.remapping * self.schedule.mapped
        outgrown |= self.schedule.urgent or len(bent) > len(scales.bent)
        if outgrown or (fold and self.folded_until) or before is None:
            self.features = self._revised_features(rounds, bent)
        self._choose_regressions()
        self._rearrange(
            self.membership.revise(
                slots[counted],
                self._most_members(),
                self.features.action is not None,
                self.folded_until > 0,
            )
        )
        if before is not None and self.features is old_features:
            design = before._replace(members=self.membership.members[before.slots])
        else:
            design = self.features.design(rounds, rows, self.membership.members)
        fields = [side.vocabulary.known[: side.vocabulary.size] for side in rounds.sides]
        for at, regression, own, targets in self._views(design, rewards):
            regression.catalogue = self.membership.catalogue
            if not len(targets) and not regression.dense.has_sums:  # no sale since a change
                self.size = None
                continue
            if not self.folded_until:
                regression.products.restart()
            regression.refit(self.features, fields, own, targets, links.get(at), fold)
        if fold:
            self.folded_until = self.now
            self.scale.fold(rewards)
        surprises = self.scale.surprises(design.slots, rewards)
        self.schedule.plan(self.now, self.settings, design, surprises)
        self._forecast = None

    def _revised_features(self, rounds: PastRounds, bent: Ints) -> FeatureMap:
        if self.folded_until:
            return self.features.extended(rounds, bent, self.settings)
        rows, self.schedule.mapped = sample_rows(rounds.count), rounds.count
        rewards = self.scale.standardised(rounds.outcomes[rows, REWARD])
        relevance = self.regressions[0].dense.contrast[LINEAR] if self.regressions else None
        return fitted_map(rounds, rows, bent, rewards, relevance, self.settings)

    def _choose_regressions(self) -> None:
        settings, has_hurdle, start = self.settings, self.scale.hurdle is not None, self.now
        if has_hurdle and self.event is None:
            self.event = Regression(settings, True, 1.0, float(self.since[ALL]))
        if self.scale.spread and self.size is None:
            strength = settings.size_strength if has_hurdle else settings.gaussian_strength
            self.size = Regression(settings, False, strength, float(self.since[ALL]))
        for regression in self.regressions:
            regression.changes.enrol(len(self.plays), start)
            if (had := len(regression.dense.weights)) < self.membership.count:
                regression.rearrange(np.where(np.arange(self.membership.count) < had, 0, -1))

    def _views(
        self, design: Design, rewards: Floats, online: bool = False
    ) -> list[tuple[int, Regression, Design, Floats]]:
        """Each regression's number, itself, and the rounds and targets that it reads."""
        views, hurdle = [], self.scale.hurdle
        if self.event is not None and hurdle is not None:
            cleared = hurdle.cleared(rewards)
            views.append((0, self.event, design, cleared.astype(float)))
            if self.size is not None:
                design, rewards = design.where(cleared), rewards[cleared]
        if self.size is not None:
            views.append((1, self.size, design, self.scale.sizes(design.slots, rewards, online)))
        return views

    def _most_members(self) -> int:
        settings, width = self.settings, self.features.context.width
        most = settings.most_catalogue_members if self.features.action else settings.most_members
        return min(most, settings.most_covariances // width**2)

    def _rearrange(self, sources: Ints | None) -> None:
        if sources is not None:
            for regression in self.regressions:
                regression.rearrange(sources)

    def keep_slots(self, slots: Ints) -> None:
        self.since, self.plays = self.since[slots], self.plays[slots]
        self._forecast = None
        self.scale.keep(slots)
        self.membership.members = self.membership.members[slots]
        for regression in self.regressions:
            regression.actions.keep(slots)
            regression.changes.keep(slots)

    def keep_keys(self, context_keys: Ints, action_keys: Ints) -> None:
        self.features, self._forecast = self.features.renumbered(context_keys, action_keys), None
        for regression in self.regressions:
            regression.tokens.keep(context_keys)
            regression.action_tokens.keep(action_keys)

    def __getstate__(self) -> State:
        return self.__dict__ | {"_forecast": None}

    def state(self) -> State:
        return {
            "features": self.features.state(),
            "scale": self.scale.state(),
            "event": self.event and self.event.state(),
            "size": self.size and self.size.state(),
            "membership": self.membership.state(),
            "arrival": self.arrival.state(),
            "schedule": self.schedule.state(),
            "since": self.since,
            "plays": self.plays,
            "folded_until": self.folded_until,
            "now": self.now,
            "typical_sd": self.typical_sd,
            "detections": self.detections,
        }

    @staticmethod
    def from_state(state: State, settings: Hyperparameters) -> "Posterior":
        found = Posterior(settings)
        found.features = FeatureMap.from_state(state["features"])
        found.event = state["event"] and Regression.from_state(state["event"], settings)
        found.size = state["size"] and Regression.from_state(state["size"], settings)
        found.scale.restore(state["scale"])
        found.membership.restore(state["membership"])
        found.arrival.restore(state["arrival"])
        found.schedule.restore(state["schedule"])
        found.since, found.plays, found.detections = (
            state["since"],
            state["plays"],
            state["detections"],
        )
        found.folded_until, found.now = state["folded_until"], state["now"]
        found.typical_sd = state["typical_sd"]
        return found
