"""How far a fitted curve swings between neighbouring values of its variable.

With doses 0, 1, 2 and 30, a cubic passes through all four means, and can dive to −94 at
16, where no row objects. Its *bow* is the squared distance from the curve to the chord,
at the middle of each gap, summed over the gaps. So each gap counts like one more row,
whose response is what its two neighbours suggest.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelsel_sm.arrays import FloatArray, IntArray, row_blocks
from modelsel_sm.design.design import Design
from modelsel_sm.design.readers import Expansion
from modelsel_sm.families import Family, Response
from modelsel_sm.fitting.fitter import Fitter

_MOST_GAPS = 2000
"""A smooth curve's bow falls as the fourth power of a gap, so only the widest count."""


class Gaps(NamedTuple):
    """Pairs of neighbouring values, with the rows that stand at their ends."""

    low: FloatArray
    high: FloatArray
    rows: IntArray
    gap_of_row: IntArray
    share: FloatArray
    """Of its gap, for each of ``rows``. The two ends have half each."""


def find_gaps(x: FloatArray) -> Gaps:
    values = np.unique(x)
    widths = np.diff(values)
    kept = np.arange(len(widths))
    if len(kept) > _MOST_GAPS:
        kept = np.sort(np.argpartition(widths, -_MOST_GAPS)[-_MOST_GAPS:])
    low, high = values[kept], values[kept + 1]

    rows, gaps, shares = [], [], []
    for ends in (low, high):
        place = _places(ends, x)
        rows.append(np.flatnonzero(place >= 0))
        gaps.append(place[rows[-1]])
        shares.append(0.5 / np.bincount(gaps[-1], minlength=len(ends))[gaps[-1]])
    return Gaps(low, high, np.concatenate(rows), np.concatenate(gaps), np.concatenate(shares))


def _places(ends: FloatArray, x: FloatArray) -> IntArray:
    """Return where each x is among some sorted values, or −1."""
    if len(x) > _MOST_GAPS or not len(ends):  # a hash table repays its set-up
        return pd.Index(ends).get_indexer(x)
    nearest = np.searchsorted(ends, x).clip(max=len(ends) - 1)
    return np.where(ends[nearest] == x, nearest, -1)


def bow(fitter: Fitter, expansion: Expansion, coefficients: FloatArray, flat: IntArray) -> FloatArray:
    """Return the bow of each column of coefficients, in squared Pearson residuals.

    A GLM's curve is on the scale of its link, weighted as the fit of the ``flat`` columns is.
    """
    design, weights, limits = fitter.design, fitter.sample.weights, (-np.inf, np.inf)
    if not fitter.family.is_least_squares:
        weights = fitter.working(flat).weights
        limits = _limits(fitter.family, fitter.sample.response)
    x = expansion.inner[0].values(design.rows)
    total = np.zeros(coefficients.shape[1])
    for cell in _cells(design, expansion):
        gaps = find_gaps(x[cell])
        points = np.concatenate([gaps.low, gaps.high, (gaps.low + gaps.high) / 2])
        low, high, middle = np.split(expansion.basis.evaluate([points]), 3)
        rows = cell[gaps.rows]
        shares = gaps.share if weights is None else gaps.share * weights[rows]
        for block in row_blocks(len(rows), 3 * len(coefficients)):
            taken = design.rows.take(rows[block])
            offset = design.offset(taken)
            curves = []
            for basis in (low, high, middle):
                moved = replace(taken, known={**taken.known, expansion: basis[gaps.gap_of_row[block]]})
                eta = design.matrix(moved) @ coefficients
                curves.append((eta if offset is None else eta + offset[:, None]).clip(*limits))
            total += shares[block] @ (curves[2] - (curves[0] + curves[1]) / 2) ** 2
    return total


def _limits(family: Family, response: Response) -> tuple[float, float]:
    """Return the predictors past which a mean is as good as 0 or 1, however it swings."""
    usual, limits = family.constant_mean(response), [-np.inf, np.inf]
    for end in family.means:
        far = family.link.limit(end)
        if np.isfinite(end) and np.isinf(far) and family.reaches(response.y, end).any():
            close = np.array([end + 1e-6 * (usual - end)])
            limits[far > 0] = float(family.link.eta(close)[0])
    return limits[0], limits[1]


def _cells(design: Design, expansion: Expansion) -> Iterator[IntArray]:
    """Yield the rows of each curve. In ``x * g`` every level has its own, with its own gaps."""
    partners = {f for term in design.formula.terms if expansion.factor in term for f in term}
    readers = [design.readers[factor] for factor in partners]
    codes = [reader.values(design.rows) for reader in readers if reader.levels is not None]
    if not codes:
        yield np.arange(design.nobs)
        return
    cell_of_row = np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(cell_of_row, kind="stable")
    yield from np.split(order, np.bincount(cell_of_row).cumsum()[:-1])
