"""A decision and a reward as they are stored."""

import zlib
from typing import Any

from msgspec import Struct, json

MAX_ID_LENGTH = 256
ID_PATTERN = rf"^[^\x00-\x1f\x7f]{{1,{MAX_ID_LENGTH}}}$"

_WORTH_COMPRESSING = 1_024  # bytes; starting zlib takes as long as a decision in an array


class DecisionRecord(Struct, gc=False):
    """A row of `schema.decisions`, which explains the fields."""

    bandit: int
    id: str
    batch: int
    time: float
    due: float
    size: int
    active: bool
    default_reward: float | None
    unit: str | None
    repeats: str | None
    held_out: bool | None
    holdout: float
    weight: float | None
    epoch: int
    model_version: int
    cost: float
    probability: float
    catalogue: str | None
    action: str
    ranking: str | None
    prices: str | None
    offered: str | None
    costs: str | None
    excluded: str | None
    baseline: str | None
    probabilities: bytes
    context: str
    activated: float | None = None


class RewardRecord(Struct, gc=False):
    """A row of `schema.rewards`."""

    bandit: int
    decision: str
    draw: str | None
    event: str | None
    event_id: str | None
    unit: str | None
    position: int
    value: float
    time: float | None
    lag: float | None
    arrived: float | None
    status: str
    moved_to: float | None = None


def text_of(value: object) -> str:
    return json.encode(value).decode()


def packed(probabilities: list[float] | list[list[float]]) -> bytes:
    """JSON, and compressed if it is long: most actions of a large offer share one probability."""
    text = json.encode(probabilities)
    return zlib.compress(text, 1) if len(text) > _WORTH_COMPRESSING else text


def unpacked(probabilities: bytes) -> bytes:
    """A JSON list in the order of the offer, or for a ranking one such list for each position."""
    return probabilities if probabilities.startswith(b"[") else zlib.decompress(probabilities)


def shown_actions(record: Any) -> list[Any]:
    """A decision's action, or a ranking's in order."""
    if record.ranking is None:
        return [json.decode(record.action)]
    return [action for action, _ in json.decode(record.ranking)]
