"""Families whose variance is a power p of a positive mean.

With t = ln(μ/y) and E(a) = (eᵃᵗ − 1)/a, which is t itself at a = 0, the deviance of a
positive response is 2y²⁻ᵖ(E(2 − p) − E(1 − p)). That of a zero is 2μ²⁻ᵖ/(2 − p).
"""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlogy
from statsmodels.genmod import families as stock

from modelsel_sm.families.family import (
    Family,
    Response,
    RowLikelihood,
    RowMoments,
    Shortcut,
    stirling_error,
    through_link,
)
from modelsel_sm.families.shortcuts import gamma_log, poisson_log
from modelsel_sm.support.arrays import BoolArray, FloatArray


def _grown(t: FloatArray, rate: float) -> tuple[FloatArray, FloatArray | float]:
    """Return E(rate), and its derivative by t."""
    if rate == 0:
        return t, 1.0
    return np.expm1(rate * t) / rate, np.exp(rate * t)


class _Deviance:
    """The deviance of given responses, and two derivatives, as functions of ln μ."""

    def __init__(
        self, y: FloatArray, weights: FloatArray | float, power: float
    ) -> None:
        self._power = power
        self._is_positive = y > 0
        self._has_zeros = not self._is_positive.all()
        # A zero is measured against 1.
        against = np.where(self._is_positive, y, 1.0)
        self._log_y = np.log(against)
        self._size = weights * against ** (2 - power)

    def __call__(self, log_mean: FloatArray) -> RowMoments:
        power = self._power
        t = log_mean - self._log_y  # ln(μ/y)
        upper, upper_slope = _grown(t, 2 - power)
        lower, lower_slope = _grown(t, 1 - power)
        half = upper - lower
        if self._has_zeros:
            half = np.where(self._is_positive, half, upper_slope / (2 - power))
            lower_slope = np.where(self._is_positive, lower_slope, 0)
        return RowMoments(
            2 * self._size * half,
            self._size * (lower_slope - upper_slope),
            self._size * ((2 - power) * upper_slope + (power - 1) * lower_slope),
        )


class PowerVariance(Family):
    @property
    @abstractmethod
    def power(self) -> float: ...

    def invalid(self, y: FloatArray) -> tuple[BoolArray, str]:
        return (y <= 0, "above 0") if self.power >= 2 else (y < 0, "0 or more")

    def reaches(self, y: FloatArray, mean: float) -> BoolArray:
        if mean == 0:
            return (y == 0) | (self.power < 1)
        return np.full(len(y), self.power > 2)

    def variance(self, mean: FloatArray) -> FloatArray:
        return mean**self.power

    def unit_deviance(self, y: FloatArray, mean: FloatArray) -> FloatArray:
        return _Deviance(y, 1.0, self.power)(np.log(mean)).deviance

    def row_likelihood(self, response: Response) -> RowLikelihood:
        by_log_mean = _Deviance(response.y, response.weights, self.power)

        def moments(eta: FloatArray) -> RowMoments:
            log_mean = self.link.log_mean(eta)
            return through_link(log_mean, *by_log_mean(log_mean.value))

        return moments

    def shortcut(self, response: Response) -> Shortcut | None:
        by_power = {1.0: poisson_log, 2.0: gamma_log}
        if self.link.power == 0 and self.power in by_power:
            return by_power[self.power](response)
        return None

    def information(self, eta: FloatArray) -> FloatArray:
        log_mean = self.link.log_mean(eta)
        return np.exp((2 - self.power) * log_mean.value) * log_mean.slope**2

    @property
    def is_convex(self) -> bool:
        return self.link.power is not None and 1 <= self.power + self.link.power <= 2

    @property
    def has_steady_curvature(self) -> bool:
        # The curvature is then a sum of positive multiples of μ²⁻ᵖ and μ¹⁻ᵖ.
        return self.link.power == 0 and 1 <= self.power <= 2


def saddlepoint(response: Response, scale: FloatArray, power: float) -> FloatArray:
    """Return −½ Σ ln(2π·scale·yᵖ/w), which is exact for the powers 0 and 3."""
    log_spread = xlogy(power, response.y) - np.log(response.weights)
    return -(log_spread.sum() + len(response) * np.log(2 * math.pi * scale)) / 2


def _gamma_saturated(response: Response, scale: FloatArray) -> FloatArray:
    """Each row has the shape w/scale. The saddlepoint lacks only Stirling's error."""
    weights, counts = np.unique(response.weights, return_counts=True)
    errors = [counts @ stirling_error(weights / one) for one in scale.ravel().tolist()]
    return saddlepoint(response, scale, 2) - np.reshape(errors, scale.shape)


def poisson_saturated(response: Response) -> float:
    y = response.y
    return float(response.weights @ (xlogy(y, y) - y - gammaln(y + 1)))


