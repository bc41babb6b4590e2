"""Bound a GLM's deviance after a move, from the current fit alone.

Let Δ be the Newton step in η towards the new model, and w the curvature. The scores
s − wΔ are orthogonal to the new model's columns, so by duality they bound its deviance
from below. If a step in η changes ln w by no more than its own length, and |Δ| ≤ 1,
then that bound is

    after adding:     deviance − Σ wΔ²·c(|Δ|)
    after dropping:   deviance + Σ wΔ²·(2θ − θ²c(θ|Δ|)),  for any θ with θ|Δ| ≤ 1

where c(r) = 2((1 − r) ln(1 − r) + r)/r² rises from 1 to 2. Σ wΔ² is the score or the
Wald statistic. So a column with a score statistic of 4, whose step moves no row by more
than 0.3, cannot gain over 4.64, and need not be fitted if another has gained 5.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from modelsel_sm.support.arrays import FloatArray, IntArray, row_blocks

_CLIP = 0.7
_LEAST_SHARE = 1e-6
"""A column that keeps less of its squared length is too nearly aliased to judge."""


def _stretch(length: FloatArray) -> FloatArray:
    """Return a little more than c, or infinity past 1.

    >>> _stretch(np.array([0.0, 0.3, 1.0, 1.1])).round(2).tolist()
    [1.0, 1.16, 2.0, inf]
    """
    return np.where(length <= 1, 1 + length * (1 + 2 * length) / 3, np.inf)


def _least_rise(wald: FloatArray, longest: FloatArray) -> FloatArray:
    # This θ is close to the best one, and keeps θ|Δ| under 1.
    share = 1 / (1 + 1.3 * longest)
    return wald * (2 * share - share**2 * _stretch(share * longest))


def _inverse_root(gram: FloatArray, squares: FloatArray) -> FloatArray | None:
    """Return M with MᵀGM = I, unless some column is nearly aliased."""
    if not len(gram):
        return gram
    root, failure = lapack.dpotrf(gram)
    if failure:
        return None
    inverse = lapack.dtrtri(root)[0]
    inflation = squares * np.einsum("ij,ij->i", inverse, inverse)
    return inverse if (inflation < 1 / _LEAST_SHARE).all() else None


class Step(NamedTuple):
    least_change: float
    """In the deviance. It is minus infinity if nothing is known."""
    eta: FloatArray
    """Δ."""


class Bounds:
    """What follows from one converged fit, whose ``columns`` are independent.

    ``rows`` has a row for each column of the design, and ``peaks`` its largest size.
    """

    def __init__(
        self,
        rows: FloatArray,
        peaks: FloatArray,
        columns: IntArray,
        score: FloatArray,
        curvature: FloatArray,
    ) -> None:
        self._rows = rows
        self._peaks = peaks
        self._own_peaks = peaks[columns]
        self._own = rows[columns]
        self._score = score
        self._curvature = curvature
        self._roots = np.sqrt(curvature)
        self._weighted = self._own * self._roots
        gram = self._weighted @ self._weighted.T
        root = _inverse_root(gram, gram.diagonal())
        self.is_usable = root is not None
        self._covariance = gram if root is None else root @ root.T

    def adding_each(self, columns: IntArray) -> FloatArray:
        """Return a rough bound for each single column, or NaN if it may be aliased."""
        rows = self._rows
        cross = np.zeros((len(columns), len(self._own)))
        squares = np.zeros(len(columns))
        for part in row_blocks(rows.shape[1], len(columns), at_least=256):
            weighted = rows[columns, part]
            weighted *= self._roots[part]
            cross += weighted @ self._weighted[:, part].T
            squares += np.einsum("ij,ij->i", weighted, weighted)
        slopes = cross @ self._covariance
        left = squares - np.einsum("ij,ij->i", slopes, cross)
        left[~(left > _LEAST_SHARE * squares)] = np.nan
        params = (rows @ self._score)[columns] / left
        peaks = self._peaks[columns] + np.abs(slopes) @ self._own_peaks
        return -(params**2) * left * _stretch(np.abs(params) * peaks)

    def adding(self, block: IntArray) -> Step | None:
        """Return a close bound, or None if the block may be aliased."""
        curvature = self._curvature
        values = self._rows[block]
        squares = np.square(values) @ curvature
        slopes = (values * curvature) @ self._own.T @ self._covariance
        residuals = values - slopes @ self._own
        root = _inverse_root((residuals * curvature) @ residuals.T, squares)
        if root is None:
            return None
        basis = root.T @ residuals
        step = (basis @ self._score) @ basis
        # Rows that would move too far usually have little weight. The others make up
        # for holding them back, so that the scores stay orthogonal.
        held = step.clip(-_CLIP, _CLIP)
        lacking = curvature * (step - held)
        held += (basis @ lacking) @ basis
        held += (self._covariance @ (self._own @ lacking)) @ self._own
        lengths = np.abs(held)
        if lengths.max() > 1:
            return Step(-np.inf, step)
        return Step(-float((curvature * held**2) @ _stretch(lengths)), step)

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
