"""Every admissible subset of a GLM, fitted in stacks.

Subsets are taken by their number of terms. Each starts from its *parent*: the best of
those that lack one of its terms. So the term that enters is its weakest, and two or
three steps are enough. The few that do not settle are fitted one by one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from modelsel_sm.core.abilities import Blend
from modelsel_sm.core.estimates import Estimates, Widening
from modelsel_sm.fitting.fitter import Totals
from modelsel_sm.fitting.stacks import Stack
from modelsel_sm.kernels import stacked
from modelsel_sm.kernels.stacked import Points
from modelsel_sm.kernels.subsets.admissible import Admissible, members_of
from modelsel_sm.paths.fitted_subsets import FittedSubsets
from modelsel_sm.paths.subset_fits import SubsetFits, subsets_of
from modelsel_sm.paths.subsets import SubsetTotals
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray, row_blocks
from modelsel_sm.support.progress import Progress


class _Generation(NamedTuple):
    """The settled subsets of one size, in the order of their masks."""

    masks: IntArray
    points: Points


class StackedSubsets(FittedSubsets):
    """``masks`` is in order, and the other arrays have a row for each."""

    def __init__(self, fits: SubsetFits, admissible: Admissible, stack: Stack) -> None:
        self._fits = fits
        self._stack = stack
        self.masks = _every_mask(admissible)
        self.members = members_of(self.masks, len(admissible))
        self._is_used = fits.used_columns(self.members)
        self._params = np.zeros((len(self.masks), stack.width + stack.shapes))
        self._deviance = np.full(len(self.masks), np.inf)

    def fit(self, most_unsettled: int) -> bool:
        """Fit the stacks, and say whether at most so many subsets are left over."""
        counts = self.members.sum(axis=1)
        fixed = self._fits.space.fixed
        unsettled = 0
        with (
            Progress("Fitting subsets", "subsets", len(counts)) as progress,
            np.errstate(all="ignore"),
        ):
            start = self._stack.evaluate(self._stack.start(fixed)[None])
            parents = _Generation(self.masks[:1], start)
            for count in range(counts.max() + 1):
                places = np.flatnonzero(counts == count)
                parents = self._fit_generation(places, parents, progress)
                unsettled += len(places) - len(parents.masks)
                if unsettled > most_unsettled:
                    return False
        return True

    def _fit_generation(
        self, places: IntArray, parents: _Generation, progress: Progress
    ) -> _Generation:
        problem = self._stack.problem
        chosen = _best_parents(self.masks[places], self.members[places], parents)
        # What separates or aliases a subset does the same to all that contain it.
        places = places[chosen >= 0]
        points = parents.points.take(chosen[chosen >= 0])
        for block in row_blocks(len(places), self._stack.width**2 // 2):
            own = places[block]
            shapes = np.ones((len(own), self._stack.shapes), dtype=bool)
            is_used = np.hstack([self._is_used[own], shapes])
            starts = Points(*(part[block] for part in points))
            minima = stacked.minimise(problem, starts, is_used)
            self._params[own], self._deviance[own] = minima
            progress.advance(len(own))
        is_settled = np.isfinite(self._deviance[places])
        if is_settled.all():
            return _Generation(self.masks[places], points)
        return _Generation(self.masks[places[is_settled]], points.take(is_settled))

    @property
    def unsettled(self) -> int:
        return int(np.isinf(self._deviance).sum())

    def scored(self) -> SubsetTotals:
        rank = np.count_nonzero(self._is_used, axis=1)
        totals = Totals(self._deviance.copy(), rank, np.ones(len(rank), dtype=bool))
        left = np.flatnonzero(np.isinf(self._deviance))
        if len(left):
            singly = self._fits.path(subsets_of(self.members[left])).totals
            for whole, part in zip(totals, singly, strict=True):
                np.put(np.asarray(whole), left, np.asarray(part))
        fits = self._fits
        counts = self.members.sum(axis=1)
        return SubsetTotals(fits.terms, fits.fitter, totals, counts, self.members.dot)

    def blend(self, places: IntArray, shares: FloatArray) -> Blend:
        members = np.packbits(self.members[places], axis=1)
        return Blend(self._coefficients(places), shares, members, shares, True)

    def _coefficients(self, places: IntArray) -> FloatArray:
        """Return a column of coefficients for each of some subsets."""
        params = self._stack.basis @ self._params[places, : self._stack.width].T
        is_left = np.isinf(self._deviance[places])
        if is_left.any():
            left = subsets_of(self.members[places[is_left]])
            params[:, is_left] = self._fits.params(left)
        return params

    def estimates(
        self,
        members: BoolArray,
        weights: FloatArray,
        quasi_dispersion: float,
        widening: Widening,
    ) -> Iterator[Estimates]:
        masks = members @ (1 << np.arange(members.shape[1]))
        places = np.searchsorted(self.masks, masks)
        is_left = np.isinf(self._deviance[places])
        yield from self._fits.estimates(
            members[is_left], weights[is_left], quasi_dispersion, widening
        )
        # Models of like size waste the least on padding.
        settled = np.flatnonzero(~is_left)
        settled = settled[np.argsort(members[settled].sum(axis=1), kind="stable")]
        with Progress("Averaging", "subsets", len(settled)) as progress:
            for block in row_blocks(len(settled), self._stack.width**2 // 2):
                own = settled[block]
                yield self._block(places[own], weights[own], quasi_dispersion, widening)
                progress.advance(len(own))

    def _block(
        self,
        places: IntArray,
        weights: FloatArray,
        quasi_dispersion: float,
        widening: Widening,
    ) -> Estimates:
        fitter = self._fits.fitter
        params = self._params[places]
        is_used = self._is_used[places]
        df = float(fitter.sample.nobs) - np.count_nonzero(is_used, axis=1)
        scale = np.full(len(places), quasi_dispersion)
        with np.errstate(all="ignore"):
            if fitter.family.has_scale and not fitter.family.is_quasi:
                scale = self._stack.chi_squares(params) / df
            covariances = self._stack.covariances(params, is_used)
        covariances *= (scale * widening(df))[:, None]
        return Estimates(
            weights=weights,
            columns=fitter.everything,
            params=self._coefficients(places).T,
            presence=is_used.astype(float),
            aliasing=np.zeros(is_used.shape),
            basis=self._stack.basis,
            covariances=covariances,
            df=df,
            scale=scale,
        )


def _every_mask(admissible: Admissible) -> IntArray:
    counts: IntArray = np.zeros(1, dtype=int)
    masks: IntArray = np.zeros(1, dtype=int)
    for place, term in enumerate(admissible.order.tolist()):
        is_open = admissible.may_take(place, counts, masks)
        counts = np.concatenate([counts, counts[is_open] + 1])
        masks = np.concatenate([masks, masks[is_open] | 1 << term])
    return np.sort(masks)


def _best_parents(
    masks: IntArray, members: BoolArray, parents: _Generation
) -> IntArray:
    """Return the place of each subset's parent, or -1. The empty subset is its own."""
    chosen = np.full(len(masks), -1)
    if not len(parents.masks):
        return chosen
    chosen[masks == 0] = 0
    lowest = np.full(len(masks), np.inf)
    for term, has_term in enumerate(members.T):
        own = np.flatnonzero(has_term)
        wanted = masks[own] ^ 1 << term
        places = np.searchsorted(parents.masks[:-1], wanted)
        deviance = parents.points.deviance[places]
        is_better = (parents.masks[places] == wanted) & (deviance < lowest[own])
        lowest[own[is_better]] = deviance[is_better]
        chosen[own[is_better]] = places[is_better]
    return chosen