@dataclass(frozen=True)
class Poisson(PowerVariance):
    original = stock.Poisson

    @property
    def power(self) -> float:
        return 1.0

    @property
    def has_scale(self) -> bool:
        return False

    def saturated(self, response: Response, scale: FloatArray) -> float:
        return poisson_saturated(response)

    def draw(
        self,
        mean: FloatArray,
        weights: FloatArray,
        dispersion: float,
        rng: np.random.Generator,
    ) -> FloatArray:
        if dispersion > 1:
            # A gamma-distributed rate adds the other variance, and keeps counts whole.
            mean = rng.gamma(
                mean * weights / (dispersion - 1), (dispersion - 1) / weights
            )
        unit = min(dispersion, 1) / weights
        return rng.poisson(mean / unit) * unit


@dataclass(frozen=True)
class Gamma(PowerVariance):
    original = stock.Gamma

    @property
    def power(self) -> float:
        return 2.0

    def saturated(self, response: Response, scale: FloatArray) -> FloatArray:
        return _gamma_saturated(response, scale)

    def draw(
        self,
        mean: FloatArray,
        weights: FloatArray,
        dispersion: float,
        rng: np.random.Generator,
    ) -> FloatArray:
        scale = dispersion / weights
        # With a small shape, a draw can underflow to 0, which no gamma fit accepts.
        return np.maximum(rng.gamma(1 / scale, mean * scale), 1e-300)


@dataclass(frozen=True)
class InverseGaussian(PowerVariance):
    original = stock.InverseGaussian

    @property
    def power(self) -> float:
        return 3.0

    def saturated(self, response: Response, scale: FloatArray) -> FloatArray:
        return saddlepoint(response, scale, 3)

    def draw(
        self,
        mean: FloatArray,
        weights: FloatArray,
        dispersion: float,
        rng: np.random.Generator,
    ) -> FloatArray:
        return rng.wald(mean, weights / dispersion)


@dataclass(frozen=True)
class Tweedie(PowerVariance):
    """Between the powers 1 and 2, a Poisson number of gamma amounts.

    With ``eql``, or at a power with no series for the density, the likelihood is the
    extended quasi-likelihood, which is the saddlepoint approximation.
    """

    var_power: float = 1.5
    eql: bool = False

    original = stock.Tweedie
    shape = ("var_power", "eql")

    @property
    def power(self) -> float:
        return self.var_power

    @property
    def _is_compound(self) -> bool:
        return 1 < self.power < 2 and not self.eql

    def describe(self) -> str:
        options = f"var_power={self.power:g}"
        if self.eql:
            options += ", eql=True"
        return f"Tweedie({options}) family, {self.link.name} link"

    def has_likelihood(self, response: Response) -> bool:
        return self._is_compound or not self.power or bool((response.y > 0).all())

    def measure(self, response: Response) -> str:
        return "a density with a mass at 0" if (response.y == 0).any() else "a density"

    def saturated(self, response: Response, scale: FloatArray) -> FloatArray:
        if self._is_compound:
            totals = [self._series(response, one) for one in scale.ravel().tolist()]
            return np.reshape(totals, scale.shape)
        if self.power == 2:
            return _gamma_saturated(response, scale)
        return saddlepoint(response, scale, self.power)

    def _series(self, response: Response, scale: float) -> float:
        """A zero whose mean is 0 is certain, so only the positive rows count."""
        is_positive = response.y > 0
        y = response.y[is_positive]
        weights = response.weights[is_positive]
        log_densities = -np.log(2 * math.pi * scale * y**self.power / weights) / 2
        # The series overflows where it has many terms. There the saddlepoint is exact.
        is_short = weights * y ** (2 - self.power) / scale < 1e6
        with np.errstate(all="ignore"):
            short = y[is_short]
            family = self.to_statsmodels()
            series = family.loglike_obs(short, short, weights[is_short], scale)
        fallback = log_densities[is_short]
        log_densities[is_short] = np.where(np.isfinite(series), series, fallback)
        return float(log_densities.sum())

    def draw(
        self,
        mean: FloatArray,
        weights: FloatArray,
        dispersion: float,
        rng: np.random.Generator,
    ) -> FloatArray:
        power = self.power
        scale = dispersion / weights
        if not 1 < power < 2:
            raise ValueError(
                "Tweedie responses can be drawn for a var_power between 1 and 2, "
                f"not {power:g}."
            )
        # A Tweedie response is the sum of a Poisson number of gamma amounts.
        amounts = rng.poisson(mean ** (2 - power) / (scale * (2 - power)))
        shape = amounts * (2 - power) / (power - 1)
        return rng.gamma(shape, scale * (power - 1) * mean ** (power - 1))
