"""How far a fitted curve swings between neighbouring values of its variable.

With doses 0, 1, 2 and 30, a cubic passes through all four means, and can dive to −94 at
16, where no row objects. Its *bow* is the squared distance from the curve to the chord,
at the middle of each gap, summed over the gaps. So each gap counts like one more row,
whose response is what its two neighbours suggest.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from modelsel_sm.design.design import Design
from modelsel_sm.design.readers import Expansion
from modelsel_sm.families import Family, Response
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.formulas.formula import Term
from modelsel_sm.support.arrays import FloatArray, IntArray, row_blocks

_MOST_GAPS = 2000
"""A smooth curve's bow falls as the fourth power of a gap, so only the widest count."""


def _gaps(x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the lower and upper ends of the gaps between distinct values."""
    ordered = np.sort(x)
    widths = np.diff(ordered)
    kept = np.flatnonzero(widths > 0)
    if len(kept) > _MOST_GAPS:
        least = np.partition(widths, -_MOST_GAPS)[-_MOST_GAPS]
        # Equal gaps, as on a grid, are all kept or all left, so order cannot matter.
        kept = np.flatnonzero(widths > least * (1 + 1e-6))
    return ordered[kept], ordered[kept + 1]


def _rows_at(
    ends: Sequence[FloatArray], x: FloatArray
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the rows at the gaps' ends, the gap of each, and its share of that gap."""
    rows = []
    gaps = []
    shares = []
    for end in ends:
        gap_of_row = pd.Index(end).get_indexer(x)
        at_end = np.flatnonzero(gap_of_row >= 0)
        own_gaps = gap_of_row[at_end]
        rows.append(at_end)
        gaps.append(own_gaps)
        # The rows tied at one end share half of the gap.
        shares.append(0.5 / np.bincount(own_gaps, minlength=len(end))[own_gaps])
    return np.concatenate(rows), np.concatenate(gaps), np.concatenate(shares)


def bow(
    fitter: Fitter, expansion: Expansion, coefficients: FloatArray, flat: IntArray
) -> FloatArray:
    """Return the bow of each column of coefficients, in squared Pearson residuals.

    A GLM's curve is on the scale of its link, weighted as the fit of the ``flat``
    columns is.
    """
    design = fitter.design
    weights = fitter.sample.weights
    limits = (-np.inf, np.inf)
    if not fitter.family.is_least_squares:
        weights = fitter.working(flat).weights
        limits = _limits(fitter.family, fitter.sample.response)
    terms = [term for term in design.formula.terms if expansion.variable in term]
    x = expansion.inner[0].values(design.rows)
    total = np.zeros(coefficients.shape[1])
    for cell in cells(design, terms):
        low, high = _gaps(x[cell])
        points = np.concatenate([low, high, (low + high) / 2])
        bases = expansion.basis.evaluate([points]).reshape(3, len(low), expansion.width)
        if weights is None and terms == [(expansion.variable,)]:
            # The other terms cancel, so no row need be looked at.
            curves = bases @ coefficients[design.layout.columns[terms[0]]]
            return _off_chord(*curves).sum(axis=0)

        rows, gaps, shares = _rows_at((low, high), x[cell])
        rows = cell[rows]
        shares = shares if weights is None else shares * weights[rows]
        for block in row_blocks(len(rows), 3 * len(coefficients)):
            taken = design.rows.take(rows[block])
            moved = [
                replace(taken, known={**taken.known, expansion: basis[gaps[block]]})
                for basis in bases
            ]
            at_points = [
                fitter.linear_predictor(own, coefficients).clip(*limits)
                for own in moved
            ]
            total += shares[block] @ _off_chord(*at_points)
    return total


def _off_chord(low: FloatArray, high: FloatArray, middle: FloatArray) -> FloatArray:
    return (middle - (low + high) / 2) ** 2


def _limits(family: Family, response: Response) -> tuple[float, float]:
    """Return the predictors past which a mean is as good as 0 or 1, swing or not."""
    usual = family.constant_mean(response)
    lower = -np.inf
    upper = np.inf
    for end in family.means:
        far = family.link.limit(end)
        if np.isfinite(end) and np.isinf(far) and family.reaches(response.y, end).any():
            close = np.array([end + 1e-6 * (usual - end)])
            limit = float(family.link.eta(close)[0])
            if far > 0:
                upper = limit
            else:
                lower = limit
    return lower, upper


def cells(design: Design, terms: Sequence[Term]) -> Iterator[IntArray]:
    """Yield each curve's rows. In ``x * g`` each level has its own curve and gaps."""
    partners = {variable for term in terms for variable in term}
    readers = [design.readers[variable] for variable in partners]
    codes = [
        reader.values(design.rows) for reader in readers if reader.levels is not None
    ]
    if not codes:
        yield np.arange(design.nobs)
        return
    _, cell_of_row = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
    cell_of_row = cell_of_row.ravel()
    order = np.argsort(cell_of_row, kind="stable")
    yield from np.split(order, np.bincount(cell_of_row).cumsum()[:-1])
