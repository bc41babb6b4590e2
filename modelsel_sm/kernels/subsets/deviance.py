"""Exact best subsets for any model whose deviance cannot rise when a term is added.

A node has terms that are in and terms that are free. The deviance with all of them
bounds every subset below it. Fixing a term costs no fit, and dropping one costs a fit
that starts from the last. A subset that has no fit, because no coefficients give valid
means, bounds nothing.

Say that x matters most of x, z and w, so the search fixes it first and finds deviances
of 30 for {x} and 25 for {x, z}. The branch that drops x then fits {z, w}, and gets 40.
That misses both limits, so {z} and {w} are never fitted.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from modelsel_sm.kernels.subsets.shortlist import Found, Pruning, Shortlist
from modelsel_sm.kernels.subsets.space import Space, Subset


class Fit(NamedTuple):
    deviance: float
    bound: float
    """What no smaller model can beat."""
    is_sound: bool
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


def best_subsets(
    space: Space,
    fit: Callable[[Subset, Any], Fit],
    size_of: Callable[[Subset], int],
    *,
    room: int,
    rounding: float,
    nbest: int = 1,
    pruning: Pruning | None = None,
    max_seconds: float | None = None,
    report: Callable[[int], None] = lambda nodes: None,
) -> Found:
    """Find the lowest deviances at each size below ``room``, where fits interpolate."""
    search = _Search(space, fit, size_of, room, rounding, nbest, pruning)
    deadline = time.monotonic() + (np.inf if max_seconds is None else max_seconds)
    while search.waiting:
        search.visit(search.waiting.pop())
        report(1)
        if time.monotonic() > deadline:
            break
    found = search.shortlist.result(
        size for node in search.waiting for size in range(node.size, node.high + 1)
    )
    # A size with no sound subset lists the best that was seen, so that it is reported.
    listed = {size_of(subset) for subset in found.subsets}
    unsound = [
        subset for size, (_, subset) in search.unsound.items() if size not in listed
    ]
    return Found(found.subsets + unsound, found.is_exact + [False] * len(unsound))


class _Search:
    def __init__(
        self,
        space: Space,
        fit: Callable[[Subset, Any], Fit],
        size_of: Callable[[Subset], int],
        room: int,
        rounding: float,
        nbest: int,
        pruning: Pruning | None,
    ) -> None:
        self.space = space
        self.fit = fit
        self.size_of = size_of
        self.room = room
        everything = tuple(range(len(space)))
        self.widths = space.widths.tolist()
        reachable = min(size_of(everything), self._most_added(everything, 0), room - 1)
        largest = max(reachable, 0)
        self.deviances: dict[Subset, float] = {}
        self.unsound: dict[int, tuple[float, Subset]] = {}
        self.shortlist = Shortlist(
            space, self._measure, largest, nbest, rounding, pruning
        )
        self.checks_each = nbest > 1 and size_of(everything) < sum(self.widths)
        self.needs = [set(np.flatnonzero(row).tolist()) for row in space.needs]
        self._offer((), None)
        self.waiting = [_Node((), everything, 0, largest, None, None)]

    def _measure(self, subset: Subset) -> tuple[int, float]:
        if subset not in self.deviances:
            self.deviances[subset] = self.fit(subset, None).deviance
        return self.size_of(subset), self.deviances[subset]

    def _most_added(self, free: Subset, terms: int) -> int:
        widths = sorted((self.widths[term] for term in free), reverse=True)
        return sum(widths[: self.space.max_terms - terms])

    def _offer(self, subset: Subset, near: Fit | None) -> Fit:
        """Fit a subset, and enter it if it is within the limit."""
        fit = self.fit(subset, near.start if near and near.is_sound else None)
        size = self.size_of(subset)
        limit = self.shortlist.limit
        is_too_large = size >= len(limit) or len(subset) > self.space.max_terms
        if is_too_large or fit.deviance > limit[size]:
            return fit
        if not fit.is_sound:
            best = self.unsound.get(size, (np.inf, subset))
            self.unsound[size] = min(best, (fit.deviance, subset))
        elif not (self.checks_each and self.space.is_redundant(subset, self.size_of)):
            self.deviances[subset] = fit.deviance
            self.shortlist.add_measured(subset)
            self.shortlist.tighten()
        return fit

    def _highest(self, node: _Node, high: int) -> int:
        """Return the node's largest size up to ``high`` that may still improve."""
        bound = node.fit.bound if node.fit else 0.0
        while high >= node.size and bound > self.shortlist.limit[high]:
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
        if wants_bound and self.size_of(union) < self.room:
            fit = self._offer(union, node.fit)
            node = node._replace(fit=fit, importance=fit.importance())
            high = self._highest(node, min(high, self.size_of(union)))
        # The terms that are in get a fit of their own as late as possible, since a
        # bound may yet spare it, unless their size still has no limit.
        is_due = high == size or self.shortlist.limit[size] == np.inf
        if is_due and high >= size and inside not in self.deviances:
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
        if len(larger) <= self.space.max_terms:
            rest = tuple(t for t in node.free if t not in taken)
            size = self.size_of(larger)
            self.waiting.append(node._replace(inside=larger, free=rest, size=size))
