"""Turn an additive model's terms into groups of columns with a plain ridge penalty.

    Term               Groups
    x, smoothed        its line; its bends
    x, not smoothed    its line
    g                  an indicator for every level, so that none is the reference
    x:g                what the formula's x and g leave of its columns
    poly(x, 2)         orthonormal columns, so that the coding makes no difference

The variances of a group's columns add up to 1, which removes the units. All of it
follows from the basis's cross-products, with no other use of the rows.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from modelsel_sm import saving
from modelsel_sm.design.design import Design
from modelsel_sm.formulas.formula import Term
from modelsel_sm.kernels.additive import knots as shapes
from modelsel_sm.kernels.additive.reml import Groups
from modelsel_sm.models.additive_basis import AdditiveBasis
from modelsel_sm.support.arrays import FloatArray, IntArray

_NEGLIGIBLE = 1e-12
"""A variance below this is rounding, in columns that lie between −1 and 1."""
_PLAIN, _BEND = range(2)


class Coding(NamedTuple):
    """The basis times ``transform`` gives the columns that are fitted."""

    transform: FloatArray
    groups: Groups
    kinds: IntArray
    """For each group, whether it is a spline's bends."""
    owners: IntArray
    """For each column, its term's place in the formula, or −1."""
    reference: FloatArray
    """The row of the basis at which every term's effect is 0."""

    def state(self) -> saving.State:
        return self._asdict() | {"groups": self.groups._asdict()}

    @classmethod
    def from_state(cls, state: saving.State) -> "Coding":
        fields: saving.State = state | {"groups": Groups(**state["groups"])}
        return cls(**fields)


def code_terms(
    basis: AdditiveBasis,
    products: FloatArray,
    ranks: Mapping[int, FloatArray],
    included: Collection[int],
) -> Coding:
    """``products`` is the basis's XᵀWX, and ``ranks`` has those of the knots."""
    formula = basis.design.formula
    coder = _Coder(basis, products)
    ones: FloatArray = np.eye(basis.width, int(formula.intercept))
    free = [(-1, ones)]
    for place in sorted(included, key=lambda place: len(formula.terms[place])):
        earlier = np.hstack([columns for _, columns in free])
        free.append((place, coder.unpenalised(formula.terms[place], earlier)))

    penalised = []
    kinds = []
    for place, term in enumerate(formula.terms):
        if place in included:
            continue
        parts = [(_PLAIN, coder.penalised(term))]
        if place in ranks:
            parts.append((_BEND, coder.bends(term, ranks[place])))
        for kind, columns in parts:
            if columns.shape[1]:
                penalised.append((place, columns))
                kinds.append(kind)

    places, matrices = zip(*free, *penalised, strict=True)
    sizes = np.array([matrix.shape[1] for matrix in matrices])
    return Coding(
        transform=np.hstack(matrices),
        groups=Groups(int(sizes[: len(free)].sum()), sizes[len(free) :]),
        kinds=np.array(kinds, int),
        owners=np.repeat(places, sizes),
        reference=coder.reference,
    )


class _Coder:
    """Each method returns some columns, as their coefficients in the basis."""

    def __init__(self, basis: AdditiveBasis, products: FloatArray) -> None:
        self._basis = basis
        self._moments = products / products[0, 0]
        has_intercept = basis.design.formula.intercept
        self.reference = self._moments[0].copy() if has_intercept else basis.origin

    def unpenalised(self, term: Term, earlier: FloatArray) -> FloatArray:
        return self._orthonormal(self._without(self._linear(term), earlier))

    def penalised(self, term: Term) -> FloatArray:
        columns = self._linear(term)
        design = self._basis.design
        if margins := _margins(term, design):
            spanned = np.hstack([self._linear(margin) for margin in margins])
            columns = self._without(columns, self._orthonormal(spanned))
        if _has_basis(term, design):
            columns = self._orthonormal(columns)
        elif columns.shape[1] > 1:
            # A mix that is 0 in every row would only blur the terms' standard errors.
            columns = self._principal(columns)[0]
        return self._standardised(columns)

    def bends(self, term: Term, ranks: FloatArray) -> FloatArray:
        knots = self._basis.splines[term].knots
        return self._standardised(self._placed(term, shapes.bends(knots, ranks)))

    def _linear(self, term: Term) -> FloatArray:
        """Return the term as the formula has it, with every level of a factor."""
        basis = self._basis
        if term in basis.splines:
            return self._placed(term, shapes.line(basis.splines[term].knots)[:, None])
        scales = basis.scales[basis.columns(term)]
        if _has_basis(term, basis.design):
            return self._placed(term, np.eye(len(scales)))
        return self._placed(term, np.diag(scales / scales.max()))

    def _placed(self, term: Term, own: FloatArray) -> FloatArray:
        """Put a term's coefficients among all, and make it 0 at the reference."""
        places = self._basis.columns(term)
        columns = np.zeros((self._basis.width, own.shape[1]))
        columns[places] = own
        columns[0] = -self.reference[places] @ own
        return columns

    def _mean_products(self, columns: FloatArray) -> FloatArray:
        used = np.flatnonzero(columns.any(axis=1))
        return columns[used].T @ self._moments[used[:, None], used] @ columns[used]

    def _without(self, columns: FloatArray, orthonormal: FloatArray) -> FloatArray:
        return columns - orthonormal @ (orthonormal.T @ self._moments @ columns)

    def _principal(self, columns: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Rotate to uncorrelated columns. Return those that vary, and the variances."""
        variances, axes = np.linalg.eigh(self._mean_products(columns))
        is_real = variances > _NEGLIGIBLE * variances.max(initial=1)
        return columns @ axes[:, is_real], variances[is_real]

    def _orthonormal(self, columns: FloatArray) -> FloatArray:
        rotated, variances = self._principal(columns)
        return rotated / np.sqrt(variances)

    def _standardised(self, columns: FloatArray) -> FloatArray:
        """Scale the variances to add up to 1. A constant gives no columns."""
        variance = self._mean_products(columns).trace()
        return columns / variance**0.5 if variance > _NEGLIGIBLE else columns[:, :0]


def _margins(term: Term, design: Design) -> list[Term]:
    """Return the formula's terms that an interaction contains."""
    if len(term) == 1:
        return []
    return [other for other in design.formula.terms if set(other) < set(term)]


def _has_basis(term: Term, design: Design) -> bool:
    readers = [design.readers[variable] for variable in term]
    return any(reader.levels is None and reader.width > 1 for reader in readers)
