"""A classification table as a world: the classes are the actions, and the right one pays 1."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from regretless.core.arrays import Ints
from regretless.core.errors import InputError, renumbered, shown
from regretless.core.frames import read_contexts
from regretless.features.identity import fingerprints
from regretless.policies import PolicyClass, Thresholds
from regretless.simulation.population import Population
from regretless.simulation.world import Rounds, pieces
from regretless.tables import read_table

MAX_CLASSES = 1_000
MAX_CELLS = 200_000_000  # rows × (classes + columns)

_QUICK_WORK = 4 * 10**9  # rows × classes × columns²; past it, one seed takes long enough


class LabelledTable(Population):
    """`source` is a file or a data frame. Every column but `label` is the context.

    By default the table is played once through, shuffled. Given a number of rounds, rows are
    drawn independently instead. Rows with no label are left out, and counted in `unlabelled`.
    """

    def __init__(self, source: Any, label: str) -> None:
        frame = read_table(source, text=[label])
        self.unlabelled = frame[label].null_count()
        labelled = frame[label].is_not_null()
        frame = frame.with_columns(frame[label].str.normalize("NFC")).filter(labelled)
        classes = frame[label].unique().to_list()
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise InputError(
                f"Column {shown(label)} has {len(classes):,} distinct values. The label must have "
                f"from 2 to {MAX_CLASSES:,}, since each is an action."
            )
        if len(frame) * (len(classes) + frame.width) > MAX_CELLS:
            raise InputError(
                f"Rows × (classes + columns) may be at most {MAX_CELLS:,}. Use a sample."
            )
        classes.sort(key=_naturally)
        self._labels = frame[label].cast(pl.Enum(classes)).to_physical().to_numpy().astype(np.int64)
        rows = len(frame)
        try:
            contexts = read_contexts(frame.drop(label) if frame.width > 1 else [None] * rows)
        except InputError as error:  # it counts the labelled rows, from 0
            places = labelled.arg_true() + 1
            raise renumbered(error, lambda row: f"{places[row]:,}") from None

        # Where rows share a context but not a label, an action's mean is its share of them.
        group = np.unique(fingerprints(contexts), return_inverse=True)[1]
        shares = np.zeros((group.max() + 1, len(classes)))
        np.add.at(shares, (group, self._labels), 1.0)
        shares /= shares.sum(axis=1, keepdims=True)
        self._labels_are_certain = bool(shares.max(axis=1).min() == 1)
        super().__init__(classes, contexts, np.full(rows, 1 / rows), shares[group])
        self.default_rounds = rows
        if rows * len(classes) * contexts.cells.shape[1] ** 2 > _QUICK_WORK:
            self.default_seeds = 1

    def stream(self, rounds: int, rng: np.random.Generator) -> Iterator[Rounds]:
        for piece in self._pieces(rounds):
            yield self._rounds(rng.integers(len(self.nu), size=piece.stop - piece.start), iid=True)

    def default_stream(self, rng: np.random.Generator) -> Iterator[Rounds]:
        order = rng.permutation(len(self.nu))
        return (self._rounds(order[piece], iid=False) for piece in self._pieces(len(order)))

    def default_policies(self) -> PolicyClass:
        return Thresholds(self.actions, self.contexts)

    def _pieces(self, rounds: int) -> Iterator[slice]:
        return pieces(rounds, len(self.actions) + self.contexts.cells.shape[1])

    def _rounds(self, rows: Ints, *, iid: bool) -> Rounds:
        rewards = np.zeros((len(rows), len(self.actions)))
        rewards[np.arange(len(rows)), self._labels[rows]] = 1.0
        # Without replacement, the rows already seen change the odds of an uncertain label.
        certain = self._labels_are_certain
        means = rewards if certain else self.means.take(rows, axis=0)
        return Rounds(self.contexts.take(rows), means, rewards, iid or certain, iid)

    def __str__(self) -> str:
        rows, columns = self.contexts.cells.shape
        left_out = f" ({self.unlabelled:,} more have no label)" if self.unlabelled else ""
        return f"{rows:,} rows{left_out}, {columns:,} columns, {super().__str__()}"


def _naturally(text: str) -> tuple[str, str]:
    """A key that sorts "2" before "10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text), text
