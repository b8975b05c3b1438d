"""From what a user names as a learner to a fresh one for each seed."""

import copy
import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from regretless.core.actions import Action
from regretless.core.errors import InputError, shown
from regretless.core.policy import Policy
from regretless.learners.proven import ProvenLearner
from regretless.learners.registry import learner_class
from regretless.policies import PolicyClass

Entrant = str | type[Policy] | Policy


def named(learners: Entrant | Iterable[Entrant] | Mapping[str, Entrant]) -> dict[str, Any]:
    """Classes and instances by name. Repeats are numbered."""
    if isinstance(learners, Mapping):
        return {str(name): _resolved(entrant) for name, entrant in learners.items()}
    several = isinstance(learners, Iterable) and not isinstance(learners, str)
    seen: Counter[str] = Counter()
    entrants = {}
    for entrant in map(_resolved, learners if several else [learners]):  # type: ignore[arg-type]
        seen[name := entrant.name] += 1
        entrants[name if seen[name] == 1 else f"{name} ({seen[name]})"] = entrant
    return entrants


def fresh(
    entrant: Any, actions: list[Action], policies: Callable[[], PolicyClass], rounds: int, seed: int
) -> Policy:
    """An instance is copied, so that the user's own is left as it was."""
    if isinstance(entrant, Policy):
        shared = getattr(entrant, "policies", None)
        policy = copy.deepcopy(entrant, {id(shared): shared})
        policy.reseed(seed)
        if isinstance(policy, ProvenLearner) and policy._decided:
            policy.why_no_bound = policy.why_no_bound or "it had played before this run"
        return policy
    takes = inspect.signature(entrant).parameters
    options: dict[str, Any] = {"horizon": rounds} if "horizon" in takes else {}
    if "policies" in takes:
        options["policies"] = policies()
    built: Policy = entrant(actions, seed=seed, **options)
    return built


def _resolved(entrant: Any) -> Any:
    if isinstance(entrant, str):
        return learner_class(entrant)
    if isinstance(entrant, Policy) or (isinstance(entrant, type) and issubclass(entrant, Policy)):
        return entrant
    raise InputError(f"A learner is a name, a class or an instance, not {shown(entrant)}.")
