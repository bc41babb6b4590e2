"""Vector instructions for the four B-splines of a row.

The compiler leaves so short a loop as four scalar steps. An intrinsic is called while
compiling, with the *types* of its arguments, as ``subsets/lanes.py`` explains.

Each array comes with a place in it, counted as in ``array.flat``. The arrays must be
C-contiguous, and nothing checks bounds.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

_FOUR = ir.VectorType(ir.DoubleType(), 4)
_INDEX = ir.IntType(32)
_FLAGS = ("contract",)

_Type: TypeAlias = types.Type
_Intrinsic: TypeAlias = tuple[Signature, Callable[..., ir.Value]]


def _intrinsic(emit: Callable[..., None], *arrays: _Type) -> _Intrinsic:
    """Take a factor and then arrays with their places, and give ``emit`` addresses."""

    def adapted(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> ir.Value:
        addresses = []
        for kind, array, place in zip(arrays, args[1::2], args[2::2], strict=True):
            first = context.make_array(kind)(context, builder, array).data
            addresses.append(builder.gep(first, [place]))
        emit(builder, args[0], *addresses)
        return context.get_dummy_value()

    placed = [kind for array in arrays for kind in (array, types.intp)]
    return types.none(types.float64, *placed), adapted


def _load(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.load(builder.bitcast(address, _FOUR.as_pointer()), align=8)


def _times(builder: ir.IRBuilder, number: ir.Value, four: ir.Value) -> ir.Value:
    numbers = _FOUR(None)
    for lane in range(4):
        numbers = builder.insert_element(numbers, number, _INDEX(lane))
    return builder.fmul(numbers, four, flags=_FLAGS)


def _add_to(builder: ir.IRBuilder, address: ir.Value, *fours: ir.Value) -> None:
    """Add to consecutive fours. It is quicker to load all before storing any."""
    places = [builder.gep(address, [_INDEX(4 * a)]) for a in range(len(fours))]
    totals = [
        builder.fadd(_load(builder, place), four, flags=_FLAGS)
        for place, four in zip(places, fours, strict=True)
    ]
    for place, total in zip(places, totals, strict=True):
        builder.store(total, builder.bitcast(place, _FOUR.as_pointer()), align=8)


@intrinsic
def add_four(
    _: object, factor: _Type, source: _Type, start: _Type, out: _Type, to: _Type
) -> _Intrinsic:
    """Add ``factor`` times four numbers of ``source`` to four of ``out``."""

    def emit(builder: ir.IRBuilder, number: ir.Value, *addresses: ir.Value) -> None:
        origin, target = addresses
        _add_to(builder, target, _times(builder, number, _load(builder, origin)))

    return _intrinsic(emit, source, out)


@intrinsic
def add_outer(
    _: object,
    factor: _Type,
    left: _Type,
    left_start: _Type,
    right: _Type,
    right_start: _Type,
    out: _Type,
    to: _Type,
) -> _Intrinsic:
    """Add ``factor`` times the outer product of two fours to sixteen of ``out``."""

    def emit(builder: ir.IRBuilder, number: ir.Value, *addresses: ir.Value) -> None:
        first, second, target = addresses
        scaled = _times(builder, number, _load(builder, second))
        lefts = [builder.load(builder.gep(first, [_INDEX(a)])) for a in range(4)]
        _add_to(builder, target, *(_times(builder, own, scaled) for own in lefts))

    return _intrinsic(emit, left, right, out)
