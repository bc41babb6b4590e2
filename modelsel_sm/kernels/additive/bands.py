"""Compiled products with cubic B-splines, of which only four are not 0 in any row.

With the knots 0, 1 and 2 there are five B-splines. At x = 1.5 their values are
(0, 1/32, 1/4, 19/32, 1/8). That is stored as the place of the first that counts, 1, and
four values. So a pair of splines adds 16 products to XᵀWX, whatever their knots.

``firsts`` has a row for each spline and a column for each row of the data, and
``values`` has one more axis, of 4. The places count all the model's columns.
"""

import numba
import numpy as np

from modelsel_sm.kernels.additive.fours import add_four, add_outer
from modelsel_sm.kernels.subsets.compiling import entry_point, inner
from modelsel_sm.support.arrays import FloatArray, IntArray

if numba.config.DISABLE_JIT:
    raise RuntimeError(
        "Spline runs only compiled, but NUMBA_DISABLE_JIT is set. Unset it before "
        "Python starts."
    )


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
    # Counting knots has no branch to guess, and so beats a binary search.
    for row in range(len(x)):
        firsts[row] = 0
    for knot in knots:
        for row in range(len(x)):
            firsts[row] += knot <= x[row]
    for row in range(len(x)):
        piece = firsts[row]
        interval = np.uintp(min(max(piece - 1, 0), len(knots) - 2))
        firsts[row] = start + interval
        low = knots[interval]
        s = (x[row] - low) / (knots[interval + np.uintp(1)] - low)
        for a in range(4):
            values[row, a] = 0.0
        power = 1.0
        for degree in range(4):
            add_four(power, pieces, 16 * piece + 4 * degree, values, 4 * row)
            power *= s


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
        value = vector[row]
        for spline in range(len(firsts)):
            start = 4 * (spline * len(vector) + row)
            add_four(value, values, start, out, firsts[spline, row])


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
    bounds: IntArray,
    table: FloatArray,
    out: FloatArray,
) -> None:
    """Add the splines' columns of XᵀWX, down to the diagonal and a little past it.

    ``bounds`` has the column at which each spline starts, and then the width.
    ``table`` is all 0, with 16 sums for each pair of two splines' intervals.
    """
    for spline in range(len(firsts)):
        _add_dense(firsts[spline], values[spline], dense, weights, out)
        for other in range(spline, len(firsts)):
            _fill_table(firsts, values, weights, bounds, spline, other, table)
            _empty_table(table, bounds, spline, other, out)


@inner
def _add_dense(
    firsts: IntArray,
    values: FloatArray,
    dense: FloatArray,
    weights: FloatArray,
    out: FloatArray,
) -> None:
    for row in range(len(weights)):
        weight = weights[row]
        for j in range(dense.shape[1]):
            to = j * len(out) + firsts[row]
            add_four(weight * dense[row, j], values, 4 * row, out, to)


@inner
def _fill_table(
    firsts: IntArray,
    values: FloatArray,
    weights: FloatArray,
    bounds: IntArray,
    spline: int,
    other: int,
    table: FloatArray,
) -> None:
    """Sum by pair of intervals, which keeps the sixteen sums of a row together."""
    side = len(table)
    corner = bounds[spline] * side + bounds[other]
    left = values[spline]
    right = values[other]
    downs = firsts[spline]
    acrosses = firsts[other]
    for row in range(len(weights)):
        cell = downs[row] * side + acrosses[row] - corner
        add_outer(weights[row], left, 4 * row, right, 4 * row, table, 16 * cell)


@inner
def _empty_table(
    table: FloatArray, bounds: IntArray, spline: int, other: int, out: FloatArray
) -> None:
    for i in range(bounds[spline + 1] - bounds[spline] - 3):
        for j in range(bounds[other + 1] - bounds[other] - 3):
            cell = table[i, j]
            for a in range(4):
                to = (bounds[spline] + i + a) * len(out) + bounds[other] + j
                add_four(1.0, cell, 4 * a, out, to)
            for k in range(16):
                cell[k] = 0.0
