"""The RSS after adding or dropping each block of columns, for a stepwise search.

No candidate is refitted. If e and z are the residuals of y and of a column on the
current ones, adding it lowers the RSS by (zᵀe)²/zᵀz. Dropping column j raises the RSS
by bⱼ²/Vⱼⱼ, where V = (XᵀX)⁻¹.

With z = (1, 1, 0) and e = (3, 1, 2), adding takes the RSS from 14 to 14 − 4²/2 = 6.
Then b = 2 and V = ½, so dropping the column again costs the same 8.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import blas

from modelsel_sm.kernels import qr
from modelsel_sm.kernels.subsets.space import Space
from modelsel_sm.support.arrays import FloatArray, IntArray


class Stepper:
    """Keeps each column's residual on the current ones, so a step is a rank-one update.

    Under each residual is its recipe in the columns taken so far, for the rank rule.
    """

    def __init__(self, r: FloatArray) -> None:
        self._r = r
        self._norms = qr.column_norms(r)
        self._restart()

    def _restart(self) -> None:
        rows, width = self._r.shape
        self._work = np.zeros((rows + min(rows, width), width))
        self._work[:rows] = self._r
        self._taken = np.empty(0, dtype=int)
        self._rank = 0
        self._measure()

    def _measure(self) -> None:
        rows = len(self._r)
        self._lengths = qr.column_norms(self._work[:rows])
        recipes = self._work[rows : rows + self._rank]
        self._reach = np.hypot(self._norms, qr.column_norms(recipes))
        self._is_real = self._lengths > qr.RANK_TOLERANCE * self._reach

    def _advance(self, columns: IntArray) -> None:
        """Project these columns out, going on from those already taken if possible."""
        if not columns.tobytes().startswith(self._taken.tobytes()):
            self._restart()
        rows = len(self._r)
        for column in columns[len(self._taken) :].tolist():
            if self._is_real[column] and self._rank < rows:
                self._rank += 1
                used = self._work[: rows + self._rank]
                pivot = np.append(used[:-1, column], self._norms[column])
                overlaps = pivot[:rows] @ used[:rows]
                # Each column w becomes w − z·(zᵀw)/zᵀz, in place.
                scale = -1 / self._lengths[column] ** 2
                blas.dger(scale, overlaps, pivot, a=used.T, overwrite_a=True)
                self._measure()
        self._taken = columns

    def adding(
        self, columns: IntArray, space: Space, terms: IntArray
    ) -> tuple[FloatArray, IntArray]:
        """Return the RSS and the rank with each term added to ``columns``."""
        self._advance(columns)
        residuals = self._work[: len(self._r)]
        firsts = space.firsts[terms]
        total = self._lengths[-1] ** 2
        is_real = self._is_real[firsts]
        overlaps = (residuals[:, -1] @ residuals)[firsts]
        effects = overlaps / np.where(is_real, self._lengths[firsts], np.inf)
        rss = total - effects**2
        rank = np.where(is_real, self._rank + 1, self._rank)
        # That serves for one column, but loses the digits of a nearly exact fit.
        for place in np.flatnonzero((space.widths[terms] != 1) | (rss < 1e-4 * total)):
            block = space.blocks[terms[place]]
            with_response = residuals[:, [*block, -1]]
            fit = qr.factorise(with_response, np.arange(len(block)), self._reach[block])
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
