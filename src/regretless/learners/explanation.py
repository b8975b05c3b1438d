"""What the default learner has found so far."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from regretless.core.actions import Action, Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Layout
from regretless.features.basis import frozen
from regretless.features.history import REWARD, TIME, WEIGHT
from regretless.models.bayes.forecast import Forecast
from regretless.models.bayes.head import Head
from regretless.models.bayes.head_kernels import ODDS
from regretless.models.bayes.model import BayesModel

_FIRM = 0.99
_PULL = 0.3  # the doubt, as a share of the gap between an action's best contexts and all of them
_LEAST_SHARE = 0.01
_MOST_SHOWN = 20
_PREDICTIONS = 2**15  # for each of the two tables, which keeps it quick


class ActionEstimate(NamedTuple):
    """The mean reward of always playing an action, with a rough 95% interval from the model.

    The three are NaN until two different rewards have been seen.
    """

    value: float
    low: float
    high: float
    plays: int  # the rounds behind it that still count


@dataclass(frozen=True, repr=False)
class Explanation:
    """Print it for a table."""

    rounds: int
    context_matters: bool  # whether there is firm evidence that it changes the actions' differences
    columns: dict[str, float]  # shares of the context's effect on the choice, largest first
    actions: dict[Action, ActionEstimate]  # best first

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values. `actions` is a list, since an id need not be text; NaN is None."""
        actions = [
            {"action": action}
            | {key: None if math.isnan(value) else value for key, value in found._asdict().items()}
            for action, found in self.actions.items()
        ]
        return {**vars(self), "actions": actions}

    def __repr__(self) -> str:
        verdict = "The context matters" if self.context_matters else "No sign that context matters"
        lines = [f"{verdict}, after {self.rounds:,} rounds."]
        if self.columns:
            shares = [(name, f"{share:.0%}") for name, share in self.columns.items()]
            lines += _table(("Column", "Share"), shares)
        estimates = [(str(action), *_shown(found)) for action, found in self.actions.items()]
        return "\n".join(lines + _table(("Action", "Reward", "95% interval", "Plays"), estimates))


