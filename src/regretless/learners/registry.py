"""Every learner, by its name on the command line. A line here enrols it everywhere."""

from importlib import import_module
from typing import TYPE_CHECKING

from regretless.core.errors import InputError, listed, shown

if TYPE_CHECKING:
    from regretless.core.learner import Learner

# Paths and not classes, so that listing the names imports no Numba.
LEARNERS = {
    "bandit": "bandit.Bandit",
    "linucb": "linucb.LinUCB",
    "lints": "lints.LinTS",
    "squarecb": "squarecb.SquareCB",
    "epsilon-greedy": "epsilon_greedy.EpsilonGreedy",
    "per-context": "per_context.PerContext",
    "ignore-context": "ignore_context.IgnoreContext",
    "policy-bandit": "policy_bandit.PolicyBandit",
    "follow-the-leader": "follow_the_leader.FollowTheLeader",
    "explore-then-commit": "explore_then_commit.ExploreThenCommit",
    "exp4": "exp4.Exp4",
}


def learner_class(name: str) -> "type[Learner]":
    """The class of that name, in any letter case and with or without hyphens."""
    plain = {known.replace("-", ""): path for known, path in LEARNERS.items()}
    path = plain.get(name.lower().replace("-", "").replace("_", ""))
    if path is None:
        raise InputError(f"There is no learner {shown(name)}. Choose from {listed(LEARNERS, 99)}.")
    module, _, attribute = path.partition(".")
    found: type[Learner] = getattr(import_module(f"regretless.learners.{module}"), attribute)
    return found
