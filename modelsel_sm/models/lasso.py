"""A fitted lasso or elastic net."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from modelsel_sm import saving
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.models.choice import Choice
from modelsel_sm.models.penalised import Facts, ModelSummary, PenalisedModel
from modelsel_sm.support.arrays import FloatArray, IntArray


class Penalty(NamedTuple):
    alpha: float
    l1_ratio: float
    adaptive: bool
    relaxation: float


class Estimates(NamedTuple):
    """The coefficients of the terms that a model has."""

    terms: tuple[str, ...]
    values: FloatArray
    """For each column of the model's own design."""
    deviations: FloatArray
    """Those columns' standard deviations."""
    places: IntArray
    """Where they are among ``labels``."""
    labels: list[str]
    """The columns of the whole formula."""


class LassoModel(PenalisedModel):
    """A fitted lasso or elastic net. It keeps none of the training rows.

    To predict, it needs only the variables of its own terms.

    Attributes
    ----------
    alpha, l1_ratio : float
    relaxation : float
        The share of the way to the unpenalised fit of the same terms.
    terms : tuple of str
        Those that are in the model.
    params : Series
        On the scale of the original columns, with 0 for those of the other terms.
    complexity : float
        The effective degrees of freedom.

    Examples
    --------
    >>> formula = "mpg ~ weight + year + acceleration"
    >>> model = ms.select(formula, auto, ms.Lasso(alpha=1)).best()
    >>> model.params.round(3).to_dict()
    {'Intercept': -1.253, 'weight': -0.006, 'year': 0.55, 'acceleration': 0.0}
    >>> model.terms
    ('weight', 'year')
    """

    def __init__(
        self, design: Design, facts: Facts, penalty: Penalty, estimates: Estimates
    ) -> None:
        super().__init__(design, facts)
        self.choice: Choice | None = None
        self._penalty = penalty
        self._estimates = estimates
        self.alpha = penalty.alpha
        self.l1_ratio = penalty.l1_ratio
        self.relaxation = penalty.relaxation
        self.terms = estimates.terms
        params = np.zeros(len(estimates.labels))
        params[estimates.places] = estimates.values
        self.params = pd.Series(params, estimates.labels)

    def _terms_sum(self, rows: Rows) -> FloatArray:
        return self._design.matrix(rows) @ self._estimates.values

    def summary(self) -> ModelSummary:
        """Return its terms' coefficients, also per standard deviation of a column.

        A winner's also has its terms' unpenalised ``refit``, with the 95% limits and
        p-values of :meth:`Selection.inference`, if those are quick to find.
        """
        _, values, deviations, places, labels = self._estimates
        standardised = values * deviations
        standardised[: int(self._design.formula.intercept)] = np.nan
        columns = {"estimate": values, "standardised": standardised}
        table = pd.DataFrame(columns, [labels[place] for place in places])
        notes = []
        if dropped := len(labels) - len(places):
            are = "coefficient is" if dropped == 1 else "coefficients are"
            notes.append(f"{dropped:,} more {are} 0.")
        table = table.iloc[np.argsort(places)]
        corrected = None if self.choice is None else self.choice.table(None, 0.05)
        if corrected is not None:
            refit = corrected.rename(columns={"estimate": "refit"})
            table = pd.concat([table, refit], axis=1)
            notes.append(
                "refit has no penalty. Its p-values and 95% limits are valid given "
                "that these terms were chosen."
            )
        elif self.choice is not None:
            notes.append(
                "For p-values that allow for the search, call sel.inference()."
            )
        return self._summary(self._title(), table, notes)

    def _title(self) -> str:
        alpha, l1_ratio, adaptive, relaxation = self._penalty
        name = "lasso" if l1_ratio == 1 else "elastic net"
        name = f"Adaptive {name}" if adaptive else name.capitalize()
        title = f"{name} at alpha={alpha:g}"
        if l1_ratio != 1:
            title += f", l1_ratio={l1_ratio:g}"
        if relaxation:
            title += f", relaxation={relaxation:g}"
        return title

    def __repr__(self) -> str:
        return f"LassoModel({self._design.formula.text()!r}, alpha={self.alpha:g})"

    def __reduce__(self) -> tuple[object, ...]:
        return saving.reduced(
            "lasso",
            design=self._design.state(),
            facts=self._facts.state(),
            penalty=self._penalty._asdict(),
            estimates=self._estimates._asdict(),
            choice=self.choice and self.choice.state(None),
        )


@saving.loader("lasso")
def _load(state: saving.State) -> LassoModel:
    model = LassoModel(
        Design.from_state(state["design"]),
        Facts.from_state(state["facts"]),
        Penalty(**state["penalty"]),
        Estimates(**state["estimates"]),
    )
    model.choice = Choice.from_state(state["choice"], None)
    return model
