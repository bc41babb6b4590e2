"""Overdispersion and uneven noise as a search sees them: one charge for each term."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from modelsel_sm.fitting.diagnosis import (
    MOST_RANKED,
    Dispersion,
    copies_of,
    dispersion_of,
    is_bernoulli,
    observations,
    row_variances,
)
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.kernels import qr, uneven
from modelsel_sm.kernels.reduction import Reduction
from modelsel_sm.kernels.subsets.space import Space
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray, row_blocks


class TermDiagnosis:
    """The noise as a search sees it: by the largest model that leaves enough of it."""

    def __init__(self, fitter: Fitter, space: Space) -> None:
        self.fitter = fitter
        self._space = space

    @cached_property
    def _columns(self) -> IntArray:
        fitter = self.fitter
        space = self._space
        if is_bernoulli(fitter):  # no model could show anything
            return space.fixed
        models: list[IntArray] = [fitter.everything] if fitter.has_full_model else []
        if space.margins:
            main_effects = np.flatnonzero(~space.marked(list(space.margins)))
            models.append(space.columns(main_effects.tolist()))
        for columns in models:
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
        if is_large.any() and is_narrow and self.fitter.sample.nobs <= MOST_RANKED:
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
    bases = _TermBases(triangle, space)
    copies = copies_of(fitter)
    sums = np.zeros((3, len(space)))
    for block, matrix, squares, leverage in fitter.diagnoses([columns]):
        own = None if copies is None else copies[block]
        variances = row_variances(squares, leverage, own)
        for terms, shares in bases.leverages(matrix):
            if weights is not None:
                shares *= weights[block]
            sums[:, terms] += uneven.Sums.of(shares, variances, own)
    excess = uneven.excess(
        uneven.Sums(*sums),
        bases.ranks,
        dispersion.pearson,
        observations(fitter),
        dispersion.spread,
        dispersion.opening,
    )
    return np.nan_to_num(excess)


class _TermBases:
    """For each term, an orthonormal basis of what it adds to the terms it needs."""

    def __init__(self, triangle: FloatArray, space: Space) -> None:
        norms = qr.column_norms(triangle)
        is_plain = (space.widths == 1) & ~space.marked(list(space.margins))
        self.ranks = np.zeros(len(space), dtype=int)

        # A plain term has only the fixed columns to lose, so those go all at once.
        fixed = qr.factorise(triangle, space.fixed, norms)
        self._fixed = fixed.columns
        self._slopes, lengths, reach = qr.projected_off(triangle, fixed, norms)
        is_real = lengths > qr.RANK_TOLERANCE * reach
        self._plain = np.flatnonzero(is_plain & is_real[space.firsts])
        self._columns = space.firsts[self._plain]
        self._scales = lengths[self._columns, None] ** -2.0
        self.ranks[self._plain] = 1

        self._others: dict[int, tuple[IntArray, FloatArray]] = {}
        for term in np.flatnonzero(~is_plain).tolist():
            with_margins = space.columns([*space.margins.get(term, ()), term])
            fit = qr.factorise(triangle, with_margins, norms)
            rank = int(fit.is_kept[len(with_margins) - space.widths[term] :].sum())
            recipes = fit.inverse.T[len(fit.columns) - rank :]
            self._others[term] = fit.columns, recipes
            self.ranks[term] = rank

    def leverages(self, matrix: FloatArray) -> Iterator[tuple[IntArray, FloatArray]]:
        """Yield some terms and their unweighted leverages, at ``matrix``'s columns."""
        fixed = matrix[self._fixed]
        nrows = matrix.shape[1]
        for part in row_blocks(len(self._plain), 2 * nrows):
            columns = self._columns[part]
            shares = matrix[columns]
            shares -= self._slopes[:, columns].T.dot(fixed)
            np.square(shares, out=shares)
            shares *= self._scales[part]
            yield self._plain[part], shares
        terms = np.array(list(self._others), dtype=int)
        for part in row_blocks(len(terms), nrows):
            shares = np.empty((len(terms[part]), nrows))
            for row, term in zip(shares, terms[part].tolist(), strict=True):
                columns, recipes = self._others[term]
                basis = recipes @ matrix[columns]
                np.einsum("ij,ij->j", basis, basis, out=row)
            yield terms[part], shares
