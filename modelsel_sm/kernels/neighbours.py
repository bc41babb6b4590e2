"""Sums over the k nearest points, for many k from one query.

Points tied at the k-th distance share the weight that is left. With neighbours at distances 1, 2, 2
and k = 2, the first counts once and the others half each. So row order never matters.

Equal points are merged first, and each carries a *load*: its count, its weight, and its weighted
responses. Every result is a sum of loads.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from modelsel_sm.arrays import EPS, BoolArray, FloatArray, IntArray, row_blocks

_TREE_DIMENSIONS = 10


class Neighbourhoods:
    """``rounding`` is the distance below which the inputs themselves are uncertain."""

    def __init__(self, points: FloatArray, loads: FloatArray, rounding: float, threads: int) -> None:
        order = np.argsort(points[:, 0])
        if points.shape[1] > 1 and not np.diff(points[order, 0]).all():
            order = np.lexsort(points.T[::-1])
        ordered = points[order]
        is_first = np.ones(len(points), dtype=bool)
        is_first[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
        self.points = ordered[is_first]
        stacked = np.vstack([np.ones(len(points)), loads])[:, order]
        self.loads = np.add.reduceat(stacked, np.flatnonzero(is_first), axis=1)
        self._has_repeats = len(self.points) < len(points)
        self._rounding, self._threads = rounding + 1e-300, threads

    def sums(self, queries: FloatArray, k: IntArray) -> Iterator[tuple[IntArray, FloatArray, FloatArray]]:
        """Yield positions of queries, their loads (load × query × k), and the share that each k
        gives to a point at the query itself."""
        is_line = self.points.shape[1] == 1 and len(self.points) > 200
        width = len(self.loads) * len(k) if is_line else max(len(self.loads) * len(k) // 4, int(k.max()) // 2)
        # Queries that are close in order are close in the cache.
        order = np.argsort(queries[:, 0]) if len(queries) > 2000 else np.arange(len(queries))
        for block in row_blocks(len(queries), width, at_least=64):
            rows = order[block]
            yield (
                rows,
                *(self._on_line(queries[rows, 0], k) if is_line else self._in_space(queries[rows], k)),
            )

    def _tolerance(self, distances: FloatArray) -> FloatArray:
        return 64 * EPS * distances + self._rounding

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points, leafsize=32, balanced_tree=False)

    def _nearest(self, queries: FloatArray, count: int) -> tuple[FloatArray, IntArray]:
        total, dimensions = self.points.shape
        if dimensions <= _TREE_DIMENSIONS and 8 * count < total:
            workers = self._threads if len(queries) * count > 20_000 else 1
            return self._tree.query(queries, count, workers=workers)
        parts = [
            self._by_brute_force(queries[b], count) for b in row_blocks(len(queries), total // 4, at_least=16)
        ]
        return np.vstack([part[0] for part in parts]), np.vstack([part[1] for part in parts])

    def _by_brute_force(self, queries: FloatArray, count: int) -> tuple[FloatArray, IntArray]:
        if 8 * count >= len(self.points):
            distances = cdist(queries, self.points)
            order = distances.argsort(axis=1)[:, :count]
            return np.take_along_axis(distances, order, axis=1), order
        # BLAS finds the candidates. Its distances are too rough to tell ties, so measure again.
        rough = np.einsum("ij,ij->i", self.points, self.points) / 2 - queries @ self.points.T
        near = rough.argpartition(count + 4, axis=1)[:, : count + 4]
        gaps = self.points[near] - queries[:, None]
        distances = np.sqrt(np.einsum("ijk,ijk->ij", gaps, gaps))
        order = distances.argsort(axis=1)[:, :count]
        return np.take_along_axis(distances, order, axis=1), np.take_along_axis(near, order, axis=1)

    def _in_space(self, queries: FloatArray, k: IntArray, count: int = 0) -> tuple[FloatArray, FloatArray]:
        count = min(count or int(k.max()) + 1, len(self.points))
        distances, near = self._nearest(queries, count)
        is_tied = np.diff(distances, axis=1) <= self._tolerance(distances[:, 1:])
        has_ties = is_tied.any(axis=1) | self._has_repeats
        sums, shares = (np.empty((len(self.loads), len(queries), len(k))), np.ones((len(queries), len(k))))
        if not has_ties.all():
            sums[0] = k
            for total, load in zip(sums[1:], self.loads[1:], strict=True):
                total[:] = load[near].cumsum(axis=1)[:, k - 1]
        if has_ties.any():
            rows = np.flatnonzero(has_ties)
            sums[:, rows], shares[rows], is_cut = self._with_ties(near[rows], is_tied[rows], k)
            if is_cut.any() and count < len(self.points):
                rows = rows[is_cut]
                sums[:, rows], shares[rows] = self._in_space(queries[rows], k, 2 * count + 8)
        return sums, shares

    def _with_ties(
        self, near: IntArray, is_tied: BoolArray, k: IntArray
    ) -> tuple[FloatArray, FloatArray, BoolArray]:
        """Also returns the rows whose last tie may go on past the points that were fetched."""
        count, places = near.shape[1], np.arange(1, near.shape[1])
        running = np.zeros((len(self.loads), len(near), count + 1))
        np.cumsum(self.loads[:, near], axis=2, out=running[:, :, 1:])
        starts, stops = np.zeros_like(near), np.full_like(near, count)
        starts[:, 1:] = np.maximum.accumulate(np.where(is_tied, 0, places), axis=1)
        stops[:, :-1] = np.minimum.accumulate(np.where(is_tied, count, places)[:, ::-1], axis=1)[:, ::-1]
        # One search for all rows: lift each row's counts above those of the row before.
        row = np.arange(len(near))[:, None]
        lift = row * (self.loads[0].sum() + 1)
        kth = np.searchsorted((running[0, :, 1:] + lift).ravel(), k + lift) - row * count
        start, stop = starts[row, kth], stops[row, kth]
        return *_shared(running[:, row, start], running[:, row, stop], k), (stop == count).any(axis=1)

    @cached_property
    def _line(self) -> tuple[FloatArray, FloatArray]:
        running = np.hstack([np.zeros((len(self.loads), 1)), self.loads.cumsum(axis=1)])
        return np.repeat(self.points[:, 0], self.loads[0].astype(int)), running

    def _on_line(self, queries: FloatArray, k: IntArray) -> tuple[FloatArray, FloatArray]:
        """In one dimension the neighbours are a window of the sorted points, whatever k is."""
        (ordered, running), points = self._line, self.points[:, 0]
        radius = np.empty((len(k), len(queries)))
        for row, size in zip(radius, k.tolist(), strict=True):
            # Only windows within `size` of the queries can be nearest, and their centres rise.
            low, high = np.searchsorted(ordered, [queries.min(), queries.max()])
            low, high = max(low - size, 0), min(high + 1, len(ordered) - size)
            first = low + np.searchsorted(ordered[low:high] + ordered[low + size : high + size], 2 * queries)
            row[:] = np.maximum(queries - ordered[first], ordered[first + size - 1] - queries)

        def within(reach: FloatArray) -> FloatArray:
            left = np.searchsorted(points, queries - reach)
            right = np.maximum(np.searchsorted(points, queries + reach, "right"), left)
            return (running.take(right, axis=1) - running.take(left, axis=1)).transpose(0, 2, 1)

        tolerance = self._tolerance(radius + np.abs(queries))
        return _shared(within(radius - tolerance), within(radius + tolerance), k)


def _shared(nearer: FloatArray, with_tied: FloatArray, k: IntArray) -> tuple[FloatArray, FloatArray]:
    tied = with_tied - nearer
    share = (k - nearer[0]) / tied[0]
    return nearer + share * tied, np.where(nearer[0] > 0, 1, share)
