"""Subsets of a formula's terms, as a criterion sees them during and after a search."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from modelsel_sm.core.abilities import Search
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.sample import Scorer
from modelsel_sm.fitting.diagnosis import Dispersion
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.kernels import risk
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.paths.linear import Fits
from modelsel_sm.support.arrays import FloatArray, IntArray

SumOverTerms: TypeAlias = Callable[[FloatArray], FloatArray]
"""From a value for each free term, the sum of those of each subset's terms."""


def terms_in(subsets: Sequence[Subset]) -> IntArray:
    """Return the terms that any of some subsets has."""
    return np.array(sorted(set().union(*subsets)), dtype=int)


def summing(subsets: Sequence[Subset]) -> SumOverTerms:
    def sum_over_terms(values: FloatArray) -> FloatArray:
        listed = values.tolist()
        sums = [sum(listed[term] for term in subset) for subset in subsets]
        return np.array(sums, dtype=float)

    return sum_over_terms


class SubsetCharges(Search):
    """What a search costs each subset. It follows from which terms the subset has."""

    terms: Terms
    fitter: Fitter

    @property
    def log_terms(self) -> float:
        return math.log(max(len(self.terms.free), 1))

    @property
    def log_alternatives(self) -> FloatArray:
        return risk.log_choose(len(self.terms.free), self.term_counts)

    @property
    def log_alternatives_so_far(self) -> FloatArray:
        free = len(self.terms.free)
        return risk.log_choose(free, np.minimum(self.term_counts, free // 2))

    @property
    def naming_nats(self) -> FloatArray:
        """First say how many terms there are, and then which."""
        return math.log(len(self.terms.free) + 1) + self.log_alternatives

    @cached_property
    def dispersion(self) -> Dispersion:
        return self.terms.diagnosis(self.fitter).dispersion

    def _summed_excess(
        self, sum_over_terms: SumOverTerms, used: IntArray | None
    ) -> FloatArray:
        excess = self.terms.diagnosis(self.fitter).excess(used)
        return sum_over_terms(excess) if excess.any() else np.zeros(len(self))


class SubsetTotals(SubsetCharges, Fits):
    """Subsets known only by their ranks and deviances, which are cheap by the million.

    A pruned search also asks what deviance each size would need. Those subsets have no
    terms, and so no ``sum_over_terms``. ``used`` may say which terms these have in all.
    """

    def __init__(
        self,
        terms: Terms,
        fitter: Fitter,
        totals: Totals,
        term_counts: IntArray,
        sum_over_terms: SumOverTerms | None = None,
        used: IntArray | None = None,
    ) -> None:
        super().__init__(fitter, range(len(totals.rank)), totals)
        self.terms = terms
        self.term_counts = term_counts
        self._sum_over_terms = sum_over_terms
        self._used = used

    @cached_property
    def empirical_risk(self) -> FloatArray:
        if not self.fitter.is_native:
            raise ValueError(
                "A search can be guided only by a criterion that follows from the size "
                "and the RSS or deviance, such as 'aic', 'bic' or 'ebic'."
            )
        return self.totals.deviance / self.nobs

    @property
    def log_evidence(self) -> FloatArray:
        return self.fitter.log_evidence(self.totals, None, self.quasi_dispersion)

    @property
    def excess_complexity(self) -> FloatArray:
        if self._sum_over_terms is None:
            raise ValueError(
                "A robust criterion depends on which terms a subset has, so it cannot "
                "prune a search. Use 'ebic' or 'bic', or leave prune_by out."
            )
        return self._summed_excess(self._sum_over_terms, self._used)

    def alone(self, place: int) -> "SubsetTotals":
        """Return one of these subsets with no others beside it."""
        every_sum = self._sum_over_terms
        own = [place]
        return SubsetTotals(
            self.terms,
            self.fitter,
            self.totals.take(own),
            self.term_counts[own],
            every_sum and (lambda values: every_sum(values)[own]),
            self._used,
        )


def batchwise(name: str, compute: Scorer) -> Scorer:
    """Let a criterion score subsets a batch at a time, if that cannot change a score.

    The first batch tells: its two ends must score alone as they do in company.
    """
    is_checked = False

    def checked(subsets: Candidates) -> FloatArray:
        nonlocal is_checked
        if not len(subsets):
            return np.empty(0)
        values = compute(subsets)
        if is_checked or len(subsets) == 1 or not isinstance(subsets, SubsetTotals):
            return values
        is_checked = True
        for place in (0, len(subsets) - 1):
            (alone,) = compute(subsets.alone(place))
            if math.isfinite(alone) and not math.isclose(
                alone, values[place], rel_tol=1e-6, abs_tol=1e-6
            ):
                raise ValueError(
                    f"A search gives {name!r} its subsets in batches, so a subset's "
                    "score and log weight must not depend on the others. Do not "
                    "subtract their minimum or divide by their sum."
                )
        return values

    return checked
