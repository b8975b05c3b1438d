"""The array types that cross into compiled kernels."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Singles: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.bool]


def frozen(cells: np.ndarray) -> np.ndarray:
    """A read-only view, as in Contexts, so that kernels compile once."""
    view = cells.view()
    view.flags.writeable = False
    return view


def with_room(array: np.ndarray, size: int) -> np.ndarray:
    """The array if it has `size` rows, and else a copy followed by zeros, with some to spare."""
    if size <= len(array):
        return array
    larger = np.zeros((size + size // 2, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
