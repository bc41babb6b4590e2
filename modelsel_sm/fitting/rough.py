"""How much each input matters, by a quick fit. A kernel weighs its inputs by that.

The fit is ridge regression on a line and three waves in the ranks of each number. If
y = 3a + b, its parts have spreads of 3 and 1, and the shares are ¾ and ¼. If y = a·b,
no additive fit sees anything. So the residuals are also searched for products of two.
"""

import math

import numpy as np

from modelsel_sm.fitting.ridge import ClosedForm, round_penalties
from modelsel_sm.kernels import qr
from modelsel_sm.kernels.gram import weighted_products
from modelsel_sm.kernels.ridge import decompose
from modelsel_sm.kernels.similarity import Inputs
from modelsel_sm.support.arrays import FloatArray, row_blocks

_WAVES = np.arange(1, 4)[:, None, None]
_MOST_PAIRED = 300
"""Products are sought among so many columns, those of the weightiest inputs."""


class RoughFit:
    def __init__(
        self,
        inputs: Inputs,
        matrix: FloatArray,
        coordinates: FloatArray,
        y: FloatArray,
        weights: FloatArray,
    ) -> None:
        self._inputs = inputs
        self._lines = inputs.standardised(matrix).T
        self._is_number = inputs.widths == 1
        self._ranks = coordinates[self._is_number]
        self._weights = weights / weights.sum()
        parts = self._centred(self._parts(self._slopes(y)))
        self._variances = np.square(parts) @ self._weights
        self.fitted = parts.sum(axis=0)
        self._residuals = self._centred(y) - self.fitted

    def shares(self) -> FloatArray:
        spreads = np.sqrt(self._variances + self._variances_in_products()) + 1e-300
        return spreads / spreads.sum()

    def _centred(self, values: FloatArray) -> FloatArray:
        return values - (values @ self._weights)[..., None]

    def _slopes(self, y: FloatArray) -> FloatArray:
        """Return those of the lines and then the waves, at the best penalty by GCV."""
        nobs = len(y)
        shape = (nobs, 2 + len(self._lines) + len(_WAVES) * len(self._ranks))

        def block_of(rows: slice) -> FloatArray:
            lines = self._lines[:, rows]
            waves = _waves(self._ranks[:, rows]).reshape(-1, lines.shape[1])
            return np.vstack([np.ones(lines.shape[1]), lines, waves, y[rows]]).T

        if shape[1] > nobs:
            r = qr.uncondensed(block_of(slice(None)), self._weights, intercept=True)
        else:
            r = qr.triangle(block_of, shape, self._weights, intercept=True)
        scales = np.ones(shape[1] - 2)
        directions, projection = decompose(r, qr.column_norms(r), scales, True)
        alpha = round_penalties(20, 2e-4, per_decade=4)
        fits = ClosedForm(directions, projection, alpha, total_weight=1)
        # Counting each degree of freedom as 1.2 keeps GCV from an exact fit.
        df = nobs - 1.2 * fits.complexity
        gcv = np.where(df > 0, fits.rss / (df**2 + 1e-300), np.inf)
        return directions.axes @ fits.params[1:, gcv.argmin()]

    def _parts(self, slopes: FloatArray) -> FloatArray:
        """Return a row for each input: its part of the fit."""
        width, nobs = self._lines.shape
        parts = np.add.reduceat(self._lines * slopes[:width, None], self._inputs.starts)
        heights = slopes[width:].reshape(len(_WAVES), -1, 1)
        for rows in row_blocks(nobs, len(slopes)):
            waves = _waves(self._ranks[:, rows])
            parts[self._is_number, rows] += (waves * heights).sum(axis=0)
        return parts

    def _variances_in_products(self) -> FloatArray:
        """Return what each input's products with others explain, beyond chance."""
        inputs = self._inputs
        owners = np.repeat(np.arange(len(inputs.starts)), inputs.widths)
        columns = self._lines.copy()
        columns[inputs.starts[self._is_number]] = self._centred(self._ranks)
        paired = np.argsort(-self._variances[owners], kind="stable")[:_MOST_PAIRED]
        columns = columns[paired]
        owners = owners[paired]

        scores = self._weights * self._residuals
        overlaps = weighted_products(columns, scores)
        squares = np.square(columns)
        # No overlap of pure noise is likely to pass this many of its own variances.
        chance = 4 * math.log(len(columns)) * weighted_products(squares, scores**2)
        sizes = weighted_products(squares, self._weights) + 1e-300
        explained = np.maximum(overlaps**2 - chance, 0) / sizes
        explained[owners == owners[:, None]] = 0
        totals = np.zeros(len(inputs.starts))
        np.add.at(totals, owners, explained.sum(axis=1))
        return totals


def _waves(ranks: FloatArray) -> FloatArray:
    """Return cos(πku)/k for k = 1, 2, 3, so that quicker waves are penalised more."""
    first = np.cos(np.pi * ranks)
    second = 2 * first**2 - 1
    third = first * (2 * second - 1)
    return np.array([first, second, third]) * (math.sqrt(2) / _WAVES)
