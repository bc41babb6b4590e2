"""Where a spline's knots go, and which shapes its penalty takes to be likely.

A penalty is a prior on the B-splines' coefficients. The usual one expects as much
bending in each unit of x, so on a skewed x it is too stiff where the rows are and too
loose in the tail. Here bending is measured along a scale between x and its ranks. For
the knots 0, 1 and 9, with as many rows in each interval:

    scale     lengths of the intervals
    x         0.11    0.89
    ours      0.37    0.63
    ranks     0.5     0.5
"""

from statistics import median

import numpy as np

from modelsel_sm.support.arrays import FloatArray

# These were chosen by held-out error, on public data sets and simulations.
_POWER_OF_WIDTH = 0.25
"""With 1 the scale is that of x, and with 0 that of the ranks."""
_TREND_SHARE = 1.5
_WALK_SHARE = 0.2
_VALUES_PER_CELL = 100
_MOST_PER_CELL = 1.5
"""In typical intervals."""
_WIDEST = 200
"""An interval counts as no wider than so many typical ones."""


def distinct_values(x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the values, merging any that differ by rounding, and their mean ranks.

    >>> [part.tolist() for part in distinct_values(np.array([0.3, 5, 0.1 + 0.2]))]
    [[0.3, 5.0], [0.5, 2.0]]
    """
    ordered = np.sort(x)
    sizes = np.abs(ordered)
    rounding = 1e-14 * (sizes[1:] + sizes.mean())
    stops = np.append(np.flatnonzero(np.diff(ordered) > rounding) + 1, len(x))
    starts = np.append(0, stops[:-1])
    return ordered[starts], (starts + stops - 1) / 2


def place_knots(
    values: FloatArray, ranks: FloatArray, intervals: int
) -> tuple[FloatArray, FloatArray]:
    """Return knots and their ranks.

    They divide the distinct values evenly, but for a lean towards long tails. That is
    measured on cells of many values, and limited so that outliers take few knots.
    """
    last = len(values) - 1
    intervals = min(intervals, last)
    order = np.arange(len(values))
    edges = np.linspace(0, last, max(intervals, len(values) // _VALUES_PER_CELL) + 1)
    lengths = np.diff(np.interp(edges, order, values)) ** _POWER_OF_WIDTH
    typical = median(lengths.tolist()) * len(lengths) / intervals
    scale = np.append(0, np.minimum(lengths, _MOST_PER_CELL * typical).cumsum())
    places = np.interp(np.linspace(0, scale[-1], intervals + 1), scale, edges)
    return np.interp(places, order, values), np.interp(places, order, ranks)


def _padded(knots: FloatArray) -> FloatArray:
    return np.concatenate([knots[[0, 0, 0]], knots, knots[[-1, -1, -1]]])


def pieces(knots: FloatArray) -> FloatArray:
    """Return the four B-splines of each interval, as cubics in the share s of it.

    The axes are the interval, the power of s and the B-spline. One more piece at each
    end continues the outermost interval in a straight line.
    """
    widths = np.diff(knots)
    around = np.arange(len(widths))[:, None] + np.arange(1, 7)
    # The three knots on either side, where the interval itself runs from 0 to 1.
    t = (_padded(knots)[around] - knots[:-1, None]) / widths[:, None]
    splines = np.zeros((len(widths), 1, 4))
    splines[:, 0, 0] = 1
    for degree in (1, 2, 3):
        # By Cox and de Boor, each passes the share (s − low)/(high − low) to the next.
        low = t[:, 3 - degree : 3, None]
        high = t[:, 3 : 3 + degree, None]
        times_s = splines[:, :, [3, 0, 1, 2]]
        passed = (times_s - low * splines) / (high - low)
        raised = np.zeros((len(widths), degree + 1, 4))
        raised[:, :-1] = splines - passed
        raised[:, 1:] += passed
        splines = raised
    before = splines[0] * [1, 1, 0, 0]
    slopes = splines[-1] @ np.arange(4)
    after = np.zeros((4, 4))
    after[:, 0] = splines[-1].sum(axis=1) - slopes
    after[:, 1] = slopes
    return np.concatenate([[before], splines, [after]]).transpose(0, 2, 1).copy()


def line(knots: FloatArray) -> FloatArray:
    """Return the coefficients of the line that is 0 and 1 at the outermost knots.

    >>> line(np.array([0.0, 3, 6])).round(3).tolist()
    [0.0, 0.167, 0.5, 0.833, 1.0]
    """
    t = _padded((knots - knots[0]) / (knots[-1] - knots[0]))
    return (t[1:-3] + t[2:-2] + t[3:-1]) / 3


def bends(knots: FloatArray, ranks: FloatArray) -> FloatArray:
    """Return M, where MMᵀ is the coefficients' prior covariance, up to a factor.

    Along our scale, the curve is the sum of three parts: one whose slope takes a random
    walk, as a smoothing spline's does, a straight trend, and a little of a plain random
    walk, which lets it turn sharply where the data insist.
    """
    widths = np.diff(knots)
    widths = np.minimum(widths / median(widths.tolist()), _WIDEST)
    lengths = widths**_POWER_OF_WIDTH * np.diff(ranks) ** (1 - _POWER_OF_WIDTH)
    places = line(np.append(0, lengths.cumsum()))
    gaps = np.diff(places)
    shares = (np.append(gaps, 0) + np.append(0, gaps)) / 2

    def standardised(columns: FloatArray) -> FloatArray:
        centred = columns - shares @ columns
        return centred / np.sqrt(shares @ np.square(centred).sum(axis=1))

    trend = standardised(places[:, None])
    hinges = np.maximum(places[:, None] - places[1:-1], 0) * np.sqrt(shares[1:-1])
    smooth = standardised(hinges - trend @ (trend.T * shares @ hinges))
    walk = standardised(np.tri(len(places), len(gaps), -1) * np.sqrt(gaps))
    parts = [smooth, _TREND_SHARE**0.5 * trend, _WALK_SHARE**0.5 * walk]
    root = np.hstack(parts)
    variances, axes = np.linalg.eigh(root @ root.T)
    # The least is that of a constant, which the parts lack.
    return axes[:, 1:] * np.sqrt(np.maximum(variances[1:], 0))
