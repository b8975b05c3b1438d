"""Telling distinct contexts apart, whatever the order of their columns."""

import math

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.errors import InputError
from regretless.core.kernel import kernel
from regretless.core.sampling import scramble

MAX_CONTEXTS = 1_000_000
MAX_CELLS = 50_000_000  # contexts × actions


def refuse_too_many_contexts(contexts: int, actions: int) -> None:
    if contexts > (most := min(MAX_CONTEXTS, MAX_CELLS // actions)):
        raise InputError(
            f"With {actions:,} actions, at most {most:,} distinct contexts can be kept apart. "
            "Leave out ids and continuous numbers, or use Bandit, which generalizes."
        )


def fingerprints(contexts: Contexts) -> Ints:
    """64 bits for each row. A missing value and an absent column give the same ones."""
    prints = np.empty(len(contexts), np.int64)
    _fingerprint_rows(contexts.cells, contexts.cells.view(np.uint64), contexts.layout.salts, prints)
    return prints


@kernel
def _fingerprint_rows(cells: Floats, bits: np.ndarray, salts: np.ndarray, prints: Ints) -> None:
    for row in range(len(cells)):
        total = np.uint64(0)
        for column in range(len(salts)):
            if not math.isnan(cells[row, column]):
                value = np.uint64(0) if cells[row, column] == 0 else bits[row, column]  # -0.0
                total += scramble(scramble(salts[column]) + scramble(value))
        prints[row] = np.int64(total)
