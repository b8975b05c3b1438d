"""Keeping a policy from being scored on the rows that made it, where it would look too good."""

from datetime import UTC, datetime
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from regretless.core.errors import InputError
from regretless.core.notes import Fingerprint, Notes
from regretless.core.policy import Policy
from regretless.logs.log import Log
from regretless.logs.overlap import luck, shares_rows
from regretless.logs.rows import Rows

_FEW_ROWS, _TELLING_ROWS = 100, 1000


class FairUse(NamedTuple):
    notes: list[str]
    start: float = 0.0  # the rows whose draw is at least this played no part in the policy
    by_fold: bool = False  # the policy holds, for each fold, a version fitted without it


def fair_use(log: Log, policy: object, proven: bool) -> FairUse:
    if not isinstance(policy, Policy):
        return FairUse([])
    if span := policy.notes.served.get(log.source.bandit or ""):
        _refuse_served(log, *span)
    fitted, opening = policy.notes.fitted, cache(log.opening)

    def matches(seen: Fingerprint, *keys: str) -> bool:
        """Rows may have been added since."""
        return all(seen.get(key) == opening(seen["rows"]).get(key) for key in keys)

    if fitted and matches(fitted, "order", "split"):
        if "held_out_from" in fitted:
            note = "The policy was chosen on part of this log, so only the rest is used here."
            return FairUse([note], fitted["held_out_from"])
        if proven:
            raise InputError(
                "No interval is proven on the rows that a policy was fitted to. Evaluate it on "
                "other rows, or pass --guaranteed to analyze, which then holds some out."
            )
        note = "The policy was chosen on this log, so each row goes to a version fitted without it."
        return FairUse([note], by_fold=True)
    # A small log may have the same count of each outcome as another by chance.
    same = any(
        matches(each, "content") and (each["rows"] >= _TELLING_ROWS or matches(each, "order"))
        for each in [*policy.notes.learned, *([fitted] if fitted else [])]
        if each["rows"] >= min(_FEW_ROWS, len(log))
    )
    if same or (fitted and matches(fitted, "order")) or _overlaps(log, policy.notes):
        hint = (
            " To score it fairly here, keep all the rows, in order, and the same --unit and --seed."
        )
        raise InputError(
            "The policy was fitted to rows of this log, and would look better on it than it is. "
            f"Evaluate it on other rows.{hint if fitted else ''}"
        )
    return FairUse([])


def _refuse_served(log: Log, first: float, last: float) -> None:
    if learned := log.gather(partial(_count_between, first, last)):
        since = datetime.fromtimestamp(int(last) + 1, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        raise InputError(
            f"The policy was fitted to {learned:,} rows of this log as it served, and would look "
            "better on it than it is. Evaluate it on other rows: keep this model, and later "
            f"export with --since {since}. The dashboard has its lift over the baseline so far."
        )


def _count_between(first: float, last: float, rows: Rows) -> int:
    if rows.times is None:
        return len(rows)
    return int(np.sum((first - 1e-3 <= rows.times) & (rows.times <= last + 1e-3)))


def _overlaps(log: Log, notes: Notes) -> bool:
    if notes.sketch is None or not (columns := notes.sketch["columns"]):
        return False
    if not log.own_contexts and not log.has_columns(columns, notes.text):
        if not {*columns} <= {*(log.context or ()), *log.spare}:
            return False
        log = log.reopen(context=tuple(columns), text=tuple(notes.text), check_influence=False)
    return shares_rows(log.gather(partial(luck, columns), context=True), notes.sketch)
