"""Fit one response under a penalty, for every family.

``kernels.penalised`` only descends. This module gives it a start, curvatures that are
never negative, a barrier where the link has walls, and any free shape in turn.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modelsel_sm.families import Family, Response
from modelsel_sm.kernels import penalised
from modelsel_sm.kernels.columns import Columns
from modelsel_sm.kernels.newton import Likelihood, Moments, Point, Solution
from modelsel_sm.kernels.penalised import Penalised
from modelsel_sm.kernels.penalties import with_barrier
from modelsel_sm.models.solver import Fit, Solver
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import warn

_MOST_ALTERNATIONS = 100
_BARRIER_SHARES = (1e-2, 1e-4, 1e-6, 1e-8)
"""Of the deviance of a typical row."""


class Outcome(NamedTuple):
    """How one candidate fitted."""

    family: Family
    """With any free shape at its estimate."""
    deviance: float
    """Without the penalty. For least squares, the RSS."""
    is_converged: bool = True

    @classmethod
    def of(cls, fit: Fit) -> "Outcome":
        return cls(fit.family, fit.deviance, fit.is_converged)


class PenalisedSolver:
    """It stops when a step gains less than ``tolerance`` times the deviance."""

    def __init__(
        self, family: Family, response: Response, tolerance: float = 1e-11
    ) -> None:
        self.family = family
        self.response = response
        self._tolerance = tolerance
        self._plain = Solver(family, response)

    @cached_property
    def has_no_events(self) -> bool:
        """Whether every response is 0, or every one 1, as in a fold of rare events."""
        y = self.response.y
        return bool(y.min() == y.max() and self._plain.objective.may_vanish.all())

    def unpenalised(self, matrix: FloatArray, is_fold: bool = False) -> Fit:
        """Fit the independent columns that have no penalty, to start a path from."""
        columns = Columns.spanning(matrix, self.response.weights)
        fit = self._plain.fit(columns)
        if fit.is_separated and self.has_no_events:
            return self._plain.fit_firth(columns, fit)
        if fit.is_separated and not is_fold:
            warn(
                "The terms in include separate the data, so their coefficients and "
                "standard errors are as good as infinite. Leave them out of include, "
                "and the penalty will keep them finite."
            )
        if not np.isfinite(fit.deviance):
            raise ValueError(
                f"With every penalised coefficient at 0, the {self.family.describe()} "
                "has no valid means. Keep the intercept, or use the log link."
            )
        return fit

    def fit(
        self,
        problem: Penalised,
        params: FloatArray,
        eta: FloatArray,
        family: Family | None = None,
    ) -> Fit:
        """Descend from valid coefficients, whose ``eta`` includes the offset.

        ``family`` has a first guess at any free shape.
        """
        family = family or self.family
        with np.errstate(all="ignore"):
            for _ in range(_MOST_ALTERNATIONS):
                fit = self._with(family)._fit_means(problem, params, eta)
                if not (family.free_shape and fit.is_converged):
                    return fit
                mean = family.link.mean(fit.eta)
                family = family.with_shape_for(self.response, mean)
                before = list(fit.family.free_shape.values())
                after = list(family.free_shape.values())
                if np.allclose(before, after, rtol=self._tolerance**0.6, atol=0):
                    return fit
                params = fit.params
                eta = fit.eta
        return fit._replace(is_converged=False)

    def fit_next(self, problem: Penalised, earlier: Sequence[Fit]) -> Fit:
        """Go on along a path, in a line through its last two fits if that is better."""
        last = earlier[-1]
        params = last.params
        eta = last.eta
        if len(earlier) > 1 and self.family.is_convex and not self.family.free_shape:
            further = 2 * params - earlier[-2].params
            with np.errstate(all="ignore"):
                ahead = Point.at(self.likelihood, further, 2 * eta - earlier[-2].eta)
            gain = last.deviance - ahead.deviance
            if gain > problem.penalty(further) - problem.penalty(params):
                params = further
                eta = ahead.eta
        return self.fit(problem, params, eta, last.family)

    def _with(self, family: Family) -> "PenalisedSolver":
        if family == self.family:
            return self
        return PenalisedSolver(family, self.response, self._tolerance)

    @cached_property
    def likelihood(self) -> Likelihood:
        """The deviance. Where it may bend down, it takes Fisher's curvature."""
        exact = self._plain.objective.likelihood
        if self.family.is_convex:
            return exact

        def moments(eta: FloatArray) -> Moments:
            deviance, score, curvature = exact(eta)
            expected = information(self.family, self.response, eta)
            # The larger of the two never overshoots where the deviance is steep.
            return Moments.checked(deviance, score, np.maximum(curvature, expected))

        return moments

    def _fit_means(
        self, problem: Penalised, params: FloatArray, eta: FloatArray
    ) -> Fit:
        start = Point.at(self.likelihood, params, eta)
        size = abs(start.deviance) + 1e-6 * self._plain.objective.size
        # With Fisher's curvature, the last step does not square the error.
        enough = size * self._tolerance / (1 if self.family.is_convex else 100)
        if start.deviance == np.inf:
            solution = Solution(start, False)
        elif self.has_no_events and params.any() and not problem.penalty(params):
            # Only the free columns could gain, by leaving Firth's fit for infinity.
            solution = Solution(start, True)
        elif self._plain.walls:
            solution = self._behind_barriers(problem, start, size / len(eta), enough)
        else:
            solution = penalised.minimise(self.likelihood, problem, start, enough)
        return self._plain.as_fit(solution)

    def _behind_barriers(
        self, problem: Penalised, point: Point, per_row: float, enough: float
    ) -> Solution:
        """Approach the walls from inside, as ``walls.descend`` does."""
        for share in _BARRIER_SHARES:
            barred = self.likelihood
            for wall in self._plain.walls:
                barred = with_barrier(barred, wall.eta, wall.rows, share * per_row)
            point = Point.at(barred, point.params, point.eta)
            solution = penalised.minimise(barred, problem, point, enough)
            point = solution.point
        return solution._replace(point=Point.at(self.likelihood, *point[:2]))


def information(family: Family, response: Response, eta: FloatArray) -> FloatArray:
    """Return each row's working weight, which degrees of freedom and errors use."""
    with np.errstate(all="ignore"):
        weights = response.weights * family.information(eta)
    # A row at a wall has infinite information.
    return np.nan_to_num(weights, posinf=1e100)
