"""Noticing that a table is not what a model was made with: a column emptied, respelt or rescaled.

Such damage raises no error by itself, since a model takes any new category or missing value.
A profile holds shares, quartiles, and the hashes of common categories, and no one row's value.
"""

import math
from collections.abc import Iterable

import numpy as np
import polars as pl

from regretless.core.contexts import token
from regretless.core.errors import InputError, listed, shown
from regretless.core.model_file import State

SAMPLED_ROWS = 20_000
_FEWEST = 20  # rows, to show a category or a scale
_CATEGORIES_KEPT = 256
_COMMON = 0.05  # the share of a category whose loss matters
_RESCALED = 8.0  # times, so that months for years count


def sampled(earlier: pl.DataFrame | None, table: pl.DataFrame, rows_before: int) -> pl.DataFrame:
    """An even sample of all rows so far, since a file may be sorted."""
    table = table.select(name for name, kind in table.schema.items() if _is_profiled(kind))
    if not table.width:
        return table
    share = min(SAMPLED_ROWS / (rows_before + len(table)), 1)
    table = table.sample(round(share * len(table)), seed=0)
    if earlier is None:
        return table
    earlier = earlier.sample(min(round(share * rows_before), len(earlier)), seed=0)
    return pl.concat([earlier, table], how="diagonal_relaxed")


def profiles_of(table: Iterable[pl.Series] | None, earlier: State | None = None) -> State:
    """For each column of text or numbers. Categories in `earlier` ones stay known."""
    profiles = dict(earlier or {})
    for column in () if table is None else table:
        if not _is_profiled(column.dtype) or len(column) < _FEWEST:
            continue
        known = profiles.get(column.name, {"categories": []})["categories"]
        counts = _counts(column)
        shares = {token(v): n / len(column) for v, n in counts.items() if n >= _FEWEST}
        shares |= {category: 0.0 for category, _ in known if category not in shares}
        profiles[column.name] = {
            "missing": _missing(column),
            "quartiles": _quartiles(column),
            "categories": list(map(list, shares.items()))[:_CATEGORIES_KEPT],
        }
    return profiles


def refuse_shift(profiles: State, table: Iterable[pl.Series] | None, source: object) -> None:
    for column in () if table is None else table:
        if column.name in profiles and (change := _change(profiles[column.name], column)):
            raise InputError(
                f"In {source}, column {shown(column.name)} {change}. Correct the file, or if these "
                "rows are truly unlike the earlier ones, pass --accept-shift."
            )


def _change(profile: State, column: pl.Series) -> str | None:
    missing, before = _missing(column), profile["quartiles"]
    lost = missing - profile["missing"]
    if lost > 0.3 + 2 / math.sqrt(len(column)) or (missing == 1 and lost * len(column) > _FEWEST):
        return f"is empty in {missing:.0%} of the rows, against {profile['missing']:.0%} before"
    counts = _counts(column)
    if before and counts:
        return f"holds text such as {listed(counts, 3)}, where the model knows numbers"
    if before and (now := _quartiles(column)):
        ratios = [new / old for new, old in zip(now, before, strict=True)]
        # Ids and counters rise without spreading out, and are not rescaled.
        spreads = [high - low for low, _, high in (now, before)]
        wider = spreads[0] / spreads[1] if spreads[1] else ratios[1]
        is_far = min(ratios) > _RESCALED or max(ratios) < 1 / _RESCALED
        if is_far and 1 / _RESCALED < wider / ratios[1] < _RESCALED:
            return f"seems to be in another unit: it is typically {now[1]:g}, against {before[1]:g}"
    return _respelt(dict(profile["categories"]), counts, len(column))


def _respelt(shares: dict[float, float], counts: dict[str, int], rows: int) -> str | None:
    """Common categories are gone and new ones took their place. Either alone is ordinary."""
    tokens = {value: token(value) for value in counts}
    present = set(tokens.values())
    gone = sum(share for category, share in shares.items() if category not in present)
    new = [value for value in counts if tokens[value] not in shares]
    gained = sum(counts[value] for value in new) / rows - (1 - sum(shares.values()))
    has_varied = np.count_nonzero(list(shares.values())) > 1  # unlike a batch's month
    if has_varied and gone >= max(_COMMON, _FEWEST / rows) and gained > gone / 2:
        return (
            f"has new values such as {listed(new, 3)}, and lacks those that {gone:.0%} of the "
            "earlier rows had. They may be spelt in another way"
        )
    return None


def _is_profiled(kind: pl.DataType) -> bool:
    return kind.is_numeric() or kind in (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null)


def _missing(column: pl.Series) -> float:
    return (column.fill_nan(None) if column.dtype.is_float() else column).null_count() / len(column)


def _counts(column: pl.Series) -> dict[str, int]:
    """Of each piece of text, the commonest first."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return {}
    return dict(column.drop_nulls().alias("value").value_counts(sort=True).iter_rows())


def _quartiles(column: pl.Series) -> list[float] | None:
    """Of the sizes of the numbers that are not 0. None if they are too few, or all the same."""
    if not column.dtype.is_numeric():
        return None
    values = column.cast(pl.Float64).drop_nulls().drop_nans().to_numpy()
    if len(sizes := np.abs(values[values != 0])) < _FEWEST or not np.ptp(values):
        return None
    return np.quantile(sizes, [0.25, 0.5, 0.75]).tolist()  # type: ignore[no-any-return]
