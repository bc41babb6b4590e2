"""The lasso for a GLM, by way of a quadratic that stands in for the deviance.

Reading the rows is dear, and solving the quadratic is cheap. So ``Tracker`` solves it
at each new penalty from the *anchor*, the last point at which it read the rows. If that
step is tiny, the quadratic is as good as the deviance, and the rows are not read.
Otherwise the step's end becomes the anchor, and it solves again. Along a path the steps
might have these lengths, against a tolerance of 0.001:

    alpha    steps               readings
    0.1      0.03, 0.002, 0.0001        2
    0.01     0.003, 0.0001              1
    0.001    0.0003                     0

The quadratic's curvature XᵀWX costs as much as several readings, so it is kept longer.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from modelsel_sm.kernels.gram import Root, weighted_products
from modelsel_sm.kernels.lasso.groups import Groups
from modelsel_sm.kernels.lasso.quadratic import Quadratic
from modelsel_sm.kernels.newton import Likelihood, Point
from modelsel_sm.kernels.penalised import Move
from modelsel_sm.support.arrays import FloatArray

_MOST_DRIFT = 2.0
"""By what factor a row's working weight may differ from the one that is held."""
_SLIGHT = 1e-4
"""A row with this share of the mean weight may drift as it likes."""
_LEAST_IN_SINGLE = 2**18
"""Fewer numbers stay in the cache, and gain little from single precision."""
_MOST_READINGS = 30
_LONGEST_UNREAD = 0.2
"""How far a step that is not checked may move any row's linear predictor."""


