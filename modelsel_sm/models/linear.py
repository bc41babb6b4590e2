"""statsmodels' OLS and WLS, with an equilibrated fit and the paper's criteria."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.regression import linear_model as stock
from statsmodels.regression.linear_model import PredictionResults
from statsmodels.stats.outliers_influence import OLSInfluence

from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.kernels import risk
from modelsel_sm.kernels.reduction import Reduction
from modelsel_sm.models import compat
from modelsel_sm.models.aliasing import with_aliased_at_zero
from modelsel_sm.models.arguments import Exog, GivenAs
from modelsel_sm.models.results import DesignedModel, ExtendedResults, Wrapper
from modelsel_sm.models.summaries import FrameSummary, Summary
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_option
from modelsel_sm.support.threads import blas_threads_for


class LeastSquaresResults(ExtendedResults, stock.RegressionResults):
    """A statsmodels regression result with the criteria of model selection.

    Attributes
    ----------
    vc_bound, aic_fixed, bic_fixed, fpe, gcv, cp, aicc : float
        The criteria. Lower is better.
    empirical_risk : float
        The weighted RSS over n.
    complexity, vc_dim : int
        The rank of the design.
    sigma : float
        The noise level that the fixed-sigma criteria use.
    aliased : list of str
        The columns that add nothing to earlier ones.

    Examples
    --------
    >>> fit = ms.ols("mpg ~ weight", auto).fit()
    >>> fit.complexity, round(fit.sigma, 3), round(fit.fpe, 3)
    (2, 4.333, 18.868)
    """

    _has_scale = True
    _summaries = (
        "nobs",
        "ssr",
        "scale",
        "llf",
        "aic",
        "bic",
        "rsquared",
        "rsquared_adj",
    )

    @property
    def _loss(self) -> float:
        return self.ssr

    @property
    def sigma(self) -> float:
        """The noise level that was given, or else that of this fit's residuals."""
        if self.model.sigma is not None:
            return self.model.sigma
        df = self.nobs - self.complexity
        return math.sqrt(self.empirical_risk * self.nobs / df) if df > 0 else math.nan

    @property
    def effects(self) -> FloatArray:
        """Qᵀy under the weights, from which ``anova_lm`` makes its sequential table."""
        return self.model.effects

    @property
    def _totals(self) -> tuple[float, int, int]:
        return self.empirical_risk, self.complexity, self.nobs

    @property
    def aic_fixed(self) -> float:
        """R + 2(d/n)σ²."""
        return float(risk.fixed_sigma(*self._totals, self.sigma, 2))

    @property
    def bic_fixed(self) -> float:
        """R + ln n (d/n)σ²."""
        return float(risk.fixed_sigma(*self._totals, self.sigma, math.log(self.nobs)))

    @property
    def fpe(self) -> float:
        """R(n + d)/(n − d)."""
        return float(risk.fpe(*self._totals))

    @property
    def gcv(self) -> float:
        """R/(1 − d/n)²."""
        return float(risk.gcv(*self._totals))

    @property
    def cp(self) -> float:
        """RSS/σ² − n + 2d."""
        return float(risk.cp(*self._totals, self.sigma))

    @property
    def fittedvalues(self) -> FloatArray | None:
        return self.predict()

    def _offset(self, rows: Rows | None = None) -> FloatArray | float:
        offset = self.model.design.offset(rows) if self.model.has_formula else None
        return 0.0 if offset is None else offset

    def predict(
        self, exog: Exog | None = None, transform: bool = True, *, which: str = "mean"
    ) -> pd.Series | FloatArray | None:
        """Predict for new data, as a Series on its index. A missing input gives NaN.

        ``which`` is "mean" or "linear", as for a GLM. Here the two are equal.
        """
        check_option("which", which, ("mean", "linear"))
        if exog is None:
            if self.model.exog is None:  # the data were removed
                return None
            return super().predict() + self._offset()
        if not (transform and self.model.has_formula):
            return super().predict(exog, False)
        matrix, rows = self._read(exog)
        return pd.Series(matrix @ self.params + self._offset(rows), rows.index)

    def get_prediction(
        self,
        exog: Exog | None = None,
        transform: bool = True,
        weights: ArrayLike | None = None,
        row_labels: ArrayLike | None = None,
        **options: object,
    ) -> PredictionResults:
        """Predict with intervals, keeping one row for each row of new data."""
        offset = self._offset() if exog is None else 0.0
        if exog is not None and transform and self.model.has_formula:
            exog, rows = self._read(exog)
            offset = self._offset(rows)
            if row_labels is None:
                row_labels = rows.index
        prediction = super().get_prediction(exog, False, weights, row_labels, **options)
        prediction.predicted = prediction.predicted + offset
        return prediction

    def get_robustcov_results(
        self, cov_type: str = "HC1", use_t: bool | None = None, **cov_kwds: Any
    ) -> "LeastSquaresResults":
        """Return the fit with another covariance, with statsmodels' options.

        ``groups`` and ``time`` may cover rows of the data that the fit dropped.
        """
        cov_kwds = self.model.used_rows().align(cov_kwds)
        if not self.aliased:
            return super().get_robustcov_results(cov_type, use_t, **cov_kwds)
        results = self
        if not cov_kwds.pop("use_self", False):
            results = type(self)(self.model, self.params, self.normalized_cov_params)
        use_t = self.use_t if use_t is None else use_t
        results._take_covariance(cov_type=cov_type, cov_kwds=cov_kwds, use_t=use_t)
        return results

    def compare_lm_test(
        self,
        restricted: stock.RegressionResults,
        demean: bool = True,
        use_lr: bool = False,
    ) -> tuple[float, float, float]:
        """statsmodels' Lagrange multiplier test against a smaller fit."""
        if self.aliased:
            return self._estimable.compare_lm_test(restricted, demean, use_lr)
        # statsmodels indexes the residuals in a way that a Series refuses.
        return super().compare_lm_test(compat.unwrapped(restricted), demean, use_lr)

    @cached_property
    def fvalue(self) -> float:
        """The F statistic for all the coefficients but the constant."""
        return self._estimable.fvalue if self._is_robust_and_aliased else super().fvalue

    @cached_property
    def f_pvalue(self) -> float:
        """The p-value of ``fvalue``."""
        if self._is_robust_and_aliased:
            return self._estimable.f_pvalue
        # statsmodels finds a robust p-value only while it computes the statistic.
        _ = self.fvalue
        return super().f_pvalue

    @property
    def _is_robust_and_aliased(self) -> bool:
        return self.cov_type != "nonrobust" and bool(self.aliased)

    def summary(
        self,
        yname: str | None = None,
        xname: list[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        slim: bool = False,
    ) -> Summary:
        """statsmodels' summary, with the VC bound and the fixed-sigma AIC and BIC."""
        names = ("vc_bound", "aic_fixed", "bic_fixed", "sigma")
        shown = {name: getattr(self, name) for name in names}
        summary = super().summary(yname, xname, title, alpha, slim)
        return self._summary(summary, shown, alpha)

    def summary2(self, *args: object, **options: object) -> FrameSummary:
        """statsmodels' summary as data frames."""
        return self._frame_summary(super().summary2(*args, **options))


class OLSResults(LeastSquaresResults, stock.OLSResults):
    def get_influence(self) -> OLSInfluence:
        """Influence measures, which leave out aliased columns, as R's do."""
        if self.aliased:
            return self._estimable.get_influence()
        return super().get_influence()


class WLSResults(LeastSquaresResults):
    def get_influence(self) -> OLSInfluence:
        """Influence measures that allow for the weights, as R's do."""
        model = self.model
        labels = compat.row_labels(model)
        exog = pd.DataFrame(model.wexog, labels, model.exog_names)
        endog = pd.Series(model.wendog, labels)
        return OLS(endog, exog).fit().get_influence()

    outlier_test = stock.OLSResults.outlier_test


class _Wrapper(Wrapper, stock.RegressionResultsWrapper):
    pass


class _LeastSquares(DesignedModel):
    _results_class: type[LeastSquaresResults]
    exog: FloatArray
    wexog: FloatArray
    normalized_cov_params: FloatArray
    nobs: float
    k_constant: int

    @staticmethod
    def _response(design: Design) -> tuple[FloatArray, dict[str, FloatArray | None]]:
        offset = design.offset()
        y = design.y if offset is None else design.y - offset
        return y, {} if design.weights is None else {"weights": design.weights}

    @cached_property
    def reduction(self) -> Reduction:
        weights = None if isinstance(self, stock.OLS) else vars(self)["weights"]
        return Reduction.of(self.exog, self.endog, weights)

    @cached_property
    def pinv_wexog(self) -> FloatArray | None:
        """X⁺, which is as large as X, and only robust errors and influence need."""
        if self.exog is None:  # the data were removed
            return None
        # With X = QR, X⁺ = R⁻¹Qᵀ, where Q = XR⁻¹.
        inverse = self.reduction.inverse
        return inverse @ (self.wexog @ inverse).T

    def _prepare(self) -> None:
        """Set what statsmodels' own fit leaves on the model."""
        reduction = self.reduction
        fit = reduction.fit
        # statsmodels starts this at None, which would hide the property.
        vars(self).pop("pinv_wexog", None)
        self.rank = reduction.rank
        self.df_model = float(self.rank - self.k_constant)
        self.df_resid = self.nobs - self.rank
        # With X = QR, (XᵀX)⁻¹ = R⁻¹R⁻ᵀ.
        inverse = reduction.inverse
        self.normalized_cov_params = inverse @ inverse.T
        triangle = reduction.r[:, fit.columns]
        singular = np.linalg.svd(triangle, compute_uv=False)
        # A summary reads the smallest of these, and a fit of rank 0 has none.
        self.wexog_singular_values = singular if self.rank else np.array([np.nan])
        self.effects = np.zeros(len(inverse))
        self.effects[fit.columns] = fit.effects

    def fit(
        self,
        method: str = "pinv",
        cov_type: str = "nonrobust",
        cov_kwds: dict[str, Any] | None = None,
        use_t: bool | None = None,
    ) -> LeastSquaresResults:
        """Fit, with statsmodels' options. Each ``method`` gives the same QR fit."""
        check_option("method", method, ("pinv", "qr"))
        with blas_threads_for(self.exog.shape[1]):
            self._prepare()
        params = self.reduction.inverse @ self.reduction.fit.effects
        options = {"cov_type": cov_type, "cov_kwds": cov_kwds, "use_t": use_t}
        results = self._results_class(
            self, params, self.normalized_cov_params, **options
        )
        return _Wrapper(results)

    def adopt(
        self, estimates: compat.Estimates, **inference: object
    ) -> LeastSquaresResults:
        """Return the results of an earlier fit to the same data."""
        self._prepare()
        estimates = with_aliased_at_zero(estimates, self.reduction)
        self.normalized_cov_params = estimates["normalized_cov_params"]
        results = self._results_class(
            self, estimates["params"], self.normalized_cov_params, **inference
        )
        compat.apply_settings(results, estimates)
        return _Wrapper(results)


class OLS(_LeastSquares, stock.OLS):
    _results_class = OLSResults


class WLS(_LeastSquares, stock.WLS):
    _results_class = WLSResults


def least_squares(
    design: Design, sigma: float | None, given_as: GivenAs = "formula"
) -> OLS | WLS:
    """Make the OLS or WLS model of a design."""
    kind = OLS if design.weights is None else WLS
    model = kind.from_design(design, given_as)
    model.sigma = sigma
    return model
