"""The one rule for what a fold's training rows leave undetermined.

A level may occur only in the held-out rows, so many coefficient vectors fit the
training rows equally well. Among them, take the one whose terms contribute least
variance over all the rows, each term measured beyond the terms that it contains. For
``y ~ x + g``, that predicts an unseen level as the average of the others, weighted by
their frequency. The rule looks only at spans, so it does not depend on units or
reference levels, and it never sees a held-out response.
"""

import numpy as np
from scipy.linalg import orth

from modelsel_sm.data.rows import Rows
from modelsel_sm.design.layout import Layout
from modelsel_sm.kernels import qr
from modelsel_sm.support.arrays import FloatArray, IntArray

_NEGLIGIBLE = 1e-9


class Metric:
    def __init__(self, layout: Layout, rows: Rows) -> None:
        def block_of(part: slice) -> FloatArray:
            matrix = layout.matrix(rows.take(part))
            return np.column_stack([np.ones(len(matrix)), matrix])

        r = qr.triangle(block_of, (len(rows), layout.width + 1), None, intercept=True)
        self._centred = r[1:, 1:]
        self._norms = qr.column_norms(self._centred)
        self._norms[self._norms <= qr.RANK_TOLERANCE * np.abs(r[0, 1:])] = np.inf
        self._terms = [
            (set(term), columns) for term, columns in layout.columns.items() if term
        ]
        self._bases: dict[tuple[bytes, bytes], FloatArray] = {}

    def settle(
        self, columns: IntArray, params: FloatArray, directions: FloatArray
    ) -> FloatArray:
        """Move ``params`` along the directions that the training rows do not see."""
        lengths = np.where(np.isfinite(self._norms[columns]), self._norms[columns], 0)
        sizes = qr.column_norms(directions * lengths[:, None])
        directions = directions / (sizes + 1e-300)
        centred = self._centred[:, columns] * (lengths > 0)
        if np.abs(centred @ directions).max(initial=0) < _NEGLIGIBLE:
            return params  # aliased in the held-out rows too
        contributions = np.linalg.lstsq(
            self._basis(columns),
            centred @ np.column_stack([directions, params]),
            rcond=_NEGLIGIBLE,
        )[0]
        # The directions contribute D = U S Vᵀ and the params c. The step t that
        # minimises |c − Dt| is V S⁻¹ Uᵀc.
        u, s, vt = np.linalg.svd(contributions[:, :-1], full_matrices=False)
        seen = s > _NEGLIGIBLE
        step = vt[seen].T @ (u[:, seen].T @ contributions[:, -1] / s[seen])
        return params - directions @ step

    def _basis(self, columns: IntArray) -> FloatArray:
        """Give each term an orthonormal basis of what it adds to those it contains."""
        is_used = np.zeros(len(self._norms), dtype=bool)
        is_used[columns] = True
        terms = [
            (term, own[is_used[own]]) for term, own in self._terms if is_used[own].any()
        ]
        bases = []
        for term, own in terms:
            contained = [theirs for other, theirs in terms if other < term]
            margins = np.concatenate([own[:0], *contained])
            key = own.tobytes(), margins.tobytes()
            if key not in self._bases:
                block = self._centred[:, own] / self._norms[own]
                lower = self._centred[:, margins] / self._norms[margins]
                if len(margins):
                    lower = orth(lower, _NEGLIGIBLE)
                    block = block - lower @ (lower.T @ block)
                u, s, _ = np.linalg.svd(block, full_matrices=False)
                self._bases[key] = u[:, s > _NEGLIGIBLE]
            bases.append(self._bases[key])
        return np.hstack(bases)
