"""A reader is a variable that has learned from training rows, and can read others.

Trained on g = ["b", "a", "b"], the reader of ``g`` has the levels ("a", "b"), and reads
new rows ["b", None] as the codes [1, -1]. The reader of ``scale(x)`` keeps the training
mean and spread in its memory, and reads new rows as floats.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from modelsel_sm.data.columns import Kind, Level, in_any_column, tidy_label
from modelsel_sm.data.rows import Rows, Values
from modelsel_sm.design.levels import Coding, check_levels, codings, levels_found
from modelsel_sm.formulas.evaluation import Labelled, Recipe, Result
from modelsel_sm.formulas.expression import Scope
from modelsel_sm.formulas.first_edition import CURRENT_EDITION, FIRST_EDITION
from modelsel_sm.formulas.probes import find_recipe, missing_results
from modelsel_sm.formulas.run import Memory
from modelsel_sm.formulas.syntax import Variable
from modelsel_sm.saving import State
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray
from modelsel_sm.support.checks import listing

MISSING = -1
"""The code of a missing level. The code past the last is for one that a fold lacks."""

_TRUTH_VALUES = (False, True)


@dataclass(eq=False, slots=True)
class Reader:
    """Evaluates one variable: to floats if numeric, and to level codes if a factor."""

    variable: Variable
    kinds: dict[str, Kind]
    """The columns that it uses."""
    scope: Scope
    memory: Memory = field(default_factory=dict)
    width: int = 1
    levels: tuple[Level, ...] | None = None
    contrasts: list[Coding] | None = None
    """The reduced and the full coding, if not the default."""
    has_fixed_span: bool = True
    is_row_by_row: bool = True
    shares: FloatArray | None = None
    """In a fold, the share of each level, by which an unseen level is averaged."""
    edition: int = FIRST_EDITION
    """Of the formula language. It makes no difference to a plain column."""
    integers: tuple[str, ...] = ()
    """The columns that its code is given as integers."""

    @property
    def recipe(self) -> Recipe:
        return Recipe(
            self.variable, self.kinds, self.scope, self.edition, self.integers
        )

    @property
    def is_boolean(self) -> bool:
        """Whether its levels are False and True, so that a truth value is its code."""
        return self.levels == _TRUTH_VALUES

    def values(self, rows: Rows) -> Values:
        if self in rows.known:
            return rows.known[self]
        self._check_can_predict()
        if self.variable.column and self.levels is None:
            column = rows.columns[self.variable.column]
            is_floats = column.dtype == np.float64
            # A training column was checked when it was learned.
            if is_floats and (not rows.is_new or np.isfinite(column).all()):
                return column
        elif self.variable.column and self.is_boolean:
            column = rows.columns[self.variable.column]
            if column.dtype == bool:
                return column.astype(int)
        if not rows.is_new:
            return self._evaluate(rows)
        is_missing = self.gaps(rows)
        if len(rows) and not is_missing.any():
            return self._evaluate(rows)
        shape = (len(rows), self.width) if self.width > 1 else len(rows)
        values = np.full(shape, np.nan if self.levels is None else MISSING)
        if not is_missing.all():
            values[~is_missing] = self._evaluate(rows.take(np.flatnonzero(~is_missing)))
        return values

    def gaps(self, rows: Rows) -> BoolArray:
        """Mark the new rows that have no value, for want of an input."""
        self._check_can_predict()
        return missing_results(self.recipe, rows, self.memory)

    def _check_can_predict(self) -> None:
        if not self.is_row_by_row:
            raise ValueError(
                f"Cannot predict from {self.variable.label}: its value in a row "
                "depends on the other rows. Compute it as a column first, or use a "
                "transform such as standardize()."
            )

    def relearned(self, rows: Rows) -> "Reader":
        """Learn again on a fold's rows, if the span depends on them."""
        if self.has_fixed_span or not self.is_row_by_row:
            return self
        reader = learn_recipe(self.recipe, rows, is_strict=False)
        if reader.levels is not None:
            counts = np.bincount(rows.known[reader], minlength=len(reader.levels))
            reader.shares = counts / len(rows)
        return reader

    def _evaluate(self, rows: Rows) -> Values:
        recipe = self.recipe
        _check_inputs(recipe, rows)
        run = recipe.replaying_run(rows, self.memory, is_new=rows.is_new)
        result = recipe.evaluate(run, rows)
        if self.levels is not None:
            return self._codes(result, rows)
        if isinstance(result, Labelled):
            result = np.asarray(result.values, dtype=float)
        _refuse(~np.isfinite(result), self.variable.label, rows)
        return result

    def _codes(self, result: Result, rows: Rows) -> IntArray:
        values = (
            result.values if isinstance(result, Labelled) else pd.Categorical(result)
        )
        place = {level: code for code, level in enumerate(self.levels or ())}
        unseen = len(place)
        found = values.categories.tolist()
        recode = [
            place[level] if level in place else place.get(tidy_label(level), unseen)
            for level in found
        ]
        # pandas codes a gap as -1, which picks the entry that is added last.
        codes = np.array([*recode, MISSING]).take(values.codes)
        if self.shares is None and (is_unseen := codes == unseen).any():
            raise ValueError(
                f"{self.variable.label!r} has the level "
                f"{listing(pd.unique(values[is_unseen]))} in {rows.name(is_unseen)}, "
                f"which the model has not seen. It knows {listing(place, 10)}."
            )
        return codes

    def state(self) -> State:
        """Return what was learned. Saved files hold the keys, so they never change."""
        variable = self.variable
        return {
            "factor": (variable.code, variable.label, variable.name, variable.column),
            "kinds": self.kinds,
            "memory": self.memory,
            "width": self.width,
            "levels": self.levels,
            "contrasts": self.contrasts,
            "has_fixed_span": self.has_fixed_span,
            "is_row_by_row": self.is_row_by_row,
            "shares": self.shares,
            "edition": self.edition,
            "integers": self.integers,
        }

    @classmethod
    def from_state(cls, state: State, scope: Scope) -> "Reader":
        """Rebuild a reader. The design saves ``scope`` once for all of its readers."""
        code, label, name, column = state["factor"]
        return cls(
            variable=Variable(code=code, label=label, name=name, column=column),
            kinds=state["kinds"],
            scope=scope,
            memory=state["memory"],
            width=state["width"],
            levels=state["levels"],
            contrasts=state["contrasts"],
            has_fixed_span=state["has_fixed_span"],
            is_row_by_row=state["is_row_by_row"],
            shares=state["shares"],
            # Format 1 has neither of these.
            edition=state.get("edition", FIRST_EDITION),
            integers=state.get("integers", ()),
        )


