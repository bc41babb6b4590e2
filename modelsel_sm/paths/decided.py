"""Tell when the rest of a one-way search could not change what some criteria pick.

Dropping a term never lowers the deviance. Say a + b + c has the best AIC so far, with a
deviance of 100, and that dropping one term alone would give 103, 105 or 120. A model
that lacks two has then at least 105, and saves only 4 in penalty. One that lacks all
has at least 120, and saves 6. So no later model can win. A study that reads only the
winners can end there, and skip the strongest terms, whose moves take the most fitting.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from modelsel_sm.core.criterion import Criterion
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.paths.subsets import SubsetTotals, summing, terms_in
from modelsel_sm.searching.walk import Visit
from modelsel_sm.support.arrays import FloatArray

_MARGIN = 1e-6
"""More than any tie, which would go to the later and simpler model."""


def for_winners(
    sample: Sample, structures: Sequence[Structure], criteria: Sequence[Criterion]
) -> Sample:
    """Return a sample of whose path only some criteria's winners will be read."""
    # Several structures share a dispersion, which none of them knows beforehand.
    return replace(sample, deciding=tuple(criteria) if len(structures) == 1 else ())


class Decided:
    """It is asked only after the search has passed its stop."""

    def __init__(self, terms: Terms, fitter: Fitter, is_backward: bool) -> None:
        self._terms = terms
        self._fitter = fitter
        others = [own for own in fitter.sample.deciding if "stop" not in own.needs]
        # Only these promise to score a subset from its totals.
        are_of_totals = all(own.is_likelihood for own in others)
        self._can_tell = are_of_totals and is_backward and fitter.family.is_convex
        self._scorers = list(map(fitter.sample.scorer_for, others))

    def __call__(self, visits: Sequence[Visit]) -> bool:
        if not self._scorers:
            return True
        last = visits[-1]
        if not (self._can_tell and last.is_sound and last.subset):
            return False
        listed = [own for own in visits if len(own.subset) <= self._terms.max_free]
        subsets = self._with_later_ones(listed)
        # A criterion that is decided stays so, and need not be asked again.
        while self._scorers:
            try:
                scores = self._scorers[-1](subsets)
            except ValueError:  # as a GLM's evidence does, it needs more than totals
                self._can_tell = False
                return False
            best = scores[: len(listed)].min()
            if not scores[len(listed) :].min() > best + _MARGIN * (1 + abs(best)):
                return False
            self._scorers.pop()
        return True

    def _with_later_ones(self, visits: Sequence[Visit]) -> SubsetTotals:
        """Return the models so far, and then the best case for each smaller size."""
        last = visits[-1]
        widths = self._terms.space(self._fitter).widths[list(last.subset)]
        least_ranks = (last.rank - np.sort(widths)[::-1].cumsum()).clip(0)
        later_counts = np.arange(len(widths))[::-1]
        totals = Totals(
            np.append([own.deviance for own in visits], _least_deviances(last)),
            np.append([own.rank for own in visits], least_ranks),
            np.append([own.is_sound for own in visits], [True] * len(widths)),
        )
        counts = np.append([len(own.subset) for own in visits], later_counts)
        subsets = [own.subset for own in visits]
        summed_so_far = summing(subsets)

        def summed(charges: FloatArray) -> FloatArray:
            """At best, a later model is charged nothing for its own terms."""
            return np.append(summed_so_far(charges), np.zeros(len(widths)))

        used = terms_in(subsets)
        return SubsetTotals(self._terms, self._fitter, totals, counts, summed, used)


def _least_deviances(last: Visit) -> FloatArray:
    """Bound the deviance after 1, 2, … more drops, by the dearest of them alone."""
    deviances, _, is_sound = last.among
    known = deviances if is_sound is None else deviances[is_sound]
    # Nothing is known of a term that an interaction has kept in so far.
    unknown = np.zeros(len(last.subset) + 1 - len(known))
    # One of those drops has just been made.
    return np.sort(np.append(unknown, known))[1:].clip(last.deviance)
