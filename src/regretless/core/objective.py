"""What is wanted: the direction, what each outcome is worth, what actions cost, and the limits.

    payoff = ± margin × Σ worth × outcome − costs

Everything maximizes the payoff, within the limits. Times `sign` it is in the user's own terms.
"""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from regretless.core.actions import Action, ActionLookup, read_action
from regretless.core.arrays import Floats, Ints
from regretless.core.errors import InputError, listed, shown
from regretless.core.limits import MAX_MAGNITUDE, MAX_OUTCOMES
from regretless.core.model_file import State
from regretless.core.options import number
from regretless.core.rewards import PLAIN, read_rewards
from regretless.core.usage import BUDGET, GUARDRAIL, PERIODS, Limit

PER_DECISION = "per_decision"  # among an action's costs, the part that no outcome has to follow
_NOT_BY_ACTION = ("margin", "minimize", "budget", "guardrails")

Worth: TypeAlias = Mapping[str, Any]  # from outcome to an amount, or to amounts by action
Costs: TypeAlias = Mapping[Action, Any]  # from action to an amount, or to amounts by outcome
_Reader: TypeAlias = Callable[[str, Any], Any]  # of an amount, given what to call it


class PayoffTerms(NamedTuple):
    """An objective as arrays. There is one row unless the costs differ by row."""

    gains: Floats  # (outcomes, rows, actions): what one unit of each adds to the payoff
    costs: Floats  # (rows, actions): what is paid whatever follows


class UseTerms(NamedTuple):
    """What an action uses of each of an objective's limits."""

    amounts: Floats  # (limits, outcomes, rows, actions): for one unit of each outcome
    certain: Floats  # (limits, rows, actions): whatever follows


