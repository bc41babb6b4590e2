"""Every admissible subset of a formula's terms: listed, or weighted by a criterion."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from modelsel_sm.core.path import Path
from modelsel_sm.data.rows import Rows
from modelsel_sm.fitting.fitter import Totals
from modelsel_sm.fitting.least_squares import LeastSquares
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.kernels.subsets import sums as census
from modelsel_sm.kernels.subsets.shortlist import TIE
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.paths.search import Chosen, Outline
from modelsel_sm.support.arrays import FloatArray, IntArray, row_blocks
from modelsel_sm.support.progress import Progress, tracked

MOST_LISTED = 2**20
MOST_FITTED = 2**15
"""GLM subsets are each fitted, so fewer are within reach."""


class Posterior(NamedTuple):
    """Sums of weights over all the subsets, with a row for each weighting."""

    total: FloatArray
    inclusion: FloatArray
    """For each of the formula's terms."""
    params: FloatArray
    """For the first weighting: the coefficient vectors to average, as columns."""
    shares: FloatArray


def _summed(masks: IntArray, values: FloatArray) -> FloatArray:
    """Add up a value for each term over subsets that are given as bit masks."""
    total = np.zeros(len(masks))
    for term in np.flatnonzero(values):
        total += values[term] * (masks >> term & 1)
    return total


class Census:
    def __init__(self, terms: Terms) -> None:
        self.terms, self.fitter = terms, terms.fitter

    def _few(self, limit: int) -> list[Subset] | None:
        space = self.terms.space(self.fitter)
        independent = int((~space.needs.any(axis=1)).sum())
        if census.count_subsets(independent, space.max_terms) > limit:
            return None
        subsets = list(islice(space.subsets(), limit + 1))
        return subsets if len(subsets) <= limit else None

    @property
    def _is_by_arrays(self) -> bool:
        return isinstance(self.fitter, LeastSquares) and census.is_feasible(
            self.terms.space(self.fitter)
        )

    @property
    def is_feasible(self) -> bool:
        return self._is_by_arrays or self._few(MOST_FITTED) is not None

    def _totals(self, rss: FloatArray, rank: IntArray) -> Totals:
        return Totals(np.maximum(rss, self.fitter.sample.rounding**2), rank)

    def _fitted(self, subsets: list[Subset]) -> Chosen:
        space = self.terms.space(self.fitter)
        if not isinstance(self.fitter, LeastSquares):  # the fitter remembers them
            for subset in tracked(
                subsets, "Fitting every subset", "subsets", len(subsets)
            ):
                self.fitter.measure([space.columns(subset)])
        return Chosen(self.terms, self.fitter, subsets)

    def listing(self) -> tuple[list[Subset], Totals]:
        """Return every subset with no more columns than rows, by complexity and fit."""
        limit = MOST_LISTED if self._is_by_arrays else MOST_FITTED
        subsets = self._few(limit)
        if subsets is None:
            limit = (
                MOST_LISTED
                if isinstance(self.fitter, LeastSquares)
                and len(self.terms.free) <= census.MOST_TERMS
                else limit
            )
            raise ValueError(
                f"nbest='all' on {len(self.terms.free)} terms is past the limit of "
                f"{limit:,} rows. Use a number for nbest, or a smaller max_terms. "
                "Probabilities and averages cover every subset whatever nbest is."
            )
        subsets.sort(key=lambda subset: (len(subset), subset))
        totals = (
            self._measured(subsets)
            if self._is_by_arrays
            else self._fitted(subsets).totals
        )
        order = np.lexsort([totals.deviance, totals.rank])
        ordered = totals.take(order)
        is_tied = (np.diff(ordered.deviance) <= 2 * TIE * ordered.deviance[1:]) & (
            np.diff(ordered.rank) == 0
        )
        order = order[np.lexsort([order, np.concatenate([[0], ~is_tied]).cumsum()])]
        return [subsets[i] for i in order.tolist()], totals.take(order)

    def _measured(self, subsets: list[Subset]) -> Totals:
        parts = []

        def keep(
            rss: FloatArray, rank: IntArray, counts: IntArray, masks: IntArray
        ) -> FloatArray:
            parts.append((rss, rank, masks))
            return np.zeros((1, len(rss)))

        census.sum_over_subsets(self.fitter.r, self.terms.space(self.fitter), keep)
        rss, rank, masks = map(np.concatenate, zip(*parts, strict=True))
        order, bits = (
            np.argsort(masks),
            [1 << term for term in range(len(self.terms.free))],
        )
        places = order[
            np.searchsorted(
                masks[order], [sum(map(bits.__getitem__, s)) for s in subsets]
            )
        ]
        return self._totals(rss[places], rank[places])

    def posterior(
        self, weighers: Sequence[Callable[[Path], FloatArray]], with_params: bool
    ) -> Posterior:
        """Sum weights over every subset. A weigher gets some of them as a path."""
        space = self.terms.space(self.fitter)
        if not self._is_by_arrays:
            path = self._fitted(self._few(MOST_FITTED) or [])
            members = np.array([space.marked(subset) for subset in path.subsets])
            weights = np.array([weigh(path) for weigh in weighers])
            kept = np.flatnonzero(with_params & (weights[0] > 1e-13 * weights[0].max()))
            params = self.fitter.params([path.column_sets[i] for i in kept.tolist()])
            shares = weights[0, kept] / weights[0].sum()
            return self._posterior(
                weights.sum(axis=1), weights @ members, params, shares
            )

        with Progress("Weighing every subset", "subsets") as progress:

            def weigh_all(
                rss: FloatArray, rank: IntArray, counts: IntArray, masks: IntArray
            ) -> FloatArray:
                progress.advance(len(rss))
                totals = self._totals(rss, rank)
                outline = Outline(
                    self.terms, self.fitter, totals, counts, partial(_summed, masks)
                )
                return np.array([weigh(outline) for weigh in weighers])

            sums = census.sum_over_subsets(self.fitter.r, space, weigh_all, with_params)
        return self._posterior(
            sums.total, sums.inclusion, sums.params[:, None] / sums.total[0], np.ones(1)
        )

    def _posterior(
        self,
        total: FloatArray,
        free: FloatArray,
        params: FloatArray,
        shares: FloatArray,
    ) -> Posterior:
        inclusion = np.tile(total[:, None], len(self.terms.all))
        inclusion[:, self.terms.free] = free
        return Posterior(total, inclusion, params, shares)

    def predict(self, rows: Rows, params: FloatArray, shares: FloatArray) -> FloatArray:
        """Average the predictions of coefficient vectors."""
        fitter, predictions = self.fitter, np.empty(len(rows))
        for block in row_blocks(len(rows), sum(params.shape)):
            eta = fitter.linear_predictor(rows.take(block), params)
            predictions[block] = fitter.mean(eta) @ shares
        return predictions
