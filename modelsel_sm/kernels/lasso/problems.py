"""The two problems that ``descent`` solves: least squares, and a GLM's Newton step."""

import numpy as np

from modelsel_sm.kernels.gram import Root, weighted_products
from modelsel_sm.kernels.lasso.groups import Groups
from modelsel_sm.kernels.newton import Point
from modelsel_sm.kernels.penalised import Move
from modelsel_sm.support.arrays import FloatArray

_MOST_ROUNDS = 20_000
_WORK_BETWEEN_INTERRUPTS = 2**28
_LEAST_CAPACITY = 1000
_MOST_MISJUDGED = 1.3
"""By what factor old weights may misjudge the curvature along a step."""


class Quadratic:
    """Minimise ‖residual − XΔ‖²/2 − linear·Δ + alpha·penalty(params + Δ).

    The solution replaces ``params`` and ``residual``, ready for the next alpha.

    >>> lasso = Quadratic(np.eye(2), Groups(np.ones(2, int), np.ones(2), np.zeros(2)))
    >>> lasso.residual[:] = [3.0, 0.5]
    >>> lasso.solve(alpha=1.0, tolerance=1e-12), lasso.params.tolist()
    (True, [2.0, 0.0])
    """

    def __init__(
        self, columns: FloatArray, groups: Groups, steepness: FloatArray | None = None
    ) -> None:
        """Without ``steepness``, the columns of each group are orthonormal."""
        from modelsel_sm.kernels.lasso import descent, factor

        width, nrows = columns.shape
        self.params = np.zeros(width)
        self.residual = np.zeros(nrows)
        self.linear = np.zeros(width)
        self._descend = descent.descend
        self._problem = descent.Problem(
            np.ascontiguousarray(columns),
            self.linear,
            groups.bounds,
            np.repeat(np.arange(len(groups)), groups.sizes),
            groups.l1,
            groups.l2,
            np.ones(len(groups)) if steepness is None else steepness,
        )
        self._state = descent.State(
            self.params,
            self.residual,
            norms=np.empty(len(groups)),
            pulls=np.full(len(groups), np.inf),
            credit=np.zeros(1),
            step=np.empty(width),
            gradient=np.empty(width),
            packed=np.empty(width),
            shift=np.empty(nrows),
        )
        # Only a strong ridge keeps many more columns than rows, and sweeps suit that.
        capacity = min(width, max(2 * nrows, _LEAST_CAPACITY))
        self._factor = factor.Factor.empty(width, capacity)
        rounds = _WORK_BETWEEN_INTERRUPTS // (columns.size + 1)
        self._rounds = min(max(rounds, 10), _MOST_ROUNDS)

    def solve(self, alpha: float, tolerance: float) -> bool:
        """Say whether it converged."""
        parts = (self._problem, self._state, self._factor)
        for _ in range(_MOST_ROUNDS // self._rounds):
            if self._descend(*parts, alpha, tolerance, self._rounds):
                return True
        return False


class LassoProblem:
    """A GLM with the penalty ``alpha``, which a path may change.

    Each group is orthonormal under ``weights`` over their total. New working weights
    cost as much as several steps, so old ones serve for about that many.
    """

    def __init__(
        self, columns: FloatArray, groups: Groups, weights: FloatArray, tolerance: float
    ) -> None:
        self.alpha = 0.0
        self.is_converged = True
        self._columns = columns
        self._groups = groups
        self._weights = weights
        self._total = float(weights.sum())
        self._tolerance = tolerance
        width, nrows = columns.shape
        self._is_tall = nrows > 2 * width
        self._lifetime = width // 8 if self._is_tall else 2
        self._steps_left = 0

    def penalty(self, params: FloatArray) -> float:
        return 2 * self._total * self.alpha * self._groups.penalty(params)

    def move(self, point: Point) -> Move:
        _, score, curvature = point.moments
        linear = self._columns.dot(score) / self._total
        if self._steps_left > 0:
            move = self._step(point, linear)
            squares = move.eta * move.eta
            true = squares.dot(curvature)
            held = squares.dot(self._held)
            if max(true, held) <= _MOST_MISJUDGED * min(true, held):
                return move
        self._hold(curvature)
        return self._step(point, linear)

    @property
    def residual(self) -> FloatArray:
        """What any column multiplies, for its gradient at the end of the last step."""
        score, shift = self._last
        return (score - self._held * shift) / self._total

    def _hold(self, curvature: FloatArray) -> None:
        shares = curvature / self._total
        if self._is_tall:
            # The triangle has the same products as the rows.
            columns = Root.firm(weighted_products(self._columns, shares)).triangle.T
        else:
            columns = self._columns * np.sqrt(shares)
        steepness = self._groups.sums(np.einsum("ij,ij->i", columns, columns))
        if not self._groups.is_one_each:
            steepness = np.minimum(steepness, (curvature / self._weights).max())
        self._quadratic = Quadratic(columns, self._groups, steepness + 1e-100)
        self._held = curvature
        self._steps_left = self._lifetime

    def _step(self, point: Point, linear: FloatArray) -> Move:
        quadratic = self._quadratic
        quadratic.params[:] = point.params
        quadratic.linear[:] = linear
        quadratic.residual[:] = 0
        self.is_converged = quadratic.solve(self.alpha, self._tolerance)
        self._steps_left -= 1
        change = quadratic.params - point.params
        shift = change.dot(self._columns)
        self._last = point.moments.score, shift
        return Move(change, shift)
