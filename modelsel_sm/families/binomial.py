"""The share of events among some trials."""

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
)
from modelsel_sm.families.links import Logit
from modelsel_sm.families.shortcuts import bernoulli_logit
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray


def _entropy(y: FloatArray) -> FloatArray:
    return -(xlogy(y, y) + xlogy(1 - y, 1 - y))


def _whole_trials(trials: FloatArray, rng: np.random.Generator) -> IntArray:
    """Round up or down at random, so that 1/trials, and so the variance, is kept."""
    if np.allclose(trials, trials.round(), rtol=1e-9, atol=0):
        return trials.round().astype(int)
    fewer = np.floor(trials)
    chance_of_more = (1 / fewer - 1 / trials) / (1 / fewer - 1 / (fewer + 1))
    return fewer.astype(int) + (rng.random(len(trials)) < chance_of_more)


@dataclass(frozen=True)
class Binomial(Family):
    original = stock.Binomial

    @property
    def is_binomial(self) -> bool:
        return True

    @property
    def has_scale(self) -> bool:
        return False

    @property
    def means(self) -> tuple[float, float]:
        return 0.0, 1.0

    def invalid(self, y: FloatArray) -> tuple[BoolArray, str]:
        return (y < 0) | (y > 1), "0 or 1, a proportion, booleans or two labels"

    def constant_mean(self, response: Response) -> float:
        mean = super().constant_mean(response)
        return mean if mean < 1 else 1 - 0.5 / len(response)

    def variance(self, mean: FloatArray) -> FloatArray:
        return mean * (1 - mean)

    def unit_deviance(self, y: FloatArray, mean: FloatArray) -> FloatArray:
        return -2 * (xlogy(y, mean) + xlogy(1 - y, 1 - mean) + _entropy(y))

    def row_likelihood(self, response: Response) -> RowLikelihood:
        events = response.weights * response.y
        others = response.weights - events
        least = 2 * response.weights * _entropy(response.y)

        def moments(eta: FloatArray) -> RowMoments:
            event = self.link.log_mean(eta)
            other = self.link.log_complement(eta)
            return RowMoments(
                -2 * (events * event.value + others * other.value) - least,
                events * event.slope + others * other.slope,
                -(events * event.bend + others * other.bend),
            )

        def logistic(eta: FloatArray) -> RowMoments:
            # One exponential serves both classes, which halves the cost of a search.
            size = np.abs(eta)
            odds = np.exp(-size)
            larger = 1 / (1 + odds)
            smaller = response.weights * odds * larger
            unlikely = np.where(np.signbit(eta), events, others)
            return RowMoments(
                2 * (response.weights * np.log1p(odds) + unlikely * size) - least,
                np.copysign(1.0, eta) * (smaller - unlikely),
                smaller * larger,
            )

        return logistic if isinstance(self.link, Logit) else moments

    def shortcut(self, response: Response) -> Shortcut | None:
        is_binary = ((response.y == 0) | (response.y == 1)).all()
        if is_binary and isinstance(self.link, Logit):
            return bernoulli_logit(response)
        return None

    def information(self, eta: FloatArray) -> FloatArray:
        if isinstance(self.link, Logit):
            odds = np.exp(-np.abs(eta))
            return odds / (1 + odds) ** 2
        # μ′²/(μ(1 − μ)) = −(ln μ)′·(ln(1 − μ))′
        event = self.link.log_mean(eta)
        other = self.link.log_complement(eta)
        return -np.multiply(event.slope, other.slope)

    @property
    def is_convex(self) -> bool:
        return self.link.is_log_concave

    @property
    def has_steady_curvature(self) -> bool:
        return isinstance(self.link, Logit)

    def saturated(self, response: Response, scale: FloatArray) -> float:
        # As in R, the weights of a proportion are its trials.
        trials = response.weights if response.trials is None else response.trials
        events = trials * response.y
        log_ways = (
            gammaln(trials + 1) - gammaln(events + 1) - gammaln(trials - events + 1)
        )
        return float(response.weights @ (log_ways / trials - _entropy(response.y)))

    def draw(
        self,
        mean: FloatArray,
        weights: FloatArray,
        dispersion: float,
        rng: np.random.Generator,
    ) -> FloatArray:
        # Overdispersion is the same as having fewer trials.
        trials = _whole_trials(np.maximum(weights / dispersion, 1), rng)
        return rng.binomial(trials, mean.clip(0, 1)) / trials
