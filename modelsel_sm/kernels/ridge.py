"""Ridge regression, in the directions that make its columns orthogonal.

Write the centred, scaled columns as X = U S Vᵀ. Least squares fits all of y along each
column of U, and ridge keeps only the share s²/(s² + alpha) of it. The shares add up to
the effective degrees of freedom. Take x = (-1, -1, 1, 1), which has s² = 4, and
y = (0, 2, 4, 6). With a free intercept:

    alpha   share   slope   complexity
        0    1       2       2
        4    0.5     1       1.5
       12    0.25    0.5     1.25

A GLM's working weights spoil that orthogonality, but the weak directions hardly notice,
since the penalty outweighs them. So a Newton step needs the exact equations of only the
strong ones, and a few conjugate gradients do the rest.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from modelsel_sm.kernels import qr
from modelsel_sm.kernels.gram import Gram, Root, weighted_products
from modelsel_sm.kernels.newton import Point
from modelsel_sm.kernels.penalised import Move
from modelsel_sm.support.arrays import FloatArray

_MOST_GRADIENT_STEPS = 200
_LEFT_OVER = 1e-4
"""The share of its gain that a Newton step may leave to the next."""


class Directions(NamedTuple):
    """``(x − centre) @ axes`` has orthogonal columns, and the penalty is their ‖β‖²."""

    centre: FloatArray
    axes: FloatArray
    singular: FloatArray
    """The lengths of those columns, the longest first."""

    def scores(self, matrix: FloatArray, intercept: bool) -> FloatArray:
        """Return a row for each direction, after one of ones for any intercept."""
        scores = np.ones((intercept + len(self.singular), len(matrix)))
        np.matmul(self.axes.T, (matrix - self.centre).T, out=scores[int(intercept) :])
        return scores


class Projection(NamedTuple):
    """The least-squares fit of a response on some directions."""

    mean: float
    """0 if there is no intercept."""
    effects: FloatArray
    """Uᵀy."""
    rss: float


def decompose(
    r: FloatArray, norms: FloatArray, scales: FloatArray, intercept: bool
) -> tuple[Directions, Projection]:
    """Find the directions from the triangle of the columns and then the response."""
    first = int(intercept)
    # Without the intercept's row and column, R describes the centred data.
    u, singular, vt = np.linalg.svd(r[first:, first:-1] * scales, full_matrices=False)
    # Rounding is relative to the columns' lengths before they were centred.
    longest = (norms[first:-1] * scales).max(initial=0)
    is_real = singular > qr.RANK_TOLERANCE * longest
    u = u[:, is_real]
    axes = vt[is_real].T * scales[:, None]

    # The first row of R is √n (1, x̄, ȳ), up to its sign.
    means = r[0, 1:] / r[0, 0] if intercept else np.zeros(r.shape[1])
    y = r[first:, -1]
    effects = u.T @ y
    rss = float(np.sum((y - u @ effects) ** 2))
    directions = Directions(means[:-1], axes, singular[is_real])
    return directions, Projection(float(means[-1]), effects, rss)


def standardising_scales(
    r: FloatArray, norms: FloatArray, total_weight: float, intercept: bool
) -> FloatArray:
    """Return 1/sd for each penalised column, or 0 for one that is constant."""
    first = int(intercept)
    lengths = qr.column_norms(r[first:, first:-1])
    varies = lengths > qr.RANK_TOLERANCE * norms[first:-1]
    scales = np.zeros(len(lengths))
    scales[varies] = math.sqrt(total_weight) / lengths[varies]
    return scales


class RidgeProblem:
    """A GLM on some scores, with the penalty ``alpha``, which a path may change."""

    def __init__(
        self, scores: FloatArray, lengths: FloatArray, intercept: bool
    ) -> None:
        self.alpha = 0.0
        self._scores = scores
        self._is_penalised = np.arange(len(scores)) >= intercept
        # The products of so many directions cost about one pass over them all.
        self._strong = min(math.isqrt(30 * len(scores)), len(scores))
        self._gram = Gram(scores[: self._strong])
        self._weak_shares = (lengths[self._strong :] / lengths[:1]) ** 2

    def penalty(self, params: FloatArray) -> float:
        return self.alpha * float(params @ (params * self._is_penalised))

    def move(self, point: Point) -> Move:
        """Solve (ZᵀWZ + alpha) δ = Zᵀs − alpha·β, by conjugate gradients."""
        scores = self._scores
        _, score, curvature = point.moments
        ridge = self.alpha * self._is_penalised
        root, diagonal = self._preconditioner(curvature, ridge)

        def solved(values: FloatArray) -> FloatArray:
            strong = lapack.dpotrs(root, values[: self._strong])[0]
            return np.concatenate([strong, values[self._strong :] / diagonal])

        residual = scores @ score - ridge * point.params
        direction = solved(residual)
        first_size = size = residual @ direction
        change = np.zeros(len(scores))
        shift = np.zeros(len(score))
        for _ in range(_MOST_GRADIENT_STEPS if size > 0 else 0):
            along = direction @ scores
            weighted = curvature * along
            length = size / (along @ weighted + direction @ (ridge * direction))
            change += length * direction
            shift += length * along
            if not len(diagonal):
                break
            residual -= length * (scores @ weighted + ridge * direction)
            improved = solved(residual)
            new_size = residual @ improved
            if new_size <= _LEFT_OVER * first_size:
                break
            direction = improved + new_size / size * direction
            size = new_size
        return Move(change, shift)

    def _preconditioner(
        self, curvature: FloatArray, ridge: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the strong directions' Cholesky root, and the weak ones' diagonal."""
        self._gram.approach(curvature)
        products = self._gram.products
        root = Root.firm(products + np.diag(ridge[: self._strong])).triangle
        return root, products[0, 0] * self._weak_shares + self.alpha


def posterior_root(
    scores: FloatArray, weights: FloatArray, alpha: float, intercept: bool
) -> FloatArray:
    """Return M, where MMᵀ = (ZᵀWZ + alpha)⁻¹ and the intercept has no penalty."""
    ridge = alpha * (np.arange(len(scores)) >= intercept)
    return Root.firm(weighted_products(scores, weights) + np.diag(ridge)).whitener
