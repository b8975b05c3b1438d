"""The settings that follow from a request and from the model file that a bandit was given."""

import math
from collections.abc import Sized
from typing import Any, TypeGuard

import msgspec
from msgspec.structs import asdict, replace

from regretless.core.actions import action_text
from regretless.core.errors import InputError
from regretless.core.policy import Policy
from regretless.experiment.design import Experiment
from regretless.policies import Always, Uniform
from regretless.service.errors import ConflictError
from regretless.service.settings import Settings, settings_for

UPLOADED = "(uploaded)"  # the `baseline` setting, when the policy came with no path
NO_BASELINE = ""  # unlike null, this does not stand for the model file's

_NOTED_ENTRIES = 10

Brought = dict[str, Any]  # the settings that a model file declares


def brought_by(policy: Policy) -> Brought:
    """A policy that was fitted always has a direction."""
    brought: Brought = {} if isinstance(policy, Always | Uniform) else {"minimize": False}
    if experiment := Experiment.of(policy):
        control = experiment.control and UPLOADED
        brought["baseline"] = control if experiment.baseline is None else experiment.baseline
        brought |= {"holdout": experiment.holdout, "max_share": dict(experiment.caps) or None}
    declared = {name: value for name, value in brought.items() if value is not None}
    return declared | settings_for(policy.objective)


def revised(
    before: Settings, given: dict[str, Any], brought: Brought, imported: Brought | None
) -> tuple[Settings, Brought]:
    """A setting that is null is the model file's. None may contradict a file as it is `imported`,
    and the direction never may."""
    if imported is not None:  # what the last file brought goes with it
        given = {n: None for n, value in brought.items() if getattr(before, n) == value} | given
        brought = imported
    settings = replace(before, **given)
    for name, value in brought.items():
        if (imported is not None or name == "minimize") and _differs(settings, name, value):
            later = "" if name == "minimize" else " You can change it once the model is served."
            raise ConflictError(
                f"The model file has {name} = {_brief(value)}, but the bandit's is "
                f"{_brief(getattr(settings, name))}. Set {name} to null to take the file's.{later}"
            )
    if _differs(settings, "baseline", brought.get("baseline")):  # the file's is then not kept
        brought = {name: value for name, value in brought.items() if name != "baseline"}
    taken = {name: value for name, value in brought.items() if getattr(settings, name) is None}
    if settings.worth and settings.margin in (None, brought.get("margin")):
        taken["margin"] = None  # the worth takes its place
    if settings.baseline == NO_BASELINE:
        taken["baseline"] = None
    settings = replace(settings, **taken)
    if before.baseline is not None and settings.baseline is None and "holdout" not in given:
        settings = replace(settings, holdout=None)  # or the baseline's share would play at random
    return _validated(settings), brought


def differences(before: Settings, after: Settings) -> dict[str, Any]:
    """Old and new values: of an object, the entries that differ; of many, how many there are."""
    old, new, changed = asdict(before), asdict(after), {}
    for name in (name for name in new if old[name] != new[name]):
        pair = [old[name], new[name]]
        if name != "actions" and all(isinstance(each, dict) for each in pair):
            pair = [{k: v for k, v in a.items() if b.get(k) != v} for a, b in (pair, pair[::-1])]
        changed[name] = [len(each) if _is_long(name, each) else each for each in pair]
    return changed


def _differs(settings: Settings, name: str, value: Any) -> bool:
    if (given := getattr(settings, name)) is None or value is None:
        return given is not None
    return action_text(given) != action_text(value) if name == "baseline" else bool(given != value)


def _brief(value: object) -> str:
    return msgspec.json.encode(value).decode()[:200]


def _is_long(name: str, value: object) -> TypeGuard[Sized]:
    return isinstance(value, list | dict) and (name == "actions" or len(value) > _NOTED_ENTRIES)


def _validated(settings: Settings) -> Settings:
    if settings.reward_range and settings.reward_range[0] >= settings.reward_range[1]:
        raise InputError("reward_range is [low, high], the lower first.")
    if len(settings.objective.outcomes) > 1 and settings.default_reward:
        raise InputError("With several outcomes, default_reward is 0 or null.")
    if (settings.retention_days or math.inf) * 86_400 < (settings.sticky_seconds or 0):
        raise InputError(
            "retention_days is shorter than sticky_seconds, so units would lose their actions."
        )
    try:
        return msgspec.json.decode(msgspec.json.encode(settings), type=Settings)
    except msgspec.ValidationError as error:  # such as a model's ids that are booleans
        raise InputError(f"These settings cannot be served: {error}") from None
