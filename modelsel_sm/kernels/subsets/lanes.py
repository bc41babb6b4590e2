"""Eight floats at a time, for the search's innermost loops.

Its rows have about twenty numbers, too few for a compiler's own vectorisation to pay. Here a loop
steps by ``LANES``, and rows are padded so that it may run past their end. LLVM turns the vectors
into whatever instructions the processor has.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)

LANES = 8

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_FLAGS = ("contract", "nsz")


class _Lanes(types.Type):
    pass


_lanes = _Lanes("lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, args[0])
    offset = builder.add(
        builder.mul(args[1], builder.extract_value(matrix.shape, 1)), args[2]
    )
    return builder.bitcast(builder.gep(matrix.data, [offset]), _VECTOR.as_pointer())


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(
        builder.module, kind, f"llvm.{name}.v{LANES}f64"
    )
    return builder.call(function, args, fastmath=(*_FLAGS, "reassoc"))


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return ``matrix[row, column:column + LANES]`` of a C-contiguous matrix."""
    signature = _lanes(matrix, types.intp, types.intp)
    return signature, lambda c, builder, s, args: builder.load(
        _address(c, builder, s, args), align=8
    )


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[3], _address(context, builder, signature, args), align=8)
        return context.get_dummy_value()

    return types.none(matrix, types.intp, types.intp, _lanes), emit


@intrinsic
def each(_: Any, value: Any) -> Any:
    """Return one number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(
            first, first, ir.VectorType(ir.IntType(32), LANES)(None)
        )

    return _lanes(types.float64), emit


@intrinsic
def places(_: Any) -> Any:
    """Return 0, 1, 2 and so on."""
    return _lanes(), lambda *_: _VECTOR([float(lane) for lane in range(LANES)])


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return ``np.where(a < b, then, otherwise)``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args[:2]), *args[2:])

    return _lanes(*[_lanes] * 4), emit


@intrinsic
def size(_: Any, values: Any) -> Any:
    """Return the absolute values."""
    return _lanes(_lanes), lambda c, builder, s, args: _call(
        builder, "fabs", _VECTOR, *args
    )


@intrinsic
def total(_: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(
            builder, "vector.reduce.fadd", ir.DoubleType(), ir.DoubleType()(0), *args
        )

    return types.float64(_lanes), emit


def _define(function: Any, instruction: str) -> None:
    @type_callable(function)
    def infer(context: Any) -> Any:
        return lambda a, b: _lanes if a == b == _lanes else None

    @lower_builtin(function, _Lanes, _Lanes)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=_FLAGS)


for _function, _instruction in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define(_function, _instruction)