class Frame(NamedTuple):
    """All the rows as they were given, and which of them a fit uses."""

    rows: Rows
    is_usable: BoolArray


def learn(
    variable: Variable,
    rows: Rows,
    kinds: Mapping[str, Kind],
    scope: Scope,
    *,
    is_strict: bool = True,
    levels: Sequence[Level] | None = None,
) -> Reader:
    """Learn a variable from rows that are all usable."""
    recipe = find_recipe(variable, rows, kinds, scope)
    return learn_recipe(recipe, rows, is_strict=is_strict, levels=levels)


def column_reader(variable: Variable, kind: Kind, scope: Scope) -> Reader:
    """Return the reader of finite numbers or booleans, which has nothing to learn."""
    levels = _TRUTH_VALUES if kind == "booleans" else None
    kinds = {variable.column or "": kind}
    return Reader(variable, kinds, scope, {}, 1, levels, edition=CURRENT_EDITION)


def learn_recipe(
    recipe: Recipe,
    rows: Rows,
    frame: Frame | None = None,
    *,
    is_strict: bool = True,
    levels: Sequence[Level] | None = None,
) -> Reader:
    """Learn from the usable ``rows``. Unless ``is_strict``, any text is a factor."""
    variable = recipe.variable
    _check_inputs(recipe, rows)
    if recipe.is_positional and frame is not None:
        run = recipe.learning_run(frame.rows, frame.is_usable)
        result = _kept(recipe.evaluate(run, frame.rows), frame.is_usable)
    else:
        run = recipe.learning_run(rows)
        result = recipe.evaluate(run, rows)
    reader = Reader(
        variable,
        recipe.kinds,
        recipe.scope,
        run.memory,
        has_fixed_span=run.has_fixed_span,
        edition=recipe.edition,
        integers=recipe.integers,
    )

    values: Values
    if isinstance(result, Labelled):
        _refuse(result.values.codes < 0, variable.label, rows)
        if levels is None:
            levels = levels_found(variable, result)
        reader.levels = tuple(levels)
        if result.contrast is not None:
            reader.contrasts = codings(variable, reader.levels, result.contrast)
        values = reader._codes(result, rows)
        if is_strict:
            check_levels(variable, result, reader.levels, values)
    else:
        _refuse(~np.isfinite(result), variable.label, rows)
        values = result
        reader.width = 1 if result.ndim == 1 else result.shape[1]
    if variable.column is None or reader.levels is not None:
        rows.known[reader] = values
    if not recipe.is_transparent:
        if recipe.is_positional:
            reader.is_row_by_row = False
        else:
            reader.is_row_by_row = _treats_rows_alone(reader, rows, values)
    return reader


