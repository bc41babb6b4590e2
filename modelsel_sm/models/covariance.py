"""The covariance of a GLM's coefficients at scale 1, which is (XᵀWX)⁻¹.

W holds each row's information. Forming XᵀWX would square the condition number. So find
T for which Q = XT is orthonormal under |W|. Then (XᵀWX)⁻¹ = T (QᵀWQ)⁻¹ Tᵀ, and the
middle is the identity unless some row's information is negative.
"""

import numpy as np

from modelsel_sm.kernels.columns import Columns
from modelsel_sm.kernels.gram import SMALL, plain_whitener
from modelsel_sm.kernels.tall import tall_products
from modelsel_sm.support.arrays import BoolArray, FloatArray


def inverse_information(
    columns: Columns, information: FloatArray, is_kept: BoolArray, threads: int = 1
) -> FloatArray:
    """Return the covariance, with zeros for the columns that are not kept."""
    # A row at the very end of its range has no information, or an infinite amount.
    if not np.isfinite(information).all():
        information = np.nan_to_num(information, posinf=1e100)
    sizes = np.abs(information)
    whitened = _plain_under(columns, sizes, threads) or columns.under(sizes)
    if whitened.rank < columns.rank:
        # A direction without information should get a huge variance, and not none.
        floor = 1e-16 * max(sizes.max(), 1e-14)
        whitened = columns.under(sizes + floor)
    root = np.zeros((len(is_kept), whitened.rank))
    root[is_kept] = whitened.whitener
    middle: FloatArray = np.eye(root.shape[1])
    if (information < 0).any():
        middle = np.linalg.inv((whitened.basis * information) @ whitened.basis.T)
    return root @ middle @ root.T


def _plain_under(columns: Columns, weights: FloatArray, threads: int) -> Columns | None:
    """Whiten large columns on several threads, if they hardly cancel."""
    if not columns.is_plain or columns.matrix.size <= SMALL:
        return None
    products = tall_products(columns.matrix, weights, threads)
    whitener = plain_whitener(products, np.sqrt(products.diagonal()))
    return None if whitener is None else Columns(columns.matrix, whitener)
