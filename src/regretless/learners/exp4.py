"""EXP4 (Auer, Cesa-Bianchi, Freund and Schapire, 2002) with implicit exploration (Neu, 2015)."""

from regretless import theory
from regretless.core.actions import Actions, Offer
from regretless.core.arrays import Floats
from regretless.core.contexts import Contexts
from regretless.core.decision import Draw
from regretless.core.options import whole_number
from regretless.core.state import stored_as
from regretless.learners.over_policies import Policies, TotalsLearner, on_chosen
from regretless.learners.proven import RewardRange


class Exp4(TotalsLearner):
    """EXP4 with implicit exploration (EXP4-IX). `horizon` sets its learning rate.

    Its regret grows with the logarithm of the number of policies, however contexts arrive.
    """

    name = "exp4"
    needs_iid_contexts = False
    _stored_options = stored_as("horizon")

    def __init__(
        self,
        actions: Actions,
        *,
        policies: Policies,
        horizon: int,
        delta: float = 0.05,
        reward_range: RewardRange = (0.0, 1.0),
        seed: int | None = None,
    ) -> None:
        super().__init__(
            actions, policies=policies, delta=delta, reward_range=reward_range, seed=seed
        )
        self.horizon = whole_number("horizon", horizon)
        self._terms = self.horizon, len(self.policies.actions), self.policies.log_size, self.delta
        self._rate = theory.exp4_rate(*self._terms)

    def _bound(self, rounds: int) -> float:
        return theory.exp4_bound(rounds, *self._terms)

    def _probabilities(self, contexts: Contexts, offer: Offer) -> Floats:
        return self._vote(contexts, offer, self._rate)

    def _update(self, draw: Draw, rewards: Floats) -> None:
        losses = (1 - rewards) / (draw.propensities + self._rate / 2)
        self._credit(draw, on_chosen(draw, -losses), rewards - 1)
