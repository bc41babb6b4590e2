"""The rank and the triangle of one model's design matrix."""

import math

import numpy as np

from modelsel_sm.kernels import qr
from modelsel_sm.kernels.gram import SMALL, plain_triangle
from modelsel_sm.kernels.tall import tall_products
from modelsel_sm.support.arrays import BoolArray, FloatArray


class Reduction:
    """The regression of a triangle's last column on all the others."""

    def __init__(self, r: FloatArray, total_weight: float) -> None:
        self.r = r
        self.total_weight = total_weight
        self._norms = qr.column_norms(r)
        columns = np.arange(r.shape[1] - 1)
        self.fit = qr.factorise(r, columns, self._norms)
        self.rank = len(self.fit.columns)
        self.inverse = np.zeros((len(columns), self.rank))
        """``exog @ inverse`` is orthonormal under the weights."""
        self.inverse[self.fit.columns] = self.fit.inverse

    @classmethod
    def of(
        cls, exog: FloatArray, endog: FloatArray, weights: FloatArray | None = None
    ) -> "Reduction":
        width = exog.shape[1]

        def block_of(rows: slice) -> FloatArray:
            both = np.empty((width + 1, rows.stop - rows.start))
            both[:-1] = exog[rows].T
            both[-1] = endog[rows]
            return both.T

        intercept = width > 0 and bool((exog[:, 0] == 1).all())
        r = qr.triangle(block_of, (len(exog), width + 1), weights, intercept)
        return cls(r, len(exog) if weights is None else float(weights.sum()))

    @classmethod
    def of_columns(
        cls, exog: FloatArray, weights: FloatArray | None, threads: int = 1
    ) -> "Reduction":
        """Reduce a matrix with no response: by Cholesky, if it is large and plain."""
        nrows, width = exog.shape
        if exog.size > SMALL:
            products = tall_products(exog.T, weights, threads)
            if (triangle := plain_triangle(products)) is not None:
                r = np.zeros((width + 1, width + 1))
                r[:-1, :-1] = triangle
                return cls(r, nrows if weights is None else float(weights.sum()))
        return cls.of(exog, np.zeros(nrows), weights)

    def undetermined(self, matrix: FloatArray) -> BoolArray:
        """Mark the new rows whose prediction depends on which columns are aliased."""
        if self.fit.is_kept.all():
            return np.zeros(len(matrix), dtype=bool)
        directions = qr.null_directions(self.r, np.arange(len(self.inverse)), self.fit)
        sizes = np.abs(matrix) + self._norms[:-1] / math.sqrt(self.total_weight)
        rounding = 1e-8 * sizes @ np.abs(directions)
        return (np.abs(matrix @ directions) > rounding).any(axis=1)


def spans_constant(exog: FloatArray) -> bool:
    """Whether the columns can make a constant, as all the levels of a factor can."""
    return bool(Reduction.of(exog, np.ones(len(exog))).fit.rss < 1e-20 * len(exog))
