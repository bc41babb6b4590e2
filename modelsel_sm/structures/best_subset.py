"""The best subset of terms at each complexity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.abilities import Unlisted
from modelsel_sm.core.criterion import CriterionLike
from modelsel_sm.core.description import Advice
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.fitting.fitter import Fitter, SearchOptions, Totals
from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.fitting.least_squares import LeastSquares
from modelsel_sm.fitting.terms import Terms, as_names
from modelsel_sm.kernels.subsets.shortlist import Found
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.paths.all_subsets import AllSubsets
from modelsel_sm.paths.pruning import pruning_by
from modelsel_sm.paths.search import Listing, SearchDescription, Searcher, SearchPath
from modelsel_sm.searching import generalized
from modelsel_sm.support.checks import check_count, check_positive, warn
from modelsel_sm.support.progress import Progress

_MOST_UNLIMITED_TERMS = 50


@dataclass(frozen=True)
class BestSubset(Structure, Searcher):
    """The subset of the terms with the lowest RSS, or deviance, at each complexity.

    The search is exact. A factor enters whole, and subsets are ranked per number of
    coefficients.

    Parameters
    ----------
    include : str or list of str
        Terms that are in every candidate.
    max_terms : int, optional
        Counting the included ones. Where little can be pruned (more columns than rows,
        or over 50 terms in under twice as many rows), the default stops where the
        search takes seconds.
    nbest : int or "all", default 1
        How many subsets to list at each complexity.
    hierarchy : bool, default True
        Whether an interaction enters only with the terms that it contains.
    prune_by : str or criterion, optional
        Find only the ``nbest`` winners under this analytic criterion, which is far
        faster.
    max_seconds : float, optional
        Stop each search then, with ``exact`` false on the rows that are not yet proved.

    Examples
    --------
    >>> sel = ms.select("mpg ~ . - name", auto, ms.BestSubset())
    >>> sel.table.terms[2]
    ('weight', 'year')
    """

    include: Sequence[str] = ()
    max_terms: int | None = None
    nbest: int | Literal["all"] = 1
    hierarchy: bool = True
    prune_by: CriterionLike | None = None
    max_seconds: float | None = None

    is_likelihood_based = True
    mark = "exact"

    def __post_init__(self) -> None:
        object.__setattr__(self, "include", as_names(self.include))
        check_count("max_terms", self.max_terms, 0, optional=True)
        if self.max_seconds is not None:
            check_positive("max_seconds", self.max_seconds)
        if self.nbest != "all":
            check_count("nbest", self.nbest, 1)
        elif self.prune_by is not None or self.max_seconds is not None:
            raise ValueError(
                "nbest='all' lists every subset, so leave prune_by and max_seconds out."
            )

    def fit(self, sample: Sample) -> Path:
        terms = self._terms(sample)
        path = SearchPath(self, terms, terms.fitter, self.search(terms, terms.fitter))
        if self.max_seconds is not None and _is_unfinished(path):
            warn(
                f"The search stopped at max_seconds={self.max_seconds}. "
                "Rows with exact=False may not be the best."
            )
        return path

    def restore(self, sample: Sample, state: saving.State) -> Path:
        return SearchPath.restored(self, self._terms(sample), state)

    def search(self, terms: Terms, fitter: Fitter) -> Listing:
        if self.nbest == "all":
            return AllSubsets(self, terms, fitter).listing()
        found = self._branch_and_bound(terms, fitter)
        space = terms.space(fitter)
        totals = fitter.measure([space.columns(subset) for subset in found.subsets])
        order = np.argsort(totals.rank, kind="stable").tolist()
        subsets = [found.subsets[place] for place in order]
        is_exact = [found.is_exact[place] for place in order]
        return Listing(subsets, is_exact, totals.take(order))

    def measure(self, terms: Terms, subsets: Sequence[Subset]) -> Totals | None:
        if self.nbest != "all":
            return None
        return AllSubsets(self, terms, terms.fitter).measure(subsets)

    @property
    def is_resamplable(self) -> bool:
        return self.nbest == 1 and self.prune_by is None

    def unlisted(self, path: SearchPath) -> Unlisted:
        return AllSubsets(self, path.terms, path.fitter)

    def describe(self, path: SearchPath) -> SearchDescription:
        return _SubsetDescription(path, self)

    def _terms(self, sample: Sample) -> Terms:
        terms = Terms(sample, self.include, self.hierarchy, self.max_terms)
        # Branch and bound prunes little when large models fit almost exactly.
        is_saturated = terms.columns + 1 >= terms.fitter.saturation
        is_hard = is_saturated or (
            terms.is_wide and len(terms.free) > _MOST_UNLIMITED_TERMS
        )
        if self.max_terms is None and self.nbest != "all" and is_hard:
            terms.max_free = _affordable_terms(terms)
        return terms

    def _branch_and_bound(self, terms: Terms, fitter: Fitter) -> Found:
        space = terms.space(fitter)
        nbest = int(self.nbest)
        pruning = None
        if self.prune_by is not None:
            criteria = [self.prune_by, *fitter.sample.criteria]
            pruning = pruning_by(criteria, terms, fitter, nbest)
        message = "Searching (max_terms, prune_by or max_seconds shorten this)"
        with Progress(message, "nodes") as progress:
            options = SearchOptions(
                triangle=terms.sizing_triangle(fitter),
                nbest=nbest,
                pruning=pruning,
                max_seconds=self.max_seconds,
                report=progress.advance,
            )
            if isinstance(fitter, LeastSquares):
                return fitter.best_subsets(space, options)
            return generalized.best_subsets(cast(Generalized, fitter), space, options)


def _affordable_terms(terms: Terms) -> int:
    """Return the most terms at which trying all subsets takes well under a second."""
    space = terms.space(terms.fitter)
    budget = terms.fitter.most_searched
    is_structured = (space.widths > 1) | space.needs.any(axis=0)
    n_structured = int(np.count_nonzero(is_structured))
    # The last two plain terms of a subset are tried in bulk. A factor costs a matrix
    # update each.
    update_cost = min(terms.columns**2 / 8, budget / 2e3)
    cost = 0.0
    for count in range(1, len(space) + 1):
        n_subsets = math.comb(len(space), count)
        n_updates = math.comb(n_structured, count)
        cost += n_subsets + update_cost * n_updates
        if cost > budget and count > 2:
            return count - 1
    return len(space)


def _is_unfinished(path: SearchPath) -> bool:
    """Whether a listed model is not proved to be the best of its size."""
    is_exact = path.marks
    return bool((~is_exact & path.is_sound).any())


class _SubsetDescription(SearchDescription):
    def __init__(self, path: SearchPath, options: BestSubset) -> None:
        super().__init__(path)
        self._options = options

    def is_pruned(self) -> bool:
        return self._options.prune_by is not None

    def advice(self) -> Advice:
        options = self._options
        if options.prune_by is not None:
            return Advice(options.prune_by, "the search was pruned by it", True)
        if options.nbest != 1 and self.path.terms.is_wide:
            reason = "cv needs nbest=1, although it is safer with over n/2 columns"
            return Advice("robust_ebic", reason)
        return super().advice()

    def notes(self) -> list[str]:
        notes = super().notes()
        terms = self.path.terms
        options = self._options
        if options.max_terms is None and terms.max_free < len(terms.free):
            notes.append(
                f"With {terms.columns} columns and {self.path.nobs} rows little can be "
                "pruned, so the search stopped at "
                f"max_terms={terms.max_free + len(terms.included)}. "
                "Stepwise('forward') goes further."
            )
        if options.prune_by is not None:
            notes.append("Sizes that cannot win were pruned, and are not listed.")
        if _is_unfinished(self.path):
            notes.append(
                f"The search stopped after {options.max_seconds} s. "
                "Rows with exact=False are not proved best."
            )
        return notes
