"""statsmodels' GLM, fitted by the solver that also fills the tables."""

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from statsmodels.genmod import families as stock_families
from statsmodels.genmod import generalized_linear_model as stock

from modelsel_sm.design.design import Design
from modelsel_sm.design.foreign import offset_and_exposure, read_constraints
from modelsel_sm.families import Family, Response, resolve_family
from modelsel_sm.kernels.columns import Columns
from modelsel_sm.kernels.newton import Moments
from modelsel_sm.kernels.reduction import Reduction
from modelsel_sm.kernels.tall import parts_of
from modelsel_sm.models import compat
from modelsel_sm.models.aliasing import mapped, with_aliased_at_zero
from modelsel_sm.models.arguments import FamilyLike, GivenAs
from modelsel_sm.models.covariance import inverse_information
from modelsel_sm.models.generalized_results import FIRTH, GLMResults, GLMWrapper
from modelsel_sm.models.results import DesignedModel
from modelsel_sm.models.solver import Fit, Solver, Start
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_option, check_positive, listing, warn
from modelsel_sm.support.threads import blas_threads_for, in_threads, thread_count

Constraints: TypeAlias = str | ArrayLike | tuple[ArrayLike, ArrayLike]
"""Equations such as "x = z", or R and q of R b = q."""
_LEAST_THREADED = 2**21


