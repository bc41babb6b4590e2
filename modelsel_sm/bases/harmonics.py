"""Cosine and Fourier bases."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from patsy import stateful_transform

from modelsel_sm.bases.transforms import Argument, WholeColumnTransform, check_width
from modelsel_sm.saving import State
from modelsel_sm.support.arrays import EPS, FloatArray
from modelsel_sm.support.checks import check_count, check_positive


def check_range(period: float | None, domain: Sequence[float] | None) -> None:
    if period is not None and domain is not None:
        raise ValueError(
            "Give period or domain, not both: a periodic basis has no domain."
        )
    if period is not None:
        check_positive("period", period)
    if domain is None:
        return
    is_pair = np.shape(domain) == (2,)
    if not (is_pair and 0 < domain[1] - domain[0] < np.inf):
        raise ValueError(
            f"domain={domain!r} must be a pair (low, high) with low < high."
        )


def most_harmonics(x: FloatArray, period: float | None) -> tuple[int, int]:
    """Return how many harmonics the values determine, and how many values differ."""
    rounding = 16 * EPS * np.abs(x).max()
    if period is None:
        count = 1 + int(np.count_nonzero(np.diff(np.sort(x)) > rounding))
        return count - 1, count
    phases = np.sort(np.mod(x, period))
    # The phases lie on a circle, so the last step wraps round to the first.
    steps = np.diff(phases, append=phases[0] + period)
    count = int(np.count_nonzero(steps > rounding))
    return count // 2, count


class Trig(WholeColumnTransform):
    """A trigonometric basis for a formula.

    ``trig(x, m)`` is cos(πiu) for i = 1..m, with u = x rescaled to [0, 1].
    ``trig(x, m, period=12)`` is a sine and a cosine for each of m harmonics.

    Parameters
    ----------
    x : array_like
    harmonics : int
    period : float, optional
        In the units of x, which are days for dates.
    domain : (float, float), optional
        The range that becomes [0, 1]. By default, the training range.

    Examples
    --------
    >>> ms.trig([0, 3, 6], 1, period=12).round(3).tolist()
    [[0.0, 1.0], [1.0, 0.0], [0.0, -1.0]]
    """

    def memorize(
        self,
        x: FloatArray,
        harmonics: int,
        period: float | None = None,
        domain: Sequence[float] | None = None,
    ) -> None:
        check_count("harmonics", harmonics, 1)
        check_range(period, domain)
        width = harmonics if period is None else 2 * harmonics
        check_width("harmonics", harmonics, width)
        if period is not None:
            limit, distinct = most_harmonics(x, period)
            if harmonics > limit:
                raise ValueError(
                    f"{harmonics} harmonics need {width} distinct points in the "
                    f"period, but there are {distinct}. Use {limit} or fewer."
                )
        self.learn(x, int(harmonics), period, domain)

    def learn(
        self,
        x: FloatArray,
        harmonics: int,
        period: float | None,
        domain: Sequence[float] | None,
    ) -> None:
        self.harmonics = harmonics
        self.period = period
        self.has_fixed_span = period is not None or domain is not None
        if domain is None:
            domain = (float(x.min()), float(x.max()))
        self.domain = tuple(domain)

    def state(self) -> State:
        return {
            "harmonics": self.harmonics,
            "period": self.period,
            "has_fixed_span": self.has_fixed_span,
            "domain": self.domain,
        }

    def restore(self, state: State) -> None:
        self.harmonics = state["harmonics"]
        self.period = state["period"]
        self.has_fixed_span = state["has_fixed_span"]
        self.domain = state["domain"]

    def transform(
        self, x: ArrayLike, *args: Argument, **options: Argument
    ) -> FloatArray:
        return self.evaluate([np.asarray(x, dtype=float)])

    def evaluate(self, variables: Sequence[FloatArray]) -> FloatArray:
        (x,) = variables
        if self.period is None:
            low, high = self.domain
            angle = np.pi * (x - low) / (high - low or 1)
            return _waves(angle, self.harmonics).real.T
        angle = 2 * np.pi * np.mod(x, self.period) / self.period
        waves = _waves(angle, self.harmonics)
        # exp(ikθ) = cos kθ + i sin kθ, and the order is sin θ, cos θ, sin 2θ, ...
        pairs = np.stack([waves.imag, waves.real], axis=1)
        columns = pairs.reshape(2 * self.harmonics, len(x))
        # The sixth sine of whole months is rounding, which scaling would make real.
        rounding = 64 * EPS * self.harmonics * (1 + np.abs(x) / self.period)
        columns[np.abs(columns) < rounding] = 0
        return columns.T


def _waves(angle: FloatArray, count: int) -> NDArray[np.complex128]:
    """Return exp(ik·angle) for k = 1..count. Products are far cheaper than cosines."""
    waves = np.empty((count, len(angle)), dtype=complex)
    waves[0] = np.exp(1j * angle)
    for k in range(1, count):
        np.multiply(waves[k - 1], waves[0], out=waves[k])
    return waves


trig = stateful_transform(Trig)
trig.__name__ = trig.__qualname__ = "trig"
