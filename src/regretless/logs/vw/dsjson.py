"""DSJSON: one JSON object an event, as Decision Service and Azure Personalizer wrote them."""

import json
import marshal
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeAlias

import msgspec

from regretless.core.actions import action_text
from regretless.core.errors import InputError, shown
from regretless.core.limits import MAX_ACTIONS, MAX_NESTING
from regretless.features.personalizer import merged_features
from regretless.logs.vw.events import (
    UNLABELLED,
    Event,
    Features,
    Parsed,
    checked_propensity,
    on_line,
    reward_of,
    too_many_actions,
    unsupported,
)

_Reader: TypeAlias = Callable[[bytes], tuple[str, Features]]

_SUM_TOLERANCE = 0.01
_LABEL_TOLERANCE = 0.01  # relative: `p` and the label may be rounded differently
_LABELS = {"_label_cost", "_label_probability", "_label_Action", "_labelIndex"}
_LABEL_KEYS = {key.lower(): key for key in _LABELS}  # Vowpal Wabbit takes them in either case
_REASONS_TO_SKIP = {"_skipLearn", "_deferred", "DeferredAction"}
_LONGEST_REMEMBERED = 5000  # bytes of an action
_APPRENTICE = (
    "have an _original_label_cost that is not their _label_cost, as in apprentice mode. There the "
    "first action is always shown, and the label only rewards imitating it. To measure or learn "
    "what actions earn, cut that whole period from the log"
)


def read_dsjson(lines: Iterable[str]) -> Iterator[Parsed]:
    remembered = lru_cache(4096)(_read)  # the same actions come again and again
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        if line.startswith("[") and '"c"' not in line:
            yield "holding only a checkpoint"
            continue
        try:
            yield _event(number, len(line), _decoded(line), remembered)
        except InputError as error:
            raise on_line(number, error) from None


def _decoded(line: str) -> Any:
    try:
        return msgspec.json.decode(line)
    except (ValueError, RecursionError):
        pass  # the slower reader takes NaN, and says where a fault is
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise InputError(f"is not one JSON object ({error.msg}: column {error.colno})") from None
    except (ValueError, RecursionError):
        raise InputError("is nested too deeply, or has a number that is too long") from None


def _event(number: int, size: int, entry: Any, remembered: _Reader) -> Parsed:
    if not isinstance(entry, dict):
        raise InputError("is not a JSON object; DSJSON has one event on each line")
    if not entry.keys() >= _LABELS:
        entry = {_LABEL_KEYS.get(key.lower(), key): value for key, value in entry.items()}
    if "c" not in entry and "RewardValue" in entry:
        return "holding only a late reward"
    shared = entry.get("c")
    _refuse_other_kinds(entry, shared if isinstance(shared, dict) else {})
    if not isinstance(shared, dict):
        raise InputError("has no object 'c', where DSJSON keeps the context and the actions")
    if not _REASONS_TO_SKIP.isdisjoint(entry):
        if _flag(entry, "_skipLearn"):
            return "marked _skipLearn"
        if _flag(entry, "_deferred") or (_flag(entry, "DeferredAction") and not _activated(entry)):
            return "deferred and never activated"
    if entry.get("_label_cost") is None:
        return UNLABELLED

    ranked = _list(entry, "a", int)
    actions = _list(shared, "_multi", dict)
    count = len(actions) or max(ranked, default=0)
    if count < 1:
        raise InputError("has a label but no actions")
    if count > MAX_ACTIONS:
        raise too_many_actions()
    chosen, probabilities = _chosen(entry, ranked, count), _probabilities(entry, ranked, count)
    propensity, complete = _propensity(entry, probabilities[chosen]), _complete(probabilities)
    if complete is not None and not complete[chosen]:
        raise InputError("has its label on an action to which 'a' and 'p' give no probability")
    dropped = _number(entry, "pdrop") if entry.get("pdrop") is not None else 0.0
    if not 0 <= dropped < 1:
        raise InputError(f"has the pdrop {dropped:g}, which must be at least 0 and below 1")
    ids, features = (
        _read_actions(actions, remembered) if actions else (map(str, range(1, count + 1)), None)
    )
    ids = tuple(ids)
    return Event(
        number,
        size,
        _features(shared, "FromUrl"),
        _distinct(ids) if all(ids) else None,
        features,
        chosen,
        reward_of(cost := _number(entry, "_label_cost")),
        propensity,
        complete or (),
        1 - dropped,
        caveat=_APPRENTICE if entry.get("_original_label_cost") not in (None, cost) else "",
    )


def _refuse_other_kinds(entry: dict[str, Any], shared: dict[str, Any]) -> None:
    if "_outcomes" in entry or "_slots" in shared or "_slots" in entry:
        raise unsupported("slate or multi-slot (CCB)")
    if "_label_ca" in entry or "pdf" in entry:
        raise unsupported("continuous-action")
    if "_label" in entry or "_label" in shared or "_label_cost" in shared:
        raise InputError("has its label in another form than '_label_cost' beside 'c'")


def _activated(entry: dict[str, Any]) -> bool:
    """Older logs mark an activation as an outcome that is not deferred."""
    return any(
        each.get("ActionTaken") is True or each.get("DeferredAction") is False
        for each in _list(entry, "o", dict)
    )


def _flag(entry: dict[str, Any], key: str) -> bool:
    if not isinstance(value := entry.get(key), bool | None):
        raise InputError(f"has {shown(value)} for {key!r}, which must be true or false")
    return bool(value)