class GLM(DesignedModel, stock.GLM):
    """``family`` is statsmodels' form of ``distribution``, which is what is fitted."""

    distribution: Family

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike,
        family: FamilyLike | None = None,
        *args: object,
        distribution: Family | None = None,
        **options: Any,
    ) -> None:
        self.distribution = distribution or resolve_family(family or "gaussian")
        for name in ("freq_weights", "var_weights"):
            # statsmodels passes on ones for no weights, and then warns of the weights.
            if options.get(name) is not None and np.all(np.asarray(options[name]) == 1):
                options[name] = None
        super().__init__(endog, exog, self._stock_family(), *args, **options)
        compat.set_trials(self)
        compat.pass_on_option(self, "distribution")

    def _stock_family(self) -> stock_families.Family:
        family = self.distribution.to_statsmodels()
        # statsmodels warns that some links give invalid means. Our solver never does.
        family.safe_links = [stock_families.links.Link]
        return family

    @staticmethod
    def _response(design: Design) -> tuple[FloatArray, dict[str, FloatArray | None]]:
        endog = design.y
        if design.trials is not None:  # statsmodels takes the trials from two columns
            endog = np.column_stack([design.y, 1 - design.y]) * design.trials[:, None]
        offset, exposure = offset_and_exposure(design)
        extras = {"offset": offset, "exposure": exposure, "var_weights": design.weights}
        return endog, extras

    @cached_property
    def response(self) -> Response:
        offset = np.zeros(len(self.endog))
        for name in ("offset", "exposure"):
            # The exposure is stored as its logarithm, and 0.14 deletes what is None.
            part = getattr(self, name, None)
            if part is not None:
                offset += part
        trials = self.n_trials if np.any(self.n_trials != 1) else None
        return Response.of(np.asarray(self.endog, float), self.iweights, trials, offset)

    @cached_property
    def reduction(self) -> Reduction:
        # statsmodels calls ``initialize`` before it has set the weights, if any.
        weights = getattr(self, "var_weights", None)
        with blas_threads_for(self.exog.shape[1]):
            return Reduction.of_columns(self.exog, weights, self._threads)

    @property
    def _threads(self) -> int:
        return thread_count(None) if self.exog.size > _LEAST_THREADED else 1

    def initialize(self) -> None:
        counts = self.freq_weights
        self.wnobs = len(self.exog) if counts is None else counts.sum()
        self.df_model = self.reduction.rank - 1
        self.df_resid = self.wnobs - self.reduction.rank

    def eta(self, params: FloatArray) -> FloatArray:
        return self.exog @ params + self.response.offset

    def moments(self, params: FloatArray) -> Moments:
        with np.errstate(all="ignore"):
            return self.distribution.likelihood(self.response)(self.eta(params))

    def _columns(self) -> Columns:
        columns = Columns.reduced(self.exog, self.reduction)
        is_whitened = self.response.trials is None and np.all(self.freq_weights == 1)
        return columns if is_whitened else columns.under(self.response.weights)

    # Fitting.

    def fit(
        self,
        start_params: ArrayLike | None = None,
        maxiter: int = 100,
        method: str = "IRLS",
        tol: float = 1e-8,
        scale: str | float | None = None,
        cov_type: str = "nonrobust",
        cov_kwds: dict[str, Any] | None = None,
        use_t: bool | None = None,
        **optimiser: object,
    ) -> GLMResults:
        """Fit by maximum likelihood, with statsmodels' options.

        Every ``method`` and ``tol`` gives the same fit, to full precision. As in
        statsmodels, a method other than IRLS takes its errors from the observed
        information, and ``maxiter=0`` stays at ``start_params``.
        """
        self.scaletype = _scale_option(scale)
        if maxiter == 0 and start_params is not None:
            params = np.asarray(start_params, dtype=float)
            mean = self.predict(params)
            self._take_shape(self.distribution.with_shape_for(self.response, mean))
            outcome = _outcome("IRLS", 0, is_converged=False, is_separated=False)
        else:
            with blas_threads_for(self.exog.shape[1]):
                fit = self._maximum(start_params)
            params = self._all_params(fit)
            is_converged = fit.is_converged and not fit.is_separated
            outcome = _outcome(method, fit.steps, is_converged, fit.is_separated)
        is_observed = method.lower() != "irls" and cov_type.lower() != "eim"
        cov_type = "nonrobust" if cov_type.lower() == "eim" else cov_type
        inference = {"cov_type": cov_type, "cov_kwds": cov_kwds, "use_t": use_t}
        results = self._results_at(params, outcome, inference, is_observed)
        if maxiter:
            for caution in results.cautions():
                warn(caution)
        return results

    def fit_constrained(
        self,
        constraints: Constraints,
        start_params: ArrayLike | None = None,
        **options: Any,
    ) -> GLMResults:
        """Fit subject to linear equations in the coefficients, as statsmodels does."""
        # The fit inside has plain arrays, so it could not align the groups itself.
        options["cov_kwds"] = self.used_rows().align(options.get("cov_kwds"))
        if not self.reduction.fit.is_kept.all():
            return self._constrained_without_aliased(constraints, start_params, options)
        results = super().fit_constrained(constraints, start_params, **options)
        # statsmodels takes only the coefficients and their covariance from that fit.
        inner = compat.estimates_of(compat.inner_fit(results))
        inner["settings"].pop("cov_params_default", None)
        compat.apply_settings(compat.unwrapped(results), inner)
        self.scaletype = inner["scaletype"]
        return results

    def _constrained_without_aliased(
        self,
        constraints: Constraints,
        start_params: ArrayLike | None,
        options: dict[str, Any],
    ) -> GLMResults:
        is_kept = self.reduction.fit.is_kept
        matrix, constants = read_constraints(constraints, self.exog_names)
        is_involved = matrix.any(axis=0) & ~is_kept
        if is_involved.any():
            names = listing(np.array(self.exog_names)[is_involved])
            raise ValueError(
                f"constraints involve {names}, which cannot be estimated. "
                "Leave aliased columns out of them."
            )
        if start_params is not None:
            start_params = np.asarray(start_params)[is_kept]
        model = compat.with_columns(self, np.flatnonzero(is_kept))
        equations = (matrix[:, is_kept], constants)
        results = model.fit_constrained(equations, start_params, **options)
        self._take_shape(model.distribution)
        with_zeros = np.eye(len(is_kept))[:, is_kept]
        estimates = mapped(compat.estimates_of(results), with_zeros)
        estimates["settings"]["constraints"] = (matrix, constants, self.exog_names)
        return self.adopt(estimates)

    def fit_as_scored(
        self, scored: Fit, scale: str | float | None = None, **inference: object
    ) -> GLMResults:
        """Return the results of a fit to the same span, or Firth's if it separates."""
        self.scaletype = scale
        solver = Solver(self.distribution, self.response)
        columns = self._columns()
        if scored.is_separated:
            fit = solver.fit_firth(columns, scored)
        else:
            fit = solver.fit(columns, self._start_at(scored, columns))
        self._take_shape(fit.family)
        method = FIRTH if scored.is_separated else "IRLS"
        outcome = _outcome(method, fit.steps, fit.is_converged, scored.is_separated)
        return self._results_at(self._all_params(fit), outcome, inference)

    def _start_at(self, scored: Fit, columns: Columns) -> Start:
        """Carry the coefficients over, unless a factor is coded in another way here."""
        if len(scored.params) == len(columns.matrix):
            eta = scored.params @ columns.matrix + self.response.offset
            typical = np.median(np.abs(scored.eta))
            if np.allclose(eta, scored.eta, rtol=1e-4, atol=1e-4 * typical):
                return Start(scored.family, scored.eta, params=scored.params)
        return Start(scored.family, scored.eta)

    def _maximum(self, start_params: ArrayLike | None) -> Fit:
        start = None
        if start_params is not None:
            start = Start(self.distribution, self.eta(np.asarray(start_params, float)))
        solver = Solver(self.distribution, self.response, self._threads)
        fit = solver.fit(self._columns(), start)
        self._take_shape(fit.family)
        return fit

    def is_maximum(self, params: FloatArray) -> bool:
        """Whether some coefficients reach the least deviance, to a millionth."""
        solver = Solver(self.distribution, self.response)
        eta = self.eta(params)
        least = solver.fit(self._columns(), Start(self.distribution, eta)).deviance
        slack = 1e-6 * (least + 1e-3 * solver.objective.size)
        return abs(solver.deviance_at(eta) - least) <= slack

    def _take_shape(self, family: Family) -> None:
        if family != self.distribution:
            self.distribution = family
            self.family = self._stock_family()

    def _all_params(self, fit: Fit) -> FloatArray:
        params = np.zeros(self.exog.shape[1])
        params[self.reduction.fit.columns] = fit.params
        return params

    def _move_to(self, params: FloatArray) -> None:
        """Leave the means and working weights on the model, as statsmodels does."""
        family = self.distribution
        response = self.response
        mean, weights = np.empty((2, len(self.exog)))

        def fill(rows: slice) -> None:
            eta = self.exog[rows] @ params + response.offset[rows]
            mean[rows] = family.link.mean(eta)
            with np.errstate(all="ignore"):
                weights[rows] = response.weights[rows] * family.information(eta)

        list(in_threads(fill, parts_of(self.exog.T), self._threads))
        self.mu = mean
        self.weights = weights

    def _information(self, eta: FloatArray) -> FloatArray:
        with np.errstate(all="ignore"):
            return self.response.weights * self.distribution.information(eta)

    def _results_at(
        self,
        params: FloatArray,
        outcome: dict[str, Any],
        inference: dict[str, Any],
        is_observed: bool = False,
    ) -> GLMResults:
        with blas_threads_for(len(params)):
            self._move_to(params)
        information = self.hessian_factor(params, 1.0) if is_observed else self.weights
        is_kept = self.reduction.fit.is_kept
        with blas_threads_for(len(is_kept)):
            covariance = inverse_information(
                self._columns(), information, is_kept, self._threads
            )
        estimates: compat.Estimates = {
            "params": params,
            "normalized_cov_params": covariance,
            "scale": self.estimate_scale(self.mu),
            "scaletype": self.scaletype,
            "settings": outcome,
        }
        return self._results(estimates, inference)

    def adopt(self, estimates: compat.Estimates, **inference: Any) -> GLMResults:
        """Return the results of an earlier fit to the same data."""
        estimates = with_aliased_at_zero(estimates, self.reduction)
        self._move_to(estimates["params"])
        return self._results(estimates, inference)

    def _results(
        self, estimates: compat.Estimates, inference: dict[str, Any]
    ) -> GLMResults:
        params = estimates["params"]
        self.scale = estimates["scale"]
        self.scaletype = estimates["scaletype"]
        if inference.get("use_t") is None and self.distribution.is_quasi:
            inference["use_t"] = True  # as in R
        covariance = estimates["normalized_cov_params"]
        results = GLMResults(self, params, covariance, self.scale, **inference)
        compat.apply_settings(results, estimates)
        return GLMWrapper(results)

    # statsmodels computes these from the mean, which can round to 0 or 1.

    def predict(
        self, params: ArrayLike, *args: object, **options: object
    ) -> FloatArray:
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            return super().predict(params, *args, **options)

    def estimate_scale(self, mu: FloatArray) -> float:
        family = self.distribution
        response = self.response
        if isinstance(self.scaletype, float):
            return self.scaletype
        if self.scaletype is None and not family.estimates_dispersion:
            return 1.0
        if self.df_resid <= 0:
            return np.nan
        if self.scaletype == "dev":
            with np.errstate(all="ignore"):
                losses = family.unit_deviance(response.y, mu)
            losses = np.where(response.y == mu, 0, losses)
            return float(response.weights @ losses / self.df_resid)
        return float(np.sum(family.pearson(response, mu) ** 2) / self.df_resid)

    def _scale_at(self, params: FloatArray, scale: float | None) -> float:
        return self.estimate_scale(self.predict(params)) if scale is None else scale

    def score_factor(
        self, params: FloatArray, scale: float | None = None
    ) -> FloatArray:
        return self.moments(params).score / self._scale_at(params, scale)

    def hessian_factor(
        self, params: FloatArray, scale: float | None = None, observed: bool = True
    ) -> FloatArray:
        if observed and not self.distribution.has_exact_curvature:
            return super().hessian_factor(params, scale, observed)
        with np.errstate(all="ignore"):
            if observed:
                curvature = self.moments(params).curvature
            else:
                curvature = self._information(self.eta(params))
            return curvature / self._scale_at(params, scale)


def _scale_option(scale: str | float | None) -> str | float | None:
    if isinstance(scale, str):
        check_option("scale", scale.lower(), ("x2", "dev"))
        return scale.lower()
    if scale is not None:
        check_positive("scale", scale)
    return None if scale is None else float(scale)


def _outcome(
    method: str, steps: int, is_converged: bool, is_separated: bool
) -> dict[str, Any]:
    return {
        "method": method,
        "mle_settings": {"optimizer": method},
        "fit_history": {"iteration": steps},
        "converged": is_converged,
        "separated": is_separated,
    }


def generalized(design: Design, family: Family, given_as: GivenAs = "formula") -> GLM:
    """Make the GLM of a design."""
    return GLM.from_design(design, given_as, distribution=family)
