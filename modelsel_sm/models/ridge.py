"""A fitted ridge regression."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from modelsel_sm import saving
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.kernels.ridge import Directions
from modelsel_sm.models.penalised import Facts, ModelSummary, ModelWithIntervals
from modelsel_sm.support.arrays import FloatArray


class Spread(NamedTuple):
    """What intervals need beside the coefficients."""

    centre: FloatArray
    axes: FloatArray
    singular: FloatArray
    scales: FloatArray
    """1/sd for each penalised column."""
    root: FloatArray
    """Of the posterior covariance along the directions."""


class RidgeModel(ModelWithIntervals):
    """A fitted ridge regression. It keeps none of the training rows.

    Attributes
    ----------
    alpha : float
    params : Series
        On the scale of the original columns, with one for every level of a factor.
    complexity : float
        The effective degrees of freedom.

    Examples
    --------
    >>> model = ms.select("mpg ~ weight + year", auto, ms.Ridge(alpha=[10])).best()
    >>> model.params.round(3).to_dict()
    {'Intercept': -14.191, 'weight': -0.006, 'year': 0.749}
    """

    def __init__(
        self,
        design: Design,
        facts: Facts,
        alpha: float,
        params: FloatArray,
        spread: Spread | None,
    ) -> None:
        super().__init__(design, facts)
        self.alpha = alpha
        self.params = pd.Series(params, design.layout.labels)
        self._spread = spread

    def _terms_sum(self, rows: Rows) -> FloatArray:
        return self._design.matrix(rows) @ self.params.to_numpy()

    def _known_spread(self) -> Spread:
        if self._spread is None:
            raise ValueError(
                "This model was saved by release 0.1.0, with its coefficients alone. "
                "Fit it again for intervals and a summary."
            )
        return self._spread

    def _unit_variance(self, rows: Rows) -> FloatArray:
        centre, axes, singular, scales, root = self._known_spread()
        intercept = self._design.formula.intercept
        matrix = self._design.slope_matrix(rows)
        scores = Directions(centre, axes, singular).scores(matrix, intercept)
        variance = np.square(root.T @ scores).sum(axis=0)
        if not self.alpha or len(singular) == len(scales):
            return variance
        # Where the training rows say nothing, the prior's variance 1/alpha is left.
        whole = np.square((matrix - centre) * scales).sum(axis=1)
        unseen = whole - np.square(scores[int(intercept) :]).sum(axis=0)
        return variance + np.where(unseen > 1e-10 * whole, unseen, 0) / self.alpha

    def summary(self) -> ModelSummary:
        """Return the coefficients, also per standard deviation of their columns."""
        scales = self._known_spread().scales
        slopes = self.params.iloc[len(self.params) - len(scales) :]
        standardised = slopes / np.where(scales > 0, scales, np.inf)
        table = self.params.to_frame("estimate").assign(standardised=standardised)
        return self._summary(f"Ridge at alpha={self.alpha:g}", table)

    def __repr__(self) -> str:
        return f"RidgeModel({self._design.formula.text()!r}, alpha={self.alpha:g})"

    def __reduce__(self) -> tuple[object, ...]:
        return saving.reduced(
            "ridge",
            design=self._design.state(),
            facts=self._facts.state(),
            alpha=self.alpha,
            params=self.params.to_numpy(),
            spread=self._spread and self._spread._asdict(),
        )


@saving.loader("ridge")
def _load(state: saving.State) -> RidgeModel:
    return RidgeModel(
        Design.from_state(state["design"]),
        Facts.from_state(state["facts"]),
        state["alpha"],
        state["params"],
        state["spread"] and Spread(**state["spread"]),
    )
