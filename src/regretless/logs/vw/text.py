"""Vowpal Wabbit's text: one line an event (`--cb`), or one line an action (`--cb_adf`)."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import TypeAlias

from regretless.core.errors import InputError
from regretless.core.limits import MAX_ACTIONS
from regretless.logs.vw.events import (
    UNLABELLED,
    Event,
    Features,
    Parsed,
    on_line,
    too_many_actions,
)
from regretless.logs.vw.text_lines import Label, read_features, read_label

Numbered: TypeAlias = tuple[int, str]

_LABELS_PREVIEWED, _CHARACTERS_PREVIEWED = 1000, 50_000_000
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 4096, 2000
_CB_OR_ADF = "--cb_adf has blank lines just between events, and --cb counts actions from 1"


def read_text(lines: Iterable[str]) -> Iterator[Parsed]:
    numbered = enumerate(lines, 1)
    preview, multi_line = _preview(numbered)
    events = _multi_line if multi_line else _single_line
    return events(chain(preview, numbered))


def _preview(lines: Iterator[Numbered]) -> tuple[list[Numbered], bool]:
    """The first lines, and whether they are in groups with one label each."""
    seen, size = [], 0
    groups = crowds = labels = in_group = lines_in_group = 0
    for number, line in lines:
        seen.append((number, line))
        size += len(line) + 100
        if line.isspace():
            groups += in_group <= 1 < lines_in_group
            in_group = lines_in_group = 0
        else:
            label = _label(number, line)
            if label.shared or (label.outcome and label.actions == ("0",)):  # --cb counts from 1
                return seen, True
            if len(label.actions) > 1:
                return seen, False
            labelled = label.outcome is not None
            labels, in_group = labels + labelled, in_group + labelled
            crowds += labelled and in_group == 2
            lines_in_group += 1
        if labels == _LABELS_PREVIEWED or size > _CHARACTERS_PREVIEWED:
            break
    return seen, groups >= max(crowds, 1)


def _label(number: int, line: str) -> Label:
    try:
        return read_label(line)
    except InputError as error:
        raise on_line(number, error) from None


def _single_line(lines: Iterable[Numbered]) -> Iterator[Parsed]:
    for number, line in lines:
        if line.isspace():
            continue
        try:
            label = read_label(line)
            if label.shared or (actions := label.actions) == ("0",):
                raise InputError("is in the form of --cb_adf, but the file began as --cb")
            if whole := len(actions) > 1:
                if len(set(actions)) < len(actions):
                    raise InputError(
                        "lists an action twice. In a file for --eval, remove each line's first word"
                    )
                if len(actions) > MAX_ACTIONS:
                    raise too_many_actions()
            context = read_features(line)
        except InputError as error:
            raise on_line(number, error) from None
        if label.outcome is None:
            yield UNLABELLED
        else:
            yield Event(number, len(line), context, actions, None, *label.outcome, (), 1.0, whole)


def _multi_line(lines: Iterable[Numbered]) -> Iterator[Parsed]:
    # The same few actions come again and again, and most of their lines have no label.
    remembered = lru_cache(_MOST_REMEMBERED)(read_features)
    unlabelled: dict[str, tuple[str, Features]] = {}
    tags, features = list[str](), list[Features]()
    first, size, context, outcome = 0, 0, None, None
    for number, line in chain(lines, [(0, "\n")]):
        if first and (action := unlabelled.get(line)):
            tags.append(action[0])
            features.append(action[1])
            continue
        if line.isspace():
            if first:
                yield _event(first, size + 20 * len(tags), context, tags, features, outcome)
                tags, features, first, size, context, outcome = [], [], 0, 0, None, None
            continue
        first, size = first or number, size + len(line)
        try:
            if line.startswith("shared |") or (label := read_label(line)).shared:
                if number != first:
                    raise InputError("is 'shared' within an event; is a blank line missing?")
                context = read_features(line)
                continue
            if len(label.actions) > 1:
                raise InputError("lists several actions, but in --cb_adf a line is one action")
            if label.outcome is not None:
                if outcome is not None:
                    raise InputError(f"is an event's second label; {_CB_OR_ADF}")
                outcome = len(tags), label.outcome[1], label.outcome[2]  # the line, not its number
            short = len(line) < _LONGEST_REMEMBERED
            features.append((remembered if short else read_features)(line[line.index("|") :]))
            tags.append(label.tag)
            if len(tags) > MAX_ACTIONS:
                raise too_many_actions()
        except InputError as error:
            raise on_line(number, error) from None
        if short and label.outcome is None:
            if len(unlabelled) == _MOST_REMEMBERED:
                unlabelled.clear()
            unlabelled[line] = label.tag, features[-1]


def _event(
    line: int, size: int, context: Features | None, tags: list[str], features: list[Features],
    outcome: tuple[int, float, float] | None,
) -> Parsed:  # fmt: skip
    if not (count := len(tags)):
        raise InputError(f"line {line} starts an event that has no actions")
    if count > MAX_ACTIONS:
        raise on_line(line + MAX_ACTIONS + (context is not None), too_many_actions())
    if outcome is None:
        return UNLABELLED
    if context is None and count == 1 and outcome[2] < 0.99:
        raise InputError(f"line {line} is a lone action that was not certain; {_CB_OR_ADF}")
    named = "" not in tags and len(set(tags)) == count
    return Event(line, size, context or {}, tuple(tags) if named else None, features, *outcome)
