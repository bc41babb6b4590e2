"""The normal family. With the identity link it is least squares."""

import math
from dataclasses import dataclass

import numpy as np
from statsmodels.genmod import families as stock

from modelsel_sm.families.family import Family, Response, RowLikelihood, RowMoments
from modelsel_sm.families.power import saddlepoint
from modelsel_sm.support.arrays import BoolArray, FloatArray


@dataclass(frozen=True)
class Gaussian(Family):
    original = stock.Gaussian

    def describe(self) -> str:
        return "least squares" if self.is_least_squares else super().describe()

    @property
    def is_least_squares(self) -> bool:
        return self.link.power == 1

    @property
    def means(self) -> tuple[float, float]:
        is_positive = self.link.power not in (1, -1)
        return (0.0 if is_positive else -math.inf), math.inf

    def invalid(self, y: FloatArray) -> tuple[BoolArray, str]:
        return np.zeros(len(y), dtype=bool), "a number"

    def reaches(self, y: FloatArray, mean: float) -> BoolArray:
        return np.full(len(y), mean == 0)

    def constant_mean(self, response: Response) -> float:
        mean = super().constant_mean(response)
        return mean if mean > self.means[0] else float(np.abs(response.y).mean())

    def starting_mean(self, response: Response) -> FloatArray:
        # Stay on the constant's side of 0, where a link may have a pole.
        constant = self.constant_mean(response)
        return (np.where(response.y * constant > 0, response.y, 0) + constant) / 2

    def variance(self, mean: FloatArray) -> FloatArray:
        return np.ones_like(mean)

    def unit_deviance(self, y: FloatArray, mean: FloatArray) -> FloatArray:
        return (y - mean) ** 2

    def row_likelihood(self, response: Response) -> RowLikelihood:
        y = response.y
        weights = response.weights

        def moments(eta: FloatArray) -> RowMoments:
            mean, slope, bend = self._curve(eta)
            residual = y - mean
            return RowMoments(
                weights * residual**2,
                weights * residual * slope,
                weights * (slope**2 - residual * bend),
            )

        return moments

    def _curve(self, eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the mean and its two derivatives."""
        if self.means[0] < 0:
            link = self.link.original
            return link.inverse(eta), link.inverse_deriv(eta), link.inverse_deriv2(eta)
        log_mean, slope, bend = self.link.log_mean(eta)
        mean = np.exp(log_mean)
        return mean, mean * slope, mean * (slope**2 + bend)

    def information(self, eta: FloatArray) -> FloatArray:
        return self._curve(eta)[1] ** 2

    @property
    def is_convex(self) -> bool:
        return self.is_least_squares

    def saturated(self, response: Response, scale: FloatArray) -> FloatArray:
        return saddlepoint(response, scale, 0)

    def draw(
        self,
        mean: FloatArray,
        weights: FloatArray,
        dispersion: float,
        rng: np.random.Generator,
    ) -> FloatArray:
        return mean + np.sqrt(dispersion / weights) * rng.standard_normal(len(mean))
