"""The best subset of terms at each complexity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from modelsel_sm.core.path import Advice, Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.fitting.fitter import Fitter, SearchOptions, Totals
from modelsel_sm.fitting.terms import Terms, as_names
from modelsel_sm.kernels.subsets.shortlist import Found
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.paths.all_subsets import Census
from modelsel_sm.paths.pruning import pruning_by
from modelsel_sm.paths.search import SearchPath
from modelsel_sm.support.checks import check_count, check_positive, warn
from modelsel_sm.support.progress import Progress

_MOST_UNLIMITED_TERMS = 50


@dataclass(frozen=True)
class BestSubset:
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
    prune_by: Any = None
    max_seconds: float | None = None

    is_likelihood_based = True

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
        if self.nbest == "all":
            subsets, totals = Census(terms).listing()
            return SubsetPath(
                self, terms, Found(subsets, [True] * len(subsets)), totals
            )
        found = self._search(terms, terms.fitter)
        totals = terms.fitter.measure(
            [terms.space(terms.fitter).columns(s) for s in found.subsets]
        )
        order = np.argsort(totals.rank, kind="stable").tolist()
        found = Found(
            [found.subsets[i] for i in order], [found.is_exact[i] for i in order]
        )
        path = SubsetPath(self, terms, found, totals.take(order))
        if self.max_seconds is not None and path.is_unfinished:
            warn(
                f"The search stopped at max_seconds={self.max_seconds}. "
                "Rows with exact=False may not be the best."
            )
        return path

    def restore(self, sample: Sample, found: Any) -> Path:
        return (
            self.fit(sample)
            if self.nbest == "all"
            else SubsetPath(self, self._terms(sample), Found(*found))
        )

    def _terms(self, sample: Sample) -> Terms:
        terms = Terms(sample, self.include, self.hierarchy, self.max_terms)
        is_hard = terms.columns + 1 >= terms.fitter.saturation or (
            terms.is_wide and len(terms.free) > _MOST_UNLIMITED_TERMS
        )
        if self.max_terms is None and self.nbest != "all" and is_hard:
            terms.max_free = _affordable_terms(terms)
        return terms

    def _search(self, terms: Terms, fitter: Fitter) -> Found:
        space, nbest = terms.space(fitter), int(self.nbest)
        pruning = None
        if self.prune_by is not None:
            pruning = pruning_by(
                [self.prune_by, *fitter.sample.criteria], terms, fitter, nbest
            )
        with Progress(
            "Searching (max_terms, prune_by or max_seconds shorten this)", "nodes"
        ) as progress:
            return fitter.best_subsets(
                space,
                SearchOptions(
                    terms.sizing_triangle(fitter),
                    nbest,
                    pruning,
                    self.max_seconds,
                    progress.advance,
                ),
            )


def _affordable_terms(terms: Terms) -> int:
    """Return the most terms at which trying all subsets takes well under a second."""
    space, budget = terms.space(terms.fitter), terms.fitter.most_searched
    is_structured = (space.widths > 1) | space.needs.any(axis=0)
    structured = int(is_structured.sum())
    # The last two plain terms of a subset are tried in bulk. A factor costs a matrix
    # update each.
    update = min(terms.columns**2 / 8, budget / 2e3)
    cost = 0.0
    for count in range(1, len(space) + 1):
        cost += math.comb(len(space), count) + update * math.comb(structured, count)
        if cost > budget and count > 2:
            return count - 1
    return len(space)


class SubsetPath(SearchPath):
    structure = "BestSubset"

    def __init__(
        self,
        options: BestSubset,
        terms: Terms,
        found: Found,
        totals: Totals | None = None,
    ) -> None:
        super().__init__(terms, found.subsets, totals)
        self._options, self._is_exact = options, np.array(found.is_exact)
        self.found = True if options.nbest == "all" else tuple(found)
        self.census = Census(terms)
        self.is_pruned = options.prune_by is not None
        if self.is_pruned:
            self.advice = Advice(options.prune_by, "the search was pruned by it", True)
        elif options.nbest != 1 and terms.is_wide:
            self.advice = Advice(
                "robust_ebic",
                "cv needs nbest=1, although it is safer with over n/2 columns",
            )

    def search(self, fitter: Fitter) -> Sequence[Subset]:
        return self._options._search(self.terms, fitter).subsets

    def own_offers(self) -> set[str]:
        is_one_per_size = self._options.nbest == 1 and self._options.prune_by is None
        return super().own_offers() - (set() if is_one_per_size else {"refit"})

    @property
    def is_unfinished(self) -> bool:
        return bool((~self._is_exact & self.is_sound).any())

    def _own_columns(self) -> dict[str, Any]:
        return {"exact": self._is_exact}

    def notes(self) -> list[str]:
        notes, terms, options = super().notes(), self.terms, self._options
        if options.max_terms is None and terms.max_free < len(terms.free):
            notes.append(
                f"With {terms.columns} columns and {self.nobs} rows little can be "
                "pruned, so the search stopped at "
                f"max_terms={terms.max_free + len(terms.included)}. "
                "Stepwise('forward') goes further."
            )
        if options.prune_by is not None:
            notes.append("Sizes that cannot win were pruned, and are not listed.")
        if self.is_unfinished:
            notes.append(
                f"The search stopped after {options.max_seconds} s. "
                "Rows with exact=False are not proved best."
            )
        return notes
