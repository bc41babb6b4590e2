"""Greedy searches that add or drop one term at a time.

Each step scores every model that is one term away, and moves to the best. Suppose that
a forward search over a, b and c starts at an AIC of 100:

    from    add a   add b   add c   move to
    1         90      80      99    b
    b         75              81    b + a
    b + a                     76    b + a + c

R's ``step`` would end at b + a, since 76 is no better than 75. Here that model is
marked as the stop, and a one-way search goes on. All four models on the way become
candidates, so that any criterion can choose among them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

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
from modelsel_sm.searching.choice import make_engine
from modelsel_sm.searching.engine import moved
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray
from modelsel_sm.support.checks import check_count, check_option
from modelsel_sm.support.progress import Progress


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
        terms = self._terms(sample)
        fitter = terms.fitter
        if self.direction == "backward" and _Walk(self, terms, fitter).is_saturated:
            raise ValueError(
                "A backward search cannot start from a model that can fit all "
                f"{sample.nobs} rows exactly. Use direction='forward', "
                "or give a smaller start."
            )
        return SearchPath(self, terms, fitter, self.search(terms, fitter))

    def restore(self, sample: Sample, state: saving.State) -> Path:
        terms = self._terms(sample)
        return SearchPath.restored(self, terms, state)

    def search(self, terms: Terms, fitter: Fitter) -> Listing:
        subsets, stop = _Walk(self, terms, fitter).listed()
        return Listing(subsets, [subset == stop for subset in subsets])

    def _terms(self, sample: Sample) -> Terms:
        return Terms(sample, self.include, hierarchy=True, max_terms=self.max_terms)


def _is_lower(score: float, other: float) -> bool:
    """Whether a score is lower by more than rounding."""
    return score < other and not math.isclose(score, other, rel_tol=1e-12)


def _first_lowest(values: FloatArray) -> int:
    """Return the first place that is within rounding of the minimum."""
    lowest = values.min()
    is_tied = values <= lowest + 1e-12 * abs(lowest)
    return int(is_tied.argmax())


class _Step(NamedTuple):
    """A model on the way, and how well it fits."""

    subset: Subset
    score: float
    rank: int
    deviance: float


class _Walk:
    """One search. Terms stay in order of entry, so that nested models share a fit."""

    def __init__(self, options: Stepwise, terms: Terms, fitter: Fitter) -> None:
        self._direction = options.direction
        self._terms = terms
        self._fitter = fitter
        self._space = terms.space(fitter)
        self._engine = make_engine(terms, fitter)
        self._score = fitter.sample.scorer_for(options.criterion)
        if options.start is None:
            self._start = self._default_start()
        else:
            self._start = self._named_start(options.start)

    def _default_start(self) -> Subset:
        if self._direction == "forward":
            return ()
        everything = tuple(range(len(self._space)))
        if self._direction == "both" and self._saturates(everything):
            return ()
        return everything

    def _named_start(self, start: Sequence[str]) -> Subset:
        terms = self._terms
        # A name that is not a term may be a formula, whose response is ignored.
        names = [
            name if name in terms.labels else name.rpartition("~")[2] for name in start
        ]
        is_in = terms.closure(find_terms(names, terms.design, "start"))
        return tuple(np.flatnonzero(is_in[terms.free]).tolist())

    @property
    def is_saturated(self) -> bool:
        """Whether the first model can fit every row exactly."""
        return self._saturates(self._start)

    def _saturates(self, subset: Subset) -> bool:
        columns = self._space.columns(subset)
        nobs = self._fitter.sample.nobs
        if len(subset) == len(self._space) and not self._fitter.has_full_model:
            return True
        rank = len(self._fitter.factorise(columns).columns)
        if rank >= self._fitter.saturation:
            return True
        # Replicates leave a model with more columns than rows just short of exact.
        return len(columns) >= nobs and 2 * rank > nobs

    def listed(self) -> tuple[list[Subset], Subset]:
        """Return the subsets on the way, by complexity, and the one where R stops."""
        with Progress("Stepping", "steps") as progress:
            visited, stop = self._walk(progress)

        def simplest_first(subset: Subset) -> tuple[int, float, int]:
            step = visited[subset]
            return step.rank, step.deviance, len(subset)

        allowed = [subset for subset in visited if len(subset) <= self._space.max_terms]
        allowed.sort(key=simplest_first)
        if self._direction == "backward":
            nested = self._survivors_first(list(visited))
            return [nested[subset] for subset in allowed], nested[stop]
        return allowed, stop

    def _walk(self, progress: Progress) -> tuple[dict[Subset, _Step], Subset]:
        """Move until the search ends. Return every step, and where R stops."""
        current = self._first_step()
        visited = {current.subset: current}
        stop = None
        while (move := self._best_move(current, progress)) is not None:
            if not self._is_progress(current, move):
                if stop is None:
                    stop = current.subset
                if self._direction == "both":
                    break
            if move.rank == current.rank:
                # It is the same model, less a term that added nothing.
                move = move._replace(deviance=current.deviance)
            current = move
            visited[current.subset] = current
            progress.advance()
        if stop is None:
            stop = current.subset
        return visited, stop

    def _first_step(self) -> _Step:
        totals = self._fitter.measure([self._space.columns(self._start)])
        no_move = np.zeros(1, dtype=int)
        scores = self._scores(totals, self._start, no_move[:0], no_move)
        return _Step(self._start, scores[0], totals.rank[0], totals.deviance[0])

    def _is_progress(self, current: _Step, move: _Step) -> bool:
        """Whether the move comes before the stop: it helps, or it has to be made."""
        if len(current.subset) > self._space.max_terms:
            return True
        is_drop = len(move.subset) < len(current.subset)
        is_aliased = move.rank == current.rank
        is_unscored = not np.isfinite(current.score)
        if is_drop and (is_aliased or is_unscored):
            return True
        return _is_lower(move.score, current.score)

    def _best_move(self, current: _Step, progress: Progress) -> _Step | None:
        """Return the best model that is one term away, even if it is worse."""
        added, dropped = self._movable(current.subset)
        terms = np.concatenate([added, dropped])
        if not len(terms):
            return None
        moves = self._engine.moves(current.subset, added, dropped)
        totals = moves.totals
        is_added = np.arange(len(terms)) < len(added)
        signs = np.where(is_added, 1, -1)
        scores = self._scores(totals, current.subset, terms, signs)
        # A move that is not settled is scored at its best, so a settled one that leads
        # is the true leader.
        while True:
            place = self._choose(totals, scores, is_added, current.rank)
            if place is None:
                return None
            if moves.is_settled[place]:
                subset = moved(current.subset, int(terms[place]))
                rank = totals.rank[place]
                return _Step(subset, scores[place], rank, totals.deviance[place])
            changed = moves.refine(place)
            scores[changed] = self._scores(
                totals.take(changed), current.subset, terms[changed], signs[changed]
            )
            progress.advance(0)

    def _movable(self, subset: Subset) -> tuple[IntArray, IntArray]:
        """Return the terms that may be added, and those that may be dropped."""
        may_add = self._direction != "backward"
        may_drop = self._direction != "forward" or len(subset) > self._space.max_terms
        nothing = np.empty(0, dtype=int)
        added = self._space.addable(subset) if may_add else nothing
        dropped = self._space.droppable(subset) if may_drop else nothing
        return added, dropped

    def _choose(
        self, totals: Totals, scores: FloatArray, is_added: BoolArray, rank: int
    ) -> int | None:
        """Return the place of the move to make from a model of this rank, if any."""
        is_dropped = ~is_added
        is_aliased = is_dropped & (totals.rank == rank)
        if is_aliased.any():
            # As in R, an aliased term goes first, and the last of several.
            return int(np.flatnonzero(is_aliased)[-1])

        # A new term must add something, and stop short of an exact fit.
        is_useful = (totals.rank > rank) & (totals.rank < self._fitter.saturation)
        is_open = is_dropped | is_useful
        if not is_open.any():
            return None
        # Where the criterion is infinite everywhere, the fit still ranks the moves.
        merits = scores if np.isfinite(scores[is_open]).any() else totals.deviance
        return _first_lowest(np.where(is_open, merits, np.inf))

    def _scores(
        self, totals: Totals, current: Subset, terms: IntArray, signs: IntArray
    ) -> FloatArray:
        """Score the subsets that add (sign 1) or drop (sign −1) each of some terms."""

        def summed(values: FloatArray) -> FloatArray:
            """Given a value for each term, return its sum over each subset."""
            before = values[list(current)].sum()
            change = values[terms] if len(terms) else 0.0
            return before + signs * change

        n_terms = len(current) + signs
        subsets = SubsetTotals(self._terms, self._fitter, totals, n_terms, summed)
        return self._score(subsets)

    def _survivors_first(self, subsets: Sequence[Subset]) -> dict[Subset, Subset]:
        """Reorder a backward search's subsets, so that each extends the next."""
        appearances = [term for subset in subsets for term in subset]
        lifetimes = np.bincount(appearances, minlength=len(self._space))
        return {
            subset: tuple(sorted(subset, key=lambda term: -lifetimes[term]))
            for subset in subsets
        }
