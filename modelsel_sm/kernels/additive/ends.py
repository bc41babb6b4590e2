"""How steeply a spline goes on outside its data.

It follows its tangent. But at the end of a long tail that rests on a row or two, and
one odd row can send predictions far astray. So there the slope is at most the curve's
rise, from its lowest to its highest, over the range of x. A curve that rises by 6 as x
goes from 0 to 3 goes on with a slope between −2 and 2. A line is never changed.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from modelsel_sm.kernels.additive.columns import Spline
from modelsel_sm.support.arrays import BoolArray, FloatArray

_THIN_SHARE = 0.1


def thin_ends(values: FloatArray, ranks: FloatArray, nobs: int) -> BoolArray:
    """Mark the ends whose quarter of the range has under a tenth of the rows.

    >>> thin_ends(np.append(np.arange(19.0), 99), np.arange(20.0), 20).tolist()
    [False, True]
    """
    quarters = values[0] + (values[-1] - values[0]) * np.array([0.25, 0.75])
    low, high = np.interp(quarters, values, ranks)
    counts = np.array([low + 0.5, nobs - 0.5 - high])
    # The margin keeps rounding from deciding, where the share is exactly a tenth.
    return counts < _THIN_SHARE * nobs * (1 - 1e-9)


def limit_slopes(
    spline: Spline,
    is_thin: BoolArray,
    params: FloatArray,
    x: FloatArray,
    eta: FloatArray,
) -> None:
    """Mend the rows of ``eta`` that followed too steep a tangent past a thin end."""
    knots = spline.knots
    is_past = (is_thin[0] & (x < knots[0])) | (is_thin[1] & (x > knots[-1]))
    if not is_past.any():
        return
    own = params[spline.columns]
    windows = sliding_window_view(own, 4, axis=0)
    at_knots = np.vstack(
        [np.einsum("ica,ia->ic", windows, spline.pieces[1:-1, 0]), own[-1]]
    )
    steepest = np.ptp(at_knots, axis=0) / (knots[-1] - knots[0])
    slopes = 3 * np.diff(own, axis=0)[[0, -1]] / np.diff(knots)[[0, -1], None]
    excess = slopes - slopes.clip(-steepest, steepest)
    beyond = x[is_past] - x[is_past].clip(knots[0], knots[-1])
    eta[is_past] -= beyond[:, None] * excess[(beyond > 0).astype(int)]
