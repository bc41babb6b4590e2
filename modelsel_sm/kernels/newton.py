"""Newton's method for a deviance that is a sum over rows. Every GLM is fitted here.

Take counts y = (3, 5, 0, 0) and one indicator for the last two rows. The deviance falls
for ever as that coefficient goes to minus infinity: the data are *separated*. Each step
lowers those rows' linear predictor by 1, and gains less than the one before.

So a small gain does not prove convergence, and a long step does not prove separation:
a row at x = 9999 with y = 0 behaves in the same way for a while. When gains are small
but steps are long, the rows that have nothing left to gain are set aside. If the others
determine every coefficient, the fit is finite. If not, it is separated, and the
deviance of those others is its limit.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from modelsel_sm.kernels.columns import Columns, Step
from modelsel_sm.kernels.gram import MOST_DRIFT
from modelsel_sm.support.arrays import BoolArray, FloatArray

_MOST_STEPS = 300
_MOST_HALVINGS = 100
_MOST_REFINEMENTS = 4
SHORT = 1e-4
"""A change in η after which the moments need not be computed again."""


class Moments(NamedTuple):
    """The deviance, and each row's two derivatives of half of it by the predictor η."""

    deviance: float
    """Infinite where the means are not valid."""
    score: FloatArray
    """Minus the first derivative."""
    curvature: FloatArray

    @classmethod
    def checked(
        cls, deviance: float, score: FloatArray, curvature: FloatArray
    ) -> "Moments":
        is_valid = math.isfinite(deviance + curvature.sum())
        return cls(float(deviance) if is_valid else math.inf, score, curvature)


Likelihood: TypeAlias = Callable[[FloatArray], Moments]


class Objective(NamedTuple):
    """What to minimise, and how closely."""

    likelihood: Likelihood
    row_deviances: Callable[[FloatArray], FloatArray]
    size: float
    """Roughly the deviance of means that are all wrong by their own size."""
    may_vanish: BoolArray
    """The rows that are fitted best by an infinite linear predictor."""
    negligible: float
    """A deviance that such rows may keep between them."""
    tolerance: float = 1e-11
    has_barrier: bool = False
    """Whether even a very short step may cross a wall."""

    def penalised(self, likelihood: Likelihood) -> "Objective":
        """Take the deviance with a penalty that keeps the coefficients finite."""
        return self._replace(
            likelihood=likelihood,
            may_vanish=np.zeros_like(self.may_vanish),
            negligible=0.0,
            tolerance=1e-16,
        )


class Point(NamedTuple):
    """Coefficients, with all that follows from them."""

    params: FloatArray
    eta: FloatArray
    moments: Moments
    deviance: float
    """That of the moments, or under separation its limit."""

    @classmethod
    def at(cls, likelihood: Likelihood, params: FloatArray, eta: FloatArray) -> "Point":
        moments = likelihood(eta)
        return cls(params, eta, moments, moments.deviance)


class Solution(NamedTuple):
    point: Point
    is_converged: bool
    """Whether the deviance reached its least value, or under separation its limit."""
    is_separated: bool = False
    steps: int = 0


def minimise(objective: Objective, columns: Columns, start: Point) -> Solution:
    """Descend from a start to the least deviance over ``params @ columns.matrix``."""
    point = start
    if not len(columns.matrix) or point.deviance == np.inf:
        return Solution(point, point.deviance < np.inf)

    for steps in range(1, _MOST_STEPS + 1):
        enough = least_gain(objective, point)
        step = _newton_step(objective, columns, point, enough)
        if step.gain < enough:
            if step.is_full_rank and _is_all_short(step, point):
                step = _refined(columns, point.moments, step, 1e-8 * enough)
                return Solution(_last_step(objective, point, step), True, False, steps)
            is_spent = _spent_rows(objective, point, 10 * enough)
            if is_spent.any() or not step.is_full_rank:
                step = _step_without(columns, point, is_spent)
            if step.gain < enough and (is_spent | _is_short(step, point)).all():
                point = _line_search(objective, point, step) or point
                is_separated = not step.is_full_rank and bool(is_spent.any())
                return _at_limit(objective, point, is_spent, is_separated, steps)

        lower = _line_search(objective, point, step)
        if lower is None:
            break
        point = lower
    # Rounding error can stop the descent within a hair of the least deviance.
    is_converged = step.gain < enough + 1e-7 * abs(point.deviance)
    may_separate = not step.is_full_rank and bool(objective.may_vanish.any())
    return Solution(point, is_converged, is_converged and may_separate, steps)


