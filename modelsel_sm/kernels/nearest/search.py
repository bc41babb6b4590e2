"""The nearest points to each query, in order.

Keeping a heap of the best so far is slow for hundreds of neighbours. Instead a query
guesses a radius, collects all the points within it, and sorts them. If they are too
few, it tries a larger one. So a guess affects the time, and never the answer.

The guess is the last query's radius, since queries come in an order that keeps close
ones together. In many dimensions it comes from a screen, with a shortlist of points.
"""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from modelsel_sm.kernels.nearest.cells import (
    LEAF_SIZE,
    Cells,
    collect,
    make_cells,
    safe_radius,
)
from modelsel_sm.kernels.nearest.ranking import Found, make_room, rank, report
from modelsel_sm.kernels.nearest.screen import Screen, Shortlists, collect_listed
from modelsel_sm.kernels.subsets.compiling import entry_point, inner
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_FEWEST_TO_SCREEN = 2000
_TRIAL_QUERIES = 8

# Measuring a point in a cell costs about as much as screening this many.
_SCREEN_GAIN = 8


def close_together(points: FloatArray) -> IntArray:
    """Return an order in which each half, quarter and so on fills a small box."""
    if len(points) <= 2 * LEAF_SIZE or not np.isfinite(points).all():
        return np.arange(len(points))
    return KDTree(points, LEAF_SIZE, compact_nodes=False).indices


class Search:
    """Finds neighbours among points that are in the order of ``close_together``."""

    def __init__(self, points: FloatArray) -> None:
        self._points = np.ascontiguousarray(points)
        self._cells = make_cells(points)
        self._trials: dict[int, bool] = {}

    def should_screen(self, count: int) -> bool:
        """Whether the boxes, in a trial, rule out too few points to be of use."""
        total, dimensions = self._points.shape
        if total < max(_FEWEST_TO_SCREEN, 16 * count) or dimensions < 4:
            return False
        if count not in self._trials:
            queries = self._points[:: total // _TRIAL_QUERIES].copy()
            lists = Shortlists.empty(len(queries))
            _, _, tried = self._run(queries, np.zeros(len(queries)), count, lists)
            self._trials[count] = _SCREEN_GAIN * tried > total * len(queries)
        return self._trials[count]

    @cached_property
    def _screen(self) -> Screen:
        return Screen(self._points)

    def nearest(
        self, queries: FloatArray, blur: FloatArray, count: int, screens: bool
    ) -> tuple[IntArray, BoolArray]:
        """Return each query's nearest points, and which are tied with the next."""
        lists = Shortlists.empty(len(queries))
        if screens:
            lists = self._screen.shortlists(queries, count)
        return self._run(np.ascontiguousarray(queries), blur, count, lists)[:2]

    def _run(
        self, queries: FloatArray, blur: FloatArray, count: int, lists: Shortlists
    ) -> tuple[IntArray, BoolArray, int]:
        near = np.empty((len(queries), count), np.uint32)
        is_tied = np.empty((len(queries), count - 1), bool)
        found = make_room(len(self._points))
        tried = _find(
            self._points, self._cells, queries, blur, lists, found, near, is_tied
        )
        return near, is_tied, tried


@inner
def _widening(count: int, size: int, dimensions: int) -> float:
    """Return the factor for a radius with ``size`` points to hold ``count``, safely."""
    wanted = count + 2 * np.sqrt(count) + count / 32
    return (wanted / size) ** (2 / min(dimensions, 12))


@inner
def _from_cells(
    cells: Cells, query: FloatArray, count: int, guess: float, found: Found
) -> tuple[int, float, int]:
    """Collect enough points. Return their count, the radius, and the points tried."""
    safe = safe_radius(cells, query, count)
    radius = guess if 0 < guess < safe else safe
    work = 0
    for attempt in range(4):
        size, tried = collect(cells, query, radius, found)
        work += tried
        if size >= count:
            break
        radius *= _widening(count, size, len(query))
        radius = radius if radius < safe and attempt < 2 else safe
    return size, radius, work


@entry_point
def _find(
    points: FloatArray,
    cells: Cells,
    queries: FloatArray,
    blur: FloatArray,
    lists: Shortlists,
    found: Found,
    near: IntArray,
    is_tied: BoolArray,
) -> int:
    count = near.shape[1]
    dimensions = queries.shape[1]
    margin = _widening(count, count, dimensions)
    guess = 0.0
    work = 0
    for row in range(len(queries)):
        query = queries[row]
        radius = lists.radii[row]
        size = collect_listed(points, query, lists.words[row], radius, found)
        if size < count:
            size, radius, tried = _from_cells(cells, query, count, guess, found)
            work += tried
        rank(found, size, count, radius, dimensions)
        guess = margin * found.spare_distances[count - 1]
        report(found, blur[row], near[row], is_tied[row])
    return work
