"""How coefficients vary, within subsets and between them, on a walk's way back.

A group of subsets has a total weight, a weighted sum of coefficients, and a *scatter*:
Σ w((β − β̄)(β − β̄)ᵀ + V), where V is each subset's own covariance. Two groups of weight
1, with coefficients 0 and 2 and no scatter, join with a scatter of 2.

Sums of squares about 0 would be simpler, but would lose the digits of a close fit.
The last axis of every array is the state.
"""

from typing import NamedTuple

import numpy as np

from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray


class Groups(NamedTuple):
    """The subsets below some states."""

    weights: FloatArray
    """A row for each scheme. The first weighs the coefficients. For a scatter, the
    second is the first times each subset's noise variance."""
    params: FloatArray | None
    scatter: FloatArray | None

    def where(self, states: slice | IntArray) -> "Groups":
        parts = (None if part is None else part[..., states] for part in self)
        return Groups(*parts)  # type: ignore[arg-type]

    def beside(self, other: "Groups") -> "Groups":
        pairs = zip(self, other, strict=True)
        parts = (None if a is None else np.concatenate([a, b], -1) for a, b in pairs)
        return Groups(*parts)  # type: ignore[arg-type]

    def with_column(self, row: FloatArray, is_real: BoolArray) -> "Groups":
        """Put a column's coefficient before the others, by its row of each triangle.

        The row t gives β₀ = (t_y − Σ tⱼβⱼ + ε)/t₀, where the noise ε is independent of
        the later coefficients. That is linear, so it holds for weighted sums too.
        """
        weights, params, scatter = self
        if params is None:
            return self
        inverse = np.divide(1, row[0], out=np.zeros_like(row[0]), where=is_real)
        numerator = weights[0] * row[-1] - np.einsum("jn,jn->n", row[1:-1], params)
        params = np.vstack([numerator * inverse, params])
        if scatter is None:
            return Groups(weights, params, None)
        slopes = -row[1:-1] * inverse
        cross = np.einsum("ijn,jn->in", scatter, slopes)
        larger = _padded(scatter, 1)
        larger[0, 1:] = larger[1:, 0] = cross
        larger[0, 0] = np.einsum("jn,jn->n", slopes, cross) + weights[1] * inverse**2
        return Groups(weights, params, larger)

    def with_zeros(self, count: int) -> "Groups":
        """Return a copy that has some columns left out before the others."""
        weights, params, scatter = self
        if params is not None:
            params = np.vstack([np.zeros((count, params.shape[1])), params])
        if scatter is not None:
            scatter = _padded(scatter, count)
        return Groups(weights.copy(), params, scatter)

    def join(self, states: slice | IntArray, other: "Groups") -> None:
        """Add other subsets to those below some of the states."""
        if self.scatter is not None:
            first = self.weights[0, states]
            second = other.weights[0]
            gap = self._means()[:, states] - other._means()
            share = second / np.where(second > 0, first + second, 1)
            self.scatter[..., states] += first * share * gap * gap[:, None]
        for own, theirs in zip(self, other, strict=True):
            if own is not None and theirs is not None:
                own[..., states] += theirs

    def _means(self) -> FloatArray:
        return self.params / np.where(self.weights[0] > 0, self.weights[0], 1)


def _padded(scatter: FloatArray, count: int) -> FloatArray:
    size = len(scatter) + count
    larger = np.zeros((size, size, scatter.shape[2]))
    larger[count:, count:] = scatter
    return larger
