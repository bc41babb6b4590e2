"""Calibration curves: the mean response as a smooth function of the prediction.

The smoother is R's ``lowess`` with ``iter=0``, which rms's ``calibrate`` uses. At each
point it fits a line to the nearest two thirds of the weight, with tricube weights. The
rows are first summed in narrow bins, so that hundreds of curves cost little.

Probabilities of more than two classes give a curve for each class.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from modelsel_sm.families.ranking import tied_ranks
from modelsel_sm.studies.metrics import Predicted
from modelsel_sm.support.arrays import FloatArray, IntArray

_POINTS = 50
_BINS = 50
_SPAN = 2 / 3
_ENDS = (0.01, 0.99)
_WINDOW_STARTS = np.linspace(0, 1 - _SPAN, 40)
_ROUNDING = 1e-9


class _Sums(NamedTuple):
    """Some sets of rows in order of prediction, with the weight and means of each."""

    weights: FloatArray
    predicted: FloatArray
    observed: FloatArray

    @classmethod
    def of_ties(cls, x: FloatArray, y: FloatArray, weights: FloatArray) -> "_Sums":
        """Put equal predictions together, so that no bin can depend on row order."""
        return cls(weights, x, y)._summed(tied_ranks(x))

    def _summed(self, sets: IntArray) -> "_Sums":
        totals = np.bincount(sets, self.weights).astype(float)
        is_used = totals > 0
        weights = totals[is_used]
        x = np.bincount(sets, self.weights * self.predicted)[is_used]
        y = np.bincount(sets, self.weights * self.observed)[is_used]
        return _Sums(weights, x / weights, y / weights)

    def quantiles(self, shares: FloatArray) -> FloatArray:
        so_far = self.weights.cumsum()
        places = np.searchsorted(so_far, shares * so_far[-1] * (1 - _ROUNDING))
        return self.predicted[places]

    def _equal_sets(self, count: int) -> IntArray:
        middles = self.weights.cumsum() - self.weights / 2
        return (middles * (count / self.weights.sum())).astype(int)

    def in_tenths(self) -> "_Sums":
        return self._summed(self._equal_sets(10))

    def in_bins(self) -> "_Sums":
        """Merge neighbours into sets that are neither heavy nor wide."""
        above_lowest = self.predicted - self.predicted[0]
        by_width = (_BINS * above_lowest / (above_lowest[-1] or 1)).astype(int)
        return self._summed(self._equal_sets(_BINS) + by_width)


def _by_class(predicted: Predicted) -> Iterator[_Sums | None]:
    """Yield the sums for each curve, or None if a prediction is not finite."""
    response, means, _ = predicted
    if means.ndim == 1:
        pairs = [(means, response.y)]
    else:
        pairs = [(own, response.y == code) for code, own in enumerate(means.T)]
    for x, y in pairs:
        yield _Sums.of_ties(x, y, response.weights) if np.isfinite(x).all() else None


def grids(predicted: Predicted) -> FloatArray:
    """Return a row of even points for each curve, over all but the rarest values."""
    ends = [
        (np.nan, np.nan) if sums is None else sums.quantiles(np.array(_ENDS))
        for sums in _by_class(predicted)
    ]
    return np.array([np.linspace(low, high, _POINTS) for low, high in ends])


def curves(predicted: Predicted, points: FloatArray) -> FloatArray:
    """Return the smoothed response at the points, or NaN beyond the predictions."""
    smoothed = np.full(points.shape, np.nan)
    with np.errstate(all="ignore"):
        for row, sums in enumerate(_by_class(predicted)):
            if sums is not None:
                smoothed[row] = _lowess(sums, points[row])
    return smoothed


def tenths(predicted: Predicted) -> list[FloatArray]:
    """For each curve, return the mean prediction and response in each tenth."""
    return [
        np.empty((2, 0)) if sums is None else np.array(sums.in_tenths()[1:])
        for sums in _by_class(predicted)
    ]


def _lowess(sums: _Sums, points: FloatArray) -> FloatArray:
    lowest, highest = sums.predicted[[0, -1]]
    rounding = _ROUNDING * max(abs(lowest), abs(highest)) + 1e-300
    # Of all the windows that hold the span, a point takes the one that reaches least.
    reach_down = points[:, None] - sums.quantiles(_WINDOW_STARTS)
    reach_up = sums.quantiles(_WINDOW_STARTS + _SPAN) - points[:, None]
    radii = np.maximum(reach_down, reach_up).min(axis=1)

    weights, x, y = sums.in_bins()
    # Tied predictions can all lie at the radius, where they would have no weight.
    distances = (x - points[:, None]) / (1.001 * radii[:, None] + rounding)
    nearness = (1 - np.abs(distances) * distances**2).clip(0)
    kernel = nearness * nearness * nearness * weights
    kernel /= kernel.sum(axis=1, keepdims=True)

    centres = np.einsum("ij,ij->i", kernel, distances)
    distances -= centres[:, None]
    kernel_by_distance = kernel * distances
    variances = np.einsum("ij,ij->i", kernel_by_distance, distances)
    slopes = np.where(variances > _ROUNDING, kernel_by_distance @ y / variances, 0)
    # In a gap between tied predictions, a line through one side can run far off.
    heights = (kernel @ y - slopes * centres).clip(
        sums.observed.min(), sums.observed.max()
    )
    is_inside = (points >= lowest - rounding) & (points <= highest + rounding)
    return np.where(is_inside, heights, np.nan)
