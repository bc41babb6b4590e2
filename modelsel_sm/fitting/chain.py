"""Hand a long run of nested GLMs to the solver that sets their tails apart."""

from collections.abc import Callable, Sequence

import numpy as np

from modelsel_sm.fitting.kept import Kept
from modelsel_sm.kernels import qr
from modelsel_sm.kernels.columns import Columns
from modelsel_sm.kernels.split import Split, find_tails, is_tall
from modelsel_sm.models.solver import Fit, Solver
from modelsel_sm.models.tails import TailSolver
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_FEWEST_MODELS = 8
"""Fewer would not repay splitting the rows."""


class Chain:
    """Fits the leading runs of some columns. It gives None for what it cannot do."""

    def __init__(
        self,
        solver: Solver,
        columns: IntArray,
        kept: IntArray,
        span: Columns,
        is_tail: BoolArray,
    ) -> None:
        self._solver = solver
        self._columns = columns
        self._kept = kept
        self._tails = TailSolver(solver, Split.of(span, is_tail), is_tail)

    def _width(self, columns: IntArray) -> int:
        """Count the columns that are not aliased, or give 0 if they are no such run."""
        if not self._columns.tobytes().startswith(columns.tobytes()):
            return 0
        return int(np.isin(columns, self._kept).sum())

    def start_at(self, fit: Fit) -> None:
        if fit.is_converged:
            self._tails.start_at(fit.params)

    def fit(self, columns: IntArray) -> Kept | None:
        width = self._width(columns)
        fit = self._tails.fit(width) if width else None
        return None if fit is None else Kept(self._kept[:width], fit)

    def firth_params(
        self, columns: IntArray, span: Columns, limit: Fit
    ) -> FloatArray | None:
        if not self._width(columns):
            return None
        return self._tails.firth_params(limit, self._solver.safe_start(span).params)

    def row_squares(self, columns: IntArray, weights: FloatArray) -> FloatArray | None:
        width = self._width(columns)
        return self._tails.row_squares(width, weights) if width else None


def chain_of(
    solver: Solver,
    column_sets: Sequence[IntArray],
    independent: Callable[[IntArray], tuple[IntArray, Columns]],
) -> Chain | None:
    """Return the chain of some sets, if they are nested and have troublesome tails."""
    family = solver.family
    weights = solver.response.weights
    widest = column_sets[-1]
    if len(column_sets) < _FEWEST_MODELS or not is_tall(len(weights), len(widest)):
        return None
    is_simple = family.is_convex and not family.free_shape and not solver.walls
    if not is_simple or len(qr.chains(column_sets)) > 1:
        return None
    kept, span = independent(widest)
    is_tail = find_tails(span, weights)
    return None if is_tail is None else Chain(solver, widest, kept, span, is_tail)