def explain(model: BayesModel, offer: Offer) -> Explanation:
    forecast, history, slots = model.forecast, model.history, model.roster.slots(offer)
    if forecast is None:
        unknown = ActionEstimate(math.nan, math.nan, math.nan, 0)
        return Explanation(model.clock.now, False, {}, dict.fromkeys(offer.ids, unknown))

    notes, rng = history.notes[: history.filled], np.random.default_rng(0)
    weights = notes[:, WEIGHT] * model.memory.weights(notes[:, TIME], model.clock.now)
    count = min(max(_PREDICTIONS // len(offer), 64), 2048)
    rows = np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count * weights.sum())
    layout, cells = history.contexts.layout, frozen(history.contexts.cells[rng.permutation(rows)])

    matters = any(
        head.belief > _FIRM or (head.sharing is not None and head.sharing.uses_context())
        for head in forecast.heads
    )
    # The two hypotheses can disagree widely about where an action is seldom played.
    belief = max(head.belief for head in forecast.heads)
    (simple, simple_doubts), (full, full_doubts) = (
        _averages(_supposing(forecast, odds), layout, cells, offer, slots, len(set(rows)))
        for odds in (-math.inf, math.inf)
    )
    values = simple + belief * (full - simple)
    variances = belief * full_doubts**2 + (1 - belief) * simple_doubts**2
    shape = forecast.shape
    values = shape.origin + shape.spread * values
    radii = 1.96 * shape.spread * np.sqrt(variances + belief * (1 - belief) * (full - simple) ** 2)
    ranked = np.argsort(-values, kind="stable").tolist()
    table = np.column_stack([values, values - radii, values + radii])
    if forecast.size is None:  # the rewards have two values, and a mean lies between them
        table = np.clip(table, notes[:, REWARD].min(), notes[:, REWARD].max())
    plays = np.rint(forecast.plays[slots]).astype(int).tolist()
    actions = {
        offer.ids[at]: ActionEstimate._make([*table[at].tolist(), plays[at]]) for at in ranked
    }

    columns = {}
    if matters:
        rivals = offer.only(list(actions)[:: len(actions) // 32 + 1])
        columns = _shares(forecast, layout, cells, rivals, model.roster.slots(rivals))
    return Explanation(model.clock.now, matters, columns, actions)


def _supposing(forecast: Forecast, odds: float) -> Forecast:
    def certain(head: Head | None) -> Head | None:
        if head is not None:
            head = replace(head, scalars=head.scalars.copy())
            head.scalars[ODDS] = odds
        return head

    return replace(forecast, chance=certain(forecast.chance), size=certain(forecast.size))


def _averages(
    forecast: Forecast, layout: Layout, cells: Floats, offer: Offer, slots: Ints, distinct: int
) -> tuple[Floats, Floats]:
    """Each action's mean reward over these contexts, and its standard deviation."""
    means, doubts = forecast.predict(layout, cells, offer, slots)
    values, doubt = means.mean(axis=0), doubts.mean(axis=0)
    head = forecast.heads[0]
    if head.belief and head.sharing is None:
        # Errors in the weights partly cancel from one context to the next.
        features = forecast.basis.expand(layout, cells)[0]
        members, own = np.unique(forecast.membership[slots], return_inverse=True)
        errors = features @ head.roots[members]
        each = np.linalg.norm(errors, axis=2).mean(axis=1)
        doubt *= (np.linalg.norm(errors.mean(axis=1), axis=1) / each)[own]
    # Where an action is seldom played, the prior pulls it towards what it earns where it leads.
    leads = means == means.max(axis=1, keepdims=True)
    pull = _PULL * (leads * (means - values)).sum(axis=0) / np.maximum(leads.sum(axis=0), 1)
    return values, np.sqrt(doubt**2 + pull**2 + means.var(axis=0) / distinct)


def _shares(
    forecast: Forecast, layout: Layout, cells: Floats, offer: Offer, slots: Ints
) -> dict[str, float]:
    """How much shuffling each column, or whole list, moves the differences between actions."""
    fields = defaultdict(list)
    for index, column in enumerate(layout.columns):
        fields[column.name.partition("[")[0] or column.name].append(index)
    cells = cells[: min(max(_PREDICTIONS // (len(offer) * len(fields) or 1), 32), 1024)]

    def differences(cells: Floats) -> Floats:
        means = forecast.predict(layout, frozen(cells), offer, slots)[0]
        return means - means.mean(axis=1, keepdims=True)  # type: ignore[no-any-return]

    usual, moves = differences(cells), {}
    for name, indices in fields.items():
        shuffled = cells.copy()
        shuffled[:, indices] = np.roll(cells[:, indices], 1, axis=0)
        moves[name] = float(((differences(shuffled) - usual) ** 2).sum())
    total, least = sum(moves.values()), min(_LEAST_SHARE, 1 / (len(fields) or 1))
    ranked = sorted(moves, key=moves.__getitem__, reverse=True)
    return {name: moves[name] / total for name in ranked if moves[name] > least * total}


def _shown(estimate: ActionEstimate) -> tuple[str, str, str]:
    value, low, high, plays = estimate
    if math.isnan(value):
        return "unknown", "", f"{plays:,}"
    # Enough digits to tell the ends apart, however large the offset.
    digits = next((d for d in range(3, 16) if f"{low:.{d - 1}g}" != f"{high:.{d - 1}g}"), 6)
    digits = max(digits, min(len(f"{abs(value):.0f}") + 1, 9))
    return f"{value:.{digits}g}", f"{low:.{digits}g} to {high:.{digits}g}", f"{plays:,}"


def _table(header: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> list[str]:
    shown = [header, *rows[:_MOST_SHOWN]]
    first, *others = (max(map(len, column)) for column in zip(*shown, strict=True))
    lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in shown]
    more = [f"and {len(rows) - _MOST_SHOWN:,} more"] if len(rows) > _MOST_SHOWN else []
    return ["", *lines, *more]
