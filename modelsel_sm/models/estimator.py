"""An estimator with scikit-learn's interface, fitted to a design."""

import copy

import numpy as np
import pandas as pd

from modelsel_sm import saving
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.families.losses import one_hot
from modelsel_sm.models.estimator_parts import Estimator, picked_names
from modelsel_sm.models.estimator_weights import routing, weight_options
from modelsel_sm.models.predictor import Predictor, class_axis, on_complete_rows
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import listing

_TAKES_FRAME = "_modelsel_sm_takes_frame"
"""Marks a copy that was fitted to a frame. It is saved with it, so must not change."""


def is_classifier(estimator: Estimator) -> bool:
    if hasattr(estimator, "__sklearn_tags__"):
        return estimator.__sklearn_tags__().estimator_type == "classifier"
    return getattr(estimator, "_estimator_type", None) == "classifier"


def fresh_copy(estimator: Estimator, seed: int) -> Estimator:
    """Copy an estimator unfitted, and seed any randomness that is left to chance."""
    if hasattr(estimator, "__sklearn_clone__"):
        twin = estimator.__sklearn_clone__()
    else:
        twin = copy.deepcopy(estimator)
    if hasattr(twin, "get_params"):
        unseeded = [
            name
            for name, value in twin.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        twin.set_params(**dict.fromkeys(unseeded, seed))
    return twin


def fit_estimator(
    estimator: Estimator, design: Design, matrix: FloatArray, seed: int
) -> Estimator:
    """Fit a copy to the columns: as an array, unless it needs their names."""
    if names := picked_names(estimator):
        try:
            return _fit_copy(estimator, design, matrix, seed, as_frame=True)
        except (KeyError, ValueError) as error:
            labels = design.layout.labels
            if unknown := [name for name in names if name not in labels]:
                raise ValueError(
                    f"{type(estimator).__name__} picks {listing(unknown)}, but its "
                    f"columns are {listing(labels, 20)}. Pick among those: a factor "
                    "comes with an indicator for each level, and needs no encoder."
                ) from error
            raise
    try:
        return _fit_copy(estimator, design, matrix, seed, as_frame=False)
    except Exception as error:
        # Only trying tells whether the user's own code wants x[:, 0] or x["age"].
        try:
            return _fit_copy(estimator, design, matrix, seed, as_frame=True)
        except Exception as second:
            if str(second) != str(error):
                error.add_note(f"Given a DataFrame instead, it raised {second!r}.")
        raise


def _fit_copy(
    estimator: Estimator,
    design: Design,
    matrix: FloatArray,
    seed: int,
    *,
    as_frame: bool,
) -> Estimator:
    twin = fresh_copy(estimator, seed)
    x = _named(matrix, design) if as_frame else matrix
    y = design.y
    if design.classes is not None:
        y = np.array(design.classes)[y.astype(int)]
    if design.weights is None:
        twin.fit(x, y)
    else:
        options, is_routed = weight_options(twin, design.weights)
        with routing(is_routed):
            twin.fit(x, y, **options)
    if as_frame:
        setattr(twin, _TAKES_FRAME, True)
    return twin


def _named(matrix: FloatArray, design: Design) -> pd.DataFrame:
    return pd.DataFrame(matrix, columns=design.layout.labels)


def predict_estimator(
    estimator: Estimator, design: Design, matrix: FloatArray, votes: bool
) -> FloatArray:
    """Predict numbers or class probabilities.

    With ``votes``, the label that the estimator itself predicts gets probability 1.
    """

    def predict(complete: FloatArray) -> FloatArray:
        x = _named(complete, design) if hasattr(estimator, _TAKES_FRAME) else complete
        if design.classes is None:
            return np.asarray(estimator.predict(x), dtype=float).reshape(len(x))
        places = pd.Index(np.array(design.classes)).get_indexer
        if votes or not hasattr(estimator, "predict_proba"):
            shares = one_hot(places(estimator.predict(x)), len(design.classes))
        else:
            shares = np.zeros((len(x), len(design.classes)))
            known = getattr(estimator, "classes_", sorted(design.classes))
            shares[:, places(known)] = estimator.predict_proba(x)
        return shares if class_axis(design) else shares[:, 1]

    return on_complete_rows(matrix, class_axis(design), predict)


class EstimatorModel(Predictor):
    """A fitted estimator that predicts from a frame, in the user's labels.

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

    def __init__(self, design: Design, estimator: Estimator) -> None:
        super().__init__(design.without_rows())
        self.estimator = estimator
        self.features = design.layout.labels

    def _decide(self, rows: Rows) -> FloatArray:
        matrix = self._design.matrix(rows)
        return predict_estimator(self.estimator, self._design, matrix, votes=True)

    def _predict(self, rows: Rows) -> FloatArray:
        if self.classes is not None and not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"{type(self.estimator).__name__} gives no probabilities. "
                "Use predict(new_data)."
            )
        matrix = self._design.matrix(rows)
        return predict_estimator(self.estimator, self._design, matrix, votes=False)

    def __repr__(self) -> str:
        return f"EstimatorModel({self._design.inputs_text()!r}, {self.estimator!r})"

    def __reduce__(self) -> tuple[object, ...]:
        return saving.reduced(
            "estimator",
            design=self._design.state(),
            estimator=saving.pack_code(self.estimator),
        )


@saving.loader("estimator")
def _load(state: saving.State) -> EstimatorModel:
    design = Design.from_state(state["design"])
    return EstimatorModel(design, saving.unpack_code(state["estimator"]))
