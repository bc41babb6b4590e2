"""Columns whose rows are split into a bulk and the few of highest leverage, its tails.

On the bulk, X = QR with orthonormal Q. However badly conditioned X is there, QᵀWQ = UᵀU
is not, for any moderate weights W. The p rows of UR then have the same products as all
the bulk's rows have under W, and so *stand in* for them beside the tails.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from modelsel_sm.kernels.columns import Columns
from modelsel_sm.kernels.gram import plain_whitener, weighted_products
from modelsel_sm.support.arrays import BoolArray, FloatArray

_TAILS_PER_COLUMN = 10
_LEAST_BULK_PER_TAIL = 20
_LEAST_LEVERAGE = 0.1
"""With no leverage above this, a descent on all the rows takes few steps."""


def _tail_count(width: int) -> int:
    return max(_TAILS_PER_COLUMN * width, 250)


def is_tall(nrows: int, width: int) -> bool:
    """Whether the tails would be a small share of the rows."""
    return nrows >= _LEAST_BULK_PER_TAIL * _tail_count(width)


def find_tails(columns: Columns, weights: FloatArray) -> BoolArray | None:
    """Mark the rows of highest leverage, if any stands out."""
    count = _tail_count(columns.rank)
    leverage = weights * columns.row_squares()
    if leverage.max() < _LEAST_LEVERAGE:
        return None
    is_tail = leverage > np.partition(leverage, -count)[-count]
    return is_tail if is_tail.any() else None


class StandIn(NamedTuple):
    """A small model: some rows that stand in for the bulk, and then the tails."""

    columns: Columns
    root: FloatArray
    """Turns coordinates in Q into those first rows' linear predictor."""
    weights: FloatArray
    """Theirs: the bulk's size, so that they move about as far as its rows do."""


class Split(NamedTuple):
    """As in ``Columns``, each column is stored as a row."""

    q: FloatArray
    r: FloatArray
    tails: FloatArray
    whitener: FloatArray

    @classmethod
    def of(cls, columns: Columns, is_tail: BoolArray) -> "Split":
        width = len(columns.matrix)
        bulk = columns.matrix.compress(~is_tail, axis=1).T
        packed, factor, _ = lapack.dgeqrt(width, bulk, overwrite_a=True)
        r = np.triu(packed[:width])
        # LAPACK gives Q as I − VTVᵀ, where V has ones on its diagonal and zeros above.
        top = np.tril(packed[:width], -1) + np.eye(width)
        packed[:width] = top
        q = -(top @ factor.T) @ packed.T
        q[:, :width] += np.eye(width)
        return cls(q, r, columns.matrix.compress(is_tail, axis=1), columns.whitener)

    def leading(self, width: int) -> "Split":
        """Keep the first columns. R and the whitener are triangles, and so nest."""
        corner = slice(width), slice(width)
        tails = self.tails[:width]
        return Split(self.q[:width], self.r[corner], tails, self.whitener[corner])

    def stand_in(self, products: FloatArray) -> StandIn | None:
        """Condense the bulk by its QᵀWQ, unless the weights hide a direction of it."""
        width, nrows = self.q.shape
        largest = np.full(width, np.sqrt(products.diagonal().max()))
        if plain_whitener(products, largest) is None:
            return None
        root = lapack.dpotrf(products / nrows)[0]
        matrix = np.hstack([(root @ self.r).T, self.tails])
        return StandIn(
            Columns(matrix, self.whitener), root, np.full(width, nrows * 1.0)
        )

    def exact_stand_in(self, weights: FloatArray) -> StandIn | None:
        return self.stand_in(weighted_products(self.q, weights))

    def row_squares(
        self, stand_in: StandIn, tail_weights: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return x(XᵀWX)⁻¹xᵀ for each row of the bulk, and for each of the tails."""
        weights = np.concatenate([stand_in.weights, tail_weights])
        whitener = stand_in.columns.under(weights).whitener
        bulk = Columns(self.q, self.r @ whitener)
        return bulk.row_squares(), Columns(self.tails, whitener).row_squares()
