"""LinUCB (Li, Chu, Langford and Schapire, 2010): upper confidence bounds on a linear model."""

from regretless.core.actions import Actions
from regretless.core.options import number
from regretless.core.state import stored_as
from regretless.exploration.rule import UPPER_BOUND, ExplorationRule
from regretless.learners.linear import LinearLearner


class LinUCB(LinearLearner):
    """Plays the action whose predicted reward plus `alpha` standard deviations is largest.

    It is deterministic but for ties, so its logs cannot be used to evaluate other policies.
    """

    name = "linucb"
    _stored_options = stored_as(alpha="_rule.strength")

    def __init__(
        self,
        actions: Actions,
        *,
        alpha: float = 1.0,
        ridge: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(actions, ExplorationRule(UPPER_BOUND, number("alpha", alpha)), ridge, seed)
