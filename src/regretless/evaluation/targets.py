"""Any policy as its probabilities of a log's actions, row by row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from regretless.core.actions import Action, ActionLookup, Offer, action_text
from regretless.core.arrays import Floats
from regretless.core.errors import InputError, listed, shown
from regretless.core.frames import read_contexts
from regretless.core.policy import Policy
from regretless.evaluation.rankings import ranking_probabilities
from regretless.evaluation.remembered import columns_read_by, dated_columns
from regretless.logs import influence
from regretless.logs.feedback import offer_for
from regretless.logs.log import Log
from regretless.logs.rows import Rows
from regretless.logs.usable import owners
from regretless.policies import Always, Uniform


class Choices(NamedTuple):
    probabilities: Floats  # (rows or 1, the log's actions); a row sums to less if it has strangers
    strangers: list[str]  # the first few actions chosen that the log does not have
    above: Floats | float = 1.0  # in a ranking, the weight of the items above: a factor of each row


class Target(NamedTuple):
    choose: Callable[[Rows], Choices]
    log: Log  # with the columns that it reads
    reads_context: bool
    most: Floats  # the largest probability that it can give each action
    trusted_context: bool = True  # someone vouched that the log's context came before the action


def target_of(log: Log, policy: Any, column: str | None, by_fold: bool = False) -> Target:
    """With `by_fold`, each row goes to the version of the policy that was fitted without it."""
    if (policy is None) == (column is None):
        raise InputError("Give one policy to evaluate, or the column that holds its actions.")
    ones = np.ones(len(log.actions))
    if log.ranked and not (isinstance(policy, Policy) and policy.has_second_choice):
        raise InputError(
            "This log cannot tell: it holds rankings, and the policy names only one action. Give a "
            "learner, a policy from analyze or --uniform, or keep only the first position."
        )
    if column is not None:
        return Target(_from_column, _with_advice(log, column), False, ones)
    if not isinstance(policy, Policy) and not callable(policy):
        policy = Always(policy)
    if log.ranked and type(policy) is Uniform:
        return Target(_FromRanker(policy), log, False, ones)
    if type(policy) in (Always, Uniform):
        if log.summary.offered is not None and type(policy) is Uniform:
            return Target(_uniform_over_offers, log, False, ones)
        fixed = _spread(policy.actions, policy.probabilities([None]), log.actions)
        return Target(_Fixed(fixed), log, False, fixed.probabilities[0])
    choose: Callable[[Rows], Choices]
    choose = _FromPolicy(policy) if isinstance(policy, Policy) else _FromFunction(policy)
    if log.ranked:
        choose = _FromRanker(policy)
    elif by_fold:
        choose = _ByFold([_FromPolicy(each) for each in policy.cross_fitted])
    if not getattr(policy, "uses_context", True):
        return Target(choose, log, False, ones)
    needed, text = columns_read_by(policy)
    if log.context is None and needed is None:
        return Target(choose, _with_spare_columns(log, choose), True, ones, trusted_context=False)
    if needed and not log.own_contexts and not log.has_columns(needed, text):
        log = log.reopen(context=(*(log.context or ()), *needed), text=text)
    elif needed and log.own_contexts and {*needed} & {*log.spare} - {*(log.context or ())}:
        log = log.reopen(columns_if_unnamed=needed, text=text)  # they may be joined onto an export
    return Target(choose, log, True, ones)


def _spread(ids: Sequence[Action], probabilities: Floats, names: Sequence[str]) -> Choices:
    position = ActionLookup(names)
    spread, strangers = np.zeros((len(probabilities), len(names))), []
    for index, action in enumerate(ids):
        if action in position:
            spread[:, position[action]] += probabilities[:, index]
        elif probabilities[:, index].any():
            strangers.append(action_text(action))
    return Choices(spread, strangers[:20])


def _one_each(answers: Sequence[Action], names: Sequence[str]) -> Choices:
    position = ActionLookup(names)
    found = {answer: position.get(answer, -1) for answer in dict.fromkeys(answers)}
    codes = np.array([found[answer] for answer in answers])
    strangers = [action_text(answer) for answer, code in found.items() if code < 0]
    return Choices((codes[:, None] == np.arange(len(names))).astype(np.float64), strangers[:20])


@dataclass(frozen=True)
class _Fixed:
    choices: Choices

    def __call__(self, rows: Rows) -> Choices:
        return self.choices


@dataclass(frozen=True)
class _FromPolicy:
    policy: Policy

    def __call__(self, rows: Rows) -> Choices:
        dated_columns(self.policy, rows.table)
        if rows.offers is None:
            return _spread(
                self.policy.actions, self.policy.probabilities(rows.contexts), rows.names
            )
        probabilities = np.zeros((len(rows), len(rows.names)))
        names = Offer(rows.names)
        for offer, at in rows.by_offer():
            given = self.policy.probabilities(rows.contexts.take(at), offer_for(self.policy, offer))
            probabilities[at[:, None], [names.position[name] for name in offer.ids]] = given
        return Choices(probabilities, [])


@dataclass(frozen=True)
class _FromRanker:
    policy: Policy

    def __call__(self, rows: Rows) -> Choices:
        above, probabilities = ranking_probabilities(self.policy, rows)
        return Choices(above[:, None] * probabilities, [], above)


@dataclass(frozen=True)
class _ByFold:
    versions: list[_FromPolicy]

    def __call__(self, rows: Rows) -> Choices:
        probabilities = np.zeros((len(rows), len(rows.names)))
        for fold, choose in enumerate(self.versions):
            if len(at := np.flatnonzero(rows.folds == fold)):
                probabilities[at] = choose(rows.take(at)).probabilities
        return Choices(probabilities, [])


@dataclass(frozen=True)
class _FromFunction:
    function: Callable[[Any], Action]

    def __call__(self, rows: Rows) -> Choices:
        records = rows.contexts.records if rows.records is None else rows.records
        answers = []
        for row in range(len(rows)):
            try:
                answers.append(answer := self.function(records[row]))
            except Exception as error:
                raise InputError(
                    f"The policy raised {error!r} on {shown(records[row])}."
                ) from error
            if not isinstance(answer, str | int | float | np.generic):
                raise InputError(f"The policy must return an action's id, not {shown(answer)}.")
        return _one_each(answers, rows.names)


def _from_column(rows: Rows) -> Choices:
    assert rows.advice is not None
    return _one_each(rows.advice.to_list(), rows.names)


def _uniform_over_offers(rows: Rows) -> Choices:
    offered = rows.on_offer()
    return Choices(offered / offered.sum(axis=1, keepdims=True), [])


def _with_advice(log: Log, column: str) -> Log:
    log = log if log.advice == column else log.reopen(advice=column)
    if not log.observational:
        rows = influence.tested_rows(log)
        influence.refuse_late(log, rows, read_contexts(pl.DataFrame({column: rows.advice})))
    return log


def _with_spare_columns(log: Log, choose: Callable[[Rows], Choices]) -> Log:
    """No context was named, so the policy sees every spare column. It may not use a late one."""
    log = log.reopen(context=log.spare, check_influence=False)
    rows = influence.tested_rows(log)
    late = owners(influence.influenced(rows, rows.contexts), log.spare)
    rows = rows.take(slice(0, None, len(rows) // 20_000 + 1))
    seen = choose(rows).probabilities if late else None

    def matters(name: str) -> bool:
        assert rows.table is not None
        try:
            without = choose(replace(rows, table=rows.table.drop(pl.selectors.by_name(name))))
        except InputError:
            return True
        return not np.allclose(without.probabilities, seen)  # type: ignore[arg-type]

    if used := [name for name in late if matters(name)]:
        raise InputError(f"The policy reads {listed(used)}. {influence.refusal(used, log)}")
    return log
