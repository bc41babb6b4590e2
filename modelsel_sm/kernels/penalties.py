"""Terms to add to a deviance. Each wraps a likelihood, so one solver fits them all."""

from collections.abc import Callable

import numpy as np

from modelsel_sm.kernels.columns import Columns
from modelsel_sm.kernels.newton import Likelihood, Moments
from modelsel_sm.support.arrays import FloatArray, IntArray


def with_barrier(
    likelihood: Likelihood, wall: float, rows: IntArray, strength: float
) -> Likelihood:
    """Add −2·strength·ln|η − wall| for some rows, which keeps them off the wall."""

    def moments(eta: FloatArray) -> Moments:
        deviance, score, curvature = likelihood(eta)
        distance = eta[rows] - wall
        deviance -= 2 * strength * np.log(np.abs(distance)).sum()
        score[rows] += strength / distance
        curvature[rows] += strength / distance**2
        return Moments.checked(deviance, score, curvature)

    return moments


def with_normal_prior(
    likelihood: Likelihood, centre: FloatArray, precision: FloatArray
) -> Likelihood:
    """Add precision·(η − centre)² for each row."""

    def moments(eta: FloatArray) -> Moments:
        deviance, score, curvature = likelihood(eta)
        gap = eta - centre
        pull = precision * gap
        deviance += float(pull @ gap)
        return Moments.checked(deviance, score - pull, curvature + precision)

    return moments


def with_jeffreys_prior(
    likelihood: Likelihood,
    information: Callable[[FloatArray], tuple[FloatArray, FloatArray]],
    columns: Columns,
    dispersion: float,
) -> Likelihood:
    """Add −dispersion·ln det(XᵀWX), the penalty of Firth (1993).

    ``information`` gives each row's W and the slope of ln W. With leverages h, the
    penalty adds h·slope/2 to the score. The curvature is that of a row whose weight is
    raised by its leverage, which is exact at h = 1 and close elsewhere.
    """

    def moments(eta: FloatArray) -> Moments:
        deviance, score, curvature = likelihood(eta)
        weights, slope = information(eta)
        if not np.isfinite(deviance + weights.sum()):
            return Moments(np.inf, score, curvature)
        whitened = columns.under(weights)
        if whitened.rank < columns.rank:
            return Moments(np.inf, score, curvature)

        # The whitener is triangular, and the inverse of a root of XᵀWX.
        log_determinant = -2 * np.log(np.abs(whitened.whitener.diagonal())).sum()
        leverage = weights * whitened.row_squares()
        return Moments.checked(
            deviance - dispersion * log_determinant,
            score + dispersion * leverage * slope / 2,
            np.abs(curvature) + weights * leverage,
        )

    return moments
