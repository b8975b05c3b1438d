"""Thompson sampling with linear payoffs (Agrawal and Goyal, 2013)."""

from regretless.core.actions import Actions
from regretless.core.options import number
from regretless.core.state import stored_as
from regretless.exploration.rule import THOMPSON, ExplorationRule
from regretless.learners.linear import LinearLearner


class LinTS(LinearLearner):
    """Plays each action with the posterior probability that it is the best.

    `alpha` multiplies the posterior's standard deviations. The probabilities are computed first, by
    quadrature, and the draw is from exactly those.
    """

    name = "lints"
    _stored_options = stored_as(alpha="_rule.strength")

    def __init__(
        self,
        actions: Actions,
        *,
        alpha: float = 1.0,
        ridge: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(actions, ExplorationRule(THOMPSON, number("alpha", alpha)), ridge, seed)
