"""A Numba SIMD type of 16 float32 lanes, so that one operation processes a block of pixels.

LLVM splits the vector to the processor's register width (SSE, AVX, NEON). Arithmetic and
comparisons are element-wise, and a scalar operand is broadcast to all lanes.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .jit import compile_inline

LANE_COUNT = 16
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_INT_VECTOR = ir.VectorType(ir.IntType(32), LANE_COUNT)
_BIT_VECTOR = ir.VectorType(ir.IntType(1), LANE_COUNT)

Lanes = Any  # the vector type, for annotations


class _VectorType(types.Type):
    def __init__(self, name: str, llvm_type: ir.Type) -> None:
        self.llvm_type = llvm_type
        super().__init__(name)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.llvm_type)


LANES_TYPE = _VectorType("gsvton_lanes", _FLOAT_VECTOR)
MASK_TYPE = _VectorType("gsvton_flags", _BIT_VECTOR)


def _make_lowering(emit_ir: Callable[..., Any]) -> Callable[..., Any]:
    """Return a Numba lowering of `emit_ir(builder, *vectors)` that broadcasts scalar arguments."""

    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def to_vector(value: Any, value_type: Any) -> Any:
            if isinstance(value_type, _VectorType):
                return value
            scalar = context.cast(builder, value, value_type, types.float32)
            first_lane = builder.insert_element(
                _FLOAT_VECTOR(ir.Undefined), scalar, cgutils.int32_t(0)
            )
            return builder.shuffle_vector(first_lane, first_lane, _INT_VECTOR(None))

        return emit_ir(builder, *map(to_vector, arguments, signature.args))

    return lower_call


def _define_operator(
    operators: list[Any], result_type: _VectorType, emit_ir: Callable[..., Any]
) -> None:
    def infer_type(left: Any, right: Any) -> Any:
        return (
            result_type if isinstance(left, _VectorType) or isinstance(right, _VectorType) else None
        )

    for operation in operators:
        type_callable(operation)(lambda context: infer_type)
        lower_builtin(operation, _VectorType, _VectorType)(_make_lowering(emit_ir))
        lower_builtin(operation, _VectorType, types.Number)(_make_lowering(emit_ir))
        lower_builtin(operation, types.Number, _VectorType)(_make_lowering(emit_ir))


_FMA_FLAGS = ("contract",)  # no reassociation, which would cancel the rounding in exp2
_define_operator(
    [operator.add, operator.iadd], LANES_TYPE, lambda b, x, y: b.fadd(x, y, flags=_FMA_FLAGS)
)
_define_operator(
    [operator.sub, operator.isub], LANES_TYPE, lambda b, x, y: b.fsub(x, y, flags=_FMA_FLAGS)
)
_define_operator([operator.mul], LANES_TYPE, lambda b, x, y: b.fmul(x, y, flags=_FMA_FLAGS))
_define_operator([operator.truediv], LANES_TYPE, lambda b, x, y: b.fdiv(x, y))
_define_operator([operator.gt], MASK_TYPE, lambda b, x, y: b.fcmp_ordered(">", x, y))
_define_operator([operator.lt], MASK_TYPE, lambda b, x, y: b.fcmp_ordered("<", x, y))
_define_operator([operator.and_], MASK_TYPE, lambda b, x, y: b.and_(x, y))
# If either operand is NaN, the result is the second operand.
_define_operator([min], LANES_TYPE, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
_define_operator([max], LANES_TYPE, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@intrinsic
def broadcast_scalar(typing_context: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    return LANES_TYPE(scalar), _make_lowering(lambda builder, vector: vector)


@intrinsic
def select_lanes(typing_context: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where `mask` is set, and `if_false` in the others."""
    return LANES_TYPE(mask, if_true, if_false), _make_lowering(ir.IRBuilder.select)


