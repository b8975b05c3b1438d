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
from regretless.models.bayes.head_kernels import BELIEF
from regretless.models.bayes.model import BayesModel

_FIRM = 0.99
_LEAST_SHARE = 0.01
_MOST_SHOWN = 20
_PREDICTIONS = 2**15  # for each of the two tables, which keeps it quick


class ActionEstimate(NamedTuple):
    """The mean reward of always playing an action, with a 95% interval by the model's own lights.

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
        head.scalars[BELIEF] > _FIRM or (head.sharing is not None and head.sharing.uses_context())
        for head in forecast.heads
    )
    if not matters:
        forecast = _without_contrasts(forecast)
    means, doubts = forecast.predict(layout, cells, offer, slots) * forecast.shape.spread
    values = forecast.shape.origin + means.mean(axis=0)
    # The mean doubt is that of the mean if the errors at all contexts go the same way.
    radii = 1.96 * np.hypot(doubts.mean(axis=0), means.std(axis=0) / math.sqrt(len(set(rows))))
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


def _without_contrasts(forecast: Forecast) -> Forecast:
    def plain(head: Head | None) -> Head | None:
        if head is not None:
            head = replace(head, scalars=head.scalars.copy())
            head.scalars[BELIEF] = 0.0
        return head

    return replace(forecast, chance=plain(forecast.chance), size=plain(forecast.size))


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
