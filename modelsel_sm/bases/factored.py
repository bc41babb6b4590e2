"""A curve's basis as products of factors, which keep their digits at every point.

Take a polynomial that is near 1 for x below 100, and 10²⁰ at x = 3000. As a sum of
orthogonal polynomials, its small values are lost in the rounding of the large ones. In
Newton's basis 1, (x − z₀), (x − z₀)(x − z₁), ... they are not, if the roots z lie where
the values matter. So each root is put at the row where the product so far, times that
row's importance, is largest. These are Leja's points, and the rule is that of partial
pivoting, which leaves the columns well conditioned under those importances.

>>> x = np.array([0.0, 1.0, 3.0, 1e9])
>>> importance = np.array([2.0, 1.0, 1.0, 0.0])
>>> roots, columns = Factors().fitted(x, importance, width=2)
>>> roots.at.tolist(), columns[1, :3].tolist()  # x(x − 3)/3
([0.0, 3.0], [-0.0, -0.6666666666666666, 0.0])
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from modelsel_sm.support.arrays import FloatArray


class Roots(NamedTuple):
    at: FloatArray
    scales: FloatArray
    """What each product is divided by, before it takes the next factor."""


class Factors(NamedTuple):
    """The factors whose products span polynomials, or else cosines or Fourier terms."""

    through_origin: bool = False
    domain: tuple[float, ...] | None = None
    """That of cosines."""
    period: float | None = None

    def fitted(
        self, x: FloatArray, importance: FloatArray, width: int
    ) -> tuple[Roots, FloatArray]:
        """Choose the roots, and return them with a row for each column of the basis."""
        roots = Roots(np.zeros(width), np.ones(width))

        def choose(step: int, product: FloatArray) -> None:
            if step or not self.through_origin:
                sizes = np.abs(product * importance)
                row = sizes.argmax()
                roots.at[step] = x[row]
                roots.scales[step] = sizes[row] or 1.0

        return roots, self._products(x, roots, choose)

    def evaluate(self, x: FloatArray, roots: Roots) -> FloatArray:
        return self._products(x, roots, lambda step, product: None)

    def _products(
        self, x: FloatArray, roots: Roots, choose: Callable[[int, FloatArray], None]
    ) -> FloatArray:
        columns = np.empty((len(roots.at), len(x)))
        product = np.ones(len(x))
        for step, column in enumerate(columns):
            choose(step, product)
            root = roots.at[step]
            product /= roots.scales[step]
            product *= self._factor(x, root)
            column[:] = product
            if self.period is not None and step % 2 == 0:
                # Only an even number of half angles has the period.
                column *= np.cos(np.pi * (x - root) / self.period)
        return columns

    def _factor(self, x: FloatArray, root: float) -> FloatArray:
        if self.period is not None:
            return np.sin(np.pi * (x - root) / self.period)
        if self.domain is None:
            return x - root
        # cos a − cos b = −2 sin((a + b)/2) sin((a − b)/2), which does not cancel.
        low, high = self.domain
        rate = np.pi / (2 * (high - low))
        return np.sin(rate * ((x - low) + (root - low))) * np.sin(rate * (x - root))
