"""A model's columns, and the equations XᵀWX δ = Xᵀs that each Newton step solves.

Forming XᵀWX squares the columns' condition number. So columns such as 1, year and year²
are first *whitened*: replaced by an orthonormal basis of their span. That costs more
than a step does, so *plain* columns, which hardly cancel, are used as they are.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from modelsel_sm.kernels import qr
from modelsel_sm.kernels.gram import Gram, weighted_products
from modelsel_sm.kernels.reduction import Reduction
from modelsel_sm.support.arrays import FloatArray

_LEAST_PIVOT = 1e-4
"""A Cholesky root whose pivots differ by more has lost over half its digits."""
_MOST_AMPLIFICATION = 100.0
"""Plain columns of unit length make an orthonormal one with coefficients below this."""


def plain_whitener(columns: FloatArray, norms: FloatArray) -> FloatArray | None:
    """Return the triangle that makes some columns orthonormal, if they are plain.

    Each is a row of ``columns``, taken from the data or from their triangle.
    """
    root, failure = lapack.dpotrf(columns.dot(columns.T))
    if failure or not len(root):
        return None
    whitener = lapack.dtrtri(root)[0]
    amplification = norms.dot(np.abs(whitener)).max()
    return whitener if amplification < _MOST_AMPLIFICATION else None


class Step(NamedTuple):
    """A change in the coefficients, and so in the linear predictor."""

    params: FloatArray
    eta: FloatArray
    gain: float
    """The fall in deviance that the quadratic approximation promises."""
    is_full_rank: bool


class Columns:
    """Independent columns, each stored as a row, and a better conditioned form."""

    def __init__(
        self, matrix: FloatArray, whitener: FloatArray, *, is_plain: bool = False
    ) -> None:
        self.matrix = matrix
        self.whitener = whitener
        self.is_plain = is_plain
        self._working = matrix if is_plain else self.basis
        self.gram = Gram(self._working)
        self._root: FloatArray | None = None
        self._rooted: FloatArray | None = None

    @classmethod
    def spanning(cls, exog: FloatArray, weights: FloatArray) -> "Columns":
        """Keep a design matrix's independent columns, orthonormal under weights."""
        fit = Reduction.of(exog, np.zeros(len(exog)), weights).fit
        return cls(exog.T[fit.columns], fit.inverse)

    @cached_property
    def basis(self) -> FloatArray:
        return self.whitener.T @ self.matrix

    @property
    def rank(self) -> int:
        return self.whitener.shape[1]

    def under(self, weights: FloatArray) -> "Columns":
        """Return a basis orthonormal under weights, less what they leave unseen."""
        weighted = np.zeros((len(self.matrix) + 1, len(weights)))
        np.multiply(self.matrix, np.sqrt(weights), out=weighted[:-1])
        r = qr.upper(weighted.T)
        norms = self._strictness * qr.column_norms(r)
        fit = qr.factorise(r, np.arange(len(self.matrix)), norms)
        whitener = np.zeros((len(self.matrix), len(fit.columns)))
        whitener[fit.columns] = fit.inverse
        return Columns(self.matrix, whitener)

    @cached_property
    def _strictness(self) -> float:
        """How much stricter than the rank rule to be with a column under weights.

        A direction that is all but unseen needs a coefficient so large that its
        rounding spoils the other rows. Columns that were nearly aliased anyway are
        spared.
        """
        sizes = qr.column_norms(self.matrix.T)[:, None] * self.whitener
        amplification = qr.column_norms(sizes) / qr.column_norms(self.basis.T)
        condition = amplification.max(initial=1)
        return max(1e3 / condition, 1.0)

    def variances(self, weights: FloatArray, otherwise: FloatArray) -> FloatArray:
        """Return the diagonal of (XᵀWX)⁻¹, unless that matrix is singular."""
        cholesky, failure = lapack.dpotrf(weighted_products(self._working, weights))
        if failure or not len(cholesky):
            return otherwise
        root = self._params(lapack.dtrtri(cholesky)[0])
        return np.einsum("ij,ij->i", root, root)

    def orthonormal_step(self, score: FloatArray) -> Step:
        """Solve XᵀWX δ = Xᵀs, under the weights for which the basis is orthonormal."""
        gradient = self._working.dot(score)
        if self.is_plain:
            return self._along(self.whitener.dot(gradient.dot(self.whitener)), gradient)
        return self._along(gradient, gradient)

    def step(self, score: FloatArray) -> Step | None:
        """Solve that by ``gram``, unless it is indefinite or nearly singular."""
        if self._rooted is not self.gram.products:
            self._rooted = self.gram.products
            self._root = self._sound_root(self._rooted)
        if self._root is None:
            return None
        gradient = self._working.dot(score)
        return self._along(lapack.dpotrs(self._root, gradient)[0], gradient)

    def _sound_root(self, products: FloatArray) -> FloatArray | None:
        root, failure = lapack.dpotrf(products)
        diagonal = root.diagonal()
        if self.is_plain:
            # The root for the whitened columns is this triangle times the whitener.
            diagonal = np.abs(diagonal * self.whitener.diagonal())
        pivots = diagonal.tolist()
        is_sound = not failure and min(pivots) > _LEAST_PIVOT * max(pivots)
        return root if is_sound else None

    def _along(self, direction: FloatArray, gradient: FloatArray) -> Step:
        return Step(
            self._params(direction),
            direction.dot(self._working),
            float(direction.dot(gradient)),
            len(direction) == len(self.matrix),
        )

    def _params(self, coordinates: FloatArray) -> FloatArray:
        return coordinates if self.is_plain else self.whitener.dot(coordinates)
