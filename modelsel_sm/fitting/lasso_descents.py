"""From one penalty to the next: for least squares, and for every other family."""

from collections.abc import Iterator

import numpy as np

from modelsel_sm.core.sample import Sample
from modelsel_sm.kernels.lasso.groups import Groups
from modelsel_sm.kernels.lasso.problems import LassoProblem, Quadratic
from modelsel_sm.kernels.lasso.screening import Step
from modelsel_sm.models.penalised_solver import Outcome, PenalisedSolver
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_GRADIENT_TOLERANCE = 1e-12
_FOLD_GRADIENT_TOLERANCE = 1e-9
"""Of a gradient, over the size of the first residuals."""
_TOLERANCE = 1e-12
_FOLD_TOLERANCE = 1e-7
"""Of the gain of a GLM's last step, over the deviance. Far less is then left."""


def _rows_of(matrix: FloatArray, places: IntArray) -> FloatArray:
    return matrix if len(places) == len(matrix) else matrix[places]


def _among(values: FloatArray, places: IntArray, width: int) -> FloatArray:
    padded = np.zeros(width)
    padded[places] = values
    return padded


class LeastSquaresDescent:
    """On unit columns, of which the first ``free`` are orthonormal and unpenalised."""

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
        self.start = Step(_among(params, free, len(columns)), residual, True)
        size = float(np.linalg.norm(residual))
        self.rounding = sample.rounding / self._total**0.5
        """A gradient below this is no reason to enter."""
        share = _FOLD_GRADIENT_TOLERANCE if sample.is_fold else _GRADIENT_TOLERANCE
        self._tolerance = share * size

    def steps(
        self, is_chosen: BoolArray, start: Step, alphas: FloatArray
    ) -> Iterator[Step]:
        groups, places = self.groups.take(is_chosen)
        quadratic = Quadratic(_rows_of(self.columns, places), groups)
        quadratic.params[:] = start.params[places]
        quadratic.residual[:] = start.residual
        for alpha in alphas.tolist():
            is_converged = quadratic.solve(alpha, self._tolerance)
            params = _among(quadratic.params, places, len(self.columns))
            yield Step(params, quadratic.residual.copy(), is_converged)

    def outcome(self, step: Step) -> Outcome:
        rss = self._total * step.residual.dot(step.residual)
        return Outcome(self._family, float(rss), step.details)


class GeneralizedDescent:
    """On the standardised rows. A step's details are its ``Fit``."""

    def __init__(self, sample: Sample, columns: FloatArray, groups: Groups) -> None:
        self.columns = columns
        self.groups = groups
        self._weights = weights = sample.response.weights
        tolerance = _FOLD_TOLERANCE if sample.is_fold else _TOLERANCE
        self._solver = PenalisedSolver(sample.fitted_family, sample.response, tolerance)
        (free,) = (groups.l1 == 0).nonzero()
        fit = self._solver.unpenalised(columns[free].T)
        _, score, curvature = fit.moments
        total = weights.sum()
        self.start = Step(_among(fit.params, free, len(columns)), score / total, fit)
        size = float(np.sqrt(score.dot(score / weights) / total))
        self.rounding = 1e-10 * (size + np.abs(curvature * fit.eta).sum() / total)
        if fit.is_separated and fit.deviance < 1e-9 * total:
            self.rounding = np.inf
        self._tolerance = 1e-4 * tolerance**0.5 * size

    def steps(
        self, is_chosen: BoolArray, start: Step, alphas: FloatArray
    ) -> Iterator[Step]:
        groups, places = self.groups.take(is_chosen)
        columns = _rows_of(self.columns, places)
        problem = LassoProblem(columns, groups, self._weights, self._tolerance)
        fits = [start.details._replace(params=start.params[places])]
        for problem.alpha in alphas.tolist():
            fit = self._solver.fit_next(problem, fits)
            if not problem.is_converged:
                fit = fit._replace(is_converged=False)
            fits = [fits[-1], fit]
            params = _among(fit.params, places, len(self.columns))
            yield Step(params, problem.residual, fit)

    def outcome(self, step: Step) -> Outcome:
        return Outcome.of(step.details)
