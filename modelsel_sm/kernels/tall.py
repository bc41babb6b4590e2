"""Sums over very many rows, a part at a time and on several threads.

The parts are cut and added in one order, so no result depends on the threads.
"""

import numpy as np

from modelsel_sm.kernels.gram import weighted_products
from modelsel_sm.support.arrays import FloatArray, row_blocks
from modelsel_sm.support.threads import in_threads

_LEAST_ROWS = 2**14
"""With fewer in a part, the threads would mostly wait for the interpreter."""


def parts_of(matrix: FloatArray) -> list[slice]:
    """Cut the rows of a design, which is stored with a column to each row."""
    width, nrows = matrix.shape
    return list(row_blocks(nrows, width, at_least=_LEAST_ROWS))


def tall_products(
    matrix: FloatArray, weights: FloatArray | None, threads: int
) -> FloatArray:
    """Return XᵀWX."""

    def of_part(rows: slice) -> FloatArray:
        part = matrix[:, rows]
        if weights is None:
            # Unlike ``@`` with so small a result, ``dot`` lets other threads run.
            part = np.array(part)
            return part.dot(part.T)
        return weighted_products(part, weights[rows])

    total = np.zeros((len(matrix), len(matrix)))
    for products in in_threads(of_part, parts_of(matrix), threads):
        total += products
    return total
