"""SIMD arithmetic on 16 three-dimensional vectors at a time, and their gathers and scatters.

A row array is a contiguous float32 array (N, 4) of a vector and one scalar per row. A block array
is a contiguous array (B, C, 16) of C fields for each of B blocks. Nothing is bounds-checked.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..render.cpu.jit import compile_inline
from ..render.cpu.simd import (
    LANE_COUNT,
    LANES_TYPE,
    MASK_TYPE,
    Lanes,
    load_lanes,
    select_lanes,
    store_lanes,
)

Vectors = tuple[Lanes, Lanes, Lanes]

ROW_WIDTH = 4
TINY = 1e-20  # keeps a divisor positive; far below any squared length or area in SI units
_ROW = ir.VectorType(ir.FloatType(), ROW_WIDTH)
_COLUMNS_TYPE = types.UniTuple(LANES_TYPE, ROW_WIDTH)


def pack_rows(vectors: np.ndarray, scalars: np.ndarray | float = 0.0) -> np.ndarray:
    """Return the row array (..., 4) of `vectors` (..., 3) and `scalars` (...)."""
    rows = np.empty((*vectors.shape[:-1], ROW_WIDTH), np.float32)
    rows[..., :3], rows[..., 3] = vectors, scalars
    return rows


def _emit_shuffle(builder: Any, first: Any, second: Any, indices: list[int]) -> Any:
    mask = ir.VectorType(cgutils.int32_t, len(indices))(indices)
    return builder.shuffle_vector(first, second, mask)


def _emit_transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """Transpose the 4 x 4 matrix in each group of four lanes of the four `vectors`."""

    def interleave(pair: list[Any], pattern: tuple[int, ...]) -> Any:
        starts = range(0, LANE_COUNT, ROW_WIDTH)
        return _emit_shuffle(builder, pair[0], pair[1], [s + k for s in starts for k in pattern])

    other = LANE_COUNT
    return [
        interleave([interleave(vectors[:2], singles), interleave(vectors[2:], singles)], pairs)
        for singles in ((0, other, 1, other + 1), (2, other + 2, 3, other + 3))
        for pairs in ((0, 1, other, other + 1), (2, 3, other + 2, other + 3))
    ]


def _emit_row_pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return 16 row addresses, from the arguments (rows, indices or None, offset)."""
    rows = context.make_array(signature.args[0])(context, builder, arguments[0])
    first_row = builder.bitcast(rows.data, _ROW.as_pointer())
    offsets = [builder.add(arguments[2], cgutils.intp_t(lane)) for lane in range(LANE_COUNT)]
    if isinstance(signature.args[1], types.Array):
        indices = context.make_array(signature.args[1])(context, builder, arguments[1])
        offsets = [builder.load(builder.gep(indices.data, [offset])) for offset in offsets]
    return [builder.gep(first_row, [offset]) for offset in offsets]


@intrinsic
def _gather_columns(typing_context: Any, rows: Any, indices: Any, offset: Any) -> Any:
    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _emit_row_pointers(context, builder, signature, arguments)
        loaded = [builder.load(pointer, align=4) for pointer in pointers]
        for width in (2 * ROW_WIDTH, LANE_COUNT):
            loaded = [
                _emit_shuffle(builder, loaded[start + k], loaded[start + k + 4], list(range(width)))
                for start in range(0, len(loaded), 8)
                for k in range(4)
            ]
        return context.make_tuple(builder, _COLUMNS_TYPE, _emit_transpose(builder, loaded))

    return _COLUMNS_TYPE(rows, indices, types.intp), lower_call


@intrinsic
def _scatter_columns(
    typing_context: Any, rows: Any, indices: Any, offset: Any, columns: Any
) -> Any:
    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        groups = _emit_transpose(builder, cgutils.unpack_tuple(builder, arguments[3]))
        for lane, pointer in enumerate(_emit_row_pointers(context, builder, signature, arguments)):
            start, group = lane - lane % ROW_WIDTH, groups[lane % ROW_WIDTH]
            row = _emit_shuffle(builder, group, group, list(range(start, start + ROW_WIDTH)))
            builder.store(row, pointer, align=4)

    return types.void(rows, indices, types.intp, columns), lower_call


@intrinsic
def compute_square_root(typing_context: Any, lanes: Any) -> Any:
    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(arguments[0].type, [arguments[0].type])
        name = f"llvm.sqrt.v{LANE_COUNT}f32"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, name), arguments
        )

    return LANES_TYPE(lanes), lower_call


