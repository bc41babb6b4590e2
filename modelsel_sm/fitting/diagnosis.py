"""Measure overdispersion and uneven noise, for the criteria that allow for them."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from modelsel_sm.design.readers import Reader
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.kernels import qr, uneven
from modelsel_sm.kernels.reduction import Reduction
from modelsel_sm.kernels.subsets.space import Space, reduce
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

NORMAL_SPREAD = 2.0
"""The variance of a squared standard normal."""
_TOLL = 4
_MOST_RANKED = 5000
"""With more rows, a real term outweighs its excess without help."""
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


def is_bernoulli(fitter: Fitter) -> bool:
    """Whether each observation is one event or none, so its mean fixes its variance."""
    response = fitter.sample.response if fitter.family.is_binomial else None
    if response is None or not np.isin(response.y, (0, 1)).all():
        return False
    return bool((response.weights == response.copies).all())


def dispersion_of(fitter: Fitter, columns: IntArray) -> Dispersion:
    family = fitter.family
    sample = fitter.sample
    totals = fitter.measure([columns])
    rank = int(totals.rank[0])
    nobs = _observations(fitter)
    df = max(nobs - rank, 1)
    if family.is_least_squares:
        return Dispersion(float(totals.deviance[0]) / df, 1.0, 0.0, NORMAL_SPREAD)
    if is_bernoulli(fitter) or not np.isfinite(totals.deviance[0]):
        return Dispersion(1.0, 1.0, 0.0, NORMAL_SPREAD)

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
    copies = _copies(fitter)
    # For a standardised residual r, Var(r²) = 2 + the excess kurtosis.
    spreads = 2 + kurtosis * (1 if copies is None else copies)
    capped = np.nan_to_num(spreads).clip(0, _MOST_SPREAD)
    return max(float(np.average(capped, weights=copies)), NORMAL_SPREAD)


def _copies(fitter: Fitter) -> FloatArray | None:
    is_tabulated = not fitter.family.has_scale and fitter.sample.weights is not None
    return fitter.sample.response.copies if is_tabulated else None


def _observations(fitter: Fitter) -> float:
    copies = _copies(fitter)
    return fitter.sample.nobs if copies is None else float(copies.sum())


def _row_variances(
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
    copies = _copies(fitter)
    nobs = _observations(fitter)
    sums = np.zeros((3, len(column_sets)))
    chi2 = np.zeros(len(column_sets))
    for block, _, squares, leverage in fitter.diagnoses(column_sets):
        own = None if copies is None else copies[block]
        sums += uneven.Sums.of(leverage, _row_variances(squares, leverage, own), own)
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
    if fitter.sample.nobs <= _MOST_RANKED:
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


class TermDiagnosis:
    """The noise as a search sees it: by the largest model that leaves enough of it."""

    def __init__(self, fitter: Fitter, space: Space) -> None:
        self.fitter = fitter
        self._space = space

    @cached_property
    def _columns(self) -> IntArray:
        fitter = self.fitter
        space = self._space
        main_effects = np.flatnonzero(~space.needs.any(axis=1)).tolist()
        for columns in (fitter.everything, space.columns(main_effects)):
            df = fitter.saturation - len(fitter.factorise(columns).columns)
            if df >= min(max(5, fitter.saturation / 4), fitter.saturation / 2):
                return columns
        return space.fixed

    @cached_property
    def dispersion(self) -> Dispersion:
        return dispersion_of(self.fitter, self._columns)

    @cached_property
    def excess(self) -> FloatArray:
        excess = _term_excess(self.fitter, self._space, self._columns, self.dispersion)
        is_large = excess > 1
        is_narrow = len(self._columns) > len(self._space.fixed)
        if is_large.any() and is_narrow and self.fitter.sample.nobs <= _MOST_RANKED:
            excess[is_large & _plain_in_ranks(self.fitter, self._space)] = 0
        return excess


def _plain_in_ranks(fitter: Fitter, space: Space) -> BoolArray:
    """Mark the one-column terms whose effect is beyond doubt even in ranks.

    A few wild rows cannot sway ranks. So brain weight follows body weight, although two
    elephants hold most of the leverage and most of the noise.
    """
    nobs = fitter.sample.nobs
    residuals = fitter.working(space.fixed).residuals
    values = np.column_stack([fitter.design.matrix(), residuals])
    ranks = pd.DataFrame(values).rank().to_numpy()
    predictors = np.column_stack([np.ones(nobs), ranks[:, :-1]])
    reduction = Reduction.of(predictors, ranks[:, -1])
    fit = reduction.fit
    # Dropping column j raises the RSS by βⱼ² / [(XᵀX)⁻¹]ⱼⱼ.
    gains = np.zeros(values.shape[1])
    gains[fit.columns] = (fit.params / qr.column_norms(fit.inverse.T)) ** 2
    # Half as much again as the evidence that a term needs to enter at all.
    df = max(nobs - reduction.rank, 1)
    needed = 1.5 * np.log(nobs * len(space) ** 2) * fit.rss / df
    return (space.widths == 1) & (gains[space.firsts + 1] > needed)


def _term_excess(
    fitter: Fitter, space: Space, columns: IntArray, dispersion: Dispersion
) -> FloatArray:
    """Return each free term's excess complexity, by the residuals of ``columns``."""
    if (
        is_bernoulli(fitter)
        or not len(space)
        or dispersion.pearson <= 1e6 * fitter.sample.least_rss / fitter.sample.nobs
    ):
        return np.zeros(len(space))
    weights, triangle = fitter.weighted_as(columns)
    recipes, owner = _term_bases(triangle, space)
    terms, starts, ranks = np.unique(owner, return_index=True, return_counts=True)
    if not len(terms):
        return np.zeros(len(space))

    # Most terms need only their own columns and the intercept.
    combine = sparse.csr_array(recipes) if len(recipes) > 64 else recipes
    copies = _copies(fitter)
    sums = np.zeros((3, len(terms)))
    for block, matrix, squares, leverage in fitter.diagnoses([columns]):
        own = None if copies is None else copies[block]
        shares = combine @ matrix
        np.square(shares, out=shares)
        if len(terms) < len(owner):
            shares = np.add.reduceat(shares, starts)
        if weights is not None:
            shares *= weights[block]
        sums += uneven.Sums.of(shares, _row_variances(squares, leverage, own), own)
    excess = np.zeros(len(space))
    excess[terms] = uneven.excess(
        uneven.Sums(*sums),
        ranks,
        dispersion.pearson,
        _observations(fitter),
        dispersion.spread,
        dispersion.opening,
    )
    return np.nan_to_num(excess)


def _term_bases(triangle: FloatArray, space: Space) -> tuple[FloatArray, IntArray]:
    """Give each term an orthonormal basis of what it adds to the terms that it needs.

    Returns one combination of the design's columns to a row, and the term of each.
    """
    reduced = reduce(triangle, space)
    order = np.argsort(reduced.owner, kind="stable")
    owner = reduced.owner[order]
    recipes = reduced.recipes[order]
    is_kept = np.ones(len(owner), dtype=bool)
    for term in np.flatnonzero(np.bincount(owner) > 1):
        own = np.flatnonzero(owner == term)
        vectors = reduced.vectors[[*order[own], -1]].T
        fit = qr.factorise(vectors, np.arange(len(own)), reduced.reach[order[own]])
        is_kept[own] = fit.is_kept
        recipes[own[fit.is_kept]] = fit.inverse.T @ recipes[own[fit.is_kept]]
    return recipes[is_kept], owner[is_kept]
