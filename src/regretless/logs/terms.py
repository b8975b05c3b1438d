"""What a campaign's assignments record of how each row was decided: its terms and its unit."""

import json
from collections.abc import Mapping
from typing import Any

import polars as pl

from regretless.core.actions import ActionLookup
from regretless.core.contexts import token
from regretless.core.errors import InputError, shown
from regretless.core.objective import Objective
from regretless.tables import column_names, scan_table
from regretless.tables.reading import first_rows
from regretless.tables.table import Table

PAYOFF_TERMS = "payoff_terms"  # the column, which a plain objective does not need
DECISION_ID = "decision_id"
UNIT_HASHES = 10**12  # how many an id can end in
BATCH = r"\d{8}-\d{6}-[0-9a-f]{10}"
_ID_PARTS = f"^(?<batch>{BATCH})" + r"-(?<row>\d{1,15})(?:-u(?<unit>\d{1,15}))?$"


def terms_by_action(objective: Objective, actions: list[str]) -> list[str]:
    """For each action, JSON of the part of the objective that applies to it."""

    def each(amounts: Any) -> list[Any]:
        if not isinstance(amounts, Mapping):
            return [amounts] * len(actions)
        known = [*amounts.values(), 0.0]
        return [known[at] for at in ActionLookup(amounts).find(actions)]

    # An outcome that only costs is listed for every action, so that all rows have the same.
    worth = {n: each(objective.worth.get(n, 0.0)) for n in objective.outcomes if objective.worth}
    texts = []
    for at, cost in enumerate(each(objective.costs)):
        terms: dict[str, Any] = {"worth": {name: own[at] for name, own in worth.items()}}
        terms = terms if worth else {"margin": objective.margin}
        terms |= {"cost": cost} | ({"minimize": True} if objective.minimize else {})
        texts.append(json.dumps(terms, ensure_ascii=False, separators=(",", ":")))
    return texts


def read_terms(text: str, action: str) -> Objective:
    """The objective under which a row got `action`, from what `terms_by_action` wrote."""
    try:
        terms = json.loads(text)
        return Objective(costs={action: terms.pop("cost")}, **terms)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise InputError(
            f"{PAYOFF_TERMS!r} holds {shown(text)}. Keep that column as decide wrote it."
        ) from None


def recorded_objective(table: Table, action: str) -> Objective:
    """That of a campaign's results, with each action at its last terms."""
    chunks = scan_table(table, text=[action, PAYOFF_TERMS], columns=[])
    pairs = (chunk.drop_nulls().unique(keep="last", maintain_order=True) for chunk in chunks)
    rows = [(row[action], row[PAYOFF_TERMS]) for each in pairs for row in each.to_dicts()]
    if not rows:
        return Objective()
    latest = {name: read_terms(text, name) for name, text in dict(rows).items()}
    last = latest[rows[-1][0]]
    worth: dict[str, Any] = {}
    for outcome, usual in last.worth.items():
        amounts = {name: each.worth.get(outcome, usual) for name, each in latest.items()}
        worth[outcome] = usual if all(each == usual for each in amounts.values()) else amounts
    costs = {name: cost for each in latest.values() for name, cost in each.costs.items() if cost}
    return Objective(worth, costs, last.margin, last.minimize)


def split_ids(ids: pl.Series) -> pl.DataFrame:
    """The columns `batch`, `row` and `unit`. All are null for an id that `decide` did not write."""
    parts = ids.cast(pl.String).str.to_lowercase().str.extract_groups(_ID_PARTS).struct.unnest()
    return parts.cast({"row": pl.Int64, "unit": pl.Int64})


def recorded_unit(table: Table) -> str | None:
    """The column of which the ids that `decide` wrote end in a hash, if it had a unit."""
    names = column_names(table)
    if DECISION_ID not in names:
        return None
    first = first_rows(table, names, 20)
    hashes = split_ids(first[DECISION_ID])["unit"].to_list()
    for cells in first if all(hashes) else ():
        units = cells.fill_null("").str.strip_suffix(".0")
        if [int(token(unit)) % UNIT_HASHES for unit in units] == hashes:
            return cells.name
    return None


def overridden(recorded: Objective, stated: Objective) -> Objective:
    """What the options state takes the place of what a log recorded."""
    margin = recorded.margin if stated.margin == 1 else stated.margin
    worth, minimize = {**recorded.worth, **stated.worth}, recorded.minimize or stated.minimize
    return Objective(worth, recorded.costs, margin, minimize).with_costs(stated.costs)
