"""The processor's instructions that the screen needs, and that numba does not offer.

BLAS would write every product to memory, only for nearly all to be thrown away. Here
they are compared while still in registers, and one bit is written for each.

An intrinsic is called while compiling, with the *types* of its arguments. It returns
its signature and a function that emits its instructions, which LLVM adapts to the
processor. Nothing checks bounds. ``test_nearest.py`` checks each against NumPy.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

GROUP = 16
"""How many points are screened at once."""

TEAM = 4
"""How many queries share each reading of a group."""

_INDEX = ir.IntType(32)
_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(ir.FloatType(), GROUP)

_Values: TypeAlias = Sequence[ir.Value]
_Emit: TypeAlias = Callable[[BaseContext, ir.IRBuilder, Signature, _Values], ir.Value]
_Intrinsic: TypeAlias = tuple[Signature, _Emit]


def _in_every_lane(builder: ir.IRBuilder, numbers: ir.Value, at: ir.Value) -> ir.Value:
    number = builder.load(builder.gep(numbers, [at]))
    first = builder.insert_element(_VECTOR(None), number, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, GROUP)(None))


@intrinsic
def marks(
    _: object, team: types.Type, group: types.Type, limits: types.Type
) -> _Intrinsic:
    """Return ``team.T @ group <= limits[:, None]``, row after row, as 64 bits.

    The arrays are C-contiguous float32, with ``TEAM`` and ``GROUP`` columns.
    """

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: _Values
    ) -> ir.Value:
        queries, points, bounds = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args, args, strict=True)
        )
        rows = builder.bitcast(points.data, _VECTOR.as_pointer())
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(TEAM)]
        with cgutils.for_range(builder, builder.extract_value(points.shape, 0)) as loop:
            row = builder.load(builder.gep(rows, [loop.index]), align=4)
            first = builder.mul(loop.index, _WORD(TEAM))
            for member, total in enumerate(sums):
                at = builder.add(first, _WORD(member))
                factor = _in_every_lane(builder, queries.data, at)
                product = builder.fmul(factor, row, flags=["contract"])
                added = builder.fadd(builder.load(total), product, flags=["contract"])
                builder.store(added, total)
        word = _WORD(0)
        for member, total in enumerate(sums):
            bound = _in_every_lane(builder, bounds.data, _WORD(member))
            is_within = builder.fcmp_ordered("<=", builder.load(total), bound)
            bits = builder.zext(builder.bitcast(is_within, ir.IntType(GROUP)), _WORD)
            word = builder.or_(word, builder.shl(bits, _WORD(GROUP * member)))
        return word

    return types.uint64(team, group, limits), emit


@intrinsic
def lowest_bit(_: object, word: types.Type) -> _Intrinsic:
    """Return the place of the lowest bit that is set."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: _Values
    ) -> ir.Value:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.uint64), emit


@intrinsic
def prefetch(_: object, vector: types.Type, place: types.Type) -> _Intrinsic:
    """Start to bring ``vector[place]`` into the cache, without waiting for it."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: _Values
    ) -> ir.Value:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, into_every_cache, as_data = _INDEX(0), _INDEX(3), _INDEX(1)
        builder.call(call, [address, for_reading, into_every_cache, as_data])
        return context.get_dummy_value()

    return types.none(vector, types.intp), emit
