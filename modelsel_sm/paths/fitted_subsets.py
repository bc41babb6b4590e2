"""Sums over subsets that have all been fitted."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from modelsel_sm.core.abilities import Blend, SubsetSums, Weighting
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.paths.search import SearchPath
from modelsel_sm.paths.subset_fits import Ranked, SubsetFits
from modelsel_sm.paths.subsets import SubsetTotals
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_NEGLIGIBLE = 1e-13


def log_sum(log_weights: FloatArray) -> float:
    top = log_weights.max(initial=-np.inf)
    if top == -np.inf:
        return -np.inf
    return float(top + np.log(np.exp(log_weights - top).sum()))


class FittedSubsets(ABC):
    members: BoolArray

    @abstractmethod
    def scored(self) -> SearchPath | SubsetTotals:
        """Return the subsets as a criterion sees them."""

    @abstractmethod
    def blend(self, places: IntArray, shares: FloatArray) -> Blend: ...

    def sums(
        self, weightings: Sequence[Weighting], with_params: bool
    ) -> list[SubsetSums]:
        subsets = self.scored()
        sums: list[SubsetSums] = []
        for weighting in weightings:
            log_weights = weighting.log_weights(subsets)
            log_total = log_sum(log_weights)
            shares = np.exp(log_weights - log_total)
            inclusion = shares @ self.members
            blend = None
            if with_params:
                # A light subset can still matter to a rare term's conditional average.
                rarest = np.where(self.members, inclusion, 1).min(axis=1, initial=1)
                matter = np.flatnonzero(shares > _NEGLIGIBLE * shares.max() * rarest)
                blend = self.blend(matter, shares[matter])
            sums.append(SubsetSums(log_total, inclusion, blend))
        return sums

    def ranked(self, weighting: Weighting) -> Ranked:
        subsets = self.scored()
        log_weights = weighting.log_weights(subsets)
        shares = np.exp(log_weights - log_sum(log_weights))
        return Ranked(self.members, subsets.totals, shares)


class OneByOne(FittedSubsets):
    def __init__(self, fits: SubsetFits, subsets: Sequence[Subset]) -> None:
        self._fits = fits
        self._subsets = subsets
        self.members = fits.members(subsets)

    def scored(self) -> SearchPath:
        return self._fits.path(self._subsets)

    def blend(self, places: IntArray, shares: FloatArray) -> Blend:
        return self._fits.mixed([self._subsets[i] for i in places.tolist()], shares)
