"""Greedy searches that add or drop one term at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.criterion import CriterionLike
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.terms import Terms, as_names, find_terms
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.paths.search import Listing, Searcher, SearchPath
from modelsel_sm.paths.subsets import SubsetTotals
from modelsel_sm.support.arrays import FloatArray, IntArray
from modelsel_sm.support.checks import check_count, check_option


@dataclass(frozen=True)
class Stepwise(Structure, Searcher):
    """The models along a stepwise search.

    Interactions enter only with the terms that they contain. The table's ``stop``
    column marks where R's ``step`` would end.

    Parameters
    ----------
    direction : {"both", "forward", "backward"}
        Forward and backward run to the end. Two-way ends where no move helps.
    criterion : str or criterion, default "aic"
        The analytic criterion that picks each move.
    start : str or list of str, optional
        The first model, as its terms or a formula. By default, forward starts from the
        included terms, and the others from the full model. Two-way starts small if that
        is saturated.
    include : str or list of str
        Terms that are in every candidate.
    max_terms : int, optional
        Counting the included ones.

    Examples
    --------
    >>> table = ms.select("mpg ~ . - name", auto, ms.Stepwise("forward")).table
    >>> table.n_terms[table.stop].item()
    3
    """

    direction: Literal["both", "forward", "backward"] = "both"
    criterion: CriterionLike = "aic"
    start: str | Sequence[str] | None = None
    include: Sequence[str] = ()
    max_terms: int | None = None

    is_likelihood_based = True
    mark = "stop"

    def __post_init__(self) -> None:
        check_option("direction", self.direction, ("both", "forward", "backward"))
        check_count("max_terms", self.max_terms, 0, optional=True)
        object.__setattr__(self, "include", as_names(self.include))
        if self.start is not None:
            object.__setattr__(self, "start", as_names(self.start))

    def fit(self, sample: Sample) -> Path:
        terms = Terms(sample, self.include, True, self.max_terms)
        fitter = terms.fitter
        if self.direction == "backward" and _Walk(self, terms, fitter).is_saturated:
            raise ValueError(
                "A backward search cannot start from a model that can fit all "
                f"{sample.nobs} rows exactly. Use direction='forward', "
                "or give a smaller start."
            )
        return SearchPath(self, terms, fitter, self.search(terms, fitter))

    def restore(self, sample: Sample, state: saving.State) -> Path:
        terms = Terms(sample, self.include, True, self.max_terms)
        return SearchPath.restored(self, terms, state)

    def search(self, terms: Terms, fitter: Fitter) -> Listing:
        subsets, stop = _Walk(self, terms, fitter).listed()
        return Listing(subsets, [subset == stop for subset in subsets])


def _is_lower(score: float, other: float) -> bool:
    """Whether a score is lower by more than rounding."""
    return score < other and not math.isclose(score, other, rel_tol=1e-12)


class _Walk:
    """One search. Terms stay in order of entry, so that nested models share a fit."""

    def __init__(self, options: Stepwise, terms: Terms, fitter: Fitter) -> None:
        self._options, self._fitter, self._space = options, fitter, terms.space(fitter)
        self._terms = terms
        self._score = fitter.sample.scorer_for(options.criterion)
        self._start = (
            tuple(range(len(self._space))) if options.direction != "forward" else ()
        )
        if options.start is not None:
            names = [
                name if name in terms.labels else name.rpartition("~")[2]
                for name in options.start
            ]
            is_in = terms.closure(find_terms(names, terms.design, "start"))
            self._start = tuple(np.flatnonzero(is_in[terms.free]).tolist())
        elif options.direction == "both" and self.is_saturated:
            self._start = ()

    @property
    def is_saturated(self) -> bool:
        columns, nobs = self._space.columns(self._start), self._fitter.sample.nobs
        rank = len(self._fitter.factorise(columns).columns)
        # Replicates leave a model with more columns than rows just short of an exact
        # fit.
        return rank >= self._fitter.saturation or (
            len(columns) >= nobs and 2 * rank > nobs
        )

    def _scores(
        self, totals: Totals, current: Subset, moved: Sequence[int], signs: IntArray
    ) -> FloatArray:
        """Score the subsets that add (sign 1) or drop (sign −1) each of some terms."""

        def summed(values: FloatArray) -> FloatArray:
            return values[list(current)].sum() + signs * (
                values[list(moved)] if moved else 0.0
            )

        return self._score(
            SubsetTotals(
                self._terms, self._fitter, totals, len(current) + signs, summed
            )
        )

    def listed(self) -> tuple[list[Subset], Subset]:
        """Return the subsets on the way, by complexity, and the one where R stops."""
        space, direction = self._space, self._options.direction
        current = self._start
        totals = self._fitter.measure([space.columns(current)])
        score, rank = (
            self._scores(totals, current, [], np.zeros(1, dtype=int))[0],
            totals.rank[0],
        )
        visited, stop = {current: (rank, totals.deviance[0])}, None
        while move := self._best_move(current, rank):
            subset, new_score, new_rank, deviance = move
            is_forced = len(current) > space.max_terms or (
                new_rank == rank and len(subset) < len(current)
            )
            is_escape = not np.isfinite(score) and len(subset) < len(current)
            if not (is_forced or is_escape or _is_lower(new_score, score)):
                stop = current if stop is None else stop
                if direction == "both":
                    break
            if new_rank == rank:  # the same model, less a term that added nothing
                deviance = visited[current][1]
            current, score, rank = subset, new_score, new_rank
            visited[current] = rank, deviance
        allowed = [subset for subset in visited if len(subset) <= space.max_terms]
        allowed.sort(key=lambda subset: (*visited[subset], len(subset)))
        stop = current if stop is None else stop
        if direction == "backward":
            lifetimes = np.bincount(
                [term for subset in visited for term in subset], minlength=len(space)
            )
            in_order = {
                s: tuple(sorted(s, key=lambda term: -lifetimes[term])) for s in visited
            }
            return [in_order[subset] for subset in allowed], in_order[stop]
        return allowed, stop

    def _best_move(
        self, current: Subset, rank: int
    ) -> tuple[Subset, float, int, float] | None:
        space, direction = self._space, self._options.direction
        added = space.addable(current) if direction != "backward" else []
        dropped = (
            space.droppable(current)
            if direction != "forward" or len(current) > space.max_terms
            else []
        )
        if not added and not dropped:
            return None
        totals = self._fitter.moves(space, current, added, dropped)
        is_added = np.arange(len(added) + len(dropped)) < len(added)
        scores = self._scores(totals, current, added + dropped, 2 * is_added - 1)
        is_open = ~is_added | (
            (totals.rank > rank) & (totals.rank < self._fitter.saturation)
        )
        is_free = ~is_added & (totals.rank == rank)
        if (
            is_free.any()
        ):  # as in R, an aliased term goes first, and the last of several
            place = int(np.flatnonzero(is_free)[-1])
        elif is_open.any():
            # Where the criterion is infinite everywhere, the fit still says which move
            # is best.
            merits = np.where(
                is_open,
                scores if np.isfinite(scores[is_open]).any() else totals.deviance,
                np.inf,
            )
            place = int((merits <= merits.min() + 1e-12 * abs(merits.min())).argmax())
        else:
            return None
        term = (added + dropped)[place]
        subset = (
            (*current, term)
            if is_added[place]
            else tuple(t for t in current if t != term)
        )
        return subset, scores[place], totals.rank[place], totals.deviance[place]
