"""Find all the points within a radius, in a tree of boxes.

The points are in an order that keeps close ones together. Cell 1 holds them all, and
cells 2c and 2c + 1 hold the two halves of cell c. With eight points and four leaves::

    cell      1        2        3        4        5        6        7
    points    0 to 7   0 to 3   4 to 7   0, 1     2, 3     4, 5     6, 7

A search skips every cell whose box is out of reach. All distances and radii in this
package are squared.
"""

from typing import NamedTuple

import numpy as np

from modelsel_sm.kernels.nearest.ranking import Found
from modelsel_sm.kernels.subsets.compiling import inner
from modelsel_sm.support.arrays import FloatArray, IntArray

LEAF_SIZE = 32

# Neighbouring leaves are measured together, up to what stays in the fastest cache.
_LONGEST_STRETCH = 512


class Cells(NamedTuple):
    coordinates: FloatArray
    """The points, one dimension to a row."""
    starts: IntArray
    stops: IntArray
    lows: FloatArray
    """The least of each coordinate in each cell."""
    highs: FloatArray


def make_cells(points: FloatArray) -> Cells:
    edges = [np.array([0, len(points)])]
    while len(points) > LEAF_SIZE * (len(edges[-1]) - 1):
        finer = np.repeat(edges[-1], 2)[:-1]
        finer[1::2] = (edges[-1][:-1] + edges[-1][1:]) // 2
        edges.append(finer)
    coordinates = np.ascontiguousarray(points.T)
    lows = [np.minimum.reduceat(coordinates, edges[-1][:-1], axis=1).T]
    highs = [np.maximum.reduceat(coordinates, edges[-1][:-1], axis=1).T]
    while len(lows[0]) > 1:
        lows.insert(0, np.minimum(lows[0][::2], lows[0][1::2]))
        highs.insert(0, np.maximum(highs[0][::2], highs[0][1::2]))
    # There is no cell 0, so the root stands in for it.
    edges.insert(0, edges[0])
    return Cells(
        coordinates,
        np.concatenate([level[:-1] for level in edges]),
        np.concatenate([level[1:] for level in edges]),
        np.ascontiguousarray(np.concatenate([lows[0], *lows])),
        np.ascontiguousarray(np.concatenate([highs[0], *highs])),
    )


@inner
def _to_box(cells: Cells, cell: int, query: FloatArray) -> float:
    distance = 0.0
    for axis in range(len(query)):
        below = cells.lows[cell, axis] - query[axis]
        above = query[axis] - cells.highs[cell, axis]
        gap = max(max(below, above), 0.0)
        distance += gap * gap
    return distance


@inner
def safe_radius(cells: Cells, query: FloatArray, count: int) -> float:
    """Return a radius that takes in a whole nearby cell of ``count`` points or more."""
    cell = 1
    while 2 * cell < len(cells.starts):
        if (cells.stops[cell] - cells.starts[cell]) // 2 < count:
            break
        cell *= 2
        cell += _to_box(cells, cell + 1, query) < _to_box(cells, cell, query)
    radius = 0.0
    for axis in range(len(query)):
        to_low = query[axis] - cells.lows[cell, axis]
        to_high = cells.highs[cell, axis] - query[axis]
        radius += max(to_low, to_high) ** 2
    # The points' own distances may be rounded the other way.
    return radius * (1 + 1e-9) + 1e-300


@inner
def _measure(
    cells: Cells, start: int, stop: int, query: FloatArray, distances: FloatArray
) -> None:
    for i in range(stop - start):
        distances[i] = 0.0
    for axis in range(len(query)):
        coordinates = cells.coordinates[axis, start:stop]
        centre = query[axis]
        for i in range(stop - start):
            gap = coordinates[i] - centre
            distances[i] += gap * gap


@inner
def _next_stretch(
    cells: Cells, cell: int, query: FloatArray, radius: float
) -> tuple[int, int, int]:
    """Return the next points in reach, and the cell to go on from: 0 at the end."""
    start = stop = 0
    while cell and stop - start < _LONGEST_STRETCH:
        if not _to_box(cells, cell, query) > radius:
            if 2 * cell < len(cells.starts):
                cell *= 2
                continue
            if start == stop:
                start = cells.starts[cell]
            elif cells.starts[cell] > stop:
                break
            stop = cells.stops[cell]
        # Climb out of every second half, and cross to the next one.
        while cell % 2:
            cell //= 2
        cell += cell > 0
    return start, stop, cell


@inner
def collect(
    cells: Cells, query: FloatArray, radius: float, found: Found
) -> tuple[int, int]:
    """List the points within a radius. Return their count, and how many were tried."""
    size = 0
    tried = 0
    cell = 1
    while cell:
        start, stop, cell = _next_stretch(cells, cell, query, radius)
        _measure(cells, start, stop, query, found.spare_distances)
        tried += stop - start
        # Writing every point, and moving on only if it is near, needs no branch.
        for i in range(stop - start):
            distance = found.spare_distances[i]
            found.distances[np.uintp(size)] = distance
            found.places[np.uintp(size)] = start + i
            size += not distance > radius
    return size, tried
