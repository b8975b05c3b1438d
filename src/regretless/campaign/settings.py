"""How a command's options change the experiment and the objective that a model remembers."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from regretless.core.actions import Offer, action_text
from regretless.core.errors import InputError, listed, shown
from regretless.core.learner import Learner
from regretless.core.model_file import encode
from regretless.core.objective import Costs, Objective, Worth
from regretless.core.options import number
from regretless.core.policy import Policy
from regretless.experiment.design import Experiment
from regretless.logs.options import split_costs
from regretless.policies import Always

REBUILD = "learn MODEL with all results so far, each in its latest form, and --rebuild"


class Requested(NamedTuple):
    """None leaves a setting as it was, and "" clears it."""

    holdout: float | None = None
    baseline: str | None = None
    unit: str | None = None
    max_share: dict[str, float] | None = None
    offered: str | None = None

    def applied_to(self, experiment: Experiment, offer: Offer) -> Experiment:
        control, holdout = experiment.control, experiment.holdout
        if self.baseline and control is None:
            holdout = holdout or None  # a first baseline is there to be compared with
        if self.baseline is not None:
            control = None
        if self.baseline:
            control = Always(on_offer(offer, self.baseline, "The baseline"))
        if self.holdout is not None:
            holdout = number("--holdout", self.holdout, 0, 1)
        caps = {
            on_offer(offer, a, "The capped action"): s for a, s in (self.max_share or {}).items()
        }
        return replace(
            experiment, control=control, holdout=holdout, caps={**experiment.caps, **caps}
        )


class Stated(NamedTuple):
    """What is not stated stays as it is, as does each worth and cost that is not named."""

    worth: Worth | None = None
    costs: Costs | None = None
    margin: float | None = None
    minimize: bool = False
    budget: Mapping[str, float] | None = None  # an endless one lifts the limit, as for a guardrail
    guardrails: Mapping[str, float] | None = None

    def applied_to(self, old: Objective, offer: Offer) -> Objective:
        new = replace(
            old,
            worth={**old.worth, **(self.worth or {})},
            margin=(1.0 if self.worth else old.margin) if self.margin is None else self.margin,
            minimize=old.minimize or self.minimize,
            budget=_finite({**old.budget, **(self.budget or {})}),
            guardrails=_finite({**old.guardrails, **(self.guardrails or {})}),
        )
        if not self.costs:
            return new
        # An action's own name may hold a colon.
        whole = {name: cost for name, cost in self.costs.items() if name in offer.position}
        split = split_costs({name: cost for name, cost in self.costs.items() if name not in whole})
        for costs in (whole, split or {}):
            named = {on_offer(offer, a, "The costed action"): cost for a, cost in costs.items()}
            new = new.with_costs(named)
        return replace(new, costs={action: cost for action, cost in new.costs.items() if cost})


def restate(policy: Policy, stated: Stated, offer: Offer, with_results: bool) -> None:
    """Change the objective, unless that contradicts the policy.

    A new worth is taken only while deciding. Beside results it is more likely to be a slip, since
    it would seem to apply to those alone.
    """
    old = policy.objective
    if (new := stated.applied_to(old, offer)) == old:
        return
    if not isinstance(policy, Learner):
        raise InputError("A fixed policy keeps the objective that it was made for. Run analyze.")
    if _has_learned(policy):
        # A new outcome that is named in place of an old one may be a slip for it.
        named = (stated.worth or {}).keys()
        if old.worth.keys() - named and (strangers := sorted(named - old.outcomes)):
            raise InputError(
                f"The model's outcomes are {listed(old.outcomes)}. To add {listed(strangers)} as "
                "well, give every --worth."
            )
        if cause := _contradiction(policy, new, with_results):
            raise InputError(f"The model has learned with {cause}.")
    policy.objective = new


def _contradiction(learner: Learner, new: Objective, with_results: bool) -> str | None:
    old, rebuild = learner.objective, f"To change that, run {REBUILD}"
    if new.minimize != old.minimize:
        return f"higher rewards as better. {rebuild}"
    if not old.worth and len(new.outcomes) > 1:
        return f"one plain reward. {rebuild}"
    if (new.worth, new.margin) != (old.worth, old.margin):
        worth = f"the worths {dict(old.worth)}" if old.worth else f"a margin of {old.margin:g}"
        if not learner.weighs_costs:
            return f"{worth}. {rebuild}"
        return f"{worth}. To change that from now on, tell decide" if with_results else None
    if new.costs != old.costs and not (learner.weighs_costs or with_results):
        return "its costs taken off. For new ones, give --cost to learn"
    return None


def _finite(limits: dict[str, float]) -> dict[str, float]:
    return {name: most for name, most in limits.items() if most != math.inf}


def _has_learned(learner: Learner) -> bool:
    """Wherever it was taught: in a campaign, the service or the library."""
    now, at_first = (each._state() | {"pacer": None} for each in (learner, learner.untrained()))
    return encode(now) != encode(at_first)


def on_offer(offer: Offer, action: str, role: str) -> str:
    if action not in offer.position:
        raise InputError(
            f"{role} {shown(action)} is not among the actions, which are {listed(offer.ids)}. "
            "To put others on offer, pass --actions."
        )
    return action_text(offer.own(action))
