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
from modelsel_sm.kernels.gram import (
    SMALL,
    Gram,
    blocks_of,
    plain_whitener,
    weighted_products,
)
from modelsel_sm.kernels.reduction import Reduction
from modelsel_sm.support.arrays import FloatArray

_LEAST_PIVOT = 1e-4
"""A Cholesky root whose pivots differ by more has lost over half its digits."""
_LEAST_CURVATURE = 1e-12
"""The share of its terms that must be left of δᵀXᵀWXδ, to trust an old sum."""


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
        self._tries_cholesky = matrix.size > SMALL
        self._basis: FloatArray | None = None
        self._gram: Gram | None = None
        self._root: FloatArray | None = None
        self._rooted: FloatArray = whitener[:0]

    @classmethod
    def spanning(cls, exog: FloatArray, weights: FloatArray) -> "Columns":
        """Keep a design matrix's independent columns, orthonormal under weights."""
        return cls.reduced(exog, Reduction.of_columns(exog, weights))

    @classmethod
    def reduced(cls, exog: FloatArray, reduction: Reduction) -> "Columns":
        """Keep the independent columns of a matrix that has been reduced."""
        fit = reduction.fit
        kept = reduction.r[:, fit.columns]
        is_plain = plain_whitener(kept.T @ kept, qr.column_norms(kept)) is not None
        matrix = exog.T if fit.is_kept.all() else exog.T[fit.columns]
        return cls(np.ascontiguousarray(matrix, float), fit.inverse, is_plain=is_plain)

    @property
    def basis(self) -> FloatArray:
        if self._basis is None:
            self._basis = self.whitener.T @ self.matrix
        return self._basis

    @property
    def _working(self) -> FloatArray:
        """The form in which equations are solved."""
        return self.matrix if self.is_plain else self.basis

    @property
    def gram(self) -> Gram:
        if self._gram is None:
            self._gram = Gram(self._working)
        return self._gram

    @property
    def rank(self) -> int:
        return self.whitener.shape[1]

    def under(self, weights: FloatArray) -> "Columns":
        """Return a basis orthonormal under weights, less what they leave unseen."""
        if self._tries_cholesky and (quick := self._under_mild(weights)):
            return quick
        # One model's weights seldom grow milder.
        self._tries_cholesky = False

        def block_of(rows: slice) -> FloatArray:
            block = np.zeros((len(self.matrix) + 1, rows.stop - rows.start))
            np.multiply(self.matrix[:, rows], np.sqrt(weights[rows]), out=block[:-1])
            return block.T

        shape = (len(weights), len(self.matrix) + 1)
        r = qr.triangle(block_of, shape, weights=None, intercept=False)
        norms = self._strictness * qr.column_norms(r)
        fit = qr.factorise(r, np.arange(len(self.matrix)), norms)
        whitener = np.zeros((len(self.matrix), len(fit.columns)))
        whitener[fit.columns] = fit.inverse
        return Columns(self.matrix, whitener)

    def _under_mild(self, weights: FloatArray) -> "Columns | None":
        """Do that by Cholesky, if the weights leave the working columns plain."""
        products = weighted_products(self._working, weights)
        norms = np.sqrt(products.diagonal())
        if not self.is_plain:
            # Whitening rounds every column alike, however little of it the weights see.
            norms[:] = norms.max(initial=0)
        whitener = plain_whitener(products, norms)
        if whitener is None:
            return None
        return Columns(self.matrix, self._params(whitener), is_plain=self.is_plain)

    def row_squares(self) -> FloatArray:
        """Return each row's squared length in the basis: its leverage at weight 1."""
        squares = np.empty(self.matrix.shape[1])
        for rows in blocks_of(self.matrix):
            basis = self.whitener.T @ self.matrix[:, rows]
            np.einsum("ij,ij->j", basis, basis, out=squares[rows])
        return squares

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

    def step_under(self, weights: FloatArray, score: FloatArray) -> Step | None:
        """Solve that under any weights, or under weights that are close to them."""
        self.gram.approach(weights)
        step = self.step(score)
        if step is None and not self.gram.is_exact:
            self.gram.renew(weights)
            step = self.step(score)
        return step

    def step(self, score: FloatArray) -> Step | None:
        """Solve that by ``gram``, unless it is indefinite or nearly singular."""
        if self._rooted is not self.gram.products:
            self._rooted = self.gram.products
            self._root = self._sound_root(self._rooted)
        if self._root is None:
            return None
        gradient = self._working.dot(score)
        direction = lapack.dpotrs(self._root, gradient)[0]
        step = self._along(direction, gradient)
        if self.gram.is_exact:
            return step
        # Sound pivots can hide a direction whose curvature is only rounding error. Kept
        # from step to step, that error would make the descent crawl.
        uncancelled = (direction * direction).dot(self._rooted.diagonal())
        return step if step.gain >= _LEAST_CURVATURE * uncancelled else None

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
