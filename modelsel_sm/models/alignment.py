"""Match the groups and times of a robust covariance to the rows that a fit used."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from modelsel_sm.support.arrays import BoolArray
from modelsel_sm.support.checks import listing

PER_ROW = ("groups", "time")
"""The keys of ``cov_kwds`` that have a value for each row."""


@dataclass(frozen=True)
class UsedRows:
    """Which rows of the user's data a model has."""

    count: int
    labels: pd.Index | None
    """None for a model of plain arrays."""
    is_used: BoolArray | None
    """A mark for each row of the data, where their order is known."""

    def align(self, cov_kwds: Mapping[str, Any] | None) -> dict[str, Any]:
        """Return the options with one group or time for each row used."""
        aligned = dict(cov_kwds or {})
        for name in PER_ROW:
            if aligned.get(name) is None:
                continue
            columns = [self._column(name, values) for values in _columns(aligned[name])]
            is_one_way = len(columns) == 1
            aligned[name] = columns[0] if is_one_way else np.column_stack(columns)
        return aligned

    def _column(self, name: str, values: ArrayLike) -> NDArray[np.generic]:
        if isinstance(values, pd.Series) and self.labels is not None:
            column = self._by_label(name, values, self.labels)
        else:
            column = self._by_position(name, np.asarray(values))
        is_missing = pd.isna(column)
        if is_missing.any():
            labels = np.arange(len(column)) if self.labels is None else self.labels
            rows = labels[is_missing]
            raise ValueError(
                f"{name} is missing in rows that the fit uses: {listing(rows)}. "
                "Fill them in, or drop those rows from the data."
            )
        if column.dtype.kind in "iuf":
            return column
        # statsmodels counts and compares these, which it cannot do with every label.
        codes, _ = pd.factorize(column, sort=True)
        return codes

    def _by_label(
        self, name: str, values: pd.Series, labels: pd.Index
    ) -> NDArray[np.generic]:
        # A column of the data itself matches even where its labels repeat.
        if self.is_used is not None and len(values) == len(self.is_used):
            own = values[self.is_used]
            if own.index.equals(labels):
                return own.to_numpy()
        if values.index.equals(labels):
            return values.to_numpy()
        remedy = (
            f"Pass a column of the data, or an array for the {self.count} rows used."
        )
        if not values.index.is_unique:
            repeated = values.index[values.index.duplicated()]
            raise ValueError(
                f"The index of {name} repeats {listing(repeated)}. {remedy}"
            )
        is_absent = ~labels.isin(values.index)
        if is_absent.any():
            raise ValueError(
                f"The index of {name} lacks {listing(labels[is_absent])}. {remedy}"
            )
        return values.reindex(labels).to_numpy()

    def _by_position(
        self, name: str, values: NDArray[np.generic]
    ) -> NDArray[np.generic]:
        if values.shape == (self.count,):
            return values
        if self.is_used is not None and values.shape == self.is_used.shape:
            return values[self.is_used]
        given = "" if self.is_used is None else f" of {len(self.is_used)}"
        found = (
            f"{len(values)} values" if values.ndim else f"the value {values.item()!r}"
        )
        raise ValueError(
            f"{name} has {found}, but the fit uses {self.count} rows{given}. "
            "Pass a column of the data as a Series, which is aligned by its index."
        )


def _columns(values: ArrayLike) -> list[ArrayLike]:
    """Split two-way groups, given as a frame, a matrix or a list of columns."""
    if isinstance(values, pd.DataFrame):
        return [column for _, column in values.items()]
    if isinstance(values, list | tuple) and values and np.ndim(values[0]):
        return [column for part in values for column in _columns(part)]
    if np.ndim(values) == 2:
        return list(np.asarray(values).T)
    return [values]


def marks_from_labels(used: pd.Index, dropped: pd.Index) -> BoolArray | None:
    """Mark the rows used, if the labels are the row numbers of a default index."""
    numbers = pd.RangeIndex(len(used) + len(dropped))
    is_used = numbers.isin(used)
    is_default = numbers[is_used].equals(used) and numbers[~is_used].equals(dropped)
    return is_used if is_default else None
