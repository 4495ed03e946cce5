"""CPU instructions that Numba does not expose. LLVM emulates those that the CPU lacks."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WORD_BITS = 64
"""The number of pixels that are compared at once, with one result bit each."""


def _generate_pointer_cast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))


@intrinsic
def as_float_pointer(typing_context: Any, address: Any) -> Any:
    return types.CPointer(types.float32)(address), _generate_pointer_cast


@intrinsic
def as_double_pointer(typing_context: Any, address: Any) -> Any:
    return types.CPointer(types.float64)(address), _generate_pointer_cast


@intrinsic
def as_uint32_pointer(typing_context: Any, address: Any) -> Any:
    return types.CPointer(types.uint32)(address), _generate_pointer_cast


@intrinsic
def compute_range_bitmask(typing_context: Any, address: Any, low: Any, high: Any) -> Any:
    """Return a word whose bit i is set if `low <= values[i] <= high`, for floats at `address`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = ir.VectorType(ir.FloatType(), WORD_BITS)
        values = builder.load(builder.inttoptr(arguments[0], vector_type.as_pointer()), align=4)
        broadcast_mask = ir.Constant(ir.VectorType(ir.IntType(32), WORD_BITS), None)
        zeros = ir.Constant(vector_type, None)
        lows, highs = (
            builder.shuffle_vector(
                builder.insert_element(zeros, bound, ir.IntType(32)(0)), zeros, broadcast_mask
            )
            for bound in arguments[1:]
        )
        above, below = (
            builder.fcmp_ordered("<=", lows, values),
            builder.fcmp_ordered("<=", values, highs),
        )
        return builder.bitcast(builder.and_(above, below), ir.IntType(WORD_BITS))

    return types.uint64(types.int64, types.float32, types.float32), generate_code


@intrinsic
def count_set_bits(typing_context: Any, bits: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.uint64(types.uint64), generate_code


@intrinsic
def count_trailing_zeros(typing_context: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit. `bits` must not be zero."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.uint64(types.uint64), generate_code


@intrinsic
def prefetch_cache_line(typing_context: Any, address: Any) -> Any:
    """Prefetch the cache line at `address`. This is a hint, so any address is safe."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer_type, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer_type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer_type], function_type)
        read_access, max_locality, data_cache = int32(0), int32(3), int32(1)
        builder.call(
            function,
            [builder.inttoptr(arguments[0], pointer_type), read_access, max_locality, data_cache],
        )

    return types.void(address), generate_code
