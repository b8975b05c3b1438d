"""A covariance held as a root S, with S @ S.T the covariance, which keeps it positive definite.

S is 0 above its diagonal blocks, so that using it takes about half the work. The update is
Potter's within a block and Carlson's (1973) from block to block, which keeps it so.
"""

import math

import numpy as np

from regretless.core.arrays import Singles
from regretless.core.kernel import kernel
from regretless.core.matrices import LANES, aligned, reflect


def triangular(roots: Singles) -> Singles:
    """Roots of the same covariances in that form, from any."""
    blocks = np.arange(roots.shape[1]) // LANES
    if roots[:, blocks[:, None] < blocks].any():
        roots = np.linalg.qr(roots.mT.astype(float)).R.mT.astype(np.float32)
    return aligned(roots)


@kernel
def shrink(root: Singles, errors: Singles, precision: float, pull: Singles) -> None:
    """Take in a measurement of this precision, of features x whose x @ root is `errors[0]`.

    `pull[0]` is a vector in the root's coordinates, and changes so that root @ pull stays.
    """
    width = len(root)
    blocks, whole = (width + LANES - 1) // LANES, width // LANES
    # The variance of the measurement, in units of its noise, from each block on.
    spreads, pulled = np.ones(blocks + 1), np.zeros(blocks)
    for block in range(blocks - 1, -1, -1):
        squares = 0.0
        for axis in range(LANES * block, min(LANES * (block + 1), width)):
            squares += errors[0, axis] * errors[0, axis]
            pulled[block] += errors[0, axis] * pull[0, axis]
        spreads[block] = spreads[block + 1] + precision * squares
    gains, earlier = np.empty((2, blocks), np.float32), 0.0
    for block in range(blocks):
        between = math.sqrt(spreads[block] * spreads[block + 1])
        gains[0, block] = -precision / (spreads[block] + between)
        gains[1, block] = -precision / between
        step = precision * (pulled[block] / (spreads[block + 1] + between) + earlier / between)
        for axis in range(LANES * block, min(LANES * (block + 1), width)):
            pull[0, axis] += step * errors[0, axis]
        earlier += pulled[block]

    for term in range(width):
        later = np.float32(0)
        if term >= LANES * whole:
            for axis in range(LANES * whole, width):
                later += root[term, axis] * errors[0, axis]
            for axis in range(LANES * whole, width):
                root[term, axis] += gains[0, whole] * later * errors[0, axis]
        for block in range(min(term // LANES, whole - 1), -1, -1):
            later += reflect(
                root, errors, term, LANES * block, gains[0, block], gains[1, block] * later
            )
