"""ε-greedy (Sutton and Barto, 2018, section 2.2) over a linear model."""

from regretless.core.actions import Actions
from regretless.core.options import number
from regretless.core.state import stored_as
from regretless.exploration.rule import GREEDY, ExplorationRule
from regretless.learners.linear import LinearLearner


class EpsilonGreedy(LinearLearner):
    """Plays uniformly with probability `epsilon`, and otherwise the best predicted action.

    Its regret grows in proportion to the rounds, but its logs are easy to evaluate.
    """

    name = "epsilon-greedy"
    _stored_options = stored_as(epsilon="_rule.uniform_share")

    def __init__(
        self,
        actions: Actions,
        *,
        epsilon: float = 0.05,
        ridge: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(
            actions, ExplorationRule(GREEDY, 0.0, number("epsilon", epsilon, 0, 1)), ridge, seed
        )
