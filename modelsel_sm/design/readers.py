"""A reader is a factor that has learned from training rows, and can be evaluated on any others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from patsy.contrasts import code_contrast_matrix

from modelsel_sm.arrays import BoolArray, FloatArray, IntArray
from modelsel_sm.checks import listing
from modelsel_sm.design import text
from modelsel_sm.design.columns import Kind, as_days, clean, in_any_column, is_temporal, missing, tidy_label
from modelsel_sm.design.expression import Run, columns_in, names_in
from modelsel_sm.design.rows import Rows
from modelsel_sm.design.syntax import Factor

MISSING = -1
"""The code of a missing level. The code just past the last level is for one that a fold lacks."""


class _Labelled(NamedTuple):
    """The value of a categorical factor, before its levels are settled."""

    values: pd.Categorical
    kind: Kind
    is_declared: bool = False
    levels: Any = None
    contrast: Any = None


@dataclass(eq=False)
class Reader:
    """Evaluates one factor: to floats if it is numeric, and to level codes if not."""

    factor: Factor
    kinds: dict[str, Kind]
    """The columns that it uses."""
    scope: Mapping[str, Any]
    memory: dict[int, Any] = field(default_factory=dict)
    width: int = 1
    levels: tuple[Any, ...] | None = None
    contrasts: list[tuple[FloatArray, list[str]]] | None = None
    """The reduced and the full coding, each with its column suffixes, if not the default."""
    has_fixed_span: bool = True
    is_row_by_row: bool = True
    shares: FloatArray | None = None
    """In a fold, the share of each level, by which an unseen level is averaged."""

    def values(self, rows: Rows) -> Any:
        if self in rows.known:
            return rows.known[self]
        if not self.is_row_by_row:
            raise ValueError(
                f"Cannot predict from {self.factor.label}: its value in a row depends on the other "
                "rows. Compute it as a column first, or use a transform such as standardize()."
            )
        if not rows.is_new:
            column: Any = rows.columns.get(self.factor.column or "")
            is_ready = self.factor.column and column.dtype == np.float64  # checked when it was learned
            return column if is_ready else self._evaluate(rows)
        is_missing = np.zeros(len(rows), dtype=bool)
        if self.factor.column is not None or not names_in(self.factor.code).handles_missing:
            for name in self.kinds:
                is_missing |= missing(rows.columns[name])
        return fill_missing(self, self._evaluate, rows, is_missing)

    def relearned(self, rows: Rows) -> "Reader":
        """Learn again on a fold's rows, if the span depends on them."""
        if self.has_fixed_span or not self.is_row_by_row:
            return self
        reader = learn(self.factor, rows, self.kinds, self.scope, is_strict=False)
        if reader.levels is not None:
            reader.shares = np.bincount(rows.known[reader], minlength=len(reader.levels)) / len(rows)
        return reader

    def _evaluate(self, rows: Rows) -> Any:
        run = Run(self.factor, self.scope, self.memory, is_new=rows.is_new)
        result = _raw_value(run, rows, self.kinds)
        if self.levels is not None:
            return self._codes(result, rows)
        if isinstance(result, _Labelled):
            result = np.asarray(result.values, dtype=float)
        _check_finite(self.factor, result, rows)
        return result

    def _codes(self, result: Any, rows: Rows) -> IntArray:
        values = result.values if isinstance(result, _Labelled) else pd.Categorical(result)
        place = {level: code for code, level in enumerate(self.levels or ())}
        found = values.categories.tolist()
        recode = [place.get(level, place.get(tidy_label(level), len(place))) for level in found]
        codes = np.array([*recode, MISSING])[values.codes]
        if self.shares is None and (is_unseen := codes == len(place)).any():
            raise ValueError(
                f"{self.factor.label!r} has the level {listing(pd.unique(values[is_unseen]))} in "
                f"{rows.name(is_unseen)}, which the model has not seen. "
                f"It knows {listing(place, 10)}."
            )
        return codes

    def state(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "scope"}
        return {**state, "factor": tuple(self.factor)}


