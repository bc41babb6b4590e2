"""Put the points found near one query in order, in time linear in their number.

Each distance gives a bucket, and counting the buckets gives each point nearly its
place. With a radius of 1 and four buckets::

    found       0.9   0.3   0.6   0.26
    bucket      3     1     2     1
    dealt       0.3   0.26  0.6   0.9

What is left to sort is within buckets.
"""

from typing import NamedTuple

import numpy as np

from modelsel_sm.kernels.subsets.compiling import inner
from modelsel_sm.support.arrays import EPS, BoolArray, FloatArray, IntArray

_BUCKETS_PER_POINT = 2


class Found(NamedTuple):
    """Room for the points near one query. Sorting moves them to the spare arrays."""

    distances: FloatArray
    places: IntArray
    spare_distances: FloatArray
    spare_places: IntArray
    buckets: IntArray
    tallies: IntArray


def make_room(count: int) -> Found:
    return Found(
        np.empty(count),
        np.empty(count, np.uint32),
        np.empty(count),
        np.empty(count, np.uint32),
        np.empty(count, np.uint32),
        np.empty(_BUCKETS_PER_POINT * count + 1, np.uint32),
    )


@inner
def _choose_buckets(found: Found, size: int, radius: float, dimensions: int) -> None:
    last = _BUCKETS_PER_POINT * size
    for i in range(size):
        share = found.distances[i] / radius
        # In more dimensions, more of a ball is near its surface.
        share = share * share if dimensions > 2 else share
        share = share * share if dimensions > 7 else share
        found.buckets[i] = np.int32(last * (share if share < 1 else 1.0))


@inner
def _deal(found: Found, size: int) -> int:
    """Move the points to their buckets' places. Return the fullest bucket's count."""
    tallies = found.tallies[: _BUCKETS_PER_POINT * size + 1]
    for bucket in range(len(tallies)):
        tallies[bucket] = 0
    for i in range(size):
        tallies[found.buckets[i]] += 1
    fullest = tallies[0]
    for bucket in range(len(tallies)):
        fullest = max(fullest, tallies[bucket])
    before = 0
    for bucket in range(len(tallies)):
        tally = tallies[bucket]
        tallies[bucket] = before
        before += tally
    for i in range(size):
        bucket = found.buckets[i]
        place = tallies[bucket]
        tallies[bucket] = place + 1
        found.spare_distances[place] = found.distances[i]
        found.spare_places[place] = found.places[i]
    return fullest


@inner
def _insertion_sort(found: Found, size: int, step: int) -> None:
    distances = found.spare_distances
    places = found.spare_places
    for i in range(step, size):
        distance = distances[np.uintp(i)]
        if not distances[np.uintp(i - step)] > distance:
            continue
        place = places[np.uintp(i)]
        hole = i
        while hole >= step and distances[np.uintp(hole - step)] > distance:
            distances[np.uintp(hole)] = distances[np.uintp(hole - step)]
            places[np.uintp(hole)] = places[np.uintp(hole - step)]
            hole -= step
        distances[np.uintp(hole)] = distance
        places[np.uintp(hole)] = place


@inner
def rank(found: Found, size: int, count: int, radius: float, dimensions: int) -> None:
    """Sort the nearest ``count`` of the points found into the spare arrays."""
    _choose_buckets(found, size, radius, dimensions)
    fullest = _deal(found, size)
    # Shell's long steps keep one crowded bucket from taking quadratic time.
    step = 1
    while 16 * step < fullest:
        step = 3 * step + 1
    while step:
        _insertion_sort(found, min(count + fullest, size), step)
        step //= 3


@inner
def _tolerance(length: float, blur: float) -> float:
    return 64 * EPS * length + blur


@inner
def report(found: Found, blur: float, near: IntArray, is_tied: BoolArray) -> None:
    """Write out the nearest points, and which are as near as the next, but for blur."""
    distances = found.spare_distances
    for i in range(len(near)):
        near[i] = found.spare_places[i]
    # Square roots are slow, and this bound on the squares mostly rules out every tie.
    farthest = np.sqrt(distances[len(near) - 1])
    loosest = 3 * farthest * _tolerance(farthest, blur)
    suspects = 0
    for i in range(len(is_tied)):
        is_suspect = not distances[i + 1] - distances[i] > loosest
        is_tied[i] = is_suspect
        suspects += is_suspect
    for i in range(len(is_tied) if suspects else 0):
        length = np.sqrt(distances[i + 1])
        is_tied[i] = length - np.sqrt(distances[i]) <= _tolerance(length, blur)
