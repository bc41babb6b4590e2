"""Paths whose candidates are subsets of a formula's terms, found by a search."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from modelsel_sm.core.path import Advice
from modelsel_sm.design.design import Design
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.fitting.diagnosis import Dispersion
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.formulas.formula import term_code
from modelsel_sm.kernels import risk
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.paths.linear import LinearPath
from modelsel_sm.support.arrays import FloatArray, IntArray
from modelsel_sm.support.checks import listing

_NARROW_ADVICE = Advice(
    "robust_ebic", "it charges for the search, and for uneven noise"
)
_WIDE_ADVICE = Advice(
    "cv", "the analytic criteria overfit when a search has over n/2 columns", True
)


class Outline(LinearPath):
    """Subsets known only by their totals, for a criterion to score during a search.

    ``summed`` takes a value for each term, and adds up those of each subset's terms.
    """

    def __init__(
        self,
        terms: Terms,
        fitter: Fitter,
        totals: Totals,
        counts: Any,
        summed: Callable[[FloatArray], FloatArray] | None = None,
    ) -> None:
        super().__init__(fitter, range(len(totals.rank)), None, totals)
        self.terms, self.term_counts, self._free = terms, counts, len(terms.free)
        self._summed = summed

    def own_offers(self) -> set[str]:
        return {"likelihood", "search", "residuals"}

    @cached_property
    def dispersion(self) -> Dispersion:
        return self.terms.diagnosis(self.fitter).dispersion

    @property
    def excess_complexity(self) -> FloatArray:
        if self._summed is None:
            raise ValueError(
                "A robust criterion depends on which terms a subset has, so it cannot "
                "prune a search. Use 'ebic' or 'bic', or leave prune_by out."
            )
        excess = self.terms.diagnosis(self.fitter).excess
        return self._summed(excess) if excess.any() else np.zeros(len(self))

    @property
    def log_alternatives_so_far(self) -> FloatArray:
        return risk.log_choose(
            self._free, np.minimum(self.term_counts, self._free // 2)
        )

    @property
    def log_terms(self) -> float:
        return math.log(max(self._free, 1))

    @property
    def log_alternatives(self) -> FloatArray:
        return risk.log_choose(self._free, self.term_counts)

    @property
    def naming_nats(self) -> FloatArray:
        """First say how many terms there are, and then which."""
        return np.log(self._free + 1) + self.log_alternatives

    def on_fitter(self, fitter: Fitter) -> LinearPath:
        raise NotImplementedError

    def design_of(self, place: int) -> Design:
        raise NotImplementedError


class Chosen(Outline):
    """Given subsets of the terms."""

    def __init__(
        self,
        terms: Terms,
        fitter: Fitter,
        subsets: Sequence[Subset],
        totals: Totals | None = None,
    ) -> None:
        self.terms, self.subsets, self.space = terms, subsets, terms.space(fitter)
        totals = fitter.measure(self.column_sets) if totals is None else totals

        def summed(values: FloatArray) -> FloatArray:
            listed = values.tolist()
            return np.array(
                [sum(map(listed.__getitem__, subset)) for subset in subsets],
                dtype=float,
            )

        super().__init__(
            terms, fitter, totals, np.array(list(map(len, subsets))), summed
        )

    @cached_property
    def column_sets(self) -> Sequence[IntArray]:
        return [self.space.columns(subset) for subset in self.subsets]

    @cached_property
    def log_evidence(self) -> FloatArray:
        return self.fitter.log_evidence(
            self.totals, self.column_sets, self.quasi_dispersion
        )

    def own_offers(self) -> set[str]:
        return LinearPath.own_offers(self) | {"search"}


class SearchPath(Chosen):
    """The subsets a search lists. On other rows it searches again, matching by size."""

    def __init__(
        self, terms: Terms, subsets: Sequence[Subset], totals: Totals | None = None
    ) -> None:
        super().__init__(terms, terms.fitter, subsets, totals)
        self.advice = _WIDE_ADVICE if terms.is_wide else _NARROW_ADVICE

    @abstractmethod
    def search(self, fitter: Fitter) -> Sequence[Subset]:
        """Return the subsets this search lists on another sample, smallest first."""

    def on_fitter(self, fitter: Fitter) -> LinearPath:
        found = Chosen(self.terms, fitter, self.search(fitter))
        # A fold may lack some levels, so sizes are counted as in the whole sample.
        ranks = (
            self.terms.ranks(found.subsets)
            if self.terms.loses_rank(fitter)
            else found.complexity
        )
        sizes = np.where(found.is_sound | (ranks == ranks.min()), ranks, np.inf)
        order = np.lexsort([-found.totals.deviance, sizes])
        # A size that this sample lacks takes the next size below, or else the smallest
        # there is.
        below = (
            np.searchsorted(
                sizes[order], np.maximum(self.complexity, sizes.min()), "right"
            )
            - 1
        )
        places = order[below]
        path = Chosen(
            self.terms,
            fitter,
            [found.subsets[i] for i in places],
            found.totals.take(places),
        )
        path.keys = self.keys
        return path

    @cached_property
    def _places(self) -> list[list[int]]:
        return [self.terms.places(tuple(sorted(subset))) for subset in self.subsets]

    def design_of(self, place: int) -> Design:
        design = self.terms.design
        return design.with_formula(
            replace(
                design.formula,
                terms=tuple(self.terms.all[i] for i in self._places[place]),
            )
        )

    @cached_property
    def _names(self) -> list[tuple[str, ...]]:
        return [
            tuple(map(self.terms.labels.__getitem__, places)) for places in self._places
        ]

    @cached_property
    def labels(self) -> list[str]:
        empty = "(intercept)" if self.terms.design.formula.intercept else "(empty)"
        return [" + ".join(names) or empty for names in self._names]

    def all_terms(self) -> list[str]:
        return self.terms.labels

    def term_names(self) -> list[tuple[str, ...]]:
        return self._names

    def columns(self) -> dict[str, Any]:
        codes, formula = list(map(term_code, self.terms.all)), self.terms.design.formula
        return {
            "terms": self._names,
            "n_terms": self.term_counts + len(self.terms.included),
            **self._own_columns(),
            "formula": [
                formula.text([codes[i] for i in places]) for places in self._places
            ],
        }

    @abstractmethod
    def _own_columns(self) -> dict[str, Any]: ...

    def params(self) -> Iterator[tuple[int, Sequence[str], FloatArray]]:
        if not self.fitter.design.indicators:
            yield from super().params()
            return
        for place in range(len(self)):
            fitter = make_fitter(self.sample, self.design_of(place))
            yield (
                place,
                fitter.design.layout.labels,
                fitter.params([fitter.everything])[:, 0],
            )

    def edges(self) -> dict[int, str]:
        if self.terms.max_free == len(self.terms.free):
            return {}
        return dict.fromkeys(
            np.flatnonzero(self.term_counts == self.terms.max_free).tolist(),
            "raise max_terms",
        )

    def notes(self) -> list[str]:
        notes = super().notes()
        if self.terms.included:
            notes.append(
                "Every candidate includes "
                f"{listing((self.terms.labels[i] for i in self.terms.included), 10)}."
            )
        return notes
