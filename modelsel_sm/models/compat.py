"""The differences between statsmodels 0.14 and 0.15, and the insides of its results."""

import copy
import html
from typing import Any

import statsmodels
from statsmodels.base._constraints import LinearConstraints
from statsmodels.base.data import PandasData
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.iolib.table import SimpleTable

_SPEC = "design_info" if statsmodels.__version__.startswith("0.14") else "model_spec"

_INFERENCE = ("cov_type", "cov_kwds", "cov_params_default", "use_t", "df_resid_inference", "n_groups")
_OUTCOME = ("converged", "separated", "method", "mle_settings", "fit_history")


def get_spec(model: Any) -> Any:
    """Return patsy's or formulaic's description of a model's design, if it has one."""
    return getattr(model.data, _SPEC, None)


def set_spec(model: Any, spec: Any) -> None:
    setattr(model.data, _SPEC, spec)


def without_spec(data: Any) -> Any:
    """Copy a model's data without the spec, which statsmodels would evaluate again on loading."""
    twin = object.__new__(type(data))
    vars(twin).update({name: value for name, value in vars(data).items() if name != _SPEC})
    return twin


def without_formula(results: Any) -> Any:
    """Return a twin of some results that takes a design matrix wherever it is given data."""
    twin, model = (object.__new__(type(one)) for one in (results, results.model))
    vars(model).update(vars(results.model), has_formula=False)
    vars(model).pop("formula", None)
    vars(twin).update(vars(results), model=model)
    return twin


def unwrapped(results: Any) -> Any:
    return getattr(results, "_results", results)


def estimates(results: Any) -> dict[str, Any]:
    """Collect what a fit found and how its errors were computed, from which all else follows."""
    results = unwrapped(results)
    settings = {name: vars(results)[name] for name in _INFERENCE + _OUTCOME if name in vars(results)}
    settings["use_t"] = results.use_t
    settings["cov_kwds"] = {k: v for k, v in results.cov_kwds.items() if not callable(v)}
    if "fit_history" in settings:
        settings["fit_history"] = {"iteration": settings["fit_history"].get("iteration", 0)}
        settings["mle_settings"] = {"optimizer": getattr(results, "method", "")}
    if hasattr(results, "constraints"):
        settings |= {name: getattr(results, name) for name in ("k_constr", "df_model", "df_resid")}
        settings["constraints"] = (*results.constraints, list(results.constraints.variable_names))
    return {
        "params": results.params,
        "normalized_cov_params": results.normalized_cov_params,
        "scale": results.scale,
        "scaletype": getattr(results.model, "scaletype", None),
        "settings": settings,
    }


def apply_settings(results: Any, estimates: dict[str, Any]) -> None:
    for name, value in estimates["settings"].items():
        setattr(results, name, LinearConstraints(*value) if name == "constraints" else value)


def fit_options(results: Any) -> dict[str, Any]:
    """Return the options of ``fit`` that give these results' kind of scale and covariance."""
    given = ("groups", "time", "maxlags", "use_correction", "weights_func", "scale")
    keywords = {name: value for name, value in results.cov_kwds.items() if name in given}
    options = {"cov_type": results.cov_type, "cov_kwds": keywords, "use_t": results.use_t}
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


def with_notes(summary: Any, notes: list[str]) -> Any:
    """Add lines under a summary, and keep names in it from being read as HTML."""
    if notes:
        summary.tables.append(_TextTable([[note] for note in notes], data_aligns="l"))
    for table in summary.tables:
        table.__class__ = _TextTable
    return summary


class _TextTable(SimpleTable):
    """A table whose cells, which hold users' names, stay text in HTML."""

    def as_html(self, **options: Any) -> str:
        twin = copy.deepcopy(self)
        for cell in (cell for row in twin for cell in row if isinstance(cell.data, str)):
            cell.data = html.escape(cell.data, quote=False)
        return SimpleTable.as_html(twin, **options)
