"""Find good subsets of every size, among any number of terms, with no proof.

The numbers of terms are taken in *windows*, such as 7 to 11. For each, the loss is
expanded around the best fit so far, the terms that would help it most make a pool, and
``kernels.local.beam`` adds, drops and swaps within the pool. What it proposes is then
really fitted. A pass goes up through the windows, and then down again, so that a term
which entered early and by chance can still be replaced.
"""

import math
from collections import defaultdict
from functools import cached_property
from itertools import pairwise

import numpy as np

from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.kernels.local import quadratic as quadratics
from modelsel_sm.kernels.local.quadratic import Quadratic
from modelsel_sm.kernels.subsets.effort import Effort
from modelsel_sm.kernels.subsets.shortlist import TIE
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.searching.engine import Engine
from modelsel_sm.searching.screen import Screen

_MOST_UNSCREENED = 256
"""Up to so many columns, the pool is all of them."""
_MOST_CHEAP = 128
"""Up to so many columns, even a quick search can afford a beam."""
_CHEAP_SLOTS = 4
_THOROUGH_SLOTS = 8
_BULKY_WIDTH = 8
"""Terms this wide on average make every move too dear for a beam."""
_THOROUGH_FITS = 2
_CENTRES_ABOVE = (6, -1)
"""How far above each window its centre lies, in each pass down.

A GLM's quadratic undervalues its centre's own terms. A larger centre has all the rivals
for a place, and so is fair to them.
"""
_SCREENED_COLUMNS = 48
_FEWEST_SCREENED_TERMS = 8
_OVERLAP = 2
"""A window also looks at subsets with so many terms fewer, or more."""
_COLLAPSE = 1e-4
"""A loss this far below another's is lost in the rounding of that one's Gram matrix."""


