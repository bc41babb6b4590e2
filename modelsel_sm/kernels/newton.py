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

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import lapack

from modelsel_sm.kernels import qr
from modelsel_sm.kernels.reduction import Reduction
from modelsel_sm.support.arrays import BoolArray, FloatArray

_MOST_STEPS = 300
_MOST_HALVINGS = 100
_LEAST_PIVOT = 1e-4
"""A Cholesky root whose pivots differ by more has lost over half its digits."""


class Moments(NamedTuple):
    """Each row's deviance, and two derivatives of half of it by the predictor η."""

    deviance: FloatArray
    score: FloatArray
    """Minus the first derivative."""
    curvature: FloatArray


Likelihood: TypeAlias = Callable[[FloatArray], Moments]


class Objective(NamedTuple):
    """What to minimise, and how closely."""

    likelihood: Likelihood
    size: float
    """Roughly the deviance of means that are all wrong by their own size."""
    may_vanish: BoolArray
    """The rows that are fitted best by an infinite linear predictor."""
    negligible: float
    """A deviance that such rows may keep between them."""
    tolerance: float = 1e-11
    has_barrier: bool = False
    """Whether even a very short step may cross a wall."""


class Columns(NamedTuple):
    """Independent columns, each stored as a row, and a better conditioned form."""

    matrix: FloatArray
    whitener: FloatArray
    basis: FloatArray
    """``whitener.T @ matrix``."""

    @classmethod
    def of(cls, matrix: FloatArray, whitener: FloatArray) -> "Columns":
        return cls(matrix, whitener, whitener.T @ matrix)

    @classmethod
    def spanning(cls, exog: FloatArray, weights: FloatArray) -> "Columns":
        """Keep a design matrix's independent columns, orthonormal under weights."""
        fit = Reduction.of(exog, np.zeros(len(exog)), weights).fit
        return cls.of(exog.T[fit.columns], fit.inverse)

    def under(self, weights: FloatArray) -> "Columns":
        """Return a basis orthonormal under weights, less what they leave unseen."""
        weighted = np.zeros((len(self.matrix) + 1, len(weights)))
        np.multiply(self.matrix, np.sqrt(weights), out=weighted[:-1])
        r = qr.upper(weighted.T)
        norms = self._strictness * qr.column_norms(r)
        fit = qr.factorise(r, np.arange(len(self.matrix)), norms)
        whitener = np.zeros((len(self.matrix), len(fit.columns)))
        whitener[fit.columns] = fit.inverse
        return Columns(self.matrix, whitener, whitener.T @ self.matrix)

    @property
    def _strictness(self) -> float:
        """How much stricter than the rank rule to be with a column under weights.

        A direction that is all but unseen needs a coefficient so large that its
        rounding spoils the other rows. Columns that were nearly aliased anyway are
        spared.
        """
        sizes = qr.column_norms(self.matrix.T)[:, None] * self.whitener
        amplification = qr.column_norms(sizes) / qr.column_norms(self.basis.T)
        condition = amplification.max(initial=1)
        return max(1e3 / condition, 1.0)

    def variances(self, weights: FloatArray, otherwise: FloatArray) -> FloatArray:
        """Return the diagonal of (XᵀWX)⁻¹, unless that matrix is singular."""
        cholesky, failure = lapack.dpotrf((self.basis * weights).dot(self.basis.T))
        if failure or not len(cholesky):
            return otherwise
        root = self.whitener.dot(lapack.dtrtri(cholesky)[0])
        return np.einsum("ij,ij->i", root, root)


class Point(NamedTuple):
    """Coefficients, with all that follows from them."""

    params: FloatArray
    eta: FloatArray
    moments: Moments
    deviance: float
    """Infinite where the means are not valid."""

    @classmethod
    def at(cls, likelihood: Likelihood, params: FloatArray, eta: FloatArray) -> "Point":
        moments = likelihood(eta)
        deviance = float(moments.deviance.sum())
        is_valid = np.isfinite(deviance + moments.curvature.sum())
        return cls(params, eta, moments, deviance if is_valid else np.inf)


class Solution(NamedTuple):
    point: Point
    is_converged: bool
    """Whether the deviance reached its least value, or under separation its limit."""
    is_separated: bool = False
    steps: int = 0


class _Step(NamedTuple):
    params: FloatArray
    eta: FloatArray
    gain: float
    """The fall in deviance that the quadratic approximation promises."""
    is_full_rank: bool


