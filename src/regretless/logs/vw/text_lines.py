"""One line of Vowpal Wabbit's text: `label 'tag |namespace:weight feature:value ...`."""

import re

from msgspec import Struct

from regretless.core.actions import action_text
from regretless.core.errors import InputError, shown
from regretless.core.limits import MAX_MAGNITUDE
from regretless.features.personalizer import merged_features
from regretless.logs.vw.events import Features, checked_propensity, reward_of, unsupported

_WORD = re.compile(r"[^ \t\r\n]+")  # other white space is part of a name
_NUMBER = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?|[+-]?(?i:nan|inf)", re.ASCII)
# The commonest kind of label, which needs no further reading.
_USUAL_LABEL = re.compile(
    rf"(0|[1-9]\d*):({_NUMBER.pattern}):({_NUMBER.pattern}) (?:'([\w.-]+) ?)?\|",
    re.ASCII,
)
_OTHER_KINDS = {
    "slates": "slate",
    "ccb": "multi-slot (CCB, slate)",
    "ca": "continuous-action",
}


class Label(Struct, gc=False):
    shared: bool = False
    actions: tuple[str, ...] = ()  # all that it lists
    outcome: tuple[int, float, float] | None = None  # a position in those, reward, propensity
    tag: str = ""


def read_label(line: str) -> Label:
    if usual := _USUAL_LABEL.match(line):
        action, cost, probability, tag = usual.groups()
        outcome = 0, reward_of(float(cost)), checked_propensity(float(probability))
        return Label(False, (action,), outcome, tag or "")
    head, bar, _ = line.partition("|")
    words = _WORD.findall(head)
    if words and words[0] in _OTHER_KINDS:
        raise unsupported(_OTHER_KINDS[words[0]])
    if line.startswith("{"):
        raise InputError("looks like JSON; pass --format dsjson")
    if not bar:
        raise InputError(f"has no | before its features: {shown(line.strip())}")
    tag = ""
    if words and (words[-1][0] == "'" or head[-1] not in " \t"):
        tag = words.pop()
        if not words and (tag == "shared" or _is_outcome(tag)):
            raise InputError(
                f"has no space between {shown(tag)} and |, which makes it a tag and not a label"
            )
        tag = action_text(tag.removeprefix("'"))
    if words[:1] == ["shared"]:
        if len(words) > 1:
            raise InputError(f"has {shown(words[1])} after 'shared', which takes no label")
        return Label(shared=True)
    return Label(False, *_read_costs(words), tag)


def _is_outcome(word: str) -> bool:
    return word.count(":") == 2 and all(map(_NUMBER.fullmatch, word.split(":")))


def _read_costs(words: list[str]) -> tuple[tuple[str, ...], tuple[int, float, float] | None]:
    actions: list[str] = []
    costed = []
    for word in words:
        action, *numbers = word.split(":")
        if not action or len(numbers) > 2 or not all(map(_NUMBER.fullmatch, numbers)):
            raise InputError(f"has the label {shown(word)}; expected action:cost:probability")
        if numbers:
            costed.append((len(actions), *map(float, numbers)))
        actions.append((action.lstrip("0") or "0") if action.isdigit() else action_text(action))
    if not costed:
        return tuple(actions), None
    # Other actions may be listed with costs too. The one with a probability was taken.
    taken = [each for each in costed if len(each) == 3]
    taken = [each for each in taken if each[2] != 0] or taken[:1]
    if not taken:
        raise InputError("has a cost but no probability; expected action:cost:probability")
    if len(taken) > 1:
        raise InputError("gives a probability to more than one action, but only one was taken")
    position, cost, probability = taken[0]
    return tuple(actions), (int(position), reward_of(cost), checked_propensity(probability))


def read_features(line: str) -> Features:
    """Each namespace is a nested dict. `name=text` and `name:text` are text, the rest numbers."""
    spaces: dict[str, Features] = {}
    split = str.split if line.rstrip("\n").isprintable() else _WORD.findall
    for section in line.split("|")[1:]:
        words, name, scale = split(section), "", 1.0
        if words and section[0] not in " \t" and ":" in (name := words.pop(0)):
            name, scale = _weighted(name)
        space, unnamed = spaces.setdefault(name, {}), 0
        for word in words:
            if ":" not in word:
                key, _, text = word.partition("=")
            else:
                key, _, text = word.partition(":")
                if _NUMBER.fullmatch(text):
                    if not key:
                        key, unnamed = f"[{unnamed}]", unnamed + 1
                    if abs(value := scale * float(text)) <= MAX_MAGNITUDE and key not in space:
                        space[key] = value
                    else:
                        _add_number(space, key, value)
                    continue
                if not text:
                    raise InputError(f"has the feature {shown(word)}, with nothing after its colon")
                word = f"{key}={text}"
            if key and text and scale == 1 and key not in space:
                space[key] = text
            elif text and scale == 1 and isinstance(held := space.get(key), str) and text < held:
                space[key] = text  # the same text is kept whatever the order
                _add_number(space, f"{key}={held}", 1.0)
            else:  # a field holds one text, with no weight
                _add_number(space, word, scale)
    plain = spaces.pop("", None)
    return merged_features([spaces, plain]) if plain and spaces else plain or spaces


def _weighted(namespace: str) -> tuple[str, float]:
    name, _, weight = namespace.partition(":")
    if not (name and _NUMBER.fullmatch(weight)):
        raise InputError(f"has the namespace {shown(namespace)}; expected a name, or name:weight")
    return name, float(weight)


def _add_number(space: Features, name: str, value: float) -> None:
    before = space.get(name, 0.0)
    if isinstance(before, str):
        _add_number(space, f"{name}={before}", 1.0)
        before = 0.0
    if abs(before + value) > MAX_MAGNITUDE:
        raise InputError(f"gives the feature {shown(name)} the value {value:g}, which is too large")
    space[name] = before + value  # a repeated feature adds up, and NaN is a missing value
