"""Every admissible subset of a formula's terms: listed, or weighted by a criterion.

Least squares gets every RSS from arrays, millions to a second. A GLM fits each subset.
Where that is too much work, ``sampled_subsets`` estimates the sums.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import cast

import numpy as np

from modelsel_sm.core.abilities import Search, SubsetSums, Weighting
from modelsel_sm.data.rows import Rows
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.kernels.subsets import sums as by_arrays
from modelsel_sm.kernels.subsets.admissible import (
    MOST_MASKED,
    Admissible,
    TooManySubsetsError,
)
from modelsel_sm.kernels.subsets.shortlist import TIE
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.paths.sampled_subsets import LEAST_FITS, Effort, Estimate, is_scorable
from modelsel_sm.paths.search import Listing, Searcher, SearchPath
from modelsel_sm.paths.stand_in import Quadratic, StandIn
from modelsel_sm.paths.subset_fits import SubsetFits
from modelsel_sm.paths.subsets import SubsetTotals
from modelsel_sm.support.arrays import FloatArray, IntArray, row_blocks
from modelsel_sm.support.progress import Progress

MOST_LISTED = 2**20
MOST_FITTED = 2**15
_ALWAYS_WALKED_TERMS = 26
_MOST_OPERATIONS = 1e9

THOROUGH = Effort(fitting=3e9, sampling=3.5e9, population=2**17, most_terms=1000)
QUICK = Effort(fitting=3e8, sampling=2e9, population=2**15, most_terms=200)


class AllSubsets:
    """The subsets that a search stands for.

    With ``is_exact``, sums are sampled only where they cannot be exact at all. With
    ``is_any_size``, they go on past the size at which the search chose to stop.
    """

    def __init__(
        self,
        searcher: Searcher,
        terms: Terms,
        fitter: Fitter,
        is_exact: bool = False,
        is_any_size: bool = False,
    ) -> None:
        self._terms = terms
        self._fitter = fitter
        self._is_exact = is_exact
        self._fits = SubsetFits(searcher, terms, fitter)
        self._space = terms.space(fitter)
        if is_any_size:
            self._space = replace(self._space, max_terms=len(self._space))

    @cached_property
    def _admissible(self) -> Admissible:
        return Admissible(self._space)

    @cached_property
    def _is_by_arrays(self) -> bool:
        """Whether arrays can give every RSS, however slowly."""
        space = self._space
        if not self._fitter.sample.is_least_squares or len(space) > MOST_MASKED:
            return False
        if len(space) <= _ALWAYS_WALKED_TERMS:
            return True
        return self._operations < _MOST_OPERATIONS * space.widths.max()

    @property
    def _operations(self) -> float:
        return by_arrays.operations(self._admissible)

    def _subsets(self, limit: int) -> list[Subset] | None:
        """Return every subset, or None if there are more than this."""
        space = self._space
        independent = len(space) - sum(map(bool, space.margins.values()))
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
        return self._fits.path(subsets).totals

    def _too_many(self) -> ValueError:
        count = len(self._space)
        is_quick = self._fitter.sample.is_least_squares and count <= MOST_MASKED
        limit = MOST_LISTED if is_quick else MOST_FITTED
        return ValueError(
            f"nbest='all' on {count} terms is past the limit of {limit:,} rows. Use a "
            "number for nbest, or a smaller max_terms. Probabilities and averages "
            "cover every subset whatever nbest is."
        )

    def _from_arrays(self, subsets: Sequence[Subset]) -> Totals:
        rss, rank, masks = by_arrays.every_rss(self._fitter.r, self._admissible)
        bits = [1 << term for term in range(len(self._space))]
        wanted = [sum(map(bits.__getitem__, subset)) for subset in subsets]
        order = np.argsort(masks)
        places = order[np.searchsorted(masks[order], wanted)]
        return Totals(self._fitter.sample.floored(rss[places]), rank[places])

    def sums(
        self,
        path: Search,
        weightings: Sequence[Weighting],
        *,
        with_params: bool = False,
        is_quick: bool = False,
    ) -> Sequence[SubsetSums | None]:
        """Sum each weighting over every subset, exactly if that is affordable."""
        search = cast(SearchPath, path)
        effort = QUICK if is_quick else THOROUGH
        with self._fitter.sample.computing():
            sums = self._sums(search, weightings, with_params, effort)
        return [own and self._with_included(own) for own in sums]

    def _with_included(self, sums: SubsetSums) -> SubsetSums:
        """Add the included terms, which have all the weight and no error."""
        inclusion = np.ones(len(self._terms.all))
        inclusion[self._terms.free] = sums.inclusion
        if sums.inclusion_error is None:
            return sums._replace(inclusion=inclusion)
        error = np.zeros(len(inclusion))
        error[self._terms.free] = sums.inclusion_error
        return sums._replace(inclusion=inclusion, inclusion_error=error)

    def _sums(
        self,
        path: SearchPath,
        weightings: Sequence[Weighting],
        with_params: bool,
        effort: Effort,
    ) -> Sequence[SubsetSums | None]:
        if self._is_by_arrays and (
            self._is_exact or self._operations < _MOST_OPERATIONS
        ):
            return self._sums_from_arrays(weightings, with_params)
        most_fits = MOST_FITTED
        if not self._is_exact:
            most_fits = min(self._affordable_fits(path, weightings, effort), most_fits)
        if subsets := self._subsets(most_fits):
            return self._sums_one_by_one(subsets, weightings, with_params)

        sums = self._estimates(path, weightings, with_params, effort)
        if not all(sums) and (subsets := self._subsets(MOST_FITTED)):
            return self._sums_one_by_one(subsets, weightings, with_params)
        return sums

    def _estimates(
        self,
        path: SearchPath,
        weightings: Sequence[Weighting],
        with_params: bool,
        effort: Effort,
    ) -> list[SubsetSums | None]:
        sums: list[SubsetSums | None] = [None] * len(weightings)
        if len(self._space) > effort.most_terms:
            return sums
        stand_in = self._stand_in(path, weightings)
        usable = [i for i, own in enumerate(weightings) if stand_in.can_score(own)]
        groups = [[i] for i in usable]
        if usable and is_scorable(self._admissible):
            groups = [usable]
        listed = self._fits.members(path.subsets)
        for group in groups:
            own = [weightings[i] for i in group]
            share = effort.shared_by(len(groups))
            estimate = Estimate(
                self._fits, self._admissible, stand_in, own, listed, share
            )
            with suppress(TooManySubsetsError):
                for i, found in zip(group, estimate.sums(with_params), strict=True):
                    sums[i] = found
        return sums

    def _affordable_fits(
        self, path: SearchPath, weightings: Sequence[Weighting], effort: Effort
    ) -> int:
        """Count the fits that the work allows, if they are like those in the table."""
        some = path.subsets[:: len(path) // LEAST_FITS + 1]
        separated = float(self._fits.is_separated(some).mean())
        work = self._fits.work(self._fits.members(some), weightings, separated)
        return len(path) + max(int(effort.fitting / work), LEAST_FITS)

    def _stand_in(self, path: SearchPath, weightings: Sequence[Weighting]) -> StandIn:
        if not isinstance(self._fitter, Generalized):
            return StandIn(self._terms, self._fitter)
        # The largest winner's neighbours cost the most to fit.
        best = max(int(weighting.listed.argmax()) for weighting in weightings)
        return Quadratic(self._terms, self._fitter, path.column_sets[best])

    def _sums_one_by_one(
        self, subsets: list[Subset], weightings: Sequence[Weighting], with_params: bool
    ) -> list[SubsetSums]:
        path = self._fits.path(subsets)
        members = self._fits.members(subsets)
        sums: list[SubsetSums] = []
        for weighting in weightings:
            log_weights = weighting.log_weights(path)
            log_total = float(np.logaddexp.reduce(log_weights))
            shares = np.exp(log_weights - log_total)
            params = None
            if with_params:
                matter = np.flatnonzero(shares > 1e-13 * shares.max()).tolist()
                params = self._fits.mixed([subsets[i] for i in matter], shares[matter])
            sums.append(SubsetSums(log_total, shares @ members, params))
        return sums

    def _sums_from_arrays(
        self, weightings: Sequence[Weighting], with_params: bool
    ) -> list[SubsetSums]:
        fitter = self._fitter
        tops = np.array([weighting.listed.max() for weighting in weightings])
        highest = tops.copy()

        def weigh_batch(
            rss: FloatArray, rank: IntArray, counts: IntArray, masks: IntArray
        ) -> FloatArray:
            progress.advance(len(rss))
            totals = Totals(fitter.sample.floored(rss), rank)
            sum_over_terms = partial(_sum_by_masks, masks)
            batch = SubsetTotals(self._terms, fitter, totals, counts, sum_over_terms)
            log_weights = np.array([own.log_weights(batch) for own in weightings])
            np.maximum(highest, log_weights.max(axis=1, initial=-np.inf), out=highest)
            return np.exp(log_weights - tops[:, None])

        walk = partial(by_arrays.sum_over_subsets, fitter.r, self._admissible)
        with (
            Progress("Weighing every subset", "subsets") as progress,
            np.errstate(over="ignore", invalid="ignore"),
        ):
            total, inclusion, params = walk(weigh_batch, with_params)
            # An unlisted subset may be so far the best that its weight overflows.
            if (highest - tops).max() > 500:
                tops[:] = highest
                total, inclusion, params = walk(weigh_batch, with_params)
        sums = list(map(SubsetSums, tops + np.log(total), inclusion / total[:, None]))
        if with_params:
            # Predictions are linear, so one column of mean coefficients stands for all.
            sums[0] = sums[0]._replace(params=(params[:, None] / total[0], np.ones(1)))
        return sums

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
