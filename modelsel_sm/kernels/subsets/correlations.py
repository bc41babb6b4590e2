"""How closely two terms are correlated, however many columns they have.

It is the highest correlation between any combination of one's columns and any of the
other's: the first canonical correlation. That follows from what the terms span, and so
not from units or reference levels. For two numbers it is Pearson's |r|, and for a
number and a factor it is the square root of the R² of one on the other.

With orthonormal bases A and B of the centred terms, it is the largest singular value of
AᵀB. Here g is a factor whose means of x are 1, 2 and 3, which explain 4 of the 10:

>>> x = np.array([0.0, 2, 1, 3, 2, 4])
>>> g = np.eye(3).repeat(2, axis=0)
>>> r = qr.upper(np.column_stack([np.ones(6), x, g]))
>>> correlations = Correlations(r, [np.array([1]), np.array([2, 3, 4])], {})
>>> (correlations.above(0.5, np.array([0]), np.array([1])) ** 2).round(6).tolist()
[[0.4]]
"""

from collections.abc import Mapping, Sequence

import numpy as np

from modelsel_sm.kernels import qr
from modelsel_sm.support.arrays import FloatArray, IntArray

_ROUNDING = 1e-9
"""A designed experiment can have a correlation of just the limit, which is allowed."""


class Correlations:
    """``r`` is a triangle whose first column is the constant.

    ``blocks`` has each term's columns. A term counts for what it adds to those that
    ``contained`` lists for it.
    """

    def __init__(
        self,
        r: FloatArray,
        blocks: Sequence[IntArray],
        contained: Mapping[int, Sequence[int]],
    ) -> None:
        norms = qr.column_norms(r)
        bases = {}
        for term, block in enumerate(blocks):
            if len(block) != 1 or term in contained:
                lower = [blocks[other] for other in contained.get(term, ())]
                bases[term] = _basis(r, norms, lower, block)
        self._widths = np.ones(len(blocks), dtype=int)
        self._widths[list(bases)] = list(map(len, bases.values()))
        self._starts = self._widths.cumsum() - self._widths

        # Without the constant's row, the triangle describes the centred data.
        self._vectors = np.empty((self._widths.sum(), len(r) - 1))
        for term, basis in bases.items():
            self._vectors[self._starts[term] :][: len(basis)] = basis
        plain = [term for term in range(len(blocks)) if term not in bases]
        columns = np.array([blocks[term][0] for term in plain], dtype=int)
        centred = r[1:, columns]
        lengths = qr.column_norms(centred)
        is_constant = lengths <= 2 * qr.RANK_TOLERANCE * norms[columns]
        centred /= np.where(is_constant, np.inf, lengths)
        self._vectors[self._starts[plain]] = centred.T

    def above(self, limit: float, rows: IntArray, columns: IntArray) -> FloatArray:
        """Return some terms' correlations with others, or 0 where within the limit."""
        if not len(rows) or not len(columns):
            return np.zeros((len(rows), len(columns)))
        limit += _ROUNDING
        left, row_edges = self._bases(rows)
        right, column_edges = self._bases(columns)
        products = left @ right.T
        squares = np.add.reduceat(products**2, row_edges[:-1], axis=0)
        values = np.sqrt(np.add.reduceat(squares, column_edges[:-1], axis=1))

        # That is the root of the sum of every squared canonical correlation. It is too
        # high only where both terms have several columns.
        has_several = np.outer(self._widths[rows] > 1, self._widths[columns] > 1)
        is_itself = np.equal.outer(rows, columns)
        for i, j in np.argwhere(has_several & (values > limit) & ~is_itself):
            own_rows = slice(row_edges[i], row_edges[i + 1])
            own_columns = slice(column_edges[j], column_edges[j + 1])
            values[i, j] = np.linalg.norm(products[own_rows, own_columns], 2)
        return np.where((values > limit) & ~is_itself, values, 0)

    def _bases(self, terms: IntArray) -> tuple[FloatArray, IntArray]:
        """Return some terms' vectors, and where each term's begin and end."""
        widths = self._widths[terms]
        edges = np.concatenate([[0], widths.cumsum()])
        shifts = np.repeat(self._starts[terms] - edges[:-1], widths)
        places = np.arange(edges[-1]) + shifts
        # All the terms of wide data are too large to copy for each question.
        if (np.diff(places) == 1).all():
            return self._vectors[places[0] : places[-1] + 1], edges
        return self._vectors[places], edges


def _basis(
    r: FloatArray, norms: FloatArray, lower: list[IntArray], block: IntArray
) -> FloatArray:
    """Return orthonormal rows for what a block adds to the constant and to others.

    A block that adds nothing gets a row of zeros.
    """
    columns = np.concatenate([[0], *lower, block])
    fit = qr.factorise(r, columns, norms)
    rank = int(fit.is_kept[len(columns) - len(block) :].sum())
    if not rank:
        return np.zeros((1, len(r) - 1))
    return qr.orthonormal(r, fit)[1:, -rank:].T
