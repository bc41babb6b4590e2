"""The insides of statsmodels' results."""

import sys
from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
from statsmodels.base._constraints import LinearConstraints
from statsmodels.base.model import LikelihoodModelResults, Results
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.iolib import summary2
from statsmodels.iolib.table import SimpleTable

from modelsel_sm import saving
from modelsel_sm.models.alignment import PER_ROW
from modelsel_sm.models.compat.models import SPEC, Spec, has_weight, scale_option, twin
from modelsel_sm.support.arrays import FloatArray

_INFERENCE = (
    "cov_type",
    "cov_kwds",
    "cov_params_default",
    "use_t",
    "df_resid_inference",
    "n_groups",
)
_OUTCOME = ("converged", "separated", "method", "mle_settings", "fit_history")
_GIVEN_COV_KWDS = (*PER_ROW, "maxlags", "use_correction", "weights_func", "scale")
"""The keys of a fit's ``cov_kwds`` that the user gave. statsmodels adds others."""


class Estimates(TypedDict):
    """What a fit found, from which all else follows. These keys are saved."""

    params: FloatArray
    normalized_cov_params: FloatArray
    scale: float
    scaletype: str | float | None
    """The ``scale`` option of a GLM's ``fit``."""
    settings: dict[str, Any]
    """Attributes of the results: the covariance, the outcome and any constraints."""


def unwrapped(results: Results) -> Results:
    """Return the results inside the wrapper that adds pandas labels, if any."""
    return results._results if isinstance(results, ResultsWrapper) else results


# statsmodels sets each of these attributes only on the fits that it applies to.


def has_constraints(results: Results) -> bool:
    return hasattr(results, "constraints")


def constraint_count(results: Results) -> int:
    return getattr(results, "k_constr", 0)


def is_regularized(results: Results) -> bool:
    """Whether these are the results of ``fit_regularized(refit=True)``."""
    return hasattr(results, "regularized")


def inference_df(results: Results) -> float:
    """Return the df of t tests, which under clustering count the groups."""
    return getattr(results, "df_resid_inference", results.df_resid)


def inner_fit(constrained: Results) -> Results:
    """Return the fit of the free coefficients that ``fit_constrained`` made."""
    return constrained.results_constrained


# Taking a fit apart, and putting it together.


def _present(results: Results, names: tuple[str, ...]) -> dict[str, Any]:
    found = vars(results)
    return {name: found[name] for name in names if name in found}


def inference(results: Results) -> dict[str, Any]:
    """Collect the covariance of a fit, and how its tests are made."""
    return _present(results, _INFERENCE) | {"use_t": results.use_t}


def point_estimates(results: Results) -> Estimates:
    """Collect what no choice of covariance changes, and leave the settings empty."""
    return Estimates(
        params=results.params,
        normalized_cov_params=results.normalized_cov_params,
        scale=results.scale,
        scaletype=scale_option(results.model),
        settings={},
    )


def estimates_of(results: Results) -> Estimates:
    """Collect what a fit found, and how its errors were computed."""
    results = unwrapped(results)
    settings = inference(results) | _present(results, _OUTCOME)
    # Functions and the optimiser's trace are left out, so that all can be saved.
    settings["cov_kwds"] = {
        name: value for name, value in results.cov_kwds.items() if not callable(value)
    }
    if "fit_history" in settings:
        steps = settings["fit_history"].get("iteration", 0)
        settings["fit_history"] = {"iteration": steps}
        settings["mle_settings"] = {"optimizer": getattr(results, "method", "")}
    if has_constraints(results):
        for name in ("k_constr", "df_model", "df_resid"):
            settings[name] = getattr(results, name)
        constraints = results.constraints
        settings["constraints"] = (*constraints, list(constraints.variable_names))
    found = point_estimates(results)
    found["settings"] = settings
    return found


def estimates(results: Results) -> saving.State:
    """Return a fit's ``Estimates`` as a state to save."""
    return dict(estimates_of(results))


def apply_settings(results: Results, estimates: Estimates) -> None:
    for name, value in estimates["settings"].items():
        if name == "constraints":
            value = LinearConstraints(*value)
        setattr(results, name, value)


def covariance_options(results: Results) -> dict[str, Any]:
    """Return the options of ``fit`` that give the same kind of covariance."""
    cov_kwds = {
        key: value for key, value in results.cov_kwds.items() if key in _GIVEN_COV_KWDS
    }
    for name in PER_ROW:
        # The fit took these by position, and a new one drops the rows of weight 0.
        if cov_kwds.get(name) is not None:
            cov_kwds[name] = np.asarray(cov_kwds[name])[has_weight(results.model)]
    return {"cov_type": results.cov_type, "cov_kwds": cov_kwds, "use_t": results.use_t}


def fit_options(results: Results) -> dict[str, Any]:
    """Return the options of ``fit`` that give the same kind of scale and covariance."""
    options = covariance_options(results)
    scale = scale_option(results.model)
    if scale is not None:
        options["scale"] = scale
    return options


def remove_data(results: Results) -> None:
    """Remove the data as statsmodels does, and also the rows' labels and the frame.

    In 0.14, GLMResults' own method recurses for ever in a subclass.
    """
    data = results.model.data
    data._cache.update(xnames=data.xnames, ynames=data.ynames, row_labels=None)
    data.frame = None
    results._data_attr.extend(["_endog", "_n_trials"])
    LikelihoodModelResults.remove_data(results)


def set_statistics(results: Results, statistics: Mapping[str, float]) -> None:
    """Give a result values that it would otherwise compute from its data."""
    for name, value in statistics.items():
        # Python's cached properties look in the first, and statsmodels' in the second.
        vars(results)[name] = value
        results._cache[name] = value


# Showing statsmodels' own functions something other than the fit as it is.


def with_spec(results: Results, spec: Spec) -> Results:
    """Return a twin of some results whose model has other terms."""
    data = twin(results.model.data, **{SPEC: spec})
    return twin(results, model=twin(results.model, data=data))


def without_formula(results: Results) -> Results:
    """Return a twin of some results that takes a design matrix in place of data."""
    model = twin(results.model, has_formula=False)
    vars(model).pop("formula", None)
    return twin(results, model=model)


def is_read_by_anova() -> bool:
    """Whether the caller was itself called by ``anova_lm`` or its helpers."""
    reader = sys._getframe(1).f_back
    if reader is None:
        return False
    return reader.f_globals.get("__name__") == "statsmodels.stats.anova"


def simple_tables(summary: summary2.Summary) -> list[SimpleTable]:
    """Format the frames of a ``summary2``."""
    return summary2._simple_tables(summary.tables, summary.settings)
