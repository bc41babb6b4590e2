"""The penalised fits of one sample, with everything that it must learn for itself."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.fitting.lasso_basis import Basis, Outline
from modelsel_sm.fitting.lasso_descents import GeneralizedDescent, LeastSquaresDescent
from modelsel_sm.fitting.ridge import ClosedForm, Iterated, typical_information
from modelsel_sm.kernels import qr
from modelsel_sm.kernels.lasso.freedom import Pilot, freedom, rank
from modelsel_sm.kernels.lasso.groups import Groups
from modelsel_sm.kernels.lasso.screening import Descent, follow
from modelsel_sm.kernels.ridge import decompose
from modelsel_sm.models.penalised_solver import Outcome, information
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray
from modelsel_sm.support.progress import tracked

_PENALTIES = 100
_LONGEST_STRIDE = 0.7
"""A penalty below this share of the last is reached by way of others."""
_MOST_STRIDES = 60
_SAME = 1e-10


class Options(NamedTuple):
    l1_ratio: float = 1.0
    adaptive: bool = False
    relax: bool = False


class Shrunken(NamedTuple):
    """The fits at some penalties, from the heaviest down."""

    alphas: FloatArray
    params: FloatArray
    """A column of standardised coefficients for each."""
    outcomes: list[Outcome]


class Net:
    """The elastic net on one fitter's rows."""

    def __init__(self, outline: Outline, fitter: Fitter, options: Options) -> None:
        self.outline = outline.on(fitter.design.layout)
        self.fitter = fitter
        self.options = options
        self.sample = fitter.sample
        self.basis = basis = Basis(self.outline, fitter)
        self._unit_columns, self._unit_y = basis.of_triangle()

        is_penalised = basis.terms >= 0
        l1 = options.l1_ratio * np.sqrt(basis.sizes) * is_penalised
        groups = Groups(basis.sizes, l1, (1 - options.l1_ratio) * is_penalised)
        l1[~basis.varies] = np.inf
        if not groups.has_ridge:
            l1[self._copies(groups)] = np.inf
        self._pilot = None
        if options.adaptive and np.isfinite(l1[is_penalised]).any():
            self._pilot = self._ridge_pilot(groups)
            typical = groups.norms(self._pilot.params) / np.sqrt(basis.sizes)
            with np.errstate(divide="ignore"):
                l1[is_penalised] /= typical[is_penalised]
        self.groups = groups

    def _copies(self, groups: Groups) -> IntArray:
        """Find the groups that span the same as an earlier term.

        The lasso could share their effect in any way. As in least squares, the first
        gets it all. Equal spans take equally much of any vector, so two are tried.
        """
        (places,) = ((groups.l1 > 0) & np.isfinite(groups.l1)).nonzero()
        twins = np.zeros(len(places))
        rng = np.random.default_rng(0)
        for _ in range(2):
            probe = rng.standard_normal(len(self._unit_y))
            shares = groups.norms(self._unit_columns @ probe)[places]
            order = np.lexsort([shares, twins])
            is_new = np.diff(shares[order], prepend=-1) > _SAME
            is_new |= np.diff(twins[order], prepend=-1) > 0
            if is_new.all():
                return places[:0]
            twins[order] = is_new.cumsum()
        order = np.lexsort([self.basis.terms[places], twins])
        return places[order[1:][np.diff(twins[order]) == 0]]

    def _ridge_pilot(self, groups: Groups) -> Pilot:
        """Fit a ridge that is nearly unpenalised where there are rows to spare."""
        sample = self.sample
        intercept = sample.design.formula.intercept
        first = int(intercept)
        r = np.vstack([self._unit_columns, self._unit_y]).T * self.basis.total**0.5
        scales = np.isfinite(groups.spread(groups.l1))[first:].astype(float)
        directions, projection = decompose(r, qr.column_norms(r), scales, intercept)
        penalty = self.basis.total * min(scales.sum() / sample.nobs, 1) ** 2

        def scores() -> FloatArray:
            return directions.scores(self._row_columns()[first:].T, intercept)

        alpha = np.array([penalty * typical_information(sample)])
        if sample.is_least_squares:
            slopes = ClosedForm(directions, projection, alpha, None).params
        else:
            slopes = Iterated(sample, directions, scores, alpha).params[first:]
        axes = np.pad(directions.axes, [(first, 0), (0, 0)])
        kept = directions.singular**2 / (directions.singular**2 + penalty)
        return Pilot(axes @ slopes[:, 0], axes * np.sqrt(kept))

    def _row_columns(self) -> FloatArray:
        fitter = self.fitter
        if isinstance(fitter, Generalized):
            return self.basis.of_rows(fitter.matrix)
        return self.basis.of_rows(fitter.design.matrix().T)

    def fit(self, alphas: FloatArray | None) -> Shrunken:
        """Fit some falling penalties above 0, or else the default ones."""
        descent: LeastSquaresDescent | GeneralizedDescent
        if self.sample.is_least_squares:
            columns = self._unit_columns
            descent = LeastSquaresDescent(
                self.sample, columns, self._unit_y, self.groups
            )
        else:
            descent = GeneralizedDescent(self.sample, self._row_columns(), self.groups)
        gradient = descent.columns @ descent.start.residual()
        gradient[np.abs(gradient) <= descent.rounding] = 0
        largest = float(self.groups.entry_penalties(gradient).max(initial=0))
        if alphas is None and largest:
            return self._by_default(descent, largest)
        return _descend(descent, largest, np.ones(1) if alphas is None else alphas)

    def _by_default(self, descent: Descent, largest: float) -> Shrunken:
        """Space the penalties as glmnet does, from where the first term enters.

        Collinear columns with little noise, such as spectra, need a longer range.
        """
        width = self.groups.sizes[np.isfinite(self.groups.l1)].sum()
        ranges = [2] if width > self.sample.nobs else [4]
        if self.sample.is_least_squares and 2 * width <= self.sample.nobs:
            ranges += [6, 8]
        # An adaptive term enters at about the square of its coefficient.
        stretch = 1.5 if self.options.adaptive else 1.0
        # The ridge part does not scale with y, and may need a far longer range.
        faint = np.inf
        if (ridge_share := 1 - self.options.l1_ratio) > 0:
            faint = 10 * typical_information(self.sample) / ridge_share
        for decades in ranges:
            smallest = min(largest * 10 ** (-stretch * decades), faint * 10**-decades)
            alphas = np.geomspace(largest, smallest, _PENALTIES)
            fits = _descend(descent, largest, alphas)
            if not is_improving(fits.outcomes):
                break
        return fits

    def in_design(self, fits: Shrunken) -> tuple[IntArray, FloatArray]:
        """Return the design's columns that some fit uses, and their coefficients."""
        columns, params = self.basis.in_design(fits.params)
        if self.sample.is_least_squares and self.sample.design.formula.intercept:
            params[0] += self.basis.centre[-1]
        return columns, params

    def active(self, fits: Shrunken) -> BoolArray:
        """Mark, in a row for each fit, the groups that are free or not 0."""
        return (self.groups.norms(fits.params).T > 0) | (self.groups.l1 == 0)

    def complexity(self, fits: Shrunken) -> FloatArray:
        active = self.active(fits)
        used, places = self.groups.take(np.asarray(active.any(axis=0)))
        if used.is_one_each and not used.has_ridge and self._pilot is None:
            return self._ranks(active, places)
        fitted = zip(fits.alphas, fits.params.T, fits.outcomes, active, strict=True)
        counted = tracked(fitted, "Measuring", "penalties", len(active))
        return np.array([self._freedom(*fit) for fit in counted])

    def _ranks(self, active: BoolArray, used: IntArray) -> FloatArray:
        columns = self._unit_columns
        if len(used) <= columns.shape[1] and rank(columns[used]) == len(used):
            return active.sum(axis=1).astype(float)
        distinct = {own.tobytes(): own for own in active}
        ranks = {
            key: rank(columns[self.groups.take(own)[1]])
            for key, own in distinct.items()
        }
        return np.array([ranks[own.tobytes()] for own in active], dtype=float)

    @cached_property
    def _rows(self) -> FloatArray:
        return self._row_columns()

    def _freedom(
        self, alpha: float, params: FloatArray, outcome: Outcome, active: BoolArray
    ) -> float:
        groups, places = self.groups.take(active)
        params = params[places]
        if self.sample.is_least_squares:
            columns = self._unit_columns[places]
        else:
            columns = self._rows[places]
            response = self.sample.response
            eta = params @ columns + response.offset
            weights = information(outcome.family, response, eta)
            columns *= np.sqrt(weights / self.basis.total)
        pilot = self._pilot and Pilot(*(part[places] for part in self._pilot))
        return freedom(columns, groups, params, alpha, pilot)


