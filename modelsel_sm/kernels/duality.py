"""Bound a GLM's deviance after a move, from the current fit alone.

Let Δ be the Newton step in η towards the new model, and w the curvature. The scores
s − wΔ are orthogonal to the new model's columns, so by duality they bound its deviance
from below. If a step in η changes ln w by no more than its own length, and |Δ| ≤ 1,
then that bound is

    after adding:     deviance − Σ wΔ²·c(|Δ|)
    after dropping:   deviance + Σ wΔ²·(2θ − θ²c(θ|Δ|)),  for any θ with θ|Δ| ≤ 1

where c(r) = 2((1 − r) ln(1 − r) + r)/r² rises from 1 to 2. Σ wΔ² is the score or the
Wald statistic. So a column with a score statistic of 4, whose step moves no row by more
than 0.3, cannot gain over 4.52, and need not be fitted if another has gained 5.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from modelsel_sm.kernels.gram import Root, weighted_products
from modelsel_sm.kernels.newton import Moments
from modelsel_sm.support.arrays import FloatArray, IntArray

_Length = TypeVar("_Length", float, FloatArray)

_CLIP = 0.7
_LEAST_SHARE = 1e-6
"""A column that keeps less of its squared length is too nearly aliased to judge."""


def _stretch(length: _Length) -> _Length:
    """Return a little more than c, for lengths up to 1.

    >>> _stretch(np.array([0.0, 0.3, 1.0])).round(2).tolist()
    [1.0, 1.13, 2.0]
    """
    return 1 + length * (1 / 3 + length * (1 / 6 + length / 2))


def longest_of(step: FloatArray) -> float:
    """Return the largest |Δ|. On short arrays, this is twice as quick as ``max``."""
    lengths = np.abs(step)
    return float(lengths[lengths.argmax()])


def most_gained(gain: float, longest: float) -> float:
    """Bound the fall in deviance, given a Newton step's promise and its largest |Δ|."""
    return gain * _stretch(longest) if longest <= 1 else math.inf


def _least_rise(wald: FloatArray, longest: FloatArray) -> FloatArray:
    # This θ is close to the best one, and keeps θ|Δ| under 1.
    share = 1 / (1 + 1.3 * longest)
    return wald * (2 * share - share**2 * _stretch(share * longest))


def _inverse(gram: FloatArray, squares: FloatArray) -> FloatArray | None:
    """Invert some columns' products, unless one of them is nearly aliased."""
    if not len(gram):
        return gram
    root = Root.of(gram)
    if root is None:
        return None
    inverse = root.whitener.dot(root.whitener.T)
    inflation = squares * inverse.diagonal()
    return inverse if inflation.max() < 1 / _LEAST_SHARE else None


class Steps(NamedTuple):
    least_change: FloatArray
    """In the deviance, for each move. It is minus infinity if nothing is known."""
    eta: FloatArray
    """A row of Δ for each move."""


class Rows:
    """A row for each column of the design, with what every fit's bounds need of it."""

    def __init__(self, values: FloatArray) -> None:
        self.values = values
        self.peaks = np.maximum(values.max(axis=1), -values.min(axis=1))

    @cached_property
    def squares(self) -> FloatArray:
        return np.square(self.values)


