"""How much more noise a model can fit than its number of coefficients suggests.

A fit to noise of constant variance gains σ² for each coefficient. If row i has variance
vᵢσ², it gains Σ hᵢvᵢ of them, where the leverages h sum to the number of coefficients.
So a column whose largest values fall on the noisiest rows can gain 20σ² by chance, and
pass for a real effect. Σ hᵢ(vᵢ − 1) is its *excess* complexity (Takeuchi, 1976).

An estimate of that is never exactly 0, and charging for chance would cost power. So
each charge passes a gate, which stays shut while the data are consistent with none.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from modelsel_sm.support.arrays import FloatArray


def gate(estimate: ArrayLike, chance: ArrayLike) -> FloatArray:
    """Return 0 up to 2 standard deviations of chance, 1 from 4, and a line between.

    >>> gate([1.0, 3.0, 9.0], chance=1.0).tolist()
    [0.0, 0.5, 1.0]
    """
    return np.interp(np.divide(estimate, np.maximum(chance, 1e-9)), [2, 4], [0, 1])


def row_variances(squares: FloatArray, leverage: FloatArray) -> FloatArray:
    """Estimate each row's variance as r²/(1 − h). At h = 1 it is unknown, and NaN."""
    slack = 1 - leverage
    if not slack.min(initial=1) >= 1e-8:
        slack[slack < 1e-8] = np.nan
    return np.divide(squares, slack, out=slack)


class Sums(NamedTuple):
    """Sums over the rows, for each of several sets of leverages a."""

    leverage: FloatArray
    """Σ a, over the rows whose variance is known."""
    variance: FloatArray
    """Σ a·r²/(1 − h), over the same rows."""
    square: FloatArray
    """Σ a², over all the rows."""

    @classmethod
    def of(
        cls, leverage: FloatArray, variances: FloatArray, copies: FloatArray | None
    ) -> "Sums":
        """Each set is a row of ``leverage``. ``variances`` has one row, or as many."""
        shares = leverage if copies is None else leverage / copies
        square = _row_products(leverage, shares)
        variance = _row_products(leverage, variances)
        if np.isnan(variance).any():
            leverage = np.where(np.isnan(variances), 0, leverage)
            variance = _row_products(leverage, np.nan_to_num(variances))
        return cls(leverage.dot(np.ones(leverage.shape[1])), variance, square)


def _row_products(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return the inner product of each pair of rows. ``right`` may have just one."""
    return (left[:, None, :] @ right[..., None])[:, 0, 0]


def excess(
    sums: Sums,
    rank: ArrayLike,
    dispersion: ArrayLike,
    nobs: float,
    spread: float,
    opening: float = 0.0,
) -> FloatArray:
    """Return Σ a(v − 1), if it is beyond chance or the gate is already open.

    ``spread`` is the variance of one row's v under a true model: 2 for normal noise.
    """
    estimate = np.maximum(np.divide(sums.variance, dispersion) - sums.leverage, 0)
    # The v average 1, so only the leverages' departures from their mean count.
    unevenness = np.maximum(sums.square - np.square(rank) / nobs, 0)
    chance = np.sqrt(spread * unevenness)
    return estimate * np.maximum(gate(estimate, chance), opening)


def has_trend(ranks: FloatArray, residuals: FloatArray, weights: FloatArray) -> bool:
    """Whether Pearson residuals follow some ranks, by a robust score test."""
    scores = (ranks - np.average(ranks, weights=weights)) * np.sqrt(weights) * residuals
    return bool(scores.sum() ** 2 > np.log(len(ranks)) * (scores @ scores))
