"""A statsmodels family that the user wrote, or whose variance they replaced."""

import copy
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from statsmodels.genmod import families as stock

from modelsel_sm.families.family import Family, Response, RowLikelihood, RowMoments
from modelsel_sm.support.arrays import BoolArray, FloatArray

_NODES = 24


@dataclass(frozen=True, kw_only=True)
class Custom(Family):
    """As in statsmodels, a fit solves Σ w·x·(y − μ)/V(μ)·dμ/dη = 0.

    The deviance and the likelihood that are then reported are the family's own.
    """

    given: stock.Family = field(repr=False)
    """The statsmodels family."""
    parent: Family
    """The built-in family that it is derived from, which says what data it takes."""

    original = stock.Family
    has_exact_curvature = False

    @property
    def name(self) -> str:
        return f"custom {type(self.given).__name__}"

    def to_statsmodels(self) -> stock.Family:
        return copy.copy(self.given)

    @property
    def is_binomial(self) -> bool:
        return self.parent.is_binomial

    @property
    def has_scale(self) -> bool:
        return self.parent.has_scale

    @property
    def means(self) -> tuple[float, float]:
        return self.parent.means

    def invalid(self, y: FloatArray) -> tuple[BoolArray, str]:
        return self.parent.invalid(y)

    def reaches(self, y: FloatArray, mean: float) -> BoolArray:
        return np.zeros(len(y), dtype=bool)

    def constant_mean(self, response: Response) -> float:
        return self.parent.constant_mean(response)

    def variance(self, mean: FloatArray) -> FloatArray:
        return self.given.variance(mean)

    def unit_deviance(self, y: FloatArray, mean: FloatArray) -> FloatArray:
        return self.given.resid_dev(y, mean) ** 2

    def row_likelihood(self, response: Response) -> RowLikelihood:
        # Those equations are the slope of the quasi-deviance, which has no closed form.
        # So integrate the score from a valid start, by Gauss-Legendre quadrature.
        anchor = self.link.eta(self.starting_mean(response))
        nodes, shares = np.polynomial.legendre.leggauss(_NODES)
        low, high = self.means

        def score(eta: FloatArray) -> FloatArray:
            mean = self.link.mean(eta)
            slope = self.link.original.inverse_deriv(eta)
            residuals = response.y - mean
            scores = response.weights * residuals * slope / self.variance(mean)
            return np.where((low <= mean) & (mean <= high), scores, np.nan)

        def moments(eta: FloatArray) -> RowMoments:
            reach = eta - anchor
            average = sum(
                share * score(anchor + reach * (node + 1) / 2)
                for node, share in zip(nodes, shares, strict=True)
            )
            at_end = score(eta)
            deviance = np.where(np.isnan(at_end), np.nan, -reach * average)
            curvature = response.weights * self.information(eta)
            return RowMoments(deviance, at_end, curvature)

        return moments

    def row_deviances(self, response: Response, eta: FloatArray) -> FloatArray:
        is_invalid = np.isnan(super().row_deviances(response, eta))
        mean = self.link.mean(eta)
        deviances = response.weights * self.unit_deviance(response.y, mean)
        return np.where(is_invalid, np.nan, deviances)

    def information(self, eta: FloatArray) -> FloatArray:
        slope = self.link.original.inverse_deriv(eta)
        return slope**2 / self.variance(self.link.mean(eta))

    @property
    def is_convex(self) -> bool:
        return False

    @cached_property
    def minimises_deviance(self) -> bool:
        """Whether the deviance's slope is −2(y − μ)/V(μ), tried at a few points."""
        y = np.array([0.2, 0.7, 0.9])
        mean = np.array([0.6, 0.3, 0.5])
        step = 1e-6
        rise = self.unit_deviance(y, mean + step) - self.unit_deviance(y, mean - step)
        expected = -2 * (y - mean) / self.variance(mean)
        return bool(np.allclose(rise / (2 * step), expected, rtol=1e-5))

    def has_likelihood(self, response: Response) -> bool:
        try:
            with np.errstate(all="ignore"):
                return bool(np.isfinite(self.saturated(response, np.ones(1))).all())
        except NotImplementedError:
            return False

    def saturated(self, response: Response, scale: FloatArray) -> FloatArray:
        family = self.to_statsmodels()
        weights = response.weights
        if self.is_binomial:
            family.n = weights if response.trials is None else response.trials
            weights = weights / family.n
        mean = self.starting_mean(response)
        deviance = response.weights @ self.unit_deviance(response.y, mean)
        totals = [
            family.loglike(response.y, mean, weights, scale=one) + deviance / (2 * one)
            for one in scale.ravel().tolist()
        ]
        return np.reshape(totals, scale.shape)

    def draw(
        self,
        mean: FloatArray,
        weights: FloatArray,
        dispersion: float,
        rng: np.random.Generator,
    ) -> FloatArray:
        raise ValueError(f"Responses cannot be drawn from the {self.describe()}.")
