"""A copy of a user's scikit-learn regressor for each action, refitted on recent rows."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from regretless.core.action_index import ActionIndex
from regretless.core.actions import Action, Offer
from regretless.core.arrays import Floats
from regretless.core.contexts import Contexts
from regretless.core.decision import Draw
from regretless.core.errors import InputError, shown
from regretless.core.learner import Feedback
from regretless.core.model_file import State
from regretless.core.prediction import Prediction
from regretless.core.state import Stored, stored_as
from regretless.features.encoding import Encoding
from regretless.features.window import CELLS, REWARD, SLOT, WEIGHT, Window
from regretless.models.outliers import furthest_from, reach_of, trimmed, usual_reward

REMEMBERED = 20_000  # rows that a fit sees
LONGEST_GAP = 2_000  # rounds between fits

_FEWEST_ROWS = 10  # below this an action's prediction is its mean
_FLAGS = 512


class Regressors(Stored):
    _stored = stored_as("count", "filled", "fitted", "due", known="action_index")

    def __init__(self, actions: Sequence[Action], regressor: Any) -> None:
        self.template = _usable(regressor)
        self.action_index, self.window = ActionIndex(actions), Window(REMEMBERED + LONGEST_GAP)
        self.count = self.filled = self.fitted = 0  # the fit saw the window's first `fitted` rows
        self.due = 2
        self.fit = _Fit(self.template, self.window, 0)

    @property
    def resolution(self) -> float:
        return math.sqrt(self.count) / self.fit.scale

    def predict(self, contexts: Contexts, offer: Offer, with_sd: bool = True) -> Prediction:
        """A regressor gives no standard deviation, so that is NaN."""
        means = self.fit.predict(contexts, self.action_index.slots(offer).tolist())
        return Prediction(means, np.full(means.shape, np.nan))

    def check(self, feedback: Sequence[Feedback]) -> None:
        self.action_index.size_after(draw for draw, _ in feedback)

    def learn(self, draw: Draw, rewards: Floats, weight: float = 1.0) -> None:
        if self.count + len(rewards) < self.due:
            self._keep(draw, rewards, weight)
            return
        # The user's regressor may raise, so all that the new rows change can be put back.
        before = copy.deepcopy(self.state())
        try:
            self._keep(draw, rewards, weight)
            self.fit = _Fit(self.template, self.window, self.fitted)
        except BaseException:
            self._restore_rows(before)
            raise

    def compact(self, keep: int) -> None:
        """A regressor's learning is in its rows alone, so what they taught goes with them."""
        keep = min(keep, self.filled)
        self.window.forget(self.filled, keep)
        if keep < self.filled:
            self.fitted, self.filled = max(self.fitted - (self.filled - keep), 0), keep
            self.fit = _Fit(self.template, self.window, self.fitted)

    def _keep(self, draw: Draw, rewards: Floats, weight: float) -> None:
        self.action_index.enrol(self.action_index.newcomers(draw))
        contexts, targets = self.window.admit(draw.contexts, self.count)
        slots, rows = self.action_index.slots(draw.offer), self.window.rows
        for cells, chosen, reward in zip(contexts.cells, draw.chosen, rewards, strict=True):
            kept = rows[self.filled]
            kept[:] = np.nan
            kept[SLOT], kept[REWARD], kept[WEIGHT] = slots[chosen], reward, weight
            kept[targets] = cells
            self.filled, self.count = self.filled + 1, self.count + 1
            if self.count == self.due:
                self.fitted = min(self.filled, REMEMBERED)
                rows[: self.fitted] = rows[self.filled - self.fitted : self.filled]
                self.filled = self.fitted
                self.due += min(max(self.count // 4, 2), LONGEST_GAP)

    def state(self) -> State:
        return super().state() | {"window": self.window.state(self.filled)}

    def restore(self, state: State) -> None:
        """A regressor cannot be saved without pickle, so it is fitted again on the same rows."""
        self._restore_rows(state)
        self.fit = _Fit(self.template, self.window, self.fitted)

    def _restore_rows(self, state: State) -> None:
        super().restore(state)
        self.window.restore(state["window"])


class _Fit:
    """Regressors fitted to a window's first rows. Rewards are standardised for them."""

    def __init__(self, template: Any, window: Window, count: int) -> None:
        from sklearn.base import clone

        rows, self.layout = window.rows[:count], window.layout
        self.encoding = Encoding().revised(window.layout.columns, rows[:, CELLS:], _FLAGS)
        self.regressors: dict[int, Any] = {}
        self.means: dict[int, float] = {}
        y = rows[:, REWARD]
        self.centre, self.scale = usual_reward(y) if count else 0.0, 1.0
        y = trimmed(y, self.centre, reach_of(furthest_from(self.centre, y))) / rows[:, WEIGHT]
        if count == 0 or y.std() == 0:
            return
        x = self.encoding.apply(window.layout, rows[:, CELLS:])
        self.centre, self.scale = float(y.mean()), float(y.std())
        y = (y - self.centre) / self.scale
        for slot in np.unique(rows[:, SLOT]).astype(int).tolist():
            own = rows[:, SLOT] == slot
            self.means[slot] = y[own].sum() / (own.sum() + 1)
            if own.sum() >= _FEWEST_ROWS and x.shape[1] > 1 and np.ptp(y[own]) > 0:
                try:
                    self.regressors[slot] = clone(template).fit(x[own, 1:], y[own])
                    self.regressors[slot].predict(x[:1, 1:])
                except ValueError as error:
                    # Some need more rows than others, as with many neighbours or folds.
                    if own.sum() >= 100 * _FEWEST_ROWS:
                        raise InputError(f"The regressor cannot be fitted: {error}") from error
                    self.regressors.pop(slot, None)

    def predict(self, contexts: Contexts, slots: list[int]) -> Floats:
        x = self.encoding.apply(self.layout, contexts.hashed().columns(self.layout.columns))[:, 1:]
        means = np.empty((len(x), len(slots)))
        for index, slot in enumerate(slots):
            fitted = self.regressors.get(slot) if len(x) else None
            means[:, index] = (
                self.means.get(slot, 0.0) if fitted is None else fitted.predict(x).ravel()
            )
        if not np.isfinite(means).all():
            raise InputError("The regressor predicted a reward that is not a finite number.")
        return self.centre + self.scale * means


def description(regressor: Any) -> dict[str, str]:
    """What a model file records of a regressor, to check the one that is handed back."""
    simple = (str, int, float, type(None), tuple)
    parameters = regressor.get_params()
    settings = {
        name: repr(value) for name, value in parameters.items() if isinstance(value, simple)
    }
    return {**settings, "class": type(regressor).__name__}


def _usable(regressor: Any) -> Any:
    """An unfitted copy that fits the same way each time, and is known to work."""
    from sklearn.base import clone, is_regressor

    if isinstance(regressor, type) or not (
        hasattr(regressor, "__sklearn_tags__") and is_regressor(regressor)
    ):
        raise InputError(
            "regressor must be a scikit-learn regressor, such as HistGradientBoostingRegressor(), "
            f"not {shown(regressor)}."
        )
    template = clone(regressor)
    unseeded = [
        n for n, v in template.get_params().items() if n.endswith("random_state") and v is None
    ]
    template.set_params(**dict.fromkeys(unseeded, 0))
    x = np.random.default_rng(0).normal(size=(300, 20))
    try:
        clone(template).fit(x, x[:, 0]).predict(x)
    except ValueError as error:
        raise InputError(f"The regressor cannot be fitted to standardised data: {error}") from error
    return template
