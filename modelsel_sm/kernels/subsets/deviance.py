"""Exact best subsets for any model whose deviance cannot rise when a term is added.

A node has terms that are in and terms that are free. The deviance with all of them bounds every
subset below it. Fixing a term costs no fit, and dropping one costs a fit that starts from the last.
A subset that has no fit, because no coefficients give valid means, bounds nothing.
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
    """Find the lowest deviances at each size below ``room``, the size that would interpolate."""
    search = _Search(space, fit, size_of, room, rounding, nbest, pruning)
    deadline = time.monotonic() + (np.inf if max_seconds is None else max_seconds)
    while search.stack:
        search.visit(search.stack.pop())
        report(1)
        if time.monotonic() > deadline:
            break
    found = search.shortlist.result(
        s for node in search.stack for s in range(node.size, node.high + 1)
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
        self.space, self.fit, self.size_of, self.room = space, fit, size_of, room
        everything = tuple(range(len(space)))
        self.widths = space.widths.tolist()
        largest = max(
            min(size_of(everything), self._most_added(everything, 0), room - 1), 0
        )
        self.deviances: dict[Subset, float] = {}
        self.unsound: dict[int, tuple[float, Subset]] = {}
        self.shortlist = Shortlist(
            space, self._measure, largest, nbest, rounding, pruning
        )
        self.checks_each = nbest > 1 and size_of(everything) < sum(self.widths)
        self.needs = [set(np.flatnonzero(row).tolist()) for row in space.needs]
        self._offer((), None)
        self.stack = [_Node((), everything, 0, largest, None, None)]

    def _measure(self, subset: Subset) -> tuple[int, float]:
        if subset not in self.deviances:
            self.deviances[subset] = self.fit(subset, None).deviance
        return self.size_of(subset), self.deviances[subset]

    def _most_added(self, free: Subset, terms: int) -> int:
        widths = sorted((self.widths[term] for term in free), reverse=True)
        return sum(widths[: self.space.max_terms - terms])

    def _offer(self, subset: Subset, near: Fit | None) -> Fit:
        fit = self.fit(subset, near.start if near and near.is_sound else None)
        size, limit = self.size_of(subset), self.shortlist.limit
        if (
            size >= len(limit)
            or len(subset) > self.space.max_terms
            or fit.deviance > limit[size]
        ):
            return fit
        if not fit.is_sound:
            self.unsound[size] = min(
                self.unsound.get(size, (np.inf, subset)), (fit.deviance, subset)
            )
        elif not (self.checks_each and self.space.is_redundant(subset, self.size_of)):
            self.deviances[subset] = fit.deviance
            self.shortlist.add_measured(subset)
            self.shortlist.tighten()
        return fit

    def _highest(self, node: _Node) -> int:
        """Return the largest size in the node that may still improve."""
        high, bound = node.high, node.fit.bound if node.fit else 0.0
        while high >= node.size and bound > self.shortlist.limit[high]:
            high -= 1
        return high

    def visit(self, node: _Node) -> None:
        inside, free, size = node[:3]
        high = self._highest(
            node._replace(
                high=min(node.high, size + self._most_added(free, len(inside)))
            )
        )
        if high < size:
            return
        union = tuple(sorted(inside + free))
        is_informative = node.fit is None or node.fit.bound > 1e-6 or high > size + 2
        if (
            node.importance is None
            and high > size
            and is_informative
            and self.size_of(union) < self.room
        ):
            fit = self._offer(union, node.fit)
            node = node._replace(fit=fit, importance=fit.importance())
            high = self._highest(node._replace(high=min(high, self.size_of(union))))
        is_due = high == size or self.shortlist.limit[size] == np.inf
        if is_due and high >= size and inside not in self.deviances:
            self._offer(inside, node.fit)
        if high > size and free:
            self._branch(node._replace(high=high))

    def _branch(self, node: _Node) -> None:
        inside, free = node.inside, node.free
        term = (
            max(free, key=node.importance.__getitem__) if node.importance else free[0]
        )
        kept = tuple(t for t in free if t != term and term not in self.needs[t])
        self.stack.append(node._replace(free=kept, importance=None))
        taken = {term, *self.needs[term]}
        larger = tuple(sorted(taken.union(inside)))
        if len(larger) <= self.space.max_terms:
            rest = tuple(t for t in free if t not in taken)
            self.stack.append(
                node._replace(inside=larger, free=rest, size=self.size_of(larger))
            )