class LassoProblem:
    """A GLM with the penalty ``alpha``, which a path may change.

    Each group is orthonormal under ``weights`` over their total. ``tolerance`` is for
    the gradients of each quadratic.
    """

    quadratic: Quadratic
    residual: Callable[[], FloatArray]
    """Returns the rows' scores over ``total``, at the end of the last ``move``."""

    def __init__(
        self, columns: FloatArray, groups: Groups, weights: FloatArray, tolerance: float
    ) -> None:
        self.alpha = 0.0
        self.is_converged = True
        self.columns = columns
        self.total = float(weights.sum())
        self.held = weights[:0]
        """The working weights that the quadratic has."""
        self.steps_left = 0
        """How many more it takes to make new weights worth their cost."""
        self._groups = groups
        self._weights = weights
        self._tolerance = tolerance
        width, nrows = columns.shape
        self._is_tall = nrows > 2 * width
        self._lifetime = max(width // 8, 2) if self._is_tall else 6
        self.rough = columns
        """The same in single precision, if they are many and hardly cancel."""
        if self._is_tall and columns.size >= _LEAST_IN_SINGLE:
            self.rough = columns.astype(np.float32)

    def penalty(self, params: FloatArray) -> float:
        return 2 * self.total * self.alpha * self._groups.penalty(params)

    def move(self, point: Point) -> Move:
        self.start_at(point, self.columns.dot(point.moments.score) / self.total)
        self.steps_left -= 1
        change = self.solve() - point.params
        self.residual = self.residual_after(point, change)
        return Move(change, change.dot(self.columns))

    def start_at(self, point: Point, linear: FloatArray) -> None:
        """Make the quadratic touch the deviance at a point, given Xᵀ·score/total."""
        curvature = point.moments.curvature
        if self.steps_left <= 0 or self._has_drifted(curvature):
            self._hold(curvature)
        self.quadratic.params[:] = point.params
        self.quadratic.linear[:] = linear
        self.quadratic.residual[:] = 0

    def solve(self) -> FloatArray:
        self.is_converged = self.quadratic.solve(self.alpha, self._tolerance)
        return self.quadratic.params.copy()

    def residual_after(
        self, point: Point, change: FloatArray
    ) -> Callable[[], FloatArray]:
        """Return how to get the rows' scores at a step's end, by the quadratic."""
        held = self.held
        score = point.moments.score
        return lambda: (score - held * change.dot(self.columns)) / self.total

    def _has_drifted(self, curvature: FloatArray) -> bool:
        ratios = (curvature + self._slight) / self._padded
        return bool(ratios.max() > _MOST_DRIFT or ratios.min() < 1 / _MOST_DRIFT)

    def _hold(self, curvature: FloatArray) -> None:
        shares = curvature / self.total
        if self._is_tall:
            columns = self._triangle(shares).T
        else:
            columns = self.columns * np.sqrt(shares)
        steepness = self._groups.sums(np.einsum("ij,ij->i", columns, columns))
        if not self._groups.is_one_each:
            steepness = np.minimum(steepness, (curvature / self._weights).max())
        self.quadratic = Quadratic(columns, self._groups, steepness + 1e-100)
        self.held = curvature
        self._slight = _SLIGHT * curvature.sum() / len(curvature) + 1e-300
        self._padded = curvature + self._slight
        self.steps_left = self._lifetime

    def _triangle(self, shares: FloatArray) -> FloatArray:
        """Return a few rows with the same weighted products as all of them."""
        if self.rough is not self.columns:
            largest = shares.max() + 1e-300
            scaled = (shares / largest).astype(np.float32)
            products = largest * weighted_products(self.rough, scaled)
            root = Root.of(products)
            if root and root.is_plain(np.sqrt(products.diagonal())):
                return root.triangle
            self.rough = self.columns
        return Root.firm(weighted_products(self.columns, shares)).triangle


class Estimate(NamedTuple):
    params: FloatArray
    deviance: float
    residual: Callable[[], FloatArray]


class Tracker:
    """Follows a convex deviance that has no walls, and gives up where that is hard.

    A step's *size* is Σ weight·Δη². One below ``tolerance`` times the deviance is taken
    on trust, and one below ``single`` times it is read in single precision.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        problem: LassoProblem,
        tolerance: float,
        single: float,
    ) -> None:
        self._likelihood = likelihood
        self._problem = problem
        self._tolerance = tolerance
        self._single = single
        self._peaks = np.maximum(problem.rough.max(axis=1), -problem.rough.min(axis=1))

    def start_at(self, params: FloatArray, eta: FloatArray) -> None:
        problem = self._problem
        self.anchor = Point.at(self._likelihood, params, eta)
        self._linear = problem.columns.dot(self.anchor.moments.score) / problem.total
        problem.start_at(self.anchor, self._linear)

    def settle(self) -> Estimate | None:
        """Fit at the problem's penalty, or return None for a line search to do it."""
        problem = self._problem
        for readings in range(_MOST_READINGS):
            anchor = self.anchor
            params = problem.solve()
            change = params - anchor.params
            shift = problem.quadratic.residual
            size = problem.total * shift.dot(shift)
            fall = 2 * problem.total * self._linear.dot(change) - size
            deviance = float(anchor.deviance - fall)
            is_small = size <= self._tolerance * anchor.deviance
            if is_small and self._peaks.dot(np.abs(change)) < _LONGEST_UNREAD:
                return Estimate(
                    params, deviance, problem.residual_after(anchor, change)
                )

            # A long step needs one reading. Old weights are to blame for any more.
            problem.steps_left -= readings > 0
            is_single = size < self._single * anchor.deviance
            columns = problem.rough if is_single else problem.columns
            eta = anchor.eta + _times(columns.T, change)
            trial = Point.at(self._likelihood, params, eta)
            # The quadratic promised to gain at least the size, with the penalty.
            if not trial.deviance < deviance + 0.9 * size + 1e-13 * anchor.deviance:
                break
            news = trial.moments.score - anchor.moments.score
            self._linear = self._linear + _times(columns, news) / problem.total
            self.anchor = trial
            problem.start_at(trial, self._linear)
        problem.steps_left = 0
        return None


def _times(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    """Multiply in the matrix's precision, whatever the vector's units."""
    if matrix.dtype == np.float64:
        return matrix.dot(vector)
    length = np.sqrt(vector.dot(vector)) + 1e-300
    product = matrix.dot((vector / length).astype(np.float32))
    return np.multiply(product, length, dtype=float)
