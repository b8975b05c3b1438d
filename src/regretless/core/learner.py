"""A learner is a policy that also learns from the rewards of its decisions."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from regretless.core import model_file
from regretless.core.actions import Action, Actions, Offer, described, merged, read_offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.decision import Decision, Decisions, Draw
from regretless.core.errors import InputError, listed, shown
from regretless.core.limits import MAX_MAGNITUDE
from regretless.core.objective import Objective
from regretless.core.policy import Policy
from regretless.core.ranking import Ranking, seen_positions
from regretless.core.rewards import (
    as_rows,
    read_outcome_rows,
    read_outcomes,
    read_reward,
    read_rewards,
)
from regretless.core.times import read_stretches

Feedback = tuple[Draw, Floats]  # decisions and their rewards


class Learner(Policy):
    """No learner remembers its last action, so rewards may come late and in any order.

    The class variables say what a learner can do, and so which conformance checks it must pass.
    """

    uses_context: ClassVar[bool] = True
    generalizes: ClassVar[bool] = False  # from one context to others like it
    takes_any_reward: ClassVar[bool] = False  # else it needs `reward_range`
    takes_new_actions: ClassVar[bool] = True
    full_information: ClassVar[bool] = False  # it is told every action's reward
    learns_rankings: ClassVar[bool] = True  # `_learn` allows for `Draw.positions`
    learns_early: ClassVar[bool] = False  # `_learn` allows for `Draw.during`

    def learn(self, decision: Decision | Ranking, reward: Any, *, during: Any = None) -> None:
        """Learn from the reward that followed a decision, or from a dict of named outcomes.

        A ranking takes a list with a reward for each position, or None where it was not seen.
        With `during=(start, end)`, it is only what came between those ages, in seconds.
        """
        if type(decision) is not Decision and type(decision) is not Ranking:
            raise InputError(
                f"learn takes what decide or rank returned, not {shown(decision)}. "
                "For the result of decide_many or rank_many, use learn_many."
            )
        with self._lock:
            if type(decision) is Decision and self._objective.is_plain:
                draw, rewards = decision._draw, self._read_reward(decision._draw, reward)
            elif not len((feedback := self._read_one(decision, reward))[1]):
                return
            else:
                draw, rewards = feedback
            if during is not None:
                ((draw, rewards),) = self._in_stretches([(draw, rewards)], during, 1)
            self._check(((draw, rewards),))
            self._learn(draw, rewards)

    def learn_many(
        self,
        decisions: Decisions | Iterable[Decision | Ranking],
        rewards: Any,
        *,
        during: Any = None,
    ) -> None:
        """Learn from each decision in turn, or from none of them if one is refused.

        Named outcomes come as a dict of columns, a data frame, or a list with a dict for each row.
        """
        with self._lock:
            feedback = self._read_many(decisions, rewards)
            if during is not None:
                rows = len(decisions) if isinstance(decisions, Decisions) else len(feedback)
                feedback = self._in_stretches(feedback, during, rows)
            feedback = [part for part in feedback if len(part[1])]
            self._check(feedback)
            for draw, values in feedback:
                self._learn(draw, values)

    def learn_log(self, log: Any) -> None:
        """Learn from every row of a log from `read_log`, or from none if one is refused.

        A learner that has no objective of its own takes the log's.
        """
        if not hasattr(log, "feedback"):
            raise InputError(f"learn_log takes what read_log returned, not {shown(log)}.")
        if self.full_information:
            raise InputError(f"{type(self).__name__} needs every action's reward, unlike a log.")
        with self._lock:
            before, sketch = model_file.encode(self._state()), log.sketch(self.notes.sketch)
            objective = self._objective
            try:
                self._follow(log.objective_for(self))
                latest: dict[Action, Offer] = {}
                for decisions, rewards in log.feedback(self):
                    self.learn_many(decisions, rewards)
                    if (offer := decisions._draw.offer).features is not None:
                        latest |= {a: offer for a in self._offer.ids if a in offer.position}
                # What was learned of an action's features is lost on it if it has none.
                self._offer = described(self._offer, latest)
            except BaseException:
                self._follow(objective)
                self._restore(model_file.decode(before, "The learner").state)
                raise
            self.notes.learned.append(log.fingerprint)
            self.notes.sketch = sketch

    def untrained(self) -> Self:
        """A new learner with the same actions, options and columns."""
        with self._lock:
            fresh = self._build(self._offer, self._options())
            fresh.notes = replace(self.notes, learned=[], sketch=None, served={})
            fresh.objective = self._objective
        return fresh

    def add_actions(self, actions: Actions) -> None:
        """Put more actions on offer from now on, or change the features of some."""
        with self._lock:
            self._offer = self._usable(merged(self._offer, read_offer(actions)))

    def remove_actions(self, actions: Actions) -> None:
        """Withdraw actions. Their late rewards still count, and they may be added again."""
        withdrawn = read_offer(actions).position
        with self._lock:
            if absent := [action for action in withdrawn if action not in self._offer.position]:
                raise InputError(f"Cannot withdraw what is not on offer: {listed(absent)}.")
            kept = [action for action in self._offer.ids if action not in withdrawn]
            if not kept:
                raise InputError("At least one action must stay on offer.")
            self._offer = self._offer.only(kept)

    def compact(self, keep: int = 0) -> None:
        """Hold no more than the latest `keep` rounds as raw rows, as for erasure or retention."""

    def play(self, contexts: Contexts, rewards: Floats) -> Ints:
        """For simulators: decide and learn round by round, given (rounds, actions) rewards.

        Returns the position of each round's action. A learner may do this in one compiled loop.
        """
        chosen = np.empty(len(contexts), np.int64)
        with self._lock:
            rewards = self._playable(contexts, rewards)
            for row in range(len(contexts)):
                draw = self._draw(contexts.one(row), self._offer)
                chosen[row] = draw.chosen[0]
                self.reveal(draw, rewards[row])
        return chosen

    def reveal(self, draw: Draw, rewards: Floats) -> None:
        """For simulators: of one round's rewards, learn from those that this learner may see."""
        seen = rewards[None].copy() if self.full_information else rewards[draw.chosen]
        if len(self._objective.outcomes) > 1:
            raise InputError("A world gives one reward, so it cannot teach several outcomes.")
        draw, seen = self._lesson(draw, seen)
        self._check(((draw, seen),))
        self._learn(draw, seen)

    def _playable(self, contexts: Contexts, rewards: Floats) -> Floats:
        rewards = np.require(rewards, np.float64, ["C", "W"])
        shape = (len(contexts), len(self._offer))
        if rewards.shape != shape or not np.abs(rewards).max(initial=0) <= MAX_MAGNITUDE:
            raise InputError(f"Expected finite rewards of shape {shape}: (rounds, actions).")
        return rewards

    def _check(self, feedback: Sequence[Feedback]) -> None:
        """Raise InputError if learning all of `feedback` would fail. It must change nothing."""

    @abstractmethod
    def _learn(self, draw: Draw, rewards: Floats) -> None:
        """Learn from checked rows, with the same result however they are split into calls."""

    def _read_reward(self, draw: Draw, reward: Any) -> Floats:
        return np.array([read_reward(reward)])

    def _read_rewards(self, draw: Draw, rewards: Any) -> Floats:
        return read_rewards(rewards, len(draw.chosen))

    def _follow(self, objective: Objective) -> None:
        if self.full_information and not objective.is_plain:
            raise InputError(f"{type(self).__name__} takes only plain rewards, with no costs.")
        if objective.limits:
            raise InputError(f"{type(self).__name__} keeps no budget or guardrail. Use Bandit.")
        super()._follow(objective)

    def _read_one(self, decision: Decision | Ranking, reward: Any) -> Feedback:
        draw, given, objective = decision._draw, [reward], self._objective
        if isinstance(decision, Ranking):
            self._require_rankings()
            draw, given = seen_positions(decision, reward)
        elif objective.is_plain:
            return draw, self._read_reward(draw, reward)
        if not objective.worth:
            return self._lesson(draw, np.array(list(map(read_reward, given)), np.float64))
        amounts = [read_outcomes(each, objective.outcomes) for each in given]
        return self._lesson(draw, np.array(amounts, np.float64))

    def _lesson(self, draw: Draw, outcomes: Floats) -> Feedback:
        """A learner that cannot predict outcomes apart is taught their payoff."""
        if self.weighs_costs or self._objective.is_plain:
            return draw, outcomes
        payoffs = self._objective.payoffs(outcomes, draw.offer.ids, draw.chosen)
        rows = np.flatnonzero(~np.isnan(payoffs))
        return draw.take(rows), read_rewards(payoffs[rows], len(rows))

    def _in_stretches(self, feedback: list[Feedback], during: Any, rows: int) -> list[Feedback]:
        """`feedback` is one part with all `rows`, or a part for each."""
        if not self.learns_early:
            raise InputError(f"{type(self).__name__} learns only whole rewards. Use Bandit.")
        by_part = read_stretches(during, rows).reshape(len(feedback), -1, 2) if rows else ()
        return [
            (draw._replace(during=np.broadcast_to(ages, (len(amounts), 2)).copy()), amounts)
            for (draw, amounts), ages in zip(feedback, by_part, strict=False)
        ]

    def _require_rankings(self) -> None:
        if not self.learns_rankings:
            raise InputError(
                f"{type(self).__name__} cannot tell a low position from a poor action, so it does "
                "not learn from rankings. Use Bandit."
            )

    def _read_many(self, decisions: Any, rewards: Any) -> list[Feedback]:
        names = self._objective.outcomes if self._objective.worth else ()
        if isinstance(decisions, Decisions):
            if (draw := decisions._draw).shown_at is not None:
                self._require_rankings()
            if names:
                return [self._lesson(draw, read_outcome_rows(rewards, names, len(decisions)))]
            return [self._lesson(draw, self._read_rewards(draw, rewards))]
        singles: list[Any] = list(decisions) if isinstance(decisions, Iterable) else [None]
        if not all(isinstance(single, Decision | Ranking) for single in singles):
            raise InputError(
                "learn_many takes what decide_many returned, or a list of decisions or rankings, "
                f"not {shown(decisions)}."
            )
        if names and (isinstance(rewards, Mapping) or hasattr(rewards, "columns")):
            if any(isinstance(single, Ranking) for single in singles):
                raise InputError("For each ranking, give a list with a dict for each position.")
            amounts = read_outcome_rows(rewards, names, len(singles))[:, None]
            return [self._lesson(d._draw, own) for d, own in zip(singles, amounts, strict=True)]
        feedback = []
        for row, reward in enumerate(as_rows(rewards, len(singles))):
            try:
                feedback.append(self._read_one(singles[row], reward))
            except InputError as error:
                raise InputError(f"Row {row}: {error}") from None
        return feedback
