"""From class probabilities to the user's labels."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from modelsel_sm.support.arrays import FloatArray


def _per_class(probabilities: FloatArray) -> FloatArray:
    """Give two classes a column each, as more than two already have."""
    if probabilities.ndim == 2:
        return probabilities
    return np.column_stack([1 - probabilities, probabilities])


def class_labels(
    probabilities: FloatArray, classes: tuple[Hashable, ...]
) -> NDArray[np.generic]:
    """Pick the likeliest label, or the first of a tie. NaN gives a missing label."""
    shares = _per_class(probabilities)
    is_top = shares > shares.max(axis=1, keepdims=True) - 1e-9
    picks = is_top.argmax(axis=1)
    picks[np.isnan(shares[:, 0])] = -1  # no class has this place
    return pd.Series(classes).reindex(picks).to_numpy()


def class_probabilities(
    probabilities: FloatArray, classes: tuple[Hashable, ...], index: pd.Index | None
) -> pd.DataFrame:
    return pd.DataFrame(_per_class(probabilities), index, list(classes))
