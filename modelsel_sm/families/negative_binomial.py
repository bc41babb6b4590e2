"""Counts with variance μ + αμ². At α = 0 they are Poisson."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import digamma, xlogy
from statsmodels.genmod import families as stock

from modelsel_sm.families.family import (
    Family,
    Response,
    RowLikelihood,
    RowMoments,
    stirling_error,
    through_link,
)
from modelsel_sm.families.power import Poisson, poisson_saturated
from modelsel_sm.support.arrays import BoolArray, FloatArray

_LEAST_EXCESS = 1e-5
"""Where αμ is below this at the typical mean, rounding hides it, so α is 0."""
_MOST_ALPHA = 1e8


@dataclass(frozen=True)
class NegativeBinomial(Family):
    alpha: float = 1.0
    is_estimated: bool = False
    """Whether each fit finds its own alpha, by maximum likelihood."""

    original = stock.NegativeBinomial
    shape = ("alpha",)

    @property
    def _poisson(self) -> Poisson:
        return Poisson(self.link)

    def describe(self) -> str:
        if self.is_estimated:
            return f"{self.name} family with alpha estimated, {self.link.name} link"
        return super().describe()

    def to_statsmodels(self) -> stock.Family:
        # statsmodels divides by alpha.
        return (
            super().to_statsmodels() if self.alpha else self._poisson.to_statsmodels()
        )

    @property
    def has_scale(self) -> bool:
        return False

    def invalid(self, y: FloatArray) -> tuple[BoolArray, str]:
        return self._poisson.invalid(y)

    def variance(self, mean: FloatArray) -> FloatArray:
        return mean + self.alpha * mean**2

    def unit_deviance(self, y: FloatArray, mean: FloatArray) -> FloatArray:
        if not self.alpha:
            return self._poisson.unit_deviance(y, mean)
        return self._by_log_mean(y, np.log(mean)).deviance

    def _by_log_mean(self, y: FloatArray, log_mean: FloatArray) -> RowMoments:
        """Return the moments in ln μ, at weight 1."""
        theta = 1 / self.alpha
        mean = np.exp(log_mean)
        total = mean + theta
        relative = (y - mean) / total
        # ln((y + θ)/(μ + θ)), by log1p where that keeps more digits.
        far = np.log((y + theta) / total)
        log_ratio = np.where(relative > -0.5, np.log1p(relative), far)
        # Half the deviance is y ln(y/μ) − (y + θ) ln((y + θ)/(μ + θ)).
        half = xlogy(y, y) - np.where(y > 0, y * log_mean, 0) - (y + theta) * log_ratio
        curvature = theta * (y + theta) / total * (mean / total)
        return RowMoments(2 * half, theta * relative, curvature)

    def row_likelihood(self, response: Response) -> RowLikelihood:
        if not self.alpha:
            return self._poisson.row_likelihood(response)

        def moments(eta: FloatArray) -> RowMoments:
            log_mean = self.link.log_mean(eta)
            unweighted = self._by_log_mean(response.y, log_mean.value)
            weighted = (response.weights * part for part in unweighted)
            return through_link(log_mean, *weighted)

        return moments

    @property
    def is_convex(self) -> bool:
        return self.link.power == 0

    @property
    def has_steady_curvature(self) -> bool:
        return self.link.power == 0

    def with_shape_for(self, response: Response, mean: FloatArray) -> Self:
        if not self.is_estimated:
            return self
        return replace(self, alpha=_likeliest_alpha(response, mean, self.alpha))

    @property
    def free_shape(self) -> dict[str, float]:
        return {"alpha": self.alpha} if self.is_estimated else {}

    def misfit(self, response: Response, deviance: float) -> float:
        # Deviances at different alphas do not compare. This is measured from one point
        # for all, the saturated Poisson fit, which is what ``saturated`` then gives.
        if not self.is_estimated:
            return deviance
        return deviance - 2 * self._beyond_poisson(response)

    @property
    def judge(self) -> Family:
        return self._poisson if self.is_estimated else self

    def saturated(self, response: Response, scale: FloatArray) -> float:
        beyond = 0.0 if self.is_estimated else self._beyond_poisson(response)
        return poisson_saturated(response) + beyond

    def _beyond_poisson(self, response: Response) -> float:
        """Return the saturated log-likelihood less the Poisson's."""
        if not self.alpha:
            return 0.0
        y = response.y
        theta = np.array(1 / self.alpha)
        # Written with Stirling's formula, the large terms of each ln Γ cancel exactly.
        errors = stirling_error(y + theta) - stirling_error(theta)
        gaps = errors - np.log1p(y / theta) / 2
        return float(response.weights @ gaps)

    def draw(
        self,
        mean: FloatArray,
        weights: FloatArray,
        dispersion: float,
        rng: np.random.Generator,
    ) -> FloatArray:
        if self.alpha:
            spread = self.alpha * dispersion / weights
            mean = rng.gamma(1 / spread, mean * spread)
        return self._poisson.draw(mean, weights, dispersion, rng)


def _likeliest_alpha(response: Response, mean: FloatArray, guess: float) -> float:
    """Climb from a guess to the likelihood's nearest maximum in α, given the means."""
    from scipy.optimize import brentq

    y = response.y
    weights = response.weights
    if not y.any():
        return 0.0
    counts, places = np.unique(y, return_inverse=True)
    totals = np.bincount(places, weights)

    def rise(log_alpha: float) -> float:
        """Return the slope of the log-likelihood in ln α."""
        theta = math.exp(-log_alpha)
        by_count = totals @ (digamma(counts + theta) - digamma(theta))
        by_row = weights @ ((mean - y) / (mean + theta) - np.log1p(mean / theta))
        return -theta * float(by_count + by_row)

    typical = max(float(weights @ y**2 / (weights @ y)), 1.0)
    lowest = math.log(_LEAST_EXCESS / typical)
    highest = math.log(_MOST_ALPHA)
    near = max(math.log(guess), lowest) if guess else lowest
    # Stride uphill, further each time, until the slope changes sign.
    stride = math.copysign(0.1, rise(near))
    while True:
        far = min(max(near + stride, lowest), highest)
        if far == near:
            return 0.0 if far == lowest else _MOST_ALPHA
        if rise(far) * stride <= 0:
            return math.exp(brentq(rise, near, far, xtol=1e-11))
        near = far
        stride *= 2
