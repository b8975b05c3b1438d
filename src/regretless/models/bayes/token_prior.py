"""The prior of rare keys' weights, estimated from their sums by Fisher scoring."""

import math
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import kernel
from regretless.core.model_file import State
from regretless.features.entries import FIELD, are_words
from regretless.features.vocabulary import COUNT
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.key_posterior import (
    EXCESS,
    FACTORS,
    MEAN,
    SCALED,
    factorise,
    prior_variance,
    scales_of,
    weight_of,
    workspace,
)
from regretless.models.bayes.offsets import PRECISION, SHIFT
from regretless.models.bayes.variances import VarianceEvidence, Variances

_CELLS_READ = 2**16  # keys × members: the best measured say nearly all that there is to say


class _Marginal(NamedTuple):
    """With P the inverse covariance of a key's estimates: P = diag(own) − shared.T @ shared."""

    scores: Floats  # (keys, members): P times the estimates
    own: Floats
    shared: Floats  # (factors, keys, members)
    evidence: float
    excess: Singles  # (keys, members): what single rounds add to the squared scores by luck

    def trace(self, columns: Floats) -> Floats:
        """For each key, that of columnsᵀ P columns."""
        both = self.shared @ columns
        return self.own @ (columns**2).sum(axis=1) - np.einsum("rkc,rkc->k", both, both)  # type: ignore[no-any-return]


