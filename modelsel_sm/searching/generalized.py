"""Search among GLMs, where every subset that cannot be ruled out needs a fit."""

from functools import cached_property, partial

import numpy as np

from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.kernels.duality import Rows
from modelsel_sm.kernels.local.quadratic import Quadratic
from modelsel_sm.kernels.subsets import deviance
from modelsel_sm.kernels.subsets.shortlist import Shortlist
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.models.solver import Fit, Start
from modelsel_sm.searching.bounded_moves import Mover, fit_with_moments
from modelsel_sm.searching.engine import Engine, Moves, Prover
from modelsel_sm.support.arrays import FloatArray, IntArray

_MOST_COUNTED_ROWS = 10_000
"""More rows make each fit dearer, but do not reduce how many a search may make."""
_SLOW_FIT = 10
"""How many fits one costs that has to run off towards infinity."""


class GeneralizedEngine(Engine[Generalized]):
    is_quadratic = False
    most_enumerated = 2e3
    most_outright = 26

    @property
    def rounding(self) -> float:
        return (1 + 1e-9) * self.fitter.solver.least_deviance**0.5

    @cached_property
    def is_full_rank(self) -> bool:
        everything = tuple(range(len(self.space)))
        if self.cost_of(everything) > 3e8:  # each subset's own rank costs less
            return False
        rank = len(self.factorise(everything).columns)
        return rank == self.fixed_rank + self.space.widths.sum()

    @cached_property
    def _widths(self) -> list[int]:
        return self.space.widths.tolist()

    def _width_of(self, subset: Subset) -> int:
        return sum(map(self._widths.__getitem__, subset))

    def size_of(self, subset: Subset) -> int:
        if self.is_full_rank:
            return self._width_of(subset)
        return len(self.factorise(subset).columns) - self.fixed_rank

    def cost_of(self, subset: Subset) -> float:
        width = self.fixed_rank + self._width_of(subset)
        nobs = min(self.fitter.sample.nobs, _MOST_COUNTED_ROWS)
        once = 8e5 + nobs * (150 + 10 * width + width**2 / 4) + width**3
        family = self.fitter.family
        return once if family.is_convex and not family.free_shape else 5 * once

    def measure(self, subset: Subset) -> tuple[int, float]:
        totals = self.fitter.measure([self.space.columns(subset)])
        rank = int(totals.rank[0])
        if self.triangle is not self.fitter.r:
            rank = len(self.factorise(subset).columns)
        return rank - self.fixed_rank, float(totals.deviance[0])

    def is_sound(self, subset: Subset) -> bool:
        is_sound = self.fitter.measure([self.space.columns(subset)]).is_sound
        return is_sound is None or bool(is_sound[0])

    @cached_property
    def _centred(self) -> FloatArray:
        """A row for each column. Centring changes no fit that has an intercept."""
        matrix = self.fitter.matrix
        if not self.fitter.design.formula.intercept:
            return matrix
        means = matrix.mean(axis=1, keepdims=True)
        means[0] = 0
        centred = matrix - means
        # A constant column must not leave its rounding error to pass for data.
        centred[np.ptp(matrix, axis=1) <= 1e-13 * np.abs(means[:, 0])] = 0
        centred[0] = 1
        return centred

    @cached_property
    def _mover(self) -> Mover:
        return Mover(self.fitter, self.space, Rows(self._centred), self.is_full_rank)

    def quadratic(self, centre: Subset, anchor: Subset) -> Quadratic:
        response = self.fitter.sample.response
        fit = fit_with_moments(self.fitter, self.space.columns(centre))
        score = np.nan_to_num(fit.moments.score, posinf=0, neginf=0)
        weights = np.nan_to_num(np.abs(fit.moments.curvature), posinf=0)
        # A separated row has no weight left, yet its columns still count.
        weights += 1e-6 * weights.mean() + 1e-200
        target = weights * np.nan_to_num(fit.eta - response.offset) + score
        return Quadratic(self._centred, weights, score, target)

    def moves(self, current: Subset, added: IntArray, dropped: IntArray) -> Moves:
        return self._mover.moves(current, added, dropped)

    def prover(self, shortlist: Shortlist) -> Prover:
        family = self.fitter.family
        if not family.minimises_deviance:
            raise ValueError(
                f"A fit under the {family.describe()} does not minimise that family's "
                "deviance, so no subset can be ruled out. Use exact=False, "
                "nbest='all', or Stepwise."
            )
        room = self.fitter.saturation - self.fixed_rank
        return deviance.Tree(self.space, self, shortlist, room)

    def attempt(self, subset: Subset, near: Fit | None) -> deviance.Fit:
        """Fit a node of the tree, starting from a superset's fit."""
        columns = self.space.columns(subset)
        start = None
        if near is not None and self.fitter.family.is_convex:
            start = Start(near.family, near.eta, near.moments)
        fit = self.fitter.solve(columns, start)
        bound = fit.misfit * (1 - 1e-9) if fit.is_converged else 0.0
        importance = partial(self._importance, columns, fit)
        is_slow = fit.is_separated or not fit.is_converged
        cost = self.cost_of(subset) * (_SLOW_FIT if is_slow else 1)
        return deviance.Fit(fit.misfit, bound, fit.is_converged, cost, importance, fit)

    @cached_property
    def _owner(self) -> IntArray:
        """The term of each column, or one past the last for a fixed column."""
        owner = np.full(len(self.fitter.everything), len(self.space))
        for term, block in enumerate(self.space.blocks):
            owner[block] = term
        return owner

    def _importance(self, columns: IntArray, fit: Fit) -> list[float]:
        """Return each term's Wald statistic: a guide to the search, not a proof."""
        fitter = self.fitter
        kept = fitter.factorise(columns).columns
        # Under separation those vanish, and the terms that run away matter most.
        variance = fitter.norms[kept] ** -2.0
        if fit.is_converged and not fit.is_separated:
            weights = np.abs(fit.moments.curvature)
            variance = fitter.columns_of(columns).variances(weights, variance)
        wald = fit.params**2 / variance
        return np.bincount(self._owner[kept], wald, len(self.space)).tolist()
