"""The one matrix product under projection, hashing, k-means and assignment.

A tile of rows is multiplied by a panel of 32 vectors with every partial sum in a register. Unlike
a BLAS call, this can sit inside a loop that also centres the rows and picks the nearest vector
while the tile is in cache, and a row's result never depends on the rows beside it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

PANEL = 32
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# As many rows as the vector registers can hold sums for.
TILE = 12 if "+avx512f" in _FEATURES else 3
_PREFETCHES = 3  # Cache lines requested at each step: more hide latency, but take up load slots.
_LINE = 64  # Bytes in a cache line.


def aligned(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A copy that starts on a cache line, so that no vector load straddles two."""
    dtype = np.dtype(dtype or array.dtype)
    size = array.size * dtype.itemsize
    space = np.empty(size + _LINE, np.uint8)
    copy = space[-space.ctypes.data % _LINE :][:size].view(dtype).reshape(array.shape)
    copy[...] = array
    return copy


def pack(vectors: np.ndarray) -> np.ndarray:
    """Lays (count, width) vectors out as (panels, width, PANEL), padded with zeros."""
    count, width = vectors.shape
    padded = np.zeros((count + -count % PANEL, width), np.float32)
    padded[:count] = vectors
    return aligned(padded.reshape(-1, PANEL, width).transpose(0, 2, 1))


def _prefetch(builder: Any, address: Any) -> None:
    word = ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), word(0), word(2), word(1)])


@intrinsic
def prefetch(_: Any, array: Any, item: Any) -> Any:
    """Starts to bring an item of a contiguous array into cache. One past the end does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        _prefetch(builder, builder.gep(data, [arguments[1]]))

    return types.void(array, types.intp), generate


@intrinsic
def multiply_tile(_: Any, tile: Any, panels: Any, index: Any, out: Any, upcoming: Any) -> Any:
    """`out[:, index * PANEL :][:, :PANEL] = tile @ panels[index]`, prefetching `upcoming` rows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:

        def size(value: int) -> Any:
            return context.get_constant(types.intp, value)

        def at(base: Any, row: Any, stride: Any, column: Any) -> Any:
            return builder.gep(base, [builder.add(builder.mul(row, stride), column)])

        rows, matrix, products, ahead = (
            context.make_array(signature.args[place])(context, builder, arguments[place])
            for place in (0, 1, 3, 4)
        )
        width = builder.extract_value(rows.shape, 1)
        word, vector = ir.IntType(32), ir.VectorType(ir.FloatType(), PANEL)
        first_lane = ir.Constant(ir.VectorType(word, PANEL), None)
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{PANEL}f32"
        )
        column = builder.mul(arguments[2], size(PANEL))
        panel = at(matrix.data, column, width, size(0))
        # The next tile's rows are fetched evenly over all the steps of all the panels.
        steps = builder.mul(width, builder.extract_value(matrix.shape, 0))
        items = builder.mul(builder.extract_value(ahead.shape, 1), size(TILE))
        pace = builder.add(builder.sdiv(items, steps), size(1))
        done = builder.mul(arguments[2], width)
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(TILE)]
        with cgutils.for_range(builder, width) as loop:
            step = builder.add(loop.index, done)
            for lane in range(_PREFETCHES):
                _prefetch(builder, at(ahead.data, step, pace, size(16 * lane)))
            line = builder.bitcast(at(panel, loop.index, size(PANEL), size(0)), vector.as_pointer())
            factors = builder.load(line, align=4)
            for row, total in enumerate(sums):
                value = builder.load(at(rows.data, size(row), width, loop.index))
                lone = builder.insert_element(vector(None), value, word(0))
                spread = builder.shuffle_vector(lone, lone, first_lane)
                updated = builder.call(multiply_add, [spread, factors, builder.load(total)])
                builder.store(updated, total)
        stride = builder.extract_value(products.shape, 1)
        for row, total in enumerate(sums):
            address = at(products.data, size(row), stride, column)
            target = builder.bitcast(address, vector.as_pointer())
            builder.store(builder.load(total), target, align=4)

    return types.void(tile, panels, types.intp, out, upcoming), generate
