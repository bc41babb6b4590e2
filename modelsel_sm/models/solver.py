"""Fit one response with any set of columns. Tables, winners and ``glm`` all come here.

``kernels.newton`` only descends. This module finds where to start, keeps the means valid,
alternates with a free shape such as the negative binomial's alpha, and adds Firth's
penalty on request.

Take counts y = (0, 0, 4) at x = (0, 1, 2) under the identity link. The best line would be
negative at x = 0, which no Poisson mean can be. So η = 0 is a *wall*, and the best valid
line touches it. Such a fit is approached from inside, behind a barrier that fades.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modelsel_sm.families import Family, Response
from modelsel_sm.kernels import newton, penalties
from modelsel_sm.kernels.newton import Columns, Moments, Objective, Point, Solution
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_MOST_ALTERNATIONS = 200
_BARRIER_STRENGTHS = 10.0 ** np.arange(-2, -10, -1.5)
"""As shares of the deviance of a typical row."""


class Fit(NamedTuple):
    family: Family
    """With any free shape at its estimate."""
    params: FloatArray
    eta: FloatArray
    moments: Moments
    deviance: float
    misfit: float
    """What a search minimises. See ``Family.misfit``."""
    is_converged: bool
    is_separated: bool
    """Whether the deviance is a limit, which only infinite coefficients reach."""
    steps: int

    def without_rows(self) -> "Fit":
        nothing = self.params[:0]
        return self._replace(eta=nothing, moments=Moments(nothing, nothing, nothing))


class Start(NamedTuple):
    """A linear predictor to start from, such as that of a similar model."""

    family: Family
    eta: FloatArray
    moments: Moments | None = None
    params: FloatArray | None = None
    """Its coefficients on the new columns, if those can make it."""


class Solver:
    """One response under one family. Columns must be orthonormal under its weights."""

    def __init__(self, family: Family, response: Response) -> None:
        self.family = family
        self.response = response
        self._is_shape_fixed = not family.free_shape

    def with_fixed_shape(self) -> "Solver":
        """Return a solver that keeps a free shape at its present value."""
        solver = Solver(self.family, self.response)
        solver._is_shape_fixed = True
        return solver

    def fit(self, columns: Columns, near: Start | None = None) -> Fit:
        """Maximise the likelihood, starting from a similar model if there is one."""
        with np.errstate(all="ignore"):
            if self._is_shape_fixed:
                return self._fit_means(columns, near)
            return self._fit_shape(columns, near)

    def fit_firth(self, columns: Columns, limit: Fit) -> Fit:
        """Return finite coefficients for a fit that is separated, by Firth's penalty."""
        solver = Solver(limit.family, self.response)
        # The penalty is worth half a count, and only true counts have that unit.
        has_unit = self.response.holds_counts and not self.family.has_scale
        dispersion = 1.0 if has_unit else solver.pearson_dispersion(limit)
        with np.errstate(all="ignore"):
            likelihood = penalties.with_jeffreys_prior(
                solver.objective.likelihood,
                solver._jeffreys_weights,
                columns,
                dispersion,
            )
            solution = solver.minimise(likelihood, columns)
            point = solver._point(solution.point.params, solution.point.eta)
            return solver._as_fit(solution._replace(point=point, is_separated=True))

    def minimise(self, likelihood: newton.Likelihood, columns: Columns) -> Solution:
        """Minimise the deviance with a penalty that keeps the coefficients finite."""
        objective = self.objective._replace(
            likelihood=likelihood,
            may_vanish=np.zeros(len(self.response), dtype=bool),
            negligible=0.0,
            tolerance=1e-16,
        )
        start = self._safe_start(columns)
        return self._descend(
            objective, columns, Point.at(likelihood, start.params, start.eta)
        )

    def row_deviances(self, eta: FloatArray) -> FloatArray:
        with np.errstate(all="ignore"):
            return self.family.row_deviances(
                self.response, eta, self.objective.likelihood(eta)
            )

    def deviance_at(self, eta: FloatArray) -> float:
        """Return the deviance, which is infinite unless every mean is valid."""
        deviance = float(self.row_deviances(eta).sum())
        return max(deviance, self.least_deviance) if np.isfinite(deviance) else np.inf

    def touches_wall(self, eta: FloatArray) -> bool:
        """Whether some row's mean is at an end of the valid ones."""
        return self._gap(eta) < 1e-6

    def _gap(self, eta: FloatArray) -> float:
        """Return the least distance to a wall, as a share of the greatest."""
        gaps = (
            np.abs(eta[rows] - wall).min() / np.abs(eta - wall).max()
            for wall, rows in self.walls
        )
        return min(gaps, default=1.0)

    def pearson_dispersion(self, fit: Fit) -> float:
        """Return Pearson's χ² over its degrees of freedom."""
        family, response = fit.family, self.response
        residuals = family.pearson(response, family.link.mean(fit.eta))
        chi2 = max(float(residuals @ residuals), self.least_deviance)
        return chi2 / max(len(response) - len(fit.params), 1)

    @cached_property
    def least_deviance(self) -> float:
        """All exact fits get this, so that they tie and no logarithm is infinite."""
        return 1e-24 * self.objective.size

    @cached_property
    def objective(self) -> Objective:
        family, response = self.family, self.response
        constant = np.array([family.constant_mean(response)])
        # The deviance of a row at weight 1 whose mean is wrong by its own size.
        unit = (
            1.0
            if family.is_binomial
            else float((constant**2 / family.variance(constant))[0])
        )
        may_vanish = self._may_vanish()
        row_weight = float(np.median(response.weights))
        negligible = 1e-12 * row_weight * (unit if family.has_scale else min(unit, 1))
        return Objective(
            family.likelihood(response),
            size=unit * response.weights.sum(),
            may_vanish=may_vanish,
            negligible=negligible * may_vanish.any(),
        )

    def _may_vanish(self) -> BoolArray:
        family, y = self.family, self.response.y
        marked = np.zeros(len(y), dtype=bool)
        for end, is_beyond in zip(
            family.means, (np.less_equal, np.greater_equal), strict=True
        ):
            if np.isfinite(end) and np.isinf(family.link.limit(end)):
                marked |= is_beyond(y, end) & family.reaches(y, end)
        return marked

    @cached_property
    def _ends(self) -> list[float]:
        """The linear predictor at each end of the valid means."""
        low, high = self.family.means
        return (
            [-np.inf, np.inf]
            if low < 0
            else [self.family.link.limit(end) for end in (low, high)]
        )

    @cached_property
    def walls(self) -> list[tuple[float, IntArray]]:
        """Each finite end that some rows' own deviance would let them reach, and those rows."""
        walls: list[tuple[float, IntArray]] = []
        for mean, eta in zip(self.family.means, self._ends, strict=True):
            rows = np.flatnonzero(self.family.reaches(self.response.y, mean))
            if np.isfinite(eta) and len(rows):
                walls.append((eta, rows))
        return walls

    def _fit_shape(self, columns: Columns, near: Start | None) -> Fit:
        """Alternate between the means and the shape. Each hardly moves the other."""
        family = self.family if near is None else near.family
        steps = 0
        for _ in range(_MOST_ALTERNATIONS):
            fit = Solver(family, self.response)._fit_means(columns, near)
            steps += fit.steps
            if not fit.is_converged:
                return fit
            updated = family.with_shape_for(self.response, family.link.mean(fit.eta))
            before, after = (list(one.free_shape.values()) for one in (family, updated))
            if np.allclose(before, after, rtol=1e-8, atol=0):
                return fit._replace(steps=steps)
            family, near = updated, Start(updated, fit.eta, params=fit.params)
        return fit._replace(is_converged=False)

    def _fit_means(self, columns: Columns, near: Start | None) -> Fit:
        solutions = []
        for start in self._starts(columns, near):
            solutions.append(self._descend(self.objective, columns, start))
            if self.family.is_convex and solutions[-1].is_converged:
                return self._as_fit(solutions[-1])
        if self.walls and near is not None and near.params is not None:
            # The barrier may have pushed the fit out of this minimum, into a higher one.
            point = self._point_near(columns, near)
            solutions.append(Solution(point, point.deviance < np.inf))
        # A later start replaces an earlier one only if it ends clearly lower.
        lowest = min(solution.point.deviance for solution in solutions)
        tied = [
            one
            for one in solutions
            if not one.point.deviance > lowest + 1e-9 * abs(lowest)
        ]
        return self._as_fit(max(tied, key=lambda solution: solution.is_converged))

    def _as_fit(self, solution: Solution) -> Fit:
        point, is_converged, is_separated, steps = solution
        deviance = max(point.deviance, self.least_deviance)
        if not self.family.has_exact_curvature:
            deviance = self.deviance_at(point.eta)
        misfit = self.family.misfit(self.response, deviance)
        return Fit(
            self.family, *point[:3], deviance, misfit, is_converged, is_separated, steps
        )

    def _descend(
        self, objective: Objective, columns: Columns, start: Point
    ) -> Solution:
        if not self.walls or start.deviance == np.inf:
            return newton.minimise(objective, columns, start)
        # Behind a barrier of strength s, the deviance is within 2s of its least for each
        # row at a wall.
        point, steps = start, 0
        per_row = (abs(start.deviance) + 1e-6 * objective.size) / len(start.eta)
        for share in _BARRIER_STRENGTHS:
            likelihood = objective.likelihood
            for wall, rows in self.walls:
                likelihood = penalties.with_barrier(
                    likelihood, wall, rows, share * per_row
                )
            barred = objective._replace(likelihood=likelihood, has_barrier=True)
            solution = newton.minimise(
                barred, columns, Point.at(likelihood, *point[:2])
            )
            if steps and self._gap(solution.point.eta) < 1e-13:
                break  # any closer, and rounding could put a prediction over the wall
            point = Point.at(objective.likelihood, *solution.point[:2])
            steps += solution.steps
        return solution._replace(point=point, steps=steps)

    # Where to start.

    def _point(self, params: FloatArray, eta: FloatArray) -> Point:
        return Point.at(self.objective.likelihood, params, eta)

    def _point_in_basis(self, columns: Columns, coordinates: FloatArray) -> Point:
        eta = coordinates.dot(columns.basis) + self.response.offset
        return self._point(columns.whitener.dot(coordinates), eta)

    def _point_near(self, columns: Columns, near: Start) -> Point:
        if near.params is None:
            return self._towards(columns, near.eta, near.moments)
        return self._point(
            near.params, near.params @ columns.matrix + self.response.offset
        )

    def _starts(self, columns: Columns, near: Start | None) -> Iterator[Point]:
        """Yield valid starts, the likeliest to be close first."""
        if near is not None:
            point = self._point_near(columns, near)
            if point.deviance <= self._constant_deviance and not self.walls:
                yield point
            elif not self.family.is_convex:
                yield self._blended(point, self._safe_start(columns))
        safe = self._safe_start(columns)
        close = self._towards(columns, *self._close_to_response)
        if not self.family.is_convex:
            yield self._blended(close, safe)
            yield self._blended(self._towards(columns, *self._at_response), safe)
        elif close.deviance < safe.deviance:
            yield close
        yield safe

    @cached_property
    def _constant_eta(self) -> FloatArray:
        """A constant with the offset, at about the mean of the response."""
        family, response = self.family, self.response
        constant = family.link.eta(np.array([family.constant_mean(response)]))
        return (
            constant
            + response.offset
            - np.average(response.offset, weights=response.weights)
        )

    @cached_property
    def _constant_deviance(self) -> float:
        deviance = self._point(np.empty(0), self._constant_eta).deviance
        return min(deviance + 1e-6 * abs(deviance), 1e300)

    @cached_property
    def _close_to_response(self) -> tuple[FloatArray, Moments]:
        return self._scoring_start(self.family.starting_mean(self.response))

    @cached_property
    def _at_response(self) -> tuple[FloatArray, Moments]:
        """The responses themselves, where they are valid means. Tiny ones then count in full."""
        y, (low, high) = self.response.y, self.family.means
        is_valid = (max(low, 0) < y) & (y < high)
        return self._scoring_start(
            np.where(is_valid, y, self.family.starting_mean(self.response))
        )

    def _scoring_start(self, mean: FloatArray) -> tuple[FloatArray, Moments]:
        """Return what Fisher's scoring needs for a first step from some means."""
        eta = self.family.link.eta(mean)
        moments = self.objective.likelihood(eta)
        information = self.response.weights * self.family.information(eta)
        return eta, moments._replace(curvature=information)

    def _towards(
        self, columns: Columns, eta: FloatArray, moments: Moments | None
    ) -> Point:
        """Take one Newton step into the columns' span, from a predictor outside it."""
        _, score, curvature = moments or self.objective.likelihood(eta)
        if not np.isfinite(curvature.sum()):
            return Point(
                np.zeros(len(columns.matrix)),
                eta,
                Moments(eta, score, curvature),
                np.inf,
            )
        weights = np.abs(curvature)
        target = weights * (eta - self.response.offset) + score
        params, shift = newton.weighted_solution(columns, target, weights)
        return self._point(params, shift + self.response.offset)

    def _blended(self, point: Point, safe: Point) -> Point:
        """Move a start towards the safe one until it is valid."""
        for kept in (1 - 1e-6, 0.999, 0.99, 0.9, 0.7, 0.5, 0.25, 0.1):
            params = kept * point.params + (1 - kept) * safe.params
            blend = self._point(params, kept * point.eta + (1 - kept) * safe.eta)
            if blend.deviance < np.inf:
                return blend
        return safe

    def _safe_start(self, columns: Columns) -> Point:
        """Return the nearest fit to a constant, or if that is not valid any that is."""
        response = self.response
        coordinates = columns.basis.dot(
            response.weights * (self._constant_eta - response.offset)
        )
        point = self._point_in_basis(columns, coordinates)
        if point.deviance < np.inf or not len(coordinates):
            return point
        if np.isinf(self._ends).all():
            return self._point_in_basis(columns, 0 * coordinates)
        return self._point_in_basis(columns, self._furthest_from_walls(columns))

    def _furthest_from_walls(self, columns: Columns) -> FloatArray:
        """Maximise the least distance of any row from a wall, by linear programming."""
        from scipy.optimize import linprog

        family, response = self.family, self.response
        inside = float(family.link.eta(np.array([family.constant_mean(response)]))[0])
        unit = min(abs(inside - wall) for wall in self._ends)
        spread = np.abs(columns.basis).max()
        rows, bounds = [], []
        for wall in filter(np.isfinite, self._ends):
            # side·(η − wall)/unit ≥ margin
            side = np.sign(inside - wall)
            rows.append(-side * columns.basis.T / spread)
            bounds.append(side * (response.offset - wall) / unit)
        matrix = np.vstack(rows)
        count = len(columns.basis)
        result = linprog(
            -np.eye(count + 1)[-1],
            np.column_stack([matrix, np.ones(len(matrix))]),
            np.concatenate(bounds),
            bounds=[(None, None)] * count + [(None, 0.5)],
        )
        return result.x[:-1] * unit / spread

    def _jeffreys_weights(self, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each row's information, and the slope of its logarithm."""
        family = self.family

        def information(eta: FloatArray) -> FloatArray:
            # Near a wall the information is infinite, and would draw the fit to it.
            return (
                family.variance(family.link.mean(eta))
                if self.walls
                else family.information(eta)
            )

        step = 1e-5 * np.minimum(1, np.abs(eta[:, None] - self._ends).min(axis=1))
        slope = np.log(information(eta + step) / information(eta - step)) / (2 * step)
        return self.response.weights * information(eta), np.nan_to_num(
            slope, posinf=0, neginf=0
        )
