"""One clean form for each kind of column, whatever dtype it came in."""

import datetime
import unicodedata
from collections import Counter
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.extensions import ExtensionArray

from modelsel_sm.support.arrays import BoolArray, FloatArray
from modelsel_sm.support.checks import listing, suggestion

Kind: TypeAlias = Literal[
    "numbers",
    "booleans",
    "text",
    "categories",
    "dates",
    "dates with a time zone",
    "durations",
]

Column: TypeAlias = NDArray[Any] | ExtensionArray
"""A cleaned column: a NumPy array, a ``Categorical`` or dates with a time zone."""

Level: TypeAlias = Hashable
"""One of the values that a factor can take."""


class _ConvertsToPandas(Protocol):
    def to_pandas(self) -> pd.DataFrame: ...


FrameLike: TypeAlias = (
    pd.DataFrame | pd.Series | Mapping[str, ArrayLike] | np.ndarray | _ConvertsToPandas
)
"""Data as a user may give it. See ``as_frame``."""

PerRow: TypeAlias = str | pd.Series | ArrayLike
"""One value for each row: the name of a column, a Series or an array."""

_NUMBER_TYPES = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


def as_frame(data: FrameLike, argument: str = "data") -> pd.DataFrame:
    """Accept a pandas frame, a polars or Arrow table, a dict of columns, or one row."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects()
    if isinstance(data, Mapping):
        is_one_row = all(np.ndim(value) == 0 for value in data.values())
        if is_one_row:
            return pd.DataFrame([dict(data)])
        columns = {name: _from_polars(values) for name, values in data.items()}
        return pd.DataFrame(columns)
    if _library_of(data) == "dask" and hasattr(data, "compute"):
        raise TypeError(
            f"{argument} is a Dask frame, and the rows must be in memory. Call "
            f"{argument}.compute(), or take a sample: "
            f"{argument}.sample(frac=0.01).compute()."
        )
    if _library_of(data) == "polars" and hasattr(data, "collect"):
        raise TypeError(
            f"{argument} is a lazy polars frame. Call {argument}.collect()."
        )
    if hasattr(data, "to_pandas"):
        frame = data.to_pandas()
        if _library_of(data) == "polars" and isinstance(frame, pd.DataFrame):
            _sort_polars_levels(data, frame)
        return frame
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data)
    given = type(data).__name__
    raise TypeError(f"{argument} must be a DataFrame or dict of columns, not {given}.")


def _library_of(value: object) -> str:
    """Name the package that a value's class is from, without importing it."""
    return type(value).__module__.partition(".")[0].removesuffix("_expr")


def _is_polars_categorical(column: Any) -> bool:
    return type(column.dtype).__name__ == "Categorical"


def _sort_polars_levels(source: Any, frame: pd.DataFrame) -> None:
    for column in source.get_columns():
        if _is_polars_categorical(column):
            frame[column.name] = _from_polars(column)


def _from_polars(values: Any) -> Any:
    """Convert a polars column, and leave any other values as they are."""
    if _library_of(values) != "polars":
        return values
    array = values.to_pandas().array
    if not _is_polars_categorical(values):
        return array
    # Unlike an Enum's, these levels are in the order in which polars first met them.
    array = array.remove_unused_categories()
    return array.reorder_categories(sorted(array.categories))


class Table:
    """A frame whose columns go by their names as text."""

    def __init__(self, data: FrameLike, argument: str = "data") -> None:
        self.frame = as_frame(data, argument)
        self.argument = argument
        given = self.frame.columns.tolist()
        self.names = list(map(str, given))
        self.labels: dict[str, Hashable] = dict(zip(self.names, given, strict=True))
        self.repeated: set[str] = set()
        if len(self.labels) < len(given):
            counts = Counter(self.names)
            self.repeated = {name for name, count in counts.items() if count > 1}

    def column(self, name: str) -> pd.Series:
        if name in self.repeated:
            raise ValueError(
                f"{self.argument} has several columns named {name!r}. Rename them."
            )
        if name not in self.labels:
            raise self.unknown(name)
        return self.frame[self.labels[name]]

    def unknown(self, name: str) -> ValueError:
        hint = suggestion(name, self.labels)
        holders = [label for label in self.labels if name in label]
        if any(";" in label or "\t" in label for label in holders):
            hint += " For a file with another separator, use sep=';' or sep='\\t'."
        elif sum(label.startswith("Unnamed: ") for label in self.labels) > 1:
            hint += " For a file with a title above its header, use skiprows=."
        return ValueError(f"{name!r} is not a column of {self.argument}. {hint}")

    def aligned(self, values: PerRow, argument: str) -> pd.Series:
        """Line up a named column, a Series (by index) or an array with the rows."""
        index = self.frame.index
        if isinstance(values, str):
            return self.column(values)
        if isinstance(values, pd.Series):
            if values.index.equals(index):
                return values
            if not values.index.is_unique or not index.isin(values.index).all():
                raise ValueError(
                    f"{argument} is a Series whose index does not match the data's. "
                    "Give it the same index, or pass an array to go by position."
                )
            return values.reindex(index)
        if np.shape(values) != (len(index),):
            raise ValueError(
                f"{argument} has shape {np.shape(values)}, but needs one value for "
                f"each of the {len(index)} rows."
            )
        return pd.Series(values, index=index)


