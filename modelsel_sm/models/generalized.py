"""statsmodels' GLM, fitted by the solver that also fills the tables."""

from functools import cached_property
from typing import Any

import numpy as np
from statsmodels.genmod import families as stock_families
from statsmodels.genmod import generalized_linear_model as stock

from modelsel_sm.design.design import Design
from modelsel_sm.design.foreign import offset_and_exposure, read_constraints
from modelsel_sm.families import Family, Response, resolve_family
from modelsel_sm.kernels.newton import Columns, Moments
from modelsel_sm.kernels.reduction import Reduction
from modelsel_sm.models import compat
from modelsel_sm.models.aliasing import mapped, with_aliased_at_zero
from modelsel_sm.models.generalized_results import FIRTH, GLMResults, GLMWrapper
from modelsel_sm.models.results import DesignedModel
from modelsel_sm.models.solver import Fit, Solver, Start
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_option, check_positive, listing, warn


class GLM(DesignedModel, stock.GLM):
    """``family`` is statsmodels' form of ``distribution``, which is what is fitted."""

    distribution: Family

    def __init__(
        self,
        endog: Any,
        exog: Any,
        family: Any = None,
        *args: Any,
        distribution: Family | None = None,
        **options: Any,
    ) -> None:
        self.distribution = distribution or resolve_family(family or "gaussian")
        for name in ("freq_weights", "var_weights"):
            # statsmodels passes on ones for no weights, and then warns of the weights.
            if options.get(name) is not None and np.all(np.asarray(options[name]) == 1):
                options[name] = None
        super().__init__(endog, exog, self._stock_family(), *args, **options)
        self.family.n = self.n_trials
        # statsmodels passes these on when it makes a model like this one.
        self._init_keys.append("distribution")

    def _stock_family(self) -> stock_families.Family:
        family = self.distribution.to_statsmodels()
        # statsmodels warns of a link that can leave the valid means. The solver never does.
        family.safe_links = [stock_families.links.Link]
        return family

    @staticmethod
    def _response(design: Design) -> tuple[Any, dict[str, Any]]:
        endog = design.y
        if design.trials is not None:  # statsmodels takes the trials from two columns
            endog = np.column_stack([design.y, 1 - design.y]) * design.trials[:, None]
        offset, exposure = offset_and_exposure(design)
        return endog, {
            "offset": offset,
            "exposure": exposure,
            "var_weights": design.weights,
        }

    @cached_property
    def response(self) -> Response:
        offset = np.zeros(len(self.endog))
        for part in (getattr(self, name, None) for name in ("offset", "exposure")):
            offset += 0 if part is None else part
        trials = self.n_trials if np.any(self.n_trials != 1) else None
        return Response.of(np.asarray(self.endog, float), self.iweights, trials, offset)

    @cached_property
    def reduction(self) -> Reduction:
        weights = getattr(self, "var_weights", None)
        return Reduction.of(self.exog, np.zeros(len(self.exog)), weights)

    def initialize(self) -> None:
        self.wnobs = (
            len(self.exog) if self.freq_weights is None else self.freq_weights.sum()
        )
        self.df_model = self.reduction.rank - 1
        self.df_resid = self.wnobs - self.reduction.rank

    def eta(self, params: FloatArray) -> FloatArray:
        return self.exog @ params + self.response.offset

    def moments(self, params: FloatArray) -> Moments:
        with np.errstate(all="ignore"):
            return self.distribution.likelihood(self.response)(self.eta(params))

    def _columns(self) -> Columns:
        fit = self.reduction.fit
        columns = Columns.of(self.exog.T[fit.columns], fit.inverse)
        is_whitened = self.response.trials is None and np.all(self.freq_weights == 1)
        return columns if is_whitened else columns.under(self.response.weights)

    # Fitting.

    def fit(
        self,
        start_params: Any = None,
        maxiter: int = 100,
        method: str = "IRLS",
        tol: float = 1e-8,
        scale: str | float | None = None,
        cov_type: str = "nonrobust",
        cov_kwds: dict[str, Any] | None = None,
        use_t: bool | None = None,
        **optimiser: Any,
    ) -> Any:
        """Fit by maximum likelihood, with statsmodels' options.

        Every ``method`` and ``tol`` gives the same fit, to full precision. As in statsmodels,
        a method other than IRLS takes its errors from the observed information, and
        ``maxiter=0`` stays at ``start_params``.
        """
        self.scaletype = _scale_option(scale)
        if maxiter == 0 and start_params is not None:
            params = np.asarray(start_params, dtype=float)
            mean = self.predict(params)
            self._take_shape(self.distribution.with_shape_for(self.response, mean))
            outcome = _outcome("IRLS", 0, is_converged=False, is_separated=False)
        else:
            fit = self._maximum(
                None if start_params is None else np.asarray(start_params, float)
            )
            params = self._all_params(fit)
            outcome = _outcome(
                method,
                fit.steps,
                fit.is_converged and not fit.is_separated,
                fit.is_separated,
            )
        is_observed = method.lower() != "irls" and cov_type.lower() != "eim"
        cov_type = "nonrobust" if cov_type.lower() == "eim" else cov_type
        estimates = self._estimates(params, outcome, is_observed)
        results = self.adopt(
            estimates, cov_type=cov_type, cov_kwds=cov_kwds, use_t=use_t
        )
        if maxiter:
            for caution in results.cautions():
                warn(caution)
        return results

    def fit_constrained(
        self, constraints: Any, start_params: Any = None, **options: Any
    ) -> Any:
        """Fit subject to linear equations in the coefficients, as statsmodels does."""
        # The fit inside has plain arrays, so it could not align the groups itself.
        options["cov_kwds"] = self.used_rows().align(options.get("cov_kwds"))
        if not self.reduction.fit.is_kept.all():
            return self._constrained_without_aliased(constraints, start_params, options)
        results = super().fit_constrained(constraints, start_params, **options)
        # statsmodels takes only the coefficients and their covariance from that fit.
        inner = compat.estimates(results.results_constrained)
        inner["settings"].pop("cov_params_default", None)
        compat.apply_settings(compat.unwrapped(results), inner)
        self.scaletype = inner["scaletype"]
        return results

    def _constrained_without_aliased(
        self, constraints: Any, start_params: Any, options: dict[str, Any]
    ) -> Any:
        is_kept = self.reduction.fit.is_kept
        matrix, constants = read_constraints(constraints, self.exog_names)
        is_involved = matrix.any(axis=0) & ~is_kept
        if is_involved.any():
            names = listing(np.array(self.exog_names)[is_involved])
            raise ValueError(
                f"constraints involve {names}, which cannot be estimated. Leave aliased columns out of them."
            )
        if start_params is not None:
            start_params = np.asarray(start_params)[is_kept]
        model = compat.with_columns(self, np.flatnonzero(is_kept))
        results = model.fit_constrained(
            (matrix[:, is_kept], constants), start_params, **options
        )
        self._take_shape(model.distribution)
        estimates = mapped(compat.estimates(results), np.eye(len(is_kept))[:, is_kept])
        estimates["settings"]["constraints"] = (matrix, constants, self.exog_names)
        return self.adopt(estimates)

    def fit_as_scored(
        self, scored: Fit, scale: str | float | None = None, **inference: Any
    ) -> Any:
        """Return the results of a fit to the same span, or if it is separated Firth's."""
        self.scaletype = scale
        solver, columns = Solver(self.distribution, self.response), self._columns()
        if scored.is_separated:
            fit = solver.fit_firth(columns, scored)
        else:
            # The coefficients carry over, unless a factor is coded in another way here.
            is_alike = len(scored.params) == len(columns.matrix) and np.allclose(
                scored.params @ columns.matrix + self.response.offset,
                scored.eta,
                1e-4,
                1e-4 * np.median(np.abs(scored.eta)),
            )
            fit = solver.fit(
                columns,
                Start(
                    scored.family,
                    scored.eta,
                    params=scored.params if is_alike else None,
                ),
            )
        self._take_shape(fit.family)
        method = FIRTH if scored.is_separated else "IRLS"
        outcome = _outcome(method, fit.steps, fit.is_converged, scored.is_separated)
        return self.adopt(self._estimates(self._all_params(fit), outcome), **inference)

    def _maximum(self, start_params: FloatArray | None) -> Fit:
        start = (
            None
            if start_params is None
            else Start(self.distribution, self.eta(start_params))
        )
        fit = Solver(self.distribution, self.response).fit(self._columns(), start)
        self._take_shape(fit.family)
        return fit

    def is_maximum(self, params: FloatArray) -> bool:
        """Whether some coefficients reach the least deviance, to a millionth."""
        solver = Solver(self.distribution, self.response)
        least = solver.fit(
            self._columns(), Start(self.distribution, self.eta(params))
        ).deviance
        slack = 1e-6 * (least + 1e-3 * solver.objective.size)
        return abs(solver.deviance_at(self.eta(params)) - least) <= slack

    def _take_shape(self, family: Family) -> None:
        if family != self.distribution:
            self.distribution = family
            self.family = self._stock_family()

    def _all_params(self, fit: Fit) -> FloatArray:
        params = np.zeros(self.exog.shape[1])
        params[self.reduction.fit.columns] = fit.params
        return params

    def _estimates(
        self, params: FloatArray, outcome: dict[str, Any], is_observed: bool = False
    ) -> dict[str, Any]:
        information = self.hessian_factor(params, 1.0, observed=is_observed)
        # A row at the very end of its range has no information, or an infinite amount.
        information = np.nan_to_num(information, posinf=1e100)
        columns = self._columns()
        whitened = columns.under(np.abs(information))
        if len(whitened.basis) < len(columns.basis):
            floor = 1e-16 * max(np.abs(information).max(), 1e-14)
            whitened = columns.under(np.abs(information) + floor)
        root = np.zeros((len(params), len(whitened.basis)))
        root[self.reduction.fit.columns] = whitened.whitener
        middle: FloatArray = np.eye(root.shape[1])
        if (information < 0).any():
            middle = np.linalg.inv((whitened.basis * information) @ whitened.basis.T)
        return {
            "params": params,
            "normalized_cov_params": root @ middle @ root.T,
            "scale": self.estimate_scale(self.predict(params)),
            "scaletype": self.scaletype,
            "settings": outcome,
        }

    def adopt(self, estimates: dict[str, Any], **inference: Any) -> Any:
        """Return the results of an earlier fit to the same data."""
        estimates = with_aliased_at_zero(estimates, self.reduction)
        params = estimates["params"]
        self.scale = estimates["scale"]
        self.scaletype = estimates["scaletype"]
        self.mu = self.predict(params)
        self.weights = self.hessian_factor(params, 1.0, observed=False)
        if inference.get("use_t") is None and self.distribution.is_quasi:
            inference["use_t"] = True  # as in R
        results = GLMResults(
            self, params, estimates["normalized_cov_params"], self.scale, **inference
        )
        compat.apply_settings(results, estimates)
        return GLMWrapper(results)

    # What statsmodels computes from the mean, and so loses where that rounds to 0 or 1.

    def predict(self, params: Any, *args: Any, **options: Any) -> Any:
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            return super().predict(params, *args, **options)

    def estimate_scale(self, mu: FloatArray) -> float:
        family, response = self.distribution, self.response
        if isinstance(self.scaletype, float):
            return self.scaletype
        if self.scaletype is None and not family.estimates_dispersion:
            return 1.0
        if self.df_resid <= 0:
            return np.nan
        if self.scaletype == "dev":
            with np.errstate(all="ignore"):
                losses = np.where(
                    response.y == mu, 0, family.unit_deviance(response.y, mu)
                )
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
                factor = self.moments(params).curvature
            else:
                factor = self.response.weights * self.distribution.information(
                    self.eta(params)
                )
            return factor / self._scale_at(params, scale)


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


def generalized(design: Design, family: Family, source: str = "formula") -> GLM:
    """Make the GLM of a design."""
    return GLM.from_design(design, source, distribution=family)
