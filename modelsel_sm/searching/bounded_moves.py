"""A GLM's moves, each fitted only if its bound leaves it a chance.

A move starts with a rough bound, found for all at once. Refining it gives a close
bound, and refining it again gives the fit. ``kernels.duality`` has the bounds. Where
they do not hold, as under a probit link or separation, every move is fitted.
"""

import numpy as np

from modelsel_sm.fitting.fitter import Totals
from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.kernels.duality import Bounds, Rows, Step
from modelsel_sm.kernels.subsets.space import Space, Subset
from modelsel_sm.models.solver import Fit, Solver, Start
from modelsel_sm.searching.engine import Moves, moved
from modelsel_sm.support.arrays import FloatArray, IntArray

_BATCH_CELLS = 2**14
_SLACK = 1e-6
"""The share of a bound's change that allows for the current fit's tolerance."""


def fit_with_moments(fitter: Generalized, columns: IntArray) -> Fit:
    fit = fitter.scored(columns)
    solver = fitter.solver
    if fit.family != solver.family:
        solver = Solver(fit.family, solver.response)
    with np.errstate(all="ignore"):
        return fit._replace(moments=solver.objective.likelihood(fit.eta))


class BoundedMoves(Moves):
    def __init__(
        self,
        fitter: Generalized,
        space: Space,
        current: Subset,
        added: IntArray,
        dropped: IntArray,
    ) -> None:
        self._fitter = fitter
        self._space = space
        self._current = current
        self._terms = np.concatenate([added, dropped])
        self._is_added = np.arange(len(self._terms)) < len(added)
        self._columns = space.columns(current)
        self._fit = fit_with_moments(fitter, self._columns)
        self._steps: dict[int, Step] = {}

        count = len(self._terms)
        widths = space.widths[self._terms]
        rank = len(self._fit.params) + np.where(self._is_added, widths, -widths)
        self._is_sound = np.ones(count, dtype=bool)
        self.totals = Totals(np.empty(count), rank, self._is_sound)
        self.is_settled = np.zeros(count, dtype=bool)

    def bound(self, rows: Rows) -> None:
        """Give each move a bound, or else fit it."""
        fit = self._fit
        family = self._fitter.family
        is_steady = family.has_steady_curvature and not family.free_shape
        if not (is_steady and fit.is_converged and not fit.is_separated):
            return self._fit_all()
        self._kept = self._fitter.factorise(self._columns).columns
        _, score, curvature = fit.moments
        self._bounds = Bounds(rows, self._kept, score, curvature)
        if not self._bounds.is_usable:
            return self._fit_all()

        firsts = self._space.firsts[self._terms]
        is_single = self._space.widths[self._terms] == 1
        changes = np.full(len(firsts), np.nan)
        adds = np.flatnonzero(is_single & self._is_added)
        changes[adds] = self._bounds.adding_each(firsts[adds])
        if self._is_full_rank:
            drops = np.flatnonzero(is_single & ~self._is_added)
            places = self._places_of(firsts[drops])
            changes[drops] = self._bounds.dropping_each(places, fit.params)
        self.totals.deviance[:] = self._after(changes)
        self._is_rough_add = is_single & self._is_added & ~np.isnan(changes)
        for place in np.flatnonzero(np.isnan(changes)).tolist():
            self.refine(place)
        return None

    @property
    def _is_full_rank(self) -> bool:
        """If not, an aliased column may take a dropped one's place."""
        return len(self._kept) == len(self._columns)

    def _places_of(self, columns: IntArray) -> IntArray:
        order = np.argsort(self._kept)
        return order[np.searchsorted(self._kept, columns, sorter=order)]

    def _after(self, change: FloatArray) -> FloatArray:
        deviance = (1 - 1e-9) * self._fit.deviance + change - _SLACK * np.abs(change)
        return np.maximum(deviance, self._fitter.solver.least_deviance)

    def refine(self, place: int) -> IntArray:
        step = self._steps.get(place)
        if step is not None:
            return self._settle(
                place, Start(self._fit.family, self._fit.eta + step.eta)
            )
        if self._is_rough_add[place]:
            return self._refine_lowest(place)
        block = self._space.blocks[self._terms[place]]
        if self._is_added[place]:
            step = self._bounds.adding(block)
        elif self._is_full_rank:
            step = self._bounds.dropping(self._places_of(block), self._fit.params)
        if step is None:  # the rank is in doubt
            fit = self._fit
            return self._settle(place, Start(fit.family, fit.eta, fit.moments))
        return self._raise(np.array([place]), [step])

    def _refine_lowest(self, place: int) -> IntArray:
        """Refine the next lowest additions along with one, which costs little more."""
        self._is_rough_add[place] = False
        others = np.flatnonzero(self._is_rough_add)
        count = _BATCH_CELLS // self._fitter.sample.nobs
        lowest = others[np.argsort(self.totals.deviance[others])[:count]]
        self._is_rough_add[lowest] = False
        places = np.append(lowest, place)
        columns = self._space.firsts[self._terms[places]]
        return self._raise(places, self._bounds.adding_singly(columns))

    def _raise(self, places: IntArray, steps: list[Step]) -> IntArray:
        self._steps.update(zip(places.tolist(), steps, strict=True))
        bounds = self._after(np.array([step.least_change for step in steps]))
        self.totals.deviance[places] = np.fmax(self.totals.deviance[places], bounds)
        return places

    def _columns_after(self, place: int) -> IntArray:
        return self._space.columns(moved(self._current, int(self._terms[place])))

    def _settle(self, place: int, start: Start) -> IntArray:
        fit = self._fitter.solve(self._columns_after(place), start)
        self.totals.deviance[place] = fit.misfit
        self.totals.rank[place] = len(fit.params)
        self._is_sound[place] = fit.is_converged
        self.is_settled[place] = True
        return np.array([place])

    def _fit_all(self) -> None:
        column_sets = list(map(self._columns_after, range(len(self._terms))))
        self.totals = self._fitter.measure(column_sets)
        self.is_settled[:] = True
