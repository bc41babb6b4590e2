"""Descend on very many rows, from a fit to a few of them.

A million rows do not fit in the cache, so each pass over them waits for memory. Here a
part's predictor, likelihood and gradient are all found while it is at hand. No pass
forms XᵀWX, which would cost more than all the rest: the few rows have estimated it.
"""

import math
from collections.abc import Sequence

import numpy as np

from modelsel_sm.kernels.columns import Columns
from modelsel_sm.kernels.gram import plain_whitener, weighted_products
from modelsel_sm.kernels.newton import Likelihood, Moments, Point
from modelsel_sm.kernels.tall import parts_of
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.threads import in_threads

_LEAST_PROGRESS = 30
"""How many times smaller than the last each gain must be, to be worth going on."""


def estimate_products(
    columns: Columns, weights: FloatArray, some: Moments, stride: int
) -> FloatArray:
    """Estimate XᵀWX from the curvature of one row in each stride.

    The sum under the prior weights is known, so those rows need only tell how the
    curvature departs from a multiple of them.
    """
    own = weights[::stride]
    multiple = some.curvature.sum() / own.sum()
    matrix = np.ascontiguousarray(columns.matrix[:, ::stride])
    departure = weighted_products(matrix, some.curvature - multiple * own)
    root = np.linalg.inv(columns.whitener)
    return multiple * root.T @ root + stride * departure


class TallDeviance:
    """A deviance that has a likelihood for each of the matrix's parts."""

    def __init__(
        self,
        matrix: FloatArray,
        offset: FloatArray,
        likelihoods: Sequence[Likelihood],
        threads: int,
    ) -> None:
        self._matrix = matrix
        self._offset = offset
        self._parts = list(zip(parts_of(matrix), likelihoods, strict=True))
        self._threads = threads

    def minimise(
        self, params: FloatArray, products: FloatArray, enough: float
    ) -> tuple[Point, int] | None:
        """Return the minimum and a count of steps, unless the descent is not quick.

        ``products`` is an estimate of XᵀWX, and serves every step. If it is within 3%,
        each step gains a thousandth of the one before.
        """
        whitener = plain_whitener(products, np.sqrt(products.diagonal()))
        if whitener is None:
            return None
        by_row = np.empty((3, self._matrix.shape[1]))
        last_gain = math.inf
        steps = 0
        while True:
            steps += 1
            deviance, gradient = self._pass(params, by_row)
            whitened = gradient @ whitener
            gain = float(whitened @ whitened)
            if not math.isfinite(deviance + gain):
                return None
            if gain < enough:
                eta, score, curvature = by_row
                moments = Moments(deviance, score, curvature)
                return Point(params, eta, moments, deviance), steps
            if not _LEAST_PROGRESS * gain < last_gain:
                return None
            last_gain = gain
            params = params + whitener @ whitened

    def _pass(self, params: FloatArray, by_row: FloatArray) -> tuple[float, FloatArray]:
        """Return the deviance and Xᵀs, and fill in the predictor and derivatives."""

        def of_part(part: tuple[slice, Likelihood]) -> tuple[float, FloatArray]:
            rows, likelihood = part
            matrix = self._matrix[:, rows]
            eta = np.add(params @ matrix, self._offset[rows], out=by_row[0, rows])
            # Each thread has its own error state.
            with np.errstate(all="ignore"):
                deviance, by_row[1, rows], by_row[2, rows] = likelihood(eta)
                return deviance, matrix @ by_row[1, rows]

        sums = in_threads(of_part, self._parts, self._threads)
        deviances, gradients = zip(*sums, strict=True)
        return sum(deviances), np.sum(gradients, axis=0)