class LocalSearch:
    """If ``is_thorough``, it screens afresh on the way down, with a wider beam."""

    def __init__(
        self, engine: Engine[Fitter], nbest: int, is_thorough: bool, effort: Effort
    ) -> None:
        self._engine = engine
        self._space = engine.space
        self._nbest = nbest
        self._is_thorough = is_thorough
        columns = self._space.widths.sum()
        slots = _CHEAP_SLOTS if columns <= _MOST_CHEAP else 1
        slots = _THOROUGH_SLOTS if is_thorough else slots
        self._doubts_quadratics = is_thorough and not engine.is_quadratic
        self._fits = max(nbest, _THOROUGH_FITS if self._doubts_quadratics else 1)
        is_bulky = columns > max(_MOST_CHEAP, _BULKY_WIDTH * len(self._space))
        self._slots = max(1 if is_bulky else slots, self._fits)
        self._effort = effort
        self._is_screened = columns > _MOST_UNSCREENED
        self._screened: dict[int, list[int]] = {}
        self._steps: dict[Subset, Subset | None] = {}
        self._largest = engine.largest
        self._losses: dict[Subset, float] = {}
        self._best: dict[int, list[Subset]] = defaultdict(list)
        self.unsound: list[Subset] = []
        self.top = 0
        """The most terms that the search has gone up to."""
        self._try(())

    @property
    def subsets(self) -> list[Subset]:
        """The best that were found of each size."""
        return [subset for size in sorted(self._best) for subset in self._best[size]]

    def go_up_to(self, top: int) -> None:
        low = self.top
        self.top = top
        for window in self._windows(low):
            self._search_window(*window, centre_count=window[0], is_fresh=True)

    def go_down(self) -> None:
        """Search each window again, now that the larger subsets are known."""
        if self._engine.is_quadratic and not (self._is_screened and self._is_thorough):
            return
        for above in _CENTRES_ABOVE if self._is_thorough else _CENTRES_ABOVE[:1]:
            for low, high in reversed(self._windows(0)):
                self._search_window(low, high, high + above, self._is_thorough)

    def learn_from(self, subsets: list[Subset]) -> None:
        """Take in subsets that were found otherwise, and look around any new ones."""
        new = [subset for subset in subsets if subset not in self._losses]
        for subset in new:
            self._try(subset)
        if new:
            for low, high in self._windows(0):
                self._search_window(low, high, low, is_fresh=True)
            self.climb()

    def climb(self) -> None:
        """Add terms one at a time, each chosen at its own fit and not by a window's.

        Near separation a quadratic holds only very close to its centre. So a thorough
        search of a GLM does this from the empty subset, as forward steps would, and
        from each size's best. Any search does it where a larger subset fits worse.
        """
        is_doubted = self._doubts_quadratics
        subset: Subset | None = () if is_doubted else None
        while subset is not None:
            subset = self._step_from(subset)
        for size in range(self._largest):
            own = self._best.get(size)
            if own and (is_doubted or self._is_beaten_by(own[0], size + 1)):
                self._step_from(own[0])

    def _is_beaten_by(self, smaller: Subset, size: int) -> bool:
        """Whether a size has no subset that fits as well as a smaller one."""
        own = self._best.get(size)
        return not own or self._losses[own[0]] > self._losses[smaller]

    def _step_from(self, subset: Subset) -> Subset | None:
        """Fit the likeliest additions, and return the best."""
        has_room = len(subset) < self.top and self._may_gain(subset)
        if not has_room or self._effort.is_spent:
            return None
        if subset not in self._steps:
            quadratic = self._engine.quadratic(subset, ())
            terms, _ = self._ranking.best(quadratic, subset, self._fits)
            grown = [self._space.closure([*subset, term]) for term in terms.tolist()]
            grown = [own for own in grown if len(subset) < len(own) <= self.top]
            for own in grown:
                self._try(own)
            self._steps[subset] = min(grown, key=self._losses.__getitem__, default=None)
        return self._steps[subset]

    def _may_gain(self, subset: Subset) -> bool:
        """Whether a fit has anything left to fit, which a separated GLM may not."""
        floor = 0 if self._engine.is_quadratic else 1e-6 * self._losses[()]
        return self._losses[subset] >= floor

    def _windows(self, low: int) -> list[tuple[int, int]]:
        if self._engine.is_quadratic and not self._is_screened:
            return [(0, self.top)]
        # An exact quadratic can be trusted further from its centre.
        is_hasty = self._engine.is_quadratic and not self._is_thorough
        growth = 1.9 if is_hasty else 1.3
        edges = [low]
        while edges[-1] < self.top:
            edges.append(min(int(growth * (edges[-1] + 1.8)), self.top))
        return list(pairwise(edges))

    def _search_window(
        self, low: int, high: int, centre_count: int, is_fresh: bool
    ) -> None:
        if self._effort.is_spent:
            return
        centre = self._best_within(centre_count)
        steps = high - low
        # An exact quadratic can also repair the smaller subsets, as it goes.
        low = low // 2 if self._engine.is_quadratic else low
        anchor: Subset | None = ()
        while anchor is not None:
            if not set(anchor) <= set(centre):
                centre = anchor
            quadratic = self._engine.quadratic(centre, anchor)
            if is_fresh or anchor or high not in self._screened:
                self._screened[high] = self._screen(quadratic, centre, steps)
            seeds = [
                subset
                for subset in self.subsets
                if low - _OVERLAP <= len(subset) <= high + _OVERLAP
            ]
            seeds.append(centre)
            for subset in self._proposals(quadratic, anchor, seeds, low, high):
                self._try(subset)
            anchor = self._collapsed(anchor, high)

    def _best_within(self, count: int) -> Subset:
        """Return the best fit of up to so many terms that has something left to fit."""
        usable = [s for s in self.subsets if len(s) <= count and self._may_gain(s)]
        return min(usable, key=self._losses.__getitem__, default=())

    def _collapsed(self, anchor: Subset, high: int) -> Subset | None:
        """Return the first subset that fits so well that it must be the next anchor."""
        if not self._engine.is_quadratic:
            return None
        for subset in self.subsets:
            loss = self._losses[subset]
            if (
                len(anchor) < len(subset) < high
                and loss < _COLLAPSE * self._losses[anchor]
            ):
                return subset if loss > self._engine.rounding**2 else None
        return None

    # The pool.

    @cached_property
    def _ranking(self) -> Screen:
        return Screen(self._space)

    def _screen(self, quadratic: Quadratic, centre: Subset, steps: int) -> list[int]:
        """Return the terms that are worth a place in a window of so many steps."""
        space = self._space
        if not self._is_screened:
            return list(range(len(space)))
        most_columns = (_SCREENED_COLUMNS + 4 * steps) * (2 if self._is_thorough else 1)
        screened = []
        for best in self._ranking.best(quadratic, centre, most_columns):
            count = np.searchsorted(space.widths[best].cumsum(), most_columns, "right")
            screened += best[: max(count, _FEWEST_SCREENED_TERMS, 2 * steps)].tolist()
        return screened

    def _proposals(
        self,
        quadratic: Quadratic,
        anchor: Subset,
        seeds: list[Subset],
        low: int,
        high: int,
    ) -> list[Subset]:
        """Return each size's best subsets with the anchor's terms, by the quadratic."""
        # Imported here because numba is slow to import.
        from modelsel_sm.kernels.local import beam as beams

        space = self._space
        wanted = set(self._screened[high]).union(*seeds)
        pool = np.setdiff1d(space.closure(wanted), anchor).astype(int)
        pool = pool[~space.shut_out_by(anchor)[pool]]
        columns = space.columns(pool.tolist())[len(space.fixed) :]
        gram = quadratics.pool_gram(quadratic, space.columns(anchor), columns)
        is_seeded = np.array([space.marked(seed)[pool] for seed in seeds])

        # With plain terms, a subset that is too large displaces none that is allowed.
        widths = space.widths[pool]
        most = high + _OVERLAP if (widths == 1).all() else high
        rules = beams.Rules(
            fewest=low - _OVERLAP - len(anchor),
            most=most - len(anchor),
            max_terms=most - len(anchor),
            tolerance=1e-10 * self._losses[anchor],
        )
        shape = (min(space.most_columns(most), len(columns)) + 1, self._slots)
        needs = space.needs_among(pool)
        rivals = (
            np.ascontiguousarray(space.rivals.among(pool)) if space.rivals else None
        )
        with self._effort.off_the_clock():
            beam = beams.search(gram, widths, needs, rivals, is_seeded, shape, rules)

        # One that ties with the last to be fitted may yet win by the rule for ties.
        bars = np.sort(beam.losses)[:, self._fits - 1, None] + 2 * rules.tolerance
        is_proposed = np.isfinite(beam.losses) & (beam.losses <= bars)
        proposals = [
            tuple(sorted([*pool[members].tolist(), *anchor]))
            for members in beam.members[is_proposed]
        ]
        return [own for own in proposals if low - _OVERLAP <= len(own) <= high]

    def _try(self, subset: Subset) -> None:
        """Fit a subset, and keep it if it is among the best of its size."""
        if subset in self._losses:
            return
        size, loss = self._engine.measure(subset)
        self._losses[subset] = loss
        self._effort.spend(0, 1)
        if size > self._largest:
            return
        if not self._engine.is_sound(subset):
            self.unsound.append(subset)
            return
        best = self._best[size]

        def is_ahead(other: Subset) -> bool:
            if math.isclose(self._losses[other], loss, rel_tol=2 * TIE):
                return (len(other), other) < (len(subset), subset)
            return self._losses[other] < loss

        place = sum(map(is_ahead, best))
        best.insert(place, subset)
        del best[self._nbest :]
