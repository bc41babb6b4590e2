"""Many columns of one dtype in one array, so that a wide frame costs few steps.

A frame with the floats a and b and the text g is held as one block and one loose
column. It still reads as a mapping from names to columns::

    block     places {"a": 0, "b": 1}, values [[1.0, 2.0], [5.0, 6.0]]
    loose     {"g": ["u", "v"]}

Taking rows is then one operation for the block, however many columns it has.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, MutableMapping, Sequence
from itertools import chain, compress, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modelsel_sm.data.columns import Column, Kind, Table
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray, Positions

# For fewer columns, looking at every dtype costs more than it saves.
_FEWEST_COLUMNS = 10


class Block(NamedTuple):
    """Cleaned numbers or truth values, one column to a row. None is infinite."""

    places: dict[str, int]
    values: NDArray[Any]
    incomplete: list[str]
    """The columns that may have missing values."""

    @property
    def kind(self) -> Kind:
        return "booleans" if self.values.dtype == bool else "numbers"

    def take(self, positions: Positions) -> "Block":
        if isinstance(positions, slice):
            return Block(self.places, self.values[:, positions], self.incomplete)
        return Block(self.places, self.values.take(positions, axis=1), self.incomplete)

    def without(self, names: Collection[str]) -> "Block":
        places = {name: at for name, at in self.places.items() if name not in names}
        incomplete = [name for name in self.incomplete if name not in names]
        return Block(places, self.values, incomplete)

    def gaps(self) -> dict[str, BoolArray]:
        """Mark the missing values of each column that has any."""
        return {n: np.isnan(self.values[self.places[n]]) for n in self.incomplete}

    def copy_into(
        self, matrix: FloatArray, names: Sequence[str], targets: IntArray
    ) -> BoolArray:
        """Copy the named columns that are here to rows of a matrix, and mark those."""
        found = map(self.places.get, names, repeat(-1))
        sources = np.fromiter(found, int, len(names))
        is_here = sources >= 0
        sources = sources[is_here]
        targets = targets[is_here]
        if not len(sources):
            return is_here
        # Indexing by an array would copy twice, so each unbroken run goes as a slice.
        is_break = (sources[1:] - sources[:-1] != 1) | (targets[1:] - targets[:-1] != 1)
        breaks = (np.flatnonzero(is_break) + 1).tolist()
        for start, stop in pairwise([0, *breaks, len(sources)]):
            run = self.values[sources[start] : sources[stop - 1] + 1]
            matrix[targets[start] : targets[stop - 1] + 1] = run
        return is_here


class BlockedColumns(MutableMapping[str, Column]):
    """Columns by name, of which some are in blocks.

    With ``wanted``, only those rows of the blocks are meant. They are copied when they
    are first read, which a fold that is fitted from triangles never does.
    """

    def __init__(
        self,
        blocks: Sequence[Block],
        loose: dict[str, Column],
        wanted: IntArray | None = None,
    ) -> None:
        self._source = blocks, wanted
        self._loose = loose

    @property
    def blocks(self) -> Sequence[Block]:
        blocks, wanted = self._source
        if wanted is not None:
            blocks = [block.take(wanted) for block in blocks]
            self._source = blocks, None
        return blocks

    def take(self, positions: Positions) -> "BlockedColumns":
        loose = {name: values[positions] for name, values in self._loose.items()}
        nrows = self.blocks[0].values.shape[1]
        # A few rows must not keep all the others in memory.
        if not isinstance(positions, slice) and 2 * len(positions) > nrows:
            return BlockedColumns(self.blocks, loose, positions.copy())
        return BlockedColumns([block.take(positions) for block in self.blocks], loose)

    def __getitem__(self, name: str) -> Column:
        for block in self.blocks:
            if name in block.places:
                return block.values[block.places[name]]
        return self._loose[name]

    def __setitem__(self, name: str, values: Column) -> None:
        self._release(name)
        self._loose[name] = values

    def __delitem__(self, name: str) -> None:
        self[name] = self[name]
        del self._loose[name]

    def __iter__(self) -> Iterator[str]:
        return chain(*(block.places for block in self.blocks), self._loose)

    def __len__(self) -> int:
        return sum(len(block.places) for block in self.blocks) + len(self._loose)

    def _release(self, name: str) -> None:
        """Take a column out of its block, which other rows may share."""
        blocks = [
            block.without({name}) if name in block.places else block
            for block in self.blocks
        ]
        self._source = blocks, None


def read_blocks(table: Table, names: Collection[str]) -> list[Block]:
    """Clean at once those of the named columns that hold plain numbers or booleans."""
    if len(names) < _FEWEST_COLUMNS:
        return []
    by_dtype: defaultdict[object, dict[str, int]] = defaultdict(dict)
    dtypes = table.frame.dtypes.tolist()
    for position, (name, dtype) in enumerate(zip(table.names, dtypes, strict=True)):
        if isinstance(dtype, np.dtype) and name in names and name not in table.repeated:
            by_dtype[dtype][name] = position
    return [
        _read_block(table, positions, dtype)
        for dtype, positions in by_dtype.items()
        if isinstance(dtype, np.dtype) and dtype.kind in "fiub"
    ]


def _read_block(table: Table, positions: dict[str, int], dtype: np.dtype[Any]) -> Block:
    chosen = table.frame.take(np.fromiter(positions.values(), int), axis=1)
    # pandas gives either a copy or a read-only view, so only the view is copied here.
    cleaned = float if dtype.kind == "f" else dtype
    values = np.require(chosen.to_numpy().T, cleaned, ["C_CONTIGUOUS", "WRITEABLE"])
    places = dict(zip(positions, range(len(positions)), strict=True))
    if dtype.kind != "f":
        return Block(places, values, [])
    is_doubtful = ~np.isfinite(values).all(axis=1)
    if not is_doubtful.any():
        return Block(places, values, [])
    doubtful = list(compress(places, is_doubtful))
    # A column with an infinity stays loose, where it is checked and blamed by name.
    infinite = set(compress(doubtful, np.isinf(values[is_doubtful]).any(axis=1)))
    return Block(places, values, doubtful).without(infinite)


def columns_of(blocks: Sequence[Block]) -> MutableMapping[str, Column]:
    """Return a mapping that starts with the columns of any blocks."""
    return BlockedColumns(blocks, {}) if blocks else {}
