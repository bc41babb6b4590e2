"""A greedy search that adds or drops one term at a time.

Each step scores every model that is one term away, and moves to the best. Suppose that
a forward search over a, b and c starts at an AIC of 100:

    from    add a   add b   add c   move to
    1         90      80      99    b
    b         75              81    b + a
    b + a                     76    b + a + c

R's ``step`` would end at b + a, since 76 is no better than 75. Here that model is
marked as the stop, and a one-way search goes on. A ``Rule`` says which move is best,
and whether it helps. All else is the same for a criterion and for p-values.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.searching.choice import make_engine
from modelsel_sm.searching.engine import moved
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray
from modelsel_sm.support.progress import Progress

_NO_TERMS = np.empty(0, dtype=int)


class Visit(NamedTuple):
    """A model on the way. Terms stay in order of entry, so nested ones share a fit."""

    subset: Subset
    score: float
    """What the rule gave the move that led here."""
    rank: int
    deviance: float
    is_sound: bool
    among: Totals
    """All the moves that it was chosen from. A loser's deviance may be only a bound."""

    @classmethod
    def of(cls, subset: Subset, score: float, totals: Totals, place: int) -> "Visit":
        is_sound = totals.is_sound is None or bool(totals.is_sound[place])
        rank = totals.rank[place]
        return cls(subset, score, rank, totals.deviance[place], is_sound, totals)


class Options(NamedTuple):
    """The moves from one model, with a value for each."""

    terms: IntArray
    is_added: BoolArray
    totals: Totals


class Rule(ABC):
    """Judges moves. A lower deviance must never make a move look worse."""

    @abstractmethod
    def first_score(self, subset: Subset, totals: Totals) -> float: ...

    @abstractmethod
    def scores(self, current: Visit, options: Options) -> FloatArray: ...

    @abstractmethod
    def choose(
        self, current: Visit, options: Options, scores: FloatArray, is_open: BoolArray
    ) -> int:
        """Return the place of the best open move, even if it does not help."""

    @abstractmethod
    def helps(self, current: Visit, score: float, is_added: bool) -> bool: ...

    @abstractmethod
    def rejects(self, current: Visit) -> bool:
        """Whether a model cannot be judged, so that any drop from it helps."""


def first_lowest(values: FloatArray, is_open: BoolArray) -> int:
    """Return the first open place that is within rounding of their minimum."""
    values = np.where(is_open, values, np.inf)
    lowest = float(values[values.argmin()])
    is_higher = values > lowest + 1e-12 * min(abs(lowest), 1e300)
    return int((is_open & ~is_higher).argmax())


class Walk:
    """One search, in a direction that ``Stepwise`` takes."""

    def __init__(
        self, terms: Terms, fitter: Fitter, direction: str, rule: Rule
    ) -> None:
        self._fitter = fitter
        self._direction = direction
        self._rule = rule
        self._space = terms.space(fitter)
        self._engine = make_engine(terms, fitter)

    def run(
        self, start: Subset, is_enough: Callable[[list[Visit]], bool] | None = None
    ) -> tuple[list[Visit], Visit]:
        """Move until the search ends. Return each model on the way, and the stop.

        Past the stop, it ends early if ``is_enough`` says so of the models so far.
        """
        totals = self._fitter.measure([self._space.columns(start)])
        current = Visit.of(start, self._rule.first_score(start, totals), totals, 0)
        visits = [current]
        seen = {frozenset(start)}
        stop = None
        with Progress("Stepping", "steps") as progress:
            while (move := self._best_move(current, progress)) is not None:
                # Tests on unequal degrees of freedom could lead round in a circle.
                if (members := frozenset(move.subset)) in seen:
                    break
                seen.add(members)
                if stop is None and not self._is_progress(current, move):
                    stop = current
                if move.rank == current.rank:
                    # It is the same model, less a term that added nothing.
                    move = move._replace(deviance=current.deviance)
                current = move
                visits.append(current)
                progress.advance()
                if stop and is_enough and is_enough(visits):
                    break
        return visits, stop or current

    def _is_progress(self, current: Visit, move: Visit) -> bool:
        """Whether the move comes before the stop: it helps, or it has to be made."""
        if len(current.subset) > self._space.max_terms:
            return True
        is_added = len(move.subset) > len(current.subset)
        is_aliased = move.rank == current.rank
        if not is_added and (is_aliased or self._rule.rejects(current)):
            return True
        return self._rule.helps(current, move.score, is_added)

    def _best_move(self, current: Visit, progress: Progress) -> Visit | None:
        """Return the best model one term away. Only one-way searches take a worse."""
        added, dropped = self._movable(current.subset)
        terms = np.concatenate([added, dropped])
        if not len(terms):
            return None
        moves = self._engine.moves(current.subset, added, dropped)
        is_added = np.arange(len(terms)) < len(added)
        options = Options(terms, is_added, moves.totals)
        scores = self._rule.scores(current, options)
        # A move that is not settled is scored at its best, so a settled one that leads
        # is the true leader.
        while (place := self._choose(current, options, scores)) is not None:
            subset = moved(current.subset, int(terms[place]))
            move = Visit.of(subset, scores[place], moves.totals, place)
            is_settled = moves.is_settled[place]
            if self._direction == "both" and not self._is_progress(current, move):
                # If the leader does not help even at its best, no other move does.
                if is_settled or not self._rule.rejects(current):
                    return None
            elif is_settled:
                return move
            changed = moves.refine(place)
            totals = moves.totals.take(changed)
            refined = Options(terms[changed], is_added[changed], totals)
            scores[changed] = self._rule.scores(current, refined)
            progress.advance(0)
        return None

    def _movable(self, subset: Subset) -> tuple[IntArray, IntArray]:
        """Return the terms that may be added, and those that may be dropped."""
        may_add = self._direction != "backward"
        may_drop = self._direction != "forward" or len(subset) > self._space.max_terms
        added = self._space.addable(subset) if may_add else _NO_TERMS
        dropped = self._space.droppable(subset) if may_drop else _NO_TERMS
        return added, dropped

    def _choose(
        self, current: Visit, options: Options, scores: FloatArray
    ) -> int | None:
        """Return the place of the move to make, if there is any."""
        ranks = options.totals.rank
        is_dropped = ~options.is_added
        (aliased,) = (is_dropped & (ranks == current.rank)).nonzero()
        if len(aliased):
            # As in R, an aliased term goes first, and the last of several.
            return int(aliased[-1])

        # A new term must add something, and stop short of an exact fit.
        is_useful = (ranks > current.rank) & (ranks < self._fitter.saturation)
        is_open = is_dropped | is_useful
        if not np.count_nonzero(is_open):
            return None
        return self._rule.choose(current, options, scores, is_open)
