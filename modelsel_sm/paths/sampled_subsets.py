"""Estimate sums over all the subsets, where taking each in turn is too much work.

1. A least-squares stand-in scores subsets cheaply. It scores all of them if it can, and
   else chains sample them. Either way the result is a population that stands for all.
2. For a GLM those scores are rough. Small samples of real fits teach the stand-in its
   errors, and a last sample, with every heavy subset in it, corrects the sums.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from modelsel_sm.core.abilities import Blend, SubsetSums, Weighting
from modelsel_sm.kernels.subsets import sums as by_arrays
from modelsel_sm.kernels.subsets.admissible import Admissible, members_of
from modelsel_sm.kernels.subsets.correction import Trend, corrected_mass, sizes_of
from modelsel_sm.kernels.subsets.population import (
    Population,
    keys_of,
    places_in,
    priority_sample,
    shares_of,
    spread_of,
)
from modelsel_sm.paths.stand_in import StandIn
from modelsel_sm.paths.subset_fits import SubsetFits, subsets_of
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray, row_blocks
from modelsel_sm.support.progress import Progress

if TYPE_CHECKING:
    from modelsel_sm.kernels.subsets.annealing import Sampler

LEAST_FITS = 64
_MOST_SCORED = 2**21
_MOST_SCORING_OPERATIONS = 1e8
_MOST_STARTS = 16
_MOST_AVERAGED = 8192
_LESSONS = (0.1, 0.2)
"""The share of the fits that each round of teaching takes."""
_WEIGHTS_STREAM = 7


class Effort(NamedTuple):
    """How much work an estimate may take."""

    fitting: float
    """On real fits, in the units of ``subset_fits``."""
    sampling: float
    """On chains, in like units."""
    population: int
    """How many subsets to keep, where the stand-in scores them all."""
    most_terms: int

    def shared_by(self, count: int) -> "Effort":
        return self._replace(
            fitting=self.fitting / count, sampling=self.sampling / count
        )


class _Scored(NamedTuple):
    """Subsets, with a row of log weights for each weighting."""

    members: BoolArray
    log_weights: FloatArray


class _Sample(NamedTuple):
    """The part of a population whose real weights are known."""

    places: IntArray
    chances: FloatArray
    log_weights: FloatArray


def is_scorable(admissible: Admissible) -> bool:
    """Whether a stand-in can score every subset, so that weightings share the work."""
    if by_arrays.operations(admissible) > _MOST_SCORING_OPERATIONS:
        return False
    return admissible.counts[-1] <= _MOST_SCORED


class Estimate:
    """One estimate. It takes several weightings only if ``is_scorable``."""

    def __init__(
        self,
        fits: SubsetFits,
        admissible: Admissible,
        stand_in: StandIn,
        weightings: Sequence[Weighting],
        listed: BoolArray,
        effort: Effort,
    ) -> None:
        self._fits = fits
        self._admissible = admissible
        self._stand_in = stand_in
        self._weightings = weightings
        self._effort = effort
        self._rng = fits.fitter.sample.rng(_WEIGHTS_STREAM)
        self._known = _Scored(listed, np.array([own.listed for own in weightings]))
        """The subsets that have been fitted."""
        self._trends = [Trend.none(len(admissible))] * len(weightings)
        best = listed[self._known.log_weights.argmax(axis=1)]
        self._separated = float(fits.is_separated(subsets_of(best)).mean())
        """The share of the subsets worth fitting that seem to be separated."""

    def sums(self, with_params: bool) -> list[SubsetSums]:
        population, rough = self._population()
        if self._stand_in.is_exact:
            everyone = np.arange(len(population.members))
            sample = _Sample(everyone, np.ones(len(everyone)), rough)
        else:
            sample = self._sample(population, rough, 1 - sum(_LESSONS))
        better = self._better(population.members, rough)
        return [
            self._summed(population, better[i], sample, i, with_params)
            for i in range(len(self._weightings))
        ]

    def _population(self) -> tuple[Population, FloatArray]:
        """Return a population and its rough log weights, and teach the stand-in."""
        if is_scorable(self._admissible):
            population, rough = self._all_scored()
            self._teach(population, rough)
            return population, rough
        # A GLM's chains take less work, which leaves some for its fits.
        work = self._effort.sampling
        if not self._stand_in.is_exact:
            self._teach(*self._by_chains(work / 8, is_final=False))
            work /= 2
        return self._by_chains(work, is_final=True)

    def _all_scored(self) -> tuple[Population, FloatArray]:
        terms = len(self._admissible)
        rss, rank, masks = by_arrays.every_rss(self._stand_in.r, self._admissible)
        rough = np.empty((len(self._weightings), len(masks)))
        for block in row_blocks(len(masks), 8):
            members = members_of(masks[block], terms)
            rough[:, block] = self._stand_in.log_weights(
                self._weightings, members, rss[block], rank[block]
            )
        sizes = sizes_of(np.zeros(1), rough)
        is_listed = np.isin(masks, keys_of(self._known.members).astype(int))
        sizes[is_listed] = 1e200  # so that they are sure to be kept
        count = self._effort.population + len(self._known.members)
        kept, chances = priority_sample(sizes, count, self._rng)
        spread = spread_of(chances, self._rng)
        # One more subset would stand for about this share of the weight.
        resolution = float(np.max(sizes[kept] / chances, initial=0, where=chances < 1))
        members = members_of(masks[kept], terms)
        population = Population(members, -np.log(chances), spread, resolution)
        return population, rough[:, kept]

    @cached_property
    def _sampler(self) -> "Sampler":
        # Imported here because numba is slow to import.
        from modelsel_sm.kernels.subsets.annealing import Sampler

        return Sampler(self._stand_in.r, self._admissible, self._rng)

    def _by_chains(self, work: float, is_final: bool) -> tuple[Population, FloatArray]:
        def rough_of(members: BoolArray, rss: FloatArray, rank: IntArray) -> FloatArray:
            return self._stand_in.log_weights(self._weightings, members, rss, rank)

        def weigh(members: BoolArray, rss: FloatArray, rank: IntArray) -> FloatArray:
            return self._better(members, rough_of(members, rss, rank))[0]

        known, (log_weights,) = self._known
        heaviest = np.argsort(-log_weights.round(6), kind="stable")[:_MOST_STARTS]
        starts = known[heaviest[log_weights[heaviest] > log_weights.max() - 30]]
        with Progress("Sampling subsets", "steps") as progress:
            population = self._sampler.population(
                weigh, starts, work, progress.advance, is_final
            )
        population = population.with_certain(known)
        rss, rank = self._sampler.regressions.measure(population.members)
        return population, rough_of(population.members, rss, rank)

    def _better(self, members: BoolArray, rough: FloatArray) -> FloatArray:
        pairs = zip(self._trends, rough, strict=True)
        return np.array([trend.applied(members, own) for trend, own in pairs])

    def _teach(self, population: Population, rough: FloatArray) -> None:
        """Learn how the stand-in errs, on the subsets that matter."""
        for share in _LESSONS:
            places, _, real = self._sample(population, rough, share)
            members = population.members[places]
            pairs = zip(rough[:, places], real, strict=True)
            self._trends = [Trend.of(members, *pair) for pair in pairs]

    def _sample(
        self, population: Population, rough: FloatArray, share: float
    ) -> _Sample:
        """Spend a share of the work on new fits. Earlier ones count as certain."""
        members = population.members
        sizes = sizes_of(population.log_counts, self._better(members, rough))
        earlier = places_in(self._known.members, members)
        old = np.flatnonzero(earlier >= 0)
        old_real = self._known.log_weights[:, earlier[old]]
        sizes[old] = 0
        typical, _ = priority_sample(sizes, LEAST_FITS, self._rng)
        if not len(typical):
            return _Sample(old, np.ones(len(old)), old_real)

        work = self._fits.work(members[typical], self._weightings, self._separated)
        count = int(share * max(self._effort.fitting / work, LEAST_FITS))
        new, chances = priority_sample(sizes, count, self._rng)
        real = np.hstack([old_real, self._fit(members[new])])
        chances = np.concatenate([np.ones(len(old)), chances])
        return _Sample(np.concatenate([old, new]), chances, real)

    def _fit(self, members: BoolArray) -> FloatArray:
        """Return the real log weights of some subsets, and remember them."""
        subsets = subsets_of(members)
        path = self._fits.path(subsets)
        real = np.array([own.log_weights(path) for own in self._weightings])
        self._separated = float(self._fits.is_separated(subsets).mean())
        self._known = _Scored(
            np.vstack([self._known.members, members]),
            np.hstack([self._known.log_weights, real]),
        )
        return real

    def _summed(
        self,
        population: Population,
        log_weights: FloatArray,
        sample: _Sample,
        row: int,
        with_params: bool,
    ) -> SubsetSums:
        members, log_counts, spread, _ = population
        places, chances, _ = sample
        log_rough = log_counts + log_weights
        log_real = log_counts[places] + sample.log_weights[row]
        top = max(log_rough.max(), log_real.max())
        rough = np.exp(log_rough - top)
        real = np.exp(log_real - top)
        mass, luck = corrected_mass(rough, spread, places, real, chances, self._rng)
        shares = shares_of(population, mass, luck)
        params = self._params(members[places], real / chances) if with_params else None
        return SubsetSums(
            top + np.log(shares.total),
            shares.inclusion,
            params,
            shares.total_error,
            np.where(self._admissible.space.is_barred, 0, shares.inclusion_error),
        )

    def _params(self, members: BoolArray, mass: FloatArray) -> Blend:
        """Return coefficients and shares, for as many subsets as the work allows."""
        typical, _ = priority_sample(mass, LEAST_FITS, self._rng)
        separated = self._fits.is_separated(subsets_of(members[typical])).mean()
        work = self._fits.params_work(members[typical], float(separated))
        count = np.clip(self._effort.fitting / 3 / work, LEAST_FITS, _MOST_AVERAGED)
        kept, chances = priority_sample(mass, int(count), self._rng)
        shares = mass[kept] / chances
        return self._fits.mixed(subsets_of(members[kept]), shares / shares.sum())
