"""The subsets that a search lists. On other rows it searches again.

A row stands for "the best model of this size", not for its terms. Say the whole sample
lists sizes 1, 2 and 5, and a fold lists 1, 2, 3 and 4. The refit then has the fold's
subsets of sizes 1, 2 and 4: each size takes its own, or else the next below.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.abilities import Saved, TermSets, Unlisted
from modelsel_sm.core.description import Advice, Columns
from modelsel_sm.design.design import Design
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.formulas.formula import term_code
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.paths.linear import LinearDescription, LinearPath
from modelsel_sm.paths.subset_names import label_of
from modelsel_sm.paths.subsets import SubsetCharges, summing, terms_in
from modelsel_sm.searching.sizes import needs_resampling
from modelsel_sm.support.arrays import FloatArray, IntArray
from modelsel_sm.support.checks import listing

NARROW_ADVICE = Advice("robust_ebic", "it charges for the search, and for uneven noise")
WIDE_ADVICE = Advice(
    "cv", "the analytic criteria overfit when a search has over n/2 columns", True
)


class Listing(NamedTuple):
    """What one search found, smallest first."""

    subsets: Sequence[Subset]
    marks: Sequence[bool]
    """The searcher's own column, such as whether each subset is proved best."""
    totals: Totals | None = None
    """Their fits, if the search has them at hand."""
    is_complete: bool = True
    proved_for: str | None = None
    """If the search was not completed, the criterion whose winner is still proved."""


class Searcher(ABC):
    """A way to search. It is all that differs between best subset and stepwise."""

    mark: str
    """The name of the column that holds a listing's marks."""

    @abstractmethod
    def search(self, terms: Terms, fitter: Fitter) -> Listing: ...

    @property
    def is_resamplable(self) -> bool:
        return True

    def measure(self, terms: Terms, subsets: Sequence[Subset]) -> Totals | None:
        """Return saved subsets' fits, if there is a quicker way than one by one."""
        return None

    def unlisted(self, path: "SearchPath") -> Unlisted | None:
        return None

    def describe(self, path: "SearchPath") -> "SearchDescription":
        return SearchDescription(path)


