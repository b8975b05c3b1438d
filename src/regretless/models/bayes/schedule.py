"""When the model is next refitted. It is counted in rounds, so that batching changes nothing."""

import math

from regretless.core.state import Stored, stored_as
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.rounds import PastRounds

SHORTEST_GAP = 8
_SOONEST = 1 / 8  # of the usual gap
_RICH = 8  # entries a context, past which blocks grow no longer
_LONGEST_UNREAD = 2048  # rounds


class Schedule(Stored):
    _stored = stored_as(
        "changed", "refitted", "due", "mapped", "unread", "surprises", "unused", "usual", "urgent"
    )

    def __init__(self, settings: Hyperparameters) -> None:
        self._settings = settings
        self.changed = 0.0  # when the rounds that matter most began
        self.refitted = self.due = 0.0
        self.mapped = 0.0  # how many rounds were held when the features were last made afresh
        self.unread = 0.0  # entries since the refit that no dense feature reads
        self.surprises = 0.0  # amounts since then of a kind or size that it did not expect
        self.usual = [0.0, 0.0]  # those two, for each round before it
        self.unused = 0.0  # rounds since then that only a refit can learn from
        self.urgent = False  # something has turned up that the fit has no place for

    def block(self, now: float, held: PastRounds) -> int:
        """How many rounds are taken in together, which is quicker than one by one.

        The more rounds there have been, and the more each context holds, the less one round adds.
        """
        rounds, longest = max(now - self.changed, SHORTEST_GAP), self._settings.longest_block
        entries = min(max(held.contexts.size / max(held.count, 1), 1), _RICH)
        block = max((rounds * entries / 2) ** 0.5, rounds / 64)
        return int(min(rounds / SHORTEST_GAP, block, longest))

    def plan(self, now: float, unread: float, surprises: float) -> None:
        """After a refit, whose rounds had this many of each on average."""
        self.refitted, self.urgent, self.usual = now, False, [unread, surprises]
        self.unread = self.surprises = self.unused = 0.0
        rounds = now - self.changed
        growth = self._settings.growth[int(rounds > self._settings.unsettled)]
        self.due = now + max(growth * rounds, SHORTEST_GAP)

    def notice(self, now: float, unread: int, surprises: int, unused: int) -> None:
        self.unread, self.surprises = self.unread + unread, self.surprises + surprises
        self.unused, elapsed = self.unused + unused, now - self.refitted
        self.urgent |= _exceeds(self.surprises, self.usual[1] * elapsed)
        # Until then new entries are learned from as rare ones.
        if elapsed >= min((self.due - self.refitted) / 2, _LONGEST_UNREAD):
            self.urgent |= _exceeds(self.unread - 16, self.usual[0] * elapsed)

    def is_due(self, now: float, to_fold: float) -> bool:
        """A fold, which is `to_fold` rounds away, refits too."""
        gap = min(self.due - self.refitted, self._settings.most_rounds)
        early = max(self.urgent * (now - self.refitted), self.unused / 2) >= _SOONEST * gap
        return early or (now >= self.due and to_fold > gap / 2)


def _exceeds(count: float, expected: float) -> bool:
    return count > 1.1 * expected + 4 * math.sqrt(expected)
