"""Evaluate a variable on some rows, to an array of floats or to labels.

With x = [1, 2, 3], ``I(x^2)`` gives the floats [1, 4, 9], and ``I(x > 1)`` gives the
labels [False, True, True]. Which levels those make is settled later, by a reader.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from modelsel_sm.bases.patsy_internals import DeclaredFactor, transform_class_of
from modelsel_sm.bases.transforms import Argument
from modelsel_sm.data.columns import Column, Kind, as_days, clean, is_temporal, missing
from modelsel_sm.data.rows import Rows
from modelsel_sm.formulas.expression import Scope, names_in
from modelsel_sm.formulas.first_edition import CURRENT_EDITION, FIRST_EDITION
from modelsel_sm.formulas.functions import (
    FORMULA_NAMES,
    is_formula_function,
)
from modelsel_sm.formulas.operands import Operand, gaps_in
from modelsel_sm.formulas.rewriting import compile_variable
from modelsel_sm.formulas.run import Memory, Run
from modelsel_sm.formulas.syntax import Variable, too_deep
from modelsel_sm.support.arrays import BoolArray, FloatArray
from modelsel_sm.support.checks import listing

_PLAIN_ARGUMENT = re.compile(r"\w+\(\w+[,)]")


class Labelled(NamedTuple):
    """The value of a factor, before its levels are settled."""

    values: pd.Categorical
    kind: Kind
    is_declared: bool = False
    levels: Argument = None
    contrast: Argument = None


Result: TypeAlias = FloatArray | Labelled


def values_of(result: Result) -> Column:
    return result.values if isinstance(result, Labelled) else result


@dataclass
class Recipe:
    """A variable, with all that is settled about it before it learns anything."""

    variable: Variable
    kinds: dict[str, Kind]
    """The columns that it uses."""
    scope: Scope
    edition: int = CURRENT_EDITION
    integers: tuple[str, ...] = ()
    """The columns that its code is given as integers. Other numbers come as floats."""
    is_positional: bool = False
    """Whether the order of the rows matters, as it does to a lag."""

    def learning_run(self, rows: Rows, is_usable: BoolArray | None = None) -> Run:
        return Run(
            self.variable,
            self.scope,
            self.edition,
            len(rows),
            {},
            is_learning=True,
            is_usable=is_usable,
        )

    def replaying_run(self, rows: Rows, memory: Memory, *, is_new: bool = False) -> Run:
        return Run(
            self.variable, self.scope, self.edition, len(rows), memory, is_new=is_new
        )

    def gaps_in_inputs(self, rows: Rows) -> BoolArray:
        return gaps_in((rows.columns[name] for name in self.kinds), len(rows))

    @property
    def is_transparent(self) -> bool:
        """Whether all that it calls is known to treat each row by itself."""
        if self.variable.column is not None:
            return True
        try:
            compiled = compile_variable(self.variable.code, tuple(self.kinds))
        except RecursionError:
            raise too_deep(self.variable.label) from None
        callees = names_in(self.variable.code).callees
        return compiled.is_plain and all(map(self._is_known, callees))

    def _is_known(self, path: tuple[str, ...]) -> bool:
        if not path:
            return False
        function = self.scope.get(path[0], FORMULA_NAMES.get(path[0]))
        for attribute in path[1:]:
            function = getattr(function, attribute, None)
        if isinstance(function, np.ufunc) or is_formula_function(function):
            return True
        return transform_class_of(function) is not None

    @property
    def _only_recodes(self) -> bool:
        code = self.variable.code
        return code.startswith(("C(", "factor(", "relevel(")) and code.count("(") == 1

    def evaluate(self, run: Run, rows: Rows, integer_dtype: type = np.int64) -> Result:
        variable = self.variable
        if variable.column is not None:
            name = variable.column
            return _settle_type(rows.columns[name], self.kinds[name])
        # A term that goes by position may also go by label, as x.rolling("7D") does.
        index = rows.index if self.is_positional else None
        columns = {
            name: self._operand(rows, name, index, integer_dtype) for name in self.kinds
        }
        try:
            result = run.evaluate(columns)
        except Exception as error:
            raise self._failure(error, columns) from error

        box = result if isinstance(result, DeclaredFactor) else None
        result = box.data if box else result
        self._check_rows(result, len(rows), index)
        if np.ndim(result) == 2:
            result = np.asarray(result)
            if result.shape[1] > 1:
                return result.astype(float, copy=False)
            result = result[:, 0]
        values, kind = clean(pd.Series(result, copy=False), variable.label)
        # C(g) has only passed text on, which must still get the checks for text.
        has_text = "text" in self.kinds.values()
        if kind == "categories" and has_text and self._only_recodes:
            kind = "text"
        if box is None:
            return _settle_type(values, kind)
        return Labelled(pd.Categorical(values), kind, True, box.levels, box.contrast)

    def _operand(
        self, rows: Rows, name: str, index: pd.Index | None, integer_dtype: type
    ) -> Operand:
        """Hand a column to the user's code as a Series of its own."""
        values = rows.columns[name]
        kind = self.kinds[name]
        if values.ndim > 1:
            return values
        # Text keeps its codes, which is quicker, unless the call computes with it.
        is_computed_with = kind == "text" and not _PLAIN_ARGUMENT.match(
            self.variable.code
        )
        if self._only_recodes and not is_computed_with:
            return pd.Series(values, index, copy=True)
        dtype: type | str | None = None
        if kind == "text":
            dtype = object
        elif kind == "booleans" and isinstance(values, pd.Categorical):
            with_gaps = float if self.edition == FIRST_EDITION else "boolean"
            dtype = with_gaps if values.isna().any() else bool
            values = np.where(values.codes < 0, np.nan, values.codes)
        elif name in self.integers and _are_whole(values):
            dtype = "Int64" if missing(values).any() else integer_dtype
        elif values.dtype.kind in "iu":
            dtype = float  # Integers overflow in silence.
        return pd.Series(values, index, dtype=dtype, copy=True)

    def _failure(self, error: Exception, columns: Mapping[str, Operand]) -> ValueError:
        advice = ""
        texts = [name for name, kind in self.kinds.items() if kind == "text"]
        if texts:
            name = texts[0]
            sample = listing(columns[name], 3)
            advice = f" {name!r} is text ({sample}): convert it with pd.to_numeric."
        return ValueError(
            f"Cannot compute {self.variable.label}: {str(error).rstrip('.')}.{advice}"
        )

    def _check_rows(self, result: Operand, nobs: int, index: pd.Index | None) -> None:
        label = self.variable.label
        if np.shape(result)[:1] != (nobs,) or np.ndim(result) > 2:
            raise ValueError(f"{label} must give one value for each row, but does not.")
        if index is None or not isinstance(result, pd.Series | pd.DataFrame):
            return
        # A Series made afresh from an array has the default index, and is in order.
        if not (result.index.equals(index) or result.index.equals(pd.RangeIndex(nobs))):
            raise ValueError(
                f"{label} gives its rows in another order, or under another index, "
                "than the data. Compute it as a column first."
            )


def _are_whole(values: Column) -> bool:
    if values.dtype.kind != "f":
        return values.dtype.kind in "iu"
    present = values[~np.isnan(values)]
    return bool(np.all((present == np.round(present)) & (np.abs(present) < 2**63)))


def _settle_type(values: Column, kind: Kind) -> Result:
    if kind == "numbers" and not isinstance(values, pd.Categorical):
        return np.asarray(values, dtype=float)
    if is_temporal(values):
        return as_days(values)
    if not isinstance(values, pd.Categorical):
        values = pd.Categorical(values)
    return Labelled(values, kind)
