"""What a saved policy remembers: its objective, and the columns that it was made with."""

import polars as pl

from regretless.core.errors import InputError, listed, shown
from regretless.core.notes import Notes
from regretless.core.policy import Policy
from regretless.evaluation.shift import profiles_of
from regretless.logs.log import Log


def with_saved_objective(log: Log, policy: object) -> tuple[Log, list[str]]:
    """The policy's objective stands where the log states none. Returns notes too."""
    if not isinstance(policy, Policy) or (own := policy.objective).is_plain:
        return log, []
    stated, logged = log.options.objective, log.objective
    if logged != stated:  # the one that the log recorded, which can have changed since
        if own.minimize != logged.minimize:
            raise InputError("The policy and the log disagree on whether lower is better.")
        return log, []
    if own.worth and not logged.worth and own.outcomes != (log.options.reward,):
        return log, [
            f"The figures are for {shown(log.reward_name)} alone, but the policy weighs "
            f"{listed(own.worth)}. To measure that, name those outcomes in place of the reward."
        ]
    objective = own.completed_by(logged)
    if objective.outcomes != logged.outcomes and logged.worth:
        log = log.reopen(costs=None, worth=objective.before_costs.worth)
    parts = {"worth": objective.worth, "margin": objective.margin, "costs": objective.costs}
    taken = [f"{name} {part}" for name, part in parts.items() if part != getattr(logged, name)]
    taken += ["lower is better"] * (objective.minimize != logged.minimize)
    note = f"The figures follow the objective saved with the policy: {'; '.join(taken)}."
    return log.with_objective(objective), [note] * bool(taken)


def columns_read_by(policy: object) -> tuple[tuple[str, ...] | None, tuple[str, ...]]:
    """The columns that a saved policy was made with, if it knows, and which of them are text."""
    notes = policy.notes if isinstance(policy, Policy) else Notes()
    return None if notes.columns is None else tuple(notes.columns), tuple(notes.text)


def remember_columns(policy: Policy, table: pl.DataFrame) -> None:
    """As those that it reads, and what they hold, so that a damaged table is noticed later."""
    notes = policy.notes
    notes.columns, notes.profiles = table.columns, profiles_of(table)
    notes.text = [column.name for column in table if column.dtype == pl.String]
    notes.dated = dated_columns(policy, table)


def dated_columns(policy: Policy, table: pl.DataFrame | None) -> dict[str, bool]:
    """For each column of dates or numbers, whether it holds dates. Refuses one that has changed.

    Policies see dates as seconds, so a spreadsheet's day counts would pass for early 1970.
    """
    known = policy.notes.dated
    found = {
        column.name: column.dtype.is_temporal()
        for column in (() if table is None else table)
        if (column.dtype.is_temporal() or column.dtype.is_numeric())
        and column.null_count() < len(column)
    }
    for name, dated in found.items():
        if known.get(name, dated) != dated:
            had, has = ("numbers", "dates") if dated else ("dates", "numbers")
            raise InputError(
                f"The model was made with {had} in {shown(name)}, but here it holds {has}. "
                f"Format that column as {had}, and save it again."
            )
    return known | found
