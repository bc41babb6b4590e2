"""Rule out far points by rough distances, where boxes cannot for the many dimensions.

|p − q|²/2 = |p|²/2 − p·q + |q|²/2, and the first two terms are the product of
(p, |p|²/2) and (−q, 1). Single precision makes that fast, and rough. So a point is
ruled out only if it is beyond a radius by more than rounding could explain, and those
that are left are measured again in full.

Every 32nd point makes a sample, which suggests each query's radius: for 320 neighbours
it is somewhat past the tenth nearest of the sample.
"""

from typing import NamedTuple

import numpy as np

from modelsel_sm.kernels.nearest.instructions import (
    GROUP,
    TEAM,
    lowest_bit,
    marks,
    prefetch,
)
from modelsel_sm.kernels.nearest.ranking import Found
from modelsel_sm.kernels.subsets.compiling import entry_point, inner
from modelsel_sm.support.arrays import FloatArray, IntArray, row_blocks
from modelsel_sm.support.threads import one_blas_thread

_STRIDE = 32
_WORD_BITS = 64
_GROUPS_IN_CACHE = 32
_PREFETCH_AHEAD = 8
_FLOATS_PER_LINE = 8
_SINGLE_EPS = float(np.finfo(np.float32).eps)

# Points are scaled to at most 1, so these keep products within single precision.
_FARTHEST = 1e30
_UNDERFLOW = 1e-35


class Shortlists(NamedTuple):
    """For each query, a radius and some points that include all within it."""

    radii: FloatArray
    words: IntArray
    """A row for each query, with one bit for each point."""

    @classmethod
    def empty(cls, queries: int) -> "Shortlists":
        return cls(np.zeros(queries), np.empty((queries, 0), np.uint64))


class Screen:
    def __init__(self, points: FloatArray) -> None:
        self._centre = np.median(points[::_STRIDE], axis=0)
        centred = points - self._centre
        self._unit = max(centred.max(), -centred.min())
        centred /= self._unit
        count, dimensions = points.shape
        rows = np.zeros((count + -count % _WORD_BITS, dimensions + 1), np.float32)
        rows[:count, :-1] = centred
        rows[:count, -1] = np.einsum("ij,ij->i", centred, centred) / 2
        rows[count:, -1] = np.nan  # Padding is within no limit.
        self._sample = rows[:count:_STRIDE].copy()
        self._groups = _side_by_side(rows, GROUP)

    def shortlists(self, queries: FloatArray, count: int) -> Shortlists:
        """List, for each query, the points that may be among the nearest ``count``."""
        padded = np.pad(queries, [(0, -len(queries) % TEAM), (0, 0)], "edge")
        with np.errstate(over="ignore", invalid="ignore"):
            centred = (padded - self._centre) / self._unit
            factors = np.ones((len(padded), padded.shape[1] + 1), np.float32)
            factors[:, :-1] = -centred.clip(-_FARTHEST, _FARTHEST)
            squares = np.einsum("ij,ij->i", centred, centred)
            radii = np.maximum(2 * self._likely_limits(factors, count) + squares, 0)
            # A product errs by less than (|p| + |q|)²/2 times the sum of its roundings,
            # and a point within the distance r has |p| ≤ |q| + r.
            reach = 2 * np.sqrt(squares) + np.sqrt(radii)
            error = (padded.shape[1] + 4) * _SINGLE_EPS * reach**2 / 2 + _UNDERFLOW
            limits = ((radii - squares) / 2 + error).astype(np.float32)
            radii *= self._unit**2
        bits = np.empty((len(padded), len(self._groups)), np.uint16)
        _mark(
            _side_by_side(factors, TEAM), self._groups, limits.reshape(-1, TEAM), bits
        )
        return Shortlists(radii, bits.view(np.uint64))

    def _likely_limits(self, factors: FloatArray, count: int) -> FloatArray:
        """Return products that ``count`` points are very likely to be within."""
        expected = count / _STRIDE
        rank = min(int(expected + 2.5 * expected**0.5 + 2), len(self._sample) - 1)
        limits = np.empty(len(factors))
        with one_blas_thread():
            for block in row_blocks(len(factors), len(self._sample)):
                products = factors[block] @ self._sample.T
                products.partition(rank, axis=1)
                limits[block] = products[:, rank]
        return limits


def _side_by_side(rows: FloatArray, count: int) -> FloatArray:
    """Make each ``count`` rows the columns of a small matrix."""
    return rows.reshape(-1, count, rows.shape[1]).swapaxes(1, 2).copy()


@entry_point
def _mark(
    teams: FloatArray, groups: FloatArray, limits: FloatArray, bits: IntArray
) -> None:
    for start in range(0, len(groups), _GROUPS_IN_CACHE):
        stop = min(start + _GROUPS_IN_CACHE, len(groups))
        for team in range(len(teams)):
            for group in range(np.uintp(start), np.uintp(stop)):
                word = marks(teams[team], groups[group], limits[team])
                for member in range(TEAM):
                    shift = np.uint64(GROUP * member)
                    bits[TEAM * team + member, group] = word >> shift


@inner
def _listed(words: IntArray, places: IntArray) -> int:
    """Write out the places of the bits that are set, and count them."""
    count = 0
    for i in range(len(words)):
        word = words[i]
        while word:
            places[np.uintp(count)] = _WORD_BITS * i + lowest_bit(word)
            count += 1
            word &= word - np.uint64(1)
    return count


@inner
def collect_listed(
    points: FloatArray, query: FloatArray, words: IntArray, radius: float, found: Found
) -> int:
    """Keep the listed points that are truly within the radius, and count them."""
    listed = found.spare_places
    count = _listed(words, listed)
    size = 0
    for i in range(count):
        later = points[listed[np.uintp(min(i + _PREFETCH_AHEAD, count - 1))]]
        for line in range(len(query) // _FLOATS_PER_LINE + 1):
            prefetch(later, line * _FLOATS_PER_LINE)
        point = points[listed[i]]
        distance = 0.0
        for axis in range(len(query)):
            gap = point[axis] - query[axis]
            distance += gap * gap
        found.distances[np.uintp(size)] = distance
        found.places[np.uintp(size)] = listed[i]
        size += distance <= radius
    return size
