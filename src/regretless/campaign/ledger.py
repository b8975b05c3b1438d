"""The decisions that a model has learned, each with the reward that it had."""

import zlib

import numpy as np
import polars as pl

from regretless.campaign.decision_ids import by_batch, refuse_lost_rows
from regretless.core.arrays import Floats, Ints, Mask
from regretless.core.errors import InputError
from regretless.core.model_file import State

_SAME_REWARD = 1e-5  # relative, so that a file saved again with fewer digits has not changed


class Ledger:
    """For each batch, the gaps between its row numbers and their rewards, both compressed."""

    def __init__(self, batches: State) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return sum(len(self._read(batch)[0]) for batch in self.batches)

    def rewards_of(self, ids: pl.DataFrame) -> Floats:
        """The reward learned for each `batch` and `row`, or NaN."""
        found = np.full(len(ids), np.nan)
        for batch, own in by_batch(ids.with_row_index()):
            if batch in self.batches:
                rows, rewards = self._read(batch)
                wanted = own["row"].to_numpy()
                at = np.searchsorted(rows, wanted).clip(max=len(rows) - 1)
                found[own["index"].to_numpy()] = np.where(rows[at] == wanted, rewards[at], np.nan)
        return found

    def add(self, ids: pl.DataFrame, rewards: Floats) -> None:
        for batch, own in by_batch(ids.with_columns(reward=rewards)):
            rows, values = own["row"].to_numpy(), own["reward"].to_numpy()
            if batch in self.batches:
                rows, values = map(np.append, (rows, values), self._read(batch))
            rows, first = np.unique(rows, return_index=True)
            packed = np.diff(rows, prepend=0).astype("<i8"), values[first].astype("<f8")
            self.batches[batch] = [np.frombuffer(zlib.compress(p.data), np.uint8) for p in packed]

    def refuse_lost_rows(self, earlier: "Ledger") -> None:
        """In any batch of which it has other rows than it had `earlier`."""
        for batch, packed in self.batches.items():
            if packed is not earlier.batches.get(batch):
                refuse_lost_rows(batch, self._read(batch)[0])

    def count_missing_from(self, other: "Ledger") -> int:
        return sum(
            int(np.isin(self._read(batch)[0], other._read(batch)[0], invert=True).sum())
            if batch in other.batches
            else len(self._read(batch)[0])
            for batch in self.batches
        )

    def _read(self, batch: str) -> tuple[Ints, Floats]:
        gaps, rewards = map(zlib.decompress, self.batches[batch])
        return np.cumsum(np.frombuffer(gaps, "<i8")), np.frombuffer(rewards, "<f8")


def differ(first: Floats, second: Floats) -> np.ndarray:
    return ~np.isclose(first, second, rtol=_SAME_REWARD, atol=0)


def first_copies(ids: pl.DataFrame, amounts: Floats) -> Mask:
    """Whether each row is its decision's first. Refuses copies whose outcomes differ."""
    numbered = ids.with_row_index().select(pl.col("index").first().over("batch", "row"))
    first = numbered["index"].to_numpy()
    for row, outcome in np.argwhere(differ(amounts, amounts[first]))[:1].tolist():
        raise InputError(
            f"Row {ids['row'][row]:,} of batch {ids['batch'][row]} is in the results twice, with "
            f"the rewards {amounts[first[row], outcome]:g} and {amounts[row, outcome]:g}. "
            "Give each decision one row, with its latest and whole reward."
        )
    return first == np.arange(len(ids))  # type: ignore[no-any-return]
