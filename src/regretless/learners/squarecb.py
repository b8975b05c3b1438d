"""SquareCB (Foster and Rakhlin, 2020): inverse gap weighting over any regression."""

from typing import Any, Self

from regretless.core.actions import Actions
from regretless.core.errors import InputError
from regretless.core.model_file import State
from regretless.core.options import number
from regretless.core.state import stored_as
from regretless.exploration.rule import INVERSE_GAP, ExplorationRule
from regretless.learners.linear import LinearLearner
from regretless.models.regressors import Regressors, description


class SquareCB(LinearLearner):
    """Plays an action less often the further its predicted reward is behind the best.

    Its probability is 1 / (K + γ·gap), with γ = `gamma`·√(K·rounds) and the gap in standard
    deviations of the reward. Predictions come from the built-in ridge, or from any scikit-learn
    `regressor`. The paper's bound needs a proven regret for the regressor, so none is given.
    """

    name = "squarecb"
    _stored_options = stored_as(gamma="_rule.strength", regressor="_regressor")

    def __init__(
        self,
        actions: Actions,
        *,
        regressor: Any = None,
        gamma: float = 2.0,
        ridge: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(actions, ExplorationRule(INVERSE_GAP, number("gamma", gamma)), ridge, seed)
        self._regressor = None
        if regressor is not None:
            if ridge is not None:
                raise InputError("ridge sets the built-in model, so it cannot go with a regressor.")
            self._model = Regressors(self._offer.ids, regressor)
            self._regressor = description(regressor)

    @classmethod
    def _build(cls, offer: Any, options: State, **handed_back: Any) -> Self:
        saved, given = options["regressor"], handed_back.get("regressor")
        if saved is None:
            return cls(offer, **options)
        if given is None:
            raise InputError(
                f"This model uses your own {saved['class']}, which a file cannot hold. Hand it "
                f"back: load(path, regressor={saved['class']}(...))."
            )
        learner = cls(offer, **{**options, "regressor": given})
        # Only settings that both have are compared, as scikit-learn adds and drops some.
        for setting in ("class", *saved):
            found = description(given).get(setting, saved[setting])
            if found != saved[setting]:
                raise InputError(
                    f"The saved regressor had {setting} {saved[setting]}; this one has {found}."
                )
        return learner