def weighted_solution(
    columns: Columns, target: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Solve XᵀWX β = Xᵀ·target, and return β and Xβ."""
    moments = Moments(0.0, target, weights)
    step = columns.step_under(weights, target) if columns.rank else None
    if step is None:
        step = _careful_step(columns, moments, weights == 0)
    else:
        step = _refined(columns, moments, step, 1e-5 * min(step.gain, weights.sum()))
    return step.params, step.eta


def least_gain(objective: Objective, point: Point) -> float:
    """Return the gain below which a step is not worth taking."""
    relative = objective.tolerance * abs(point.deviance)
    return relative + objective.negligible + 1e-24 * objective.size


def _newton_step(
    objective: Objective, columns: Columns, point: Point, enough: float
) -> Step:
    step = columns.step_under(point.moments.curvature, point.moments.score)
    if step is not None:
        return step
    # Weights far below the others would only add rounding error.
    is_spent = _spent_rows(objective, point, 1e-4 * enough)
    return _step_without(columns, point, is_spent)


def _is_short(step: Step, point: Point) -> BoolArray:
    return np.abs(step.eta) < SHORT * (1 + np.abs(point.eta))


def _is_all_short(step: Step, point: Point) -> bool:
    return bool(np.abs(step.eta).max() < SHORT or _is_short(step, point).all())


def _spent_rows(objective: Objective, point: Point, gain: float) -> BoolArray:
    """Mark the rows that could gain no more than this by going on to infinity."""
    _, score, curvature = point.moments
    return objective.may_vanish & (score**2 <= gain * curvature)


def _refined(columns: Columns, moments: Moments, step: Step, enough: float) -> Step:
    """Correct a step for any drift in the weights that it was solved with.

    It is left with an error that would gain no more than ``enough``.
    """
    if columns.gram.is_exact:
        return step
    _, score, curvature = moments
    last_gain = step.gain
    error = MOST_DRIFT**2 * last_gain
    for _ in range(_MOST_REFINEMENTS):
        if error <= enough:
            break
        correction = columns.step(score - curvature * step.eta)
        if correction is None:
            break
        params = step.params + correction.params
        eta = step.eta + correction.eta
        step = Step(params, eta, float(score.dot(eta)), step.is_full_rank)
        # Each correction gains about the same share of the one before.
        error = correction.gain * (correction.gain / last_gain)
        last_gain = correction.gain
    return step


def _step_without(columns: Columns, point: Point, is_spent: BoolArray) -> Step:
    """Step without the spent rows, but for those that the step would throw far back.

    Such a row blocks the others like a wall. The nearest returns to the fit first.
    """
    step = _careful_step(columns, point.moments, is_spent)
    is_full_rank = step.is_full_rank
    is_aside = is_spent.copy()
    for _ in range(len(columns.matrix)):
        backwards = is_aside * -np.sign(point.moments.score)
        setback = backwards * step.eta / (1 + np.abs(point.eta))
        if setback.max() < 0.25:
            break
        is_aside[setback.argmax()] = False
        step = _careful_step(columns, point.moments, is_aside)
    return step._replace(is_full_rank=is_full_rank)


def _careful_step(columns: Columns, moments: Moments, is_spent: BoolArray) -> Step:
    """Step by QR, which copes with weights of any range, and without the spent rows."""
    score = np.where(is_spent, 0, moments.score)
    curvature = np.where(is_spent, 0, moments.curvature)
    columns = columns.under(np.abs(curvature))
    if (curvature < 0).any() and columns.rank:
        columns.gram.renew(curvature)
        step = columns.step(score)
        if step is not None:
            return step
    # In this basis BᵀCB is the identity. Where the deviance bends downward, taking the
    # size of the curvature still gives a step that descends.
    return columns.orthonormal_step(score)


def _line_search(objective: Objective, point: Point, step: Step) -> Point | None:
    """Halve a step until it lowers the deviance, allowing for rounding error."""
    rounding = 1e-14 * (abs(point.deviance) + objective.size)
    length = 1.0
    change, shift, gain, _ = step
    for _ in range(_MOST_HALVINGS):
        trial = Point.at(objective.likelihood, point.params + change, point.eta + shift)
        if trial.deviance <= point.deviance - 1e-4 * length * gain + rounding:
            is_stuck = length < 1e-6 and trial.deviance >= point.deviance
            return None if is_stuck else trial
        length /= 2
        change = change / 2
        shift = shift / 2
    return None


def _last_step(objective: Objective, point: Point, step: Step) -> Point:
    if objective.has_barrier:
        return _line_search(objective, point, step) or point
    return stepped(point, step)


def stepped(point: Point, step: Step) -> Point:
    """Take a short step, and update the moments by the quadratic approximation."""
    deviance, score, curvature = point.moments
    moments = Moments(deviance - step.gain, score - curvature * step.eta, curvature)
    params = point.params + step.params
    return Point(params, point.eta + step.eta, moments, moments.deviance)


def _at_limit(
    objective: Objective,
    point: Point,
    is_spent: BoolArray,
    is_separated: bool,
    steps: int,
) -> Solution:
    if is_separated:
        # A spent row's deviance goes to 0, unless its response lies beyond every mean.
        deviance = objective.row_deviances(point.eta)
        score = point.moments.score
        is_gone = is_spent & (deviance <= 1e3 * np.abs(score * point.eta))
        point = point._replace(deviance=float(deviance[~is_gone].sum()))
    return Solution(point, True, is_separated, steps)
