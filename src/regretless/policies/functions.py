"""A user's own functions from a context to an action."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from regretless.core.actions import Action, ActionLookup, Actions
from regretless.core.contexts import Contexts
from regretless.core.errors import InputError, listed, shown
from regretless.core.model_file import State
from regretless.policies.policy_class import PolicyClass, Reading, one_group

Function = Callable[[Any], Action]

_MAX_FUNCTIONS = 10_000
_WITNESSES = 16


class Functions(PolicyClass):
    """Each function gets the context as it was given, and returns one of `actions`.

    A function must give the same answer whenever it sees the same context.
    """

    name = "functions"

    def __init__(self, actions: Actions, functions: Iterable[Function]) -> None:
        super().__init__(actions)
        self.functions = list(functions) if isinstance(functions, Iterable) else []
        if not self.functions or not all(map(callable, self.functions)):
            raise InputError(
                "policies must be a class from regretless.policies or a list of functions from a "
                f"context to an action, not {shown(functions)}."
            )
        if len(self.functions) > _MAX_FUNCTIONS:
            raise InputError(f"A list may hold at most {_MAX_FUNCTIONS:,} functions.")
        self._position = ActionLookup(self.actions)
        self.source = np.arange(len(self.functions))
        self.table = np.tile(np.arange(len(self.actions)), (len(self.functions), 1))
        # A file cannot hold functions. It holds a few contexts with their answers, by which to
        # tell whether the ones handed back are the same, and in the same order.
        self._witnesses: dict[tuple[int, ...], str | None] = {}

    def read(self, contexts: Contexts) -> Reading:
        signals = np.empty((len(contexts), len(self.functions)), np.int16)
        for row in range(len(contexts)):
            context = contexts.records[row]
            signals[row] = answers = self._answers(context)
            if len(self._witnesses) < _WITNESSES and answers not in self._witnesses:
                self._witnesses[answers] = _as_json(context)
        return one_group(signals)

    def _answers(self, context: object) -> tuple[int, ...]:
        answers = []
        for index, function in enumerate(self.functions):
            try:
                action = function(context)
            except Exception as error:
                raise InputError(
                    f"{self.describe([index])} raised {error!r} on {shown(context)}."
                ) from error
            try:
                answers.append(self._position[action])
            except (KeyError, TypeError):
                raise InputError(
                    f"{self.describe([index])} returned {shown(action)}, which is not one of the "
                    f"actions: {listed(self.actions)}."
                ) from None
        return tuple(answers)

    def describe(self, rules: Sequence[int]) -> str:
        function = self.functions[rules[0]]
        return f"Policy {rules[0]} ({getattr(function, '__name__', type(function).__name__)})"

    def forget_contexts(self) -> None:
        self._witnesses = {}

    def state(self) -> State:
        return {"count": len(self.functions), "witnesses": list(self._witnesses.items())}

    @classmethod
    def from_state(cls, actions: Actions, state: State, handed_back: Any) -> Self:
        count = state["count"]
        if handed_back is None:
            raise InputError(
                f"This model uses {count} of your own functions, which a file cannot hold. Hand "
                "them back, in the same order: load(path, policies=[...])."
            )
        given = getattr(handed_back, "functions", handed_back)
        functions = cls(actions, [given] if callable(given) else given)
        if len(functions.functions) != count:
            raise InputError(f"This model uses {count} functions, not {len(functions.functions)}.")
        for answers, context in state["witnesses"]:
            if context is not None and functions._answers(json.loads(context)) != tuple(answers):
                raise InputError(
                    "These are not the functions that the model was saved with, or not in the "
                    f"same order: they choose differently on {shown(json.loads(context))}."
                )
            functions._witnesses[tuple(answers)] = context
        return functions


def _as_json(context: object) -> str | None:
    """None for a context that JSON would change, such as one that holds a date."""
    try:
        text = json.dumps(context)
    except TypeError:
        return None
    return text if json.loads(text) == context else None
