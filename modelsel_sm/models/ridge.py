"""A fitted ridge regression."""

import pandas as pd

from modelsel_sm import saving
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.models.predictor import Predictor
from modelsel_sm.support.arrays import FloatArray


class RidgeModel(Predictor):
    """A fitted ridge regression. It keeps none of the training rows.

    Attributes
    ----------
    alpha : float
    params : Series
        On the scale of the original columns, with one for every level of a factor.

    Examples
    --------
    >>> model = ms.select("mpg ~ weight + year", auto, ms.Ridge(alpha=[10])).best()
    >>> model.params.round(3).to_dict()
    {'Intercept': -14.191, 'weight': -0.006, 'year': 0.749}
    """

    def __init__(self, design: Design, alpha: float, params: FloatArray) -> None:
        super().__init__(design.without_rows())
        self.alpha = alpha
        self.params = pd.Series(params, design.layout.labels)

    def _predict(self, rows: Rows) -> FloatArray:
        offset = self._design.offset(rows)
        linear = self._design.matrix(rows) @ self.params.to_numpy()
        return linear if offset is None else linear + offset

    def __repr__(self) -> str:
        return f"RidgeModel({self._design.formula.text()!r}, alpha={self.alpha:g})"

    def __reduce__(self) -> tuple[object, ...]:
        params = self.params.to_numpy()
        return saving.reduced(
            "ridge", design=self._design.state(), alpha=self.alpha, params=params
        )


@saving.loader("ridge")
def _load(state: saving.State) -> RidgeModel:
    design = Design.from_state(state["design"])
    return RidgeModel(design, state["alpha"], state["params"])
