"""Overdispersion and uneven noise as a search sees them: one charge for each term."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from modelsel_sm.fitting.diagnosis import (
    Dispersion,
    copies_of,
    dispersion_of,
    is_bernoulli,
    is_worth_ranking,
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
        self._excess = np.zeros(len(space))
        self._is_known = np.zeros(len(space), dtype=bool)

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

    def excess(self, terms: IntArray | None = None) -> FloatArray:
        """Return each term's excess complexity. Only that of ``terms`` is sure.

        A table seldom has more than a few dozen of thousands of terms.
        """
        is_wanted = np.ones(len(self._space), dtype=bool)
        if terms is not None:
            is_wanted = self._space.marked(terms.tolist())
        new = np.flatnonzero(is_wanted & ~self._is_known)
        if len(new):
            self._excess[new] = self._measure(new)
            self._is_known[new] = True
        return self._excess

    def _measure(self, terms: IntArray) -> FloatArray:
        fitter = self.fitter
        excess = _term_excess(
            fitter, self._space, terms, self._columns, self.dispersion
        )
        is_large = excess > 1
        is_narrow = len(self._columns) > len(self._space.fixed)
        if is_large.any() and is_narrow and is_worth_ranking(fitter, excess.max()):
            excess[is_large & self._is_plain_in_ranks[terms]] = 0
        return excess

    @cached_property
    def _is_plain_in_ranks(self) -> BoolArray:
        return _plain_in_ranks(self.fitter, self._space)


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
    fitter: Fitter,
    space: Space,
    terms: IntArray,
    columns: IntArray,
    dispersion: Dispersion,
) -> FloatArray:
    """Return some terms' excess complexity, by the residuals of ``columns``."""
    if (
        is_bernoulli(fitter)
        or dispersion.pearson <= 1e6 * fitter.sample.least_rss / fitter.sample.nobs
    ):
        return np.zeros(len(terms))
    weights, triangle = fitter.weighted_as(columns)
    bases = _TermBases(triangle, space, terms)
    copies = copies_of(fitter)
    sums = np.zeros((3, len(terms)))
    for block, matrix, squares, leverage in fitter.diagnoses([columns]):
        own = None if copies is None else copies[block]
        variances = row_variances(squares, leverage, own)
        for places, shares in bases.leverages(matrix):
            if weights is not None:
                shares *= weights[block]
            sums[:, places] += uneven.Sums.of(shares, variances, own)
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

    def __init__(self, triangle: FloatArray, space: Space, terms: IntArray) -> None:
        is_plain = ((space.widths == 1) & ~space.marked(list(space.margins)))[terms]
        self.ranks = np.zeros(len(terms), dtype=int)

        def factorise(columns: IntArray) -> qr.Factorisation:
            norms = np.zeros(triangle.shape[1])
            norms[columns] = qr.column_norms(triangle[:, columns])
            return qr.factorise(triangle, columns, norms)

        # A plain term has only the fixed columns to lose, so those go all at once.
        fixed = factorise(space.fixed)
        columns = space.firsts[terms[is_plain]]
        slopes, lengths, reach = qr.projected_off(triangle, fixed, columns)
        is_real = lengths > qr.RANK_TOLERANCE * reach
        self._fixed = fixed.columns
        self._plain = np.flatnonzero(is_plain)[is_real]
        self._columns = columns[is_real]
        self._slopes = slopes.T[is_real]
        self._scales = lengths[is_real, None] ** -2.0
        self.ranks[self._plain] = 1

        self._others: dict[int, tuple[IntArray, FloatArray]] = {}
        for place in np.flatnonzero(~is_plain).tolist():
            term = int(terms[place])
            with_margins = space.columns([*space.margins.get(term, ()), term])
            fit = factorise(with_margins)
            rank = int(fit.is_kept[len(with_margins) - space.widths[term] :].sum())
            recipes = fit.inverse.T[len(fit.columns) - rank :]
            self._others[place] = fit.columns, recipes
            self.ranks[place] = rank

    def leverages(self, matrix: FloatArray) -> Iterator[tuple[IntArray, FloatArray]]:
        """Yield some terms' places, and their unweighted leverages in a few rows.

        ``matrix`` has a row for each column of the design.
        """
        fixed = matrix[self._fixed]
        nrows = matrix.shape[1]
        for part in row_blocks(len(self._plain), nrows):
            shares = matrix[self._columns[part]]
            shares -= self._slopes[part].dot(fixed)
            np.square(shares, out=shares)
            shares *= self._scales[part]
            yield self._plain[part], shares
        places = np.array(list(self._others), dtype=int)
        for part in row_blocks(len(places), nrows):
            shares = np.empty((len(places[part]), nrows))
            for row, place in zip(shares, places[part].tolist(), strict=True):
                columns, recipes = self._others[place]
                basis = recipes @ matrix[columns]
                np.einsum("ij,ij->j", basis, basis, out=row)
            yield places[part], shares
