"""From one penalty to the next: for least squares, and for every other family."""

from collections.abc import Iterator

import numpy as np

from modelsel_sm.core.sample import Sample
from modelsel_sm.kernels.lasso.generalized import LassoProblem, Tracker
from modelsel_sm.kernels.lasso.groups import Groups
from modelsel_sm.kernels.lasso.quadratic import Quadratic
from modelsel_sm.kernels.lasso.screening import Step
from modelsel_sm.models.penalised_solver import Outcome, PenalisedSolver
from modelsel_sm.models.solver import Fit, Solver
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_GRADIENT_TOLERANCE = 1e-12
_FOLD_GRADIENT_TOLERANCE = 1e-9
"""Of a gradient, over the size of the first residuals."""
_TOLERANCE = 1e-13
_FOLD_TOLERANCE = 1e-9
_LARGE_FOLD_TOLERANCE = 1e-6
"""Of the gain of a GLM's last step, over the deviance. Far less is then left."""
_LEAST_LARGE = 2**18
_LONGEST_IN_SINGLE = 1e-4
"""Single precision loses of a step that gains this share less than the tolerance."""


def _rows_of(matrix: FloatArray, places: IntArray) -> FloatArray:
    return matrix if len(places) == len(matrix) else matrix[places]


def _among(values: FloatArray, places: IntArray, width: int) -> FloatArray:
    padded = np.zeros(width)
    padded[places] = values
    return padded


class LeastSquaresDescent:
    """On unit columns, of which those that have no penalty are orthonormal."""

    def __init__(
        self, sample: Sample, columns: FloatArray, y: FloatArray, groups: Groups
    ) -> None:
        self.columns = columns
        self.groups = groups
        self._family = sample.fitted_family
        self._total = sample.nobs if sample.weights is None else sample.weights.sum()
        (free,) = (groups.l1 == 0).nonzero()
        params = columns[free] @ y
        residual = y - params @ columns[free]
        self.start = self._step(params, free, residual, True)
        self.rounding = sample.rounding / self._total**0.5
        """A gradient below this is no reason to enter."""
        share = _FOLD_GRADIENT_TOLERANCE if sample.is_fold else _GRADIENT_TOLERANCE
        self._tolerance = share * float(np.linalg.norm(residual))

    def _step(
        self, params: FloatArray, places: IntArray, residual: FloatArray, is_done: bool
    ) -> Step:
        rss = float(self._total * residual.dot(residual))
        params = _among(params, places, len(self.columns))
        return Step(params, lambda: residual, Outcome(self._family, rss, is_done))

    def steps(
        self, is_chosen: BoolArray, start: Step, alphas: FloatArray
    ) -> Iterator[Step]:
        groups, places = self.groups.take(is_chosen)
        quadratic = Quadratic(_rows_of(self.columns, places), groups)
        quadratic.params[:] = start.params[places]
        quadratic.residual[:] = start.residual()
        for alpha in alphas.tolist():
            is_done = quadratic.solve(alpha, self._tolerance)
            yield self._step(
                quadratic.params, places, quadratic.residual.copy(), is_done
            )


class GeneralizedDescent:
    """On the standardised rows."""

    def __init__(self, sample: Sample, columns: FloatArray, groups: Groups) -> None:
        self.columns = columns
        self.groups = groups
        self._sample = sample
        family = sample.fitted_family
        response = sample.response
        self._tolerance = _TOLERANCE
        if sample.is_fold:
            is_large = columns.size >= _LEAST_LARGE
            self._tolerance = _LARGE_FOLD_TOLERANCE if is_large else _FOLD_TOLERANCE
        self._solver = PenalisedSolver(family, response, max(self._tolerance, 1e-12))
        is_smooth = family.is_convex and family.has_exact_curvature
        self._is_trackable = (
            is_smooth and not family.free_shape and not Solver(family, response).walls
        )

        (free,) = (groups.l1 == 0).nonzero()
        fit = self._solver.unpenalised(columns[free].T, sample.is_fold)
        _, score, curvature = fit.moments
        total = response.weights.sum()
        params = _among(fit.params, free, len(columns))
        self.start = Step(params, lambda: score / total, Outcome.of(fit))
        size = float(np.sqrt(score.dot(score / response.weights) / total))
        self._gradient_tolerance = 1e-4 * self._tolerance**0.5 * size
        self.rounding = 1e-10 * (size + np.abs(curvature * fit.eta).sum() / total)
        """A gradient below this is no reason to enter."""
        is_spent = self._solver.has_no_events or fit.deviance < 1e-9 * total
        if fit.is_separated and is_spent:
            self.rounding = np.inf

    def steps(
        self, is_chosen: BoolArray, start: Step, alphas: FloatArray
    ) -> Iterator[Step]:
        groups, places = self.groups.take(is_chosen)
        columns = _rows_of(self.columns, places)
        response = self._sample.response
        tolerance = self._gradient_tolerance
        problem = LassoProblem(columns, groups, response.weights, tolerance)
        params = start.params[places]
        eta = params @ columns + response.offset
        descend = self._tracked if self._is_trackable else self._searched
        for step in descend(problem, start._replace(params=params), eta, alphas):
            outcome = step.outcome
            if not problem.is_converged:
                outcome = outcome._replace(is_converged=False)
            params = _among(step.params, places, len(self.columns))
            yield Step(params, step.residual, outcome)

    def _tracked(
        self, problem: LassoProblem, start: Step, eta: FloatArray, alphas: FloatArray
    ) -> Iterator[Step]:
        solver = self._solver
        single = np.inf if self._sample.is_fold else _LONGEST_IN_SINGLE
        tracker = Tracker(solver.likelihood, problem, self._tolerance, single)
        with np.errstate(all="ignore"):
            tracker.start_at(start.params, eta)
        for problem.alpha in alphas.tolist():
            with np.errstate(all="ignore"):
                if estimate := tracker.settle():
                    outcome = Outcome(solver.family, estimate.deviance)
                    step = Step(estimate.params, estimate.residual, outcome)
                else:
                    fit = solver.fit(problem, tracker.anchor.params, tracker.anchor.eta)
                    step = Step(fit.params, problem.residual, Outcome.of(fit))
                    tracker.start_at(fit.params, fit.eta)
            yield step

    def _searched(
        self, problem: LassoProblem, start: Step, eta: FloatArray, alphas: FloatArray
    ) -> Iterator[Step]:
        """Take Newton steps with a line search, which suit any family and link."""
        problem.residual = start.residual
        fits: list[Fit] = []
        for problem.alpha in alphas.tolist():
            if fits:
                fit = self._solver.fit_next(problem, fits)
            else:
                fit = self._solver.fit(problem, start.params, eta, start.outcome.family)
            fits = [*fits[-1:], fit]
            yield Step(fit.params, problem.residual, Outcome.of(fit))
