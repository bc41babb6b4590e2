"""The best subsets so far, and which sizes are proved."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.kernels.subsets.effort import Effort
from modelsel_sm.kernels.subsets.shortlist import Pruning, Shortlist
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.searching.engine import Engine, Prover
from modelsel_sm.support.arrays import FloatArray

_SKIPPED = -1.0
"""A ceiling that no loss is under."""


class Proof:
    def __init__(
        self, engine: Engine[Fitter], nbest: int, pruning: Pruning | None
    ) -> None:
        self._engine = engine
        self._shortlist = Shortlist(
            engine.space,
            engine.measure,
            engine.largest,
            nbest,
            engine.rounding,
            pruning,
        )
        self._is_proved = np.zeros(engine.largest + 1, dtype=bool)
        self._is_proved[0] = True
        self.enter([()])

    @cached_property
    def _prover(self) -> Prover:
        return self._engine.prover(self._shortlist)

    @property
    def is_complete(self) -> bool:
        return bool(self._is_proved.all())

    def is_proved(self, size: int) -> bool:
        return bool(self._is_proved[size])

    def enter(self, subsets: Iterable[Subset]) -> None:
        shortlist = self._shortlist
        for subset in subsets:
            if not self._engine.is_sound(subset):
                shortlist.add_unsound(subset, *self._engine.measure(subset))
            elif shortlist.nbest == 1 or not shortlist.is_redundant(subset):
                shortlist.add_measured(subset)
        shortlist.tighten()

    def rows(self) -> tuple[list[Subset], list[bool]]:
        """Return the subsets to list, and whether each is proved."""
        ranked = self._shortlist.result()
        terms = len(self._engine.space)
        rows = [
            (subset, self.is_proved(size) or len(subset) == terms)
            for size, subsets in ranked.items()
            for subset in subsets
        ]
        # A size with no sound subset lists the best that was seen, to report it.
        for size, (_, subset) in self._shortlist.unsound.items():
            if size not in ranked:
                rows.append((subset, False))
        return [subset for subset, _ in rows], [is_exact for _, is_exact in rows]

    def attempt(self, ceilings: FloatArray, effort: Effort) -> bool:
        """Find any subset under its size's ceiling, and say whether that finished."""
        ceilings = np.where(self._is_proved, _SKIPPED, ceilings)
        left_open = self._prover.search(ceilings, effort)
        self._shortlist.tighten()
        # Above the best so far, a ceiling hid nothing.
        is_covered = (ceilings >= 0) & (ceilings >= self._shortlist.limit)
        is_covered[list(left_open)] = False
        self._is_proved |= is_covered
        return not left_open

    def attempt_all(self, effort: Effort) -> bool:
        return self._attempt_sizes(slice(None), effort)

    def _attempt_sizes(self, sizes: slice, effort: Effort) -> bool:
        ceilings = np.full(len(self._is_proved), _SKIPPED)
        ceilings[sizes] = np.inf
        return bool(self._is_proved[sizes].all()) or self.attempt(ceilings, effort)

    def attempt_from_ends(self, effort: Effort) -> None:
        """Prove one listed size after another, until the effort is spent."""
        self.attempt_singles(effort)
        space = self._engine.space
        listed = list(self._shortlist.result())
        # Large subsets are few only if they can have nearly all the terms.
        has_top = space.max_terms >= len(space)
        upward = effort.share(0.5 if has_top else 1)
        for size in listed:
            if not self._attempt_sizes(slice(size + 1), upward):
                break
        for size in reversed(listed if has_top else []):
            if not self._attempt_sizes(slice(size, None), effort):
                break

    def attempt_singles(self, effort: Effort) -> None:
        """Prove size 1 as a first step forward would, which needs no tree."""
        engine = self._engine
        space = engine.space
        terms = space.addable(())
        is_plain_sizes = engine.triangle is engine.fitter.r
        if self._shortlist.nbest > 1 or not is_plain_sizes or self._is_proved[:2].all():
            return
        moves = engine.moves((), terms, terms[:0])
        sizes = moves.totals.rank - engine.fixed_rank
        if space.margins and not sizes.all():
            return  # a term of size 1 may hide behind a margin that adds nothing
        for place in np.argsort(moves.totals.deviance, kind="stable").tolist():
            bar = self._shortlist.limit[1] * (1 + 1e-9)
            if sizes[place] != 1:
                continue
            while moves.totals.deviance[place] <= bar and not moves.is_settled[place]:
                moves.refine(place)
            if moves.totals.deviance[place] <= bar:
                self.enter([(int(terms[place]),)])
        self._is_proved[1] = True
