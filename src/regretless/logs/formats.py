"""Each format of log, by name. A reader turns a source into parts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from regretless.core.errors import InputError, listed, shown
from regretless.core.objective import Objective
from regretless.logs import exports
from regretless.logs.columns import table_parts
from regretless.logs.design import DAY, ROW, UNIT, Design, Periods
from regretless.logs.event_outcomes import JoinedTable
from regretless.logs.events import with_events
from regretless.logs.options import ReadOptions
from regretless.logs.source import LogSource
from regretless.logs.terms import (
    DECISION_ID,
    PAYOFF_TERMS,
    overridden,
    recorded_objective,
    recorded_unit,
)
from regretless.logs.vw.opening import open_events
from regretless.tables import column_names, open_table
from regretless.tables.names import column_named
from regretless.tables.reading import first_rows
from regretless.tables.table import Table
from regretless.tables.times import holds_times


def _open_table(source: object, given: ReadOptions) -> LogSource:
    table = open_table(source, given.encoding, [n for n in (given.action, given.reward) if n])
    exported = exports.export_in(table, column_names(table))
    recorded = _campaigns_objective(table, given)
    given = replace(given, worth_if_unnamed=recorded.before_costs.worth or given.worth_if_unnamed)
    if given.unit is None and (unit := recorded_unit(table)):  # held out in every batch or none
        given = replace(given, unit=unit, per_unit=given.per_unit or "")
    if given.events is not None:
        if exported and "position" in exported.text:
            raise InputError("--events cannot be joined to rankings, whose items earn apart.")
        worth = (exported and exported.objective.before_costs.worth) or given.worth_if_unnamed
        given = replace(given, worth_if_unnamed=worth)
        table, given = with_events([table], given)[0], replace(given, **given.after_joining)
    names = column_names(table)
    joined, notes = (table.joined, table.notes) if isinstance(table, JoinedTable) else ([], ())
    if exported:
        exported = exports.with_joined(exported, table, given, has_events=bool(joined))
        given, exported, objective = exports.with_defaults(given, exported, names)
    else:
        context = given.columns_if_unnamed if given.context is None else given.context
        worth = None if given.reward else given.worth or given.worth_if_unnamed
        given = replace(given, context=context, worth=given.worth if recorded.worth else worth)
        objective = overridden(recorded, given.objective)
        if objective != given.objective:
            notes = (f"The figures follow the campaign's objective, in {PAYOFF_TERMS!r}.", *notes)
    if given.action is None or not (given.reward or objective.worth):
        lacking = (
            "Name the columns of the action and of its reward, with --action and --reward. "
            "For a Vowpal Wabbit or Personalizer log, pass --format vw or dsjson instead."
            if given.action is None
            else "Name the column of the reward with --reward, or several outcomes with --worth."
        )
        raise InputError(f"{lacking} The columns are {listed(names, 100)}.")
    if given.needs_propensity:
        raise InputError(
            "The probability with which each action was chosen is needed. Name its column with "
            "--propensity; or pass --randomized if actions were assigned at fixed odds, as in an "
            "A/B test; or pass --estimate-propensity, whose results are observational and not "
            f"certified. The columns are {listed(names, 100)}."
        )
    exact = set(names)

    def actual(name: str) -> str:
        return name if name in exact else column_named(name, names) or name

    outcomes = [given.reward] if given.reward else list(objective.outcomes)
    if exported and exported.objective.worth and objective.worth:
        if absent := [n for n in outcomes if not {exports.OUTCOME_PREFIX + n, actual(n)} & exact]:
            raise InputError(
                f"There is no outcome {listed(absent)}: the export has "
                f"{listed(exported.objective.outcomes)}."
            )
        outcomes = [
            own if (own := exports.OUTCOME_PREFIX + n) in exact and n not in joined else n
            for n in outcomes
        ]
    roles: list[tuple[str, str | None]] = [("action", given.action)]
    roles += [("reward", name) for name in outcomes]
    roles += [("propensity", given.propensity), ("count of trials", given.trials)]
    roles += [("denominator", given.over), ("weight", given.weight), ("offer", given.offered)]
    used = [actual(name) for _, name in roles if name]
    known = [given.advice, given.strata, given.time, *(() if exported else given.context or ())]
    taken = used + [actual(name) for name in known if name]
    for role, name in roles:
        if name and taken.count(actual(name)) > 1:
            raise InputError(
                f"Column {shown(name)} is the {role}, so it cannot be anything else too. A "
                "context or a policy holds only what was known before the action was chosen."
            )
    given = replace(given, design=(design := given.design or _stated_design(table, given)))
    unit = design.unit if design.assigned == UNIT else None
    spare = tuple(name for name in names if name not in (*used, *joined, actual(unit or "")))
    parts = table_parts(table, given, outcomes, exported)
    opened = LogSource(table, table.label, given, parts, objective, bool(exported), notes, spare)
    if not exported:
        return opened
    return opened._replace(
        bandit=exported.bandit, joined=exported.joined, recorded=exported.objective
    )


def _campaigns_objective(table: Table, given: ReadOptions) -> Objective:
    """`learn` reads decisions' ids, and leaves the objective to its model."""
    if not (given.action and PAYOFF_TERMS in column_names(table)) or given.advice == DECISION_ID:
        return Objective()
    recorded = recorded_objective(table, given.action)
    other_outcomes = given.reward if recorded.worth else given.worth
    return Objective() if other_outcomes else recorded


def _stated_design(table: Table, given: ReadOptions) -> Design:
    """As a stratum, a time stands for its day."""
    design = Design(UNIT if given.unit else ROW, given.unit or None, time=given.time or None)
    if not given.strata:
        return design
    first = first_rows(table, [given.strata], 1000).to_series().alias("")
    timed = first.str.contains(":").any() or first.n_unique() > len(first) / 2
    days = Periods(DAY) if timed and holds_times(first) else None
    return replace(design, strata=given.strata, strata_periods=days)


FORMATS: dict[str, Callable[[object, ReadOptions], LogSource]] = {
    "table": _open_table,
    "vw": partial(open_events, "vw"),
    "dsjson": partial(open_events, "dsjson"),
}
