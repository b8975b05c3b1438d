"""The policies that a reward model suggests, and the simplest that does nearly as well as it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regretless.analysis.limits import Limits
from regretless.core.arrays import Floats
from regretless.features.column_bins import Bins, Codes
from regretless.logs.rows import Rows
from regretless.models.action_effects import ActionEffects
from regretless.policies.rules import Constraints, best_segments, limited_tree, policy_tree
from regretless.policies.scoring import Boosted, Cases, ScoringPolicy, case_scores

SEGMENTS, TREE, FLEXIBLE = "segments", "tree", "flexible"
_RULES = SEGMENTS, TREE
# A rule may lose half a standard error of the model's gain over one action, within these shares.
_AFFORDABLE, _AFFORDABLE_IF_LIMITED = (0.01, 0.05), 0.001
_COLUMNS_IF_LIMITED = 1, 5  # that each of the rules is sought among
RULE_ROWS = 20_000
_NEVER = 1000.0  # times the spread of the scores: the penalty on an action with too few rows


def probabilities_of(
    policy: ScoringPolicy, bins: list[Bins], codes: Codes, offered: np.ndarray
) -> Floats:
    """`codes` are those of `bins`, among which are the policy's own."""
    position = {each.column: index for index, each in enumerate(bins)}
    scores = policy.binned_scores(codes.take([position[b.column] for b in policy.bins], axis=1))
    return policy.chosen_by(scores if offered.all() else np.where(offered, scores, -np.inf))


def cross_fitted_probabilities(
    versions: Sequence[ScoringPolicy], bins: list[Bins], codes: Codes, rows: Rows
) -> Floats:
    """Each row's, by the version that did not see its fold."""
    probabilities, offered = np.empty((len(rows), len(rows.names))), rows.on_offer()
    for fold, version in enumerate(versions):
        at = np.flatnonzero(rows.folds == fold)
        own = offered if len(offered) == 1 else offered[at]
        probabilities[at] = probabilities_of(version, bins, codes[at], own)
    return probabilities


@dataclass(frozen=True)
class Candidates:
    """Fits policies to a model's predictions on some rows. No reward is looked at again."""

    actions: list[str]
    bins: list[Bins]
    codes: Codes
    offered: np.ndarray  # (rows or 1, actions)
    known: list[int]  # the actions that a policy may choose
    limits: Limits

    def fit(self, effects: ActionEffects, version: int) -> dict[str, ScoringPolicy]:
        """`version` says which of the cross-fitted models `effects` is."""
        flexible, scores, uses, prices = self._flexible(effects, version)
        read = {each.column for each in flexible.bins}
        columns = [at for at, each in enumerate(self.bins) if each.column in read]
        own = self.bins, self.codes[:RULE_ROWS], scores[:RULE_ROWS], columns
        rules = [] if prices.any() else [best_segments(*own), policy_tree(*own)]
        if not rules or not all(self.limits.kept(case_scores(r, self.codes), uses) for r in rules):
            if len(self.offered) > 1:  # an action that is not on offer gives way to the best
                priced = np.where(self.offered, scores - np.tensordot(prices, uses, 1), -np.inf)
                played = np.where(self.offered, range(len(self.actions)), priced.argmax(1)[:, None])
                scores = np.take_along_axis(scores, played, 1)
                uses = np.take_along_axis(uses, played[None], 2)
            every = self.bins, self.codes, scores, columns
            constraints = Constraints(uses, self.limits.most, prices)
            rules = [limited_tree(*every, constraints, most) for most in _COLUMNS_IF_LIMITED]
        short = [Cases(self.actions, self.bins, cases) for cases in rules]
        return dict(zip((*_RULES, FLEXIBLE), [*short, flexible], strict=True))

    def flexible(self, effects: ActionEffects, version: int) -> Boosted:
        return self._flexible(effects, version)[0]

    def _flexible(
        self, effects: ActionEffects, version: int
    ) -> tuple[Boosted, Floats, Floats, Floats]:
        """With the scores, the uses and the prices that it rests on."""
        scores, uses = effects.predict(self.codes), self.limits.uses(self.codes, version)
        is_known = np.isin(np.arange(len(self.actions)), self.known)
        usable = self.offered & is_known
        usable = usable | self.offered & ~usable.any(axis=1, keepdims=True)
        prices = self.limits.prices(offered := np.where(usable, scores, -np.inf), uses)
        penalties = (
            _NEVER * (float(np.ptp(scores - np.tensordot(prices, uses, 1))) or 1.0) * ~is_known
        )
        linear = effects.linear._replace(intercepts=effects.linear.intercepts - penalties)
        effects = self.limits.priced(effects._replace(linear=linear), prices, version)
        policy = Boosted(self.actions, self.bins, effects)
        policy.rationing = self.limits.rationing(offered, prices)
        return policy, scores - penalties, uses, prices

    def gains(
        self, effects: ActionEffects, policies: dict[str, ScoringPolicy], base: Cases
    ) -> dict[str, float]:
        """What the model expects each policy to gain over `base`."""
        scores = effects.predict(self.codes)
        scores -= scores.mean(axis=1, keepdims=True)
        before = self.probabilities(base)
        return {
            name: float(np.sum((self.probabilities(policy) - before) * scores)) / len(scores)
            for name, policy in policies.items()
        }

    def probabilities(self, policy: ScoringPolicy) -> Floats:
        return probabilities_of(policy, self.bins, self.codes, self.offered)


def simplest(
    policies: dict[str, ScoringPolicy], gains: dict[str, float], error: float
) -> tuple[str, str]:
    """The kind to use, and the better short rule."""

    def size(name: str) -> tuple[int, float]:
        policy = policies[name]
        return len(policy.cases) if isinstance(policy, Cases) else 0, -gains[name]

    most = gains[FLEXIBLE]
    enough = most - min(max(error / 2, _AFFORDABLE[0] * most), _AFFORDABLE[1] * most)
    if policies[FLEXIBLE].rationing:  # someone who sets a limit expects it to be used in full
        enough = most * (1 - _AFFORDABLE_IF_LIMITED)
    close = [name for name in _RULES if gains[name] >= enough and gains[name] > 0]
    if close:
        return (name := min(close, key=size)), name
    return FLEXIBLE, max(_RULES, key=lambda name: round(gains[name] / (gains[FLEXIBLE] or 1), 6))
