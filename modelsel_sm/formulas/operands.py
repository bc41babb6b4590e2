"""The values that pass between the operations of an expression, gaps included.

Numbers mark a missing value with NaN. Truth values have no NaN, so a column of them
with gaps takes pandas' nullable ``boolean`` dtype, whose ``&``, ``|`` and ``~`` follow
R's logic of NA. Without gaps it is plain ``bool``.
"""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, take

from modelsel_sm.data.columns import missing
from modelsel_sm.support.arrays import BoolArray

Operand: TypeAlias = Any
"""Whatever the user's code computes: usually a Series or a number, but any object."""

_CONTAINERS = (np.ndarray, pd.Series, pd.DataFrame, ExtensionArray)
_INFERRED_KINDS = {
    "boolean": "b",
    "integer": "i",
    "floating": "f",
    "mixed-integer-float": "f",
}


def is_column(value: object, count: int) -> bool:
    """Whether a value has one entry for each of ``count`` rows."""
    return isinstance(value, _CONTAINERS) and value.shape[:1] == (count,)


def dtype_kind(value: object) -> str:
    """Return NumPy's letter for what an array holds, looking inside plain objects."""
    if not isinstance(value, np.ndarray | np.generic | pd.Series | ExtensionArray):
        return ""
    if value.dtype != np.dtype(object):
        return str(value.dtype.kind)
    inferred = pd.api.types.infer_dtype(np.ravel(value), skipna=True)
    return _INFERRED_KINDS.get(inferred, "O")


def is_truth(value: object) -> bool:
    return isinstance(value, bool) or dtype_kind(value) == "b"


def is_whole(value: object) -> bool:
    return isinstance(value, Integral) or dtype_kind(value) in ("i", "u")


def is_unsure(value: object) -> bool:
    """Whether these are truth values with gaps."""
    return isinstance(value, pd.Series | ExtensionArray) and value.dtype == "boolean"


def as_floats(value: Operand) -> Operand:
    """Turn an array of truth values or numbers into floats. Leave anything else."""
    if dtype_kind(value) not in ("b", "i", "u", "f") or value.dtype == np.float64:
        return value
    if isinstance(value, np.ndarray | np.generic):
        return value.astype(float)
    floats = value.to_numpy(dtype=float, na_value=np.nan)
    return pd.Series(floats, value.index) if isinstance(value, pd.Series) else floats


def in_standard_form(value: Operand) -> Operand:
    """Give a column of truth values the dtype that suits it: see the module's text."""
    if dtype_kind(value) != "b" or value.dtype == np.bool_ or value.ndim != 1:
        return value
    if not pd.isna(value).any():
        return value.astype(bool)
    if isinstance(value, pd.Series):
        return value.astype("boolean")
    return pd.array(value, "boolean")


def gaps_in(columns: Iterable[Operand], count: int) -> BoolArray:
    """Mark the rows in which any of the columns is missing."""
    is_missing = np.zeros(count, dtype=bool)
    for column in columns:
        is_missing |= missing(column)
    return is_missing


def spread(
    values: Operand, is_present: BoolArray, index: pd.Index | None = None
) -> Operand:
    """Lay values out over the rows marked present, and leave the others missing."""
    # Present [T, F, T] gives the positions [0, -1, 1], and take() fills at -1.
    positions = np.where(is_present, np.cumsum(is_present) - 1, -1)
    if np.ndim(values) == 2:
        return take(np.asarray(values, dtype=float), positions, allow_fill=True)
    array = values.array if isinstance(values, pd.Series) else values
    if type(array) is pd.arrays.NumpyExtensionArray:  # pandas 2 warns in take()
        array = np.asarray(array)
    if is_truth(array):
        array = pd.array(array, "boolean")
    elif dtype_kind(array) in ("i", "u"):
        array = pd.array(array, "Int64")
    elif dtype_kind(array) == "U":
        array = array.astype(object)
    filled = take(array, positions, allow_fill=True)
    return pd.Series(filled, index) if isinstance(values, pd.Series) else filled


def blanked(values: Operand, is_missing: BoolArray) -> Operand:
    """Make some rows of a result missing."""
    if not is_column(values, len(is_missing)) or not is_missing.any():
        return values
    return spread(values[~is_missing], ~is_missing, getattr(values, "index", None))


def are_alike(first: Operand, second: Operand) -> bool:
    """Whether two results agree, up to rounding, and in their gaps."""
    first = np.asarray(as_floats(first))
    second = np.asarray(as_floats(second))
    if first.shape != second.shape:
        return False
    if first.dtype.kind == second.dtype.kind == "f":
        rounding = 1e-12 * np.abs(first[np.isfinite(first)]).max(initial=0)
        return bool(np.allclose(first, second, 1e-9, rounding, equal_nan=True))
    is_present = ~np.asarray(pd.isna(first))
    if not np.array_equal(is_present, ~np.asarray(pd.isna(second))):
        return False
    return first[is_present].tolist() == second[is_present].tolist()
