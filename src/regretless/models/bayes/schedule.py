"""When a posterior is next refitted. It is counted in rounds, so that batching changes nothing."""

import math
from dataclasses import dataclass

from regretless.core.model_file import State
from regretless.models.bayes.design import Design
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.rounds import PastRounds

SHORTEST_GAP = 8
_SOONEST = 1 / 8  # of the usual gap
_RICH = 8  # entries a context, past which blocks grow no longer
_LONGEST_UNREAD = 2048  # rounds


@dataclass
class Schedule:
    changed: float = 0.0  # when the rounds that matter most began
    refitted: float = 0.0
    due: float = 0.0
    mapped: float = 0.0  # how many rounds were held when the features were last made afresh
    unread: float = 0.0  # entries since the refit that no dense feature reads
    surprises: float = 0.0  # rewards since then of a kind or size that it did not expect
    usual: tuple[float, float] = (0.0, 0.0)  # those two, for each round before it
    urgent: bool = False  # something has turned up that the fit has no place for

    def block(self, now: float, settings: Hyperparameters, held: PastRounds) -> int:
        """How many rounds are taken in together, which is quicker than one by one.

        The more rounds there have been, and the more each context holds, the less one round adds.
        """
        rounds = max(now - self.changed, SHORTEST_GAP)
        entries = min(max(held.contexts.size / max(held.count, 1), 1), _RICH)
        return int(
            min(rounds / SHORTEST_GAP, (rounds * entries / 2) ** 0.5, settings.longest_block)
        )

    def plan(self, now: float, settings: Hyperparameters, design: Design, surprises: int) -> None:
        self.refitted, self.urgent, self.unread, self.surprises = now, False, 0.0, 0.0
        rounds = now - self.changed
        self.due = now + max(
            settings.growth[int(rounds > settings.unsettled)] * rounds, SHORTEST_GAP
        )
        self.usual = design.unread / len(design.slots), surprises / len(design.slots)

    def notice(self, design: Design, surprises: int, rounds: PastRounds) -> None:
        self.unread, self.surprises = self.unread + design.unread, self.surprises + surprises
        elapsed = float(design.times[-1]) + 1 - self.refitted
        self.urgent |= _exceeds(self.surprises, self.usual[1] * elapsed)
        # Until then new entries are learned from as rare ones.
        if elapsed >= min((self.due - self.refitted) / 2, _LONGEST_UNREAD):
            self.urgent |= _exceeds(self.unread - 16, self.usual[0] * elapsed)
        self.urgent |= design.action is None and rounds.actions.vocabulary.size > 0

    def is_due(self, now: float, settings: Hyperparameters, to_fold: float) -> bool:
        """A fold, which is `to_fold` rounds away, refits too."""
        gap = min(self.due - self.refitted, settings.most_rounds)
        planned = now >= self.due and to_fold > gap / 2
        return planned or (self.urgent and now - self.refitted >= _SOONEST * gap)

    def state(self) -> State:
        times = {
            "changed": self.changed,
            "refitted": self.refitted,
            "due": self.due,
            "mapped": self.mapped,
        }
        return times | {"odd": [self.unread, self.surprises, *self.usual], "urgent": self.urgent}

    def restore(self, state: State) -> None:
        self.changed, self.refitted, self.due = state["changed"], state["refitted"], state["due"]
        self.unread, self.surprises, unread, surprises = state["odd"]
        self.usual, self.urgent, self.mapped = (unread, surprises), state["urgent"], state["mapped"]


def _exceeds(count: float, expected: float) -> bool:
    return count > 1.1 * expected + 4 * math.sqrt(expected)
