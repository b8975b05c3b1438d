"""The gain over the control as more rows are treated, in order of their predicted uplift.

It is the Qini curve (Radcliffe 2007, "Using Control Groups to Target on Predicted Lift"), after
costs. Each row is ranked by a model that did not see it.
"""

from dataclasses import InitVar, dataclass, field

import numpy as np

from regretless.analysis.questions import Asked, Scorer
from regretless.core.arrays import Floats, Ints
from regretless.evaluation.predicted import PredictedRows
from regretless.features.column_bins import Codes
from regretless.models.action_effects import ActionEffects

SHARES = tuple(tenths / 10 for tenths in range(1, 11))


@dataclass
class CurveQuestions:
    scorer: Scorer
    control: int
    models: list[ActionEffects]  # one for each fold, or one for all
    thresholds: Floats = field(init=False)  # (models, shares)
    codes: InitVar[Codes]  # of rows in random order

    def __post_init__(self, codes: Codes) -> None:
        luck = np.linspace(0, 1, len(codes))
        uplifts = [self._uplift(model, codes, luck)[0] for model in self.models]
        self.thresholds = np.quantile(uplifts, 1 - np.array(SHARES), axis=1).T
        self.thresholds[:, -1] = -np.inf

    def __call__(self, chunk: PredictedRows) -> Asked:
        folds, luck = chunk.rows.folds % len(self.models), chunk.rows.draws * 2**20 % 1
        uplift, treatment = np.empty(len(folds)), np.empty(len(folds), np.int64)
        for fold, model in enumerate(self.models):
            at = np.flatnonzero(folds == fold)
            uplift[at], treatment[at] = self._uplift(model, chunk.codes[at], luck[at])
        control, among = chunk.always(self.control), self.scorer.tested(chunk)
        most = np.maximum(
            self.scorer.playable, np.arange(len(self.scorer.playable)) == self.control
        )
        for share, thresholds in zip(SHARES, self.thresholds.T, strict=True):
            choices = np.where(uplift >= thresholds[folds], treatment, self.control)
            yield ("curve", share), chunk.compare(chunk.choosing(choices, most), control, among)

    def _uplift(self, model: ActionEffects, codes: Codes, luck: Floats) -> tuple[Floats, Ints]:
        """Of each row's best other action. `luck` orders the rows that tie."""
        scores = model.predict(codes)
        gains = np.where(self.scorer.playable > 0, scores, -np.inf) - scores[:, [self.control]]
        gains[:, self.control] = -np.inf
        tiny = 1e-7 * (float(np.ptp(model.linear.intercepts)) or 1e-3)
        return gains.max(axis=1) + tiny * luck, gains.argmax(axis=1)
