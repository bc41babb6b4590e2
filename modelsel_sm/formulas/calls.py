"""One call inside an expression, and how it treats rows with a missing value.

With x = [1, NaN, 3], pandas makes ``x.between(0, 2)`` [True, False, False]. The gap
has passed for False, and its row would be fitted. Here it is [True, NA, False].
"""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelsel_sm.formulas.functions import NUMERIC_FUNCTIONS, is_formula_function
from modelsel_sm.formulas.operands import (
    Operand,
    as_floats,
    blanked,
    gaps_in,
    in_standard_form,
    is_column,
    is_unsure,
    spread,
)
from modelsel_sm.formulas.operators import (
    COMPARISONS,
    connect,
    ifelse,
    without_overflow,
)
from modelsel_sm.support.arrays import BoolArray, IntArray

_CONNECTIVES: dict[str, Callable[..., Operand]] = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.invert,
}
_COMPARING_METHODS = COMPARISONS | {"between"}
_COMPARING_FUNCTIONS = {
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "equal",
    "not_equal",
    "isclose",
}


class Call(NamedTuple):
    """A function and its arguments, in a frame of ``nobs`` rows."""

    function: Callable[..., Operand]
    args: tuple[Operand, ...]
    options: dict[str, Operand]
    nobs: int

    @property
    def owner(self) -> Operand:
        """The column whose method this is, as ``x`` is in ``x.mean()``, or None."""
        owner = getattr(self.function, "__self__", None)
        return owner if is_column(owner, self.nobs) else None

    @property
    def columns(self) -> list[Operand]:
        inputs = (self.owner, *self.args, *self.options.values())
        return [value for value in inputs if is_column(value, self.nobs)]

    @property
    def gaps(self) -> BoolArray:
        return gaps_in(self.columns, self.nobs)

    def converted(
        self, convert: Callable[[Operand], Operand], *, with_owner: bool = True
    ) -> "Call":
        """Return the same call with each of its columns converted."""

        def if_column(value: Operand) -> Operand:
            return convert(value) if is_column(value, self.nobs) else value

        function = self.function
        if with_owner and self.owner is not None:
            function = getattr(convert(self.owner), function.__name__)
        args = tuple(map(if_column, self.args))
        options = {name: if_column(value) for name, value in self.options.items()}
        return Call(function, args, options, self.nobs)

    def on_rows(self, positions: IntArray) -> "Call":
        return self.converted(lambda column: column.take(positions, axis=0))

    def plainly(self) -> Operand:
        return self.function(*self.args, **self.options)

    def around_gaps(self) -> Operand:
        """Call a function that cannot take missing values on the other rows."""
        is_complete = ~self.gaps
        if is_complete.all():
            return self.plainly()
        values = self.on_rows(np.flatnonzero(is_complete)).plainly()
        return spread(values, is_complete, getattr(self.columns[0], "index", None))

    def keeping_gaps(self) -> Operand:
        """Call the function so that a missing value never passes for False."""
        if self.owner is not None:
            return in_standard_form(self._as_method())
        return in_standard_form(self._as_function())

    def _as_method(self) -> Operand:
        name = self.function.__name__
        if name == "astype":
            return self.around_gaps()
        if name in _COMPARING_METHODS:
            return blanked(self.plainly(), self.gaps)
        if name in ("where", "mask"):
            # pandas defines these to fill where the condition fails for any reason.
            return self.converted(_false_if_unsure, with_owner=False).plainly()
        try:
            return self.plainly()
        except TypeError:
            if not is_unsure(self.owner):
                raise
            # Nullable truth values take no number, as in flag.fillna(0).
            return self.converted(as_floats).plainly()

    def _as_function(self) -> Operand:
        function = self.function
        name = getattr(function, "__name__", "")
        is_numpy = function is getattr(np, name, None)
        if is_numpy and name in _CONNECTIVES:
            return connect(_CONNECTIVES[name], *self.args)
        if is_numpy and name in _COMPARING_FUNCTIONS:
            return blanked(self.plainly(), self.gaps)
        if isinstance(function, np.ufunc) and not self.options:
            return without_overflow(function, *self.args)
        if id(function) in NUMERIC_FUNCTIONS:
            return self.converted(as_floats).plainly()

        unsure = [column for column in self.columns if is_unsure(column)]
        if not unsure or is_formula_function(function) or function is pd.notna:
            return self.plainly()
        if function is np.where:
            return ifelse(*self.args)
        # Other functions expect plain truth values. What they make of a gap is void.
        result = self.converted(_false_if_unsure).plainly()
        return blanked(result, gaps_in(unsure, self.nobs))


def _false_if_unsure(column: Operand) -> Operand:
    return column.fillna(False).astype(bool) if is_unsure(column) else column
