"""Pickle a statsmodels fit so that it loads where its formula's names are unknown."""

import io
import pickle
from typing import Any

import cloudpickle
import numpy as np
from statsmodels.base.data import ModelData
from statsmodels.base.model import Results

from modelsel_sm.design.design import Design
from modelsel_sm.models import compat
from modelsel_sm.models.arguments import GivenAs


class _Pickler(cloudpickle.Pickler):
    """Leaves out a model's spec, for which statsmodels would run the formula again."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModelData):
            return object.__new__, (type(value),), vars(compat.without_spec(value))
        if type(value).__name__ == "DesignInfo":
            # Some models, such as OrderedModel, keep more of these. This loads as None.
            return dict.get, ({}, None)
        if isinstance(value, np.flatiter):  # ConditionalLogit keeps its groups so
            return np.asarray, (value.copy(),)
        return super().reducer_override(value)


def pack_foreign(results: Results) -> bytes:
    packed = io.BytesIO()
    _Pickler(packed).dump(results)
    return packed.getvalue()


def unpack_foreign(packed: bytes, design: Design, given_as: GivenAs) -> Results:
    """Load a fit, and give it the design's spec so that it predicts from a frame."""
    results = pickle.loads(packed)
    if given_as != "formula" or compat.get_spec(results.model) is not None:
        return results
    spec = design.layout.design_info
    if len(spec.column_names) > results.model.exog.shape[1]:
        # An ordered model has thresholds in place of its formula's intercept.
        spec = spec.subset([name for name in spec.term_names if name != "Intercept"])
    compat.set_spec(results.model, spec)
    return results
