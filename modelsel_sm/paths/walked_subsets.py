"""Every admissible subset of least squares, by walks that hold only a few at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from modelsel_sm.core.abilities import Blend, SubsetSums, Weighting
from modelsel_sm.core.estimates import Estimates, Widening, root_of
from modelsel_sm.fitting.estimates import is_undetermined
from modelsel_sm.fitting.fitter import Totals
from modelsel_sm.kernels.subsets import sums as by_arrays
from modelsel_sm.kernels.subsets.admissible import Admissible, members_of
from modelsel_sm.paths.fitted_subsets import log_sum
from modelsel_sm.paths.subset_fits import Ranked, SubsetFits, subsets_of
from modelsel_sm.paths.subsets import SubsetTotals
from modelsel_sm.support.arrays import FloatArray, IntArray
from modelsel_sm.support.progress import Progress

_MOST_ALIASED = 1024

_Weigh: TypeAlias = Callable[[SubsetTotals, IntArray], FloatArray]
"""From some subsets and their masks, a row of weights for each scheme."""


class WalkedSubsets:
    def __init__(self, fits: SubsetFits, admissible: Admissible) -> None:
        self._fits = fits
        self._fitter = fits.fitter
        self._admissible = admissible

    def _walk(
        self, weigh: _Weigh, with_params: bool = False, with_scatter: bool = False
    ) -> by_arrays.Sums:
        fitter = self._fitter

        def weigh_batch(
            rss: FloatArray, rank: IntArray, counts: IntArray, masks: IntArray
        ) -> FloatArray:
            progress.advance(len(rss))
            totals = Totals(fitter.sample.floored(rss), rank)
            add_up = partial(_sum_by_masks, masks)
            batch = SubsetTotals(self._fits.terms, fitter, totals, counts, add_up)
            return weigh(batch, masks)

        with (
            Progress("Weighing every subset", "subsets") as progress,
            np.errstate(over="ignore", invalid="ignore"),
        ):
            return by_arrays.sum_over_subsets(
                fitter.r, self._admissible, weigh_batch, with_params, with_scatter
            )

    def sums(
        self, weightings: Sequence[Weighting], with_params: bool
    ) -> list[SubsetSums]:
        tops = np.array([weighting.listed.max() for weighting in weightings])
        highest = tops.copy()

        def weigh(batch: SubsetTotals, masks: IntArray) -> FloatArray:
            log_weights = np.array([own.log_weights(batch) for own in weightings])
            np.maximum(highest, log_weights.max(axis=1, initial=-np.inf), out=highest)
            return np.exp(log_weights - tops[:, None])

        found = self._walk(weigh, with_params)
        # An unlisted subset may be so far the best that its weight overflows.
        if (highest - tops).max() > 500:
            tops[:] = highest
            found = self._walk(weigh, with_params)
        log_totals = tops + np.log(found.total)
        sums = list(map(SubsetSums, log_totals, found.inclusion / found.total[:, None]))
        if with_params:
            # Predictions are linear, so one column of mean coefficients stands for all.
            mean = found.params[:, None] / found.total[0]
            blend = Blend(mean, np.ones(1), log_total=float(log_totals[0]))
            sums[0] = sums[0]._replace(params=blend)
        return sums

    def estimates(
        self, weighting: Weighting, log_total: float, widening: Widening
    ) -> Estimates:
        """Return all the subsets as one row."""
        fitter = self._fitter
        space = self._admissible.space
        every_df = (fitter.sample.nobs - np.arange(len(fitter.norms))).clip(1.0)
        factors = widening(every_df)
        aliased = _Aliased(self._fits)

        def weigh(batch: SubsetTotals, masks: IntArray) -> FloatArray:
            rss, rank, _ = batch.totals
            weights = np.exp(weighting.log_weights(batch) - log_total)
            aliased.add(masks, rank, weights)
            noise = weights * rss / every_df[rank]
            schemes = [weights, noise * factors[rank], noise, weights * every_df[rank]]
            return np.array(schemes)

        found = self._walk(weigh, with_params=True, with_scatter=True)
        total = found.total[0]
        _, widened, scale, df = found.total / total
        # The free columns are orthogonal to the fixed, so their errors are independent.
        fixed = fitter.factorise(space.fixed)
        from_fixed = np.zeros((len(fitter.everything), len(fixed.columns)))
        from_fixed[fixed.columns] = fixed.inverse * np.sqrt(widened)
        from_free = found.recipes.T @ root_of(np.asarray(found.scatter) / total)
        presence = np.ones(len(fitter.everything))
        for block, weight in zip(space.blocks, found.inclusion[0], strict=True):
            presence[block] = weight / total
        return Estimates(
            weights=np.ones(1),
            columns=fitter.everything,
            params=found.params[None] / total,
            presence=presence[None],
            aliasing=aliased.by_column()[None] / total,
            basis=np.hstack([from_fixed, from_free]),
            covariances=None,
            df=np.array([df]),
            scale=np.array([scale]),
        )

    def heaviest(self, weighting: Weighting, count: int) -> Ranked:
        """Return at least so many of the heaviest subsets, if there are so many."""
        # The rows are the log weight and the RSS, and then the rank and the mask.
        numbers: list[FloatArray] = []
        tags: list[IntArray] = []
        floor = log_total = -np.inf

        def weigh(batch: SubsetTotals, masks: IntArray) -> FloatArray:
            nonlocal floor, log_total
            rss, rank, _ = batch.totals
            log_weights = weighting.log_weights(batch)
            log_total = np.logaddexp(log_total, log_sum(log_weights))
            is_kept = log_weights > floor
            numbers.append(np.array([log_weights[is_kept], rss[is_kept]]))
            tags.append(np.array([rank[is_kept], masks[is_kept]]))
            if sum(part.shape[1] for part in tags) > 2 * count:
                joined = np.hstack(numbers)
                best = np.argpartition(-joined[0], count)[:count]
                floor = joined[0, best].min()
                numbers[:] = [joined[:, best]]
                tags[:] = [np.hstack(tags)[:, best]]
            return np.zeros((0, len(masks)))

        self._walk(weigh)
        log_weights, rss = np.hstack(numbers)
        rank, masks = np.hstack(tags)
        members = members_of(masks, len(self._admissible))
        return Ranked(members, Totals(rss, rank), np.exp(log_weights - log_total))


class _Aliased:
    """The weight of the subsets in which each coefficient is not determined.

    Past a limit, the lightest are lumped into their union. That can only mark more.
    """

    def __init__(self, fits: SubsetFits) -> None:
        self._fits = fits
        full = fits.fitter.factorise(fits.fitter.everything)
        self._is_possible = not full.is_kept.all()
        self._masks: IntArray = np.empty(0, dtype=int)
        self._weights: FloatArray = np.empty(0)

    def add(self, masks: IntArray, rank: IntArray, weights: FloatArray) -> None:
        if not self._is_possible:
            return
        space = self._fits.space
        widths = len(space.fixed) + _sum_by_masks(masks, space.widths.astype(float))
        is_aliased = (rank < widths) & (weights > 0)
        masks = np.concatenate([self._masks, masks[is_aliased]])
        weights = np.concatenate([self._weights, weights[is_aliased]])
        if len(masks) > _MOST_ALIASED:
            order = np.argpartition(-weights, _MOST_ALIASED)
            heavy, light = np.split(order, [_MOST_ALIASED])
            masks = np.append(masks[heavy], np.bitwise_or.reduce(masks[light]))
            weights = np.append(weights[heavy], weights[light].sum())
        self._masks = masks
        self._weights = weights

    def by_column(self) -> FloatArray:
        space = self._fits.space
        fitter = self._fits.fitter
        totals = np.zeros(len(fitter.everything))
        subsets = subsets_of(members_of(self._masks, len(space)))
        for subset, weight in zip(subsets, self._weights, strict=True):
            columns = space.columns(subset)
            totals[columns] += weight * is_undetermined(fitter, columns)
        return totals


def _sum_by_masks(masks: IntArray, values: FloatArray) -> FloatArray:
    """Add up a value for each term over subsets that are given as bit masks."""
    total = np.zeros(len(masks))
    for term in np.flatnonzero(values):
        total += values[term] * (masks >> term & 1)
    return total
