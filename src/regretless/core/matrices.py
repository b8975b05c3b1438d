"""A matrix product whose rows do not depend on how many there are.

BLAS rounds one row differently from many, so a batch would now and then decide differently from
its rows. Here every sum runs in the same order, in tiles that stay in vector registers.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from regretless.core.arrays import Singles
from regretless.core.kernel import kernel

LANES = 16  # a width that is a multiple of this has no slow remainder

_SINGLE, _INDEX = ir.FloatType(), ir.IntType(32)


def _address(builder: Any, array: Any, row: Any, column: Any, kind: Any) -> Any:
    start = builder.mul(row, builder.extract_value(array.shape, 1))
    return builder.bitcast(builder.gep(array.data, [builder.add(start, column)]), kind.as_pointer())


def _multiply_add(builder: Any, factor: Any, line: Any, total: Any) -> Any:
    """factor × line + total, where `factor` is one number."""
    vector = line.type
    fused = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{vector.count}f32"
    )
    first = builder.insert_element(vector(None), factor, _INDEX(0))
    factors = builder.shuffle_vector(first, first, ir.VectorType(_INDEX, vector.count)(None))
    return builder.call(fused, [factors, line, total])


def _are_singles(*arrays: Any) -> bool:
    return all(array.layout == "C" and array.dtype == types.float32 for array in arrays)


def _tile(rows: int, width: int) -> Any:
    """Code for out[row : row + rows, column : column + width], from right's row `first` on."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        left, right, out = (
            context.make_array(signature.args[at])(context, builder, given[at]) for at in range(3)
        )
        row, column, first = given[3:]
        vector, last = ir.VectorType(_SINGLE, width), builder.extract_value(right.shape, 0)
        own_rows = [builder.add(row, row.type(offset)) for offset in range(rows)]
        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in own_rows]
        with cgutils.for_range(builder, last, start=first) as loop:
            line = builder.load(_address(builder, right, loop.index, column, vector), align=4)
            for i, total in zip(own_rows, totals, strict=True):
                factor = builder.load(_address(builder, left, i, loop.index, _SINGLE))
                builder.store(_multiply_add(builder, factor, line, builder.load(total)), total)
        for i, total in zip(own_rows, totals, strict=True):
            builder.store(builder.load(total), _address(builder, out, i, column, vector), align=4)

    def typed(_: Any, left: Any, right: Any, out: Any, row: Any, column: Any, first: Any) -> Any:
        signature = types.void(left, right, out, types.intp, types.intp, types.intp)
        return (signature, generate) if _are_singles(left, right, out) else None

    return intrinsic(typed)


_BLOCK, _LONG, _SHORT, _CELL = _tile(4, LANES), _tile(1, 4 * LANES), _tile(1, LANES), _tile(1, 1)
_MEDIUM = _tile(1, 2 * LANES)


@kernel
def multiply(left: Singles, right: Singles, out: Singles, rows: int, lower: bool) -> None:
    """out = left @ right for the first `rows` rows. `left` and `out` may have spare columns.

    If `lower`, `right` is 0 above its diagonal blocks of `LANES`, and most of that is not read.
    """
    width = right.shape[1]
    blocked, lanes = rows - rows % 4, width - width % LANES
    long, medium = 0 if lower else width - width % (4 * LANES), width - width % (2 * LANES)
    for column in range(0, lanes, LANES):
        for row in range(0, blocked, 4):
            _BLOCK(left, right, out, row, column, lower * column)
    for row in range(blocked, rows):
        for column in range(0, long, 4 * LANES):
            _LONG(left, right, out, row, column, lower * column)
        for column in range(long, medium, 2 * LANES):
            _MEDIUM(left, right, out, row, column, lower * column)
        if medium < lanes:
            _SHORT(left, right, out, row, medium, lower * medium)
    for row in range(rows):
        for column in range(lanes, width):
            _CELL(left, right, out, row, column, lower * lanes)


def _reflect(_: Any, matrix: Any, axis: Any, row: Any, column: Any, scale: Any, shift: Any) -> Any:
    """With x the `LANES` of a row from `column` on, and v those of `axis`, a matrix of one row:

    x += (scale × x·v + shift) × v. Returns x·v as it was.
    """

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        matrix, axis = (
            context.make_array(signature.args[at])(context, builder, given[at]) for at in range(2)
        )
        (row, column, scale, shift), vector = given[2:], ir.VectorType(_SINGLE, LANES)
        place = _address(builder, matrix, row, column, vector)
        x = builder.load(place, align=4)
        v = builder.load(_address(builder, axis, row.type(0), column, vector), align=4)
        add_up = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(_SINGLE, [_SINGLE, vector]),
            f"llvm.vector.reduce.fadd.v{LANES}f32",
        )
        dot = builder.call(add_up, [_SINGLE(-0.0), builder.fmul(x, v)], fastmath=("reassoc",))
        factor = builder.fadd(builder.fmul(scale, dot), shift)
        builder.store(_multiply_add(builder, factor, v, x), place, align=4)
        return dot

    single = types.float32
    signature = single(matrix, axis, types.intp, types.intp, single, single)
    return (signature, generate) if _are_singles(matrix, axis) else None


reflect: Any = intrinsic(_reflect)


@kernel
def dot(left: Singles, left_row: int, right: Singles, right_row: int) -> float:
    """Of two rows, over the width of `left`."""
    total = np.float32(0)
    for at in range(left.shape[1]):
        total += left[left_row, at] * right[right_row, at]
    return float(total)


def aligned(values: np.ndarray, shape: tuple[int, ...] | None = None) -> Singles:
    """A copy that starts on a cache line, which makes a product a quarter faster."""
    shape = shape or values.shape
    spare = np.empty(math.prod(shape) + 16, np.float32)
    copy = spare[-spare.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)
    copy[...] = values
    return copy
