"""The default learner."""

from regretless.core.actions import Actions
from regretless.exploration.rule import OPTIMISM, Rule
from regretless.learners.linear import LinearLearner


class Bandit(LinearLearner):
    """Optimism over a Bayesian linear model, with a little uniform play so that every action
    keeps a positive probability."""

    name = "bandit"

    def __init__(self, actions: Actions, *, seed: int | None = None) -> None:
        super().__init__(actions, Rule(OPTIMISM, 1.5, 0.005), None, seed)
