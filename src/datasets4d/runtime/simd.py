"""Unaligned loads and stores for numba kernels, on contiguous uint8 arrays. Nothing here checks bounds."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from datasets4d.runtime.jit import numba

types = numba.types
intrinsic: Any = numba.extending.intrinsic  # its hints count the typing context, which callers do not pass


def pointer_to(context: Any, builder: Any, array_type: Any, array: Any, index: Any, pointee: Any) -> Any:
    """In an intrinsic, the address of an array's item as a pointer to another type."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _copier(width: int) -> Callable[..., None]:
    @intrinsic
    def copy(_: Any, target: Any, to: Any, source: Any, start: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector = ir.VectorType(ir.IntType(8), width)
            loaded = builder.load(pointer_to(context, builder, source, values[2], values[3], vector), align=1)
            builder.store(loaded, pointer_to(context, builder, target, values[0], values[1], vector), align=1)
            return context.get_dummy_value()

        return types.void(target, types.int64, source, types.int64), generate

    return copy


# copyN(target, to, source, start) loads N bytes and then stores them, so the two places may overlap.
copy32 = _copier(32)


@intrinsic
def load64(_: Any, source: Any, start: Any) -> Any:
    """Eight bytes as a little-endian int64."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(pointer_to(context, builder, source, values[0], values[1], ir.IntType(64)), align=1)

    return types.int64(source, types.int64), generate
