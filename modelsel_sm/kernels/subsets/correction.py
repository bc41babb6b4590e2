"""Correct sums of rough weights by the real weights of a sample of the subsets.

Say the rough weights add up to 100. The heaviest subsets, with 80 of that, are all
fitted, and really weigh 76. A sample of the others weighs 1.1 times its rough weight.
The total is then 76 + 1.1 × 20 = 98. Only what the rough weights get wrong is left to
chance, so a few hundred fits can do for a million.
"""

from typing import NamedTuple

import numpy as np

from modelsel_sm.kernels.subsets.population import normalised, spread_of
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray, row_blocks

_FLATTENING = 0.6
_FLAT_SHARE = 0.4
_DEEPEST = 15.0
"""A subset that is this much lighter than it seemed, in nats, may as well be 0."""


def sizes_of(log_counts: FloatArray, rough: FloatArray) -> FloatArray:
    """Say how much each subset deserves a fit, given a row of log weights for each use.

    Light subsets get more than their share, since their weights are the roughest.
    """
    fair = normalised(log_counts + rough)
    flattened = normalised(log_counts + _FLATTENING * rough)
    return (fair + _FLAT_SHARE * flattened).sum(axis=0)


class Trend(NamedTuple):
    """How real log weights differ from rough ones, by a regression on the terms."""

    by_term: FloatArray
    by_rough: float
    constant: float
    lowest: float
    highest: float
    """Nothing is moved further than some fitted subset was."""

    @classmethod
    def none(cls, terms: int) -> "Trend":
        return cls(np.zeros(terms), 0.0, 0.0, 0.0, 0.0)

    @classmethod
    def of(cls, members: BoolArray, rough: FloatArray, real: FloatArray) -> "Trend":
        is_used = np.isfinite(rough) & np.isfinite(real.max())
        if not is_used.any():
            return cls.none(members.shape[1])
        rough = rough[is_used]
        gaps = real[is_used] - rough
        floor = gaps[real[is_used].argmax()] - _DEEPEST
        gaps = np.maximum(gaps, max(floor, -1e300))
        scale = max(float(rough.std()), 1.0)
        features = np.column_stack([members[is_used], rough / scale])
        means = features.mean(axis=0)
        centred = features - means
        ridged = centred.T @ centred + np.eye(len(means))
        slopes = np.linalg.solve(ridged, centred.T @ (gaps - gaps.mean()))
        constant = gaps.mean() - means @ slopes
        return cls(slopes[:-1], slopes[-1] / scale, constant, gaps.min(), gaps.max())

    def applied(self, members: BoolArray, rough: FloatArray) -> FloatArray:
        """Return better log weights."""
        if self.lowest == self.highest:
            return rough + self.lowest
        gaps = self.constant + self.by_rough * np.maximum(rough, -1e300)
        for block in row_blocks(*members.shape):
            gaps[block] += members[block] @ self.by_term
        return rough + gaps.clip(self.lowest, self.highest)


def corrected_mass(
    rough: FloatArray,
    spread: FloatArray,
    fitted: IntArray,
    real: FloatArray,
    chances: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """Return the weight that each subset of a population stands for on each island.

    ``rough`` is for all of them, and ``real`` for those that had ``chances`` of being
    ``fitted``. Both are weights times counts.
    """
    is_sure = chances == 1
    drawn = fitted[~is_sure]
    drawn_real = real[~is_sure] / chances[~is_sure]
    drawn_rough = rough[drawn] / chances[~is_sure]
    ratio = drawn_real.sum() / drawn_rough.sum() if drawn_rough.any() else 1.0

    best = ratio * rough
    best[fitted[is_sure]] = real[is_sure]
    mass = best[:, None] * spread
    surprises = drawn_real - ratio * drawn_rough
    mass[drawn] += surprises[:, None] * spread_of(chances[~is_sure], rng)
    return mass
