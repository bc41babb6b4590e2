"""Logarithms of p-values, which still differ where the p-values underflow to 0.

Integrating a density by parts, again and again, gives its upper tail as a first term
times 1 + r₁ + r₁r₂ + …, and far out each ratio r is small. For χ² = 2z on 4 degrees of
freedom that is z·e⁻ᶻ(1 + 1/z), whose logarithm at z = 1000 is −993.09.
"""

import numpy as np
from scipy.special import betaln, chdtrc, fdtrc, gammaln

from modelsel_sm.support.arrays import FloatArray, IntArray

_LEAST_DIRECT = 1e-200
_PARTS = np.arange(1, 61)[:, None]


def _log_series(ratios: FloatArray) -> FloatArray:
    return np.log1p(ratios.cumprod(axis=0).sum(axis=0))


def log_chi2_tail(statistic: FloatArray, df: IntArray) -> FloatArray:
    """Return ln P(χ² > statistic).

    >>> log_chi2_tail(np.array([3.0, 2000.0]), np.array([2, 4])).round(2).tolist()
    [-1.5, -993.09]
    """
    p = chdtrc(df, statistic)
    log_p = np.log(np.maximum(p, _LEAST_DIRECT))
    (far,) = ((p < _LEAST_DIRECT) & np.isfinite(statistic)).nonzero()
    if len(far):
        z = statistic[far] / 2
        b = df[far] / 2
        first = (b - 1) * np.log(z) - z - gammaln(b)
        log_p[far] = first + _log_series((b - _PARTS) / z)
    return log_p


def log_f_tail(statistic: FloatArray, df: IntArray, df_resid: IntArray) -> FloatArray:
    """Return ln P(F > statistic).

    >>> log_f_tail(np.array([1e3]), np.array([2]), np.array([2000])).round(2).tolist()
    [-693.15]
    """
    p = fdtrc(df, df_resid, statistic)
    log_p = np.log(np.maximum(p, _LEAST_DIRECT))
    (far,) = ((p < _LEAST_DIRECT) & np.isfinite(statistic)).nonzero()
    if len(far):
        # The tail is that of a Beta(a, b) below 1/(1 + z).
        a = df_resid[far] / 2
        b = df[far] / 2
        z = statistic[far] * b / a
        first = (b - 1) * np.log(z) - (a + b - 1) * np.log1p(z)
        first -= np.log(a) + betaln(a, b)
        log_p[far] = first + _log_series((b - _PARTS) / ((a + _PARTS) * z))
    return log_p
