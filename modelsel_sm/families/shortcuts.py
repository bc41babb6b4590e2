"""The commonest likelihoods, with one exponential for each row and no logarithm.

A descent needs each row's score and curvature, but only the sum of the deviances. So
ln 2 + ln 3 + ln 5 may be taken as ln 30, and Σ(μ − y ln μ) as Σμ − Σy ln μ. Such a sum
can overflow, or lose its digits when the fit is nearly exact. Each shortcut then gives
None, and the family goes row by row.
"""

import math

import numpy as np

from modelsel_sm.families.family import Response, Shortcut
from modelsel_sm.kernels.newton import Moments
from modelsel_sm.support.arrays import FloatArray

_LEAST_SHARE = 1e-3
"""A deviance below this share of the terms that it came from has lost too much."""
_FACTORS = 128
"""How many rows share one logarithm."""


def _if_accurate(
    deviance: float, size: float, score: FloatArray, curvature: FloatArray
) -> Moments | None:
    is_accurate = _LEAST_SHARE * size < deviance < math.inf
    return Moments(float(deviance), score, curvature) if is_accurate else None


def bernoulli_logit(response: Response) -> Shortcut:
    """A row's deviance is 2 ln(1 + o), where o is the odds against its own class."""
    weights = response.weights
    is_weighted = response.is_weighted
    against = 1 - 2 * response.y
    towards = -against * weights
    starts = np.arange(0, len(response), _FACTORS)
    size = float(weights.sum())

    def moments(eta: FloatArray) -> Moments | None:
        odds = against * eta
        np.exp(odds, out=odds)
        total = odds + 1.0
        if is_weighted:
            half = weights.dot(np.log(total))
        else:
            half = np.add.reduce(np.log(np.multiply.reduceat(total, starts)))
        # Each array is overwritten once it is spent, which keeps them in the cache.
        wrong = np.divide(odds, total, out=odds)
        curvature = np.divide(wrong, total, out=total)
        if is_weighted:
            curvature *= weights
        score = np.multiply(wrong, towards, out=wrong)
        return _if_accurate(2 * half, size, score, curvature)

    return moments


def poisson_log(response: Response) -> Shortcut:
    """With t = ln(μ/y), half a row's deviance is μ − y − yt."""
    y = response.y
    weights = response.weights
    is_weighted = response.is_weighted
    counts = weights * y
    log_y = np.log(np.where(y > 0, y, 1.0))
    size = float(counts.sum())

    def moments(eta: FloatArray) -> Moments | None:
        expected = np.exp(eta)
        if is_weighted:
            expected *= weights
        score = counts - expected
        half = counts.dot(log_y - eta) - np.add.reduce(score)
        return _if_accurate(2 * half, size, score, expected)

    return moments


def gamma_log(response: Response) -> Shortcut:
    """With t = ln(y/μ), half a row's deviance is eᵗ − 1 − t."""
    weights = response.weights
    is_weighted = response.is_weighted
    log_y = np.log(response.y)
    size = float(weights.sum())

    def moments(eta: FloatArray) -> Moments | None:
        t = log_y - eta
        curvature = np.exp(t)
        if is_weighted:
            curvature *= weights
        score = curvature - weights
        half = np.add.reduce(score) - weights.dot(t)
        return _if_accurate(2 * half, size, score, curvature)

    return moments
