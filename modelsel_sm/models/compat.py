"""The differences between statsmodels 0.14 and 0.15, and the insides of its results."""

import sys
from typing import Any

import numpy as np
import pandas as pd
import statsmodels
from statsmodels.base._constraints import LinearConstraints
from statsmodels.base.data import PandasData
from statsmodels.base.model import LikelihoodModelResults, Model
from statsmodels.iolib import summary2
from statsmodels.iolib.table import SimpleTable

from modelsel_sm.models.alignment import PER_ROW
from modelsel_sm.support.arrays import BoolArray, IntArray

_SPEC = "design_info" if statsmodels.__version__.startswith("0.14") else "model_spec"

_INFERENCE = (
    "cov_type",
    "cov_kwds",
    "cov_params_default",
    "use_t",
    "df_resid_inference",
    "n_groups",
)
_OUTCOME = ("converged", "separated", "method", "mle_settings", "fit_history")


def get_spec(model: Any) -> Any:
    """Return patsy's or formulaic's description of a model's design, if it has one."""
    return getattr(model.data, _SPEC, None)


def set_spec(model: Any, spec: Any) -> None:
    setattr(model.data, _SPEC, spec)


def _twin(original: Any, **changes: Any) -> Any:
    """Make a shallow copy. ``copy.copy`` would go through the saved state."""
    twin = object.__new__(type(original))
    vars(twin).update(vars(original), **changes)
    return twin


def without_spec(data: Any) -> Any:
    """Copy a model's data without the spec, which loading would evaluate again."""
    twin = _twin(data)
    vars(twin).pop(_SPEC, None)
    return twin


def with_spec(results: Any, spec: object) -> Any:
    """Return a twin of some results whose model has other terms."""
    data = _twin(results.model.data, **{_SPEC: spec})
    return _twin(results, model=_twin(results.model, data=data))


def without_formula(results: Any) -> Any:
    """Return a twin of some results that takes a design matrix in place of data."""
    model = _twin(results.model, has_formula=False)
    vars(model).pop("formula", None)
    return _twin(results, model=model)


def constructor_options(model: Model) -> dict[str, Any]:
    """Return the weights, offset and so on, as the model was given them."""
    return model._get_init_kwds()


def with_columns(model: Model, columns: IntArray) -> Any:
    """Make the same model of some of its columns."""
    names = [model.exog_names[i] for i in columns]
    exog = pd.DataFrame(model.exog[:, columns], model.data.row_labels, names)
    endog = model.data.orig_endog
    return type(model)(endog, exog, **constructor_options(model))


def is_read_by_anova() -> bool:
    """Whether the caller was itself called by ``anova_lm`` or its helpers."""
    reader = sys._getframe(1).f_back
    return (
        reader is not None
        and reader.f_globals.get("__name__") == "statsmodels.stats.anova"
    )


def _has_weight(model: Model) -> BoolArray:
    weights = getattr(
        model, "var_weights" if hasattr(model, "family") else "weights", 1
    )
    return np.broadcast_to(
        weights * getattr(model, "n_trials", 1) > 0, len(model.endog)
    )


def used_rows(model: Model) -> BoolArray:
    """Mark the rows of a stock model's data that are complete and have some weight."""
    missing = list(getattr(model.data, "missing_row_idx", ()))
    is_used = np.ones(len(model.endog) + len(missing), dtype=bool)
    is_used[missing] = False
    is_used[np.flatnonzero(is_used)] = _has_weight(model)
    return is_used


def unwrapped(results: Any) -> Any:
    return getattr(results, "_results", results)


def inference(results: Any) -> dict[str, Any]:
    """Collect the covariance of a fit, and how its tests are made."""
    found = vars(results)
    return {name: found[name] for name in _INFERENCE if name in found} | {
        "use_t": results.use_t
    }


def estimates(results: Any) -> dict[str, Any]:
    """Collect what a fit found and how its errors were computed, from which all else follows."""
    results = unwrapped(results)
    settings = inference(results)
    settings |= {
        name: vars(results)[name] for name in _OUTCOME if name in vars(results)
    }
    settings["cov_kwds"] = {
        k: v for k, v in results.cov_kwds.items() if not callable(v)
    }
    if "fit_history" in settings:
        settings["fit_history"] = {
            "iteration": settings["fit_history"].get("iteration", 0)
        }
        settings["mle_settings"] = {"optimizer": getattr(results, "method", "")}
    if hasattr(results, "constraints"):
        settings |= {
            name: getattr(results, name)
            for name in ("k_constr", "df_model", "df_resid")
        }
        settings["constraints"] = (
            *results.constraints,
            list(results.constraints.variable_names),
        )
    return point_estimates(results) | {"settings": settings}


def point_estimates(results: Any) -> dict[str, Any]:
    """Collect the part of ``estimates`` that no choice of covariance changes."""
    return {
        "params": results.params,
        "normalized_cov_params": results.normalized_cov_params,
        "scale": results.scale,
        "scaletype": getattr(results.model, "scaletype", None),
    }


def apply_settings(results: Any, estimates: dict[str, Any]) -> None:
    for name, value in estimates["settings"].items():
        setattr(
            results, name, LinearConstraints(*value) if name == "constraints" else value
        )


def fit_options(results: Any) -> dict[str, Any]:
    """Return the options of ``fit`` that give these results' kind of scale and covariance."""
    given = (*PER_ROW, "maxlags", "use_correction", "weights_func", "scale")
    keywords = {
        name: value for name, value in results.cov_kwds.items() if name in given
    }
    for name in PER_ROW:
        # The fit took these by position, and a new one drops the rows of weight 0.
        if keywords.get(name) is not None:
            keywords[name] = np.asarray(keywords[name])[_has_weight(results.model)]
    options = {
        "cov_type": results.cov_type,
        "cov_kwds": keywords,
        "use_t": results.use_t,
    }
    if getattr(results.model, "scaletype", None) is not None:
        options["scale"] = results.model.scaletype
    return options


def has_labels(model: Any) -> bool:
    return isinstance(model.data, PandasData)


def remove_data(results: Any) -> None:
    """Do what statsmodels does, which in 0.14 recurses for ever in a subclass of GLMResults.

    Also drop the rows' labels and the frame, which it keeps.
    """
    data = results.model.data
    data._cache.update(xnames=data.xnames, ynames=data.ynames, row_labels=None)
    data.frame = None
    results._data_attr.extend(["_endog", "_n_trials"])
    LikelihoodModelResults.remove_data(results)


def set_statistics(results: Any, statistics: dict[str, Any]) -> None:
    """Give a result values that it would otherwise compute from its data."""
    for name, value in statistics.items():
        vars(results)[name] = results._cache[name] = value


def simple_tables(summary: summary2.Summary) -> list[SimpleTable]:
    """Format the frames of a ``summary2``."""
    return summary2._simple_tables(summary.tables, summary.settings)
