"""Cleaned columns, which is what every model predicts from."""

from collections.abc import Hashable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from modelsel_sm.data.blocks import Block, BlockedColumns, columns_of, read_blocks
from modelsel_sm.data.columns import Column, FrameLike, Kind, Table, clean, missing
from modelsel_sm.support.arrays import BoolArray, Positions
from modelsel_sm.support.checks import listing

Values: TypeAlias = NDArray[Any]
"""A variable on some rows: floats if it is numeric, and level codes if a factor."""

_LABEL_KINDS = {"text", "categories"}


@dataclass(eq=False)
class Rows:
    """Some rows of the columns that a formula uses."""

    columns: MutableMapping[str, Column]
    count: int
    index: pd.Index | None = None
    """The user's labels. Rows taken for a fold have none."""
    is_new: bool = False
    """New data may have missing values, and is checked for extrapolation."""
    known: dict[Hashable, Values] = field(default_factory=dict)
    """The values of variables already computed here, which a fold slices."""
    nullable_integers: frozenset[str] = frozenset()
    """The columns that were given as integers, but are floats here for their gaps."""

    def __len__(self) -> int:
        return self.count

    @property
    def blocks(self) -> Sequence[Block]:
        return self.columns.blocks if isinstance(self.columns, BlockedColumns) else ()

    def has_integers(self, name: str) -> bool:
        return self.columns[name].dtype.kind in "iu" or name in self.nullable_integers

    def take(self, positions: Positions) -> "Rows":
        if isinstance(positions, slice):
            count = len(range(self.count)[positions])
            if count == self.count:
                return self
        else:
            count = len(positions)
        index = None
        # Only new rows are named in errors, and slicing an index is slow.
        if self.is_new and self.index is not None:
            index = self.index[positions]
        columns: MutableMapping[str, Column]
        if isinstance(self.columns, BlockedColumns):
            columns = self.columns.take(positions)
        else:
            columns = {name: column[positions] for name, column in self.columns.items()}
        known = {key: values[positions] for key, values in self.known.items()}
        return Rows(columns, count, index, self.is_new, known, self.nullable_integers)

    def complete(self) -> "Rows":
        """Keep the rows with no missing or infinite value, to use as training rows."""
        gaps = [np.zeros(self.count, dtype=bool), *map(missing, self.columns.values())]
        gaps += [
            np.isinf(values)
            for values in self.columns.values()
            if values.dtype == np.float64
        ]
        rows = self.take(np.flatnonzero(~np.logical_or.reduce(gaps)))
        return replace(rows, is_new=False)

    def name(self, marked: BoolArray) -> str:
        """Name the first of some rows, for an error."""
        labels = np.flatnonzero(marked) if self.index is None else self.index[marked]
        return f"{'row' if len(labels) == 1 else 'rows'} {listing(labels)}"


def read_rows(
    data: FrameLike, kinds: Mapping[str, Kind], argument: str = "new_data"
) -> Rows:
    """Clean new data, which must have the training columns, each of the same kind."""
    table = Table(data, argument)
    blocks = read_blocks(table, kinds)
    columns = columns_of([_where_trained_alike(block, kinds) for block in blocks])
    done = set(columns)
    for name, trained in kinds.items():
        if name in done:
            continue
        values, kind = clean(table.column(name), name)
        if kind == "categories" and trained not in _LABEL_KINDS:
            values, kind = clean(pd.Series(np.asarray(values)), name)
        is_compatible = (
            kind == trained
            or (trained == "text" and kind in ("categories", "numbers"))
            or trained == "categories"
            or {kind, trained} == {"numbers", "booleans"}
        )
        if not is_compatible and not missing(values).all():
            raise ValueError(
                f"{name!r} holds {kind} in {argument} ({listing(values, 3)}), but the "
                f"model learned it as {trained}. Convert it first."
            )
        columns[name] = values
    return Rows(columns, len(table.frame), table.frame.index, is_new=True)


def _where_trained_alike(block: Block, kinds: Mapping[str, Kind]) -> Block:
    """Leave out the columns that are of another kind than they were in training."""
    kind = block.kind
    others = {name for name in block.places if kinds[name] != kind}
    return block.without(others) if others else block
