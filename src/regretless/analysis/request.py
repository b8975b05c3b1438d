"""What `analyze` was asked, checked against the log."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from regretless.core.actions import Action, ActionLookup
from regretless.core.arrays import Floats
from regretless.core.errors import InputError, listed, shown
from regretless.core.options import number
from regretless.logs import influence
from regretless.logs.log import Log

MAX_ACTIONS, MAX_COLUMNS, MAX_GUARDRAILS = 500, 2_000, 20


class AnalysisRequest(NamedTuple):
    log: Log  # with the columns of `by` and `guardrails`
    alpha: float
    guaranteed: bool
    control: int | None
    caps: Floats  # the largest share of each action
    by: str | None
    guardrails: list[str]

    @property
    def untreated(self) -> int | None:
        """The control, or else the one action that has neither a cost nor a cap."""
        free = np.flatnonzero((self.log.costs == 0) & (self.caps == 1))
        return self.control if self.control is not None or len(free) != 1 else int(free[0])


def checked(
    log: Log, alpha: float, guaranteed: bool, control: Any, max_share: Any, by: Any, guardrails: Any
) -> AnalysisRequest:
    _refuse_unfit(log)
    alpha, caps = number("alpha", alpha, 0, 1, strict=True), np.ones(len(log.actions))
    if not isinstance(max_share, Mapping | None):
        raise InputError(f'max_share is a dict such as {{"mail": 0.3}}, not {shown(max_share)}.')
    for action, share in (max_share or {}).items():
        caps[_code(log, action, "capped action")] = number(
            f"The share of {shown(action)}", share, 0, 1
        )
    if caps[log.counts > 0].max() < 1:
        raise InputError("Leave one action with no --max-share, for the rows that get no other.")
    many = isinstance(guardrails, Iterable) and not isinstance(guardrails, str)
    names = list(guardrails) if many else [] if guardrails is None else [guardrails]
    for name in [*names, *([] if by is None else [by])]:
        if not isinstance(name, str):
            raise InputError(f"Expected the name of a column, not {shown(name)}.")
    if len(names) > MAX_GUARDRAILS:
        raise InputError(f"analyze takes at most {MAX_GUARDRAILS} guardrails.")
    if by is not None:
        if by in (log.reward_name, *log.objective.outcomes, *names):
            raise InputError(
                f"{shown(by)} is an outcome. --by needs what was known before the action."
            )
        influence.refuse_influenced(log, by)
    if names or by is not None:
        log = log.with_columns([] if by is None else [by], numbers=names)
    control = None if control is None else _code(log, control, "control")
    return AnalysisRequest(
        log, alpha, bool(guaranteed), control, caps, by, list(dict.fromkeys(names))
    )


def _code(log: Log, action: Action, role: str) -> int:
    code: int | None = ActionLookup(log.actions).get(action) if np.isscalar(action) else None
    if code is None or not log.counts[code]:
        raise InputError(
            f"No row has the {role}, {shown(action)}. The log's actions are {listed(log.actions)}."
        )
    return code


def _refuse_unfit(log: Log) -> None:
    if not isinstance(log, Log):
        raise InputError(f"analyze takes what read_log returned, not {shown(log)}.")
    if len(log.summary.chosen) < 2:
        raise InputError(
            f"Every row has the action {listed(log.summary.chosen)}: nothing to compare."
        )
    if len(log.actions) > MAX_ACTIONS:
        raise InputError(
            f"analyze compares at most {MAX_ACTIONS} actions, and the log has "
            f"{len(log.actions):,}. Group them, or use evaluate."
        )
    if log.recorded_propensities and log.summary.smallest >= 1:
        raise InputError(
            "This log cannot tell: every propensity is 1, so the logger never tried another "
            "action in the same context."
        )
    if len(log.context or ()) > MAX_COLUMNS:
        raise InputError(f"analyze takes at most {MAX_COLUMNS:,} context columns.")
    if log.ranked:
        raise InputError(
            "This log holds rankings, and analyze finds a policy for one action at a time. Use "
            "evaluate, or keep only the rows of the first position."
        )
