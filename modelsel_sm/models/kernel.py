"""A fitted kernel ridge regression."""

import numpy as np
import pandas as pd

from modelsel_sm import saving
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.formulas.formula import term_label
from modelsel_sm.kernels.similarity import Similarity
from modelsel_sm.models.penalised import Facts, ModelSummary, PenalisedModel
from modelsel_sm.support.arrays import FloatArray, row_blocks


class KernelModel(PenalisedModel):
    """A fitted kernel ridge regression. It keeps the ranks of its landmark rows.

    Attributes
    ----------
    alpha : float
    shares : Series
        How much each term counts when rows are compared. They add up to 1.
    complexity : float
        The effective degrees of freedom.

    Examples
    --------
    >>> model = ms.select("mpg ~ weight + year", auto, ms.Kernel(alpha=1)).best()
    >>> model.shares.round(1).to_dict()
    {'weight': 0.6, 'year': 0.4}
    """

    def __init__(
        self,
        design: Design,
        facts: Facts,
        alpha: float,
        similarity: Similarity,
        constant: float,
        slopes: FloatArray,
    ) -> None:
        super().__init__(design, facts)
        self.alpha = alpha
        self._similarity = similarity
        self._constant = constant
        self._slopes = slopes

    @property
    def shares(self) -> pd.Series:
        design = self._design
        by_column = np.zeros(design.layout.width)
        starts = self._similarity.inputs.starts + design.formula.intercept
        by_column[starts] = self._similarity.shares
        terms = design.formula.terms
        sums = [by_column[design.layout.columns[term]].sum() for term in terms]
        return pd.Series(sums, list(map(term_label, terms)), name="share")

    def _terms_sum(self, rows: Rows) -> FloatArray:
        eta = np.full(len(rows), self._constant)
        for block in row_blocks(len(rows), len(self._slopes), at_least=256):
            matrix = self._design.slope_matrix(rows.take(block))
            eta[block] += self._similarity.columns(matrix) @ self._slopes
        return eta

    def summary(self) -> ModelSummary:
        """Return the fit's figures, and the terms from the largest share down."""
        table = self.shares.sort_values(ascending=False, kind="stable").to_frame()
        notes = ["A term's share is how much it counts when two rows are compared."]
        count = self._similarity.landmarks.shape[1]
        if count < self.nobs:
            notes.append(f"Rows are compared with {count:,} landmarks.")
        return self._summary(f"Kernel ridge at alpha={self.alpha:g}", table, notes)

    def __repr__(self) -> str:
        return f"KernelModel({self._design.formula.text()!r}, alpha={self.alpha:g})"

    def __reduce__(self) -> tuple[object, ...]:
        return saving.reduced(
            "kernel",
            design=self._design.state(),
            facts=self._facts.state(),
            alpha=self.alpha,
            similarity=self._similarity.state(),
            constant=self._constant,
            slopes=self._slopes,
        )


@saving.loader("kernel")
def _load(state: saving.State) -> KernelModel:
    return KernelModel(
        Design.from_state(state["design"]),
        Facts.from_state(state["facts"]),
        state["alpha"],
        Similarity.from_state(state["similarity"]),
        state["constant"],
        state["slopes"],
    )