def minimise(objective: Objective, columns: Columns, start: Point) -> Solution:
    """Descend from a start to the least deviance over ``params @ columns.matrix``."""
    point = start
    if not len(columns.matrix) or point.deviance == np.inf:
        return Solution(point, point.deviance < np.inf)

    for steps in range(1, _MOST_STEPS + 1):
        enough = _enough(objective, point)
        step = _newton_step(objective, columns, point, enough)
        if step.gain < enough:
            if step.is_full_rank and _is_short(step, point).all():
                return Solution(_last_step(objective, point, step), True, False, steps)
            is_spent = _spent_rows(objective, point, 10 * enough)
            step = _step_without(columns, point, is_spent)
            if step.gain < enough and (is_spent | _is_short(step, point)).all():
                point = _line_search(objective, point, step) or point
                is_separated = not step.is_full_rank and bool(is_spent.any())
                return _at_limit(point, is_spent, is_separated, steps)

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
    step = _solved(columns, target, weights) if len(columns.basis) else None
    if step is None:
        step = _careful_step(columns, Moments(target, target, weights), weights == 0)
    return step.params, step.eta


def _enough(objective: Objective, point: Point) -> float:
    """Return the gain below which a step is not worth taking."""
    relative = objective.tolerance * abs(point.deviance)
    return relative + objective.negligible + 1e-24 * objective.size


def _newton_step(
    objective: Objective, columns: Columns, point: Point, enough: float
) -> _Step:
    step = _solved(columns, point.moments.score, point.moments.curvature)
    if step is not None:
        return step
    # Weights far below the others would only add rounding error.
    is_spent = _spent_rows(objective, point, 1e-4 * enough)
    return _step_without(columns, point, is_spent)


def _is_short(step: _Step, point: Point) -> BoolArray:
    return np.abs(step.eta) < 1e-4 * (1 + np.abs(point.eta))


def _spent_rows(objective: Objective, point: Point, gain: float) -> BoolArray:
    """Mark the rows that could gain no more than this by going on to infinity."""
    _, score, curvature = point.moments
    return objective.may_vanish & (score**2 <= gain * curvature)


def _solved(columns: Columns, score: FloatArray, curvature: FloatArray) -> _Step | None:
    """Solve BᵀCB δ = Bᵀs, unless that matrix is indefinite or nearly singular."""
    basis = columns.basis
    gradient = basis.dot(score)
    hessian = (basis * curvature).dot(basis.T)
    cholesky, step, failure = lapack.dposv(hessian, gradient)
    pivots = cholesky.diagonal().tolist()
    if failure or not min(pivots) > _LEAST_PIVOT * max(pivots):
        return None
    return _along(columns, step, gradient)


def _along(columns: Columns, step: FloatArray, gradient: FloatArray) -> _Step:
    is_full_rank = len(columns.basis) == len(columns.matrix)
    shift = step.dot(columns.basis)
    return _Step(columns.whitener.dot(step), shift, step.dot(gradient), is_full_rank)


def _step_without(columns: Columns, point: Point, is_spent: BoolArray) -> _Step:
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


def _careful_step(columns: Columns, moments: Moments, is_spent: BoolArray) -> _Step:
    """Step by QR, which copes with weights of any range, and without the spent rows."""
    score = np.where(is_spent, 0, moments.score)
    curvature = np.where(is_spent, 0, moments.curvature)
    columns = columns.under(np.abs(curvature))
    if (curvature < 0).any() and len(columns.basis):
        step = _solved(columns, score, curvature)
        if step is not None:
            return step
    # In this basis BᵀCB is the identity. Where the deviance bends downward, taking the
    # size of the curvature still gives a step that descends.
    gradient = columns.basis.dot(score)
    return _along(columns, gradient, gradient)


def _line_search(objective: Objective, point: Point, step: _Step) -> Point | None:
    """Halve a step until it lowers the deviance, allowing for rounding error."""
    rounding = 1e-14 * (abs(point.deviance) + objective.size)
    length = 1.0
    for _ in range(_MOST_HALVINGS):
        params = point.params + length * step.params
        trial = Point.at(objective.likelihood, params, point.eta + length * step.eta)
        if trial.deviance <= point.deviance - 1e-4 * length * step.gain + rounding:
            is_stuck = length < 1e-6 and trial.deviance >= point.deviance
            return None if is_stuck else trial
        length /= 2
    return None


def _last_step(objective: Objective, point: Point, step: _Step) -> Point:
    """Take a step so short that the moments need not be computed again."""
    if objective.has_barrier:
        return _line_search(objective, point, step) or point
    params = point.params + step.params
    eta = point.eta + step.eta
    return Point(params, eta, point.moments, point.deviance - step.gain)


def _at_limit(
    point: Point, is_spent: BoolArray, is_separated: bool, steps: int
) -> Solution:
    if is_separated:
        # A spent row's deviance goes to 0, unless its response lies beyond every mean.
        deviance, score, _ = point.moments
        is_gone = is_spent & (deviance <= 1e3 * np.abs(score * point.eta))
        point = point._replace(deviance=float(deviance[~is_gone].sum()))
    return Solution(point, True, is_separated, steps)
