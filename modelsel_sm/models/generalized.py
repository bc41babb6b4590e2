"""statsmodels' GLM, with an equilibrated fit, a named event and the criteria of model selection."""

import copy
import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import generalized_linear_model as stock
from statsmodels.tools.sm_exceptions import DomainWarning, PerfectSeparationWarning

from modelsel_sm.arrays import FloatArray
from modelsel_sm.checks import warn
from modelsel_sm.design.design import Design
from modelsel_sm.design.foreign import GIVEN_OFFSET
from modelsel_sm.families import Family, has_scale, is_binomial
from modelsel_sm.models import compat
from modelsel_sm.models.classes import class_labels, class_probabilities
from modelsel_sm.models.likelihood import Problem
from modelsel_sm.models.reduction import Reduction
from modelsel_sm.models.results import DesignedModel, ExtendedResults, Wrapper

_UNSOUND = (
    "The fit separates the data or did not converge, so its coefficients and their errors mean "
    "little. Merge rare levels, or remove the term that predicts the response perfectly."
)


class GLMResults(ExtendedResults, stock.GLMResults):
    """A statsmodels GLM result with the criteria of model selection.

    Attributes
    ----------
    vc_bound, aicc : float
        The bound is for the deviance. ``bic`` is statsmodels' ``bic_llf``.
    empirical_risk : float
        The deviance over n.
    complexity, vc_dim : int
        The rank of the design.
    event : object
        For two classes, the label whose probability is modelled: the second, as in R.
    converged : bool
        False also if the fit separates the data.

    Examples
    --------
    >>> cars = auto.assign(made=np.where(auto.origin == 1, "home", "imported"))
    >>> fit = ms.glm("made ~ weight", cars, family="binomial").fit()
    >>> fit.event, fit.predict({"weight": [2000, 4000]}, which="class").tolist()
    ('imported', ['imported', 'home'])
    """

    _summaries = ("deviance", "llf", "aic", "bic_llf", "bse", "pearson_chi2")

    @property
    def _deviance(self) -> float:
        return self.deviance

    @property
    def _has_scale(self) -> bool:
        return has_scale(self.family)

    @property
    def bic(self) -> float:
        """−2 ln L + d ln n."""
        return self.bic_llf

    @property
    def _classes(self) -> tuple[Any, ...]:
        if not is_binomial(self.family):
            raise ValueError("Only a binomial model has classes. Use predict(new_data).")
        return getattr(self.model.design, "classes", None) or (0, 1)

    @property
    def event(self) -> Any:
        return self._classes[1] if is_binomial(self.family) else None

    def _inputs(self, exog: Any, transform: bool, offset: Any) -> tuple[Any, Any, pd.Index | None]:
        """Return the design matrix, the offset and the index for new data."""
        if exog is None or not (transform and self.model.has_formula):
            return exog, offset, None
        design = self.model.design
        if GIVEN_OFFSET in design.formula.offsets:  # the caller passes it, as to statsmodels
            exog = pd.DataFrame(exog).assign(**{GIVEN_OFFSET.label: 0.0})
        matrix, rows = self._read(exog)
        own = design.offset(rows)
        return (
            matrix,
            offset if own is None else own + np.asarray(0 if offset is None else offset),
            rows.index,
        )

    def predict(self, exog: Any = None, transform: bool = True, *args: Any, **options: Any) -> Any:
        """Predict the mean, as a Series on the new data's index. ``which="class"`` gives labels."""
        if options.get("which") == "class":
            means = self.predict(exog, transform, *args, **{**options, "which": "mean"})
            labels = class_labels(np.asarray(means), self._classes)
            return pd.Series(labels, means.index) if isinstance(means, pd.Series) else labels
        exog, options["offset"], index = self._inputs(exog, transform, options.get("offset"))
        means = super().predict(exog, False, *args, **options)
        return means if index is None else pd.Series(np.asarray(means), index)

    def predict_proba(self, exog: Any) -> pd.DataFrame:
        """Return the probability of each class."""
        means = self.predict(exog)
        return class_probabilities(np.asarray(means), self._classes, getattr(means, "index", None))

    def get_prediction(
        self,
        exog: Any = None,
        exposure: Any = None,
        offset: Any = None,
        transform: bool = True,
        **options: Any,
    ) -> Any:
        """Predict with intervals, keeping one row for each row of new data."""
        exog, offset, index = self._inputs(exog, transform, offset)
        options.setdefault("row_labels", index)
        return super().get_prediction(exog, exposure, offset, False, **options)

    def summary(self, *args: Any, **options: Any) -> Any:
        """statsmodels' summary, with the criteria and the event."""
        shown = {name: getattr(self, name) for name in ("vc_bound", "aic", "bic")}
        notes = [] if self.event is None else [f"The event is {self.event!r}."]
        notes += [] if getattr(self, "converged", True) else [_UNSOUND]
        return self._with_criteria(super().summary(*args, **options), shown, notes)