@intrinsic
def sqrt_lanes(typing_context: Any, lanes: Any) -> Any:
    """Return the square root of each of `lanes`."""

    def emit_ir(builder: Any, vector: Any) -> Any:
        function_type = ir.FunctionType(_FLOAT_VECTOR, [_FLOAT_VECTOR])
        name = f"llvm.sqrt.v{LANE_COUNT}f32"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, [vector])

    return LANES_TYPE(lanes), _make_lowering(emit_ir)


@intrinsic
def has_true_lane(typing_context: Any, mask: Any) -> Any:
    """Return whether any lane of `mask` is set."""

    def emit_ir(builder: Any, bits: Any) -> Any:
        packed = builder.bitcast(bits, ir.IntType(LANE_COUNT))
        return builder.icmp_unsigned("!=", packed, packed.type(0))

    return types.boolean(mask), _make_lowering(emit_ir)


@intrinsic
def sum_lanes(typing_context: Any, lanes: Any) -> Any:
    """Return the float32 sum of `lanes`, by pairwise reduction."""

    def emit_ir(builder: Any, vector: Any) -> Any:
        width = LANE_COUNT
        while width := width // 2:
            index_type = ir.VectorType(cgutils.int32_t, width)
            low = builder.shuffle_vector(vector, vector, index_type(list(range(width))))
            high = builder.shuffle_vector(vector, vector, index_type(list(range(width, 2 * width))))
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, cgutils.int32_t(0))

    return types.float32(lanes), _make_lowering(emit_ir)


def _emit_element_pointer(
    context: Any, builder: Any, signature: Any, arguments: Any, element_type: ir.Type
) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), element_type.as_pointer())


@intrinsic
def load_lanes(typing_context: Any, array: Any, offset: Any) -> Any:
    """Return 16 values of contiguous float32 `array` from flat `offset`. Not bounds-checked."""

    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            _emit_element_pointer(context, builder, signature, arguments, _FLOAT_VECTOR), align=4
        )

    return LANES_TYPE(array, types.intp), lower_call


@intrinsic
def store_lanes(typing_context: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write the 16 `lanes` to contiguous float32 `array` at flat `offset`. Not bounds-checked."""

    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _emit_element_pointer(context, builder, signature, arguments, _FLOAT_VECTOR)
        builder.store(arguments[2], address, align=4)

    return types.void(array, types.intp, lanes), lower_call


@intrinsic
def prefetch_element(typing_context: Any, array: Any, offset: Any) -> Any:
    """Prefetch the element at the flat `offset` of `array` into the CPU cache."""

    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _emit_element_pointer(context, builder, signature, arguments, ir.IntType(8))
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        llvm_prefetch = cgutils.get_or_insert_function(
            builder.module, function_type, "llvm.prefetch.p0"
        )
        read_access, max_locality, data_cache = map(cgutils.int32_t, (0, 3, 1))
        builder.call(llvm_prefetch, [address, read_access, max_locality, data_cache])

    return types.void(array, types.intp), lower_call


@intrinsic
def _scale_by_power_of_two(typing_context: Any, lanes: Any, biased_exponent: Any) -> Any:
    def emit_ir(builder: Any, vector: Any, exponent: Any) -> Any:
        shifted = builder.shl(
            builder.bitcast(exponent, _INT_VECTOR), _INT_VECTOR([23] * LANE_COUNT)
        )
        return builder.bitcast(
            builder.add(builder.bitcast(vector, _INT_VECTOR), shifted), _FLOAT_VECTOR
        )

    return LANES_TYPE(lanes, biased_exponent), _make_lowering(emit_ir)


LOG2_E = 1 / math.log(2)
_ROUNDING_BIAS = 1.5 * 2**23  # adding it leaves the nearest integer in the low mantissa bits


@compile_inline
def exp2(exponent: Lanes) -> Lanes:
    """Return 2 ** `exponent`, for -126 to 127, with a relative error of a few parts per million."""
    rounded = exponent + _ROUNDING_BIAS
    f = exponent - (rounded - _ROUNDING_BIAS)
    mantissa = 1.0 + f * (0.69312420 + f * (0.24022649 + f * (0.05590642 + f * 0.00963876)))
    return _scale_by_power_of_two(mantissa, rounded)