class SearchPath(SubsetCharges, LinearPath, TermSets, Saved):
    """``sizes`` are the ranks that the rows stand for, if this is a refit."""

    def __init__(
        self,
        searcher: Searcher,
        terms: Terms,
        fitter: Fitter,
        found: Listing,
        sizes: IntArray | None = None,
    ) -> None:
        self.searcher = searcher
        self.terms = terms
        self.subsets = found.subsets
        self.marks = np.array(found.marks, dtype=bool)
        self.is_complete = found.is_complete
        self.proved_for = found.proved_for
        self.term_counts = np.fromiter(map(len, found.subsets), int)
        self._space = terms.space(fitter)
        totals = found.totals or fitter.measure(self.column_sets)
        super().__init__(fitter, range(len(found.subsets)), totals)
        self.name = type(searcher).__name__
        self.is_resamplable = searcher.is_resamplable
        self._sizes = totals.rank if sizes is None else sizes

    @classmethod
    def restored(
        cls, searcher: Searcher, terms: Terms, state: saving.State
    ) -> "SearchPath":
        terms.fitter.restore(state["fits"])
        if state["max_free_terms"] is not None:
            terms.max_free = state["max_free_terms"]
        ends = np.cumsum(state["term_counts"], dtype=int).tolist()
        listed = state["terms"].tolist()
        subsets = [tuple(listed[start:end]) for start, end in pairwise([0, *ends])]
        found = Listing(subsets, state["marks"], searcher.measure(terms, subsets))
        return cls(searcher, terms, terms.fitter, found)

    def state(self) -> saving.State:
        listed = [term for subset in self.subsets for term in subset]
        small = np.min_scalar_type(len(self.terms.free))
        return {
            "terms": np.array(listed, dtype=small),
            "term_counts": self.term_counts.astype(small),
            "marks": self.marks,
            "max_free_terms": self.terms.max_free,
            "fits": self.fitter.state(lambda: self.column_sets),
        }

    @cached_property
    def column_sets(self) -> Sequence[IntArray]:  # type: ignore[override]
        return [self._space.columns(subset) for subset in self.subsets]

    def on_fitter(self, fitter: Fitter) -> "SearchPath":
        found = self.searcher.search(self.terms, fitter)
        every = SearchPath(self.searcher, self.terms, fitter, found)
        places = every._places_for(self._sizes, is_ranked=not self.is_resamplable)
        subsets = [every.subsets[place] for place in places.tolist()]
        matched = Listing(
            subsets, every.marks[places].tolist(), every.totals.take(places)
        )
        return SearchPath(self.searcher, self.terms, fitter, matched, self._sizes)

    def _places_for(self, wanted: IntArray, is_ranked: bool) -> IntArray:
        """Find the best subset of each wanted size, or else of the next size below.

        If ``is_ranked``, a size that is wanted again gets the next best.
        """
        ranks = self.totals.rank
        if self.terms.loses_rank(self.fitter):
            # A fold may lack some levels, so count sizes as in the whole sample.
            ranks = self.terms.ranks(self.subsets)
        sizes = np.where(self.is_sound | (ranks == ranks.min()), ranks, np.inf)
        # Within a size, the best comes last.
        order = np.lexsort([-self.totals.deviance, sizes])
        best = (
            np.searchsorted(sizes[order], np.maximum(wanted, sizes.min()), "right") - 1
        )
        if not is_ranked:
            return order[best]
        worst = np.searchsorted(sizes[order], sizes[order][best])
        repeats = np.arange(len(wanted)) - np.searchsorted(wanted, wanted)
        return order[np.maximum(best - repeats, worst)]

    @property
    def excess_complexity(self) -> FloatArray:
        return self._summed_excess(summing(self.subsets), terms_in(self.subsets))

    @cached_property
    def unlisted(self) -> Unlisted | None:
        return self.searcher.unlisted(self)

    @cached_property
    def places_in_formula(self) -> list[list[int]]:
        """Each subset's terms, with the included ones, by place in the formula."""
        return [self.terms.places(tuple(sorted(subset))) for subset in self.subsets]

    def design_of(self, place: int) -> Design:
        return self.terms.design_with(self.places_in_formula[place], self.fitter)

    def params(self, place: int) -> tuple[Sequence[str], FloatArray]:
        if not self.fitter.design.indicators:
            return super().params(place)
        # The search used a column for every level, but the formula codes its factors.
        fitter = make_fitter(self.sample, self.design_of(place))
        return fitter.design.layout.labels, fitter.params([fitter.everything])[:, 0]

    @cached_property
    def _term_names(self) -> list[tuple[str, ...]]:
        labels = self.terms.labels
        return [tuple(map(labels.__getitem__, own)) for own in self.places_in_formula]

    def term_names(self) -> list[tuple[str, ...]]:
        return self._term_names

    def all_terms(self) -> list[str]:
        return self.terms.labels

    @cached_property
    def labels(self) -> list[str]:
        return [label_of(names, self.terms.design) for names in self._term_names]

    def describe(self) -> "SearchDescription":
        return self.searcher.describe(self)


class SearchDescription(LinearDescription[SearchPath]):
    def advice(self) -> Advice:
        terms = self.path.terms
        if needs_resampling(terms):
            return WIDE_ADVICE
        return NARROW_ADVICE._replace(is_alone=terms.is_wide)

    def columns(self) -> Columns:
        path = self.path
        formula = path.terms.design.formula
        listed = set().union(*path.places_in_formula)
        codes = {place: term_code(path.terms.all[place]) for place in listed}
        return {
            "terms": path.term_names(),
            "n_terms": path.term_counts + len(path.terms.included),
            path.searcher.mark: path.marks,
            "formula": [
                formula.text([codes[i] for i in own]) for own in path.places_in_formula
            ],
        }

    def edges(self) -> dict[int, str]:
        terms = self.path.terms
        if terms.max_free == len(terms.free):
            return {}
        largest = np.flatnonzero(self.path.term_counts == terms.max_free)
        return dict.fromkeys(largest.tolist(), "raise max_terms")

    def notes(self) -> list[str]:
        notes = super().notes()
        terms = self.path.terms
        if terms.included:
            included = listing((terms.labels[i] for i in terms.included), 10)
            notes.append(f"Every candidate includes {included}.")
        return notes
