"""The best subset of terms at each complexity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Literal

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.abilities import Unlisted
from modelsel_sm.core.criterion import CriterionLike
from modelsel_sm.core.description import Advice
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.fitting.constraints import Constraints
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.terms import Terms, as_names
from modelsel_sm.kernels.subsets.shortlist import Pruning
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.paths.all_subsets import AllSubsets
from modelsel_sm.paths.constraint_notes import constraint_notes
from modelsel_sm.paths.pruning import Judge, judges_among, pruning_by
from modelsel_sm.paths.search import (
    NARROW_ADVICE,
    Listing,
    SearchDescription,
    Searcher,
    SearchPath,
)
from modelsel_sm.searching import sizes
from modelsel_sm.searching.choice import make_engine
from modelsel_sm.searching.engine import Engine
from modelsel_sm.searching.plan import Exact, Plan, best_subsets
from modelsel_sm.support.checks import check_count, check_positive, warn
from modelsel_sm.support.progress import Progress


@dataclass(frozen=True)
class BestSubset(Structure, Searcher):
    """The subset of the terms with the lowest RSS, or deviance, at each complexity.

    A factor enters whole, and subsets are ranked per number of coefficients. The
    table's ``exact`` column says which rows are proved to be the best.

    Parameters
    ----------
    include : str or list of str
        Terms that are in every candidate.
    max_terms : int, optional
        Counting the included ones. With over 66 terms, or wide data, the default stops
        well past the winner, and while the leading criterion is still safe.
    nbest : int or "all", default 1
        How many subsets to list at each complexity.
    hierarchy : bool, default True
        Whether an interaction enters only with the terms that it contains.
    prune_by : str or criterion, optional
        Find only the ``nbest`` winners under this analytic criterion, which is far
        faster.
    max_seconds : float, optional
        Stop each search then, in place of the fixed amount of work.
    exact : "auto", True or False
        True proves every size, however long that takes. False only searches locally,
        which reaches tens of thousands of columns. "auto" also proves what a fixed
        amount of work can: the leading criterion's winner, and then the other sizes.
    exclude : list of tuple of str
        Pairs of terms that no candidate has together, such as ``[("a", "b")]``. Of a
        longer tuple, a candidate has at most one.
    requires : dict, optional
        For a term, the term or terms without which it does not enter, such as
        ``{"I(x^2)": "x"}``.
    max_correlation : float, optional
        Keep apart any two terms that are correlated by more than this, in either
        direction. Factors and bases go by their first canonical correlation. A term is
        never kept apart from one that it contains or requires.

    Examples
    --------
    >>> sel = ms.select("mpg ~ . - name", auto, ms.BestSubset())
    >>> sel.table.terms[2]
    ('weight', 'year')
    >>> apart = ms.BestSubset(exclude=[("weight", "year")])
    >>> ms.select("mpg ~ . - name", auto, apart).table.terms[2]
    ('displacement', 'year')
    """

    include: Sequence[str] = ()
    max_terms: int | None = None
    nbest: int | Literal["all"] = 1
    hierarchy: bool = True
    prune_by: CriterionLike | None = None
    max_seconds: float | None = None
    exact: Exact = "auto"
    exclude: Sequence[Sequence[str]] = ()
    requires: Mapping[str, str | Sequence[str]] | None = field(default=None, hash=False)
    max_correlation: float | None = None

    is_likelihood_based = True
    mark = "exact"

    def __post_init__(self) -> None:
        object.__setattr__(self, "include", as_names(self.include))
        for name, value in self._constraints.checked()._asdict().items():
            object.__setattr__(self, name, value)
        check_count("max_terms", self.max_terms, 0, optional=True)
        if self.max_seconds is not None:
            check_positive("max_seconds", self.max_seconds)
        if isinstance(self.exact, np.bool_):
            object.__setattr__(self, "exact", bool(self.exact))
        if not isinstance(self.exact, bool) and self.exact != "auto":
            raise ValueError(f"exact={self.exact!r} must be True, False or 'auto'.")
        wants_proof = self.prune_by or self.max_seconds or self.nbest == "all"
        if self.exact is False and wants_proof:
            raise ValueError(
                "exact=False searches only locally, so leave prune_by, max_seconds and "
                "nbest='all' out."
            )
        if self.nbest != "all":
            check_count("nbest", self.nbest, 1)
        elif self.prune_by is not None or self.max_seconds is not None:
            raise ValueError(
                "nbest='all' lists every subset, so leave prune_by and max_seconds out."
            )

    def fit(self, sample: Sample) -> Path:
        terms = self._terms(sample)
        path = SearchPath(self, terms, terms.fitter, self.search(terms, terms.fitter))
        if self.max_seconds is not None and not path.is_complete:
            warn(
                f"The search stopped at max_seconds={self.max_seconds}. "
                "Rows with exact=False may not be the best."
            )
        return path

    def restore(self, sample: Sample, state: saving.State) -> Path:
        terms = self._given_terms(sample)
        if state["max_free_terms"] is None and self._has_default_limit(terms):
            terms.max_free = int(state["term_counts"].max())  # format 1 did not say
        return SearchPath.restored(self, terms, state)

    def search(self, terms: Terms, fitter: Fitter) -> Listing:
        if self.nbest == "all":
            return AllSubsets(self, terms, fitter).listing()
        engine = make_engine(terms, fitter)
        judges = cache(partial(self._judges, engine))
        plan = Plan(
            exact=self.exact,
            nbest=int(self.nbest),
            max_seconds=self.max_seconds,
            pruning=self._pruning(engine),
            judges=lambda: list(judges().values()),
            is_open_ended=self._is_open_ended(engine),
        )
        message = "Searching (max_terms or exact=False shorten this)"
        with Progress(message, "nodes") as progress:
            found = best_subsets(engine, plan, progress.advance)

        totals = fitter.measure(list(map(engine.space.columns, found.subsets)))
        order = np.argsort(totals.rank, kind="stable").tolist()
        subsets = [found.subsets[place] for place in order]
        is_exact = [found.is_exact[place] for place in order]
        proved_for = next(iter(judges())) if found.is_winner_proved else None
        totals = totals.take(order)
        return Listing(subsets, is_exact, totals, found.is_complete, proved_for)

    def measure(self, terms: Terms, subsets: Sequence[Subset]) -> Totals | None:
        if self.nbest != "all":
            return None
        return AllSubsets(self, terms, terms.fitter).measure(subsets)

    @property
    def is_resamplable(self) -> bool:
        return self.nbest == 1 and self.prune_by is None

    def unlisted(self, path: SearchPath) -> Unlisted:
        is_any_size = self.max_terms is None and not path.terms.is_wide
        is_exact = self.exact is True
        return AllSubsets(self, path.terms, path.fitter, is_exact, is_any_size)

    def describe(self, path: SearchPath) -> SearchDescription:
        return _SubsetDescription(path, self)

    @property
    def _constraints(self) -> Constraints:
        return Constraints(self.exclude, self.requires, self.max_correlation)

    def _given_terms(self, sample: Sample) -> Terms:
        """Return the terms as the options have them, with no default limit."""
        return Terms(
            sample, self.include, self.hierarchy, self.max_terms, self._constraints
        )

    def _has_default_limit(self, terms: Terms) -> bool:
        return self.max_terms is None and self.nbest != "all" and sizes.is_hard(terms)

    def _terms(self, sample: Sample) -> Terms:
        terms = self._given_terms(sample)
        if not self._has_default_limit(terms):
            return terms
        asked = sample.criteria
        may_resample = self.is_resamplable and (not asked or asked[0].is_resampling)
        if may_resample and self.exact is not True:
            terms.max_free = sizes.most_wide_terms(terms)
            return terms
        provable = sizes.most_enumerated_terms(make_engine(terms, terms.fitter))
        safe = 0 if self.exact is True else sizes.safe_terms(terms)
        terms.max_free = max(provable, safe)
        return terms

    def _is_open_ended(self, engine: Engine[Fitter]) -> bool:
        """Whether the search itself decides how many terms to list. No fold does."""
        terms = engine.terms
        is_limited = self.max_terms is not None or self.prune_by is not None
        if is_limited or self.exact is True or engine.fitter is not terms.fitter:
            return False
        has_many = len(terms.free) > sizes.MOST_LISTED_WHOLE
        return has_many and terms.max_free > sizes.USUAL_TERMS

    def _pruning(self, engine: Engine[Fitter]) -> Pruning | None:
        if self.prune_by is None:
            return None
        criteria = [self.prune_by, *engine.fitter.sample.criteria]
        return pruning_by(criteria, engine, int(self.nbest))

    def _judges(self, engine: Engine[Fitter]) -> dict[str, Judge]:
        """Return, by name, the criteria that will choose and can guide a search."""
        asked = engine.fitter.sample.criteria
        judges = judges_among(asked, engine)
        if judges:
            return {asked[place].name: judge for place, judge in judges.items()}
        lead = self.prune_by or NARROW_ADVICE.lead
        if self.prune_by is None and sizes.needs_resampling(engine.terms):
            return {}
        name = lead if isinstance(lead, str) else lead.name
        judges = judges_among([lead], engine)
        return {name: judges[0]} if judges else {}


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
        if options.nbest != 1 and sizes.needs_resampling(self.path.terms):
            reason = "cv needs nbest=1, although it is safer with over n/2 columns"
            return Advice("robust_ebic", reason)
        return super().advice()

    def notes(self) -> list[str]:
        notes = super().notes()
        terms = self.path.terms
        options = self._options
        notes += constraint_notes(terms, self.path.subsets)
        if options.max_terms is None and terms.max_free < len(terms.free):
            notes.append(
                f"With {terms.columns:,} columns and {self.path.nobs:,} rows, the list "
                f"stops at max_terms={terms.max_free + len(terms.included)}."
            )
        if options.prune_by is not None:
            notes.append("Sizes that cannot win were pruned, and are not listed.")
        if not self.path.is_complete:
            notes += self._what_is_proved()
        return notes

    def _what_is_proved(self) -> list[str]:
        path = self.path
        options = self._options
        count = int((~path.marks & path.is_sound).sum())
        doubt = f"{count} of the {len(path)} rows (exact=False) may not be the best."
        if not count:
            doubt = "some sizes may be missing."
        if options.exact is False:
            return [f"The search was local, so {doubt}"]
        if options.max_seconds is None:
            limit = "at its limit on work"
            remedy = " exact=True goes on, however long that takes."
        else:
            limit = f"after {options.max_seconds} s"
            remedy = ""
        winner = "A better winner may exist."
        if path.proved_for is not None:
            winner = f"But the winner by {path.proved_for} is proved."
        return [f"The search stopped {limit}, so {doubt}", winner + remedy]
