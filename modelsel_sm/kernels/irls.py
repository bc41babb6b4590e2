"""Newton's method for generalised linear models, with a test for separation."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import lapack
from scipy.special import xlogy

from modelsel_sm.arrays import FloatArray

Moments: TypeAlias = tuple[float, FloatArray, FloatArray]
"""At a linear predictor: the deviance, and each row's score and information."""

Likelihood: TypeAlias = Callable[[FloatArray], Moments]

_MOST_STEPS = 100
_STALLED_STEPS = 8


def logistic(y: FloatArray, weights: FloatArray | None) -> Likelihood:
    """Return the binomial likelihood under the logit link, accurate for any linear predictor."""
    w = np.ones(len(y)) if weights is None else weights
    saturated, centred = w @ (xlogy(y, y) + xlogy(1 - y, 1 - y)), w * (y - 0.5)
    half, successes, failures = w / 2, w * y, w * (y - 1)

    def moments(eta: FloatArray) -> Moments:
        size = np.abs(eta)
        odds = np.exp(-size)
        deviance = 2 * (saturated + w.dot(np.log1p(odds)) + half.dot(size) - centred.dot(eta))
        larger = 1 / (1 + odds)
        smaller = w * odds * larger
        return (deviance, np.where(eta > 0, failures + smaller, successes - smaller), smaller * larger)

    return moments


class Solution(NamedTuple):
    params: FloatArray
    deviance: float
    """Including the prior's penalty, if there is one."""
    eta: FloatArray
    moments: Moments
    cholesky: FloatArray
    """The upper factor of the information matrix."""
    is_sound: bool
    """False if the fit separates the data or did not converge."""
    is_at_infimum: bool
    """Whether the deviance stopped falling, as it does under separation too."""


def newton(
    basis: FloatArray,
    offset: FloatArray,
    likelihood: Likelihood,
    start: tuple[FloatArray, Moments],
    refuge: FloatArray,
    precision: FloatArray | None = None,
) -> Solution:
    """Minimise the deviance over ``params @ basis + offset``. The rows of ``basis`` are orthonormal.

    ``start`` is any linear predictor with its moments, such as that of a similar model. ``refuge``
    is a valid one to retreat towards. ``precision`` is that of a normal prior around 0.

    Under separation the deviance stops falling while the steps stay long, which is the test.
    """
    if not len(basis):
        moments = likelihood(offset)
        is_finite = bool(np.isfinite(moments[0]))
        return Solution(np.empty(0), moments[0], offset, moments, np.empty((0, 0)), is_finite, True)

    def solve(information: FloatArray, target: FloatArray) -> tuple[FloatArray, FloatArray, bool]:
        matrix = (basis * information) @ basis.T
        factor, solution, failure = lapack.dposv(matrix if precision is None else matrix + precision, target)
        if failure:  # rows whose fit is certain carry no information
            solution = np.linalg.lstsq(matrix, target, rcond=1e-14)[0]
        return solution, factor, bool(failure)

    def evaluate(params: FloatArray) -> tuple[FloatArray, Moments, float]:
        eta = params.dot(basis) + offset
        moments = likelihood(eta)
        penalty = 0.0 if precision is None else float(params @ precision @ params)
        return eta, moments, moments[0] + penalty

    eta, (_, score, information) = start
    params = solve(information, basis.dot(information * (eta - offset) + score))[0]
    eta, moments, deviance = evaluate(params)
    if not deviance < 2 * start[1][0] + len(basis):
        retreat = basis.dot(refuge - offset)
        if (safer := evaluate(retreat))[2] < deviance or not np.isfinite(deviance):
            params, (eta, moments, deviance) = retreat, safer

    factor: FloatArray = np.eye(len(basis))
    stalled, floor = 0, 1e-14 * min(start[1][0], len(offset)) + 1e-25
    for _ in range(_MOST_STEPS if np.isfinite(deviance) else 0):
        gradient = basis.dot(moments[1]) - (0 if precision is None else precision @ params)
        step, factor, is_singular = solve(moments[2], gradient)
        gain = step.dot(gradient)
        if gain < 1e-11 * deviance + floor:
            shift = step.dot(basis)
            if not is_singular and (np.abs(shift) < 1e-4 * (1 + np.abs(eta))).all():
                return Solution(params + step, deviance - gain, eta + shift, moments, factor, True, True)
            stalled += 1
            if stalled == _STALLED_STEPS:
                break
        for _ in range(40):
            if (trial := evaluate(params + step))[2] <= deviance * (1 + 1e-12) + 1e3 * floor:
                break
            step = step / 2
        else:
            break
        params, (eta, moments, deviance) = params + step, trial
    deviance = max(deviance, 0) if np.isfinite(deviance) else np.inf
    return Solution(params, deviance, eta, moments, factor, False, stalled > 0)
