"""Knowing results again when they have no decision ids, however they are saved or sorted."""

from typing import Any

import numpy as np

from regretless.core.errors import InputError
from regretless.core.notes import Fingerprint
from regretless.features.identity import fingerprints
from regretless.logs.log import Log
from regretless.logs.rows import Rows, draws_for
from regretless.logs.summary import name_hashes

_TELLING = 30  # distinct rows, past which two batches will not match by chance
_UNLIKELY = 14.0  # minus the log of a one-in-a-million chance of the same draws


def refuse_repeat(log: Log, earlier: list[Fingerprint], worth: float) -> tuple[int, int]:
    """Returns the hashes by which to know this log again: in any order, and in its own.

    They are of the rewards times `worth`.
    """
    pieces, surprise = [], 0.0
    for rows in log.chunks():
        pieces.append(_row_hashes(rows, worth))
        surprise -= np.log(rows.probabilities).sum()
    # A model that has settled makes the same decisions for the same customers, round after round.
    if surprise >= _UNLIKELY and log.summary.order in [batch["order"] for batch in earlier]:
        raise _repeat("these decisions")
    hashes = np.concatenate(pieces)
    varied = len(np.unique(hashes[:10_000])) >= _TELLING
    bags = np.append(np.uint64(0), np.cumsum(hashes))
    sequences = np.cumsum(_mixed(hashes.view(np.int64) + np.arange(len(log))))
    for batch in earlier:
        size = batch["rows"]
        if "bag" not in batch or not min(_TELLING, len(log)) <= size <= len(log):
            continue
        starts = np.flatnonzero(varied & (bags[size:] - bags[:-size] == np.uint64(batch["bag"])))
        if len(starts) or int(sequences[size - 1]) == batch["sequence"]:
            first = int(starts[0]) if len(starts) else 0
            part = f"rows {first + 1:,} to {first + size:,} of this file"
            raise _repeat("these results" if size == len(log) else part)
    return int(bags[-1]), int(sequences[-1])


def _row_hashes(rows: Rows, worth: float) -> Any:
    rewards = (worth * rows.totals + 0.0).view(np.int64)
    outcomes = _mixed(name_hashes(rows)[rows.actions] + rewards).view(np.int64)
    return _mixed(outcomes + fingerprints(rows.contexts))


def _mixed(keys: Any) -> Any:
    return (draws_for(keys, 0) * 2.0**53).astype(np.uint64)


def _repeat(what: str) -> InputError:
    return InputError(
        f"The model has already learned from {what}, and would count them twice. It was not "
        "changed. If they are in fact new, pass --again. If they correct earlier results, give "
        "all results so far and pass --rebuild."
    )
