"""Vectors of float32 for numba kernels whose loops the compiler does not vectorise. Nothing here checks bounds."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from datasets4d.runtime.jit import numba
from datasets4d.runtime.simd import intrinsic, pointer_to, types

_FLOAT, _LANE = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    """The numba type of `lanes` floats in registers."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector{lanes}")


@numba.extending.register_model(Vector)
class _VectorModel(numba.extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.lanes))


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(_FLOAT, lanes), None)
    first = builder.insert_element(empty, value, ir.Constant(_LANE, 0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_LANE, lanes), None))


def _filler(lanes: int) -> Callable[..., Any]:
    @intrinsic
    def full(_: Any, value: Any) -> Any:
        return Vector(lanes)(types.float32), lambda _, builder, __, values: _splat(builder, values[0], lanes)

    return full


# fullN(value) is a vector of N lanes.
full16, full64 = _filler(16), _filler(64)


@intrinsic
def add_weighted(_: Any, total: Any, weight: Any, array: Any, start: Any) -> Any:
    """`total + weight * array[start : start + lanes]`, for uint8 or float32. It rounds twice, alike on every CPU."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), total.lanes)
        loaded = builder.load(pointer_to(context, builder, array, values[2], values[3], stored), align=1)
        floats = loaded if array.dtype == types.float32 else builder.uitofp(loaded, values[0].type)
        return builder.fadd(values[0], builder.fmul(_splat(builder, values[1], total.lanes), floats))

    return total(total, types.float32, array, types.int64), generate


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write a vector into a float32 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], pointer_to(context, builder, array, values[0], values[1], values[2].type), align=1)
        return context.get_dummy_value()

    return types.void(array, types.int64, vector), generate
