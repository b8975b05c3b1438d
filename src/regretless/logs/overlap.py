"""Telling whether a log shares many rows with those that a policy was made from.

Rows cannot simply be matched, since two separate logs may hold equal ones. But the luck in a log is
its own: which action each context drew, and how its reward fell. A count sketch (Charikar, Chen and
Farach-Colton 2002, "Finding Frequent Items in Data Streams") sums each kind of luck by a hash of
the context. Two sketches then agree as far as their rows are the same. They hold no raw value.
"""

from collections.abc import Sequence

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.contexts import Column, sealed
from regretless.core.notes import Sketch
from regretless.features.identity import fingerprints
from regretless.logs.rows import Rows, draws_for
from regretless.logs.summary import name_hashes

_BUCKETS, _MOST_COLUMNS = 2048, 32
_SURE, _LARGE = 4.0, 0.1  # standard errors, and share of a log's rows; both kinds must show it


def sketched_columns(context: Sequence[str] | None) -> list[str]:
    return sorted(name for name in context or () if "[" not in name)[:_MOST_COLUMNS]


def luck(columns: Sequence[str], rows: Rows) -> Floats:
    """(2, buckets), which add up over chunks. In each bucket the actions have random signs."""
    own = sorted(Column(name, is_text) for name in columns for is_text in (False, True))
    own = [column for column in own if column in rows.contexts.layout.position]
    hashes = fingerprints(sealed(own, rows.contexts.columns(own), ()))
    buckets, signs = hashes % _BUCKETS, 1.0 - 2 * (hashes // _BUCKETS % 2)
    names = name_hashes(rows)
    usual = np.mean([draws_for(name + np.arange(_BUCKETS), 0) < 0.5 for name in names], axis=0)
    drawn = draws_for(names[rows.actions] + buckets, 0) < 0.5
    above = rows.totals > rows.totals.mean()
    kinds = (drawn - usual[buckets]) / rows.probabilities, (drawn - 0.5) * (above - above.mean())
    return np.array([np.bincount(buckets, signs * each, _BUCKETS) for each in kinds])


def added(earlier: Sketch | None, columns: list[str], sums: Floats) -> Sketch:
    if earlier is not None and earlier["columns"] == columns:
        sums = sums + earlier["sums"]
    return {"columns": columns, "sums": sums.astype(np.float32)}


def shares_rows(sums: Floats, sketch: Sketch) -> bool:
    """Whether a large share of the rows behind `sums` are among those of `sketch`."""
    products = sums * sketch["sums"]
    agreement = products.sum(axis=1)
    sure = agreement > _SURE * np.sqrt((products**2).sum(axis=1))
    return bool(np.all(sure & (agreement > _LARGE * (sums**2).sum(axis=1))))
