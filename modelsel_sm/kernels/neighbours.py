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
from typing import Literal

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from modelsel_sm.kernels.qr import column_norms
from modelsel_sm.kernels.ties import Rounding, run_starts
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray, row_blocks

_TREE_DIMENSIONS = 10

# A number this many times the size of others takes too many of their digits.
_REMOTE = 1e3


class Neighbourhoods:
    """Points to search, each with a column of ``loads``."""

    def __init__(self, points: FloatArray, loads: FloatArray, threads: int) -> None:
        order = np.argsort(points[:, 0])
        if points.shape[1] > 1 and not np.diff(points[order, 0]).all():
            order = np.lexsort(points.T[::-1])
        ordered = points[order]
        is_first = np.ones(len(points), dtype=bool)
        is_first[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
        self.points = ordered[is_first]
        with_counts = np.vstack([np.ones(len(points)), loads])[:, order]
        self.loads = np.add.reduceat(with_counts, np.flatnonzero(is_first), axis=1)
        self._has_repeats = len(self.points) < len(points)
        self._rounding = Rounding(self.points)
        self._threads = threads

    def sums(
        self, queries: FloatArray, k: IntArray
    ) -> Iterator[tuple[IntArray, FloatArray, FloatArray]]:
        """Yield three arrays for each block of queries.

        They are the queries' positions, their sums (load × query × k), and the share
        that each k gives to a point at the query itself.
        """
        is_line = self.points.shape[1] == 1 and len(self.points) > 200
        width = len(self.loads) * len(k)
        if not is_line:
            width = max(width // 4, int(k.max()) // 2)
        if len(queries) > 2000:
            # Queries that are close in order are close in the cache.
            order = np.argsort(queries[:, 0])
        else:
            order = np.arange(len(queries))
        for block in row_blocks(len(queries), width, at_least=64):
            rows = order[block]
            if is_line:
                sums, shares = self._on_line(queries[rows, 0], k)
            else:
                sums, shares = self._in_space(queries[rows], k)
            yield rows, sums, shares

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points, leafsize=32, balanced_tree=False)

    def _nearest(self, queries: FloatArray, count: int) -> tuple[FloatArray, IntArray]:
        total, dimensions = self.points.shape
        if dimensions <= _TREE_DIMENSIONS and 8 * count < total:
            workers = self._threads if len(queries) * count > 20_000 else 1
            return self._tree.query(queries, count, workers=workers)
        blocks = row_blocks(len(queries), total // 4, at_least=16)
        parts = [self._by_brute_force(queries[block], count) for block in blocks]
        distances, near = zip(*parts, strict=True)
        return np.vstack(distances), np.vstack(near)

    def _by_brute_force(
        self, queries: FloatArray, count: int
    ) -> tuple[FloatArray, IntArray]:
        if 8 * count >= len(self.points):
            return self._by_differences(queries, count)
        # |p − q|²/2 = |p|²/2 − p·q + a constant, so BLAS can find the candidates. Its
        # distances are too rough to tell ties, so those are measured again.
        centre, centred, half_squares = self._centred
        shifted = queries - centre
        rough = half_squares - shifted @ centred.T
        near = rough.argpartition(count + 4, axis=1)[:, : count + 4]
        gaps = self.points[near] - queries[:, None]
        distances = np.sqrt(np.einsum("ijk,ijk->ij", gaps, gaps))
        order = distances.argsort(axis=1)[:, :count]
        distances = np.take_along_axis(distances, order, axis=1)
        near = np.take_along_axis(near, order, axis=1)
        # Its error grows with the distance from the centre, and may swamp a cluster.
        is_remote = column_norms(shifted.T) > _REMOTE * distances[:, -1]
        if is_remote.any():
            remote = queries[is_remote]
            distances[is_remote], near[is_remote] = self._by_differences(remote, count)
        return distances, near

    @cached_property
    def _centred(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The median, the points less it, and half of their squared lengths."""
        centre = np.median(self.points, axis=0)
        centred = self.points - centre
        return centre, centred, np.einsum("ij,ij->i", centred, centred) / 2

    def _by_differences(
        self, queries: FloatArray, count: int
    ) -> tuple[FloatArray, IntArray]:
        distances = cdist(queries, self.points)
        order = distances.argsort(axis=1)[:, :count]
        return np.take_along_axis(distances, order, axis=1), order

    def _in_space(
        self, queries: FloatArray, k: IntArray, count: int = 0
    ) -> tuple[FloatArray, FloatArray]:
        """Fetch ``count`` neighbours, and more for queries whose last tie runs on."""
        count = min(count or int(k.max()) + 1, len(self.points))
        distances, near = self._nearest(queries, count)
        near, is_tied = self._rounding.ties(queries, self.points, near, distances)
        has_ties = is_tied.any(axis=1) | self._has_repeats
        sums = np.empty((len(self.loads), len(queries), len(k)))
        shares = np.ones((len(queries), len(k)))
        if not has_ties.all():
            sums[0] = k
            for total, load in zip(sums[1:], self.loads[1:], strict=True):
                total[:] = load[near].cumsum(axis=1)[:, k - 1]
        if has_ties.any():
            rows = np.flatnonzero(has_ties)
            sums[:, rows], shares[rows], is_cut = self._with_ties(
                near[rows], is_tied[rows], k
            )
            if is_cut.any() and count < len(self.points):
                cut = rows[is_cut]
                wider = 2 * count + 8
                for block in row_blocks(len(cut), wider // 2, at_least=16):
                    rows = cut[block]
                    again = self._in_space(queries[rows], k, wider)
                    sums[:, rows], shares[rows] = again
        return sums, shares

    def _with_ties(
        self, near: IntArray, is_tied: BoolArray, k: IntArray
    ) -> tuple[FloatArray, FloatArray, BoolArray]:
        """Return sums, shares, and the rows whose last tie may go on past ``near``."""
        count = near.shape[1]
        running = np.zeros((len(self.loads), len(near), count + 1))
        np.cumsum(self.loads[:, near], axis=2, out=running[:, :, 1:])
        starts = run_starts(is_tied)
        stops = np.full_like(near, count)
        # A run stops at the first later point that is not tied with the one before.
        breaks = np.where(is_tied, count, np.arange(1, count))
        stops[:, :-1] = np.minimum.accumulate(breaks[:, ::-1], axis=1)[:, ::-1]
        # One search for all rows: lift each row's counts above those of the row before.
        row = np.arange(len(near))[:, None]
        lift = row * (self.loads[0].sum() + 1)
        lifted = (running[0, :, 1:] + lift).ravel()
        kth = np.searchsorted(lifted, k + lift) - row * count
        start = starts[row, kth]
        stop = stops[row, kth]
        sums, shares = _shared(running[:, row, start], running[:, row, stop], k)
        return sums, shares, (stop == count).any(axis=1)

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
