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

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modelsel_sm.kernels.gram import Root, weighted_products
from modelsel_sm.support.arrays import FloatArray, IntArray

_CLIP = 0.7
_LEAST_SHARE = 1e-6
"""A column that keeps less of its squared length is too nearly aliased to judge."""


def _stretch(length: FloatArray) -> FloatArray:
    """Return a little more than c, for lengths up to 1.

    >>> _stretch(np.array([0.0, 0.3, 1.0])).round(2).tolist()
    [1.0, 1.13, 2.0]
    """
    return 1 + length * (1 / 3 + length * (1 / 6 + length / 2))


def _least_rise(wald: FloatArray, longest: FloatArray) -> FloatArray:
    # This θ is close to the best one, and keeps θ|Δ| under 1.
    share = 1 / (1 + 1.3 * longest)
    return wald * (2 * share - share**2 * _stretch(share * longest))


def _inverse_root(gram: FloatArray, squares: FloatArray) -> FloatArray | None:
    """Return M with MᵀGM = I, unless some column is nearly aliased."""
    if not len(gram):
        return gram
    root = Root.of(gram)
    if root is None:
        return None
    inverse = root.whitener
    inflation = squares * np.einsum("ij,ij->i", inverse, inverse)
    return inverse if (inflation < 1 / _LEAST_SHARE).all() else None


class Step(NamedTuple):
    least_change: float
    """In the deviance. It is minus infinity if nothing is known."""
    eta: FloatArray
    """Δ."""


class Rows:
    """A row for each column of the design, with what every fit's bounds need of it."""

    def __init__(self, values: FloatArray) -> None:
        self.values = values
        self.peaks = np.maximum(values.max(axis=1), -values.min(axis=1))

    @cached_property
    def squares(self) -> FloatArray:
        return np.square(self.values)


class Bounds:
    """What follows from one converged fit, whose ``columns`` are independent."""

    def __init__(
        self,
        rows: Rows,
        columns: IntArray,
        score: FloatArray,
        curvature: FloatArray,
    ) -> None:
        self._rows = rows
        self._own_peaks = rows.peaks[columns]
        self._own = rows.values[columns]
        self._score = score
        self._curvature = curvature
        gram = weighted_products(self._own, curvature)
        root = _inverse_root(gram, gram.diagonal())
        self.is_usable = root is not None
        self._covariance = gram if root is None else root @ root.T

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

    def adding_singly(self, columns: IntArray) -> list[Step]:
        """Return close bounds for single columns that are known not to be aliased."""
        basis = self._residuals(self._rows.values[columns])
        basis /= np.sqrt(np.square(basis) @ self._curvature)[:, None]

        def along(scores: FloatArray) -> FloatArray:
            return np.einsum("ij,ij->i", basis, scores)[:, None] * basis

        return self._steps((basis @ self._score)[:, None] * basis, along)

    def adding(self, block: IntArray) -> Step | None:
        """Return a close bound for a block, or None if it may be aliased."""
        values = self._rows.values[block]
        residuals = self._residuals(values)
        gram = weighted_products(residuals, self._curvature)
        root = _inverse_root(gram, np.square(values) @ self._curvature)
        if root is None:
            return None
        basis = root.T @ residuals

        def along(scores: FloatArray) -> FloatArray:
            return scores @ basis.T @ basis

        return self._steps(along(self._score[None]), along)[0]

    def _along_own(self, scores: FloatArray) -> FloatArray:
        """Return the Newton step within the fit's columns, for each row of scores."""
        return scores.dot(self._own.T).dot(self._covariance).dot(self._own)

    def _residuals(self, values: FloatArray) -> FloatArray:
        return values - self._along_own(values * self._curvature)

    def _steps(
        self, steps: FloatArray, along_new: Callable[[FloatArray], FloatArray]
    ) -> list[Step]:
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
        return list(map(Step, (-gains).tolist(), steps))

    def dropping_each(self, places: IntArray, params: FloatArray) -> FloatArray:
        """Return a rough bound for each of the fit's columns, given by place."""
        variances = self._covariance.diagonal()[places]
        ratios = params[places] / variances
        peaks = np.abs(self._covariance[places]) @ self._own_peaks
        return _least_rise(ratios * params[places], np.abs(ratios) * peaks)

    def dropping(self, places: IntArray, params: FloatArray) -> Step:
        """Return a close bound for dropping some of the fit's columns together."""
        covariance = self._covariance[places]
        ratios = np.linalg.solve(covariance[:, places], params[places])
        step = -(ratios @ covariance) @ self._own
        rise = _least_rise(ratios @ params[places], np.abs(step).max())
        return Step(float(rise), step)
