"""The moves that a chain over subsets may propose.

Each method takes the chains' members. It marks the terms to flip, and gives the log of
the chance of the move back over that of the move, as Metropolis and Hastings need.
"""

from typing import TypeAlias

import numpy as np

from modelsel_sm.kernels import qr
from modelsel_sm.kernels.subsets.space import Reduced
from modelsel_sm.support.arrays import BoolArray, FloatArray

_FLIPS = 1.5
"""How many terms a move flips, on average."""
_LEVELS = 2**16
_MOST_RETURNING = 0.8
"""The highest chance that a rival comes in when a term gives way to it."""

Move: TypeAlias = tuple[BoolArray, FloatArray]


class Proposals:
    """Moves that suit terms with these probabilities, ``likeness`` and ``rivals``.

    A swap is tried less often if its terms have an ``ease`` below 1.
    """

    def __init__(
        self,
        probabilities: FloatArray,
        likeness: FloatArray,
        rivals: BoolArray,
        ease: FloatArray,
        rng: np.random.Generator,
    ) -> None:
        self._ease = ease
        self._rng = rng
        # At these rates, a term that acted alone would always have its flip accepted.
        unsure = np.minimum(probabilities, 1 - probabilities)
        pace = min(_FLIPS / (2 * unsure.sum()), 0.5)
        rates = pace * unsure / np.array([1 - probabilities, probabilities])
        self._entering, self._leaving = np.ceil(_LEVELS * rates).astype(np.uint16)
        self._log_odds = np.log(self._entering / self._leaving)

        appeal = likeness * np.sqrt(np.outer(unsure, unsure))
        self._pairs = appeal.cumsum()[:-1] / appeal.sum()
        totals = likeness.sum(axis=1)
        self._log_totals = np.log(totals)
        # Term t's partners share the stretch from t to t + 1.
        self._partners = (likeness / totals[:, None]).cumsum()[:-1]

        self._has_rivals = bool(rivals.any())
        if self._has_rivals:
            # A rival is in only while the term is out, so it is likelier then.
            chances = probabilities / (1 - probabilities[:, None])
            self._returning = rivals * chances.clip(max=_MOST_RETURNING)
            contested = rivals.any(axis=1) * np.sqrt(unsure)
            self._contested = contested.cumsum()[:-1] / contested.sum()

    def at(self, step: int, members: BoolArray) -> Move:
        """Take the kinds of move in turn."""
        if step % 2 == 0:
            return self._flips(members)
        if self._has_rivals and step % 4 == 1:
            return self._exchanges(members)
        return self._pair_flips(members) if step % 8 == 7 else self._swaps(members)

    def _flips(self, members: BoolArray) -> Move:
        """Flip each term at its own rate."""
        words = self._rng.bit_generator.random_raw(members.size // 4 + 1)
        draws = np.asarray(words, "<u8").view("<u2")[: members.size]
        draws = draws.reshape(members.shape)
        flips = members & (draws < self._leaving)
        flips |= ~members & (draws < self._entering)
        chains, terms = np.divmod(np.flatnonzero(flips), flips.shape[1])
        signs = 2.0 * members[chains, terms] - 1
        log_ratios = np.bincount(chains, signs * self._log_odds[terms], len(members))
        return flips, log_ratios.astype(float)

    def _swaps(self, members: BoolArray) -> Move:
        """Replace any one term by one that is like it."""
        count, terms = members.shape
        cells = np.flatnonzero(members)
        starts = np.searchsorted(cells, terms * np.arange(count + 1))
        sizes = np.diff(starts)
        chains = np.flatnonzero(sizes)
        old = cells[starts[chains] + self._rng.integers(sizes[chains])] % terms
        new = np.searchsorted(self._partners, old + self._rng.random(len(old))) % terms
        is_tried = self._rng.random(len(old)) < self._ease[old] * self._ease[new]
        is_new = is_tried & ~members[chains, new]
        flips = np.zeros_like(members)
        flips[chains, old] = is_new
        flips[chains, new] = is_new
        log_ratios = np.zeros(count)
        log_ratios[chains] = self._log_totals[old] - self._log_totals[new]
        return flips, log_ratios

    def _exchanges(self, members: BoolArray) -> Move:
        """Put a term in for all its rivals, or take it out for some of them.

        One strong term may be as good as two of its rivals, and every way between
        those by single steps leads through poor subsets.
        """
        chains = np.arange(len(members))
        terms = np.searchsorted(self._contested, self._rng.random(len(members)))
        is_leaving = members[chains, terms]
        chances = self._returning[terms]
        pairs = np.nonzero(chances)
        own = chances[pairs]
        is_drawn = self._rng.random(len(own)) < own
        is_flipped = np.where(is_leaving[pairs[0]], is_drawn, members[pairs])
        flips = np.zeros_like(members)
        flips[pairs] = is_flipped
        flips[chains, terms] = True
        # The way in is certain, and the way out must draw just those rivals.
        log_draws = np.log(np.where(is_flipped, own, 1 - own))
        log_out = np.bincount(pairs[0], log_draws, len(members))
        return flips, np.where(is_leaving, -log_out, log_out)

    def _pair_flips(self, members: BoolArray) -> Move:
        """Flip two like terms, which may be of use only together."""
        flips = np.zeros_like(members)
        picks = np.searchsorted(self._pairs, self._rng.random(len(members)))
        for terms in np.divmod(picks, members.shape[1]):
            flips[np.arange(len(members)), terms] = True
        return flips, np.zeros(len(members))


def likeness_of(reduced: Reduced, terms: int) -> FloatArray:
    """Return how well each term could stand in for each other, whatever its coding."""
    bases = []
    owner = []
    matrix = reduced.vectors.T
    for term in range(terms):
        columns = np.flatnonzero(reduced.owner == term)
        fit = qr.factorise(matrix, columns, reduced.reach)
        bases.append(matrix[:, fit.columns] @ fit.inverse)
        owner += [term] * len(fit.columns)
    basis = np.hstack(bases)
    belongs = np.equal.outer(np.arange(terms), owner).astype(float)
    # Squared correlations, added up over two terms' columns.
    overlap = belongs @ (basis.T @ basis) ** 2 @ belongs.T
    ranks = np.maximum(belongs.sum(axis=1), 1)
    likeness = (overlap / np.minimum.outer(ranks, ranks)) ** 2
    np.fill_diagonal(likeness, 0)
    return likeness + 0.05 / terms
