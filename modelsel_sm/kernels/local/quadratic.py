"""A fit as a weighted regression, which is exact for least squares and close for a GLM.

Adding a block Z to the fit lowers its loss by about cᵀD⁻¹c, where c = Zᵀs is the
gradient and D is the Gram matrix of what the fit's own columns leave of Z. That ranks
tens of thousands of terms in one pass. The best of them make a *pool*, small enough
for a Gram matrix of its own.
"""

from typing import NamedTuple

import numpy as np

from modelsel_sm.support.arrays import FloatArray, IntArray, row_blocks

ALIASED = 1e-10
"""A column that keeps less than this share of its squared length adds nothing."""


class Quadratic(NamedTuple):
    rows: FloatArray
    """A row for each column of the design, centred if there is an intercept."""
    weights: FloatArray | None
    score: FloatArray
    """The weighted residuals of the fit."""
    target: FloatArray
    """The weighted working response."""


def _weighted(rows: FloatArray, weights: FloatArray | None) -> FloatArray:
    return rows if weights is None else rows * weights


def _inverse_root(gram: FloatArray, squares: FloatArray) -> FloatArray:
    """Return M with MᵀGM = I, but for columns of zeros where G is singular.

    ``squares`` has the columns' squared lengths before any projection. Both may be
    stacks of several.
    """
    scales = 1 / np.sqrt(np.where(squares > 0, squares, np.inf))
    scaled = gram * scales[..., None] * scales[..., None, :]
    values, vectors = np.linalg.eigh(scaled)
    roots = np.sqrt(np.where(values > ALIASED, values, np.inf))
    return scales[..., None] * vectors / roots[..., None, :]


def gains(
    quadratic: Quadratic, columns: IntArray, groups: list[IntArray], squares: FloatArray
) -> list[FloatArray]:
    """Return how far each block would lower the loss of the fit of ``columns``.

    A group has a row of columns for each of its blocks. ``squares`` has each column's
    weighted sum of squares.
    """
    rows, weights, score, _ = quadratic
    own = rows[columns]
    weighted = _weighted(own, weights)
    basis = _inverse_root(weighted @ own.T, squares[columns]).T @ weighted
    products = rows @ np.vstack([basis, score]).T
    overlaps = products[:, :-1]
    gradient = products[:, -1]

    left = squares - np.einsum("ij,ij->i", overlaps, overlaps)
    singly = gradient**2 / np.where(left > ALIASED * squares, left, np.inf)

    def jointly(blocks: IntArray) -> FloatArray:
        values = rows[blocks]
        gram = _weighted(values, weights) @ values.swapaxes(1, 2)
        gram -= overlaps[blocks] @ overlaps[blocks].swapaxes(1, 2)
        effects = gradient[blocks][:, None] @ _inverse_root(gram, squares[blocks])
        return np.square(effects).sum(axis=(1, 2))

    def of_group(group: IntArray) -> FloatArray:
        count, width = group.shape
        if width == 1:
            return singly[group[:, 0]]
        parts = row_blocks(count, width * rows.shape[1])
        return np.concatenate([jointly(group[part]) for part in parts])

    return list(map(of_group, groups))


def pool_gram(quadratic: Quadratic, fixed: IntArray, pool: IntArray) -> FloatArray:
    """Return the Gram matrix of a pool and the response, less the fixed columns' part.

    The columns are scaled to length 1 first. The response's own entry is 0, so the
    loss of a subset comes out as its change from that of the fixed columns alone.
    """
    rows, weights, _, target = quadratic
    values = rows[np.concatenate([fixed, pool])]
    gram = np.zeros((len(values) + 1,) * 2)
    gram[-1, :-1] = gram[:-1, -1] = values @ target
    if weights is not None:
        values *= np.sqrt(weights)
    gram[:-1, :-1] = values @ values.T

    count = len(fixed)
    squares = gram.diagonal().copy()
    overlaps = gram[count:, :count] @ _inverse_root(
        gram[:count, :count], squares[:count]
    )
    gram = gram[count:, count:] - overlaps @ overlaps.T
    gram[-1, -1] = 0
    scales = 1 / np.sqrt(np.where(squares > 0, squares, np.inf)[count:])
    scales[-1] = 1
    return gram * scales * scales[:, None]
