"""Vowpal Wabbit's text: one line an event (`--cb`), or one line an action (`--cb_adf`)."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, groupby
from typing import TypeAlias

from regretless.core.errors import InputError
from regretless.logs.vw.events import (
    UNLABELLED,
    Event,
    Features,
    Parsed,
    check_offer_size,
    on_line,
)
from regretless.logs.vw.text_lines import Label, read_features, read_label

Numbered: TypeAlias = tuple[int, str]

_LABELS_PREVIEWED, _CHARACTERS_PREVIEWED = 1000, 50_000_000
_LONGEST_REMEMBERED = 2000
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
            shared, actions, outcome, _ = read_label(line)
            if shared or actions == ("0",):
                raise InputError("is in the form of --cb_adf, but the file began as --cb")
            if len(set(actions)) < len(actions):
                raise InputError(
                    "lists an action twice. In a file for --eval, remove each line's first word"
                )
            check_offer_size(len(actions))
            context = read_features(line)
        except InputError as error:
            raise on_line(number, error) from None
        if outcome is None:
            yield UNLABELLED
        else:
            yield Event(number, context, actions, None, *outcome, whole_offer=len(actions) > 1)


def _multi_line(lines: Iterable[Numbered]) -> Iterator[Parsed]:
    # The same few action lines come again and again.
    remembered = lru_cache(4096)(read_features)
    for blank, group in groupby(lines, lambda numbered: numbered[1].isspace()):
        if blank:
            continue
        context: Features = {}
        tags: list[str] = []
        features: list[Features] = []
        first, outcome = 0, None
        for number, line in group:
            first = first or number
            try:
                label = read_label(line)
                if label.shared:
                    if number != first:
                        raise InputError("is 'shared' within an event; is a blank line missing?")
                    context = read_features(line)
                    continue
                if len(label.actions) > 1:
                    raise InputError("lists several actions, but in --cb_adf a line is one action")
                if label.outcome is not None:
                    if outcome is not None:
                        raise InputError(f"is an event's second label; {_CB_OR_ADF}")
                    outcome = (len(tags), *label.outcome[1:])  # the line counts, not its number
                read = remembered if len(line) < _LONGEST_REMEMBERED else read_features
                features.append(read(line[line.index("|") :]))
                tags.append(label.tag)
                check_offer_size(len(tags))
            except InputError as error:
                raise on_line(number, error) from None
        if not tags:
            raise InputError(f"line {first} starts an event that has no actions")
        if outcome is None:
            yield UNLABELLED
        elif number == first and outcome[2] < 0.99:
            raise InputError(f"line {first} is a lone action that was not certain; {_CB_OR_ADF}")
        else:
            named = all(tags) and len(set(tags)) == len(tags)
            yield Event(first, context, tuple(tags) if named else None, tuple(features), *outcome)
