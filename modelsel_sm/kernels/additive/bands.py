"""Compiled products with cubic B-splines, of which only four are not 0 in any row.

With the knots 0, 1 and 2 there are five B-splines. At x = 1.5 their values are
(0, 1/32, 1/4, 19/32, 1/8). That is stored as the place of the first that counts, 1, and
four values. So a pair of splines adds 16 products to XᵀWX, whatever their knots.

``firsts`` has a row for each spline and a column for each row of the data, and
``values`` has one more axis, of 4. The places count all the model's columns.
"""

import numpy as np

from modelsel_sm.kernels.subsets.compiling import entry_point, inner
from modelsel_sm.support.arrays import FloatArray, IntArray


@inner
def _count_up_to(knots: FloatArray, x: float) -> int:
    """Count the knots that are x or less, by halving and with no branch to guess."""
    start = 0
    length = len(knots)
    while length > 1:
        half = length // 2
        start += half * (knots[np.uintp(start + half)] <= x)
        length -= half
    return start + (knots[np.uintp(start)] <= x)


@entry_point
def evaluate(
    x: FloatArray,
    knots: FloatArray,
    pieces: FloatArray,
    start: int,
    firsts: IntArray,
    values: FloatArray,
) -> None:
    """Fill in one spline. ``pieces`` is from ``knots.pieces``. NaN gives NaN."""
    last = len(knots) - 2
    for row in range(len(x)):
        piece = _count_up_to(knots, x[row])
        interval = np.uintp(min(max(piece - 1, 0), last))
        low = knots[interval]
        s = (x[row] - low) / (knots[interval + np.uintp(1)] - low)
        firsts[row] = start + interval
        for a in range(4):
            c = pieces[np.uintp(piece), a]
            values[row, a] = c[0] + s * (c[1] + s * (c[2] + s * c[3]))


@entry_point
def add_times(
    firsts: IntArray, values: FloatArray, params: FloatArray, out: FloatArray
) -> None:
    """Add Xβ."""
    for spline in range(len(firsts)):
        for row in range(len(out)):
            first = firsts[spline, row]
            total = 0.0
            for a in range(4):
                total += values[spline, row, a] * params[np.uintp(first + a)]
            out[row] += total


@entry_point
def add_transposed(
    firsts: IntArray, values: FloatArray, vector: FloatArray, out: FloatArray
) -> None:
    """Add Xᵀv."""
    for row in range(len(vector)):
        for spline in range(len(firsts)):
            first = firsts[spline, row]
            for a in range(4):
                out[np.uintp(first + a)] += values[spline, row, a] * vector[row]


@entry_point
def add_times_matrix(
    firsts: IntArray, values: FloatArray, matrix: FloatArray, out: FloatArray
) -> None:
    """Add XM."""
    for row in range(len(out)):
        for spline in range(len(firsts)):
            at = np.uintp(firsts[spline, row])
            v = values[spline, row]
            v0, v1, v2, v3 = v[0], v[1], v[2], v[3]
            for j in range(np.uintp(out.shape[1])):
                out[row, j] += (
                    v0 * matrix[at, j]
                    + v1 * matrix[at + np.uintp(1), j]
                    + v2 * matrix[at + np.uintp(2), j]
                    + v3 * matrix[at + np.uintp(3), j]
                )


@entry_point
def add_products(
    firsts: IntArray,
    values: FloatArray,
    dense: FloatArray,
    weights: FloatArray,
    out: FloatArray,
) -> None:
    """Add the splines' rows of XᵀWX, up to the diagonal and a little past it."""
    for spline in range(len(firsts)):
        _add_dense(firsts[spline], values[spline], dense, weights, out)
        for other in range(spline + 1):
            _add_pair(firsts, values, spline, other, weights, out)


@inner
def _add_dense(
    firsts: IntArray,
    values: FloatArray,
    dense: FloatArray,
    weights: FloatArray,
    out: FloatArray,
) -> None:
    for row in range(len(weights)):
        for a in range(4):
            at = np.uintp(firsts[row] + a)
            weighted = weights[row] * values[row, a]
            for j in range(np.uintp(dense.shape[1])):
                out[at, j] += weighted * dense[row, j]


@inner
def _add_pair(
    firsts: IntArray,
    values: FloatArray,
    spline: int,
    other: int,
    weights: FloatArray,
    out: FloatArray,
) -> None:
    for row in range(len(weights)):
        first = firsts[spline, row]
        to = np.uintp(firsts[other, row])
        v = values[other, row]
        v0, v1, v2, v3 = v[0], v[1], v[2], v[3]
        for a in range(4):
            at = np.uintp(first + a)
            weighted = weights[row] * values[spline, row, a]
            out[at, to] += weighted * v0
            out[at, to + np.uintp(1)] += weighted * v1
            out[at, to + np.uintp(2)] += weighted * v2
            out[at, to + np.uintp(3)] += weighted * v3
