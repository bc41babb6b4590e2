"""The design of a statsmodels fit whose class changed the data that it was given."""

from collections.abc import Mapping
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from statsmodels.base.model import Model, Results

from modelsel_sm.design.design import Design
from modelsel_sm.models import compat
from modelsel_sm.models.api import design_of_fit
from modelsel_sm.models.arguments import GivenAs
from modelsel_sm.models.foreign import CLASS_SHARES, is_a


def design_of_foreign(
    results: Results, namespace: Mapping[str, object]
) -> tuple[Design, GivenAs]:
    """Return a fit's design and how it was given. See ``design_of_fit``."""
    model = compat.unwrapped(results).model
    if is_a(model, "OrderedModel") and hasattr(model, "formula"):
        results = SimpleNamespace(model=_with_intercept(model))
    elif is_a(model, "TruncatedLFGeneric"):
        results = SimpleNamespace(model=_with_truncated_rows_missing(model))
    design, given_as = design_of_fit(results, namespace)
    if is_a(model, *CLASS_SHARES):
        # Such a model numbers its own classes, and only its likelihood is used.
        design = replace(design, classes=None)
    return design, given_as


def _with_intercept(model: Model) -> Model:
    """An ordered model codes its factors against an intercept, and then drops that."""
    twin = compat.twin_model(model)
    ones = np.ones((len(model.endog), 1))
    twin.exog = ones if model.exog is None else np.hstack([ones, model.exog])
    return twin


def _with_truncated_rows_missing(model: Model) -> Model:
    """A truncated model drops the counts it cannot have, but keeps their labels."""
    twin = compat.twin_model(model)
    compat.keep_rows(twin, model.data.endog > model.truncation)
    return twin
