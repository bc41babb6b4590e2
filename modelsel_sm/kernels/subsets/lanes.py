"""Eight floats at a time, for the search's innermost loops.

Its rows have about twenty numbers, so a compiler's own vectorised loop spends much of
its time on set-up, leftover numbers and summing lanes. Here a loop steps by ``LANES``,
and rows are padded so that it may run past their end.

LLVM turns the vectors into whatever instructions the processor has. This doubles the
first k numbers of row i, and some padding::

    for j in range(0, k, LANES):
        store(matrix, i, j, each(2.0) * load(matrix, i, j))

Where the padding would spoil a result, ``if_less(places(), each(k - j), x, zero)``
masks it. Nothing checks bounds.

An intrinsic is called while compiling, with the *types* of its arguments. It returns
its signature and a function that emits its instructions. ``test_lanes.py`` checks these
against NumPy, and ``tests/benchmarks/lanes.py`` measures the gain.
"""

import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)

LANES = 8

_DOUBLE = ir.DoubleType()
_INDEX = ir.IntType(32)
_VECTOR = ir.VectorType(_DOUBLE, LANES)
_FLAGS = ("contract", "nsz")

_Type: TypeAlias = types.Type
_Builder: TypeAlias = ir.IRBuilder
_Value: TypeAlias = ir.Value
_Values: TypeAlias = Sequence[_Value]
_Emit: TypeAlias = Callable[[BaseContext, _Builder, Signature, _Values], _Value]
_Intrinsic: TypeAlias = tuple[Signature, _Emit]


class _LanesType(types.Type):
    """numba's type for a vector, which lives in registers."""


_lanes = _LanesType("lanes")


@register_model(_LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: object, numba_type: _Type) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(
    context: BaseContext, builder: _Builder, signature: Signature, args: _Values
) -> _Value:
    """Point at ``matrix[row, column]``, given those as the first three arguments."""
    array, row, column = args[:3]
    matrix = context.make_array(signature.args[0])(context, builder, array)
    width = builder.extract_value(matrix.shape, 1)
    offset = builder.add(builder.mul(row, width), column)
    return builder.bitcast(builder.gep(matrix.data, [offset]), _VECTOR.as_pointer())


def _call(builder: _Builder, name: str, result: ir.Type, *args: _Value) -> _Value:
    """Call one of LLVM's own functions of vectors."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    full_name = f"llvm.{name}.v{LANES}f64"
    function = cgutils.get_or_insert_function(builder.module, kind, full_name)
    return builder.call(function, args, fastmath=(*_FLAGS, "reassoc"))


def _plain(emit: Callable[..., _Value]) -> _Emit:
    """Adapt an emitter that needs only the builder and the arguments."""
    return lambda context, builder, signature, args: emit(builder, *args)


@intrinsic
def load(_: object, matrix: _Type, row: _Type, column: _Type) -> _Intrinsic:
    """Return ``matrix[row, column:column + LANES]`` of a C-contiguous matrix."""

    def emit(
        context: BaseContext, builder: _Builder, signature: Signature, args: _Values
    ) -> _Value:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _lanes(matrix, types.intp, types.intp), emit


@intrinsic
def store(
    _: object, matrix: _Type, row: _Type, column: _Type, values: _Type
) -> _Intrinsic:
    """Set ``matrix[row, column:column + LANES]`` of a C-contiguous matrix."""

    def emit(
        context: BaseContext, builder: _Builder, signature: Signature, args: _Values
    ) -> _Value:
        builder.store(args[3], _address(context, builder, signature, args), align=8)
        return context.get_dummy_value()

    return types.none(matrix, types.intp, types.intp, _lanes), emit


@intrinsic
def each(_: object, value: _Type) -> _Intrinsic:
    """Return one number in every lane."""

    def emit(builder: _Builder, number: _Value) -> _Value:
        first = builder.insert_element(_VECTOR(None), number, _INDEX(0))
        all_from_lane_zero = ir.VectorType(_INDEX, LANES)(None)
        return builder.shuffle_vector(first, first, all_from_lane_zero)

    return _lanes(types.float64), _plain(emit)


@intrinsic
def places(_: object) -> _Intrinsic:
    """Return 0, 1, 2 and so on."""

    def emit(builder: _Builder) -> _Value:
        return _VECTOR([float(lane) for lane in range(LANES)])

    return _lanes(), _plain(emit)


@intrinsic
def if_less(_: object, a: _Type, b: _Type, then: _Type, otherwise: _Type) -> _Intrinsic:
    """Return ``np.where(a < b, then, otherwise)``."""

    def emit(builder: _Builder, left: _Value, right: _Value, *both: _Value) -> _Value:
        return builder.select(builder.fcmp_ordered("<", left, right), *both)

    return _lanes(_lanes, _lanes, _lanes, _lanes), _plain(emit)


@intrinsic
def magnitude(_: object, values: _Type) -> _Intrinsic:
    """Return the absolute values."""

    def emit(builder: _Builder, vector: _Value) -> _Value:
        return _call(builder, "fabs", _VECTOR, vector)

    return _lanes(_lanes), _plain(emit)


@intrinsic
def total(_: object, values: _Type) -> _Intrinsic:
    """Return the sum of the lanes, in any order."""

    def emit(builder: _Builder, vector: _Value) -> _Value:
        return _call(builder, "vector.reduce.fadd", _DOUBLE, _DOUBLE(0), vector)

    return types.float64(_lanes), _plain(emit)


def _define_operator(function: Callable[..., object], instruction: str) -> None:
    @type_callable(function)
    def infer(context: object) -> Callable[[_Type, _Type], _Type | None]:
        return lambda a, b: _lanes if a == b == _lanes else None

    def emit(builder: _Builder, left: _Value, right: _Value) -> _Value:
        return getattr(builder, instruction)(left, right, flags=_FLAGS)

    lower_builtin(function, _LanesType, _LanesType)(_plain(emit))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
