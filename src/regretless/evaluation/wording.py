"""Figures and diagnostics in plain words."""

import math
from typing import NamedTuple

from regretless.evaluation.betting import Estimate
from regretless.evaluation.estimator import Answers, Estimator
from regretless.logs.log import Log


class Style(NamedTuple):
    """How to write one log's rewards: as percentages if they are 0 or 1."""

    percent: bool
    decimals: int

    @staticmethod
    def of(log: Log, *estimates: Estimate) -> "Style":
        return Style.showing(log.is_rate, *estimates)

    @staticmethod
    def showing(percent: bool, *estimates: Estimate) -> "Style":
        """With enough digits to show the narrowest interval."""
        scale = 100 if percent else 1
        sizes = [size for e in estimates if (size := e.high - e.low) > 1e-12]
        decimals = 1 - math.floor(math.log10(min(sizes, default=1) * scale))
        return Style(percent, min(max(decimals, int(percent)), 12))

    def number(self, value: float, sign: str = "") -> str:
        value = round(value * (100 if self.percent else 1), 12) + 0.0  # a small loss keeps its sign
        return f"{value:{sign},.{self.decimals}f}"

    def level(self, value: float) -> str:
        return self.number(value) + "%" * self.percent

    def change(self, value: float, sign: str = "+") -> str:
        return self.number(value, sign) + " points" * self.percent

    def levels(self, estimate: Estimate) -> str:
        return f"{self.level(estimate.low)} to {self.level(estimate.high)}"

    def changes(self, estimate: Estimate) -> str:
        return f"{self.number(estimate.low, '+')} to {self.number(estimate.high, '+')}"


def percentages(relative: Estimate) -> str:
    digits = 1 if relative.high - relative.low < 0.2 else 0
    return "{:+.{d}%} ({:+.{d}%} to {:+.{d}%})".format(*relative, d=digits)


def interval_notes(estimator: Estimator, answers: Answers, proven: list[str]) -> list[str]:
    """`proven` names the figures that got a proven interval without anyone asking for it."""
    log, notes = estimator.log, []
    low, high = sorted(log.objective.sign * end + 0.0 for end in estimator.reward_range(answers))
    if estimator.guaranteed or estimator.monitoring:
        notes.append("The intervals are proven: they hold at any sample size, and so are wider.")
        if estimator.monitoring and (log.unit is not None or not log.recorded_propensities):
            notes.append(
                "The proof covers repeated looks only for separate rows that record their "
                "propensities, so here it is for one look."
            )
    else:
        notes.append(
            "The intervals are calibrated for one look at the log. Pass --guaranteed for wider "
            "ones that are proven at any sample size."
        )
        if proven:
            notes[-1] = (
                f"Too few rows carry the weight to trust a calibrated interval for "
                f"{', '.join(proven)}. A proven one, which is wider, is given there instead."
            )
    if estimator.assumed and estimator.assumed.left_out:
        notes.append(
            f"The proof assumes rewards from {low:,.6g} to {high:,.6g}, a range that holds all of "
            f"this log's. It leaves out the random {estimator.assumed.left_out:.0%} of rows that "
            "the range began from. If you know the range, pass --reward-range to narrow it."
        )
    if estimator.assumed and log.min_propensity is None:
        notes.append(
            "The smallest probability that the logger could give an action is not known, so the "
            "proof allows for any. Pass --min-propensity, or --randomized for fixed odds, to "
            "narrow the intervals."
        )
    if answers.rows_cut:
        cut = log.objective.sign * answers.rewards.mean
        uncut = cut + log.objective.sign * answers.removed / answers.rows
        notes.append(
            f"{answers.rows_cut:,} of the rewards ({100 * answers.rows_cut / answers.rows:.2g}%) "
            f"lay outside {low:,.12g} to {high:,.12g} and were cut to that range, which moved the "
            f"mean reward from {uncut:,.4g} to {cut:,.4g}. The intervals are for the cut rewards. "
            "Leave out --reward-range to cut nothing."
        )
    if log.unit is not None:
        notes.append(f"The intervals treat the rows of each {log.unit} as one observation.")
    return notes