def fill_missing(reader: Any, evaluate: Callable[[Rows], Any], rows: Rows, is_missing: Any) -> Any:
    """Evaluate on the complete rows, and mark the rest as missing."""
    if len(rows) and not is_missing.any():
        return evaluate(rows)
    shape = (len(rows), reader.width) if reader.width > 1 else len(rows)
    values = np.full(shape, np.nan if reader.levels is None else MISSING)
    if not is_missing.all():
        values[~is_missing] = evaluate(rows.take(np.flatnonzero(~is_missing)))
    return values


def learn(
    factor: Factor,
    rows: Rows,
    kinds: Mapping[str, Kind],
    scope: Mapping[str, Any],
    *,
    is_strict: bool = True,
    levels: Sequence[Any] | None = None,
) -> Reader:
    """Learn a factor. Unless ``is_strict``, any text passes as categories."""
    reader = Reader(factor, {name: kinds[name] for name in columns_in(factor, kinds)}, scope)
    run = Run(factor, scope, reader.memory, is_learning=True)
    result = _raw_value(run, rows, reader.kinds)
    reader.has_fixed_span = run.has_fixed_span
    if isinstance(result, _Labelled):
        _check_finite(factor, np.where(result.values.codes < 0, np.nan, 0), rows)
        _settle_levels(reader, result, levels)
        rows.known[reader] = values = reader._codes(result, rows)
        if is_strict:
            _check_levels(reader, result, values)
    else:
        _check_finite(factor, result, rows)
        reader.width = 1 if result.ndim == 1 else result.shape[1]
        values = result
        if factor.column is None:
            rows.known[reader] = values
    if not run.is_trusted:
        reader.is_row_by_row = _treats_rows_alone(reader, rows, values)
    return reader


def missing_results(factor: Factor, rows: Rows, kinds: Mapping[str, Kind], scope: Any) -> Any:
    """Mark the rows that stay missing under a factor that fills or tests missing values."""
    run = Run(factor, scope, {}, is_learning=True)
    result = _raw_value(run, rows, {name: kinds[name] for name in columns_in(factor, kinds)})
    return missing(result.values if isinstance(result, _Labelled) else result)


def _raw_value(run: Run, rows: Rows, kinds: Mapping[str, Kind]) -> Any:
    """Evaluate a factor to an array of floats, or to labels."""
    factor = run.factor
    if factor.column is not None:
        return _settle_type(rows.columns[factor.column], kinds[factor.column])
    is_recoded = factor.code.startswith(("C(", "factor(", "relevel(")) and factor.code.count("(") == 1
    columns = {name: _operand(rows.columns[name], kinds[name], is_recoded) for name in kinds}
    run.count = len(rows)
    for name in kinds:
        if rows.columns[name].dtype.kind == "f":
            _refuse(np.isinf(rows.columns[name]), name, rows)
    try:
        result = run.evaluate(columns)
    except Exception as error:
        texts = [f"{n!r} is text ({listing(columns[n], 3)})" for n in kinds if kinds[n] == "text"]
        advice = f" Note that {texts[0]}: convert it with pd.to_numeric." if texts else ""
        if "&" in factor.code or "|" in factor.code:
            advice += " Bracket comparisons, as in (x > 1) & (z < 2)."
        raise ValueError(f"Cannot compute {factor.label}: {str(error).rstrip('.')}.{advice}") from error

    box = result if hasattr(result, "contrast") and hasattr(result, "levels") else None
    result = box.data if box else result
    if np.shape(result)[:1] != (len(rows),) or np.ndim(result) > 2:
        raise ValueError(f"{factor.label} must give one value for each row, but does not.")
    if np.ndim(result) == 2:
        result = np.asarray(result)
        if result.shape[1] > 1:
            return result.astype(float, copy=False)
        result = result[:, 0]
    values, kind = clean(pd.Series(result, copy=False), factor.label)
    if kind == "categories" and is_recoded and "text" in kinds.values():
        kind = "text"
    if box is None:
        return _settle_type(values, kind)
    return _Labelled(pd.Categorical(values), kind, True, box.levels, box.contrast)


def _operand(values: Any, kind: Kind, is_recoded: bool) -> Any:
    """Hand a column to the user's code as a Series, with whole numbers as floats: they overflow."""
    if values.ndim > 1:
        return values
    if is_recoded:
        return pd.Series(values, copy=True)
    if kind == "booleans" and isinstance(values, pd.Categorical):
        values = np.where(values.codes < 0, np.nan, values.codes) if values.isna().any() else values.codes > 0
    is_whole = values.dtype.kind in "iu"
    return pd.Series(values, dtype=float if is_whole else object if kind == "text" else None, copy=True)


