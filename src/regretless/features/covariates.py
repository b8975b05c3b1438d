"""Numbers that predict the reward, kept as they are. Bins would flatten their long tails."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.contexts import Column, Contexts
from regretless.features.column_bins import Bins

_MOST = 16
_WEAKEST = 0.1  # correlation, below which a column narrows no interval by more than 0.5%


class Covariates(NamedTuple):
    columns: list[Column]
    means: Floats
    sds: Floats
    reach: Floats  # in standard deviations: twice as far as any value that was seen

    @staticmethod
    def of(bins: Sequence[Bins], contexts: Contexts, rewards: Floats) -> "Covariates":
        centred, scored = rewards - rewards.mean(), []
        for column in (each.column for each in bins if len(each.edges) > 1):
            cells = contexts.columns([column])[:, 0]
            if column.is_text or np.isnan(cells).all():
                continue
            mean = np.nanmean(cells)
            cells = np.nan_to_num(cells - mean)
            if (sd := cells.std()) and centred.any():
                correlation = abs(cells @ centred) / len(cells) / sd / centred.std()
                scored.append((correlation, column, mean, sd, 2 * np.abs(cells).max() / sd))
        kept = [each for each in sorted(scored, reverse=True)[:_MOST] if each[0] >= _WEAKEST]
        figures = np.array([each[2:] for each in kept]).reshape(-1, 3).T
        return Covariates([each[1] for each in kept], *figures)

    def values(self, contexts: Contexts) -> Floats:
        """(rows, columns), standardized. A missing number counts as an average one."""
        scores = np.nan_to_num((contexts.columns(self.columns) - self.means) / self.sds)
        return scores.clip(-self.reach, self.reach)