class Bounds:
    """What follows from one converged fit, whose ``columns`` are independent.

    ``products`` is their XᵀWX, if that is at hand.
    """

    def __init__(
        self,
        rows: Rows,
        columns: IntArray,
        moments: Moments,
        products: FloatArray | None = None,
    ) -> None:
        self._rows = rows
        self._own_peaks = rows.peaks[columns]
        self._own = rows.values.take(columns, axis=0)
        self._place = np.empty(len(rows.values), dtype=int)
        self._place[columns] = np.arange(len(columns))
        self._score = moments.score
        self._curvature = moments.curvature
        if products is None:
            products = weighted_products(self._own, moments.curvature)
        covariance = _inverse(products, products.diagonal())
        self.is_usable = covariance is not None
        self._covariance = products if covariance is None else covariance

    def adding_each(self, columns: IntArray) -> FloatArray:
        """Return a rough bound for each single column, or NaN if it may be aliased."""
        rows = self._rows
        # Copying some rows out costs more than multiplying a few too many.
        is_most = 3 * len(columns) > 2 * len(rows.values)
        before, after = (slice(None), columns) if is_most else (columns, slice(None))
        values = rows.values[before]
        squares = rows.squares if is_most else np.square(values)
        squares = (squares @ self._curvature)[after]
        if len(values) < len(self._own):
            cross = (values * self._curvature) @ self._own.T
        else:
            cross = values @ (self._own * self._curvature).T
        cross = cross[after]
        slopes = cross @ self._covariance
        left = squares - np.einsum("ij,ij->i", slopes, cross)
        left[~(left > _LEAST_SHARE * squares)] = np.nan
        params = (values @ self._score)[after] / left
        peaks = rows.peaks[columns] + np.abs(slopes) @ self._own_peaks
        longest = np.abs(params) * peaks
        return np.where(longest > 1, -np.inf, -(params**2) * left * _stretch(longest))

    def adding_singly(self, columns: IntArray) -> Steps:
        """Return close bounds for single columns that are known not to be aliased."""
        values = self._rows.values[columns]
        basis = self._residuals(values)
        left = np.square(basis).dot(self._curvature)
        basis /= np.sqrt(left)[:, None]

        def along(scores: FloatArray) -> FloatArray:
            return np.einsum("ij,ij->i", basis, scores)[:, None] * basis

        steps = self._steps(basis.dot(self._score)[:, None] * basis, along)
        is_judged = left > _LEAST_SHARE * np.square(values).dot(self._curvature)
        steps.least_change[~is_judged] = -np.inf
        return steps

    def adding(self, block: IntArray) -> Steps | None:
        """Return a close bound for a block, or None if it may be aliased."""
        values = self._rows.values[block]
        residuals = self._residuals(values)
        gram = weighted_products(residuals, self._curvature)
        covariance = _inverse(gram, np.square(values) @ self._curvature)
        if covariance is None:
            return None

        def along(scores: FloatArray) -> FloatArray:
            return scores @ residuals.T @ covariance @ residuals

        return self._steps(along(self._score[None]), along)

    def _along_own(self, scores: FloatArray) -> FloatArray:
        """Return the Newton step within the fit's columns, for each row of scores."""
        return scores.dot(self._own.T).dot(self._covariance).dot(self._own)

    def _residuals(self, values: FloatArray) -> FloatArray:
        return values - self._along_own(values * self._curvature)

    def _steps(
        self, steps: FloatArray, along_new: Callable[[FloatArray], FloatArray]
    ) -> Steps:
        # Rows that would move too far usually have little weight. The others make up
        # for holding them back, so that the scores stay orthogonal.
        held = steps.clip(-_CLIP, _CLIP)
        lacking = (steps - held) * self._curvature
        if lacking.any():
            held += along_new(lacking) + self._along_own(lacking)
        lengths = np.abs(held, out=held)
        squares = lengths * lengths
        gains = (squares * _stretch(lengths)) @ self._curvature
        gains[lengths.max(axis=1) > 1] = np.inf
        return Steps(-gains, steps)

    def dropping_each(
        self, columns: IntArray, params: FloatArray, is_close: bool
    ) -> FloatArray:
        """Return a bound for each of some of the fit's columns, close or rough."""
        places = self._place[columns]
        dropped = params[places]
        ratios = dropped / self._covariance.diagonal()[places]
        changes = ratios[:, None] * self._covariance[places]
        if is_close:
            steps = changes.dot(self._own)
            longest = np.abs(steps, out=steps).max(axis=1)
        else:
            longest = np.abs(changes).dot(self._own_peaks)
        return _least_rise(ratios * dropped, longest)

    def dropping(self, block: IntArray, params: FloatArray) -> Steps:
        """Return a close bound for dropping some of the fit's columns together."""
        change = self._to_zero(block, params)
        step = change.dot(self._own)
        wald = np.square(step).dot(self._curvature)
        rise = _least_rise(wald, np.abs(step).max())
        return Steps(np.array([rise]), step[None])

    def without(self, block: IntArray, params: FloatArray) -> FloatArray:
        """Return the Δ of that drop alone."""
        return self._to_zero(block, params).dot(self._own)

    def probe(self, block: IntArray, moments: Moments) -> tuple[float, FloatArray]:
        """Bound a drop's deviance from the moments at any one of its own predictors.

        The fit's curvature w stands in for the w′ there, which saves a sum of
        products. The step Δ that it gives changes the scores as wΔ/w′ would under w′.
        Return the bound, and Δ.
        """
        change = self._covariance.dot(self._own.dot(moments.score))
        step = (change + self._to_zero(block, change)).dot(self._own)
        taken = step * self._curvature
        lengths = taken / moments.curvature
        gain = most_gained(float(taken.dot(lengths)), longest_of(lengths))
        return moments.deviance - gain, step

    def _to_zero(self, block: IntArray, params: FloatArray) -> FloatArray:
        """Return the cheapest change in some coefficients that makes a block's 0."""
        places = self._place[block]
        if len(places) == 1:
            row = self._covariance[places[0]]
            return row * (-params[places[0]] / row[places[0]])
        rows = self._covariance[places]
        return -np.linalg.solve(rows[:, places], params[places]).dot(rows)
