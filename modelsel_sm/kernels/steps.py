"""The RSS after adding or dropping each block of columns, for a stepwise search."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import blas

from modelsel_sm.kernels import qr
from modelsel_sm.kernels.subsets.space import Space
from modelsel_sm.support.arrays import FloatArray, IntArray


class Stepper:
    """Keeps every column's residual on the current ones, so a forward step is one rank-one update.

    Under each residual is its recipe in the columns taken so far, for the rank rule.
    """

    def __init__(self, r: FloatArray) -> None:
        self._r, self._norms = r, qr.column_norms(r)
        self._restart()

    def _restart(self) -> None:
        rows, width = self._r.shape
        self._work = np.zeros((rows + min(rows, width), width))
        self._work[:rows] = self._r
        self._taken, self._rank = np.empty(0, dtype=int), 0
        self._measure()

    def _measure(self) -> None:
        rows = len(self._r)
        self._lengths = qr.column_norms(self._work[:rows])
        self._reach = np.hypot(
            self._norms, qr.column_norms(self._work[rows : rows + self._rank])
        )
        self._is_real = self._lengths > qr.RANK_TOLERANCE * self._reach

    def _advance(self, columns: IntArray) -> None:
        if not columns.tobytes().startswith(self._taken.tobytes()):
            self._restart()
        rows = len(self._r)
        for column in columns[len(self._taken) :].tolist():
            if self._is_real[column] and self._rank < rows:
                self._rank += 1
                used = self._work[: rows + self._rank]
                pivot = np.append(used[:-1, column], self._norms[column])
                overlaps = pivot[:rows] @ used[:rows]
                blas.dger(
                    -1 / self._lengths[column] ** 2,
                    overlaps,
                    pivot,
                    a=used.T,
                    overwrite_a=True,
                )
                self._measure()
        self._taken = columns

    def adding(
        self, columns: IntArray, space: Space, terms: IntArray
    ) -> tuple[FloatArray, IntArray]:
        self._advance(columns)
        residuals, firsts = self._work[: len(self._r)], space.firsts[terms]
        total, is_real = self._lengths[-1] ** 2, self._is_real[firsts]
        effects = (residuals[:, -1] @ residuals)[firsts] / np.where(
            is_real, self._lengths[firsts], np.inf
        )
        rss, rank = total - effects**2, self._rank + is_real
        # Subtraction loses the digits of a fit that is nearly exact.
        for place in np.flatnonzero((space.widths[terms] != 1) | (rss < 1e-4 * total)):
            block = space.blocks[terms[place]]
            fit = qr.factorise(
                residuals[:, [*block, -1]], np.arange(len(block)), self._reach[block]
            )
            rss[place], rank[place] = fit.rss, self._rank + len(fit.columns)
        return rss, rank


def dropping(
    columns: IntArray,
    blocks: Sequence[IntArray],
    factorise: Callable[[IntArray], qr.Factorisation],
) -> tuple[FloatArray, IntArray]:
    fit = factorise(columns)
    if not fit.is_kept.all():
        fits = [factorise(columns[~np.isin(columns, block)]) for block in blocks]
        return np.array([f.rss for f in fits]), np.array([len(f.columns) for f in fits])
    place = np.zeros(columns.max(initial=0) + 1, dtype=int)
    place[columns] = np.arange(len(columns))
    singly = (fit.params / qr.column_norms(fit.inverse.T)) ** 2
    costs = np.empty(len(blocks))
    for i, block in enumerate(blocks):
        if len(block) == 1:
            costs[i] = singly[place[block[0]]]
        else:  # the part of the effects that lies along the block's rows of the inverse
            costs[i] = np.sum(
                (fit.effects @ np.linalg.qr(fit.inverse[place[block]].T)[0]) ** 2
            )
    return fit.rss + costs, len(columns) - np.array(list(map(len, blocks)))
