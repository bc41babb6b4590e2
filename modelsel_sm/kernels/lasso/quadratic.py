"""The problem that ``descent`` solves, with the room that it works in."""

import numpy as np

from modelsel_sm.kernels.lasso.groups import Groups
from modelsel_sm.support.arrays import FloatArray

_MOST_ROUNDS = 20_000
_WORK_BETWEEN_INTERRUPTS = 2**28
_LEAST_CAPACITY = 1000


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
