"""A design whose basis can be swapped for a factored one of the same span."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from modelsel_sm.bases.factored import Factors, Roots
from modelsel_sm.bases.harmonics import Trig
from modelsel_sm.bases.polynomials import Poly
from modelsel_sm.design.design import Design
from modelsel_sm.design.readers import Expansion
from modelsel_sm.fitting.bow import cells
from modelsel_sm.fitting.margins import lacks_margin
from modelsel_sm.kernels.reduction import Reduction
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray, Positions


class FactoredDesign(NamedTuple):
    """Its matrices have a row for each of the ``kept`` columns of the design."""

    design: Design
    expansion: Expansion
    factors: Factors
    x: FloatArray
    cells: Sequence[Positions]
    """The rows of each curve. Each has its own roots."""
    positions: IntArray
    """The column of the basis that each of the design's is built on, or −1."""

    @classmethod
    def of(cls, design: Design) -> "FactoredDesign | None":
        """Return None for a basis in several variables, or one without factors."""
        expansions = [r for r in design.used_readers if isinstance(r, Expansion)]
        if not expansions or len(expansions[0].inner) > 1:
            return None
        (expansion,) = expansions
        basis = expansion.basis
        if isinstance(basis, Poly):
            factors = Factors(through_origin=bool(basis.leading))
        elif isinstance(basis, Trig) and not lacks_margin(design, [expansion.variable]):
            factors = Factors(domain=basis.domain, period=basis.period)
        else:
            return None
        x = expansion.inner[0].values(design.rows)
        positions = design.layout.positions_in(expansion.variable)
        return cls(design, expansion, factors, x, _curves(design, expansion), positions)

    def fitted(
        self, kept: IntArray, importance: FloatArray
    ) -> tuple[list[Roots], FloatArray]:
        """Choose roots that suit each row's importance."""
        width = int(self.positions[kept].max()) + 1
        basis = np.zeros((self.expansion.width, len(self.x)))
        roots = []
        for rows in self.cells:
            own, values = self.factors.fitted(self.x[rows], importance[rows], width)
            roots.append(own)
            basis[:width, rows] = values
        return roots, self._matrix(kept, basis)

    def is_independent(self, columns: IntArray, rows: Positions) -> BoolArray:
        """Mark the columns that are not aliased on some rows."""
        importance = np.zeros(len(self.x))
        importance[rows] = 1
        exog = self.fitted(columns, importance)[1].T[rows]
        return Reduction.of_columns(exog, None).fit.is_kept

    def evaluate(self, kept: IntArray, roots: Sequence[Roots]) -> FloatArray:
        basis = np.zeros((self.expansion.width, len(self.x)))
        for rows, own in zip(self.cells, roots, strict=True):
            basis[: len(own.at), rows] = self.factors.evaluate(self.x[rows], own)
        return self._matrix(kept, basis)

    def _matrix(self, kept: IntArray, basis: FloatArray) -> FloatArray:
        rows = self.design.rows
        rows = replace(rows, known={**rows.known, self.expansion: basis.T})
        return self.design.matrix(rows).T[kept]


def _curves(design: Design, expansion: Expansion) -> Sequence[Positions]:
    """Split the rows by level, if the formula gives each a curve of its own."""
    terms = [term for term in design.formula.terms if expansion.variable in term]
    partners = {v for term in terms for v in term} - {expansion.variable}
    are_factors = all(design.readers[v].levels is not None for v in partners)
    if partners and are_factors and any(partners <= set(term) for term in terms):
        # In an order that does not depend on how a set happens to list them.
        return sorted(cells(design, terms), key=lambda rows: rows[0])
    return [slice(None)]
