"""The base of the fitted models that are not statsmodels results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd

from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.models.arguments import Data
from modelsel_sm.models.classes import class_labels, class_probabilities
from modelsel_sm.support.arrays import FloatArray


class Predictor(ABC):
    """A fitted model that predicts from a frame."""

    def __init__(self, design: Design, gives_labels: bool | None = None) -> None:
        self._design = design
        if gives_labels is None:
            gives_labels = design.classes is not None
        self._gives_labels = gives_labels

    @property
    def classes(self) -> tuple[Hashable, ...] | None:
        """The labels of a classifier, or None."""
        return self._design.classes

    @abstractmethod
    def _predict(self, rows: Rows) -> FloatArray:
        """Return numbers, or class probabilities."""

    def _read(self, new_data: Data) -> Rows:
        return self._design.read(new_data)

    def _decide(self, rows: Rows) -> FloatArray:
        """Return the probabilities that the label is read from."""
        return self._predict(rows)

    def predict(self, new_data: Data) -> pd.Series:
        """Predict numbers or labels, on the new data's index.

        A row with a missing input gets a missing value.
        """
        rows = self._read(new_data)
        if self._gives_labels and self.classes is not None:
            return pd.Series(class_labels(self._decide(rows), self.classes), rows.index)
        return pd.Series(self._predict(rows), rows.index)

    def predict_proba(self, new_data: Data) -> pd.DataFrame:
        """Return the probability of each class, with the labels as columns."""
        if self.classes is None:
            raise ValueError(
                "This model predicts numbers, not classes. Use predict(new_data)."
            )
        rows = self._read(new_data)
        return class_probabilities(self._predict(rows), self.classes, rows.index)


def on_complete_rows(
    matrix: FloatArray,
    shape: tuple[int, ...],
    predict: Callable[[FloatArray], FloatArray],
) -> FloatArray:
    """Predict from the complete rows, and give the rest NaN of that shape."""
    is_complete = ~np.isnan(matrix).any(axis=1)
    if len(matrix) and is_complete.all():
        return predict(matrix)
    predictions = np.full((len(matrix), *shape), np.nan)
    if is_complete.any():
        predictions[is_complete] = predict(matrix[is_complete])
    return predictions


def class_axis(design: Design) -> tuple[int, ...]:
    """Return the extra axis that predictions have for more than two classes."""
    count = len(design.classes or ())
    return (count,) if count > 2 else ()
