"""Files of results, read for a report: each decision once, with its batch, group and unit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from regretless.campaign.decision_ids import (
    DECISION_ID,
    HOLDOUT,
    batch_in,
    by_batch,
    read_ids,
    refuse_lost_rows,
)
from regretless.campaign.ledger import differ, first_copies
from regretless.core.errors import InputError, shown
from regretless.core.limits import MAX_MAGNITUDE
from regretless.logs.options import DROP, ReadOptions
from regretless.tables import open_table, scan_table
from regretless.tables.cells import cells_of


class Results(NamedTuple):
    rows: pl.DataFrame  # `batch`, `held`, `unit` and `reward`, in the order of the batches
    measure: str  # the reward, in words
    binary: bool
    minimize: bool
    notes: list[str]


def read_results(sources: Sequence[str], options: ReadOptions, partial: bool = False) -> Results:
    """Of the `options`, it reads those about the reward, the unit and the encoding."""
    rows = pl.concat(chunk for source in sources for chunk in _chunks(source, options))
    rows, notes = rows.sort("batch", maintain_order=True), []
    for batch, own in () if partial else by_batch(rows.select("batch", "row")):
        refuse_lost_rows(batch, own["row"].to_numpy())
    if blank := rows["reward"].null_count():
        held = rows.filter(pl.col("reward").is_null())["held"].sum()
        if options.missing_reward == DROP:
            rows = rows.drop_nulls("reward")
            notes.append(f"{blank:,} rows with no reward are left out; {held:,} were held out.")
        else:
            filled = options.missing_reward
            rows = rows.with_columns(pl.col("reward").fill_null(filled))
            notes.append(f"{blank:,} rows had no reward, and count as {filled:g}.")
    once = _once(rows)
    if len(once) < len(rows):
        notes.append(f"{len(rows) - len(once):,} rows repeat a decision, which counts once.")

    names = once["action"].unique().sort()
    objective = options.objective
    if problems := objective.mismatches(names.to_list()):
        raise InputError(problems[0])
    actions = once["action"].cast(pl.Enum(names)).to_physical().to_numpy()
    rewards = objective.sign * objective.payoffs(
        once["reward"].to_numpy(), names.to_list(), actions
    )
    measure = f"{options.margin:g} × " * (options.margin != 1) + shown(options.reward)
    if options.costs:
        measure += " plus costs" if options.minimize else " less costs"
    else:
        notes.append("No cost of an action is counted. To count it, pass --cost ACTION=AMOUNT.")
    own_unit = -1 - pl.int_range(pl.len())
    once = once.select("batch", "held", pl.col("unit").fill_null(own_unit), reward=rewards)
    return Results(once, measure, bool(np.isin(rewards, (0, 1)).all()), options.minimize, notes)


def _chunks(source: str, options: ReadOptions) -> Iterator[pl.DataFrame]:
    """A file without the ids of `decide` is one batch."""
    reward = options.reward or "reward"
    table, done = open_table(source, options.encoding, [reward, HOLDOUT]), 0
    has_ids = batch_in(table) is not None
    text = [DECISION_ID] * has_ids + ["action"] * bool(options.costs)
    text += [options.unit] if options.unit else []
    for chunk in scan_table(table, text=text, numbers=[reward, HOLDOUT], columns=[]):
        rewards, held = cells_of(chunk, reward), chunk[HOLDOUT]
        faults = {
            f"has neither true nor false in {HOLDOUT!r}.": ~held.is_in([0.0, 1.0]).fill_null(False),
            "has a reward that is too large.": rewards.abs() > MAX_MAGNITUDE,
        }
        if options.missing_reward is None:
            blank = "has no reward. If that means that nothing was earned, pass --missing-reward 0."
            faults[blank] = rewards.is_null()
        faults |= {f"has nothing in {shown(name)}.": chunk[name].is_null() for name in text}
        for fault, rows in faults.items():
            if rows.any():
                raise InputError(f"In {source}, row {done + rows.arg_true()[0] + 1:,} {fault}")
        if has_ids:
            found = read_ids(chunk[DECISION_ID], source, done)
        else:
            found = pl.DataFrame({"row": np.arange(len(chunk)) + done})
            found = found.select(batch=pl.lit(source), row="row", unit=pl.lit(None, pl.Int64))
        if options.unit:
            found = found.with_columns(unit=(cells_of(chunk, options.unit).hash() // 2).cast(int))
        action = chunk["action"] if options.costs else pl.lit("")
        yield found.with_columns(held=held == 1, reward=rewards, action=action)
        done += len(chunk)


def _once(rows: pl.DataFrame) -> pl.DataFrame:
    first, rewards = first_copies(rows), rows["reward"].to_numpy()
    if (changed := np.flatnonzero(differ(rewards, rewards[first]))).size:
        row = int(changed[0])
        raise InputError(
            f"Row {rows['row'][row]:,} of batch {rows['batch'][row]} is in the results twice, with "
            f"the rewards {rewards[first[row]]:g} and {rewards[row]:g}. Give each decision one "
            "row, with its latest and whole reward."
        )
    return rows.filter(first == np.arange(len(rows)))
