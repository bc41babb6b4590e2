"""A formula with its training rows, and everything that it learned from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from modelsel_sm import saving
from modelsel_sm.bases.transforms import MOST_COLUMNS
from modelsel_sm.data.columns import FrameLike, Kind
from modelsel_sm.data.rows import Rows, read_rows
from modelsel_sm.design.coding import AnyReader
from modelsel_sm.design.layout import Layout
from modelsel_sm.design.readers import Reader, kinds_used_by
from modelsel_sm.design.wrapping import learn_wrapped
from modelsel_sm.formulas.expression import Scope
from modelsel_sm.formulas.formula import Formula, term_label
from modelsel_sm.formulas.syntax import Variable
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_ADDED_OFFSET = "(added offset)"


@dataclass(frozen=True, eq=False)
class Design:
    """What a structure fits. ``matrix`` codes any rows as the training rows were."""

    formula: Formula
    rows: Rows
    readers: Mapping[Variable, AnyReader]
    kinds: Mapping[str, Kind]
    scope: Scope
    """The caller's objects and functions that the formula uses."""
    y: FloatArray
    """The response: numbers, the codes of ``classes``, or successes over ``trials``."""
    weights: FloatArray | None = None
    classes: tuple[Any, ...] | None = None
    trials: FloatArray | None = None
    dropped: pd.Index | None = None
    indicators: bool = False
    """Whether every level of a factor has its own column."""
    is_used: BoolArray | None = None
    """A mark for each row of the user's data. It is not saved."""

    @property
    def nobs(self) -> int:
        return len(self.rows)

    @cached_property
    def layout(self) -> Layout:
        self._check_size()
        return Layout(self.formula, self.readers, self.indicators)

    def _check_size(self) -> None:
        counts = {
            variable.code: reader.width if reader.levels is None else len(reader.levels)
            for variable, reader in self.readers.items()
            if reader.width > 1 or reader.levels is not None
        }
        if not counts:
            return
        for term in self.formula.terms:
            width = math.prod([counts.get(variable.code, 1) for variable in term])
            if width > MOST_COLUMNS:
                raise ValueError(
                    f"The term {term_label(term)!r} has {width:,} levels or columns, "
                    f"and the limit is {MOST_COLUMNS:,}. Merge levels, or leave it out."
                )

    @property
    def used_readers(self) -> list[AnyReader]:
        variables = (*self.formula.variables, *self.formula.offsets)
        return [self.readers[variable] for variable in variables]

    @cached_property
    def has_fixed_span(self) -> bool:
        """Whether a fold can slice these columns, with nothing to learn again."""
        return all(reader.has_fixed_span for reader in self.used_readers)

    def matrix(self, rows: Rows | None = None) -> FloatArray:
        return self.layout.matrix(self.rows if rows is None else rows)

    def slope_matrix(self, rows: Rows) -> FloatArray:
        """Return the matrix without any intercept."""
        return self.matrix(rows)[:, int(self.formula.intercept) :]

    def offset(self, rows: Rows | None = None) -> FloatArray | None:
        rows = self.rows if rows is None else rows
        parts = [self.readers[offset].values(rows) for offset in self.formula.offsets]
        if _ADDED_OFFSET in rows.known:
            parts.append(rows.known[_ADDED_OFFSET])
        return np.sum(parts, axis=0) if parts else None

    def with_offset(self, values: FloatArray) -> "Design":
        """Add to the offset of the training rows, and of any fold taken from them."""
        known = {**self.rows.known, _ADDED_OFFSET: values}
        return self.with_rows(replace(self.rows, known=known), self.y)

    def read(self, data: FrameLike, argument: str = "new_data") -> Rows:
        """Clean new data. It needs only the columns that the terms use."""
        kinds = kinds_used_by(self.used_readers)
        if isinstance(data, pd.Series) and list(kinds) == [data.name]:
            data = data.to_frame()
        return read_rows(data, kinds, argument)

    def take(self, positions: IntArray, *, relearn: bool = True) -> "Design":
        """Return the design of some of the rows, as if the others were unknown."""
        taken = replace(
            self,
            rows=self.rows.take(positions),
            y=self.y[positions],
            weights=None if self.weights is None else self.weights[positions],
            trials=None if self.trials is None else self.trials[positions],
        )
        if relearn and not self.has_fixed_span:
            return taken.relearned()
        return self._share(taken)

    def keeping(self, is_kept: BoolArray) -> "Design":
        """Drop the other rows, and list them as dropped."""
        if is_kept.all():
            return self
        index = pd.Index(self.rows.index)
        kept = self.take(np.flatnonzero(is_kept), relearn=False)
        kept.rows.index = index[is_kept]
        dropped = pd.Index(self.dropped).append(index[~is_kept])
        is_used = self.is_used
        if is_used is not None:
            is_used = is_used.copy()
            is_used[is_used] = is_kept
        return replace(kept, dropped=dropped, is_used=is_used)

    def relearned(self) -> "Design":
        fresh = {
            reader.variable: reader.relearned(self.rows) for reader in self.used_readers
        }
        return replace(self, readers={**self.readers, **fresh})

    def with_rows(self, rows: Rows, y: FloatArray) -> "Design":
        """Return the design of another sample of the same plain numeric columns."""
        return self._share(replace(self, rows=rows, y=y))

    def _share(self, other: "Design") -> "Design":
        """Pass on what is cached, which is slow to make and ignores the rows."""
        for name in ("layout", "has_fixed_span"):
            if name in vars(self):
                vars(other)[name] = vars(self)[name]
        return other

    def with_formula(self, formula: Formula, *known: AnyReader) -> "Design":
        """Return another formula's design on these rows, learning only what is new."""
        readers = {**self.readers, **{reader.variable: reader for reader in known}}
        # A structure wrote any new variable, so its poly or trig is never the caller's.
        scope = dict(self.scope)
        scope.pop("poly", None)
        scope.pop("trig", None)
        rows = replace(self.rows, known=dict(self.rows.known))
        for variable in formula.variables:
            if variable not in readers:
                readers[variable] = learn_wrapped(
                    variable, rows, self.readers.values(), self.kinds, scope
                )
        return replace(
            self, formula=formula, readers=readers, rows=rows, indicators=False
        )

    def with_indicators(self, *, intercept: bool) -> "Design":
        formula = replace(self.formula, intercept=intercept)
        return replace(self, formula=formula, indicators=True)

    def as_inputs(self, structure: str) -> "Design":
        """Return inputs for a model with no coefficients: every level, no intercept."""
        if not self.formula.terms:
            raise ValueError(
                f"{structure} needs at least one predictor. Add a term to the formula."
            )
        if self.formula.offsets:
            raise ValueError(
                f"{structure} cannot use an offset. Subtract it from the response."
            )
        return self.with_indicators(intercept=False)

    def inputs_text(self) -> str:
        return replace(self.formula, intercept=True).text()

    def state(self) -> saving.State:
        """Return the learned state and the rows as plain values, under fixed keys."""
        formula = self.formula
        columns = self.rows.columns
        readers = [reader for reader in self.used_readers if isinstance(reader, Reader)]
        used = {name for reader in self.used_readers for name in reader.kinds}
        extras = {name for name in columns if name not in self.kinds}
        packed = {n: saving.pack_values(columns[n]) for n in sorted(used | extras)}
        # A lag cannot be computed again from the rows that are left.
        known = {
            reader.variable.code: self.rows.known[reader]
            for reader in readers
            if not reader.is_row_by_row and reader in self.rows.known
        }
        return {
            "response": tuple(formula.response),
            "terms": [[variable.code for variable in term] for term in formula.terms],
            "intercept": formula.intercept,
            "offsets": [variable.code for variable in formula.offsets],
            "readers": [reader.state() for reader in readers],
            "scope": saving.pack_code(dict(self.scope)),
            "columns": packed,
            "known": known,
            "index": saving.pack_index(self.rows.index),
            "dropped": saving.pack_index(self.dropped),
            "y": self.y,
            "weights": self.weights,
            "classes": self.classes,
            "trials": self.trials,
            "indicators": self.indicators,
        }

    @classmethod
    def from_state(cls, state: saving.State) -> "Design":
        scope = saving.unpack_code(state["scope"])
        readers = [Reader.from_state(saved, scope) for saved in state["readers"]]
        variables = {reader.variable.code: reader.variable for reader in readers}
        formula = Formula(
            Variable(*state["response"]),
            tuple(tuple(variables[code] for code in term) for term in state["terms"]),
            state["intercept"],
            tuple(variables[code] for code in state["offsets"]),
        )
        columns = {
            name: saving.unpack_values(values)
            for name, values in state["columns"].items()
        }
        rows = Rows(columns, len(state["y"]), saving.unpack_index(state["index"]))
        for reader in readers:
            if reader.variable.code in state["known"]:
                rows.known[reader] = state["known"][reader.variable.code]
        return cls(
            formula=formula,
            rows=rows,
            readers={reader.variable: reader for reader in readers},
            kinds=kinds_used_by(readers),
            scope=scope,
            y=state["y"],
            weights=state["weights"],
            classes=state["classes"],
            trials=state["trials"],
            dropped=saving.unpack_index(state["dropped"]),
            indicators=state["indicators"],
        )

    def without_rows(self) -> "Design":
        """Keep only what prediction needs."""
        empty = self.take(np.arange(0), relearn=False)
        empty.rows.index = pd.RangeIndex(0)
        return replace(empty, dropped=pd.RangeIndex(0), is_used=None)
