"""Array types, and the row blocks that keep long computations in the cache."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.floating[Any]]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]
Positions: TypeAlias = IntArray | slice

EPS = float(np.finfo(float).eps)

_BLOCK_CELLS = 2**17


def row_blocks(nrows: int, width: int, *, at_least: int = 1) -> Iterator[slice]:
    """Cut ``nrows`` rows of ``width`` numbers into slices of about a megabyte."""
    step = max(_BLOCK_CELLS // max(width, 1), at_least, 1)
    for start in range(0, nrows, step):
        yield slice(start, min(start + step, nrows))
