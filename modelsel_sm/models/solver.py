"""Fit one response with any set of columns. Tables, winners and ``glm`` all come here.

``kernels.newton`` only descends. ``starts`` says where from, and ``walls`` keeps the
means valid. This module joins them, alternates with a free shape such as the negative
binomial's alpha, and adds Firth's penalty on request.

>>> from modelsel_sm.families import resolve_family
>>> counts = Response.of(np.array([1.0, 2.0, 6.0]))
>>> constant = Columns.spanning(np.ones((3, 1)), counts.weights)
>>> fit = Solver(resolve_family("poisson"), counts).fit(constant)
>>> np.exp(fit.eta).round(6).tolist()
[3.0, 3.0, 3.0]
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from modelsel_sm.families import Family, Response
from modelsel_sm.kernels import newton, penalties
from modelsel_sm.kernels.columns import Columns
from modelsel_sm.kernels.newton import Moments, Objective, Point, Solution
from modelsel_sm.kernels.tall import parts_of
from modelsel_sm.models.starts import Start, Starts
from modelsel_sm.models.tall import TallDeviance, estimate_products
from modelsel_sm.models.walls import Wall, descend, ends_of, find_walls, least_gap
from modelsel_sm.support.arrays import BoolArray, FloatArray

_MOST_ALTERNATIONS = 200
_STRIDE = 17
"""A prime, so that rows in a regular pattern are seldom all taken alike."""
_LEAST_TALL = 2**20
"""With fewer numbers in the design, it stays in the cache from pass to pass."""
_TALL_TOLERANCE = 1e-19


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
        moments = Moments(self.deviance, nothing, nothing)
        return self._replace(eta=nothing, moments=moments)


class Solver:
    """One response under one family. Columns must be orthonormal under its weights."""

    def __init__(self, family: Family, response: Response, threads: int = 1) -> None:
        self.threads = threads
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
            if near is None and (rough := self._fit_some_rows(columns)):
                if quick := self._fit_tall(columns, rough):
                    return quick
                eta = rough.params.dot(columns.matrix) + self.response.offset
                near = Start(rough.family, eta, params=rough.params, is_exact=True)
            if self._is_shape_fixed:
                return self._fit_means(columns, near)
            return self._fit_shape(columns, near)

    def fit_firth(self, columns: Columns, limit: Fit) -> Fit:
        """Return finite coefficients for a separated fit, by Firth's penalty."""
        solver = Solver(limit.family, self.response)
        dispersion = solver.firth_dispersion(limit)
        with np.errstate(all="ignore"):
            likelihood = penalties.with_jeffreys_prior(
                solver.objective.likelihood,
                solver.jeffreys_weights,
                columns,
                dispersion,
            )
            solution = solver.minimise(likelihood, columns)
            # The deviance to report is the one without the penalty.
            params, eta, *_ = solution.point
            point = Point.at(solver.objective.likelihood, params, eta)
            return solver.as_fit(solution._replace(point=point, is_separated=True))

    def firth_dispersion(self, limit: Fit) -> float:
        # The penalty is worth half a count, and only true counts have that unit.
        has_unit = self.response.holds_counts and not self.family.has_scale
        return 1.0 if has_unit else self.pearson_dispersion(limit)

    def safe_start(self, columns: Columns) -> Point:
        with np.errstate(all="ignore"):
            return self._starts.safe(columns)

    def minimise(self, likelihood: newton.Likelihood, columns: Columns) -> Solution:
        """Minimise the deviance with a penalty that keeps the coefficients finite."""
        objective = self.objective.penalised(likelihood)
        safe = self.safe_start(columns)
        start = Point.at(likelihood, safe.params, safe.eta)
        return descend(objective, columns, start, self.walls)

    def row_deviances(self, eta: FloatArray) -> FloatArray:
        with np.errstate(all="ignore"):
            return self.family.row_deviances(self.response, eta)

    def deviance_at(self, eta: FloatArray) -> float:
        """Return the deviance, which is infinite unless every mean is valid."""
        deviance = float(self.row_deviances(eta).sum())
        return max(deviance, self.least_deviance) if np.isfinite(deviance) else np.inf

    def touches_wall(self, eta: FloatArray) -> bool:
        """Whether some row's mean is at an end of the valid ones."""
        return least_gap(self.walls, eta) < 1e-6

    def pearson_dispersion(self, fit: Fit) -> float:
        """Return Pearson's χ² over its degrees of freedom."""
        response = self.response
        residuals = fit.family.pearson(response, fit.family.link.mean(fit.eta))
        chi2 = max(float(residuals @ residuals), self.least_deviance)
        return chi2 / max(len(response) - len(fit.params), 1)

    @cached_property
    def least_deviance(self) -> float:
        """All exact fits get this, so that they tie and no logarithm is infinite."""
        return 1e-24 * self.objective.size

    @cached_property
    def objective(self) -> Objective:
        family = self.family
        response = self.response
        constant = np.array([family.constant_mean(response)])
        # μ²/V(μ) is about the deviance of a row whose mean is wrong by its own size.
        unit = 1.0
        if not family.is_binomial:
            unit = float((constant**2 / family.variance(constant))[0])
        may_vanish = self._may_vanish()
        row_weight = float(np.median(response.weights)) if response.is_weighted else 1.0
        negligible = 1e-12 * row_weight * (unit if family.has_scale else min(unit, 1))
        return Objective(
            family.likelihood(response),
            lambda eta: family.row_likelihood(response)(eta).deviance,
            size=unit * float(response.weights.sum()),
            may_vanish=may_vanish,
            negligible=negligible if may_vanish.any() else 0.0,
        )

    def _may_vanish(self) -> BoolArray:
        """Mark the rows whose deviance falls to 0 as their η runs off to infinity."""
        family = self.family
        y = self.response.y
        low, high = family.means
        marked = np.zeros(len(y), dtype=bool)
        for end, is_beyond in ((low, np.less_equal), (high, np.greater_equal)):
            if np.isfinite(end) and np.isinf(family.link.limit(end)):
                marked |= is_beyond(y, end) & family.reaches(y, end)
        return marked

    @cached_property
    def _ends(self) -> list[float]:
        return ends_of(self.family)

    @cached_property
    def walls(self) -> list[Wall]:
        return find_walls(self.family, self.response, self._ends)

    @cached_property
    def _starts(self) -> Starts:
        likelihood = self.objective.likelihood
        has_walls = bool(self.walls)
        return Starts(self.family, self.response, likelihood, self._ends, has_walls)

    def _fit_some_rows(self, columns: Columns) -> Fit | None:
        """With very many rows, take the first steps on a few of them."""
        nrows = len(self.response) // _STRIDE
        is_tall = nrows > max(2000, 100 * columns.rank) and columns.rank > 1
        if not (is_tall and self.family.is_convex) or self.walls:
            return None
        some = self.response.take(np.arange(0, len(self.response), _STRIDE))
        matrix = np.ascontiguousarray(columns.matrix[:, ::_STRIDE])
        span = Columns.spanning(matrix.T, some.weights)
        if span.rank < len(columns.matrix):
            return None
        solver = Solver(self.family, some)
        solver._is_shape_fixed = self._is_shape_fixed
        fit = solver.fit(span)
        return fit if fit.is_converged and not fit.is_separated else None

    def _fit_tall(self, columns: Columns, rough: Fit) -> Fit | None:
        """Finish with the curvature of those few rows. They rule out separation."""
        response = self.response
        is_large = columns.matrix.size > _LEAST_TALL
        if not (is_large and columns.is_plain and self._is_shape_fixed):
            return None
        products = estimate_products(columns, response.weights, rough.moments, _STRIDE)
        likelihoods = [
            self.family.likelihood(response.take(rows))
            for rows in parts_of(columns.matrix)
        ]
        deviance = TallDeviance(
            columns.matrix, response.offset, likelihoods, self.threads
        )
        enough = _TALL_TOLERANCE * _STRIDE * rough.deviance
        found = deviance.minimise(rough.params, products, enough)
        if found is None:
            return None
        point, steps = found
        return self.as_fit(Solution(point, True, False, steps))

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
            before = list(family.free_shape.values())
            after = list(updated.free_shape.values())
            if np.allclose(before, after, rtol=1e-8, atol=0):
                return fit._replace(steps=steps)
            family = updated
            near = Start(updated, fit.eta, params=fit.params)
        return fit._replace(is_converged=False)

    def _fit_means(self, columns: Columns, near: Start | None) -> Fit:
        solutions = []
        for start in self._starts.in_order(columns, near):
            solutions.append(descend(self.objective, columns, start, self.walls))
            if self.family.is_convex and solutions[-1].is_converged:
                return self.as_fit(solutions[-1])
        if self.walls and near is not None and near.params is not None:
            # The barrier may have pushed the fit out of this minimum, to a higher one.
            point = self._starts.near(columns, near)
            solutions.append(Solution(point, point.deviance < np.inf))
        # A later start replaces an earlier one only if it ends clearly lower.
        lowest = min(solution.point.deviance for solution in solutions)
        limit = lowest + 1e-9 * abs(lowest)
        tied = [one for one in solutions if not one.point.deviance > limit]
        return self.as_fit(max(tied, key=lambda solution: solution.is_converged))

    def as_fit(self, solution: Solution) -> Fit:
        point, is_converged, is_separated, steps = solution
        deviance = max(point.deviance, self.least_deviance)
        if not self.family.has_exact_curvature:
            deviance = self.deviance_at(point.eta)
        return Fit(
            family=self.family,
            params=point.params,
            eta=point.eta,
            moments=point.moments,
            deviance=deviance,
            misfit=self.family.misfit(self.response, deviance),
            is_converged=is_converged,
            is_separated=is_separated,
            steps=steps,
        )

    def jeffreys_weights(self, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each row's information, and the slope of its logarithm."""
        family = self.family

        def information(eta: FloatArray) -> FloatArray:
            if self.walls:
                # The information is infinite at a wall, and would draw the fit to it.
                return family.variance(family.link.mean(eta))
            return family.information(eta)

        # A central difference, whose step is too short to cross an end.
        step = 1e-5 * np.minimum(1, np.abs(eta[:, None] - self._ends).min(axis=1))
        slope = np.log(information(eta + step) / information(eta - step)) / (2 * step)
        slope = np.nan_to_num(slope, posinf=0, neginf=0)
        return self.response.weights * information(eta), slope
