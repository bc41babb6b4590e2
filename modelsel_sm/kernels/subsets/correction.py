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

_FLATTENINGS = {1.0: 1.0, 0.5: 0.4, 0.25: 0.1}
"""Powers of the rough weights, and how many of the fits go by each."""
_PENALTIES = 10.0 ** np.arange(1, -4, -1)
_ROUGH_UNIT = 5.0
"""A rough log weight this much higher counts in the regression as one term does."""
_DEEPEST = 15.0
"""A subset that is this much lighter than it seemed, in nats, may as well be 0."""


def sizes_of(log_counts: FloatArray, rough: FloatArray) -> FloatArray:
    """Say how much each subset deserves a fit, given a row of log weights for each use.

    Light subsets get more than their share, since their weights are the roughest.
    """
    sizes = np.zeros(rough.shape[1])
    for log_weights in rough:
        below = log_weights - log_weights.max()
        for power, share in _FLATTENINGS.items():
            log_sizes = log_counts + power * below
            # Single precision is several times faster, and any sizes are valid.
            own = np.exp((log_sizes - log_sizes.max()).clip(-80), dtype=np.float32)
            sizes += own * (share / own.sum())
    return sizes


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
        """Learn from fitted subsets, and most from those that are or seemed heavy."""
        is_finite = np.isfinite(rough)
        if not np.isfinite(real[is_finite]).any():
            return cls.none(members.shape[1])
        depths = np.minimum(real.max() - real, rough.max() - rough)
        is_used = is_finite & (depths < depths[is_finite].min() + 2 * _DEEPEST)
        attention = normalised(-depths[is_used] / 4)
        rough = rough[is_used]
        gaps = real[is_used] - rough
        floor = gaps[real[is_used].argmax()] - _DEEPEST
        gaps = np.maximum(gaps, max(floor, -1e100))

        features = np.column_stack([members[is_used], rough / _ROUGH_UNIT])
        means = attention @ features
        mean_gap = attention @ gaps
        roots = np.sqrt(attention)
        slopes = _ridge(roots[:, None] * (features - means), roots * (gaps - mean_gap))
        constant = mean_gap - means @ slopes
        by_rough = slopes[-1] / _ROUGH_UNIT
        return cls(slopes[:-1], by_rough, constant, gaps.min(), gaps.max())

    def applied(self, members: BoolArray, rough: FloatArray) -> FloatArray:
        """Return better log weights."""
        if self.lowest == self.highest:
            return rough + self.lowest
        gaps = self.constant + self.by_rough * np.maximum(rough, -1e300)
        for block in row_blocks(*members.shape):
            gaps[block] += members[block] @ self.by_term
        return rough + gaps.clip(self.lowest, self.highest)


def _ridge(x: FloatArray, y: FloatArray) -> FloatArray:
    """Return ridge coefficients for centred data, at the best leave-one-out penalty."""
    left, singular, right = np.linalg.svd(x, full_matrices=False)
    effects = left.T @ y
    kept = singular[:, None] ** 2 / (singular[:, None] ** 2 + _PENALTIES)
    residuals = y[:, None] - left @ (effects[:, None] * kept)
    slack = np.maximum(1 - 1 / len(y) - left**2 @ kept, 1e-6)
    errors = np.square(residuals / slack).sum(axis=0)
    penalty = _PENALTIES[errors.argmin()]
    return right.T @ (effects * singular / (singular**2 + penalty))


def corrected_mass(
    rough: FloatArray,
    spread: FloatArray,
    fitted: IntArray,
    real: FloatArray,
    chances: FloatArray,
    rng: np.random.Generator,
) -> tuple[FloatArray, float]:
    """Return the weight that each subset of a population stands for on each island.

    ``rough`` is for all of them, and ``real`` for those that had ``chances`` of being
    ``fitted``. Both are weights times counts. Also return the most weight that one
    fit brought by chance.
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
    luck = np.abs(surprises) * np.sqrt(1 - chances[~is_sure])
    return mass, float(luck.max(initial=0))
