"""The insides of statsmodels' models, and of the ``data`` that each holds."""

from collections.abc import Hashable
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import statsmodels
from statsmodels.base.data import ModelData, PandasData
from statsmodels.base.model import Model
from statsmodels.genmod.generalized_linear_model import GLM

from modelsel_sm.support.arrays import BoolArray, IntArray

Spec: TypeAlias = Any
"""patsy's ``DesignInfo`` or formulaic's ``ModelSpec``. They share no base class."""

SPEC = "design_info" if statsmodels.__version__.startswith("0.14") else "model_spec"

_Copied = TypeVar("_Copied")


def twin(original: _Copied, **changes: object) -> _Copied:
    """Make a shallow copy. ``copy.copy`` would go through the saved state."""
    copied = object.__new__(type(original))
    vars(copied).update(vars(original), **changes)
    return copied


def twin_model(model: Model) -> Model:
    """Return a copy whose attributes, and those of its data, may be replaced."""
    data = twin(model.data, _cache=dict(model.data._cache))
    return twin(model, data=data)


# The formula.


def get_spec(model: Model) -> Spec | None:
    """Return the description of a model's terms. A model of arrays has none."""
    return getattr(model.data, SPEC, None)


def set_spec(model: Model, spec: Spec) -> None:
    setattr(model.data, SPEC, spec)


def without_spec(data: ModelData) -> ModelData:
    """Copy a model's data without the spec, which loading would evaluate again."""
    copied = twin(data)
    vars(copied).pop(SPEC, None)
    return copied


def set_formula(model: Model, text: str, frame: pd.DataFrame, spec: Spec) -> None:
    """Leave on a model what ``from_formula`` would have."""
    model.formula = text
    model.data.formula = text
    model.data.frame = frame
    set_spec(model, spec)


# The options.


def constructor_options(model: Model) -> dict[str, Any]:
    """Return the weights, offset and so on, as the model was given them."""
    return model._get_init_kwds()


def pass_on_option(model: Model, name: str) -> None:
    """Have statsmodels give this attribute to the models that it makes like this."""
    model._init_keys.append(name)


def scale_option(model: Model) -> str | float | None:
    """Return the ``scale`` that a GLM was last fitted with."""
    return model.scaletype if isinstance(model, GLM) else None


def set_trials(model: GLM) -> None:
    """Tell the family the binomial trials, as statsmodels' own fit would."""
    model.family.n = model.n_trials


# The rows and columns.


def has_labels(model: Model) -> bool:
    return isinstance(model.data, PandasData)


def row_labels(model: Model) -> pd.Index | None:
    return model.data.row_labels


def column_labels(model: Model) -> list[Hashable]:
    """Return the columns of the frame given as ``exog``. An array has none."""
    return list(getattr(model.data.orig_exog, "columns", ()))


def with_columns(model: Model, columns: IntArray) -> Model:
    """Make the same model of some of its columns."""
    names = [model.exog_names[i] for i in columns]
    exog = pd.DataFrame(model.exog[:, columns], row_labels(model), names)
    endog = model.data.orig_endog
    return type(model)(endog, exog, **constructor_options(model))


def missing_rows(model: Model) -> list[int]:
    """Return the positions of the incomplete rows that the model dropped."""
    # Under missing="none", statsmodels does not set this.
    return list(getattr(model.data, "missing_row_idx", ()))


def keep_rows(model: Model, is_kept: BoolArray) -> None:
    """Record the unmarked rows of a model's data as missing. Give it a twin."""
    labels = row_labels(model)
    if labels is not None:
        model.data._cache["row_labels"] = labels[is_kept]
    missing = missing_rows(model)
    complete = np.delete(np.arange(len(is_kept) + len(missing)), missing)
    model.data.missing_row_idx = [*missing, *complete[~is_kept]]


def has_weight(model: Model) -> BoolArray:
    """Mark the rows of an OLS, WLS or GLM model whose weight is not 0."""
    is_glm = isinstance(model, GLM)
    weights = model.var_weights * model.n_trials if is_glm else model.weights
    return np.broadcast_to(weights > 0, len(model.endog))


def used_rows(model: Model) -> BoolArray:
    """Mark the rows of a stock model's data that are complete and have some weight."""
    missing = missing_rows(model)
    is_used = np.ones(len(model.endog) + len(missing), dtype=bool)
    is_used[missing] = False
    is_used[np.flatnonzero(is_used)] = has_weight(model)
    return is_used
