"""Which distances differ only by the rounding of the inputs.

0.1 + 0.2 and 0.3 are the same value, and a grid stays a grid when 1e9 is added to it.
So each coordinate is uncertain by a few units in its last place. That depends on its
own size, and never on the largest in its column: one outlier must not blur the rest.
"""

import numpy as np

from modelsel_sm.kernels.qr import column_norms
from modelsel_sm.support.arrays import EPS, BoolArray, FloatArray, IntArray, row_blocks

_COARSE = 1e-9


class Rounding:
    """The uncertainty of coordinates like those of ``points``."""

    def __init__(self, points: FloatArray) -> None:
        sizes = np.abs(points.T, order="C")
        sizes.sort(axis=1)
        # Among distinct sizes, a code such as 1e12 for "missing" counts only once.
        is_new = np.ones(sizes.shape, dtype=bool)
        is_new[:, 1:] = sizes[:, 1:] > sizes[:, :-1]
        distinct = sizes[is_new]
        counts = is_new.sum(axis=1)
        firsts = counts.cumsum() - counts
        quarters = (counts - 1) // 4
        quartiles = distinct[firsts + quarters]
        middles = distinct[firsts + 2 * quarters + (counts > 1)]
        spreads = middles - quartiles
        # A value near 0 is often a difference of ordinary ones, and has their error.
        self._least_size = 2 * quartiles + 1e-280
        self._finest_spread = spreads.min(where=spreads > 0, initial=np.inf)

    def of(self, coordinates: FloatArray) -> FloatArray:
        return 16 * EPS * np.maximum(np.abs(coordinates), self._least_size)

    def blur(self, queries: FloatArray) -> FloatArray:
        """Return how much of a distance from each query may be rounding."""
        return column_norms(self.of(queries).T)

    def look_closer(
        self,
        queries: FloatArray,
        blur: FloatArray,
        points: FloatArray,
        near: IntArray,
        is_tied: BoolArray,
    ) -> None:
        """Undo, in place, the ties where blur could hide a real difference.

        ``near`` has the places of each query's nearest ``points`` in order, and
        ``is_tied`` marks those that seem as near as the next.
        """
        rows = np.flatnonzero(blur > _COARSE * self._finest_spread)
        rows = rows[is_tied[rows].any(axis=1)]
        has_all = near.shape[1] == len(points)
        for block in row_blocks(len(rows), near.shape[1] * points.shape[1]):
            some = rows[block]
            order, is_tied[some] = self._separated(
                queries[some], points[near[some]], is_tied[some], has_all
            )
            near[some] = np.take_along_axis(near[some], order, axis=1)

    def _separated(
        self,
        queries: FloatArray,
        neighbours: FloatArray,
        is_tied: BoolArray,
        has_all: bool,
    ) -> tuple[IntArray, BoolArray]:
        """Order each run of seeming ties by how much farther each is than its first.

        |p − q|² − |c − q|² = (p − c)·((p − q) + (c − q)) keeps its digits when q is
        far away, and a coordinate that p and c share adds no error at all.
        """
        starts = run_starts(is_tied)
        first = np.take_along_axis(neighbours, starts[:, :, None], axis=1)
        query = queries[:, None]
        step = neighbours - first
        reach = neighbours - query
        excess = (step * (reach + (first - query))).sum(axis=2)
        errors = np.abs(reach) * self.of(neighbours) + np.abs(step) * self.of(query)
        slack = 2 * np.where(step == 0, 0, errors).sum(axis=2)

        order = np.lexsort([excess, starts])
        excess = np.take_along_axis(excess, order, axis=1)
        slack = np.take_along_axis(slack, order, axis=1)
        is_close = np.diff(excess, axis=1) <= slack[:, 1:] + slack[:, :-1]
        if not has_all:
            # The last run may have members that were not fetched, so it stays whole.
            is_close |= starts[:, 1:] == starts[:, -1:]
        return order, is_tied & is_close


def run_starts(is_tied: BoolArray) -> IntArray:
    """Return, for each neighbour, the place of the first in its run of ties.

    >>> run_starts(np.array([[False, True, True, False]])).tolist()
    [[0, 1, 1, 1, 4]]
    """
    count = is_tied.shape[1] + 1
    starts = np.zeros((len(is_tied), count), dtype=int)
    new_runs = np.where(is_tied, 0, np.arange(1, count))
    starts[:, 1:] = np.maximum.accumulate(new_runs, axis=1)
    return starts