def _settle_type(values: Any, kind: Kind) -> Any:
    if kind == "numbers" and not isinstance(values, pd.Categorical):
        return np.asarray(values, dtype=float)
    if is_temporal(values):
        return as_days(values)
    return _Labelled(values if isinstance(values, pd.Categorical) else pd.Categorical(values), kind)


def _check_finite(factor: Factor, values: FloatArray, rows: Rows) -> None:
    _refuse(~np.isfinite(values), factor.label, rows)


def _refuse(is_bad: BoolArray, label: str, rows: Rows) -> None:
    if is_bad.any():
        raise ValueError(
            f"{label} is infinite or undefined in "
            f"{rows.name(in_any_column(is_bad))}. "
            "Correct or remove those rows, or change the term."
        )


def _settle_levels(reader: Reader, result: _Labelled, levels: Sequence[Any] | None) -> None:
    if levels is None:
        counts = np.bincount(result.values.codes, minlength=len(result.values.categories))
        levels = list(compress(result.values.categories.tolist(), counts))
        if result.kind == "booleans":
            levels = [False, True]
        elif result.levels is not None:
            present = set(levels)
            levels = [level for level in result.levels if level in present]
        elif result.kind == "numbers" and reader.factor.code.count("(") > 1:
            # Whole numbers went through the user's code as floats.
            levels = [int(level) if float(level).is_integer() else level for level in levels]
    reader.levels = tuple(levels)
    if result.contrast is not None:
        codings = [code_contrast_matrix(is_full, reader.levels, result.contrast) for is_full in (False, True)]
        reader.contrasts = [(coding.matrix, coding.column_suffixes) for coding in codings]


def _check_levels(reader: Reader, result: _Labelled, codes: IntArray) -> None:
    label, code, levels = reader.factor.label, reader.factor.code, reader.levels or ()
    if result.kind == "text":
        if not result.is_declared:
            text.check_is_factor(label, code, levels, codes)
        if result.levels is None:
            text.check_one_spelling(label, levels)
    elif reader.factor.column is not None:
        text.check_is_not_identifier(label, code, levels, len(codes))


def _treats_rows_alone(reader: Reader, rows: Rows, values: Any) -> bool:
    """Test whether a few rows by themselves give the values that they had among the rest."""
    spread = np.unique(np.linspace(0, len(rows) - 1, 24).astype(int))[::-1]
    probe = replace(reader)
    for positions in (spread, spread[::2], spread[len(spread) // 2 :], spread[:1], spread[-1:]):
        try:
            alone = probe.values(rows.take(positions))
        except ValueError:
            return False
        expected = values[positions]
        rounding = 1e-12 * np.abs(values[spread]).max()
        if alone.shape != expected.shape or not np.allclose(alone, expected, 1e-9, rounding):
            return False
    return True


class Basis(Protocol):
    def evaluate(self, variables: Sequence[FloatArray]) -> FloatArray: ...


@dataclass(eq=False)
class Expansion:
    """A reader for a basis of other factors, evaluated on demand so that no n × d array is kept."""

    factor: Factor
    inner: Sequence[Reader]
    basis: Basis
    width: int
    relearn: Callable[[Sequence[FloatArray]], Basis]
    levels = contrasts = shares = None

    @property
    def kinds(self) -> dict[str, Kind]:
        return {name: kind for reader in self.inner for name, kind in reader.kinds.items()}

    @property
    def has_fixed_span(self) -> bool:
        return all(getattr(part, "has_fixed_span", False) for part in (self.basis, *self.inner))

    def values(self, rows: Rows) -> FloatArray:
        variables = [reader.values(rows) for reader in self.inner]
        if rows.is_new and hasattr(self.basis, "check_new"):
            self.basis.check_new(self.factor.label, *variables)
        return self.basis.evaluate(variables)

    def relearned(self, rows: Rows) -> "Expansion":
        if self.has_fixed_span:
            return self
        inner = [reader.relearned(rows) for reader in self.inner]
        return replace(self, inner=inner, basis=self.relearn([r.values(rows) for r in inner]))
