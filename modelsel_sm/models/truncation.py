"""Tests and intervals for a statistic that was seen only because it fell in a region.

Suppose that a term is kept when its t statistic is beyond ±3, and that it is 3.2. Of
the useless terms that are kept, half are beyond ±3.2. So the p-value is 0.5, where the
usual one is 0.001. An interval holds each true value under which 3.2 is not in a far
tail of the part of the distribution that lies in the region.

See Lee, Sun, Sun and Taylor (2016), and for several coefficients at once Loftus and
Taylor (2015).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from modelsel_sm.support.arrays import FloatArray

_MOST_DF = 1e7
"""With so many degrees of freedom, t is normal to many digits."""
_UNDERFLOW = 1e-290
_DISTANCES = np.sinh(np.linspace(-10, 10, 61))
"""Where to look for a limit: close together at first, and out to 11,000 errors."""


class Truncated(NamedTuple):
    """A statistic, in standard errors, and the values at which it would be seen.

    >>> beyond_3 = np.array([[-np.inf, -3], [3, np.inf]])
    >>> kept = Truncated(3.2, beyond_3, df=np.inf)
    >>> round(kept.p_value(), 2), kept.limits(0.05).round(1).tolist()
    (0.51, [-0.4, 4.7])
    """

    observed: float
    region: FloatArray
    """A row for each interval, in order."""
    df: float
    """Those of the estimate of the noise."""
    width: int = 1
    """One coefficient has a t statistic. Several have the root of Wald's."""

    def p_value(self) -> float:
        """Test that the true value is 0."""
        below, above = self.log_sides(np.zeros(1))[:, 0]
        total = np.logaddexp(below, above)
        if self.width > 1:
            return math.exp(above - total)
        return min(2 * math.exp(min(below, above) - total), 1.0)

    def limits(self, alpha: float) -> FloatArray:
        """Return the lowest and highest true values that are not rejected."""
        limits = []
        for odds in _odds_at([alpha]):
            centres = self.observed + _DISTANCES
            for _ in range(3):
                limit, start, end = self._crossing(
                    centres, self._log_odds(centres), odds
                )
                if math.isinf(limit):
                    break
                centres = np.linspace(start, end, 13)
            limits.append(limit)
        return np.array(limits)

    def rough_limits(self, alphas: Sequence[float]) -> FloatArray:
        """Return the limits at several levels, to about one digit."""
        centres = self.observed + _DISTANCES
        found = self._log_odds(centres)
        return np.array(
            [self._crossing(centres, found, o)[0] for o in _odds_at(alphas)]
        )

    def _log_odds(self, centres: FloatArray) -> FloatArray:
        """Return the log odds of a result above the observed, under each true value."""
        below, above = self.log_sides(centres)
        return above - below

    def _crossing(
        self, centres: FloatArray, found: FloatArray, odds: float
    ) -> tuple[float, float, float]:
        """Return where the odds rise past these, and the two centres around there."""
        (places,) = np.nonzero((found[:-1] <= odds) & (odds <= found[1:]))
        if not len(places):
            end = math.inf if found[-1] < odds else -math.inf
            return end, end, end
        place = places[np.abs(centres[places] - self.observed).argmin()]
        pair = slice(place, place + 2)
        start, end = centres[pair]
        return float(np.interp(odds, found[pair], centres[pair])), start, end

    def log_sides(self, centres: FloatArray) -> FloatArray:
        """Return the log mass below, and above, the observed value for each centre."""
        below = np.minimum(self.region, self.observed)
        above = np.maximum(self.region, self.observed)
        masses = self.log_masses(np.vstack([below, above]), centres)
        return np.logaddexp.reduce(masses.reshape(2, len(below), -1), axis=1)

    def log_masses(self, intervals: FloatArray, centres: FloatArray) -> FloatArray:
        """Return the log chance of each interval (a row) under each true value."""
        starts, ends = intervals.T[:, :, None] - centres
        # Each side is measured from its own tail, so small chances keep their digits.
        near = np.array([starts, -ends]).clip(0)
        far = np.array([ends, -starts]).clip(0)
        beyond_near, beyond_far = _log_beyond(
            np.array([near, far]), self.width, self._df_at(centres)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            between = beyond_near + np.log(-np.expm1(beyond_far - beyond_near))
        right, left = np.where(beyond_near > beyond_far, between, -np.inf)
        return np.logaddexp(right, left) - (math.log(2) if self.width == 1 else 0)

    def _df_at(self, centres: FloatArray) -> FloatArray:
        """Return the degrees of freedom, which rise for true values far beyond 0.

        Far out, t's tails are so flat that they could rule no true value out. They
        stand for a chance that the noise was underestimated, which the normal lacks.
        """
        df = min(self.df, _MOST_DF)
        usual = abs(self.observed) - special.stdtrit(df, 0.0005)
        further = (np.abs(centres - self.observed) - usual).clip(0)
        return np.minimum(df * (1 + further**2), _MOST_DF)


def _odds_at(alphas: Sequence[float]) -> list[float]:
    """Return the log odds that mark each level's lower and upper limit."""
    return [side * math.log(2 / alpha - 1) for alpha in alphas for side in (-1, 1)]


def _log_beyond(sizes: FloatArray, width: int, df: FloatArray) -> FloatArray:
    """Return the log chance that a statistic's size passes each of these."""
    chances = special.fdtrc(width, df, sizes**2 / width)
    logs = np.log(np.maximum(chances, _UNDERFLOW))
    logs[np.isinf(sizes)] = -np.inf
    is_far = (chances < _UNDERFLOW) & np.isfinite(sizes)
    if is_far.any():
        # The tail is an incomplete beta function, and here its leading term will do.
        a = np.broadcast_to(df, sizes.shape)[is_far] / 2
        b = width / 2
        ratios = sizes[is_far] ** 2 / (2 * a)
        powers = (b - 1) * np.log(ratios) - (a + b - 1) * np.log1p(ratios)
        logs[is_far] = powers - np.log(a) - special.betaln(a, b)
    return logs
