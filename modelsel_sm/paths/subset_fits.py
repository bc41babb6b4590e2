"""Subsets that are really fitted, and how much work that is.

Work is counted from sizes alone, in units of a few arithmetic operations.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from modelsel_sm.core.abilities import Blend, Weighting
from modelsel_sm.core.estimates import Estimates, Widening
from modelsel_sm.fitting.estimates import estimates_of
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.paths.search import Listing, Searcher, SearchPath
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray
from modelsel_sm.support.progress import tracked

# What multiplies the work of a plain GLM fit.
_FREE_SHAPE = 6
_SEPARATION = 6
# What is added to it, in plain fits.
_EVIDENCE = 3
_FIRTH = 30


class Ranked(NamedTuple):
    """Some subsets, with the share of each in the weight of all."""

    members: BoolArray
    totals: Totals
    weights: FloatArray


def heaviest_holding(weights: FloatArray, level: float) -> IntArray:
    """Return the places of the fewest weights that sum to a level, or else of all.

    Weights that tie to within rounding keep their order.

    >>> heaviest_holding(np.array([0.2, 0.5, 0.2, 0.1]), 0.6).tolist()
    [1, 0]
    """
    order = np.argsort(-weights, kind="stable")
    ordered = weights[order]
    is_lighter = ordered[1:] < ordered[:-1] * (1 - 1e-8)
    order = order[np.lexsort([order, np.append(0, is_lighter.cumsum())])]
    count = np.searchsorted(weights[order].cumsum(), level * (1 - 1e-12)) + 1
    return order[:count]


class SubsetFits:
    def __init__(self, searcher: Searcher, terms: Terms, fitter: Fitter) -> None:
        self.searcher = searcher
        self.terms = terms
        self.fitter = fitter
        self.space = terms.space(fitter)

    def path(self, subsets: Sequence[Subset]) -> SearchPath:
        if not self.fitter.sample.is_least_squares:  # its fitter remembers each fit
            for subset in tracked(subsets, "Fitting subsets", "subsets", len(subsets)):
                self.fitter.measure([self.space.columns(subset)])
        found = Listing(subsets, [True] * len(subsets))
        return SearchPath(self.searcher, self.terms, self.fitter, found)

    def members(self, subsets: Sequence[Subset]) -> BoolArray:
        return np.array([self.space.marked(subset) for subset in subsets])

    def used_columns(self, members: BoolArray) -> BoolArray:
        """Mark each subset's columns."""
        is_used = np.ones((len(members), len(self.fitter.everything)), dtype=bool)
        for block, has_term in zip(self.space.blocks, members.T, strict=True):
            is_used[:, block] = has_term[:, None]
        return is_used

    def params(self, subsets: Sequence[Subset]) -> FloatArray:
        each = tracked(subsets, "Averaging", "subsets", len(subsets))
        return np.hstack([self.fitter.params([self.space.columns(s)]) for s in each])

    def mixed(self, subsets: Sequence[Subset], shares: FloatArray) -> Blend:
        params = self.params(subsets)
        members = np.packbits(self.members(subsets), axis=1)
        if self.fitter.sample.is_least_squares:
            return Blend(params @ shares[:, None], np.ones(1), members, shares)
        return Blend(params, shares, members, shares)

    def estimates(
        self,
        members: BoolArray,
        weights: FloatArray,
        quasi_dispersion: float,
        widening: Widening,
    ) -> Iterator[Estimates]:
        pairs = zip(subsets_of(members), weights.tolist(), strict=True)
        for subset, weight in tracked(pairs, "Averaging", "subsets", len(weights)):
            columns = self.space.columns(subset)
            yield estimates_of(self.fitter, columns, weight, quasi_dispersion, widening)

    def is_separated(self, subsets: Sequence[Subset]) -> BoolArray:
        columns = map(self.space.columns, subsets)
        return np.fromiter(map(self.fitter.is_separated, columns), bool)

    def work(
        self, members: BoolArray, weightings: Sequence[Weighting], separated: float
    ) -> float:
        """Return the mean work of scoring subsets, if this share is separated."""
        factor = 1 + separated * (_SEPARATION - 1)
        if self.fitter.family.free_shape:
            factor *= _FREE_SHAPE
        if any("evidence" in weighting.needs for weighting in weightings):
            factor += _EVIDENCE
        return factor * self._plain_work(members)

    def params_work(self, members: BoolArray, separated: float) -> float:
        """Return the mean work of finding coefficients, once subsets are scored."""
        if self.fitter.sample.is_least_squares:
            return self._plain_work(members)
        return 1e4 + separated * _FIRTH * self._plain_work(members)

    def _plain_work(self, members: BoolArray) -> float:
        columns = len(self.space.fixed) + members @ self.space.widths
        if self.fitter.sample.is_least_squares:
            return 5e4 + len(self.fitter.r) * float(np.mean(columns**2)) / 2
        by_row = 120 + 10 * columns + columns**2 / 3
        return 4e5 + self.fitter.sample.nobs * float(by_row.mean())


def subsets_of(members: BoolArray) -> list[Subset]:
    return [tuple(np.flatnonzero(row).tolist()) for row in members]
