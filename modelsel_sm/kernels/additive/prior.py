"""A weak prior on the logarithms of an additive model's penalties.

REML alone judges each group by itself, and with few rows it keeps or drops terms by
luck. So each logarithm is pulled towards the mean of its kind, and more weakly towards
a fixed centre. A pull levels off with distance: one of strength a moves a group's
degrees of freedom by about a, and so cannot overrule clear evidence. The first pull
also fades as the rows grow, so that a useless term can then shrink to nothing:

    rows for each group    2       10     30      100
    strength               1.15    0.6    0.12    0.01
"""

import math

import numpy as np

from modelsel_sm.support.arrays import FloatArray, IntArray

_TO_KIND = 1.2
_ROWS_THAT_HALVE_IT = 10
_TO_CENTRE = 0.04
_CENTRE = 10.0
"""At the centre, the noise has so many times the variance of all groups together."""


class PenaltyPrior:
    """``weight`` is that of a typical row."""

    def __init__(self, kinds: IntArray, nobs: int, weight: float) -> None:
        self.weight = weight
        count = max(len(kinds), 1)
        self.centre = math.log(_CENTRE * count * weight)
        is_alike = kinds[:, None] == kinds
        identity = np.eye(len(kinds))
        # Each row measures a distance. That from the centre is in steps of two.
        from_kind = identity - is_alike / is_alike.sum(axis=1)
        self._distances = np.vstack([from_kind, identity / 2])
        plenty = nobs / (_ROWS_THAT_HALVE_IT * count)
        to_kind = _TO_KIND / (1 + plenty**2)
        self._pulls = np.repeat([to_kind, 2 * _TO_CENTRE], len(kinds))

    def cost(self, logs: FloatArray) -> float:
        """Return minus twice the log density, up to a constant."""
        distances = self._distances @ (logs - self.centre)
        return float(self._pulls @ np.hypot(1, distances))

    def slopes(self, logs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the cost's gradient and Hessian."""
        distances = self._distances @ (logs - self.centre)
        lengths = np.hypot(1, distances)
        gradient = (self._pulls * distances / lengths) @ self._distances
        hessian = (self._distances.T * (self._pulls / lengths**3)) @ self._distances
        return gradient, hessian