@dataclass(frozen=True)
class Objective:
    """It is saved with every policy. With no `worth`, the one outcome is a plain reward."""

    worth: Worth = field(default_factory=dict)
    costs: Costs = field(default_factory=dict)
    margin: float = 1.0  # a plain reward's worth
    minimize: bool = False
    budget: Mapping[str, float] = field(default_factory=dict)  # on the costs, by period
    guardrails: Mapping[str, float] = field(default_factory=dict)  # on outcomes' means

    def __post_init__(self) -> None:
        if not isinstance(self.minimize, bool | np.bool):
            raise InputError(f"minimize must be True or False, not {shown(self.minimize)}.")
        vars(self).update(
            worth={
                _outcome(name): _amounts(f"The worth of {shown(name)}", worth, read_action)
                for name, worth in _items("worth", self.worth, '"sale": 40')
            },
            costs=_read_costs(self.costs),
            margin=number("margin", self.margin, 0, strict=True),
            minimize=bool(self.minimize),
            budget={
                period: number(f"The budget {period}", most, 0, MAX_MAGNITUDE)
                for period, most in _items("budget", self.budget, '"per_day": 500')
            },
            guardrails={
                _outcome(name): _amount(f"The guardrail on {shown(name)}", most)
                for name, most in _items("guardrails", self.guardrails, '"leave": 0.003')
            },
        )
        if unknown := self.budget.keys() - PERIODS:
            raise InputError(f"A budget is one of {listed(PERIODS)}, not {listed(unknown)}.")
        if PER_DECISION in self.worth:
            raise InputError(f"{PER_DECISION!r} names a kind of cost, and cannot be an outcome.")
        if self.worth and self.margin != 1:
            raise InputError("margin is the worth of a plain reward, so it cannot go with worth.")
        if len(self.outcomes) > MAX_OUTCOMES:
            raise InputError(f"An objective has at most {MAX_OUTCOMES} outcomes.")
        for name in self._charged():
            _refuse_misspelt(name, list(self.worth), "A cost is paid for each")
        for name in self.guardrails:
            _refuse_misspelt(name, list(self.worth), "A guardrail is set on")

    @cached_property
    def outcomes(self) -> tuple[str, ...]:
        """Their names, sorted, in the order of every array of outcomes."""
        names = {*self.worth, *self._charged(), *self.guardrails}
        return tuple(sorted(names)) if self.worth else (PLAIN,)

    @cached_property
    def limits(self) -> tuple[Limit, ...]:
        kinds = {BUDGET: self.budget, GUARDRAIL: self.guardrails}
        return tuple(Limit(kind, *each) for kind in kinds for each in sorted(kinds[kind].items()))

    @cached_property
    def is_plain(self) -> bool:
        """Whether the payoff is the reward itself, with no limit."""
        return not (self.worth or self.costs or self.minimize or self.budget) and self.margin == 1

    @cached_property
    def by_row(self) -> bool:
        """Whether it is that of one call, in which the rows have their own costs."""
        parts = (part for cost in self.costs.values() for part in _parts(cost).values())
        return any(isinstance(part, np.ndarray) for part in parts)

    @property
    def sign(self) -> int:
        return -1 if self.minimize else 1

    @cached_property
    def before_costs(self) -> "Objective":
        """With the same outcomes, and no limits."""
        worth = {name: self.worth.get(name, 0) for name in self.outcomes} if self.worth else {}
        return Objective(worth, {}, self.margin, self.minimize)

    @cached_property
    def typical_gains(self) -> list[float]:
        """Roughly what one unit of each outcome adds to the payoff, whatever the action."""
        by_action = [each for each in self.worth.values() if isinstance(each, Mapping)]
        named = {action for each in (self.costs, *by_action) for action in each}
        gains = self.terms(sorted(named, key=repr) or [None]).gains
        return [float(np.copysign(abs(own).mean(), own.sum())) for own in gains]

    def terms(self, actions: Sequence[Action]) -> PayoffTerms:
        """An action that is not named costs nothing, and a worth by action is 0 for it."""
        at, charges = ActionLookup(actions), []
        for action, cost in self.costs.items():
            if (column := at.get(action)) is not None:
                charges += [(name, column, amount) for name, amount in _parts(cost).items()]
        rows = max((np.size(amount) for *_, amount in charges), default=1)
        gains = np.zeros((len(self.outcomes), rows, len(actions)))
        for name, worth in (self.worth or {PLAIN: self.margin}).items():
            if isinstance(worth, Mapping):
                worth = np.array([*worth.values(), 0.0])[ActionLookup(worth).indices(actions)]
            gains[self.outcomes.index(name)] = self.sign * worth
        costs = np.zeros(gains.shape[1:])
        for name, column, amount in charges:
            if name == PER_DECISION:
                costs[:, column] = amount
            else:
                gains[self.outcomes.index(name), :, column] -= amount
        return PayoffTerms(gains, costs)

    def uses(self, actions: Sequence[Action]) -> UseTerms:
        gains, costs = self.terms(actions)
        amounts = np.zeros((len(self.limits), *gains.shape))
        certain = np.zeros((len(self.limits), *costs.shape))
        for at, limit in enumerate(self.limits):
            if limit.kind == BUDGET:
                amounts[at], certain[at] = self.before_costs.terms(actions).gains - gains, costs
            else:
                amounts[at, self.outcomes.index(limit.name)] = 1.0
        return UseTerms(amounts, certain)

    def gross_terms(self, actions: Sequence[Action]) -> PayoffTerms:
        """Those of the outcomes' worth in the user's own terms, before any cost."""
        return Objective(self.before_costs.worth).terms(actions)

    def payoffs(self, outcomes: Floats, actions: Sequence[Action], chosen: Ints) -> Floats:
        """Of (rows, outcomes) amounts, or of a vector if there is one outcome.

        `chosen` indexes `actions`. A payoff is NaN where an outcome that counts was not measured.
        """
        if self.is_plain:
            return outcomes.reshape(len(chosen))
        gains, costs = self.terms(actions)
        rows = np.arange(len(chosen)) if len(costs) > 1 else 0
        own, amounts = gains[:, rows, chosen], outcomes.reshape(len(chosen), len(gains)).T
        return np.where(own == 0, 0, own * amounts).sum(axis=0) - costs[rows, chosen]  # type: ignore[no-any-return]

    def with_costs(self, costs: Costs) -> "Objective":
        """These in place of its own. Each cost that is not named stays as it is."""
        return replace(self, costs=_merged(self.costs, _read_costs(costs)))

    def completed_by(self, stated: "Objective") -> "Objective":
        """With what a log or a command states, unless that contradicts it. Costs may change."""
        plain, aim = Objective(), ("minimize", "worth", "margin")
        if all(getattr(self, part) == getattr(plain, part) for part in aim):
            costs = _merged(self.costs, stated.costs)
            return replace(stated, costs=costs, budget={**stated.budget, **self.budget})
        for part in aim:
            agreeing = [getattr(each, part) for each in (self, self.before_costs, plain)]
            if (given := getattr(stated, part)) not in agreeing:
                raise InputError(
                    f"{part}={given!r} contradicts the model's own objective, which has "
                    f"{part}={getattr(self, part)!r}. Leave it out, or change the model's."
                )
        return self.with_costs(stated.costs)

    def for_call(self, costs: Costs, rows: int) -> "Objective":
        """As `with_costs`, but an amount may be a list with one for each row."""

        def amounts(what: str, given: Any) -> Any:
            if np.isscalar(given) or not hasattr(given, "__len__"):
                return _amount(what, given)
            try:
                return read_rewards(given, rows)
            except InputError:
                raise InputError(
                    f"{what} must be a number, or {rows:,} finite numbers: one for each row."
                ) from None

        call = object.__new__(Objective)
        for name in (*_NOT_BY_ACTION, "worth", "outcomes", "before_costs"):
            vars(call)[name] = getattr(self, name)
        vars(call)["costs"] = _merged(self.costs, _read_costs(costs, amounts))
        if unknown := [name for name in call._charged() if name not in self.outcomes]:
            raise InputError(
                f"A cost is given for the outcome {listed(unknown)}, but the outcomes are "
                f"{listed(self.worth) or 'one plain reward'}."
            )
        return call

    def mismatches(self, actions: Sequence[Action]) -> list[str]:
        """A sentence for each way in which it does not fit these actions."""
        known, problems = ActionLookup(actions), []
        by_action = {name: each for name, each in self.worth.items() if isinstance(each, Mapping)}
        named = {f"A worth of {shown(name)}": each for name, each in by_action.items()}
        for what, amounts in {"A cost": self.costs, **named}.items():
            if absent := [action for action in amounts if action not in known]:
                problems.append(
                    f"{what} is given for {listed(absent)}, but the actions are {listed(actions)}."
                )
        for name, amounts in by_action.items():
            given = ActionLookup(amounts)
            if lacking := [action for action in actions if action not in given]:
                problems.append(f"No worth of {shown(name)} is given for {listed(lacking)}.")
        return problems

    def warn_of_mismatches(self, actions: Sequence[Action], stacklevel: int) -> None:
        """Offers can change, so outside a log these are not errors."""
        for problem in self.mismatches(actions):
            warnings.warn(problem, stacklevel=stacklevel)

    def state(self) -> State:
        """JSON values. Pairs stand for what is keyed by action, since an id need not be text."""
        worth = {n: list(w.items()) if isinstance(w, Mapping) else w for n, w in self.worth.items()}
        others = {name: getattr(self, name) for name in _NOT_BY_ACTION}
        return {"worth": worth, "costs": list(self.costs.items()), **others}

    @staticmethod
    def from_state(state: State) -> "Objective":
        worth = {n: dict(w) if isinstance(w, list) else w for n, w in state["worth"].items()}
        return Objective(
            worth, dict(state["costs"]), **{name: state[name] for name in _NOT_BY_ACTION}
        )

    def _charged(self) -> list[str]:
        """The outcomes that cost something."""
        names = {name for cost in self.costs.values() for name in _parts(cost)}
        return sorted(names - {PER_DECISION})


