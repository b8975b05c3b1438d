"""Stored decisions and their outcomes, in the form that a learner is taught."""

from collections.abc import Sequence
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
from regretless.service.store.closed import ClosedDecision
from regretless.service.store.outcomes import Earning, earnings
from regretless.service.store.records import unpacked


class Lesson(NamedTuple):
    decision: ClosedDecision
    amounts: list[list[float]]  # for each position and outcome; NaN where it was not measured


def lessons_of(decisions: Sequence[ClosedDecision], outcomes: Sequence[str]) -> list[Lesson]:
    """Those that tell of the learner's `outcomes`, which may have changed since they were made."""
    lessons = []
    for decision in decisions:
        earned = earnings(decision, decision.events, decision.default_reward)
        amounts = [_amounts(each, outcomes) for each in earned]
        if any(amount == amount for position in amounts for amount in position):
            lessons.append(Lesson(decision, amounts))
    return lessons


def _amounts(earned: Earning, outcomes: Sequence[str]) -> list[float]:
    named = earned.price.worth
    if len(outcomes) == len(named) == 1 and (PLAIN in named or PLAIN in outcomes):
        outcomes = list(named)  # the same reward, which has gained or lost a name
    return [earned.amounts.get(name, np.nan) for name in outcomes]


def teach(learner: Learner, offer: Offer, lessons: Sequence[Lesson]) -> None:
    """A row for each decision, or for each position of a ranking that has an outcome."""
    rows, by_position = zip(*lessons, strict=True)
    contexts = read_records(json.decode(f"[{','.join([row.context for row in rows])}]"))
    # One flat list is the quickest to decode. Every row of it is as long as the offer.
    listed = b",".join([unpacked(row.probabilities) for row in rows]).translate(None, b"[]")
    probabilities = np.array(json.decode(b"[%b]" % listed), np.float64).reshape(-1, len(offer))
    amounts = np.array(list(chain.from_iterable(by_position)), np.float64)
    marks: dict[str, Any] = {"times": np.array([row.time for row in rows])}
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
