"""An additive model's columns with its penalty, as Newton's method needs them."""

from collections.abc import Callable, Iterable

import numpy as np

from modelsel_sm.kernels.additive.columns import Block, mirrored
from modelsel_sm.kernels.additive.reml import penalised_root, solve
from modelsel_sm.kernels.gram import Root
from modelsel_sm.kernels.newton import Point
from modelsel_sm.kernels.penalised import Move
from modelsel_sm.support.arrays import FloatArray

_MOST_GRADIENT_STEPS = 4
"""More would cost as much as new cross-products."""
_LEFT_OVER = 1e-3
"""The share of its gain that a Newton step may leave to the next."""

Blocks = Callable[[], Iterable[tuple[slice, Block]]]
"""Goes through the rows, giving their positions and their columns."""


def raw_products(blocks: Blocks, width: int, weights: FloatArray) -> FloatArray:
    """Return XᵀWX."""
    products = np.zeros((width, width))
    for rows, block in blocks():
        block.add_products(weights[rows], products)
    return mirrored(products)


class AdditiveProblem:
    """The columns Z = X·``transform``. Call ``products`` before the first ``move``."""

    def __init__(self, blocks: Blocks, transform: FloatArray) -> None:
        self._blocks = blocks
        self._transform = transform
        self._ridge: FloatArray = np.zeros(transform.shape[1])
        self._products: FloatArray = np.zeros((0, 0))
        self._root: Root | None = None

    def penalise(self, ridge: FloatArray) -> None:
        self._ridge = ridge
        self._root = None

    def times(self, params: FloatArray) -> FloatArray:
        raw = self._transform @ params
        return np.concatenate([block.times(raw) for _, block in self._blocks()])

    def transposed(self, vector: FloatArray) -> FloatArray:
        parts = [block.transposed(vector[rows]) for rows, block in self._blocks()]
        return np.sum(parts, axis=0) @ self._transform

    def products(self, weights: FloatArray) -> FloatArray:
        """Return ZᵀWZ, and keep it to guide later steps."""
        raw = raw_products(self._blocks, len(self._transform), weights)
        self._products = self._transform.T @ raw @ self._transform
        self._root = None
        return self._products

    def penalty(self, params: FloatArray) -> float:
        return float(params @ (self._ridge * params))

    def move(self, point: Point) -> Move:
        """Solve (ZᵀWZ + Λ)δ = Zᵀs − Λβ, with an earlier W if that comes close."""
        _, score, curvature = point.moments
        gradient = self.transposed(score) - self._ridge * point.params
        if move := self._by_conjugate_gradients(gradient, curvature):
            return move
        self.products(curvature)
        change = self._solved(gradient)
        return Move(change, self.times(change))

    def _solved(self, values: FloatArray) -> FloatArray:
        self._root = self._root or penalised_root(self._products, self._ridge)
        return solve(self._root, values)

    def _there_and_back(
        self, params: FloatArray, weights: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return Zβ and ZᵀWZβ, using each block twice while it is in the cache."""
        raw = self._transform @ params
        there = np.empty(len(weights))
        back = np.zeros(len(raw))
        for rows, block in self._blocks():
            there[rows] = block.times(raw)
            back += block.transposed(weights[rows] * there[rows])
        return there, back @ self._transform

    def _by_conjugate_gradients(
        self, residual: FloatArray, curvature: FloatArray
    ) -> Move | None:
        direction = self._solved(residual)
        first_size = size = residual @ direction
        move = Move(np.zeros(len(residual)), np.zeros(len(curvature)))
        for _ in range(_MOST_GRADIENT_STEPS):
            along, pull = self._there_and_back(direction, curvature)
            pull += self._ridge * direction
            if not (bend := direction @ pull) > 0:
                return None
            length = size / bend
            move = Move(move.params + length * direction, move.eta + length * along)
            residual = residual - length * pull
            improved = self._solved(residual)
            new_size = residual @ improved
            if new_size <= _LEFT_OVER * first_size:
                return move
            direction = improved + new_size / size * direction
            size = new_size
        return None