def is_improving(outcomes: Sequence[Outcome]) -> bool:
    """Say whether the last of some penalties still gained on the one before."""
    return outcomes[-2].deviance > 1.001 * outcomes[-1].deviance


def _descend(descent: Descent, largest: float, alphas: FloatArray) -> Shrunken:
    """``largest`` is the penalty below which the first term enters."""
    start = descent.start
    params = np.empty((len(alphas), len(start.params)))
    is_empty = alphas >= largest * (1 - _SAME)
    params[is_empty] = start.params
    outcomes = [start.outcome] * int(is_empty.sum())
    ladder, is_wanted = _with_strides(largest, alphas[~is_empty])
    steps = tracked(follow(descent, ladder), "Fitting", "penalties", len(ladder))
    for step in itertools.compress(steps, is_wanted):
        params[len(outcomes)] = step.params
        outcomes.append(step.outcome)
    return Shrunken(alphas, params.T, outcomes)


def _with_strides(largest: float, alphas: FloatArray) -> tuple[FloatArray, list[bool]]:
    """Fill any wide gaps between penalties, and mark those that were asked for.

    >>> ladder, is_wanted = _with_strides(1.0, np.array([0.5, 0.4]))
    >>> ladder.round(2).tolist(), is_wanted
    ([0.71, 0.5, 0.4], [False, True, True])
    """
    ladder: list[float] = []
    is_wanted: list[bool] = []
    for before, alpha in itertools.pairwise([largest, *alphas.tolist()]):
        gap = math.log(alpha) - math.log(before)
        count = min(math.ceil(gap / math.log(_LONGEST_STRIDE)), _MOST_STRIDES)
        between = [before * math.exp(gap * i / count) for i in range(1, count)]
        ladder += [*between, alpha]
        is_wanted += [False] * len(between) + [True]
    return np.array(ladder), is_wanted
