"""Learners and fixed policies as the service stores and asks them."""

import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from regretless.core import model_file
from regretless.core.actions import Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.errors import InputError, shown
from regretless.core.learner import Learner
from regretless.core.policy import Policy
from regretless.core.ranking import Ranker
from regretless.learners.bandit import Bandit
from regretless.learners.policy_bandit import PolicyBandit
from regretless.loading import load
from regretless.service.settings import Settings, settings_for

MAX_MODEL_BYTES = 256_000_000


class Model:
    """Answers for any offer, whichever ids and features the policy was made with."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.takes_new_actions = isinstance(policy, Learner) and policy.takes_new_actions
        self.ranks = not isinstance(policy, Learner) or policy.learns_rankings

    @staticmethod
    def unpack(content: bytes) -> "Model":
        return Model(load(zlib.decompress(content)))

    def pack(self) -> bytes:
        return zlib.compress(self.policy.to_bytes(), 1)

    def require_tunable(self, settings: Settings) -> None:
        """A fixed policy ignores these settings, though its lift is still in their terms."""
        policy, objective = self.policy, settings.objective
        if not isinstance(policy, Learner) or policy.weighs_costs:
            return
        taught, wanted = settings_for(policy.objective), settings_for(objective)
        changed = [name for name in taught | wanted if taught.get(name) != wanted.get(name)]
        for name in changed + ["min_exploration"] * bool(settings.min_exploration):
            raise InputError(f"Setting {name} needs the default learner, not {policy.name}.")

    def tuned(self, settings: Settings) -> "Model":
        """These settings change how the learner decides, and nothing that it has learned."""
        self.policy.objective = settings.objective
        if settings.min_exploration and isinstance(self.policy, Bandit):
            self.policy.min_exploration = settings.min_exploration
        return self

    def translated(self, offer: Offer) -> Offer:
        """The offer without its features, if the policy cannot use them."""
        usable = offer.features is None or self.policy.uses_action_features
        return offer if usable else Offer(offer.ids)

    def can_choose_from(self, offer: Offer) -> bool:
        return self.takes_new_actions or any(a in offer.position for a in self.policy.actions)

    def ranker(self, contexts: Contexts, offer: Offer, positions: int, costs: Any = None) -> Ranker:
        """As `Policy.ranker`, but a row is all 0 where a fixed policy wants none of the rest."""
        policy = self.policy
        if self.takes_new_actions and positions == 1:
            top = policy.probabilities(contexts, self.translated(offer), costs=costs)
            return lambda _: top.copy()
        if self.takes_new_actions:
            return policy.ranker(contexts, self.translated(offer), costs=costs)
        where = offer.position.indices(policy.actions)
        known, wanted = where[where >= 0], np.zeros((len(contexts), len(offer)))
        wanted[:, known] = policy.probabilities(contexts)[:, where >= 0]

        def after(placed: Ints) -> Floats:
            found = wanted.copy()
            np.put_along_axis(found, placed, 0.0, axis=1)
            for row in np.flatnonzero(~found.any(axis=1) & policy.has_second_choice).tolist():
                if (left := np.setdiff1d(known, placed[row])).size:
                    rest = Offer(tuple(offer.ids[at] for at in left))
                    with suppress(InputError):
                        found[row, left] = policy.probabilities(contexts.one(row), rest)[0]
            found /= np.maximum(found.sum(axis=1, keepdims=True), 1e-300)
            return found

        return after


def format_of(packed: bytes) -> int:
    """The format of a stored version, from its first kilobyte."""
    return model_file.format_version(zlib.decompressobj().decompress(packed, 64))


def is_file(path: str) -> bool:
    """Whether the server's disk has one by this name that is small enough to be a model."""
    try:
        file = Path(path).expanduser()
        return file.is_file() and file.stat().st_size <= MAX_MODEL_BYTES
    except (OSError, RuntimeError, ValueError):
        return False


def file_content(path: str) -> bytes:
    with suppress(OSError):
        if is_file(path):
            return Path(path).expanduser().read_bytes()
    raise InputError(
        f"There is no model or policy file {shown(path)} on the server that can be read and is "
        f"under {MAX_MODEL_BYTES // 10**6} MB."
    )


def servable(content: bytes) -> Model:
    policy = load(content)
    if isinstance(policy, PolicyBandit) or getattr(policy, "full_information", False):
        raise InputError(f"A {type(policy).__name__} cannot learn from a log, so cannot be served.")
    return Model(policy)
