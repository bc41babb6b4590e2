"""Generalised linear models on sets of columns."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from modelsel_sm.arrays import FloatArray, IntArray
from modelsel_sm.families import has_scale, is_binomial
from modelsel_sm.fitting.fitter import Fitter, SearchOptions, Totals
from modelsel_sm.kernels import irls, qr
from modelsel_sm.kernels.subsets import deviance
from modelsel_sm.kernels.subsets.shortlist import Found
from modelsel_sm.kernels.subsets.space import Space, Subset
from modelsel_sm.models.likelihood import Problem
from modelsel_sm.sample import Sample


class _Fit(NamedTuple):
    """What is remembered of a fit: nothing with a value for each row."""

    columns: IntArray
    params: FloatArray
    deviance: float
    is_sound: bool
    scale: float
    log_likelihood: float


class Generalized(Fitter):
    most_searched = 2e3

    def __init__(self, sample: Sample, r: FloatArray | None = None) -> None:
        super().__init__(sample, r)
        self.family: Any = sample.family
        self._problem = Problem(self.family, sample.y, sample.weights, self.design.offset())
        self._matrix = self.design.matrix().T
        self._fits: dict[bytes, _Fit] = {}
        self._last: irls.Solution | None = None

    @property
    def is_native(self) -> bool:
        return self.sample.loss.name == "deviance"

    def mean(self, eta: FloatArray) -> FloatArray:
        with np.errstate(all="ignore"):
            return self.family.link.inverse(eta)

    def _basis(self, columns: IntArray) -> tuple[FloatArray, IntArray, FloatArray]:
        """Return orthonormal rows that span the columns, the unaliased columns, and the map back."""
        fit = self.factorise(columns)
        basis, inverse = fit.inverse.T @ self._matrix[fit.columns], fit.inverse
        if self.sample.weights is not None and len(basis):  # the triangle is weighted
            again = lapack.dtrtri(qr.upper(basis.T.copy(order="F")))[0]
            basis, inverse = again.T @ basis, inverse @ again
        return basis, fit.columns, inverse

    def _solve(self, columns: IntArray, near: irls.Solution | None) -> tuple[_Fit, irls.Solution, FloatArray]:
        basis, kept, inverse = self._basis(columns)
        solution = self._problem.solve(basis, near)
        scale = self._problem.scale(solution, len(kept))
        likelihood = self._log_likelihood_at(solution.eta, scale) if has_scale(self.family) else math.nan
        fit = _Fit(kept, inverse @ solution.params, solution.deviance, solution.is_sound, scale, likelihood)
        self._fits[columns.tobytes()] = fit
        return fit, solution, inverse

    def _fit(self, columns: IntArray) -> _Fit:
        if (fit := self._fits.get(columns.tobytes())) is None:
            fit, self._last, _ = self._solve(columns, self._last)
        return fit

    def measure(self, column_sets: Sequence[IntArray]) -> Totals:
        fits = [self._fit(columns) for columns in column_sets]
        return Totals(
            np.array([max(fit.deviance, 0) for fit in fits]),
            np.array([len(fit.columns) for fit in fits]),
            np.array([fit.is_sound for fit in fits]),
            np.array([fit.log_likelihood for fit in fits]) if has_scale(self.family) else None,
        )

    def _params(self, column_sets: Sequence[IntArray]) -> tuple[FloatArray, IntArray]:
        fits = [self._fit(columns) for columns in column_sets]
        params = np.zeros((len(self.everything), len(fits)))
        for place, fit in enumerate(fits):
            params[fit.columns, place] = fit.params
        return params, np.array([len(fit.columns) for fit in fits])

    def _scale(self, columns: IntArray, totals: Totals) -> float:
        return self._fit(columns).scale

    def _log_likelihood_at(self, eta: FloatArray, scale: float) -> float:
        family, design = copy.copy(self.family), self.design
        if is_binomial(family) and design.trials is not None:
            family.n = design.trials
        weights = 1.0 if design.weights is None else design.weights
        with np.errstate(all="ignore"):
            return float(family.loglike(design.y, self.mean(eta), var_weights=weights, scale=scale))

    @cached_property
    def _saturated(self) -> float:
        """With a fixed scale, the log-likelihood of any fit is this less half its deviance."""
        eta = self._problem.refuge
        return self._log_likelihood_at(eta, 1.0) + self._problem.likelihood(eta)[0] / 2

    def log_likelihood(self, totals: Totals) -> FloatArray:
        if not has_scale(self.family):
            return self._saturated - totals.deviance / 2
        if totals.log_likelihood is None:
            raise ValueError(
                f"The {type(self.family).__name__} likelihood does not follow from the deviance "
                "alone, so it cannot prune a search. Leave prune_by out."
            )
        return np.nan_to_num(totals.log_likelihood, nan=-np.inf)

    @cached_property
    def _null(self) -> irls.Solution:
        count = int(self.design.formula.intercept or self.constant is not None)
        return self._problem.solve(np.full((count, self.sample.nobs), self.sample.nobs**-0.5))

    def log_evidence(self, totals: Totals, column_sets: Sequence[IntArray] | None) -> FloatArray:
        if column_sets is None:
            raise ValueError(
                "A GLM's evidence does not follow from its deviance, so it cannot guide a search. Use 'bic'."
            )
        return np.array([self._laplace(columns) for columns in column_sets])

    def _laplace(self, columns: IntArray) -> float:
        """The prior is normal around the null fit, with the information of one of its rows."""
        null, scale, basis = self._null, self._fit(columns).scale, self._basis(columns)[0]
        precision = (basis * null.moments[2]) @ basis.T / self.sample.nobs
        start = null.eta, null.moments
        mode = irls.newton(basis, null.eta, self._problem.likelihood, start, null.eta, precision)
        if not mode.is_sound:
            return -np.inf
        volume = np.linalg.slogdet(precision)[1] / 2 - np.log(mode.cholesky.diagonal()).sum()
        return (
            self._log_likelihood_at(mode.eta, scale)
            - mode.params @ precision @ mode.params / (2 * scale)
            + volume
        )

    def best_subsets(self, space: Space, options: SearchOptions) -> Found:
        fixed_rank = len(self.factorise(space.fixed).columns)
        widths = space.widths.tolist()
        is_full_rank = len(self.factorise(space.columns(range(len(space)))).columns) == fixed_rank + sum(
            widths
        )
        owner = np.full(len(self.everything), len(space))
        for term, block in enumerate(space.blocks):
            owner[block] = term

        def size_of(subset: Subset) -> int:
            if is_full_rank:
                return sum(map(widths.__getitem__, subset))
            return len(self.factorise(space.columns(subset)).columns) - fixed_rank

        def fit(subset: Subset, near: irls.Solution | None) -> deviance.Fit:
            result, solution, inverse = self._solve(space.columns(subset), near)

            def importance() -> dict[int, float]:
                # Wald statistics. Under separation they vanish, and the runaway terms matter most.
                spread: FloatArray = 1 / self.norms[result.columns]
                if solution.is_sound:
                    spread = qr.column_norms((inverse @ np.triu(lapack.dtrtri(solution.cholesky)[0])).T)
                wald = (result.params / spread) ** 2
                return dict(enumerate(np.bincount(owner[result.columns], wald, len(space)).tolist()))

            bound = result.deviance * (1 - 1e-9) - 1e-9 if solution.is_at_infimum else 0.0
            return deviance.Fit(result.deviance, max(bound, 0), result.is_sound, importance, solution)

        return deviance.best_subsets(
            space,
            fit,
            size_of,
            room=self.sample.nobs - fixed_rank,
            **options._replace(pruning=options.pruning and options.pruning(fixed_rank))._asdict(),  # type: ignore[arg-type]
        )