def _number(entry: dict[str, Any], key: str) -> float:
    value = entry[key]
    if type(value) not in (int, float) or not abs(value) < 1e300:
        raise InputError(f"has {shown(value)} for {key!r}, which must be a finite number")
    return float(value)


def _list(entry: dict[str, Any], key: str, *kinds: type) -> list[Any]:
    if (values := entry.get(key)) is None:
        return []
    if not isinstance(values, list) or not {*map(type, values)} <= {*kinds}:
        what = "objects" if dict in kinds else "numbers" if float in kinds else "whole numbers"
        raise InputError(f"has {shown(values)} for {key!r}, which must be a list of {what}")
    return values


def _chosen(entry: dict[str, Any], ranked: list[int], count: int) -> int:
    """A position in `_multi`. `_labelIndex` counts from 0, and the others from 1."""
    for key, value, first in (
        ("_labelIndex", entry.get("_labelIndex"), 0),
        ("_label_Action", entry.get("_label_Action"), 1),
        ("a", ranked[0] if ranked else None, 1),
    ):
        if value is None:
            continue
        if type(value) is not int or not 0 <= value - first < count:
            raise InputError(f"has {shown(value)} for {key!r}, but {count} actions from {first}")
        return value - first
    raise InputError("does not say which action was taken")


def _probabilities(entry: dict[str, Any], ranked: list[int], count: int) -> list[float | None]:
    """From ranked order to that of `_multi`."""
    given = _list(entry, "p", int, float)
    if ranked and not (
        len(set(ranked)) == len(ranked) and 1 <= min(ranked) <= max(ranked) <= count
    ):
        raise InputError(f"has {shown(ranked)} for 'a', which must rank actions from 1 to {count}")
    probabilities: list[float | None] = [None] * count
    if given and ranked:
        if (
            len(given) != len(ranked)
            or not 0 <= min(given) <= max(given) <= 1.000001
            or math.isnan(sum(given))
        ):
            raise InputError(
                f"has {shown(given)} for 'p', which must be a probability for each of 'a'"
            )
        for action, probability in zip(ranked, given, strict=True):
            probabilities[action - 1] = probability
    return probabilities


def _complete(probabilities: list[float | None]) -> list[float] | None:
    """None if the ranking was cut short, so that some of the probability is not accounted for."""
    filled = [probability or 0.0 for probability in probabilities]
    missing = 1 - sum(filled)
    if missing < -_SUM_TOLERANCE:
        raise InputError(f"has probabilities in 'p' that sum to {sum(filled):g}")
    return filled if missing < (1e-6 if None in probabilities else _SUM_TOLERANCE) else None


def _propensity(entry: dict[str, Any], from_ranking: float | None) -> float:
    if entry.get("_label_probability") is None:
        return checked_propensity(math.nan if from_ranking is None else from_ranking)
    stated = checked_propensity(_number(entry, "_label_probability"))
    if from_ranking is not None and abs(stated - from_ranking) > _LABEL_TOLERANCE * stated:
        raise InputError(
            f"has the _label_probability {stated:g}, but 'a' and 'p' give that action "
            f"{from_ranking:g}"
        )
    return stated


def _read_actions(actions: list[dict[str, Any]], remembered: _Reader) -> Any:
    """Their ids, and their features."""
    read = []
    for action in actions:
        packed = marshal.dumps(action, 2)  # later versions mark shared objects
        read.append(remembered(packed) if len(packed) < _LONGEST_REMEMBERED else _read(packed))
    return zip(*read, strict=True)


def _read(packed: bytes) -> tuple[str, Features]:
    action = marshal.loads(packed)
    return _action_id(action), _action_features(action)


def _action_id(action: dict[str, Any]) -> str:
    header = action.get("i")
    for name in (header.get("id") if isinstance(header, dict) else None, action.get("_tag")):
        if type(name) in (str, int) and name != "":
            return action_text(str(name))
    return ""


def _distinct(ids: tuple[str, ...]) -> tuple[str, ...]:
    """An id that an event lists again is numbered, as `id#2`."""
    if len(set(ids)) == len(ids):
        return ids
    return tuple(merged_features({name: None} for name in ids))


def _action_features(action: dict[str, Any]) -> Features:
    header = action.get("i")
    if isinstance(header, dict) and "id" in header:  # Personalizer's own, which no client sent
        rest = {key: value for key, value in header.items() if key not in ("id", "constant")}
        action = {**action, "i": rest or None}
    return _features(action, "j")


def _features(fields: dict[str, Any], client_key: str) -> Features:
    """The list that a Personalizer client sent is merged just as the service merges it."""
    sent = fields.get(client_key)
    if not isinstance(sent, list):
        return _as_vw_reads(fields, 1)
    rest = _as_vw_reads(fields | {client_key: None}, 1)
    try:
        return merged_features([*sent, rest])
    except RecursionError:
        raise InputError(f"has features nested more than {MAX_NESTING} levels deep") from None


def _as_vw_reads(fields: dict[str, Any], depth: int) -> Features:
    """Names that start with _ are not features, but for `_text`. Objects in a list merge."""
    if depth > MAX_NESTING:
        raise InputError(f"has features nested more than {MAX_NESTING} levels deep")
    kept: Features = {}
    for key, value in fields.items():
        if key == "_text" and isinstance(value, str):
            kept[key] = dict(Counter(value.split()))
        elif key.startswith("_") or value is None:
            continue
        elif isinstance(value, dict):
            kept[key] = _as_vw_reads(value, depth + 1)
        elif isinstance(value, list) and value and all(isinstance(v, dict) for v in value):
            kept[key] = merged_features(_as_vw_reads(each, depth + 1) for each in value)
        else:
            kept[key] = value
    return kept
