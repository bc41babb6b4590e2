"""Measure overdispersion and uneven noise, for the criteria that allow for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelsel_sm.design.readers import Reader
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.kernels import uneven
from modelsel_sm.support.arrays import FloatArray, IntArray

NORMAL_SPREAD = 2.0
"""The variance of a squared standard normal."""
_TOLL = 4
_MOST_ALWAYS_RANKED = 5000
_MOST_OUTWEIGHED = 20
"""With more rows, a real term outweighs an excess of up to this without help."""
_MOST_SPREAD = 20.0
"""A row with a mean near 0 has a huge one, and must not shut the gate for the rest."""


class Dispersion(NamedTuple):
    """What a low-bias fit says of the family's own idea of the variance."""

    pearson: float
    inflation: float
    """By how much the likelihood overstates the evidence, or 1."""
    opening: float
    """How far the gate for that opened."""
    spread: float
    """The variance of a squared Pearson residual, if the family is right."""


_AS_THE_FAMILY_SAYS = Dispersion(1.0, 1.0, 0.0, NORMAL_SPREAD)


def is_worth_ranking(fitter: Fitter, excess: float) -> bool:
    """Whether to ask the ranks if a term with this much excess is real."""
    return fitter.sample.nobs <= _MOST_ALWAYS_RANKED or excess > _MOST_OUTWEIGHED


def is_bernoulli(fitter: Fitter) -> bool:
    """Whether each observation is one event or none, so its mean fixes its variance."""
    response = fitter.sample.response if fitter.family.is_binomial else None
    if response is None or not np.isin(response.y, (0, 1)).all():
        return False
    return bool((response.weights == response.copies).all())


def dispersion_of(fitter: Fitter, columns: IntArray) -> Dispersion:
    family = fitter.family
    sample = fitter.sample
    if is_bernoulli(fitter):
        return _AS_THE_FAMILY_SAYS
    totals = fitter.measure([columns])
    rank = int(totals.rank[0])
    nobs = observations(fitter)
    df = max(nobs - rank, 1)
    if family.is_least_squares:
        return Dispersion(float(totals.deviance[0]) / df, 1.0, 0.0, NORMAL_SPREAD)
    if not np.isfinite(totals.deviance[0]):
        return _AS_THE_FAMILY_SAYS

    fit = fitter.working(columns)
    pearson = max(float(fit.residuals @ fit.residuals) / df, 1e-300)
    spread = _spread(fitter, fit.kurtosis * (pearson if family.has_scale else 1))
    if family.has_scale:
        # Its scale comes from the deviance, which a heavy tail raises too little.
        ratio = pearson * df / float(totals.deviance[0])
        opening = float(uneven.gate(ratio - 1, np.sqrt(2 / df)))
        return Dispersion(pearson, max(ratio, 1.0), opening, spread)
    opening = float(uneven.gate(pearson - 1, np.sqrt(spread / df)))
    if family.is_quasi:  # its likelihood is divided already
        return Dispersion(pearson, 1.0, opening, spread)
    if not sample.response.holds_counts:
        # Rates and fractions have no natural unit, so may also vary less than counts.
        return Dispersion(pearson, pearson, opening, NORMAL_SPREAD)
    return Dispersion(pearson, 1 + opening * (pearson - 1), opening, spread)


def _spread(fitter: Fitter, kurtosis: FloatArray) -> float:
    copies = copies_of(fitter)
    # For a standardised residual r, Var(r²) = 2 + the excess kurtosis.
    spreads = 2 + kurtosis * (1 if copies is None else copies)
    capped = np.nan_to_num(spreads).clip(0, _MOST_SPREAD)
    return max(float(np.average(capped, weights=copies)), NORMAL_SPREAD)


def copies_of(fitter: Fitter) -> FloatArray | None:
    is_tabulated = not fitter.family.has_scale and fitter.sample.weights is not None
    return fitter.sample.response.copies if is_tabulated else None


def observations(fitter: Fitter) -> float:
    copies = copies_of(fitter)
    return fitter.sample.nobs if copies is None else float(copies.sum())


def row_variances(
    squares: FloatArray, leverage: FloatArray, copies: FloatArray | None
) -> FloatArray:
    if copies is None:
        return uneven.row_variances(squares, leverage)
    return uneven.row_variances(squares / copies, leverage / copies)


def candidate_excess(
    fitter: Fitter, column_sets: Sequence[IntArray], spread: float
) -> FloatArray:
    """Return each fit's excess complexity, judged by its own residuals."""
    if is_bernoulli(fitter):
        return np.zeros(len(column_sets))
    copies = copies_of(fitter)
    nobs = observations(fitter)
    sums = np.zeros((3, len(column_sets)))
    chi2 = np.zeros(len(column_sets))
    for block, _, squares, leverage in fitter.diagnoses(column_sets):
        own = None if copies is None else copies[block]
        sums += uneven.Sums.of(leverage, row_variances(squares, leverage, own), own)
        chi2 += squares.sum(axis=1)
    rank = fitter.measure(column_sets).rank
    # An exact fit has only rounding error, whose unevenness means nothing.
    df = np.maximum(nobs - rank, 1)
    dispersion = np.maximum(chi2, 1e6 * fitter.sample.least_rss) / df
    with np.errstate(invalid="ignore"):
        excess = uneven.excess(uneven.Sums(*sums), rank, dispersion, nobs, spread)
        return np.nan_to_num(excess)


def curve_excess(
    fitter: Fitter, column_sets: Sequence[IntArray], spread: float, variable: Reader
) -> FloatArray:
    """Return the excess complexity of each step of a basis in one variable."""
    excess = candidate_excess(fitter, column_sets, spread)
    if len(excess) == 1 or excess[1] <= excess[0]:
        return excess
    # A high degree passes through its noisiest rows, and so hides their noise. The line
    # cannot, so unless there is a trend every curve pays for what the line shows.
    toll = _TOLL * (excess[1] - excess[0])
    if is_worth_ranking(fitter, toll):
        residuals, weights, _ = fitter.working(column_sets[0])
        ranks = pd.Series(variable.values(fitter.design.rows)).rank().to_numpy()
        if not weights.any() or uneven.has_trend(ranks, residuals, weights):
            return excess
        leverage = max(
            block.leverage.max() for block in fitter.diagnoses(column_sets[1:2])
        )
        toll /= max(1 - leverage, 0.1)
    excess[1:] += toll
    return excess


def surface_excess(
    fitter: Fitter, column_sets: Sequence[IntArray], spread: float
) -> FloatArray:
    """A surface has no gaps to measure, so it also pays for rows fitted one by one."""
    leverages = (block.leverage for block in fitter.diagnoses(column_sets))
    isolation = sum((h**2 / np.maximum(1 - h, 1e-12)).sum(axis=1) for h in leverages)
    return candidate_excess(fitter, column_sets, spread) + isolation / 10
