"""What a decision's outcomes are worth. It keeps its own prices, so no later change revalues it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from msgspec import Struct, field, json
from msgspec.structs import replace

from regretless.core.actions import Action, ActionLookup
from regretless.core.objective import PER_DECISION, Costs, Objective
from regretless.core.rewards import PLAIN

Amounts = Mapping[str, float]  # by outcome; one that is absent was not measured


class Price(Struct, frozen=True, array_like=True):
    """The objective, for one action that was shown. It is stored as its fields, in this order."""

    cost: float = 0.0  # paid whatever follows
    scale: float = 1.0  # what a reward of 1 adds to the payoff
    worth: dict[str, float] = field(default_factory=lambda: {PLAIN: 1.0})
    charges: dict[str, float] = {}  # paid for each unit of an outcome

    def outcome_of(self, event: str | None) -> str | None:
        """A plain reward takes any event, and an only outcome takes one with no name."""
        if PLAIN in self.worth or (event is None and len(self.worth) == 1):
            return next(iter(self.worth))
        return event if event in self.worth else None

    def reward(self, amounts: Amounts) -> float | None:
        """What they are worth before costs, unless one that counts was not measured."""
        counted = (name for name, worth in self.worth.items() if worth or name in self.charges)
        if not amounts or any(name not in amounts for name in counted):
            return None
        return sum(self.worth[name] * amount for name, amount in amounts.items())

    def charged(self, amounts: Amounts) -> float:
        return sum(charge * amounts.get(name, 0.0) for name, charge in self.charges.items())

    def costing(self, cost: float | Mapping[str, float]) -> "Price":
        """With these of its costs changed."""
        charges = dict(cost) if isinstance(cost, Mapping) else {PER_DECISION: cost}
        fixed = charges.pop(PER_DECISION, self.cost)
        return replace(self, cost=fixed, charges=self.charges | charges)


class PriceList:
    """An objective's price for each action."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        by_action = [each for each in objective.worth.values() if isinstance(each, Mapping)]
        named = list({action: None for each in (objective.costs, *by_action) for action in each})
        worths = objective.gross_terms([*named, None]).gains[:, 0].T.tolist()  # None: any other
        scale, self._place = objective.sign * objective.margin, ActionLookup(named)
        self._prices = [
            Price(0.0, scale, dict(zip(objective.outcomes, each, strict=True))) for each in worths
        ]
        for action, cost in objective.costs.items():
            self._prices[self._place[action]] = self.of(action).costing(cost)
        self.usual = lru_cache(1024)(lambda action: self.stored([action], None))

    def of(self, action: Action, costs: Costs | None = None) -> Price:
        """`costs` are a request's own, by the ids of its offer."""
        price: Price = self._prices[self._place.get(action, -1)]
        return price.costing(costs[action]) if costs and action in costs else price

    def stored(self, shown: Sequence[Action], costs: Costs | None) -> tuple[float, str | None]:
        """A decision's `cost` and `prices`."""
        if self.objective.is_plain and not costs:
            return 0.0, None
        prices = [self.of(action, costs) for action in shown]
        return sum(price.cost for price in prices), json.encode(prices).decode()

    def by_row(self, requested: Sequence[Costs | None]) -> Costs | None:
        """Several requests' own costs, as a policy takes them: a list for each that they name."""
        columns: dict[Action, Any] = {}
        for action in {action for costs in requested for action in costs or ()}:
            prices = [self.of(action, costs) for costs in requested]
            charged = {name for price in prices for name in price.charges}
            columns[action] = {name: [p.charges.get(name, 0.0) for p in prices] for name in charged}
            columns[action][PER_DECISION] = [price.cost for price in prices]
        return columns or None
