"""Exact best subsets for any model whose deviance cannot rise when a term is added.

A node has terms that are in and terms that are free. The deviance with all of them
bounds every subset below it. Fixing a term costs no fit, and dropping one costs a fit
that starts from the last. A subset that has no fit, because no coefficients give valid
means, bounds nothing.

Say that x matters most of x, z and w, so the search fixes it first and finds deviances
of 30 for {x} and 25 for {x, z}. The branch that drops x then fits {z, w}, and gets 40.
That misses both limits, so {z} and {w} are never fitted.

A term that is fixed puts its rivals out. A fit that has rivals in it is only a bound.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from modelsel_sm.kernels.subsets.effort import Effort
from modelsel_sm.kernels.subsets.shortlist import Shortlist
from modelsel_sm.kernels.subsets.space import Space, Subset
from modelsel_sm.support.arrays import FloatArray

_FEWEST_BOUNDS = 20
_NODE_COST = 20_000
_TERM_COST = 300
_MOST_COVERED = 200
"""With more free terms, their rivals seldom bound the size, and are dear to find."""


class Fit(NamedTuple):
    deviance: float
    bound: float
    """What no smaller model can beat."""
    is_sound: bool
    cost: float
    """The operations that it took."""
    importance: Callable[[], list[float]]
    """Roughly how much the deviance would rise without each term."""
    start: Any
    """What helps the caller to fit a nearby subset. The search only hands it back."""


class _Node(NamedTuple):
    inside: Subset
    free: Subset
    size: int
    high: int
    fit: Fit | None
    """The fit of the nearest superset that has one."""
    importance: list[float] | None
    """Known once ``fit`` is this node's own."""


class Fits(Protocol):
    """What the search needs of a model."""

    def attempt(self, subset: Subset, start: Any) -> Fit: ...

    def size_of(self, subset: Subset) -> int: ...

    def cost_of(self, subset: Subset) -> float:
        """Return the operations that a fit usually takes."""

    @property
    def is_full_rank(self) -> bool: ...


class Tree:
    """Proves sizes below ``room``, where fits interpolate, and fills the shortlist."""

    def __init__(
        self, space: Space, fits: Fits, shortlist: Shortlist, room: int
    ) -> None:
        self.space = space
        self.fits = fits
        self.size_of = fits.size_of
        self.shortlist = shortlist
        self.room = room
        self.widths = space.widths.tolist()
        self.needs = [set(space.margins.get(term, ())) for term in range(len(space))]
        self.checks_each = shortlist.nbest > 1 and not fits.is_full_rank
        self.offered: set[Subset] = set()
        self.waiting: list[_Node] = []

    def search(self, ceilings: FloatArray, effort: Effort) -> set[int]:
        """Look for subsets below each size's ceiling. Return the sizes left open."""
        self.ceilings = ceilings
        self.effort = effort
        # A bound that took most of the effort would leave none to use it.
        self.dearest_bound = effort.work / _FEWEST_BOUNDS
        everything = tuple(np.flatnonzero(~self.space.is_barred).tolist())
        self.waiting = [_Node((), everything, 0, len(ceilings) - 1, None, None)]
        while self.waiting and not effort.is_spent:
            node = self.waiting.pop()
            effort.spend(_NODE_COST + _TERM_COST * len(node.free), 1)
            self.visit(node)
        return {
            size
            for node in self.waiting
            for size in range(node.size, node.high + 1)
            if self._may_improve(node, size)
        }

    def _most_added(self, free: Subset, terms: int) -> int:
        widths = sorted((self.widths[term] for term in free), reverse=True)
        most = sum(widths[: self.space.max_terms - terms])
        rivals = self.space.rivals
        if rivals is None or not 1 < len(free) <= _MOST_COVERED:
            return most
        # Imported here because numba is slow to import.
        from modelsel_sm.kernels.subsets.cover import most_together

        places = np.array(free)
        return min(most, most_together(rivals.among(places), self.space.widths[places]))

    def _offer(self, subset: Subset, near: Fit | None) -> Fit:
        """Fit a subset, and enter it if it is within the limit."""
        fit = self.fits.attempt(subset, near.start if near and near.is_sound else None)
        self.effort.spend(fit.cost)
        self.offered.add(subset)
        size = self.size_of(subset)
        limit = self.shortlist.limit
        is_too_large = size >= len(limit) or len(subset) > self.space.max_terms
        if is_too_large or fit.deviance > limit[size]:
            return fit
        if not self.space.are_compatible(subset):
            return fit
        if not fit.is_sound:
            self.shortlist.add_unsound(subset, size, fit.deviance)
        elif not (self.checks_each and self.space.is_redundant(subset, self.size_of)):
            self.shortlist.add_measured(subset)
            self.shortlist.tighten()
        return fit

    def _may_improve(self, node: _Node, size: int) -> bool:
        bound = node.fit.bound if node.fit else 0.0
        return bool(bound <= min(self.shortlist.limit[size], self.ceilings[size]))

    def _highest(self, node: _Node, high: int) -> int:
        """Return the node's largest size up to ``high`` that may still improve."""
        while high >= node.size and not self._may_improve(node, high):
            high -= 1
        return high

    def visit(self, node: _Node) -> None:
        inside, free, size = node[:3]
        reachable = size + self._most_added(free, len(inside))
        high = self._highest(node, min(node.high, reachable))
        if high < size:
            return
        union = tuple(sorted(inside + free))
        # Below a perfect fit the bound will be useless, so small nodes go without.
        is_informative = node.fit is None or node.fit.bound > 1e-6 or high > size + 2
        wants_bound = node.importance is None and high > size and is_informative
        is_affordable = wants_bound and self.fits.cost_of(union) <= self.dearest_bound
        if is_affordable and self.size_of(union) < self.room:
            fit = self._offer(union, node.fit)
            node = node._replace(fit=fit, importance=fit.importance())
            high = self._highest(node, min(high, self.size_of(union)))
        # The terms that are in get a fit of their own as late as possible, since a
        # bound may yet spare it, unless their size still has no limit.
        is_due = high == size or self.shortlist.limit[size] == np.inf
        is_open = high >= size and self._may_improve(node, size)
        if is_due and is_open and inside not in self.offered:
            self._offer(inside, node.fit)
        if high > size and free:
            self._branch(node._replace(high=high))

    def _branch(self, node: _Node) -> None:
        """Queue both children. The one with the weightiest term in is visited first."""
        term = node.free[0]
        if node.importance:
            term = max(node.free, key=node.importance.__getitem__)
        kept = tuple(t for t in node.free if t != term and term not in self.needs[t])
        self.waiting.append(node._replace(free=kept, importance=None))
        taken = {term, *self.needs[term]}
        larger = tuple(sorted(taken.union(node.inside)))
        if len(larger) > self.space.max_terms:
            return
        rest = tuple(t for t in node.free if t not in taken)
        child = node._replace(inside=larger, free=rest, size=self.size_of(larger))
        if self.space.rivals:
            is_rival = self.space.rivals.of([term]).tolist()
            allowed = tuple(t for t in rest if not is_rival[t])
            if len(allowed) < len(rest):  # a new fit will give a better bound
                child = child._replace(free=allowed, importance=None)
        self.waiting.append(child)