def _parts(cost: Any) -> Mapping[str, Any]:
    return cost if isinstance(cost, Mapping) else {PER_DECISION: cost}


def _merged(old: Costs, new: Costs) -> Costs:
    merged, ids, place = dict(old), list(old), ActionLookup(old)
    for action, cost in new.items():
        action = ids[place[action]] if action in place else action
        parts = {**_parts(old.get(action, {})), **_parts(cost)}
        merged[action] = parts[PER_DECISION] if parts.keys() == {PER_DECISION} else parts
    return merged


def _amount(what: str, given: object) -> float:
    return number(what, given, -MAX_MAGNITUDE, MAX_MAGNITUDE)


def _outcome(name: object) -> str:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"An outcome's name is some text, not {shown(name)}.")
    return str(name)


def _items(name: str, given: object, example: str) -> Iterable[tuple[Any, Any]]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"{name} must be a dict such as {{{example}}}, not {shown(given)}.")
    return (given or {}).items()


def _amounts(what: str, given: object, key: Callable[[Any], Any], read: _Reader = _amount) -> Any:
    """One amount, or a dict of them."""
    if isinstance(given, Mapping):
        return {key(name): read(what, each) for name, each in given.items()}
    return read(what, given)


def _read_costs(costs: object, read: _Reader = _amount) -> Costs:
    return {
        read_action(action): _amounts(f"The cost of {shown(action)}", cost, _outcome, read)
        for action, cost in _items("costs", costs, '"coupon": 0.1')
    }


def _refuse_misspelt(name: str, valued: list[str], role: str) -> None:
    """An outcome with no worth is never reported if it is misspelt, and would pass as 0."""
    if not valued:
        raise InputError(
            f"{role} {shown(name)}, but no outcome has a name. Give each outcome's worth, such as "
            "{'sale': 40}."
        )
    names = {each.casefold(): each for each in (*valued, PER_DECISION)}
    if name not in valued and (near := get_close_matches(name.casefold(), names, 1, 0.74)):
        raise InputError(
            f"{role} {shown(name)}. Did you mean {shown(names[near[0]])}? "
            "If it is an outcome of its own, give it a worth of 0."
        )