class _Wrapper(Wrapper, stock.GLMResultsWrapper):
    pass


def _counts(y: FloatArray, trials: FloatArray | None) -> FloatArray:
    """Give statsmodels successes and failures, from which it takes the trials."""
    return y if trials is None else np.column_stack([y * trials, (1 - y) * trials])


class GLM(DesignedModel, stock.GLM):
    @staticmethod
    def _response(design: Design) -> tuple[Any, dict[str, Any]]:
        endog = _counts(design.y, design.trials)
        return endog, {"offset": design.offset(), "var_weights": design.weights}

    @cached_property
    def reduction(self) -> Reduction:
        return Reduction.of(self.exog, np.zeros(len(self.exog)))

    def initialize(self) -> None:
        self.wnobs = len(self.exog) if self.freq_weights is None else self.freq_weights.sum()
        self.df_model, self.df_resid = self.reduction.rank - 1, self.wnobs - self.reduction.rank

    def fit(self, start_params: Any = None, **options: Any) -> Any:
        """Fit, with statsmodels' options, on an orthonormal basis of the columns."""
        if not self.reduction.rank:
            width = self.exog.shape[1]
            return self.adopt(
                {
                    "params": np.zeros(width),
                    "normalized_cov_params": np.zeros((width, width)),
                    "scale": self.estimate_scale(self.predict(np.zeros(width))),
                    "settings": {},
                }
            )
        inverse, inference = self.reduction.inverse, {}
        for name in {"cov_type", "cov_kwds", "use_t"} & set(options):
            inference[name] = options.pop(name)
        basis = self.exog @ inverse
        offset = np.broadcast_to(self._offset_exposure, len(basis))
        solution = Problem(self.family, self.endog, self.iweights * self.n_trials, offset).solve(basis.T)
        start = solution.params if start_params is None else basis.T @ (self.exog @ start_params)

        twin, has_trials = copy.copy(self.family), np.any(self.n_trials != 1)
        endog = _counts(self.endog, self.n_trials if has_trials else None)
        with warnings.catch_warnings():
            for category in (DomainWarning, PerfectSeparationWarning, RuntimeWarning):
                warnings.simplefilter("ignore", category)
            weights = {"var_weights": self.var_weights, "freq_weights": self.freq_weights}
            inner = stock.GLM(endog, basis, twin, offset=offset, **weights).fit(start, **options)
        estimates = compat.estimates(inner)
        self.scaletype = inner.model.scaletype
        estimates["params"] = inverse @ inner.params
        estimates["normalized_cov_params"] = inverse @ inner.normalized_cov_params @ inverse.T
        outcome = {k: v for k, v in estimates["settings"].items() if k in compat.OUTCOME}
        estimates["settings"] = {**outcome, "converged": solution.is_sound and outcome.get("converged", True)}
        if not solution.is_sound:
            warn(_UNSOUND)
        return self.adopt(estimates, **inference)

    def adopt(self, estimates: dict[str, Any], **inference: Any) -> Any:
        """Return the results of an earlier fit to the same data."""
        self.scale, self.mu = estimates["scale"], self.predict(estimates["params"])
        self.weights = self.iweights * self.n_trials * self.family.weights(self.mu)
        results = GLMResults(
            self, estimates["params"], estimates["normalized_cov_params"], self.scale, **inference
        )
        compat.apply_settings(results, estimates)
        return _Wrapper(results)


def generalized(design: Design, family: Family, source: str = "formula") -> GLM:
    """Make the GLM of a design."""
    with warnings.catch_warnings():
        # statsmodels warns of its own default link for Gamma. The fit keeps the mean valid.
        warnings.simplefilter("ignore", DomainWarning)
        return GLM.from_design(design, source, family=copy.copy(family))
