"""What the first pass over a log counts, for later passes and checks."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import token
from regretless.core.errors import InputError
from regretless.core.limits import MAX_KNOWN_ACTIONS
from regretless.core.sampling import scramble
from regretless.logs.rows import Rows, chunk_kernel

MAX_STRATA_CELLS = 1_000_000  # strata × actions
_MIDDLE_BIN = 10


@dataclass(frozen=True)
class LogSummary:
    """Figures on rewards are of the outcomes as written, before any cost, margin or sign."""

    rows: int = 0
    chosen: Counter[str] = field(default_factory=Counter)  # the rows of each action
    offered: frozenset[str] | None = None  # None if the log does not record offers
    fields: frozenset[str] = frozenset()  # the flattened names in contexts that come one by one
    binary: bool = True  # every outcome is 0 or 1
    lowest: float = np.inf
    highest: float = -np.inf
    smallest: float = 1.0  # of the propensities seen
    content: int = 0  # a hash of the (action, reward) pairs, in any order
    order: int = 0  # a hash of which action is where
    missing: Counter[str] = field(default_factory=Counter)  # each action's rows with no reward
    ranked: bool = False
    strata: Counter[tuple[int, str]] = field(default_factory=Counter)  # rows, by action too
    weighted: Counter[str] = field(default_factory=Counter)  # `chosen`, if rows have weights
    heaviest: float = 0.0  # of those weights
    # With two actions: for each, the rows and the sum of their propensities, in bins of those.
    calibration: dict[str, Floats] = field(default_factory=dict)
    paid: tuple[float, ...] = ()  # the lowest and the highest cost, if rows record theirs
    reach: Counter[str] = field(default_factory=Counter)  # each action's sum of 1 / propensity
    late: dict[str, Ints] = field(default_factory=dict)  # rows with a late reward, and with any

    def __add__(self, other: "LogSummary") -> "LogSummary":
        offered = [each.offered for each in (self, other) if each.offered is not None]
        total = LogSummary(
            self.rows + other.rows,
            self.chosen + other.chosen,
            frozenset().union(*offered) if offered else None,
            self.fields | other.fields,
            self.binary and other.binary,
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
            min(self.smallest, other.smallest),
            (self.content + other.content) % 2**64,
            (self.order + other.order) % 2**64,
            self.missing + other.missing,
            self.ranked or other.ranked,
            self.strata + other.strata,
            self.weighted + other.weighted,
            max(self.heaviest, other.heaviest),
            merged(self.calibration, other.calibration),
            (min(paid), max(paid)) if (paid := self.paid + other.paid) else (),
            self.reach + other.reach,
            merged(self.late, other.late),
        )
        _refuse_too_many(len(total.chosen.keys() | (total.offered or ())))
        if len(total.strata) > MAX_STRATA_CELLS:
            raise InputError(f"Strata × actions may be at most {MAX_STRATA_CELLS:,}. Group them.")
        return total


def merged(first: Any, second: Any) -> Any:
    """Two summaries as one: None is nothing, dicts merge key by key, and all else adds."""
    if first is None or second is None:
        return second if first is None else first
    if type(first) is dict:
        return {key: merged(first.get(key), second.get(key)) for key in first | second}
    return first + second


def summary_of(rows: Rows) -> LogSummary:
    _refuse_too_many(len(rows.names))
    outcomes, given, paid = rows.outcomes, rows.propensities, rows.paid
    counts, hashes = np.zeros(len(rows.names), np.int64), np.zeros(2, np.uint64)
    binary = _count(rows.actions, rows.totals, rows.places, name_hashes(rows), counts, hashes)
    if rows.named is not None:
        binary = bool(((outcomes == 0) | (outcomes == 1)).all())
    calibration, weights = {}, rows.weights
    if given is not None and weights is None and len(rows.names) <= 2:
        bins = np.zeros((len(rows.names), 2, 2 * _MIDDLE_BIN + 1))
        _bin_propensities(rows.actions, given, bins)
        calibration = dict(zip(rows.names, bins, strict=True))
    strata: Counter[tuple[int, str]] = Counter()
    if rows.strata is not None:
        cells = pl.DataFrame(
            {"s": rows.strata, "a": rows.actions, "n": 1 if weights is None else weights}
        )
        counted = cells.group_by("s", "a").agg(pl.col("n").cast(pl.Float64).sum())
        strata.update({(stratum, rows.names[code]): n for stratum, code, n in counted.rows()})
    return LogSummary(
        len(rows),
        by_name(rows, counts),
        None if rows.offers is None else frozenset(a for o in rows.offers.kinds for a in o.ids),
        frozenset(() if rows.records is None else (c.name for c in rows.contexts.layout.columns)),
        binary,
        float(outcomes.min()),
        float(outcomes.max()),
        1.0 if given is None else float(given.min()),
        int(hashes[0]),
        int(hashes[1]),
        ranked=rows.positions is not None and bool(rows.positions.any()),
        strata=strata,
        weighted=Counter()
        if weights is None
        else by_name(rows, np.bincount(rows.actions, weights, len(counts))),
        heaviest=0.0 if weights is None else float(weights.max()),
        calibration=calibration,
        paid=() if paid is None else (float(paid.min()), float(paid.max())),
        reach=Counter() if given is None else by_name(rows, _reach(rows.actions, given, counts)),
        late={} if rows.late is None else _late_counts(rows, rows.late != 0),
    )


def _late_counts(rows: Rows, late: np.ndarray) -> dict[str, Ints]:
    marks = late, late | rows.outcomes.any(axis=1)
    counts = np.array([np.bincount(rows.actions[each], None, len(rows.names)) for each in marks])
    return dict(zip(rows.names, counts.T, strict=True))


def by_name(rows: Rows, counts: np.ndarray) -> Counter[str]:
    return +Counter(dict(zip(rows.names, counts.tolist(), strict=True)))


def name_hashes(rows: Rows) -> Ints:
    return np.array([token(name) for name in rows.names]).astype(np.int64)


def _refuse_too_many(actions: int) -> None:
    if actions > MAX_KNOWN_ACTIONS:
        raise InputError(
            f"The log has more than {MAX_KNOWN_ACTIONS:,} different actions, which is the limit. "
            "Is the action column the right one?"
        )


@chunk_kernel
def _count(
    actions: Ints, rewards: Floats, places: Ints, names: Ints, counts: Ints, hashes: np.ndarray
) -> bool:
    binary = True
    content = order = np.uint64(0)
    for row in range(len(actions)):
        counts[actions[row]] += 1
        binary &= (rewards[row] == 0) | (rewards[row] == 1)
        name = np.uint64(names[actions[row]])
        # Rounded, so that saving a file again with fewer digits does not change its hash.
        content += scramble(name + np.uint64(np.float32(rewards[row] + 0.0).view(np.uint32)))
        order += scramble(name + np.uint64(places[row]))
    hashes[0], hashes[1] = content, order
    return binary


@chunk_kernel
def _reach(actions: Ints, propensities: Floats, counts: Ints) -> Floats:
    sums = np.zeros(len(counts))
    for row in range(len(actions)):
        sums[actions[row]] += 1 / propensities[row]
    return sums


@chunk_kernel
def _bin_propensities(actions: Ints, propensities: Floats, bins: Floats) -> None:
    """p and 1 − p fall in mirrored bins, since no round number lies on an edge."""
    for row in range(len(actions)):
        at = int(_MIDDLE_BIN + 0.5 + (propensities[row] - 0.5) * (2 * _MIDDLE_BIN - 0.29))
        bins[actions[row], 0, at] += 1
        bins[actions[row], 1, at] += propensities[row]
