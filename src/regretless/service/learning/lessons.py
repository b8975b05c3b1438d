"""Stored decisions and their outcomes, in the form that a learner is taught."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from msgspec import json

from regretless.core.actions import Offer
from regretless.core.decision import Decisions, Draw
from regretless.core.frames import read_records
from regretless.core.learner import Learner
from regretless.core.rewards import PLAIN
from regretless.experiment.design import unit_hashes
from regretless.service.models import wait_of
from regretless.service.store.closed import ClosedDecision
from regretless.service.store.outcomes import Earning, earnings, silence_of
from regretless.service.store.records import unpacked


class Lesson(NamedTuple):
    decision: ClosedDecision
    amounts: list[list[float]]  # for each position and outcome; NaN where it was not measured
    start: float  # the ages between which they came
    end: float


def lesson_of(
    decision: ClosedDecision, outcomes: tuple[str, ...], start: float, end: float
) -> Lesson | None:
    """None unless it is a draw that was shown, and tells of the learner's present `outcomes`."""
    if start >= end or not decision.active or decision.repeats is not None or decision.left_out:
        return None
    if events := decision.events:
        ages = (max((e.moved_to or e.time or 0.0) - decision.time, 0.0) for e in events)
        events = [event for event, age in zip(events, ages, strict=True) if start <= age < end]
    if events or decision.ranking:
        amounts = _measured(earnings(decision, events, decision.default_reward), outcomes)
    else:
        amounts = _of_silence(decision.prices, decision.default_reward, outcomes)
    return Lesson(decision, amounts, start, end) if amounts else None


@lru_cache(maxsize=1024)
def _of_silence(
    prices: str | None, default: float | None, outcomes: tuple[str, ...]
) -> list[list[float]]:
    return _measured(silence_of(prices, 0.0, 1, default), outcomes)


def _measured(earned: Sequence[Earning], outcomes: Sequence[str]) -> list[list[float]]:
    """Empty if nothing was."""
    amounts = [_amounts(each, outcomes) for each in earned]
    return amounts if any(amount == amount for row in amounts for amount in row) else []


def _amounts(earned: Earning, outcomes: Sequence[str]) -> list[float]:
    named = earned.price.worth
    if len(outcomes) == len(named) == 1 and (PLAIN in named or PLAIN in outcomes):
        outcomes = list(named)  # the same reward, which has gained or lost a name
    return [earned.amounts.get(name, np.nan) for name in outcomes]


def teach(learner: Learner, offer: Offer, lessons: Sequence[Lesson]) -> None:
    """A row for each decision, or for each position of a ranking that has an outcome."""
    rows, by_position, starts, ends = zip(*lessons, strict=True)
    contexts = read_records(json.decode(f"[{','.join([row.context for row in rows])}]"))
    # One flat list is the quickest to decode. Every row of it is as long as the offer.
    listed = b",".join([unpacked(row.probabilities) for row in rows]).translate(None, b"[]")
    probabilities = np.array(json.decode(b"[%b]" % listed), np.float64).reshape(-1, len(offer))
    amounts = np.array(list(chain.from_iterable(by_position)), np.float64)
    marks: dict[str, Any] = {"times": np.array([row.time for row in rows])}
    if wait := wait_of(learner):  # a decision's own may be longer or shorter
        waits = [wait if row.default_reward is None else row.due - row.time for row in rows]
        last = np.minimum(ends, np.minimum(waits, wait))
        if any(starts) or last.min() < wait - 0.001:  # and not just by rounding
            marks["during"] = np.column_stack([np.where(starts < last, starts, last / 2), last])
    if any(row.unit for row in rows):
        hashes = unit_hashes([row.unit or "" for row in rows])
        marks["units"] = np.where([bool(row.unit) for row in rows], hashes, 0)
    if len(amounts) == len(rows):
        chosen = offer.position.indices(json.decode(f"[{','.join([row.action for row in rows])}]"))
    else:
        placed = ",".join([row.ranking[1:-1] if row.ranking else f"[{row.action}]" for row in rows])
        chosen = offer.position.indices([each[0] for each in json.decode(f"[{placed}]")])
        lengths, seen = np.array(list(map(len, by_position))), ~np.isnan(amounts).all(axis=1)
        which = np.repeat(np.arange(len(rows)), lengths)
        positions = (np.arange(len(which)) - (np.cumsum(lengths) - lengths)[which])[seen]
        marks = {name: mark[which[seen]] for name, mark in marks.items()}
        marks["shown_at"] = positions if positions.any() else None
        contexts, probabilities = contexts.take(which[seen]), probabilities[seen]
        chosen, amounts = chosen[seen], amounts[seen]
    columns = dict(zip(learner.objective.outcomes, amounts.T, strict=True))
    decisions = Decisions(Draw(contexts, offer, probabilities, chosen, **marks))
    learner.learn_many(decisions, columns.get(PLAIN, columns))
