"""Every admissible subset of a formula's terms: listed, or weighted by a criterion.

Least squares gets every RSS from arrays, millions to a second. A GLM fits each subset.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

import numpy as np

from modelsel_sm.core.abilities import Search, SubsetSums
from modelsel_sm.data.rows import Rows
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.kernels.subsets import sums as by_arrays
from modelsel_sm.kernels.subsets.shortlist import TIE
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.paths.search import Listing, Searcher, SearchPath
from modelsel_sm.paths.subsets import SubsetTotals
from modelsel_sm.support.arrays import FloatArray, IntArray, row_blocks
from modelsel_sm.support.progress import Progress, tracked

MOST_LISTED = 2**20
MOST_FITTED = 2**15

Weigher = Callable[[Search], FloatArray]


class AllSubsets:
    def __init__(self, searcher: Searcher, terms: Terms, fitter: Fitter) -> None:
        self._searcher = searcher
        self._terms = terms
        self._fitter = fitter
        self._space = terms.space(fitter)

    @property
    def _is_by_arrays(self) -> bool:
        is_least_squares = self._fitter.sample.is_least_squares
        return is_least_squares and by_arrays.is_feasible(self._space)

    @property
    def is_feasible(self) -> bool:
        return self._is_by_arrays or self._subsets(MOST_FITTED) is not None

    def _subsets(self, limit: int) -> list[Subset] | None:
        """Return every subset, or None if there are more than this."""
        space = self._space
        independent = int((~space.needs.any(axis=1)).sum())
        if by_arrays.count_subsets(independent, space.max_terms) > limit:
            return None
        subsets = list(islice(space.subsets(), limit + 1))
        return subsets if len(subsets) <= limit else None

    def listing(self) -> Listing:
        """Return every subset, by complexity and then by fit."""
        subsets = self._subsets(MOST_LISTED if self._is_by_arrays else MOST_FITTED)
        if subsets is None:
            raise self._too_many()
        subsets.sort(key=lambda subset: (len(subset), subset))
        totals = self.measure(subsets)

        # Subsets that tie to within rounding keep the order of their terms.
        order = np.lexsort([totals.deviance, totals.rank])
        ordered = totals.take(order)
        is_close = np.diff(ordered.deviance) <= 2 * TIE * ordered.deviance[1:]
        is_tied = is_close & (np.diff(ordered.rank) == 0)
        tie_groups = np.concatenate([[0], ~is_tied]).cumsum()
        order = order[np.lexsort([order, tie_groups])]
        listed = [subsets[place] for place in order.tolist()]
        return Listing(listed, [True] * len(listed), totals.take(order))

    def measure(self, subsets: Sequence[Subset]) -> Totals:
        if self._is_by_arrays:
            return self._from_arrays(subsets)
        return self._one_by_one(subsets).totals

    def _too_many(self) -> ValueError:
        count = len(self._space)
        is_quick = (
            self._fitter.sample.is_least_squares and count <= by_arrays.MOST_TERMS
        )
        limit = MOST_LISTED if is_quick else MOST_FITTED
        return ValueError(
            f"nbest='all' on {count} terms is past the limit of {limit:,} rows. Use a "
            "number for nbest, or a smaller max_terms. Probabilities and averages "
            "cover every subset whatever nbest is."
        )

    def _one_by_one(self, subsets: Sequence[Subset]) -> SearchPath:
        if not self._fitter.sample.is_least_squares:  # its fitter remembers each fit
            for subset in tracked(
                subsets, "Fitting every subset", "subsets", len(subsets)
            ):
                self._fitter.measure([self._space.columns(subset)])
        found = Listing(subsets, [True] * len(subsets))
        return SearchPath(self._searcher, self._terms, self._fitter, found)

    def _from_arrays(self, subsets: Sequence[Subset]) -> Totals:
        batches = []

        def keep(
            rss: FloatArray, rank: IntArray, _: IntArray, masks: IntArray
        ) -> FloatArray:
            batches.append((rss, rank, masks))
            return np.zeros((1, len(rss)))

        by_arrays.sum_over_subsets(self._fitter.r, self._space, keep)
        rss, rank, masks = map(np.concatenate, zip(*batches, strict=True))
        bits = [1 << term for term in range(len(self._space))]
        wanted = [sum(map(bits.__getitem__, subset)) for subset in subsets]
        order = np.argsort(masks)
        places = order[np.searchsorted(masks[order], wanted)]
        return Totals(self._fitter.sample.floored(rss[places]), rank[places])

    def sums(self, weighers: Sequence[Weigher], with_params: bool) -> SubsetSums:
        """Sum weights over every subset. A weigher gets some of them at a time."""
        if self._is_by_arrays:
            free = self._sums_from_arrays(weighers, with_params)
        else:
            free = self._sums_one_by_one(weighers, with_params)
        # An included term has all the weight.
        inclusion = np.tile(free.total[:, None], len(self._terms.all))
        inclusion[:, self._terms.free] = free.inclusion
        return free._replace(inclusion=inclusion)

    def _sums_one_by_one(
        self, weighers: Sequence[Weigher], with_params: bool
    ) -> SubsetSums:
        path = self._one_by_one(self._subsets(MOST_FITTED) or [])
        members = np.array([self._space.marked(subset) for subset in path.subsets])
        weights = np.array([weigh(path) for weigh in weighers])
        matter = np.flatnonzero(with_params & (weights[0] > 1e-13 * weights[0].max()))
        params = self._fitter.params([path.column_sets[i] for i in matter.tolist()])
        shares = weights[0, matter] / weights[0].sum()
        return SubsetSums(weights.sum(axis=1), weights @ members, params, shares)

    def _sums_from_arrays(
        self, weighers: Sequence[Weigher], with_params: bool
    ) -> SubsetSums:
        fitter = self._fitter

        def weigh_batch(
            rss: FloatArray, rank: IntArray, counts: IntArray, masks: IntArray
        ) -> FloatArray:
            progress.advance(len(rss))
            totals = Totals(fitter.sample.floored(rss), rank)
            sum_over_terms = partial(_sum_by_masks, masks)
            batch = SubsetTotals(self._terms, fitter, totals, counts, sum_over_terms)
            return np.array([weigh(batch) for weigh in weighers])

        with Progress("Weighing every subset", "subsets") as progress:
            total, inclusion, params = by_arrays.sum_over_subsets(
                fitter.r, self._space, weigh_batch, with_params
            )
        # Predictions are linear, so one column of mean coefficients stands for all.
        return SubsetSums(total, inclusion, params[:, None] / total[0], np.ones(1))

    def predict(self, rows: Rows, params: FloatArray, shares: FloatArray) -> FloatArray:
        """Average the predictions of columns of coefficients."""
        predictions = np.empty(len(rows))
        for block in row_blocks(len(rows), sum(params.shape)):
            eta = self._fitter.linear_predictor(rows.take(block), params)
            predictions[block] = self._fitter.mean(eta) @ shares
        return predictions


def _sum_by_masks(masks: IntArray, values: FloatArray) -> FloatArray:
    """Add up a value for each term over subsets that are given as bit masks."""
    total = np.zeros(len(masks))
    for term in np.flatnonzero(values):
        total += values[term] * (masks >> term & 1)
    return total
