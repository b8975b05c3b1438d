"""A decision's id names its batch, its row in that batch, and a hash of its unit if it has one.

So results need no other column to be learned once, grouped by batch and clustered by unit.
"""

import re
import secrets
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import polars as pl

from regretless.core.arrays import Ints
from regretless.core.errors import InputError, shown
from regretless.logs.terms import BATCH, DECISION_ID, PAYOFF_TERMS, UNIT_HASHES, split_ids
from regretless.tables import scan_table

HOLDOUT = "holdout"  # the column
ADDED = ("action", "probability", DECISION_ID, HOLDOUT, PAYOFF_TERMS)  # by `decide`
_LOST_UNNOTICED = 0.01  # of a batch's rows, as for customers who have been erased


def new_batch() -> str:
    """A name that sorts by time: the date, the time in UTC, milliseconds and random digits."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3] + secrets.token_hex(4)[:7]


def batch_time(batch: str) -> str | None:
    """When a batch was decided, in UTC. None if `decide` did not name it."""
    if not re.fullmatch(BATCH, batch):
        return None
    return re.sub(r"(....)(..)(..)-(..)(..).*", r"\1-\2-\3 \4:\5", batch)


def batches_of(ids: pl.Series) -> pl.Series:
    return split_ids(ids)["batch"]


def write_ids(batch: str, rows_before: int, rows: int, units: Ints | None) -> pl.Series:
    ids = f"{batch}-" + pl.Series(np.arange(1, rows + 1) + rows_before).cast(pl.String)
    return ids if units is None else ids + "-u" + pl.Series(units % UNIT_HASHES).cast(pl.String)


def batch_in(table: object) -> str | None:
    """The batch of a table's first row. None if it has no id that `decide` wrote."""
    try:
        first = next(scan_table(table, text=[DECISION_ID], columns=[], rows_per_chunk=1))
    except InputError:
        return None
    batch: str | None = batches_of(first[DECISION_ID])[0]
    return batch


def read_ids(ids: pl.Series, source: object, rows_before: int) -> pl.DataFrame:
    """The columns `batch`, `row` and `unit`, of which only the last may be null."""
    parts = split_ids(ids)
    if parts["batch"].has_nulls():
        row = parts["batch"].is_null().arg_true()[0]
        found = "no decision_id" if ids[row] is None else f"the decision_id {shown(ids[row])}"
        raise InputError(
            f"In {source}, row {rows_before + row + 1:,} has {found}. Keep the ids as decide "
            "wrote them, and remove rows that it did not decide."
        )
    return parts


def refuse_lost_rows(batch: str, rows: Ints) -> None:
    """`rows` are the numbers of those that results have. Only gaps before the last one show."""
    present, decided = len(np.unique(rows)), int(rows.max())
    if present < (1 - _LOST_UNNOTICED) * decided:
        raise InputError(
            f"The ids show that the results have {present:,} of at least {decided:,} rows of "
            f"batch {batch}. If a join dropped those where nothing happened, the results mislead: "
            "keep every row, and pass --missing-reward 0. If rows are left out for a reason that "
            "has nothing to do with what followed, pass --partial."
        )


def by_batch(parts: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    return ((str(key[0]), own) for key, own in parts.partition_by("batch", as_dict=True).items())
