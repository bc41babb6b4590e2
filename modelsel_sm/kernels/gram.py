"""The matrix XᵀWX, for weights that change a little at a time.

For n rows and p columns it takes np² operations, and the rest of a Newton step only np.
But from one step to the next, few weights change much. If they go from (1, 2, 4) to
(1.01, 1.98, 3), the sum is mended for the third row alone. It is then within 1% of the
true one in every direction, and so is the step. X is stored with a column to each row.

>>> gram = Gram(np.ones((20, 999)))
>>> gram.renew(np.tile([1.0, 2.0, 4.0], 333))
>>> gram.approach(np.append(np.tile([1.01, 1.98, 4.0], 332), [1.01, 1.98, 3.0]))
>>> float(gram.products[0, 0]), gram.is_exact  # 333 * 7, less 1
(2330.0, False)
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from modelsel_sm.support.arrays import FloatArray, IntArray, row_blocks

MOST_DRIFT = 0.1
"""By what share a row's weight may differ from the one that the sum has for it."""
_LEAST_REUSED_WIDTH = 10
_LEAST_REUSED_WORK = 2e5
"""Below either, a new sum costs less than the further steps that an old one needs."""
_LEAST_SYMMETRIC_WIDTH = 20
"""From here, halving the products repays taking the roots of the weights."""
_MOST_AMPLIFICATION = 100.0
"""Plain columns of unit length make an orthonormal one with coefficients below this."""

SMALL = 2**16
"""So many numbers fit in the cache, and leave nothing to gain over QR."""


class Root:
    """``triangle`` is R, where RᵀR = XᵀWX."""

    def __init__(self, triangle: FloatArray) -> None:
        self.triangle = triangle
        self._whitener: FloatArray | None = None

    @classmethod
    def of(cls, products: FloatArray) -> "Root | None":
        """Factorise by Cholesky, unless the products are singular or empty."""
        triangle, failure = lapack.dpotrf(products)
        return None if failure or not len(triangle) else cls(triangle)

    @classmethod
    def firm(cls, products: FloatArray) -> "Root":
        """Factorise products that only rounding could keep from being definite."""
        diagonal = np.diag(np.abs(products.diagonal()) + 1e-300)
        for jitter in 10.0 ** np.arange(-15, 1, 3):
            if root := cls.of(products + jitter * diagonal):
                return root
        return cls(np.sqrt(diagonal))

    @property
    def whitener(self) -> FloatArray:
        """The inverse of the triangle, which makes the columns orthonormal."""
        if self._whitener is None:
            self._whitener = lapack.dtrtri(self.triangle)[0]
        return self._whitener

    def is_plain(self, norms: FloatArray) -> bool:
        """Whether the columns hardly cancel, so their products lose under 4 digits."""
        return bool(norms.dot(np.abs(self.whitener)).max() < _MOST_AMPLIFICATION)


def plain_whitener(products: FloatArray, norms: FloatArray) -> FloatArray | None:
    """Return the triangle that makes columns orthonormal, if they are plain."""
    root = Root.of(products)
    return root.whitener if root and root.is_plain(norms) else None


def plain_triangle(products: FloatArray) -> FloatArray | None:
    """Return the triangle of some columns from their products, if they are plain."""
    root = Root.of(products)
    is_plain = root and root.is_plain(np.sqrt(products.diagonal()))
    return root.triangle if root and is_plain else None


def blocks_of(matrix: FloatArray) -> Iterator[slice]:
    """Cut the rows into blocks that stay in the cache while they are multiplied."""
    width, nrows = matrix.shape
    return row_blocks(nrows, 2 * width, at_least=3000)


def weighted_products(matrix: FloatArray, weights: FloatArray) -> FloatArray:
    """Return XᵀWX."""
    width = len(matrix)
    if matrix.size <= SMALL and width < _LEAST_SYMMETRIC_WIDTH:
        return (matrix * weights).dot(matrix.T)
    is_signed = weights.min(initial=0) < 0
    total = np.zeros((width, width))
    for rows in blocks_of(matrix):
        block = matrix[:, rows]
        if is_signed:
            total += (block * weights[rows]) @ block.T
        else:
            # BLAS does half the work for a matrix times its own transpose.
            scaled = block * np.sqrt(weights[rows])
            total += scaled.dot(scaled.T)
    return total


class Gram:
    """``products`` is XᵀWX. It is replaced, and never changed in place."""

    def __init__(self, matrix: FloatArray) -> None:
        width, nrows = matrix.shape
        is_wide = width >= _LEAST_REUSED_WIDTH
        self.is_reused = is_wide and nrows * width**2 >= _LEAST_REUSED_WORK
        self.is_exact = True
        self.products: FloatArray = np.empty((0, 0))
        self._matrix = matrix
        self._held: FloatArray | None = None
        self._peaks: FloatArray = np.empty(0)

    def renew(self, weights: FloatArray) -> None:
        self.products = weighted_products(self._matrix, weights)
        self.is_exact = True
        self._held = None
        # Terms of both signs could cancel, and leave the drift as all that there is.
        if self.is_reused and weights.min() >= 0:
            self._held = weights.copy()
            self._peaks = self.products.diagonal()

    def approach(self, weights: FloatArray) -> None:
        """Bring the products to within ``MOST_DRIFT`` of those under some weights."""
        if self._held is None or not self._mend(self._held, weights):
            self.renew(weights)

    def inherit(self, other: "Gram", places: IntArray) -> None:
        """Start from a sum for like columns. ``places`` finds each there, or is −1."""
        (new,) = (places < 0).nonzero()
        if other._held is None or 4 * len(new) > len(places):
            return
        self._held = other._held.copy()
        self.products = other.products.take(places, axis=0).take(places, axis=1)
        self._peaks = other._peaks[places]
        for column in new.tolist():
            crossed = self._matrix.dot(self._matrix[column] * self._held)
            self.products[column] = crossed
            self.products[:, column] = crossed
            self._peaks[column] = crossed[column]

    def _mend(self, held: FloatArray, weights: FloatArray) -> bool:
        """Replace the rows that have drifted, and say whether that was enough."""
        self.is_exact = False
        drift = weights - held
        np.abs(drift, out=drift)
        (stale,) = (drift > MOST_DRIFT * held).nonzero()
        if not len(stale):
            return True
        if 5 * len(stale) > len(held):
            return False
        fresh = weights[stale]
        rows = self._matrix.take(stale, axis=1)
        self.products = self.products + weighted_products(rows, fresh - held[stale])
        held[stale] = fresh
        # A sum that has shrunk keeps the rounding error of what it was.
        diagonal = self.products.diagonal()
        self._peaks = np.maximum(self._peaks, diagonal)
        return bool(fresh.min() >= 0 and (10 * diagonal >= self._peaks).all())
