"""The RSS after adding or dropping each block of columns, for a stepwise search."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import blas

from modelsel_sm.arrays import FloatArray, IntArray
from modelsel_sm.kernels import qr


class Stepper:
    """Keeps every column's residual on the current ones, so a forward step is one rank-one update.

    Under each residual is its recipe in the columns taken so far, for the rank rule.
    """

    def __init__(self, r: FloatArray) -> None:
        self._r, self._norms = r, qr.column_norms(r)
        self._restart()

    def _restart(self) -> None:
        rows, width = self._r.shape
        self._work = np.zeros((rows + min(rows, width), width), order="F")
        self._work[:rows] = self._r
        self._taken, self._rank = np.empty(0, dtype=int), 0

    def _is_real(self, columns: IntArray | slice) -> tuple[FloatArray, FloatArray]:
        """Return which residuals pass the rank rule, and their squared lengths."""
        rows, work = len(self._r), self._work[:, columns]
        lengths, recipes = (
            np.einsum("ij,ij->j", part, part) for part in (work[:rows], work[rows : rows + self._rank])
        )
        return lengths > qr.RANK_TOLERANCE**2 * (recipes + self._norms[columns] ** 2), lengths

    def _advance(self, columns: IntArray) -> None:
        if not columns.tobytes().startswith(self._taken.tobytes()):
            self._restart()
        rows = len(self._r)
        for column in columns[len(self._taken) :].tolist():
            (is_real,), (length,) = self._is_real(slice(column, column + 1))
            if is_real and self._rank < rows:
                pivot = self._work[:, column].copy()
                pivot[rows + self._rank] = self._norms[column]
                overlaps = pivot[:rows] @ self._work[:rows]
                self._work = blas.dger(-1 / length, pivot, overlaps, a=self._work, overwrite_a=True)
                self._rank += 1
        self._taken = columns

    def adding(self, columns: IntArray, blocks: Sequence[IntArray]) -> tuple[FloatArray, IntArray]:
        self._advance(columns)
        residuals = self._work[: len(self._r)]
        y, firsts = residuals[:, -1], np.array([b[0] if len(b) else -1 for b in blocks])
        is_real, lengths = (part[firsts] for part in self._is_real(slice(None)))
        gains = np.where(is_real, (y @ residuals)[firsts] ** 2 / np.where(is_real, lengths, 1), 0)
        rss, rank = y @ y - gains, self._rank + is_real
        # Subtraction loses the digits of a fit that is nearly exact.
        is_awkward = (np.array(list(map(len, blocks))) != 1) | (rss < 1e-4 * (y @ y))
        for place in np.flatnonzero(is_awkward).tolist():
            block = blocks[place]
            recipes = self._work[len(self._r) :, block]
            reach = np.hypot(self._norms[block], qr.column_norms(recipes))
            fit = qr.factorise(residuals[:, [*block, -1]], np.arange(len(block)), reach)
            rss[place], rank[place] = fit.rss, self._rank + len(fit.columns)
        return rss, rank

    @staticmethod
    def dropping(
        columns: IntArray, blocks: Sequence[IntArray], factorise: Callable[[IntArray], qr.Factorisation]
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
                costs[i] = np.sum((fit.effects @ np.linalg.qr(fit.inverse[place[block]].T)[0]) ** 2)
        return fit.rss + costs, len(columns) - np.array(list(map(len, blocks)))