def _kept(result: Result, is_kept: BoolArray) -> Result:
    if isinstance(result, Labelled):
        return result._replace(values=result.values[is_kept])
    return result[is_kept]


def _check_inputs(recipe: Recipe, rows: Rows) -> None:
    """Blame an infinite value on its column, before an expression can hide it."""
    if recipe.variable.column is not None:
        return
    for name in recipe.kinds:
        if rows.columns[name].dtype.kind == "f":
            _refuse(np.isinf(rows.columns[name]), name, rows)


def _refuse(is_bad: BoolArray, label: str, rows: Rows) -> None:
    if is_bad.any():
        raise ValueError(
            f"{label} is infinite or undefined in "
            f"{rows.name(in_any_column(is_bad))}. "
            "Correct or remove those rows, or change the term."
        )


def _treats_rows_alone(reader: Reader, rows: Rows, values: Values) -> bool:
    """Test whether a few rows by themselves give the values that they had among all."""
    spread = np.unique(np.linspace(0, len(rows) - 1, 24).astype(int))[::-1]
    samples = [spread, spread[::2], spread[len(spread) // 2 :], spread[:1], spread[-1:]]
    # A term may look at other rows only to fill a gap.
    filled = np.flatnonzero(reader.recipe.gaps_in_inputs(rows))
    if len(filled):
        samples.append(filled[:24])
    # A copy is not among the rows' known values, so it has to compute them.
    probe = replace(reader)
    for positions in samples:
        try:
            alone = probe.values(rows.take(positions))
        except ValueError:
            return False
        expected = values[positions]
        rounding = 1e-12 * np.abs(values[spread]).max()
        if alone.shape != expected.shape:
            return False
        if not np.allclose(alone, expected, 1e-9, rounding):
            return False
    return True


class Basis(Protocol):
    """What an expansion needs of a transform. See ``Transform`` for the meanings."""

    has_fixed_span: bool

    def evaluate(self, inputs: Sequence[FloatArray], /) -> FloatArray: ...

    def check_new(self, label: str, *inputs: FloatArray) -> None: ...


@dataclass(eq=False)
class Expansion:
    """A basis of other variables, evaluated on demand so as to keep no n × d array."""

    variable: Variable
    inner: Sequence[Reader]
    basis: Basis
    width: int
    relearn: Callable[[Sequence[FloatArray]], Basis]

    # What a reader of a factor has, and a numeric one lacks.
    levels = None
    contrasts = None
    shares = None

    @property
    def kinds(self) -> dict[str, Kind]:
        return kinds_used_by(self.inner)

    @property
    def has_fixed_span(self) -> bool:
        is_inner_fixed = all(reader.has_fixed_span for reader in self.inner)
        return self.basis.has_fixed_span and is_inner_fixed

    def values(self, rows: Rows) -> FloatArray:
        if self in rows.known:
            return rows.known[self]
        inputs = [reader.values(rows) for reader in self.inner]
        if rows.is_new:
            self.basis.check_new(self.variable.label, *inputs)
        return self.basis.evaluate(inputs)

    def relearned(self, rows: Rows) -> "Expansion":
        if self.has_fixed_span:
            return self
        inner = [reader.relearned(rows) for reader in self.inner]
        basis = self.relearn([reader.values(rows) for reader in inner])
        return replace(self, inner=inner, basis=basis)


def kinds_used_by(readers: Iterable[Reader | Expansion]) -> dict[str, Kind]:
    """Return the columns that some readers use, with their kinds."""
    return {name: kind for reader in readers for name, kind in reader.kinds.items()}