class TokenPrior:
    def __init__(self, settings: Hyperparameters, strength: float, shared: bool) -> None:
        self._settings, self._has_shared = settings, shared
        self._guesses = (
            strength * settings.token_variance,
            strength * settings.shared_token_variance,
        )
        self.contrast, self.shared = map(Variances.guessed, self._guesses)
        self.loadings, self.residual = np.zeros((1, FACTORS - 1)), 1.0
        self._publish()

    def _publish(self) -> None:
        """For kernels: the fields, each one's scales and residual variance, and [1, L]."""
        fields = np.append(np.union1d(self.contrast.groups, self.shared.groups), -1)
        shared, contrast = self.shared.of(fields) * self._has_shared, self.contrast.of(fields)
        tasted = ~are_words(fields) & self.loadings.any()
        residual = contrast * np.where(tasted, self.residual, 1)
        table = np.column_stack([np.sqrt(shared), np.sqrt(contrast) * tasted, residual])
        self.arrays = fields[:-1], table, np.insert(self.loadings, 0, 1, axis=1)

    def revise(self, table: Singles, known: Floats, noise: float) -> None:
        """From the keys' sums. `known` is their vocabulary's table."""
        if not len(keys := _best_measured(table, known)):
            return
        fields, found = known[keys, FIELD], self._marginal(table, known, keys, noise, 1.0)
        diagonals = found.own - np.einsum("rkm,rkm->km", found.shared, found.shared)
        parts = found.scores**2 - found.excess, diagonals, diagonals**2
        evidence, is_id = np.sum(parts, axis=2), ~are_words(fields)
        if is_id.any():
            omega = self.residual * np.eye(len(self.loadings)) + self.loadings @ self.loadings.T
            scores = (found.scores @ omega * found.scores).sum(axis=1)
            scores -= found.excess @ omega.diagonal()
            traces = self.residual * evidence[1] + found.trace(self.loadings)
            information = (diagonals @ omega**2 * diagonals).sum(axis=1)
            evidence = np.where(is_id, [scores, traces, information], evidence)
            contrast = self.contrast.of(fields) * is_id
            # An error in the variances must not pass for structure.
            scale = max(contrast @ scores / (contrast @ traces), 1) ** -0.5
            self._find_tastes(
                omega, found._replace(scores=scale * found.scores), contrast, diagonals
            )
        self.contrast = self._revised(
            self.contrast, VarianceEvidence(fields, *evidence), self._guesses[0]
        )
        if self._has_shared:
            totals = found.trace(np.ones((len(self.loadings), 1)))
            sizes = found.scores.sum(axis=1) ** 2 - found.excess.sum(axis=1)
            shared = VarianceEvidence(fields, sizes, totals, totals**2)
            self.shared = self._revised(self.shared, shared, self._guesses[1])
        self._publish()

    def _revised(self, prior: Variances, evidence: VarianceEvidence, guess: float) -> Variances:
        settings = self._settings
        groups, values = prior.revised(
            evidence, guess, settings.guess_spread, settings.field_spread
        )
        widest = np.where(np.append(are_words(groups), True), *settings.widest_tokens)
        return Variances(groups, np.minimum(values, widest))

    def odds(self, table: Singles, known: Floats, noise: float) -> float:
        """The log Bayes factor for the keys having contrasts."""
        given = table, known, _best_measured(table, known), noise
        # The variance may still be on its way down from its guess.
        best = max(self._marginal(*given, share).evidence for share in (1.0, 0.25, 0.06))
        return best - self._marginal(*given, 0.0).evidence

    def _marginal(
        self, table: Singles, known: Floats, keys: Ints, noise: float, contrasts: float
    ) -> _Marginal:
        fields, scales, loadings = self.arrays
        sums: Singles = table[keys]
        sums /= [1, noise**0.5, noise]
        prior = fields, scales * [1, contrasts**0.5, contrasts], loadings
        return _Marginal(*_marginal(sums, known[keys, FIELD], *prior), sums[:, :, EXCESS])

    def _find_tastes(
        self, omega: Floats, found: _Marginal, contrast: Floats, diagonals: Floats
    ) -> None:
        """Ω's posterior mean, entry by entry, cut down to its leading factors."""
        members, root = len(omega), np.sqrt(contrast)[:, None]
        if (rank := min(self._settings.taste_rank, FACTORS - 1, (members - 2) // 2)) < 1:
            return
        shared = (found.shared * root).reshape(-1, members)
        scores, scaled = found.scores * root, diagonals * root**2
        gradient = scores.T @ scores + shared.T @ shared
        gradient -= np.diag(contrast @ (found.own + found.excess))
        information, identity = scaled.T @ scaled, np.eye(members)
        estimate = identity + ((omega - identity) * information + gradient) / (
            information + (1 + identity) / self._settings.taste_variance
        )
        centring = identity - 1 / members  # what all members share has a variance of its own
        values, vectors = np.linalg.eigh(centring @ estimate @ centring)
        residual = (values.sum() - values[-rank:].sum()) / (members - 1 - rank)
        residual = max(residual, self._settings.least_residual)
        excess = np.maximum(values[-rank:] - residual, 0)
        total = residual + excess.sum() / members
        self.loadings, self.residual = np.zeros((members, FACTORS - 1)), residual / total
        self.loadings[:, :rank] = vectors[:, -rank:] * np.sqrt(excess / total)

    def rearrange(self, sources: Ints) -> None:
        self.loadings = self.loadings[sources] * (sources >= 0)[:, None]
        self._publish()

    def state(self) -> State:
        variances = {"contrast": self.contrast.state(), "shared": self.shared.state()}
        return {**variances, "loadings": self.loadings, "residual": self.residual}

    def restore(self, state: State) -> None:
        self.contrast = Variances.from_state(state["contrast"])
        self.shared = Variances.from_state(state["shared"])
        self.loadings, self.residual = state["loadings"], state["residual"]
        self._publish()


def _best_measured(table: Singles, known: Floats) -> Ints:
    """The commonest keys. One that has not recurred cannot be told from noise."""
    size = min(len(table), len(known))
    keys = np.flatnonzero(known[:size, COUNT] > 1)
    best = np.argsort(-known[keys, COUNT], kind="stable")
    measured = np.einsum("km->k", table[:size, :, PRECISION])[keys[best]] > 0
    return keys[best[measured][: _CELLS_READ // table.shape[1]]]  # type: ignore[no-any-return]


@kernel
def _marginal(
    sums: Singles, own_fields: Floats, fields: Floats, table: Floats, loadings: Floats
) -> tuple[Floats, Floats, Floats, float]:
    (keys, members), work, evidence = sums.shape[:2], workspace(), 0.0
    scores, own = np.zeros((keys, members)), np.zeros((keys, members))
    shared = np.zeros((FACTORS if table[:, 1].any() else 1, keys, members))
    for key in range(keys):
        scales = scales_of(own_fields[key], fields, table)
        factorise(sums, key, scales, loadings, work)
        rank = FACTORS if scales[1] else 1
        for i in range(rank):
            evidence += work[MEAN, i] ** 2 / 2 + math.log(work[i, i])
        for member in range(members):
            precision, shift = sums[key, member, PRECISION], sums[key, member, SHIFT]
            if precision > 0:
                mean = weight_of(sums, key, member, scales, loadings, work)[0]
                damping = 1 / (1 + scales[2] * precision)
                scores[key, member] = shift - precision * mean
                own[key, member] = precision * damping
                luck = prior_variance(member, scales, loadings) * sums[key, member, EXCESS]
                evidence += (scales[2] * damping * shift**2 + math.log(damping) - luck) / 2
                for i in range(rank):
                    shared[i, key, member] = precision * work[SCALED, i]
    return scores, own, shared, evidence
