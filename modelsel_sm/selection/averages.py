"""Models that predict through a selection: averages, and users' own candidates."""

from typing import Any, Protocol

import numpy as np
import pandas as pd

from modelsel_sm import saving
from modelsel_sm.core.abilities import Predictions
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.sample import DataLike
from modelsel_sm.data.rows import Rows
from modelsel_sm.models.generalized_notes import check_means
from modelsel_sm.models.predictor import Predictor
from modelsel_sm.selection.weighting import Mixture
from modelsel_sm.support.arrays import FloatArray

UNLISTED = "(unlisted subsets)"


class _HasPath(Protocol):
    @property
    def path(self) -> Candidates: ...


def predicting(path: Candidates) -> Predictions:
    if not isinstance(path, Predictions):
        raise ValueError(
            "One of these fits has no single mean to predict. Take the fit with "
            "sel.best() or sel.model(label), and use its own predict."
        )
    return path


class Average(Predictor):
    """A weighted average of the candidates' predictions.

    Attributes
    ----------
    weights : Series
        By candidate, and summing to 1. Subsets that the table does not list share one
        last entry.
    weights_se : Series
        Their standard errors if the subsets were sampled, and otherwise 0.

    Examples
    --------
    >>> sel = ms.select("mpg ~ weight", auto, ms.Polynomial(max_degree=3))
    >>> average = sel.average("aic")
    >>> average.weights.round(2).tolist()
    [0.0, 0.0, 0.73, 0.27]
    """

    def __init__(self, selection: _HasPath, mixture: Mixture) -> None:
        path = selection.path
        super().__init__(path.sample.design, path.sample.predicts_labels)
        self._selection = selection
        self._mixture = mixture
        self.weights = pd.Series(
            mixture.listed, pd.Index(path.labels, name="candidate"), name="weight"
        )
        self.weights_se = pd.Series(
            mixture.listed_error, self.weights.index, name="weight_se"
        )
        if (rest := 1 - mixture.listed.sum()) > 1e-9:
            self.weights[UNLISTED] = rest
            self.weights_se[UNLISTED] = mixture.listed_error.sum()

    def _read(self, new_data: DataLike) -> Rows:
        return predicting(self._selection.path).read(new_data)

    def _predict(self, rows: Rows) -> FloatArray:
        path = predicting(self._selection.path)
        with path.sample.computing():
            means = self._mixture.predict(path, rows)
        check_means(means, path.sample.fitted_family)
        return means

    def __repr__(self) -> str:
        heaviest = self.weights[self.weights >= 0.005].nlargest(5)
        shares = ", ".join(
            f"{label}: {weight:.2f}" for label, weight in heaviest.items()
        )
        if heaviest.sum() < 0.995:
            shares += ", ..."
        return f"Average({shares})"

    def __reduce__(self) -> tuple[Any, ...]:
        return saving.reduced(
            "average", selection=self._selection, mixture=tuple(self._mixture)
        )


def single(selection: _HasPath, place: int) -> Average:
    weights = np.eye(1, len(selection.path), place)[0]
    return Average(selection, Mixture(weights))


@saving.loader("average")
def _load(state: saving.State) -> Average:
    return Average(state["selection"], Mixture(*state["mixture"]))
