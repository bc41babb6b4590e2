"""From class probabilities to the user's labels."""

from typing import Any

import numpy as np
import pandas as pd

from modelsel_sm.support.arrays import FloatArray


def _per_class(probabilities: FloatArray) -> FloatArray:
    return (
        probabilities
        if probabilities.ndim == 2
        else np.column_stack([1 - probabilities, probabilities])
    )


def class_labels(probabilities: FloatArray, classes: tuple[Any, ...]) -> Any:
    """Pick the likeliest label, the first if several tie, and a missing value where inputs lack."""
    shares = _per_class(probabilities)
    picks = (shares > shares.max(axis=1, keepdims=True) - 1e-9).argmax(axis=1)
    picks[np.isnan(shares[:, 0])] = -1
    return pd.Series(classes).reindex(picks).to_numpy()


def class_probabilities(
    probabilities: FloatArray, classes: tuple[Any, ...], index: pd.Index | None
) -> pd.DataFrame:
    return pd.DataFrame(_per_class(probabilities), index, list(classes))
