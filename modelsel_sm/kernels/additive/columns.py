"""The columns of an additive model on some rows: dense ones first, then B-splines."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modelsel_sm.kernels.additive.knots import pieces
from modelsel_sm.kernels.gram import weighted_products
from modelsel_sm.support.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Spline:
    knots: FloatArray
    columns: slice
    """Where its B-splines are among the model's columns."""

    @cached_property
    def pieces(self) -> FloatArray:
        return pieces(self.knots)


class Block(NamedTuple):
    """A matrix X, whose splines are stored as ``bands`` describes."""

    dense: FloatArray
    firsts: IntArray
    values: FloatArray
    bounds: IntArray
    """The column at which each spline starts, and then the width."""

    @classmethod
    def of(
        cls, dense: FloatArray, splines: Sequence[Spline], inputs: Sequence[FloatArray]
    ) -> "Block":
        from modelsel_sm.kernels.additive import bands

        firsts = np.empty((len(splines), len(dense)), np.int32)
        values = np.empty((len(splines), len(dense), 4))
        for place, own in enumerate(splines):
            # A copy, since numba would compile again for a read-only array.
            x = np.array(inputs[place], float).ravel()
            start = own.columns.start
            bands.evaluate(
                x, own.knots, own.pieces, start, firsts[place], values[place]
            )
        bounds = np.array([dense.shape[1], *(own.columns.stop for own in splines)])
        return cls(np.ascontiguousarray(dense), firsts, values, bounds)

    def times(self, params: FloatArray) -> FloatArray:
        """Return Xβ, for a vector or a matrix."""
        from modelsel_sm.kernels.additive import bands

        out = self.dense @ params[: self.dense.shape[1]]
        add = bands.add_times if params.ndim == 1 else bands.add_times_matrix
        add(self.firsts, self.values, np.array(params, order="C"), out)
        return out

    def transposed(self, vector: FloatArray) -> FloatArray:
        """Return Xᵀv."""
        from modelsel_sm.kernels.additive import bands

        out = np.zeros(self.bounds[-1])
        out[: self.dense.shape[1]] = vector @ self.dense
        bands.add_transposed(self.firsts, self.values, np.array(vector), out)
        return out

    def add_products(self, weights: FloatArray, out: FloatArray) -> None:
        """Add to the upper triangle of XᵀWX. What is below it means nothing."""
        from modelsel_sm.kernels.additive import bands

        count = self.dense.shape[1]
        out[:count, :count] += weighted_products(self.dense.T, weights)
        side = np.diff(self.bounds).max(initial=3) - 3
        table = _aligned_zeros(side * side * 16).reshape(side, side, 16)
        weights = np.array(weights)
        bands.add_products(
            self.firsts, self.values, self.dense, weights, self.bounds, table, out
        )


def _aligned_zeros(count: int) -> FloatArray:
    """Start at a cache line, since a vector that straddles two is slow to store."""
    padded = np.zeros(count + 8)
    start = -padded.ctypes.data % 64 // 8
    return padded[start : start + count]


def mirrored(upper: FloatArray) -> FloatArray:
    """Return the symmetric matrix that has this upper triangle."""
    return np.where(np.tri(len(upper), dtype=bool), upper.T, upper)
