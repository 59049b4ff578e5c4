"""Loads and stores at plain addresses, for kernels that have more streams than registers to spare for arrays.

Nothing here checks bounds, or keeps an array alive.
"""

from typing import Any

from llvmlite import ir

from datasets4d.runtime.simd import intrinsic, types

_BYTE, _LANE, _BIT = ir.IntType(8), ir.IntType(32), ir.IntType(1)
_VECTOR = ir.VectorType(_BYTE, 32)


def _load(builder: Any, address: Any, pointee: Any) -> Any:
    return builder.load(builder.inttoptr(address, pointee.as_pointer()), align=1)


def _store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


@intrinsic
def byte_at(_: Any, address: Any) -> Any:
    """One byte, as an int64."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(_load(builder, values[0], _BYTE), ir.IntType(64))

    return types.int64(types.int64), generate


@intrinsic
def gather32(_: Any, target: Any, source: Any, order: Any, is_reordered: Any) -> Any:
    """Store 32 bytes, of which byte i is byte `order[i]` of the 32 at `source`. All three are addresses.

    AVX2 does that without a branch. Any other CPU copies the bytes as they are unless `is_reordered`.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target, source, order, is_reordered = values
        loaded = _load(builder, source, _VECTOR)

        def store_reordered() -> None:
            indices, gathered = _load(builder, order, _VECTOR), ir.Constant(_VECTOR, None)
            for lane in (ir.Constant(_LANE, number) for number in range(32)):
                byte = builder.extract_element(loaded, builder.extract_element(indices, lane))
                gathered = builder.insert_element(gathered, byte, lane)
            _store(builder, target, gathered)

        _, _, features = context.codegen().magic_tuple()
        if "+avx2" in features:
            store_reordered()
        else:
            _store(builder, target, loaded)
            with builder.if_then(is_reordered, likely=False):
                store_reordered()
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64, types.boolean), generate


@intrinsic
def select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two int64, for a condition with no pattern. The compiler would otherwise make a branch of it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), generate


@intrinsic
def rarely(_: Any, condition: Any) -> Any:
    """The condition, marked as seldom true, so that its code takes no registers from the loop around it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        expect = builder.module.declare_intrinsic("llvm.expect.i1", fnty=ir.FunctionType(_BIT, [_BIT, _BIT]))
        return builder.call(expect, [values[0], ir.Constant(_BIT, 0)])

    return types.boolean(types.boolean), generate
