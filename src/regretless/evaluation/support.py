"""Whether the logger could have made a policy's choices. Where it could not, a log cannot tell."""

from dataclasses import dataclass

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.errors import InputError, listed
from regretless.evaluation.measurement import Measurement
from regretless.evaluation.targets import Choices
from regretless.logs.log import Log
from regretless.logs.rows import Rows
from regretless.tables.lookalikes import lookalike_notes

_MOST_UNSEEN = 0.01  # of the policy's choices; the interval widens to allow for any reward there


@dataclass(frozen=True)
class Support:
    rows: int
    covered: float  # how many of the policy's choices the logger could have made
    recorded: int  # rows that hold the logger's probability of every action
    missed: frozenset[str]  # actions among the other choices

    @staticmethod
    def of(rows: Rows, choices: Choices, weights: Floats, tried: np.ndarray) -> "Support":
        logger = rows.logger_probabilities()
        possible = tried[None] if logger is None else logger != 0
        missed = np.flatnonzero(((choices.probabilities > 0) & ~possible).any(axis=0))
        covered = (choices.probabilities * possible).sum(axis=1)
        if rows.probabilities.max() >= 1:  # there the logger could do nothing else
            covered = np.where(rows.probabilities >= 1, weights, covered)
        return Support(
            len(rows),
            float(np.mean(covered + 1 - choices.above) * len(rows)),
            0 if rows.offers is None else int(rows.offers.recorded.sum()),
            frozenset([*choices.strangers, *(rows.names[code] for code in missed)]),
        )

    def __add__(self, other: "Support") -> "Support":
        counts = (
            self.rows + other.rows,
            self.covered + other.covered,
            self.recorded + other.recorded,
        )
        return Support(*counts, self.missed | other.missed)

    @property
    def unseen(self) -> float:
        share = 1 - self.covered / self.rows
        return share if share > 1e-9 else 0.0


def refuse_unsupported(log: Log, whose: str, value: Measurement, support: Support) -> None:
    # Where every action's probability was recorded, `unseen` is exact. Light weights then mean
    # only that the rare actions have not come up yet, which the intervals allow for.
    exact = log.randomized or support.recorded == support.rows
    if support.unseen > _MOST_UNSEEN:
        missed = sorted(support.missed)
        which = f", such as {listed(missed)}" if missed else ": it had no choice in those rows"
        cause = f"{support.unseen:.0%} of {whose}'s choices are ones that the logger never could "
        cause += f"make{which}. The log's actions are {listed(log.actions)}"
    elif not value.first.weights:
        cause = f"in no row did the logger take the action that {whose} would"
    elif not exact and value.falls_short(log.min_propensity or log.summary.smallest):
        cause = (
            f"{whose}'s weights average {value.mean_weight:.2g}, not 1. Either it often picks an "
            "action that the logger could not pick in that context, or rows were removed by "
            "action, or the propensities are too high. If every action had a small probability "
            "and has not come up yet, give that as --min-propensity"
        )
    else:
        return
    raise InputError(" ".join([f"This log cannot tell: {cause}.", *lookalike_notes(log.actions)]))
