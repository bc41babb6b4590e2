"""The deviance, likelihood and residuals of a fitted GLM.

statsmodels computes these from the means, and loses them where a mean rounds to 0 or 1.
Here they come from the linear predictor, by the code that scores a selection's table.
"""

from functools import cached_property

import numpy as np
from statsmodels.genmod import generalized_linear_model as stock

from modelsel_sm.families import Family
from modelsel_sm.kernels.columns import Columns
from modelsel_sm.models import compat
from modelsel_sm.models.results import ExtendedResults
from modelsel_sm.models.solver import Solver
from modelsel_sm.support.arrays import FloatArray


class LikelihoodResults(ExtendedResults, stock.GLMResults):
    """The part of ``GLMResults`` that measures the fit."""

    @property
    def _distribution(self) -> Family:
        return self.model.distribution

    @property
    def alpha(self) -> float:
        return self._distribution.alpha  # type: ignore[attr-defined]

    @cached_property
    def _solver(self) -> Solver:
        return Solver(self._distribution, self.model.response)

    @cached_property
    def deviance(self) -> float:
        return self._solver.deviance_at(self.model.eta(self.params))

    @cached_property
    def _loss(self) -> float:
        judge = self._distribution.judge
        if judge is self._distribution:
            return self.deviance
        eta = self.model.eta(self.params)
        return Solver(judge, self.model.response).deviance_at(eta)

    @property
    def _has_scale(self) -> bool:
        return self._distribution.has_scale

    @cached_property
    def _quasi_dispersion(self) -> float:
        pearson = self.model.dispersion or self.scale
        return self._distribution.quasi_dispersion(self.model.response, pearson)

    @cached_property
    def _extra_parameters(self) -> int:
        return self._distribution.extra_parameters(self._quasi_dispersion)

    def _log_likelihood(self, deviance: float) -> float:
        family = self._distribution
        response = self.model.response
        option = compat.scale_option(self.model)
        misfit = family.misfit(response, deviance)
        if family.has_scale:
            if not family.has_likelihood(response):
                return np.nan
            scale = option if isinstance(option, float) else None
            return float(family.log_likelihood(response, misfit, scale))
        log_likelihood = float(family.log_likelihood(response, misfit))
        if option is None or family.is_quasi or family.is_binomial:
            return log_likelihood / self._quasi_dispersion
        # statsmodels divides a likelihood of counts by any scale that it was asked for.
        return log_likelihood / self.scale

    @cached_property
    def llf(self) -> float:
        """The log-likelihood. As in R, its scale is the deviance over n."""
        return self._log_likelihood(self.deviance)

    @cached_property
    def _null_eta(self) -> FloatArray:
        weights = self.model.response.weights
        constant = Columns.spanning(np.ones((len(weights), 1)), weights)
        return self._solver.with_fixed_shape().fit(constant).eta

    @property
    def null(self) -> FloatArray:
        """The fitted values of the intercept alone, with any offset."""
        return self._distribution.link.mean(self._null_eta)

    @cached_property
    def null_deviance(self) -> float:
        return self._solver.deviance_at(self._null_eta)

    @cached_property
    def llnull(self) -> float:
        return self._log_likelihood(self.null_deviance)

    def info_criteria(
        self, crit: str, scale: float | None = None, dk_params: int = 0
    ) -> float:
        """statsmodels' criteria, counting an estimated alpha or quasi dispersion."""
        return super().info_criteria(crit, scale, dk_params + self._extra_parameters)

    @property
    def bic(self) -> float:
        """−2 ln L + d ln n."""
        return self.bic_llf

    @property
    def resid_pearson(self) -> FloatArray:
        return self._distribution.pearson(self.model.response, self.mu)

    @property
    def resid_deviance(self) -> FloatArray:
        deviances = self._solver.row_deviances(self.model.eta(self.params))
        return np.sign(self.model.response.y - self.mu) * np.sqrt(deviances.clip(0))

    @cached_property
    def pearson_chi2(self) -> float:
        return float(np.sum(self.resid_pearson**2))

    def remove_data(self) -> None:
        super().remove_data()
        self.__dict__.pop("_solver", None)
        self.__dict__.pop("_null_eta", None)
        vars(self.model).pop("response", None)
