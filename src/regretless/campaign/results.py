"""Files of results, read for a report: each decision once, with its batch, group and unit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from regretless.campaign.decision_ids import (
    HOLDOUT,
    batch_in,
    batch_time,
    by_batch,
    read_ids,
    refuse_lost_rows,
)
from regretless.campaign.ledger import first_copies
from regretless.campaign.model import ModelFile
from regretless.core.arrays import Floats
from regretless.core.errors import InputError, listed, shown
from regretless.core.limits import MAX_MAGNITUDE
from regretless.core.objective import Costs, Objective
from regretless.logs.events import with_events
from regretless.logs.exports import export_in
from regretless.logs.options import DROP, ReadOptions, split_costs
from regretless.logs.terms import DECISION_ID, PAYOFF_TERMS, read_terms, recorded_unit
from regretless.tables import open_table, scan_table
from regretless.tables.cells import cells_of
from regretless.tables.names import column_named
from regretless.tables.table import Table

_NONE_MISSING = 'If these files hold every batch that was sent, pass --model "".'


class Results(NamedTuple):
    # `batch`, `held`, `unit` and `reward`, in the order of the batches. The reward is the payoff
    # in the user's own terms.
    rows: pl.DataFrame
    measure: str  # the reward, in words
    binary: bool
    minimize: bool
    notes: list[str]
    outcomes: Mapping[str, Floats] = {}  # those that have names


def read_results(
    sources: Sequence[str], options: ReadOptions, partial: bool = False, model: str | None = None
) -> Results:
    """Of the `options`, it reads those about the objective, the unit, events and the encoding."""
    tables = {source: open_table(source, options.encoding, [HOLDOUT]) for source in sources}
    for source in (source for source, table in tables.items() if export_in(table, table.names)):
        raise InputError(
            f"{source} is an export of the service, whose status and dashboard have its lift. To "
            "study it further, use evaluate or analyze."
        )
    rows = pl.concat(part for each in tables.items() for part in _decisions(*each, options))
    for batch, own in () if partial else by_batch(rows.select("batch", "row")):
        refuse_lost_rows(batch, own["row"].to_numpy())
    latest = rows.drop_nulls("terms").sort("batch")["terms"].last()
    recorded = replace(read_terms(str(latest), ""), costs={}) if latest else Objective()
    costs = split_costs(options.costs) if recorded.worth else options.costs
    stated = Objective(
        options.worth or recorded.worth, costs or {}, options.margin, options.minimize
    )
    aim = recorded.completed_by(replace(stated, costs={}))
    if aim.worth and options.reward and aim.outcomes != (options.reward,):
        raise InputError(f"The outcomes are the columns {listed(aim.outcomes)}. Omit --reward.")
    columns = list(aim.outcomes) if aim.worth else [options.reward or "reward"]
    notes: list[str] = []
    if options.events is not None:
        unit = options.unit or recorded_unit(tables[sources[0]])
        asked = replace(options, worth_if_unnamed=aim.worth or None, unit=unit)
        joined = with_events([*tables.values()], asked)
        tables = {name: table for name, table in zip(tables, joined, strict=True) if table.has_rows}
        if (reach := joined[0].outcomes.reach) and not partial and model != "":
            _refuse_missing_batches(model, set(rows["batch"].unique()), reach)
        rows, notes = rows.filter(joined[0].ripe), [*joined[0].notes]
    amounts = np.vstack(
        [part for each in tables.items() for part in _amounts(*each, columns, options)]
    )

    rows = rows.with_row_index("place").sort("batch", maintain_order=True)
    if (blank := np.isnan(amounts.sum(axis=1))[rows["place"]]).any():
        count, held = blank.sum(), rows.filter(blank)["held"].sum()
        if options.missing_reward == DROP:
            rows = rows.filter(~blank)
            notes.append(f"{count:,} rows with no reward are left out; {held:,} were held out.")
        else:
            amounts[np.isnan(amounts)] = options.missing_reward
            notes.append(f"{count:,} rows had no reward, and count as {options.missing_reward:g}.")
    once = rows.filter(first_copies(rows, amounts[rows["place"]]))
    if len(once) < len(rows):
        notes.append(f"{len(rows) - len(once):,} rows repeat a decision, which counts once.")
    if problems := stated.mismatches(once["action"].unique().sort().to_list()):
        raise InputError(problems[0])

    amounts = amounts[once["place"]]
    payoffs, has_costs = _payoffs(once, amounts, aim, stated.costs)
    measure = f"{aim.margin:g} × " * (aim.margin != 1) + shown(columns[0])
    measure = "the outcomes' worth" if aim.worth else measure
    if worths := [f"{shown(n)} at {w:g}" for n, w in aim.worth.items() if type(w) is float]:
        notes.append(f"The latest rows count {', '.join(worths)}.")
    if not has_costs:
        notes.append("No cost of an action is counted. To count it, pass --cost ACTION=AMOUNT.")
    elif (unrecorded := once["terms"].null_count()) and not stated.costs:
        notes.append(f"{unrecorded:,} rows have no {PAYOFF_TERMS!r}, and so no costs.")
    measure += (" plus costs" if aim.minimize else " less costs") * has_costs
    own_unit, rewards = -1 - pl.int_range(pl.len()), aim.sign * payoffs
    once = once.select("batch", "held", pl.col("unit").fill_null(own_unit), reward=rewards)
    named = dict(zip(columns, amounts.T, strict=True)) if aim.worth else {}
    return Results(once, measure, is_rate(rewards), aim.minimize, notes, named)


def is_rate(amounts: Floats) -> bool:
    return bool(np.isin(amounts, (0, 1)).all())


def _refuse_missing_batches(model: str | None, given: set[str], reach: float) -> None:
    """Only the model knows of a batch that came after those in the files."""
    if not all(map(batch_time, given)):
        return
    if model is None:
        raise InputError(
            "These events name units, so those that followed a batch which is left out would count "
            "for the one before. Name the campaign's model with --model, since it records its "
            f"batches. {_NONE_MISSING}"
        )
    if given.isdisjoint((opened := ModelFile.open(model, None)).sent):
        raise InputError(
            f"{model} has no record of these batches. Only a learner that decided them "
            f"with --unit has one. {_NONE_MISSING}"
        )
    opened.refuse_missing_batches(given, reach)


def _payoffs(
    rows: pl.DataFrame, amounts: Floats, aim: Objective, costs: Costs
) -> tuple[Floats, bool]:
    """Each row at the prices of its own time, and whether any had a cost.

    A row that was decided before the campaign had an objective takes its action's latest worths.
    """
    payoffs, has_costs, latest = np.empty(len(rows)), False, dict[str, Objective]()
    groups = rows.with_row_index("at").reverse().group_by("terms", "action", maintain_order=True)
    for terms, action, at in groups.agg("at").iter_rows():
        own = read_terms(terms, action) if terms else Objective()
        if (own.worth or own.margin != 1) and own.outcomes == aim.outcomes:
            latest.setdefault(action, own)
        else:
            own = replace(latest.get(action, aim), costs=own.costs)
        own = replace(own, minimize=aim.minimize).with_costs(costs)
        payoffs[at] = own.payoffs(amounts[at], [action], np.zeros(len(at), np.int64))
        has_costs |= any(own.costs.values())
    return payoffs, has_costs


def _decisions(source: str, table: Table, options: ReadOptions) -> Iterator[pl.DataFrame]:
    """A file without the ids of `decide` is one batch."""
    has_ids, done = batch_in(table) is not None, 0
    has_terms = bool(column_named(PAYOFF_TERMS, table.names))
    has_action = bool(options.costs or (has_terms and column_named("action", table.names)))
    needed = [DECISION_ID] * has_ids + ["action"] * has_action
    needed += [options.unit] if options.unit else []
    text = needed + [PAYOFF_TERMS] * has_terms
    for chunk in scan_table(table, text=text, numbers=[HOLDOUT], columns=[]):
        unclear = ~chunk[HOLDOUT].is_in([0.0, 1.0]).fill_null(False)
        faults = {f"has nothing in {shown(name)}.": chunk[name].is_null() for name in needed}
        _refuse(source, done, {f"has neither true nor false in {HOLDOUT!r}.": unclear, **faults})
        if has_ids:
            ids = read_ids(chunk[DECISION_ID], source, done)
        else:
            ids = pl.DataFrame({"row": np.arange(len(chunk)) + done})
            ids = ids.select(batch=pl.lit(source), row="row", unit=pl.lit(None, pl.Int64))
        if options.unit:
            ids = ids.with_columns(unit=(cells_of(chunk, options.unit).hash() // 2).cast(int))
        yield ids.with_columns(
            held=chunk[HOLDOUT] == 1,
            action=chunk["action"] if has_action else pl.lit(""),
            terms=chunk[PAYOFF_TERMS] if has_terms else pl.lit(None, pl.String),
        )
        done += len(chunk)


def _amounts(
    source: str, table: Table, columns: list[str], options: ReadOptions
) -> Iterator[Floats]:
    done = 0
    for chunk in scan_table(table, text=[], numbers=columns, columns=[]):
        for name in columns:
            cells = cells_of(chunk, name)
            faults = {f"has too large a number in {shown(name)}.": cells.abs() > MAX_MAGNITUDE}
            if options.missing_reward is None:
                advice = "If that means that nothing was earned, pass --missing-reward 0."
                faults[f"has no reward in {shown(name)}. {advice}"] = cells.is_null()
            _refuse(source, done, faults)
        yield np.column_stack([cells_of(chunk, name).cast(float).to_numpy() for name in columns])
        done += len(chunk)


def _refuse(source: str, rows_before: int, faults: dict[str, pl.Series]) -> None:
    for fault, rows in faults.items():
        if rows.any():
            raise InputError(f"In {source}, row {rows_before + rows.arg_true()[0] + 1:,} {fault}")
