"""Sums over the k nearest points, for many k from one query.

Equal points are merged first, and each carries a *load*: its count, its weight, and its
weighted responses. Every result is a sum of loads.

Points tied at the k-th distance share the weight that is left, so row order never
matters. With neighbours at distances 1, 2 and 2, and k = 2, the first counts once and
the others half each:

>>> points = np.array([[1.0], [2.0], [-2.0]])
>>> loads = np.array([[10.0, 20.0, 40.0]])
>>> neighbourhoods = Neighbourhoods(points, loads, threads=1)
>>> _, sums, _ = next(neighbourhoods.sums(np.array([[0.0]]), np.array([1, 2, 3])))
>>> sums[:, 0].tolist()  # the counts, and then the loads
[[1.0, 2.0, 3.0], [10.0, 40.0, 70.0]]
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from modelsel_sm.kernels.ties import Rounding
from modelsel_sm.support.arrays import FloatArray, IntArray, row_blocks
from modelsel_sm.support.threads import in_threads

if TYPE_CHECKING:
    from modelsel_sm.kernels.nearest.search import Search

Sums: TypeAlias = tuple[IntArray, FloatArray, FloatArray]
"""For a block of queries: their positions, their sums (load × query × k), and the share
that each k gives to a point at the query itself."""

# A number this many times the size of others takes too many of their digits.
_REMOTE = 1e3

# Fetching a few more neighbours than k usually reaches the end of a tie.
_SPARE_NEIGHBOURS = 8

_FEWEST_ON_LINE = 200


class Neighbourhoods:
    """Points to search, each with a column of ``loads``."""

    def __init__(self, points: FloatArray, loads: FloatArray, threads: int) -> None:
        with_counts = np.vstack([np.ones(len(points)), loads])
        self.points, self.loads = _merged(points, with_counts)
        self._is_ones = (self.loads == 1).all(axis=1)
        self._mean_count = len(points) / len(self.points)
        self._rounding = Rounding(self.points)
        self._threads = threads
        self._is_line = points.shape[1] == 1 and len(self.points) > _FEWEST_ON_LINE
        if points.shape[1] > 1:
            self.points = np.ascontiguousarray(self.points)
            together = _close_together(self.points)
            self.points = self.points.take(together, axis=0)
            self.loads = self.loads.take(together, axis=1)

    def sums(self, queries: FloatArray, k: IntArray) -> Iterator[Sums]:
        """Yield the sums over each k, a block of queries at a time."""
        if self._is_line:
            return self._along_line(queries[:, 0], k)
        return self._through_space(queries, k)

    def _along_line(self, queries: FloatArray, k: IntArray) -> Iterator[Sums]:
        order = np.argsort(queries)
        for block in row_blocks(len(order), len(self.loads) * len(k), at_least=64):
            rows = order[block]
            yield rows, *self._on_line(queries[rows], k)

    def _through_space(self, queries: FloatArray, k: IntArray) -> Iterator[Sums]:
        count = self._count_for(int(k.max()))
        screens = self._search.should_screen(count)

        def sum_block(rows: IntArray) -> Sums:
            return rows, *self._in_space(queries[rows], k, count, screens)

        # A block should take some milliseconds, and its sums about a megabyte.
        width = max(count // 2, len(self.loads) * len(k), 256)
        order = _close_together(queries)
        blocks = [order[block] for block in row_blocks(len(order), width, at_least=8)]
        yield from in_threads(sum_block, blocks, self._threads)

    def _count_for(self, k: int) -> int:
        """Guess how many distinct points hold k rows."""
        count = min(k, int(2 * k / self._mean_count))
        return min(count + _SPARE_NEIGHBOURS, len(self.points))

    @cached_property
    def _search(self) -> "Search":
        from modelsel_sm.kernels.nearest.search import Search

        return Search(self.points)

    def _in_space(
        self, queries: FloatArray, k: IntArray, count: int, screens: bool
    ) -> tuple[FloatArray, FloatArray]:
        """Fetch ``count`` neighbours, and more for queries whose last tie runs on."""
        from modelsel_sm.kernels.nearest.sums import sum_loads

        blur = self._rounding.blur(queries)
        near, is_tied = self._search.nearest(queries, blur, count, screens)
        self._rounding.look_closer(queries, blur, self.points, near, is_tied)
        sums, shares, is_cut = sum_loads(self.loads, self._is_ones, near, is_tied, k)
        if count == len(self.points):
            return sums, shares
        cut = np.flatnonzero(is_cut)
        wider = min(2 * count, len(self.points))
        for block in row_blocks(len(cut), wider // 2, at_least=8):
            rows = cut[block]
            sums[:, rows], shares[rows] = self._in_space(
                queries[rows], k, wider, screens
            )
        return sums, shares

    @cached_property
    def _line(self) -> tuple[FloatArray, "_RunningSums"]:
        """The sorted points with their repeats, and sums over the distinct ones."""
        ordered = np.repeat(self.points[:, 0], self.loads[0].astype(int))
        return ordered, _RunningSums(self.loads)

    def _on_line(
        self, queries: FloatArray, k: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """In one dimension the neighbours are a window of the sorted points."""
        ordered, running = self._line
        points = self.points[:, 0]
        lowest = np.empty((len(k), len(queries)))
        highest = np.empty_like(lowest)
        start, stop = np.searchsorted(ordered, [queries.min(), queries.max()]).tolist()
        for row, size in enumerate(k.tolist()):
            # Only windows within `size` of the queries can be nearest.
            low = max(start - size, 0)
            high = min(stop + 1, len(ordered) - size)
            # A window should move right while the query is past the midpoint of the
            # point that it would lose and the one that it would gain.
            twice_midpoints = ordered[low:high] + ordered[low + size : high + size]
            first = low + np.searchsorted(twice_midpoints, 2 * queries)
            lowest[row] = ordered[first]
            highest[row] = ordered[first + size - 1]

        # The window's far end is a point, and keeps its digits however far the query
        # is. Only its mirror image on the other side takes on the query's rounding.
        left = np.minimum(lowest, 2 * queries - highest)
        right = np.maximum(highest, 2 * queries - lowest)
        query_blur = self._rounding.of(queries)
        left_blur = self._rounding.of(left) + query_blur * (left < lowest)
        right_blur = self._rounding.of(right) + query_blur * (right > highest)

        def between(low: FloatArray, high: FloatArray) -> FloatArray:
            first = _places(points, low, "left")
            after = np.maximum(_places(points, high, "right"), first)
            return running.between(first, after).transpose(0, 2, 1)

        nearer = between(left + left_blur, right - right_blur)
        with_tied = between(left - left_blur, right + right_blur)
        return _shared(nearer, with_tied, k)


def _merged(points: FloatArray, loads: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Sort the points, and make equal ones into one that has the sum of their loads."""
    order = np.argsort(points[:, 0])
    if np.diff(points[order, 0]).all():
        return points.T.take(order, axis=1).T, loads.take(order, axis=1)
    if points.shape[1] > 1:
        order = np.lexsort(points.T[::-1])
    ordered = points[order]
    is_first = np.ones(len(points), dtype=bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    merged = np.add.reduceat(loads[:, order], np.flatnonzero(is_first), axis=1)
    return ordered[is_first], np.ascontiguousarray(merged)


def _close_together(points: FloatArray) -> IntArray:
    from modelsel_sm.kernels.nearest.search import close_together

    return close_together(points)


class _RunningSums:
    """Sums over ranges of loads, unspoilt by a huge load outside the range."""

    def __init__(self, loads: FloatArray) -> None:
        self._sums = _running(loads)
        self._lost: FloatArray | None = None
        sizes = np.abs(loads)
        is_small = (sizes > 0) & (_REMOTE * sizes < sizes.max(axis=1, keepdims=True))
        # Continuous responses always have a few values near 0, which need no help.
        if (10 * is_small.sum(axis=1) > np.count_nonzero(sizes, axis=1)).any():
            # Knuth's two-sum gives exactly what each addition rounded away.
            before = self._sums[:, :-1]
            after = self._sums[:, 1:]
            added = after - before
            self._lost = _running((before - (after - added)) + (loads - added))

    def between(self, left: IntArray, right: IntArray) -> FloatArray:
        sums = self._sums.take(right, axis=1) - self._sums.take(left, axis=1)
        if self._lost is not None:
            sums += self._lost.take(right, axis=1) - self._lost.take(left, axis=1)
        return sums


def _places(
    ordered: FloatArray, keys: FloatArray, side: Literal["left", "right"]
) -> IntArray:
    """Do as ``searchsorted`` does, but faster for keys that lie close together."""
    start, stop = np.searchsorted(ordered, [keys.min(), keys.max()], side)
    return start + np.searchsorted(ordered[start:stop], keys, side)


def _running(loads: FloatArray) -> FloatArray:
    return np.hstack([np.zeros((len(loads), 1)), loads.cumsum(axis=1)])


def _shared(
    nearer: FloatArray, with_tied: FloatArray, k: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Give the tied points equal shares of what the nearer ones leave of k."""
    tied = with_tied - nearer
    share = (k - nearer[0]) / tied[0]
    return nearer + share * tied, np.where(nearer[0] > 0, 1, share)
