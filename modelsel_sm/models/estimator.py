"""An estimator with scikit-learn's interface, fitted to a design."""

import copy
import inspect
from typing import Any

import numpy as np
import pandas as pd

from modelsel_sm import saving
from modelsel_sm.arrays import FloatArray
from modelsel_sm.design.design import Design
from modelsel_sm.design.rows import Rows
from modelsel_sm.losses import one_hot
from modelsel_sm.models.predictor import Predictor, class_axis, on_complete_rows


def is_classifier(estimator: Any) -> bool:
    if hasattr(estimator, "__sklearn_tags__"):
        return estimator.__sklearn_tags__().estimator_type == "classifier"
    return getattr(estimator, "_estimator_type", None) == "classifier"


def fresh_copy(estimator: Any, seed: int) -> Any:
    """Copy an estimator unfitted, and seed whatever randomness the user left to chance."""
    twin = (
        estimator.__sklearn_clone__() if hasattr(estimator, "__sklearn_clone__") else copy.deepcopy(estimator)
    )
    if hasattr(twin, "get_params"):
        options = twin.get_params()
        twin.set_params(**{k: seed for k, v in options.items() if k.endswith("random_state") and v is None})
    return twin


def fit_estimator(estimator: Any, design: Design, matrix: FloatArray, seed: int) -> Any:
    twin, options = fresh_copy(estimator, seed), {}
    if design.weights is not None:
        name, last = getattr(twin, "steps", [("", twin)])[-1]
        if "sample_weight" not in inspect.signature(last.fit).parameters:
            raise ValueError(
                f"{type(last).__name__} takes no sample_weight. Leave weights out, or leave it out."
            )
        options[f"{name}__sample_weight" if name else "sample_weight"] = design.weights
    y = design.y if design.classes is None else np.array(design.classes)[design.y.astype(int)]
    twin.fit(matrix, y, **options)
    return twin


def predict_estimator(estimator: Any, design: Design, matrix: FloatArray, votes: bool) -> FloatArray:
    """Predict numbers or class probabilities. With ``votes``, the estimator's own label gets 1."""

    def predict(complete: FloatArray) -> FloatArray:
        if design.classes is None:
            return np.asarray(estimator.predict(complete), dtype=float).reshape(len(complete))
        places = pd.Index(np.array(design.classes)).get_indexer
        if votes or not hasattr(estimator, "predict_proba"):
            shares = one_hot(places(estimator.predict(complete)), len(design.classes))
        else:
            shares = np.zeros((len(complete), len(design.classes)))
            known = getattr(estimator, "classes_", sorted(design.classes))
            shares[:, places(known)] = estimator.predict_proba(complete)
        return shares if class_axis(design) else shares[:, 1]

    return on_complete_rows(matrix, class_axis(design), predict)


class EstimatorModel(Predictor):
    """A fitted estimator behind its formula. It predicts from a frame, in the user's labels.

    Attributes
    ----------
    estimator : object
        The fitted copy.
    features : list of str
        The names of the columns that it was given.
    classes : tuple or None

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> trees = ms.Estimators({"stump": DecisionTreeRegressor(max_depth=1)})
    >>> model = ms.select("mpg ~ weight + year", auto, trees).best()
    >>> model.features[model.estimator.tree_.feature[0]]
    'weight'
    """

    def __init__(self, design: Design, estimator: Any) -> None:
        super().__init__(design.without_rows())
        self.estimator, self.features = estimator, design.layout.labels

    def _decide(self, rows: Rows) -> FloatArray:
        return predict_estimator(self.estimator, self._design, self._design.matrix(rows), True)

    def _predict(self, rows: Rows) -> FloatArray:
        if self.classes is not None and not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"{type(self.estimator).__name__} gives no probabilities. Use predict(new_data)."
            )
        return predict_estimator(self.estimator, self._design, self._design.matrix(rows), False)

    def __repr__(self) -> str:
        return f"EstimatorModel({self._design.inputs_text()!r}, {self.estimator!r})"

    def __reduce__(self) -> tuple[object, ...]:
        return saving.reduced(
            "estimator", design=self._design.state(), estimator=saving.pack_code(self.estimator)
        )


@saving.loader("estimator")
def _load(state: saving.State) -> EstimatorModel:
    return EstimatorModel(Design.from_state(state["design"]), saving.unpack_code(state["estimator"]))
