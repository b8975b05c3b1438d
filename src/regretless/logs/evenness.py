"""Whether the actions have the same shares everywhere."""

import numpy as np

from regretless.core.arrays import Ints


def evenness(groups: Ints, actions: Ints) -> float:
    """The p-value of Pearson's test that every group has the actions in the same shares."""
    from scipy.special import chdtrc

    width = actions.max() + 1
    counts = np.bincount(groups * width + actions, None, (groups.max() + 1) * width)
    counts = counts.reshape(-1, width)
    counts = counts[counts.sum(axis=1) >= 10][:, counts.sum(axis=0) >= 20]
    if min(counts.shape) < 2:
        return 1.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    statistic = np.sum((counts - expected) ** 2 / np.maximum(expected, 1))
    return float(chdtrc(np.prod(np.subtract(counts.shape, 1)), statistic))
