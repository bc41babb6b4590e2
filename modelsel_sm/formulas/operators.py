"""Arithmetic, comparisons and logic inside an expression, with R's rules.

Arithmetic is in floating point, TRUE counts as 1, and dates count as days. A
comparison with a missing value is missing, and so is whatever depends on it.
"""

import operator
from collections.abc import Callable
from numbers import Integral

import numpy as np
import pandas as pd

from modelsel_sm.data.columns import as_days, is_temporal
from modelsel_sm.formulas.operands import (
    Operand,
    as_floats,
    blanked,
    dtype_kind,
    gaps_in,
    in_standard_form,
    is_column,
    is_truth,
    is_unsure,
    is_whole,
)

COMPARISONS = frozenset({"lt", "le", "gt", "ge", "eq", "ne"})
_LARGEST_EXACT = 2**53


def operate(name: str, *operands: Operand) -> Operand:
    """Apply the operator that has this name in Python's ``operator`` module."""
    function = getattr(operator, name)
    if name in COMPARISONS:
        return _compare(function, *operands)
    if name in ("and_", "or_", "invert"):
        return _apply_logic(function, operands)
    if name in ("lshift", "rshift"):
        return function(*operands)
    if name not in ("add", "sub"):
        operands = tuple(map(_as_number, operands))
    return without_overflow(function, *operands)


def _apply_logic(
    function: Callable[..., Operand], operands: tuple[Operand, ...]
) -> Operand:
    """Between numbers, & is logical in R and bitwise in Python, so it needs care."""
    if all(map(is_whole, operands)):
        return function(*operands)
    # A number beside a lone truth value is what k & 1 == 0 comes to.
    has_truths = any(is_truth(value) and np.ndim(value) for value in operands)
    if not has_truths and not all(map(is_truth, operands)):
        raise TypeError("&, | and ~ need truth values, as in (k != 0) & (x > 1)")
    return connect(function, *operands)


def _as_number(value: Operand) -> Operand:
    if dtype_kind(value) == "O":
        raise TypeError("arithmetic needs numbers, not text")
    return as_days(value) if is_temporal(value) else value


def without_overflow(function: Callable[..., Operand], *operands: Operand) -> Operand:
    """Compute in floats, and give whole numbers back where that loses nothing."""
    if not all(map(is_whole, operands)):
        return function(*map(as_floats, operands))
    # Python's own integers never overflow, but it would work at 9^9^9 for hours.
    floats = [
        float(value) if isinstance(value, Integral) else as_floats(value)
        for value in operands
    ]
    result = function(*floats)
    # Trying it on ones shows whether it keeps integers whole, as + does and / does not.
    if not isinstance(function(*[1] * len(operands)), Integral):
        return result
    is_missing = np.isnan(result)
    is_exact = (np.abs(result) < _LARGEST_EXACT) & (result == np.round(result))
    if not np.all(is_exact | is_missing):
        return result
    if not np.any(is_missing):
        return result.astype(np.int64) if np.ndim(result) else int(result)
    return result.astype("Int64") if isinstance(result, pd.Series) else result


def _compare(
    function: Callable[[Operand, Operand], Operand], left: Operand, right: Operand
) -> Operand:
    operands = [as_floats(side) if is_unsure(side) else side for side in (left, right)]
    result = function(*operands)
    if not np.ndim(result):
        return result
    columns = [value for value in operands if is_column(value, len(result))]
    return in_standard_form(blanked(result, gaps_in(columns, len(result))))


def as_truth(value: Operand) -> Operand:
    """As in R, a number is true unless it is 0."""
    if is_truth(value):
        return np.bool_(value) if isinstance(value, bool) else in_standard_form(value)
    if isinstance(value, str) or dtype_kind(value) in ("O", "U"):
        raise TypeError("a condition must be true or false, not text")
    return as_truth(_compare(operator.ne, value, 0))


def connect(function: Callable[..., Operand], *operands: Operand) -> Operand:
    """Apply and, or or not. A gap matters only where it could change the answer."""
    truths = [as_truth(value) for value in operands]
    # pandas keeps gaps only if the Series among the operands is itself nullable.
    if any(map(is_unsure, truths)):
        truths = list(map(_nullable_if_series, truths))
    return in_standard_form(function(*truths))


def _nullable_if_series(truth: Operand) -> Operand:
    return truth.astype("boolean") if isinstance(truth, pd.Series) else truth


def ifelse(test: Operand, yes: Operand, no: Operand) -> Operand:
    """R's ``ifelse``: missing where the test is, or where the chosen value is."""
    test = np.asarray(as_floats(as_truth(test)))
    is_yes = test == 1
    branches = [as_floats(value) for value in (yes, no)]
    result = np.where(is_yes, *branches)
    if result.ndim != 1:
        return np.where(np.isnan(test), np.nan, result)
    is_missing = np.isnan(test) | np.where(is_yes, pd.isna(yes), pd.isna(no))
    if is_truth(yes) and is_truth(no):
        result = result == 1
    return blanked(result, is_missing)
