"""The best subsets so far at each size, and the one rule that ranks them.

Ties, to within rounding, go to fewer terms and then to formula order. So the answer
does not depend on the order in which subsets arrive, nor on the number of threads.

With nbest = 2, say that (2,), (1,) and (0,) arrive at size 1 with losses 7, 5 and 7.
After the first two, that size's *limit* falls to just above 7, and the search skips
whatever cannot reach it. (0,) ties, so it enters, and the result is (1,) and then (0,).
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np

from modelsel_sm.kernels.subsets.space import Space, Subset
from modelsel_sm.support.arrays import FloatArray

TIE = 1e-11
"""Residuals whose lengths differ by less than this share are tied."""

Pruning: TypeAlias = Callable[[FloatArray], FloatArray]
"""From the best losses (sizes × nbest), the loss that each size must beat to matter."""


class Shortlist:
    """``measure`` fits a subset accurately, and returns its size and its loss."""

    def __init__(
        self,
        space: Space,
        measure: Callable[[Subset], tuple[int, float]],
        largest: int,
        nbest: int,
        rounding: float,
        pruning: Pruning | None,
    ) -> None:
        self.limit = np.full(largest + 1, np.inf)
        """The loss that a subset must not exceed at each size, or -1 to admit none."""
        self.rounding = rounding
        self.nbest = nbest
        self.is_pruned = pruning is not None
        self.unsound: dict[int, tuple[float, Subset]] = {}
        self._space = space
        self._measure = cache(measure)
        self._pruning = pruning
        self._entries: dict[int, dict[Subset, tuple[float, float]]] = defaultdict(dict)
        self._best = np.full((largest + 1, nbest), np.inf)
        self._changed: set[int] = set()
        self._smallest_exact_fit = largest + 1

    def add(self, subset: Subset, size: int, least: float, most: float) -> None:
        """Enter a subset whose loss is known to lie in a narrow interval."""
        if size < len(self.limit) and least <= self.limit[size]:
            self._entries[size][subset] = least, most
            self._changed.add(size)

    def add_measured(self, subset: Subset, least: float = np.inf) -> None:
        """Fit a subset and enter it.

        ``least`` keeps one that set the limit from missing it by rounding.
        """
        size, loss = self._measure(subset)
        self.add(subset, size, min(least, loss), loss)
        if loss <= self.rounding**2 and size < self._smallest_exact_fit:
            # Every superset of an exact fit ties, so there is no point in searching.
            self._smallest_exact_fit = size
            for larger, subsets in self._extensions([subset]).items():
                self._entries[larger] = dict.fromkeys(subsets, (0.0, 0.0))
                if len(subsets) == self.nbest:
                    self.limit[larger] = -1

    def add_unsound(self, subset: Subset, size: int, loss: float) -> None:
        """Note a fit that failed. It is listed only if its size has no other."""
        self.unsound[size] = min(self.unsound.get(size, (loss, subset)), (loss, subset))

    def is_redundant(self, subset: Subset) -> bool:
        return self._space.is_redundant(subset, lambda terms: self._measure(terms)[0])

    def tighten(self) -> None:
        """Lower the limits to what the entries have reached."""
        if not self._changed:
            return
        for size in self._changed:
            entries = self._entries[size]
            best = sorted(most for _, most in entries.values())[: self.nbest]
            self._best[size, : len(best)] = best
            limit = min(self.limit[size], self._tied_with(self._best[size, -1]))
            self.limit[size] = limit
            if len(entries) > self.nbest and limit >= 0:
                self._entries[size] = {
                    s: span for s, span in entries.items() if span[0] <= limit
                }
        self._changed.clear()
        if self._pruning is not None:
            useful = self._tied_with(self._pruning(self._best))
            np.minimum(self.limit, useful, out=self.limit)

    def _tied_with(self, loss: FloatArray | float) -> FloatArray:
        """Return the highest loss that ties with this one."""
        return (np.sqrt(np.abs(loss)) * (1 + TIE) + self.rounding) ** 2

    def result(self) -> dict[int, list[Subset]]:
        """Return the best subsets of each size so far, smallest and best first."""
        self.tighten()
        ranked = {size: self._ranked(size) for size in self._entries}
        if self._smallest_exact_fit in ranked and self._pruning is None:
            ranked |= self._extensions(ranked[self._smallest_exact_fit][:1])
        return {size: ranked[size] for size in sorted(ranked) if ranked[size]}

    def _ranked(self, size: int) -> list[Subset]:
        limit = self.limit[size]
        subsets = [s for s, (least, _) in self._entries[size].items() if least <= limit]
        if limit < 0 and self._pruning is None:
            return list(self._entries[size])
        if len(subsets) == 1:
            return subsets
        losses = {subset: self._measure(subset)[1] for subset in subsets}
        ranked: list[Subset] = []
        while losses and len(ranked) < self.nbest:
            tie = self._tied_with(min(losses.values()))
            tied = (subset for subset in losses if losses[subset] <= tie)
            winner = min(tied, key=lambda subset: (len(subset), subset))
            ranked.append(winner)
            del losses[winner]
        return ranked

    def _extensions(self, subsets: list[Subset]) -> dict[int, list[Subset]]:
        """Grow subsets by the earliest terms, to fill each larger size."""
        grown: dict[int, list[Subset]] = defaultdict(list)
        waiting = list(subsets)
        while waiting:
            subset = waiting.pop(0)
            size = self._measure(subset)[0]
            for term in self._space.addable(subset).tolist():
                hoped = min(size + len(self._space.blocks[term]), len(self.limit) - 1)
                if len(grown.get(hoped, ())) == self.nbest:
                    continue
                larger = tuple(sorted((*subset, term)))
                reached = self._measure(larger)[0]
                if not size < reached < len(self.limit):
                    continue
                if larger not in grown[reached] and len(grown[reached]) < self.nbest:
                    grown[reached].append(larger)
                    waiting.append(larger)
        return grown
