"""What `analyze` was asked, checked against the log."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from regretless.core.actions import Action, ActionLookup
from regretless.core.arrays import Floats
from regretless.core.errors import InputError, listed, shown
from regretless.core.objective import Objective
from regretless.core.options import number
from regretless.logs import influence
from regretless.logs.detection.names import is_named_as_period
from regretless.logs.log import Log

MAX_ACTIONS, MAX_COLUMNS, MAX_GUARDRAILS = 500, 2_000, 20
_ROWS_TO_TELL = 5_000


class AnalysisRequest(NamedTuple):
    log: Log  # with the columns of `by` and `guardrails`
    objective: Objective  # the log's, with the limits
    alpha: float
    guaranteed: bool
    control: int | None
    caps: Floats  # the largest share of each action
    by: str | None
    guardrails: list[str]
    times: set[str]  # columns whose values never come again, so that no rule is made on them
    eligibility: str | None  # the column that decided what was on offer; it is in the context

    @property
    def untreated(self) -> int | None:
        """The control, or else the one action that has neither a cost nor a cap."""
        gains, costs = self.objective.terms(self.log.actions)
        charged = (gains != self.objective.before_costs.terms(self.log.actions).gains).any(axis=0)
        free = np.flatnonzero((costs == 0) & ~charged & (self.caps == 1))
        return self.control if self.control is not None or len(free) != 1 else int(free[0])


def checked(
    log: Log,
    alpha: float,
    guaranteed: bool,
    control: Any,
    max_share: Any,
    budget: Any,
    at_most: Any,
    by: Any,
    guardrails: Any,
) -> AnalysisRequest:
    _refuse_unfit(log)
    alpha, caps = number("alpha", alpha, 0, 1, strict=True), _caps(log, max_share)
    log, objective = _with_limits(log, budget, at_most)
    times = _time_columns(log)
    if (eligibility := _eligibility(log, times)) and eligibility not in (log.context or ()):
        log = log.reopen(context=(*(log.context or ()), eligibility))
    many = isinstance(guardrails, Iterable) and not isinstance(guardrails, str)
    names = list(guardrails) if many else [] if guardrails is None else [guardrails]
    for name in [*names, *([] if by is None else [by])]:
        if not isinstance(name, str):
            raise InputError(f"Expected the name of a column, not {shown(name)}.")
    if len(names := list(dict.fromkeys(names))) > MAX_GUARDRAILS:
        raise InputError(f"analyze takes at most {MAX_GUARDRAILS} guardrails.")
    if log.options.over and (names or objective.worth):
        raise InputError("--over compares one ratio. Analyze other outcomes without it.")
    if by is not None:
        if by in (log.reward_name, *objective.outcomes, *names):
            raise InputError(
                f"{shown(by)} is an outcome. --by needs what was known before the action."
            )
        influence.refuse_influenced(log, by)
    if (columns := [name for name in names if name not in objective.outcomes]) or by is not None:
        log = log.with_columns([] if by is None else [by], numbers=columns)
    control = None if control is None else _code(log, control, "control")
    return AnalysisRequest(
        log, objective, alpha, bool(guaranteed), control, caps, by, names, times, eligibility
    )


def _time_columns(log: Log) -> set[str]:
    """The time of each decision, and the strata if they follow one another."""
    time, strata = log.design.time, log.design.strata
    is_time = bool(strata and (log.design.strata_periods or is_named_as_period(strata)))
    if time and strata and not is_time:
        rows = log.sample(_ROWS_TO_TELL, context=False)
        in_time = np.asarray(rows.strata)[np.argsort(np.asarray(rows.times))]
        is_time = int(np.count_nonzero(np.diff(in_time))) < len(np.unique(in_time))
    return {name for name in (time, strata if is_time else None) if name}


def _eligibility(log: Log, times: set[str]) -> str | None:
    column, options = log.design.strata, log.options
    if log.summary.offered is None or options.offered or log.own_contexts:
        return None
    return None if column in (options.propensity, *times) else column


def _caps(log: Log, max_share: Any) -> Floats:
    if not isinstance(max_share, Mapping | None):
        raise InputError(f'max_share is a dict such as {{"mail": 0.3}}, not {shown(max_share)}.')
    caps = np.ones(len(log.actions))
    for action, share in (max_share or {}).items():
        what = f"The share of {shown(action)}"
        caps[_code(log, action, "capped action")] = number(what, share, 0, 1)
    if caps[log.counts > 0].max() < 1:
        raise InputError("Leave one action with no --max-share, for the rows that get no other.")
    return caps


def _with_limits(log: Log, budget: Any, at_most: Any) -> tuple[Log, Objective]:
    """A column that is only limited is read as an outcome of no worth."""
    if not isinstance(at_most, Mapping | None):
        raise InputError(f'at_most is a dict such as {{"leave": 0.003}}, not {shown(at_most)}.')
    if unread := [name for name in at_most or () if name not in log.objective.outcomes]:
        worth = log.objective.worth or {log.reward_name: log.objective.margin}
        worth = {**dict.fromkeys(unread, 0), **worth}
        ends = log.stated_range and sorted(log.objective.sign * end for end in log.stated_range)
        log = log.reopen(reward=None, margin=1.0, worth=worth, reward_range=ends)
    objective = replace(log.objective, budget=budget, guardrails=at_most or {})
    if periods := [limit.name for limit in objective.limits if limit.seconds]:
        raise InputError(
            f"A fixed policy cannot pace a budget {periods[0]}. Divide it by the decisions in that "
            "time and give per_decision, or give it to a learner with decide or learn."
        )
    if objective.budget and not objective.costs:
        raise InputError("A budget limits the costs, and no action has one. Give --cost too.")
    return log, objective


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
