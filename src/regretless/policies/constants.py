"""The policies that ignore the context."""

from collections.abc import Sequence

import numpy as np

from regretless.core.actions import Actions
from regretless.core.contexts import Contexts
from regretless.policies.policy_class import PolicyClass, Reading, one_group


class Constants(PolicyClass):
    """One policy for each action: always play it."""

    name = "constants"

    def __init__(self, actions: Actions) -> None:
        super().__init__(actions)
        self._constant_rules()

    def read(self, contexts: Contexts) -> Reading:
        return one_group(np.zeros((len(contexts), 1)))

    def describe(self, rules: Sequence[int]) -> str:
        return f"always {self.actions[rules[0]]!r}"
