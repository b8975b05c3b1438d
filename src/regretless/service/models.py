"""Learners and fixed policies as the service stores them."""

import zlib
from contextlib import suppress
from pathlib import Path

from regretless.core import model_file
from regretless.core.errors import InputError, shown
from regretless.core.learner import Learner
from regretless.core.policy import Policy
from regretless.learners.bandit import Bandit
from regretless.learners.policy_bandit import PolicyBandit
from regretless.loading import load
from regretless.service.settings import Settings, settings_for

MAX_MODEL_BYTES = 256_000_000


def unpack(content: bytes) -> Policy:
    policy: Policy = load(zlib.decompress(content))
    policy.notes.experiment = None  # the bandit has its own
    return policy


def pack(policy: Policy) -> bytes:
    return zlib.compress(policy.to_bytes(), 1)


def tuned(policy: Policy, settings: Settings) -> Policy:
    """These settings change how the learner decides, and nothing that it has learned."""
    policy.objective = settings.objective
    if settings.min_exploration and isinstance(policy, Bandit):
        policy.min_exploration = settings.min_exploration
    return policy


def require_tunable(policy: Policy, settings: Settings) -> None:
    """A fixed policy ignores a changed worth or cost, though its lift is in their terms."""
    saved, wanted = settings_for(policy.objective), settings_for(settings.objective)
    wanted["min_exploration"] = settings.min_exploration
    binding = saved | wanted if isinstance(policy, Learner) else ("budget", "guardrails")
    for name in () if policy.weighs_costs else binding:
        if saved.get(name) != wanted.get(name):
            raise InputError(f"Setting {name} needs the default learner, not {policy.name}.")


def wait_of(policy: Policy | None) -> float:
    """That within which it predicts outcomes, or 0 if it has been given none."""
    return getattr(policy, "wait_seconds", None) or 0.0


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


def servable(content: bytes) -> Policy:
    policy: Policy = load(content)
    if isinstance(policy, PolicyBandit) or getattr(policy, "full_information", False):
        raise InputError(f"A {type(policy).__name__} cannot learn from a log, so cannot be served.")
    return policy
