"""What a campaign earned over its holdout, in total and by batch."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from regretless.campaign.decision_ids import batch_time, by_batch
from regretless.campaign.results import Results, is_rate
from regretless.core.arrays import Ints
from regretless.core.errors import InputError, shown
from regretless.core.options import Range
from regretless.evaluation.betting import Estimate
from regretless.evaluation.evidence import Evidence
from regretless.evaluation.wording import Style

_FEWEST_IN_GROUP = 20  # of a stratum
_UNLIKELY = 1e-3


class Gain(NamedTuple):
    """Of one batch, or of all that can be compared. The mean is NaN for an empty group."""

    name: str
    rows: int
    holdout_rows: int
    mean: float  # of the rows that were not held out
    holdout_mean: float
    lift: Estimate | None

    @property
    def total(self) -> Estimate | None:
        return self.lift and self.lift.times(self.rows - self.holdout_rows)

    def to_dict(self) -> dict[str, Any]:
        counts = {"rows": self.rows, "holdout_rows": self.holdout_rows}
        estimates = {"lift": self.lift, "total": self.total}
        return counts | {name: each and each.to_dict() for name, each in estimates.items()}


@dataclass(frozen=True)
class CampaignReport:
    results: Results
    overall: Gain
    lift: Estimate  # the overall one, which is never None
    batches: list[Gain]
    outcomes: list[Gain]  # of each that has a name
    notes: list[str]

    @property
    def direction(self) -> int:
        """1 if the campaign is shown to do better than its holdout, and -1 if worse."""
        shown = (self.lift.low > 0) - (self.lift.high < 0)
        return -shown if self.results.minimize else shown

    @property
    def headline(self) -> str:
        return {
            1: "The campaign did better than its holdout",
            0: "No difference from the holdout is shown yet",
            -1: "The campaign did worse than its holdout",
        }[self.direction]

    def explanation(self) -> list[str]:
        (_, rows, held, mean, holdout_mean, _), lift = self.overall, self.lift
        total = lift.times(rows - held)
        style, whole = self._styles
        lines = [
            f"In all, it changed {self.results.measure} by {whole.change(total.value)} "
            f"(95% interval {whole.changes(total)}) on the {rows - held:,} rows that it chose for.",
            f"That is {style.change(lift.value)} a row ({style.changes(lift)}): "
            f"{style.level(mean)}, against {style.level(holdout_mean)} on {held:,} held-out rows.",
        ]
        for each in self.outcomes:
            assert each.lift
            style = Style.showing(is_rate(self.results.outcomes[each.name]), each.lift)
            lines.append(
                f"The mean of {shown(each.name)} changed by {style.change(each.lift.value)} "
                f"({style.changes(each.lift)}), to {style.level(each.mean)}."
            )
        return lines

    def table(self) -> list[list[str]]:
        """A header, a row for each batch, and one for all."""
        style, whole = self._styles
        table = [["Batch", "Rows", "Held out", "Mean", "Holdout", "Lift", "Interval", "Total"]]
        gains = [*self.batches, self.overall]
        times = [batch_time(each.name) or each.name for each in gains]
        for at, (each, time) in enumerate(zip(gains, times, strict=True)):
            number = f" ({times[: at + 1].count(time)})" * (times.count(time) > 1)
            row = [time + number, f"{each.rows:,}", f"{each.holdout_rows:,}"]
            row += ["" if math.isnan(m) else style.level(m) for m in (each.mean, each.holdout_mean)]
            if each.lift and each.total:
                row += [style.number(each.lift.value, "+"), style.changes(each.lift)]
                row += [whole.change(each.total.value)]
            table.append(row + [""] * (len(table[0]) - len(row)))
        return table

    def to_dict(self) -> dict[str, Any]:
        return self.overall.to_dict() | {
            "rows": len(self.results.rows),
            "rows_compared": self.overall.rows,
            "batches": [{"batch": each.name, **each.to_dict()} for each in self.batches],
            "outcomes": {each.name: each.lift and each.lift.to_dict() for each in self.outcomes},
            "notes": self.notes,
        }

    @property
    def _styles(self) -> tuple[Style, Style]:
        """For a mean and for a total, with two digits of the interval's width."""
        total = self.lift.times(self.overall.rows)
        return Style.showing(self.results.binary, self.lift), Style.showing(False, total)


def report_on(results: Results) -> CampaignReport:
    rows = results.rows
    names = rows["batch"].unique(maintain_order=True)
    batch = rows["batch"].cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)
    rewards, held = rows["reward"].to_numpy(), rows["held"].to_numpy()
    if held.all() or not held.any():
        raise InputError(
            f"{'Every' if held.all() else 'No'} row of the results is in the holdout, so there is "
            "nothing to compare. decide sets its share with --holdout."
        )
    if np.ptp(rewards) == 0:
        raise InputError(f"Every reward is {rewards[0]:g}, so there is nothing to compare yet.")
    strata = _strata(np.bincount(batch), np.bincount(batch, held))[batch]
    ends = float(rewards.min()), float(rewards.max())
    overall = _gain("All", rows.filter(compared := strata >= 0), ends, strata[compared])
    if overall.lift is None:
        raise InputError("The results need at least two units in the holdout, and two outside it.")

    batches = [_gain(name, own, ends) for name, own in by_batch(rows)]
    outcomes = [
        _gain(name, rows.with_columns(reward=amounts).filter(compared), (0, 1), strata[compared])
        for name, amounts in results.outcomes.items()
    ]
    notes = list(results.notes)
    if overall.rows < len(rows):
        notes.append(
            f"The totals leave out {len(rows) - overall.rows:,} rows of batches in which none, or "
            "all, were held out."
        )
    return CampaignReport(results, overall, overall.lift, batches, outcomes, notes)


def _gain(name: str, rows: pl.DataFrame, ends: Range, strata: Ints | None = None) -> Gain:
    rewards, held, units = (rows[column].to_numpy() for column in ("reward", "held", "unit"))
    mean, other = (float(rewards[own].mean()) if own.any() else math.nan for own in (~held, held))
    if min(rows["unit"].filter(own).n_unique() for own in (~held, held)) < 2:
        return Gain(name, len(rows), int(held.sum()), mean, other, None)
    repeated = rows["unit"].n_unique() < len(rows)
    evidence = Evidence.of_holdout(held, rewards, units if repeated else None, strata)
    if not np.ptp(rewards):  # the other batches show how large an event would be
        evidence = replace(evidence, reward_range=ends)
    lift = evidence.lift(evidence.histogram.cells[1].max())
    return Gain(name, len(rows), int(held.sum()), mean, mean - lift.value, lift)


def _strata(sizes: Ints, held: np.ndarray) -> Ints:
    """Each batch's stratum, or -1. Small batches join their neighbours, to be comparable at all.

    A batch with one group is left out, unless it is so small that chance explains that.
    """
    mixed = (held > 0) & (held < sizes)
    share = held[mixed].sum() / sizes[mixed].sum() if mixed.any() else np.nan
    usable = mixed | (np.where(held > 0, share, 1 - share) ** sizes > _UNLIKELY)
    strata, stratum, groups = np.full(len(sizes), -1), 0, np.zeros(2)
    for batch in np.flatnonzero(usable):
        strata[batch] = stratum
        groups += held[batch], sizes[batch] - held[batch]
        if groups.min() >= _FEWEST_IN_GROUP:
            stratum, groups = stratum + 1, np.zeros(2)
    strata[strata == stratum] = max(stratum - 1, 0)  # what is left over joins the last
    return strata
