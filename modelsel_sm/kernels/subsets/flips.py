"""The RSS of any subsets, each from the few columns in which it differs from a centre.

Sweep the cross-products on the centre's columns (Goodnight's operator). One step of
elimination then takes any other column in, or any of those out. With x in the centre,
its coefficient 3, (xᵀx)⁻¹ = 1/4 and an RSS of 16:

       x    y
    [−1/4   3]      x out:  16 − 3²/(−1/4) = 52
    [  3   16]

Cross-products lose twice the digits that the columns do. So a subset whose pivots show
it to be nearly aliased, or a nearly exact fit, is done again by Gram–Schmidt, under the
rank rule of ``qr``.
"""

import numpy as np

from modelsel_sm.kernels import qr
from modelsel_sm.kernels.subsets.compiling import check_compiled, entry_point, inner
from modelsel_sm.kernels.subsets.space import Reduced
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_LEAST_PIVOT = 1e-7
_LEAST_KEPT = 1e-9
"""The least pivot, times the share of the RSS that is left after cancellation."""
_CENTRE_TOLERANCE = 1e-3
"""A column that others explain to within this stays out of the centre."""


class Regressions:
    """Regresses the response on subsets, and counts the work."""

    def __init__(self, reduced: Reduced, terms: int) -> None:
        check_compiled(_measure)
        self._reduced = reduced
        self._vectors = np.ascontiguousarray(qr.upper(reduced.vectors.T.copy()).T)
        rank_limits = (1e3 * qr.RANK_TOLERANCE * reduced.reach) ** 2
        self._least_pivots = np.maximum(rank_limits, _LEAST_PIVOT)
        size, length = self._vectors.shape
        self._scratch = np.empty(size * (size + length))
        self._columns = np.empty(size, dtype=np.int64)
        self.work = 0
        self.centre_on(np.zeros(terms, dtype=bool))

    def centre_on(self, is_in: BoolArray) -> None:
        """Make the subsets near this one cheap. No answer changes."""
        matrix = self._vectors.T
        strict = np.full(matrix.shape[1], _CENTRE_TOLERANCE / qr.RANK_TOLERANCE)
        wanted = np.flatnonzero(is_in[self._reduced.owner])
        fit = qr.factorise(
            matrix, wanted, np.maximum(strict, 1e4 * self._reduced.reach)
        )
        basis = matrix[:, fit.columns] @ fit.inverse
        effects = basis.T @ matrix
        residuals = matrix - basis @ effects
        swept = residuals.T @ residuals
        swept[fit.columns] = fit.inverse @ effects
        swept[:, fit.columns] = swept[fit.columns].T
        swept[np.ix_(fit.columns, fit.columns)] = -fit.inverse @ fit.inverse.T
        self._swept = swept
        self._inside = fit.columns.astype(np.int64)
        self._outside = np.setdiff1d(np.arange(len(swept) - 1), self._inside)

    def measure(self, members: BoolArray) -> tuple[FloatArray, IntArray]:
        """Return the RSS and the rank of each subset."""
        members = np.ascontiguousarray(members)
        owner = self._reduced.owner
        rss = np.empty(len(members))
        rank = np.empty(len(members), dtype=np.int64)
        self.work += _measure(
            members,
            owner,
            (self._swept, self._inside, self._outside, self._least_pivots),
            (self._vectors, self._reduced.reach),
            self._columns,
            self._scratch,
            rss,
            rank,
        )
        return rss, rank + self._reduced.fixed_rank


