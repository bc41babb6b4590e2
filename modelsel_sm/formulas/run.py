"""Run a variable's code, and remember whatever it learned from the training rows.

Every call that involves a column goes through a numbered *site*. While learning, a
site keeps the state of a stateful transform, or the value of a summary such as
``x.mean()``. Afterwards it replays them, so ``I(x - x.mean())`` and ``ms.poly(x, 2)``
predict correctly. On x = [1, 2, 3] the first leaves the memory ``{1: 2.0}``, and so a
new x of 10 gives 8, and not 0.
"""

import builtins
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from modelsel_sm.bases.patsy_internals import transform_class_of
from modelsel_sm.bases.transforms import Transform, new_transform
from modelsel_sm.data.columns import as_days, is_temporal, missing
from modelsel_sm.formulas import first_edition, operators
from modelsel_sm.formulas.calls import Call
from modelsel_sm.formulas.expression import Scope
from modelsel_sm.formulas.functions import DATES_AS_DAYS, FORMULA_NAMES
from modelsel_sm.formulas.operands import Operand, are_alike, is_column
from modelsel_sm.formulas.rewriting import compile_variable
from modelsel_sm.formulas.syntax import Variable
from modelsel_sm.support.arrays import BoolArray

Memory: TypeAlias = dict[int, Any]
"""For each site that learned something, its transform's state or its summary."""

_SUMMARIES = (Number, np.generic, str, pd.Timestamp, pd.Timedelta)


@dataclass
class Run:
    """One evaluation of a variable on ``nobs`` rows."""

    variable: Variable
    scope: Scope
    edition: int
    nobs: int
    memory: Memory
    is_learning: bool = False
    is_new: bool = False
    is_usable: BoolArray | None = None
    """The rows to learn from, when the run covers the whole frame."""
    has_fixed_span: bool = field(default=True, init=False)
    is_undefined: BoolArray | bool = field(default=False, init=False)
    """In a whole frame, the rows where a function such as ``log`` had no answer."""

    @property
    def _is_current(self) -> bool:
        return self.edition != first_edition.FIRST_EDITION

    def evaluate(self, columns: Mapping[str, Operand]) -> Operand:
        names = FORMULA_NAMES
        operate = operators.operate
        if not self._is_current:
            names = FORMULA_NAMES | first_edition.NAMES
            operate = first_edition.operate
        own_functions = {
            name: value for name, value in self.scope.items() if callable(value)
        }
        namespace = {
            **names,
            **self.scope,
            **{f"_column{i}_": values for i, values in enumerate(columns.values())},
            "_functions_": ChainMap(own_functions, names, vars(builtins)),
            "_site_": self._site,
            "_operate_": operate,
        }
        compiled = compile_variable(self.variable.code, tuple(columns))
        # A result that is not finite is reported later, with the rows that have it.
        with np.errstate(all="ignore"):
            return eval(compiled.code, namespace)

    def _site(
        self,
        site: int,
        function: Callable[..., Operand],
        /,
        *args: Operand,
        **options: Operand,
    ) -> Operand:
        transform_class = transform_class_of(function)
        is_ufunc = isinstance(function, np.ufunc)
        is_mathematical = is_ufunc or id(function) in DATES_AS_DAYS
        if transform_class or is_mathematical:
            args = tuple(as_days(arg) if is_temporal(arg) else arg for arg in args)
        call = Call(function, args, options, self.nobs)
        if transform_class:
            return self._transform(site, new_transform(transform_class), call)
        if site in self.memory:
            return self.memory[site]

        result = call.keeping_gaps() if self._is_current else call.plainly()
        has_rows = is_column(result, self.nobs)
        is_short = isinstance(result, np.ndarray | pd.Series) and not has_rows
        if self.is_learning and (is_short or isinstance(result, _SUMMARIES)):
            result = self._summary(call, result)
            self.memory[site] = result
            self.has_fixed_span = False
        elif is_mathematical and has_rows and self.is_usable is not None:
            self.is_undefined |= missing(result) & ~call.gaps
        return result

    def _for_learning(self, call: Call) -> BoolArray:
        """Mark the rows that a call learns from: the usable, complete ones."""
        is_complete = ~call.gaps
        return is_complete if self.is_usable is None else is_complete & self.is_usable

    def _summary(self, call: Call, of_all_rows: Operand) -> Operand:
        """Take a summary again, over only the rows to learn from."""
        positions = np.flatnonzero(self._for_learning(call))
        # len(x) sizes other columns, as in np.arange(len(x)).
        if len(positions) in (0, self.nobs) or call.function is len:
            return of_all_rows
        summary = call.on_rows(positions).keeping_gaps()
        backwards = call.on_rows(positions[::-1]).keeping_gaps()
        # A short result that depends on the order, such as np.diff(x), is no summary.
        if np.shape(summary) == np.shape(of_all_rows) and are_alike(summary, backwards):
            return summary
        return of_all_rows

    def _transform(self, site: int, transform: Transform, call: Call) -> Operand:
        takes_gaps = transform.takes_gaps or not self._is_current
        if self.is_learning:
            lesson = call._replace(function=transform.memorize_chunk)
            is_taught = self._for_learning(call)
            if not is_taught.all():
                lesson = lesson.on_rows(np.flatnonzero(is_taught))
            lesson.plainly()
            transform.memorize_finish()
            self.memory[site] = transform.state()
            self.has_fixed_span &= transform.has_fixed_span
        else:
            transform.restore(self.memory[site])
            if self.is_new:
                transform.check_new(self.variable.label, *call.args)
        call = call._replace(function=transform.transform)
        return call.plainly() if takes_gaps else call.around_gaps()
