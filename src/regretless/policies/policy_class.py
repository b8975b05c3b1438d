"""Finite classes of deterministic policies, in one form that never lists a large class.

A class splits contexts into groups, and a policy picks one rule for each group. Most classes
have one group, so that their rules are their policies. The class of all tables has a group for
each context and a rule for each action: K^C policies, from C·K numbers.

Rule j reads one small integer from a context, signal `source[j]`, and looks its action up in
`table[j]`. So one kernel serves every class.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from regretless.core.actions import Action, Actions, positions, read_offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.kernel import kernel
from regretless.core.model_file import State

MAX_RULES = 1_000_000


class Reading(NamedTuple):
    """All that a class's policies see of some contexts."""

    groups: Ints  # (rows,)
    signals: np.ndarray[Any, np.dtype[np.int16]]  # (rows, signals)


class PolicyClass(ABC):
    name: ClassVar[str]
    groups = 1
    source: Ints
    table: Ints  # positions in `actions`

    def __init__(self, actions: Actions) -> None:
        self.actions: tuple[Action, ...] = read_offer(actions).ids

    @property
    def size(self) -> int:
        """The number of policies, exactly."""
        return int(len(self.table) ** self.groups)

    @property
    def log_size(self) -> float:
        return self.groups * math.log(len(self.table))

    @abstractmethod
    def read(self, contexts: Contexts) -> Reading: ...

    @abstractmethod
    def describe(self, rules: Sequence[int]) -> str:
        """In words, the policy that follows `rules[group]` in each group."""

    def forget_contexts(self) -> None:  # noqa: B027
        """Let go of any that it holds as they were given."""

    def state(self) -> State:
        return {}

    @classmethod
    def from_state(cls, actions: Actions, state: State, handed_back: Any) -> Self:
        return cls(actions)

    def no_totals(self) -> Floats:
        """A zero for each (group, rule)."""
        return np.zeros((self.groups, len(self.table)))

    def credit(self, totals: Floats, reading: Reading, rewards: Floats) -> None:
        """Add to each rule's total the (rows, actions) rewards of the actions that it advises."""
        _credit(totals, reading.groups, reading.signals, self.source, self.table, rewards)

    def arranged(self, rewards: Floats, actions: Sequence[Action]) -> Floats:
        """Rewards whose columns follow `actions`, with the columns in this class's order."""
        return rewards.take(positions(self.actions, actions), axis=1)

    def advice(self, reading: Reading, rules: Ints) -> Ints:
        """The action that each row's rule advises."""
        signals = reading.signals[np.arange(len(rules)), self.source[rules]]
        return self.table[rules, signals]

    def _constant_rules(self) -> None:
        self.source = np.zeros(len(self.actions), np.int64)
        self.table = np.arange(len(self.actions)).reshape(-1, 1)

    def __repr__(self) -> str:
        count = f"{len(self.table):,}" + (f"^{self.groups:,}" if self.groups > 1 else "")
        return f"{type(self).__name__}({count} policies)"


def one_group(signals: Any) -> Reading:
    return Reading(np.zeros(len(signals), np.int64), np.ascontiguousarray(signals, np.int16))


@kernel
def _credit(
    totals: Floats, groups: Ints, signals: Any, source: Ints, table: Ints, rewards: Floats
) -> None:
    for row in range(len(groups)):
        own, seen, paid = totals[groups[row]], signals[row], rewards[row]
        for rule in range(len(table)):
            own[rule] += paid[table[rule, seen[source[rule]]]]
