"""Greedy searches by a criterion or by p-values. ``searching.walk`` makes the moves."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from numbers import Real
from typing import Literal, cast

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.criterion import CriterionLike
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.fitting.terms import Terms, as_names, find_terms
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.paths.decided import Decided
from modelsel_sm.paths.scored_moves import ByCriterion
from modelsel_sm.paths.search import Listing, SearchDescription, Searcher, SearchPath
from modelsel_sm.paths.steps import MoveTests, SignificanceDescription, StepPath
from modelsel_sm.searching.significance import BySignificance
from modelsel_sm.searching.walk import Rule, Visit, Walk
from modelsel_sm.support.checks import check_count, check_option


@dataclass(frozen=True)
class Stepwise(Structure, Searcher):
    """The models along a stepwise search, guided by a criterion or by p-values.

    Interactions enter only with the terms that they contain. The table's ``stop``
    column marks where R's ``step`` would end, or where the tests do, and the criterion
    ``"stop_distance"`` picks that row.

    Parameters
    ----------
    direction : {"both", "forward", "backward"}
        Forward and backward run to the end. Two-way ends where no move helps.
    criterion : str or criterion, optional
        The analytic criterion that picks each move. By default "aic".
    start : str or list of str, optional
        The first model, as its terms or a formula, where "." is every term. By default,
        a search that is forward or has ``p_enter`` starts from the included terms, and
        the others from the full model. Two-way starts small if that is saturated.
    include : str or list of str
        Terms that are in every candidate.
    max_terms : int, optional
        Counting the included ones.
    p_enter, p_remove : float, optional
        In place of a criterion, test each term as R's ``add1`` and ``drop1`` do: by F
        if the dispersion is estimated, and else by the likelihood ratio. The weakest
        term leaves if its p-value is above ``p_remove``. Otherwise the strongest enters
        if its p-value is at most ``p_enter``. In a two-way search, one given alone
        serves as both. ``best()`` is then the stop, and the table gains the columns
        ``step``, ``move`` and ``p_value``.

    Examples
    --------
    >>> table = ms.select("mpg ~ . - name", auto, ms.Stepwise("forward")).table
    >>> table.n_terms[table.stop].item()
    3
    >>> by_tests = ms.Stepwise(p_enter=0.05, p_remove=0.1)
    >>> ms.select("mpg ~ . - name", auto, by_tests).table.move.tolist()
    ['', '+ weight', '+ year', '+ origin']
    """

    direction: Literal["both", "forward", "backward"] = "both"
    criterion: CriterionLike | None = None
    start: str | Sequence[str] | None = None
    include: Sequence[str] = ()
    max_terms: int | None = None
    _: KW_ONLY
    p_enter: float | None = None
    p_remove: float | None = None

    is_likelihood_based = True
    mark = "stop"

    def __post_init__(self) -> None:
        check_option("direction", self.direction, ("both", "forward", "backward"))
        check_count("max_terms", self.max_terms, 0, optional=True)
        self._check_threshold("p_enter", self.p_enter, unused_by="backward")
        self._check_threshold("p_remove", self.p_remove, unused_by="forward")
        if self.p_enter and self.p_remove and self.p_enter > self.p_remove:
            raise ValueError(
                f"p_enter={self.p_enter!r} is above p_remove={self.p_remove!r}, so a "
                "term could enter and leave for ever. Make p_remove at least p_enter."
            )
        object.__setattr__(self, "include", as_names(self.include))
        if self.start is not None:
            object.__setattr__(self, "start", as_names(self.start))

    def _check_threshold(self, name: str, value: float | None, unused_by: str) -> None:
        if value is None:
            return
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 < value <= 1:
            raise ValueError(
                f"{name}={value!r} must be above 0 and at most 1, such as 0.05."
            )
        if self.direction == unused_by:
            other = "p_remove" if name == "p_enter" else "p_enter"
            raise ValueError(
                f"{name}={value!r} has no effect on a {unused_by} search. Give only "
                f"{other}, or use direction='both'."
            )
        if self.criterion is not None:
            raise ValueError(
                f"criterion={self.criterion!r} has no effect beside {name}, since "
                "p-values then pick the moves. Leave one out. To choose among the "
                "models on the way, give select its criteria=."
            )

    @property
    def _thresholds(self) -> tuple[float, float] | None:
        """The p-values to enter and to leave, if those guide the search."""
        either = self.p_enter or self.p_remove
        return None if either is None else (either, self.p_remove or either)

    def fit(self, sample: Sample) -> Path:
        terms = self._terms(sample)
        fitter = terms.fitter
        start = self._start(terms, fitter)
        is_backward = self.direction == "backward"
        if is_backward and _saturates(terms, fitter, start):
            raise ValueError(
                "A backward search cannot start from a model that can fit all "
                f"{sample.nobs} rows exactly. Use direction='forward', "
                "or give a smaller start."
            )
        decided = Decided(terms, fitter, is_backward) if sample.deciding else None
        found, tests = self._search_from(start, terms, fitter, decided)
        path = StepPath(self, terms, fitter, found)
        path.tests = tests
        return path

    def restore(self, sample: Sample, state: saving.State) -> Path:
        path = cast(StepPath, StepPath.restored(self, self._terms(sample), state))
        if self._thresholds:
            path.tests = MoveTests(*state["tests"])
        return path

    def search(self, terms: Terms, fitter: Fitter) -> Listing:
        return self._search_from(self._start(terms, fitter), terms, fitter)[0]

    def describe(self, path: SearchPath) -> SearchDescription:
        if not (self._thresholds and isinstance(path, StepPath) and path.tests):
            return super().describe(path)
        p_enter, p_remove = self._thresholds
        enter = f"enter at p ≤ {p_enter:g}"
        leave = f"leave at p > {p_remove:g}"
        words = {"forward": enter, "backward": leave, "both": f"{enter} and {leave}"}
        return SignificanceDescription(path, path.tests, words[self.direction])

    def _terms(self, sample: Sample) -> Terms:
        return Terms(sample, self.include, hierarchy=True, max_terms=self.max_terms)

    def _start(self, terms: Terms, fitter: Fitter) -> Subset:
        if self.start is not None:
            return _named_subset(terms, self.start)
        if self.direction == "forward" or self.p_enter is not None:
            return ()
        everything = tuple(range(len(terms.free)))
        if self.direction == "both" and _saturates(terms, fitter, everything):
            return ()
        return everything

    def _rule(self, terms: Terms, fitter: Fitter) -> Rule:
        if self._thresholds:
            return BySignificance(fitter, *self._thresholds)
        criterion = "aic" if self.criterion is None else self.criterion
        return ByCriterion(terms, fitter, criterion)

    def _search_from(
        self,
        start: Subset,
        terms: Terms,
        fitter: Fitter,
        decided: Decided | None = None,
    ) -> tuple[Listing, MoveTests | None]:
        """List the models on the way by complexity, with any tests that led to them."""
        walk = Walk(terms, fitter, self.direction, self._rule(terms, fitter))
        visits, stop = walk.run(start, decided)
        subsets = [visit.subset for visit in visits]
        # Nested regressions share one factorisation. GLMs keep the search's own fits.
        if self.direction == "backward" and fitter.sample.is_least_squares:
            subsets = _survivors_first(subsets)

        def simplest_first(step: int) -> tuple[int, float, int]:
            visit = visits[step]
            return visit.rank, visit.deviance, len(visit.subset)

        steps = [step for step, own in enumerate(subsets) if len(own) <= terms.max_free]
        steps.sort(key=simplest_first)
        marks = [visits[step] is stop for step in steps]
        found = Listing([subsets[step] for step in steps], marks)
        return found, _tests(terms, visits, steps) if self._thresholds else None


def _named_subset(terms: Terms, start: Sequence[str]) -> Subset:
    # A name that is not a term may be a formula, whose response is ignored.
    names = [
        name if name in terms.labels else name.rpartition("~")[2] for name in start
    ]
    is_in = terms.closure(find_terms(names, terms.design, "start"))
    return tuple(np.flatnonzero(is_in[terms.free]).tolist())


def _saturates(terms: Terms, fitter: Fitter, subset: Subset) -> bool:
    """Whether a model can fit every row exactly."""
    if len(subset) == len(terms.free) and not fitter.has_full_model:
        return True
    columns = terms.space(fitter).columns(subset)
    nobs = fitter.sample.nobs
    rank = len(fitter.factorise(columns).columns)
    if rank >= fitter.saturation:
        return True
    # Replicates leave a model with more columns than rows just short of exact.
    return len(columns) >= nobs and 2 * rank > nobs


def _survivors_first(subsets: Sequence[Subset]) -> list[Subset]:
    """Reorder a backward search's subsets, so that each extends the next."""
    lifetimes = {term: step for step, subset in enumerate(subsets) for term in subset}
    order = sorted(subsets[0], key=lambda term: -lifetimes[term])
    return [tuple(order[: len(subset)]) for subset in subsets]


def _tests(terms: Terms, visits: Sequence[Visit], steps: list[int]) -> MoveTests:
    """Return the move that was made at each of some steps, and its p-value."""
    moves = [""]
    for before, after in pairwise(visits):
        (term,) = set(before.subset) ^ set(after.subset)
        sign = "+" if term in after.subset else "-"
        moves.append(f"{sign} {terms.labels[terms.free[term]]}")
    p_values = [math.exp(visits[step].score) for step in steps]
    return MoveTests(steps, [moves[step] for step in steps], p_values)