@entry_point
def _measure(
    members: BoolArray,
    owner: IntArray,
    centre: tuple[FloatArray, IntArray, IntArray, FloatArray],
    data: tuple[FloatArray, FloatArray],
    columns: IntArray,
    scratch: FloatArray,
    rss: FloatArray,
    rank: IntArray,
) -> int:
    """Fill ``rss`` and ``rank``, and return the work."""
    swept, inside, outside, least_pivots = centre
    vectors, reach = data
    response = len(owner)
    work = 0
    for i in range(len(members)):
        # Columns leave first, so that a newcomer's pivot is its residual in the subset.
        leaving = 0
        for column in inside:
            columns[leaving] = column
            leaving += not members[i, owner[column]]
        count = leaving
        for column in outside:
            columns[count] = column
            count += members[i, owner[column]]
        columns[count] = response
        rank[i] = len(inside) + count - 2 * leaving
        rss[i] = _eliminate(swept, least_pivots, columns, leaving, count + 1, scratch)
        work += count**2 * (count + 100) // 40
        if rss[i] > 0:
            continue

        count = 0
        for column in range(response):
            columns[count] = column
            count += members[i, owner[column]]
        columns[count] = response
        rss[i], rank[i] = _orthogonalise(vectors, reach, columns, count + 1, scratch)
        work += count**2 * (vectors.shape[1] + count + 60) // 6
    return work


@inner
def _eliminate(
    swept: FloatArray,
    least_pivots: FloatArray,
    columns: IntArray,
    leaving: int,
    size: int,
    block: FloatArray,
) -> float:
    """Return the RSS after flipping some columns, or 0 if it cannot be trusted."""
    rss = swept[-1, -1]
    highest = rss
    smallest = 1.0
    for k in range(size - 1):
        row = block[k * size + k : (k + 1) * size]
        source = swept[columns[k]]
        later = columns[k:]
        for i in range(len(row)):
            row[i] = source[np.uint64(later[i])]
        _clear(row, block, k, size)
        pivot = row[0]
        if k >= leaving:
            if not pivot > least_pivots[columns[k]]:
                return 0.0
            smallest = min(smallest, pivot)
        rss -= row[-1] ** 2 / pivot
        highest = max(highest, rss)
        row[0] = 1 / pivot
    return rss if rss * smallest > _LEAST_KEPT * highest else 0.0


@inner
def _clear(row: FloatArray, block: FloatArray, k: int, size: int) -> None:
    """Eliminate the rows above row k, whose diagonal holds 1/pivot."""
    # The rows are short, so four at a time save most of the cost of starting a loop.
    for j in range(0, k - 3, 4):
        a, times_a = _above(block, j, k, size)
        b, times_b = _above(block, j + 1, k, size)
        c, times_c = _above(block, j + 2, k, size)
        d, times_d = _above(block, j + 3, k, size)
        for i in range(len(row)):
            row[i] -= times_a * a[i] + times_b * b[i] + times_c * c[i] + times_d * d[i]
    for j in range(k - k % 4, k):
        a, times_a = _above(block, j, k, size)
        _subtract(row, times_a, a[: len(row)])


@inner
def _above(block: FloatArray, j: int, k: int, size: int) -> tuple[FloatArray, float]:
    """Return row j from column k on, and the multiple of it that row k must lose."""
    row = block[j * size + k :]
    return row, row[0] * block[j * size + j]


@inner
def _orthogonalise(
    vectors: FloatArray,
    reach: FloatArray,
    columns: IntArray,
    size: int,
    block: FloatArray,
) -> tuple[float, int]:
    """Return the RSS and the rank. Each vector is followed by its recipe."""
    length = vectors.shape[1]
    stride = length + size
    for j in range(size):
        for k in range(length):
            block[j * stride + k] = vectors[columns[j], k]
        for k in range(size):
            block[j * stride + length + k] = reach[columns[j]] * (j == k)
    rank = 0
    for j in range(size - 1):
        both = block[j * stride : j * stride + length + j + 1]
        vector = both[:length]
        recipe = both[length:]
        square = _dot(vector, vector)
        if square > qr.RANK_TOLERANCE**2 * _dot(recipe, recipe):
            rank += 1
            for k in range(j + 1, size):
                later = block[k * stride :]
                _subtract(later, _dot(vector, later) / square, both)
    residual = block[(size - 1) * stride : (size - 1) * stride + length]
    return _dot(residual, residual), rank


@inner
def _dot(short: FloatArray, long: FloatArray) -> float:
    total = 0.0
    for i in range(len(short)):
        total += short[i] * long[i]
    return total


@inner
def _subtract(target: FloatArray, factor: float, source: FloatArray) -> None:
    for i in range(len(source)):
        target[i] -= factor * source[i]
