"""Every map from a finite set of contexts to actions."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from regretless.core.actions import Actions
from regretless.core.contexts import Contexts
from regretless.core.errors import InputError, shown
from regretless.core.frames import read_contexts
from regretless.core.model_file import State
from regretless.features.identity import fingerprints, refuse_too_many_contexts
from regretless.policies.policy_class import PolicyClass, Reading


class AllTables(PolicyClass):
    """The K^C tables that give one of K actions to each of C contexts. They are never listed.

    `contexts` is a list or a data frame of every context that can occur; repeats count once.
    """

    name = "all-tables"

    def __init__(self, actions: Actions, contexts: Any) -> None:
        super().__init__(actions)
        batch = read_contexts(contexts)
        prints = fingerprints(batch)
        firsts = np.sort(np.unique(prints, return_index=True)[1])
        if not len(firsts):
            raise InputError("AllTables needs at least one context.")
        refuse_too_many_contexts(len(firsts), len(self.actions))
        self._set_up(
            prints[firsts].tolist(), [shown(batch.records[int(row)]) for row in firsts[:12]]
        )

    def _set_up(self, prints: list[int], first_names: list[str]) -> None:
        self._group = {mark: group for group, mark in enumerate(prints)}
        self._first_names, self.groups = first_names, len(prints)
        self._constant_rules()

    def read(self, contexts: Contexts) -> Reading:
        groups = [self._group.get(mark, -1) for mark in fingerprints(contexts).tolist()]
        if -1 in groups:
            raise InputError(
                f"Context {shown(contexts.records[groups.index(-1)])} is not among the "
                f"{self.groups:,} that AllTables was given."
            )
        return Reading(np.array(groups, np.int64), np.zeros((len(groups), 1), np.int16))

    def describe(self, rules: Sequence[int]) -> str:
        pairs = zip(self._first_names, rules, strict=False)
        text = ", ".join(f"{context} → {self.actions[rule]!r}" for context, rule in pairs)
        return text + (", …" if self.groups > len(self._first_names) else "")

    def forget_contexts(self) -> None:
        self._first_names = [f"context {place}" for place in range(len(self._first_names))]

    def state(self) -> State:
        return {"prints": np.array(list(self._group), np.int64), "names": self._first_names}

    @classmethod
    def from_state(cls, actions: Actions, state: State, handed_back: Any) -> Self:
        tables = cls(actions, [None])
        tables._set_up(state["prints"].tolist(), state["names"])
        return tables
