"""The effects of rare ids, tags and words: for each key, one weight an action.

A key's weights have the prior covariance shared × 11ᵀ + contrast × Ω. The two variances are its
field's. Ω = residual × I + LLᵀ is a factor model of which actions are liked together, so that what
a site says of one action tells of the others. For words Ω = I. Keys are independent, as in
AdPredictor (Graepel et al., 2010), so each needs only three sums an action.
"""

import numpy as np

from regretless.core.arrays import Floats, Ints, Singles, with_room
from regretless.core.kernel import inline_kernel, kernel
from regretless.core.model_file import State
from regretless.features.entries import FIELD
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.inputs import RareEntries
from regretless.models.bayes.key_posterior import (
    EXCESS,
    factorise,
    prior_variance,
    scales_of,
    weight_of,
    workspace,
)
from regretless.models.bayes.likelihood import matched
from regretless.models.bayes.offsets import PRECISION, SHIFT
from regretless.models.bayes.token_prior import TokenPrior

_UNSEEN = np.empty((0, 0))


class TokenWeights:
    def __init__(self, settings: Hyperparameters, strength: float, shared: bool) -> None:
        """Without a `shared` part there is one member, as for an action's own tokens."""
        self.prior = TokenPrior(settings, strength, shared)
        self.sums = np.zeros((0, 1, 3), np.float32)  # (keys, members, 3)
        self.folded = self.sums.copy()

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """For `add_tokens`."""
        return self.sums, *self.prior.arrays

    def moments(self, rare: RareEntries, members: Ints) -> Floats:
        """(2, rows): the mean and variance of what each row's keys add for its member."""
        return _filter(*rare, members, self.sums, *self.prior.arrays, _UNSEEN, 0, 1.0)

    def update(
        self, rare: RareEntries, members: Ints, seen: Floats, form: int, noise: float
    ) -> Floats:
        """Learn from rounds in turn, and return the `moments` that each had before it.

        `seen` is (4, rounds): the mean and variance of the rest of the link, target and weight.
        """
        self._make_room(rare)
        return _filter(*rare, members, self.sums, *self.prior.arrays, seen, form, noise)

    def rewind(self) -> None:
        """Back to the folded rounds, so that the others can be learned again."""
        self.sums[: len(self.folded)], self.sums[len(self.folded) :] = self.folded, 0

    def fold(self) -> None:
        self.folded = self.sums.copy()

    def forget(self, member: int | None) -> None:
        own = slice(None) if member is None else member
        self.sums[:, own] = self.folded[:, own] = 0

    def rearrange(self, sources: Ints) -> None:
        self.sums, self.folded = (a.take(sources, axis=1) for a in (self.sums, self.folded))
        self.sums[:, sources < 0] = self.folded[:, sources < 0] = 0
        self.prior.rearrange(sources)

    def keep(self, keys: Ints) -> None:
        self.sums, self.folded = (a[keys[keys < len(a)]] for a in (self.sums, self.folded))

    def _make_room(self, rare: RareEntries) -> None:
        self.sums = with_room(self.sums, rare.keys.max(initial=-1) + 1)

    def state(self) -> State:
        tables = {"sums": _packed(self.sums), "folded": _packed(self.folded)}
        return {"prior": self.prior.state(), **tables}

    def restore(self, state: State) -> None:
        self.prior.restore(state["prior"])
        members = len(self.prior.loadings)
        keys = max(state[name]["cells"].max(initial=-1) for name in ("sums", "folded")) // members
        self.sums, self.folded = np.zeros((2, keys + 1, members, 3), np.float32)
        for table, saved in ((self.sums, state["sums"]), (self.folded, state["folded"])):
            table.reshape(-1, 3)[saved["cells"]] = saved["sums"]


def _packed(table: Singles) -> State:
    cells = np.flatnonzero(table.any(axis=2))
    return {"cells": cells.astype(np.int32), "sums": table.reshape(-1, 3)[cells]}


@inline_kernel
def _is_measured(sums: Singles, key: int) -> bool:
    member = sums.shape[1] - 1 if 0 <= key < len(sums) else -1
    while member >= 0 and sums[key, member, PRECISION] == 0:
        member -= 1
    return member >= 0


@kernel
def add_tokens(
    starts: Ints, items: Floats, keys: Ints, values: Floats, members: Ints,
    arrays: tuple[np.ndarray, ...], found: Floats,
) -> None:  # fmt: skip
    """Add to (2, rows, members) means and variances. A key with no rounds adds nothing."""
    sums, fields, table, loadings = arrays
    work, totals = workspace(), np.empty((2, len(loadings)))
    for row in range(len(starts) - 1):
        totals[:] = 0.0
        for entry in range(starts[row], starts[row + 1]):
            key, value = keys[entry], values[entry]
            if value == 0 or not _is_measured(sums, key):
                continue
            scales = scales_of(items[entry, FIELD], fields, table)
            factorise(sums, key, scales, loadings, work)
            for member in range(len(loadings)):
                mean, variance, shared = weight_of(sums, key, member, scales, loadings, work)
                totals[0, member] += value * mean
                totals[1, member] += value * value * (variance - shared)
        for action in range(len(members)):
            found[0, row, action] += totals[0, members[action]]
            found[1, row, action] += totals[1, members[action]]


@kernel
def _filter(
    starts: Ints, keys: Ints, own_fields: Floats, values: Floats, members: Ints, sums: Singles,
    fields: Floats, table: Floats, loadings: Floats, seen: Floats, form: int, noise: float,
) -> Floats:  # fmt: skip
    """Assumed-density filtering. With nothing `seen` it only predicts."""
    work, found, weights = workspace(), np.zeros((2, len(members))), np.empty((len(keys), 2))
    for row in range(len(members)):
        member = members[row]
        for entry in range(starts[row], starts[row + 1]):
            value = values[entry]
            key, scales = keys[entry], scales_of(own_fields[entry], fields, table)
            if _is_measured(sums, key):
                factorise(sums, key, scales, loadings, work)
                mean, variance, _ = weight_of(sums, key, member, scales, loadings, work)
            else:
                mean, variance = 0.0, prior_variance(member, scales, loadings)
            weights[entry, 0], weights[entry, 1] = mean, variance
            found[0, row] += value * mean
            found[1, row] += value * value * variance
        if not len(seen) or not found[1, row]:
            continue
        link, total = seen[0, row] + found[0, row], seen[1, row] + found[1, row]
        gradient, curvature = matched(link, total, seen[2, row], seen[3, row], form)
        excess = gradient**2 - noise * curvature / (1 + curvature * total)
        for entry in range(starts[row], starts[row + 1]):
            value = values[entry]
            key, mean, variance = keys[entry], weights[entry, 0], weights[entry, 1]
            unmeasured = 1 - sums[key, member, PRECISION] * variance
            precision = curvature / (1 + curvature * (total - value * value * variance))
            shift = value * precision * (mean + value * variance * gradient) + gradient
            sums[key, member, PRECISION] += value * value * precision
            sums[key, member, SHIFT] += value * shift
            sums[key, member, EXCESS] += (value * unmeasured) ** 2 * excess
    return found
