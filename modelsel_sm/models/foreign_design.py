"""The design of a statsmodels fit whose class changed the data that it was given."""

from collections.abc import Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from modelsel_sm.design.design import Design
from modelsel_sm.models import compat
from modelsel_sm.models.api import design_of_fit
from modelsel_sm.models.foreign import CLASS_SHARES, is_a


def design_of_foreign(results: Any, namespace: Mapping[str, Any]) -> tuple[Design, str]:
    """Return a fit's design and its source. See ``design_of_fit``."""
    model = compat.unwrapped(results).model
    if is_a(model, "OrderedModel") and hasattr(model, "formula"):
        results = SimpleNamespace(model=_with_intercept(model))
    elif is_a(model, "TruncatedLFGeneric"):
        results = SimpleNamespace(model=_with_truncated_rows_missing(model))
    design, source = design_of_fit(results, namespace)
    if is_a(model, *CLASS_SHARES):
        # Such a model numbers its own classes, and only its likelihood is used.
        design = replace(design, classes=None)
    return design, source


def _twin(model: Any) -> Any:
    """Return a copy whose attributes, and those of its data, may be replaced."""
    twin = object.__new__(type(model))
    vars(twin).update(vars(model))
    twin.data = object.__new__(type(model.data))
    vars(twin.data).update(vars(model.data), _cache=dict(model.data._cache))
    return twin


def _with_intercept(model: Any) -> Any:
    """An ordered model codes its factors against an intercept, and then drops that."""
    twin = _twin(model)
    ones = np.ones((len(model.endog), 1))
    twin.exog = ones if model.exog is None else np.hstack([ones, model.exog])
    return twin


def _with_truncated_rows_missing(model: Any) -> Any:
    """A truncated model drops the counts it cannot have, but keeps their labels."""
    twin = _twin(model)
    is_kept = model.data.endog > model.truncation
    labels = model.data.row_labels
    if labels is not None:
        twin.data._cache["row_labels"] = labels[is_kept]
    missing = list(getattr(model.data, "missing_row_idx", ()))
    complete = np.delete(np.arange(len(is_kept) + len(missing)), missing)
    twin.data.missing_row_idx = [*missing, *complete[~is_kept]]
    return twin
