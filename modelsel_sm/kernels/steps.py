"""The RSS after adding or dropping each block of columns, for a stepwise search.

No candidate is refitted. If e and z are the residuals of y and of a column on the
current ones, adding it lowers the RSS by (zᵀe)²/zᵀz. Dropping column j raises the RSS
by bⱼ²/Vⱼⱼ, where V = (XᵀX)⁻¹.

With z = (1, 1, 0) and e = (3, 1, 2), adding takes the RSS from 14 to 14 − 4²/2 = 6.
Then b = 2 and V = ½, so dropping the column again costs the same 8.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from modelsel_sm.kernels import qr
from modelsel_sm.kernels.subsets.space import Space
from modelsel_sm.support.arrays import FloatArray, IntArray

_LEAST_SHARE = 1e-3
"""A squared length that is found by subtraction may shrink this far, and no further."""


class Stepper:
    """Keeps zᵀz and zᵀe for every column, so that a step reads the data only once.

    Each column taken gives a unit vector q, and then zᵀz falls by (qᵀz)². That loses
    digits as z shrinks, so now and then the pending q are really projected out.
    """

    def __init__(self, r: FloatArray, norms: FloatArray) -> None:
        self._r = r
        self._norms = norms
        rows, width = r.shape
        self._taken = np.empty(0, dtype=int)
        self._is_taken = np.zeros(width, dtype=bool)
        self._rank = 0
        self._applied = 0
        # These have a row for each column taken, and memory only once it is written.
        most = min(rows, width)
        self._units = np.empty((most, rows))
        self._overlaps = np.empty((most, width))
        self._recipes = np.zeros((most, most))
        """Each q as a combination of the columns taken, scaled to length 1."""
        self._amplification = 1.0
        """What the square of no column's reach can exceed, at length 1."""
        self._residuals = r
        self._measure(norms**2)

    def _restart(self, columns: IntArray) -> None:
        """Forget the columns taken, and take others all at once."""
        fit = qr.factorise(self._r, columns, self._norms)
        rank = len(fit.columns)
        self._taken = columns
        self._is_taken[:] = False
        self._is_taken[columns] = True
        self._rank = rank
        self._applied = 0
        self._units[:rank] = qr.orthonormal(self._r, fit).T
        np.matmul(self._units[:rank], self._r, out=self._overlaps[:rank])
        recipes = fit.inverse.T * self._norms[fit.columns]
        self._recipes[:rank, :rank] = recipes
        self._amplification = 1.0 + float(np.vdot(recipes, recipes))
        self._residuals = self._r
        self._apply_pending()

    def _measure(self, squares: FloatArray) -> None:
        self._squares = squares
        self._products = self._residuals[:, -1] @ self._residuals
        self._floors = _LEAST_SHARE * squares
        self._floors[self._is_taken] = -np.inf
        self._set_aside_aliased()

    def _subtracted(self, columns: IntArray) -> FloatArray:
        """Return how much of each column taken went into each of some residuals."""
        rank = self._rank
        return self._overlaps[:rank, columns].T @ self._recipes[:rank, :rank]

    def _reach(self, columns: IntArray) -> FloatArray:
        """Return the sizes against which the rank rule judges some residuals."""
        subtracted = qr.column_norms(self._subtracted(columns).T)
        return np.hypot(self._norms[columns], subtracted)

    def _set_aside_aliased(self) -> None:
        """Give up the columns that fail the rank rule, as they then always will."""
        doubt = qr.RANK_TOLERANCE**2 * self._amplification * self._norms**2
        doubtful = np.flatnonzero((self._squares <= doubt) & (self._floors >= 0))
        if len(doubtful):
            least = (qr.RANK_TOLERANCE * self._reach(doubtful)) ** 2
            self._floors[doubtful[self._squares[doubtful] <= least]] = -np.inf

    def _residuals_of(self, columns: IntArray | list[int]) -> FloatArray:
        pending = slice(self._applied, self._rank)
        units = self._units[pending]
        residuals = self._residuals[:, columns]
        residuals -= units.T @ self._overlaps[pending, columns]
        # Again, since the first pass leaves a little of each q.
        return residuals - units.T @ (units @ residuals)

    def _take(self, column: int) -> None:
        residual = self._residuals_of([column])[:, 0]
        length = math.sqrt(residual @ residual)
        recipe = np.append(-self._subtracted(np.array([column])), self._norms[column])
        self._is_taken[column] = True
        self._floors[column] = -np.inf
        rank = self._rank
        reach = math.sqrt(recipe @ recipe)
        if not length > qr.RANK_TOLERANCE * reach or rank == len(self._units):
            return
        unit = np.divide(residual, length, out=self._units[rank])
        overlaps = np.matmul(unit, self._residuals, out=self._overlaps[rank])
        self._squares -= overlaps**2
        self._products -= overlaps * overlaps[-1]
        self._recipes[rank, : rank + 1] = recipe / length
        self._amplification += (reach / length) ** 2
        self._rank += 1
        if (self._squares < self._floors).any():
            self._apply_pending()
        else:
            self._set_aside_aliased()

    def _apply_pending(self) -> None:
        pending = slice(self._applied, self._rank)
        projections = (self._overlaps[pending].T @ self._units[pending]).T
        self._residuals = np.subtract(self._residuals, projections, out=projections)
        self._applied = self._rank
        self._measure(qr.column_norms(self._residuals) ** 2)

    def adding(
        self, columns: IntArray, space: Space, terms: IntArray
    ) -> tuple[FloatArray, IntArray]:
        """Return the RSS and the rank with each term added to ``columns``."""
        is_extension = columns.tobytes().startswith(self._taken.tobytes())
        if not is_extension or len(columns) > 2 * len(self._taken) + 2:
            self._restart(columns)
        for column in columns[len(self._taken) :].tolist():
            self._take(column)
        self._taken = columns

        firsts = space.firsts[terms]
        total = self._squares[-1]
        is_real = self._floors[firsts] > 0
        squares = np.where(is_real, self._squares[firsts], np.inf)
        rss = total - self._products[firsts] ** 2 / squares
        rank = np.where(is_real, self._rank + 1, self._rank)
        # That serves for one column, but loses the digits of a nearly exact fit.
        for place in np.flatnonzero((space.widths[terms] != 1) | (rss < 1e-2 * total)):
            block = space.blocks[terms[place]]
            with_response = self._residuals_of([*block, -1])
            fit = qr.factorise(with_response, np.arange(len(block)), self._reach(block))
            rss[place] = fit.rss
            rank[place] = self._rank + len(fit.columns)
        return rss, rank


def dropping(
    columns: IntArray,
    blocks: Sequence[IntArray],
    factorise: Callable[[IntArray], qr.Factorisation],
) -> tuple[FloatArray, IntArray]:
    """Return the RSS and the rank with each block dropped from ``columns``."""
    fit = factorise(columns)
    if not fit.is_kept.all():
        # An aliased column may take a dropped one's place, so there is no shortcut.
        fits = [factorise(columns[~np.isin(columns, block)]) for block in blocks]
        return np.array([f.rss for f in fits]), np.array([len(f.columns) for f in fits])
    place = np.zeros(columns.max(initial=0) + 1, dtype=int)
    place[columns] = np.arange(len(columns))
    singly = (fit.params / qr.column_norms(fit.inverse.T)) ** 2
    costs = np.empty(len(blocks))
    for i, block in enumerate(blocks):
        if len(block) == 1:
            costs[i] = singly[place[block[0]]]
        else:
            # A block costs the part of the effects along its rows of the inverse.
            basis, _ = np.linalg.qr(fit.inverse[place[block]].T)
            costs[i] = np.sum((fit.effects @ basis) ** 2)
    return fit.rss + costs, len(columns) - np.array(list(map(len, blocks)))
