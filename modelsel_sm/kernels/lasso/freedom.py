"""A penalised fit's degrees of freedom: how far its fitted values follow the response.

A small change in y leaves the same groups at 0. On the others, with H = XᵀWX and Ω the
penalty's curvature, the fitted values move by X(H + Ω)⁻¹XᵀW. The degrees of freedom are
the trace of that. The plain lasso has Ω = 0, which leaves the rank of X. A group has
one whole degree along its own direction, and less across it: three orthonormal columns
that are shrunk to half of least squares have 1 + 2·½ = 2.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, orth

from modelsel_sm.kernels.gram import Root
from modelsel_sm.kernels.lasso.groups import Groups
from modelsel_sm.support.arrays import FloatArray, IntArray

_LEAST_PIVOT = 1e-13


class Pilot(NamedTuple):
    """The ridge fit whose coefficients divide an adaptive penalty."""

    params: FloatArray
    root: FloatArray
    """Times its own transpose, the share of least squares that the pilot keeps."""


def rank(columns: FloatArray) -> int:
    return len(_independent(columns @ columns.T)[0])


def freedom(
    columns: FloatArray,
    groups: Groups,
    params: FloatArray,
    alpha: float,
    pilot: Pilot | None = None,
) -> float:
    """Return the trace, from the weighted columns of the groups that are in the fit.

    >>> three = Groups(np.array([3]), l1=np.ones(1), l2=np.zeros(1))
    >>> round(freedom(np.eye(3), three, np.array([0.6, 0.8, 0.0]), alpha=1.0), 9)
    2.0
    """
    norms = groups.norms(params)
    norms[norms == 0] = 1
    units = params / groups.spread(norms)
    ridge = groups.spread(alpha * groups.l2)
    bend = groups.spread(np.where(groups.sizes > 1, alpha * groups.l1 / norms, 0))
    if groups.has_ridge and pilot is None and len(columns) > columns.shape[1]:
        return _by_rows(columns, groups, units, ridge, bend)

    group_of = groups.spread(np.arange(len(groups), dtype=float))
    is_together = group_of[:, None] == group_of
    curvature = np.diag(ridge + bend) - is_together * np.outer(bend * units, units)
    kept, root = _independent(columns @ columns.T + curvature)
    if not len(kept):
        return 0.0
    taken = curvature
    if pilot is not None:
        # A response that lengthens the pilot's coefficients also lightens the penalty.
        squares = np.where(groups.l1 > 0, groups.norms(pilot.params) ** 2, 1)
        relief = groups.spread(alpha * groups.l1 / squares)
        coupling = is_together * np.outer(relief * units, pilot.params)
        taken = curvature - coupling @ pilot.root @ pilot.root.T
    inverse = Root(root).whitener
    return len(kept) - float(np.sum(inverse @ inverse.T * taken[np.ix_(kept, kept)]))


def _independent(products: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return as many independent columns as there are, and their Cholesky root."""
    if not len(products):
        return np.arange(0), products
    lengths = np.sqrt(products.diagonal()) + 1e-150
    unit = products / np.outer(lengths, lengths)
    root, pivots, count, _ = lapack.dpstrf(unit, tol=_LEAST_PIVOT)
    kept = pivots[:count] - 1
    return kept, np.triu(root[:count, :count]) * lengths[kept]


def _by_rows(
    columns: FloatArray,
    groups: Groups,
    units: FloatArray,
    ridge: FloatArray,
    bend: FloatArray,
) -> float:
    """With more columns than rows, take the trace of G(G + I)⁻¹, where G = XΩ⁻¹Xᵀ."""
    is_free = ridge == 0
    along = units[:, None] * groups.spread(groups.sums(units[:, None] * columns))
    ridge = np.where(is_free, np.inf, ridge)[:, None]
    scaled = along / np.sqrt(ridge) + (columns - along) / np.sqrt(ridge + bend[:, None])
    count = 0
    if is_free.any():
        free = orth(columns[is_free].T)
        scaled -= scaled @ free @ free.T
        count = free.shape[1]
    squares = np.linalg.eigvalsh(scaled.T @ scaled)
    squares = squares[squares > _LEAST_PIVOT * squares[-1]]
    return count + float(np.sum(squares / (1 + squares)))