@intrinsic
def expand_bits(typing_context: Any, bits: Any) -> Any:
    """Return the mask whose lane k is bit k of the uint16 `bits`."""

    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], MASK_TYPE.llvm_type)

    return MASK_TYPE(types.uint16), lower_call


@compile_inline
def gather_rows(rows: Any, indices: Any, block: int, field: int) -> tuple[Vectors, Lanes]:
    """Return the vectors and scalars of `rows[indices[block, field]]`."""
    x, y, z, w = _gather_columns(rows, indices, (block * indices.shape[1] + field) * LANE_COUNT)
    return (x, y, z), w


@compile_inline
def scatter_rows(
    rows: Any, indices: Any, block: int, field: int, vectors: Vectors, scalars: Lanes
) -> None:
    """Write `vectors` and `scalars` to `rows[indices[block, field]]`."""
    offset = (block * indices.shape[1] + field) * LANE_COUNT
    _scatter_columns(rows, indices, offset, (vectors[0], vectors[1], vectors[2], scalars))


@compile_inline
def load_rows(rows: Any, block: int) -> tuple[Vectors, Lanes]:
    """Return the vectors and scalars of the 16 consecutive rows of `block`."""
    x, y, z, w = _gather_columns(rows, None, block * LANE_COUNT)
    return (x, y, z), w


@compile_inline
def store_rows(rows: Any, block: int, vectors: Vectors, scalars: Lanes) -> None:
    _scatter_columns(rows, None, block * LANE_COUNT, (vectors[0], vectors[1], vectors[2], scalars))


@compile_inline
def get_row(rows: Any, index: int) -> Vectors:
    """Return the vector of one row as three scalars, which the arithmetic below also accepts."""
    row = np.uintp(index)  # an unsigned index needs no wraparound check
    return rows[row, 0], rows[row, 1], rows[row, 2]


@compile_inline
def load_field(blocks: Any, block: int, field: int) -> Lanes:
    return load_lanes(blocks, (block * blocks.shape[1] + field) * LANE_COUNT)


@compile_inline
def store_field(blocks: Any, block: int, field: int, lanes: Lanes) -> None:
    store_lanes(blocks, (block * blocks.shape[1] + field) * LANE_COUNT, lanes)


@compile_inline
def load_vectors(blocks: Any, block: int, field: int) -> Vectors:
    """Return the three consecutive fields that start at `field`."""
    return (
        load_field(blocks, block, field),
        load_field(blocks, block, field + 1),
        load_field(blocks, block, field + 2),
    )


@compile_inline
def store_vectors(blocks: Any, block: int, field: int, vectors: Vectors) -> None:
    store_field(blocks, block, field, vectors[0])
    store_field(blocks, block, field + 1, vectors[1])
    store_field(blocks, block, field + 2, vectors[2])


@compile_inline
def maximum(first: Lanes, second: Lanes) -> Lanes:
    return select_lanes(first > second, first, second)


@compile_inline
def minimum(first: Lanes, second: Lanes) -> Lanes:
    return select_lanes(first < second, first, second)


@compile_inline
def dot(first: Vectors, second: Vectors) -> Lanes:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@compile_inline
def cross(first: Vectors, second: Vectors) -> Vectors:
    return (
        first[1] * second[2] - first[2] * second[1],
        first[2] * second[0] - first[0] * second[2],
        first[0] * second[1] - first[1] * second[0],
    )


@compile_inline
def compute_length(vectors: Vectors) -> Lanes:
    """Return the Euclidean norm, which is never 0."""
    return compute_square_root(dot(vectors, vectors) + TINY)


@compile_inline
def subtract(first: Vectors, second: Vectors) -> Vectors:
    return first[0] - second[0], first[1] - second[1], first[2] - second[2]


@compile_inline
def scale(vectors: Vectors, factor: Lanes) -> Vectors:
    return vectors[0] * factor, vectors[1] * factor, vectors[2] * factor


@compile_inline
def add_scaled(base: Vectors, vectors: Vectors, factor: Lanes) -> Vectors:
    """Return `base + factor * vectors`."""
    return (
        base[0] + vectors[0] * factor,
        base[1] + vectors[1] * factor,
        base[2] + vectors[2] * factor,
    )


@compile_inline
def blend(first: Vectors, second: Vectors, third: Vectors, weights: Vectors) -> Vectors:
    """Return the sum of three vectors, each multiplied by its component of `weights`."""
    return add_scaled(add_scaled(scale(first, weights[0]), second, weights[1]), third, weights[2])