def clean(series: pd.Series, name: str) -> tuple[Column, Kind]:
    """Copy a column into a NumPy array, a ``Categorical`` or zoned dates."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        if dtype.kind == "b":
            return np.array(series.values), "booleans"
        if dtype.kind == "f":
            return np.array(series.values, float), "numbers"
        return np.array(series.values), "numbers"
    if isinstance(dtype, pd.CategoricalDtype):
        return series.array.copy(), "categories"
    if isinstance(dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()

    kind = series.dtype.kind
    inferred = pd.api.types.infer_dtype(series, skipna=True) if kind in "OU" else ""
    if kind == "c" or inferred == "complex":
        raise ValueError(
            f"{name!r} holds complex numbers. Use their real and imaginary parts."
        )
    if kind == "b" or inferred == "boolean":
        return _booleans(series), "booleans"
    if kind in "fiu" or inferred in _NUMBER_TYPES:
        is_whole = kind in "iu" or inferred == "integer"
        return _numbers(series, is_whole), "numbers"
    if kind == "M" or inferred in ("date", "datetime", "datetime64"):
        zone = _zone(series)
        dates = pd.DatetimeIndex(pd.to_datetime(series, utc=zone is not None))
        if zone is None:
            return np.array(dates), "dates"
        return dates.tz_convert(zone).array.copy(), "dates with a time zone"
    if kind == "m" or inferred in ("timedelta", "timedelta64"):
        return np.array(pd.TimedeltaIndex(pd.to_timedelta(series))), "durations"
    return _labels(series, name)


def _booleans(series: pd.Series) -> Column:
    """NumPy's truth values have no missing value, so gaps need a ``Categorical``."""
    flags = series.to_numpy(dtype=float, na_value=np.nan)
    codes = np.where(np.isnan(flags), -1, flags).astype(np.int8)
    if (codes < 0).any():
        return pd.Categorical.from_codes(codes, [False, True])
    return codes > 0


def _numbers(series: pd.Series, is_whole: bool) -> Column:
    if is_whole and not series.hasnans:
        # Python's own integers may be too large, and then go on to be floats.
        with suppress(OverflowError):
            return np.array(series, dtype=np.int64)
    dtype = object if series.dtype.kind == "O" else float
    return np.array(series.to_numpy(na_value=np.nan, dtype=dtype), float)


def _zone(series: pd.Series) -> datetime.tzinfo | None:
    present = series.dropna()
    return getattr(present.iloc[0], "tzinfo", None) if len(present) else None


def _labels(series: pd.Series, name: str) -> tuple[Column, Kind]:
    """Make text a ``Categorical``, sorted and unpadded. A blank cell is missing."""
    try:
        codes, values = pd.factorize(series)
    except TypeError:
        raise ValueError(
            f"{name!r} holds values such as {listing(series.dropna(), 2)}, which are "
            "neither numbers nor labels. Give each cell one value."
        ) from None
    values = values.tolist()
    entries = [np.nan if _is_blank(value) else value for value in values]
    # A missing cell has the code -1, and so takes the entry that is added last.
    if all(isinstance(entry, int | float) for entry in entries):
        return np.array([*entries, np.nan], dtype=float)[codes], "numbers"
    labels = list(map(tidy_label, values))
    levels = sorted(set(labels) - {""})
    place = {level: code for code, level in enumerate(levels)}
    recode = np.array([*(place.get(label, -1) for label in labels), -1])
    categories = pd.Index(levels, dtype=object)
    return pd.Categorical.from_codes(recode[codes], categories), "text"


def _is_blank(value: object) -> bool:
    return isinstance(value, str) and not value.strip()


def tidy_label(value: object) -> str:
    """Strip padding, and give an accent the same code however it was typed."""
    return unicodedata.normalize("NFC", str(value)).strip()


def missing(values: Column | pd.Series) -> BoolArray:
    """Mark the rows with a missing value."""
    is_floats = isinstance(values, np.ndarray) and values.dtype == np.float64
    return in_any_column(np.isnan(values) if is_floats else np.asarray(pd.isna(values)))


def in_any_column(marks: BoolArray) -> BoolArray:
    return np.asarray(marks.any(axis=1)) if marks.ndim > 1 else marks


def is_temporal(values: object) -> bool:
    return getattr(getattr(values, "dtype", None), "kind", "") in ("M", "m")


def as_days(values: Column | pd.Series) -> FloatArray:
    """Turn durations into days, and dates into days since 1970-01-01 (UTC if zoned)."""
    array = pd.array(values)
    if getattr(array, "tz", None) is not None:
        array = array.tz_convert(None)
    instants = np.asarray(array)
    if instants.dtype.kind == "M":
        instants = instants - np.datetime64("1970-01-01")
    return instants / np.timedelta64(1, "D")
