"""A GLM's moves, each fitted only if its bound leaves it a chance.

A move starts with a rough bound, found for all at once. Refining it gives a close
bound, and refining it again gives the fit. ``kernels.duality`` has the bounds. Where
they do not hold, as under a probit link or separation, every move is fitted.

A *small* model costs more in calls than in arithmetic. Its moves get close bounds at
once. They are then refined by single steps towards their fits, each of which raises the
bound, so that a loser seldom takes more than one.
"""

import math
from typing import NamedTuple

import numpy as np

from modelsel_sm.fitting.fitter import Totals
from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.kernels.descent import Descent
from modelsel_sm.kernels.duality import Bounds, Rows, Steps, longest_of
from modelsel_sm.kernels.newton import Solution
from modelsel_sm.kernels.subsets.space import Space, Subset
from modelsel_sm.models.solver import Fit, Solver, Start
from modelsel_sm.searching.engine import Moves, moved
from modelsel_sm.support.arrays import FloatArray, IntArray

_BATCH_CELLS = 2**14
_LEAST_PROBED = 0.3
"""After a shorter step in η, the bound from the current fit is close enough."""
_MOST_SMALL_WORK = 2e7
"""Rows times columns squared. Past this, the solver gains by reusing its sums."""
_SLACK = 3e-4
"""The share of a bound's change that allows for the current fit's tolerance."""


def fit_with_moments(fitter: Generalized, columns: IntArray) -> Fit:
    fit = fitter.scored(columns)
    solver = fitter.solver
    if fit.family != solver.family:
        solver = Solver(fit.family, solver.response)
    with np.errstate(all="ignore"):
        return fit._replace(moments=solver.objective.likelihood(fit.eta))


class _Centre(NamedTuple):
    """A fit to move from, with the bounds that follow from it."""

    fit: Fit
    bounds: Bounds
    is_full_rank: bool
    """If not, an aliased column may take a dropped one's place."""


class Mover:
    """Makes each step's moves. ``rows`` is the design, which may be centred."""

    def __init__(
        self, fitter: Generalized, space: Space, rows: Rows, is_full_rank: bool
    ) -> None:
        self.fitter = fitter
        self.space = space
        self.rows = rows
        self.is_full_rank = is_full_rank
        self._means = fitter.matrix[:, 0] - rows.values[:, 0]
        self._reached: dict[bytes, _Centre] = {}
        """The last step's descents, one of which usually is the next step's centre."""

    def is_small(self, width: int) -> bool:
        """Whether to fit by descents, which cannot tell if a column is aliased."""
        work = self.fitter.sample.nobs * width**2
        return self.is_full_rank and work <= _MOST_SMALL_WORK

    def moves(self, current: Subset, added: IntArray, dropped: IntArray) -> Moves:
        columns = self.space.columns(current)
        centre = self._reached.get(columns.tobytes()) or self._centre_at(columns)
        self._reached.clear()
        if centre is not None:
            with np.errstate(all="ignore"):
                return BoundedMoves(self, centre, current, added, dropped)
        terms = [*added.tolist(), *dropped.tolist()]
        column_sets = [self.space.columns(moved(current, term)) for term in terms]
        return Moves(self.fitter.measure(column_sets))

    def _centre_at(self, columns: IntArray) -> _Centre | None:
        """Return None if no bounds follow from the fit of these columns."""
        family = self.fitter.family
        if not family.has_steady_curvature or family.free_shape:
            return None
        fit = fit_with_moments(self.fitter, columns)
        if not fit.is_converged or fit.is_separated:
            return None
        kept = columns if self.is_full_rank else self.fitter.factorise(columns).columns
        bounds = Bounds(self.rows, kept, fit.moments)
        is_full_rank = len(kept) == len(columns)
        return _Centre(fit, bounds, is_full_rank) if bounds.is_usable else None

    def descent(self, columns: IntArray, eta: FloatArray) -> Descent:
        solver = self.fitter.solver
        matrix = self.rows.values.take(columns, axis=0)
        return Descent(solver.objective, matrix, eta, solver.response.offset)

    def finish(self, columns: IntArray, descent: Descent) -> Fit | None:
        """Keep a descent's fit, unless its equations were too nearly singular."""
        point = descent.point
        bounds = Bounds(self.rows, columns, point.moments, descent.products)
        if not bounds.is_usable:
            return None
        # Only a design with an intercept is centred, and that comes first.
        point.params[0] -= self._means[columns].dot(point.params)
        fit = self.fitter.solver.as_fit(Solution(point, True, False, descent.steps))
        self.fitter.keep(columns, columns, fit)
        self._reached[columns.tobytes()] = _Centre(fit, bounds, True)
        return fit


class BoundedMoves(Moves):
    def __init__(
        self,
        mover: Mover,
        centre: _Centre,
        current: Subset,
        added: IntArray,
        dropped: IntArray,
    ) -> None:
        self._mover = mover
        self._space = mover.space
        self._current = current
        self._fit, self._bounds, self._is_full_rank = centre
        self._terms = np.concatenate([added, dropped])
        self._first_drop = len(added)
        self._shifts: dict[int, FloatArray] = {}
        """For each move with a close bound, a first step in η towards its fit."""
        self._descents: dict[int, tuple[IntArray, Descent]] = {}

        count = len(self._terms)
        self._widths = self._space.widths[self._terms]
        rank = len(self._fit.params) + self._widths
        rank[len(added) :] -= 2 * self._widths[len(added) :]
        self._is_sound = np.ones(count, dtype=bool)
        self.totals = Totals(np.full(count, np.nan), rank, self._is_sound)
        self.is_settled = np.zeros(count, dtype=bool)
        self._is_rough_add = np.zeros(count, dtype=bool)

        self._is_small = mover.is_small(int(rank.max()))
        self._bound_all()
        if self._is_small and not (len(added) and len(dropped)):
            # In one direction the best fit nearly always wins, so it will be wanted.
            self._settle_lowest(np.arange(count))

    def _bound_all(self) -> None:
        """Give each move a bound, or else fit it."""
        (singles,) = (self._widths == 1).nonzero()
        split = singles.searchsorted(self._first_drop)
        if split:
            self._bound_adds(singles[:split])
        if split < len(singles) and self._is_full_rank:
            self._bound_drops(singles[split:])
        for place in np.isnan(self.totals.deviance).nonzero()[0].tolist():
            self._bound_closely(place)

    def _bound_adds(self, places: IntArray) -> None:
        columns = self._space.firsts[self._terms[places]]
        if self._is_small and len(places) * len(self._fit.eta) <= _BATCH_CELLS:
            self._raise(places, self._bounds.adding_singly(columns))
        else:
            changes = self._bounds.adding_each(columns)
            self.totals.deviance[places] = self._after(changes)
            self._is_rough_add[places] = ~np.isnan(changes)

    def _bound_drops(self, places: IntArray) -> None:
        columns = self._space.firsts[self._terms[places]]
        changes = self._bounds.dropping_each(columns, self._fit.params, self._is_small)
        self.totals.deviance[places] = self._after(changes)

    def _after(self, change: FloatArray) -> FloatArray:
        deviance = (1 - 1e-9) * self._fit.deviance + change - _SLACK * np.abs(change)
        return np.maximum(deviance, self._mover.fitter.solver.least_deviance)

    def refine(self, place: int) -> IntArray:
        with np.errstate(all="ignore"):
            changed = self._advance(place)
            if not self._is_small:
                return changed
            # Scoring the moves again costs as much as a step, so go on with its rivals.
            ranks = self.totals.rank
            self._settle_lowest(np.flatnonzero(ranks == ranks[place]))
        return np.arange(len(self._terms))

    def _settle_lowest(self, places: IntArray) -> None:
        deviance = self.totals.deviance
        while not self.is_settled[lowest := places[deviance[places].argmin()]]:
            self._advance(int(lowest))

    def _advance(self, place: int) -> IntArray:
        """Take a move to its next stage. Return the places of all that changed."""
        if self._is_rough_add[place]:
            return self._advance_lowest(place)
        is_drop = place >= self._first_drop
        if place not in self._shifts and is_drop and self._is_small:
            self._probe(place)
        elif place not in self._shifts:
            self._bound_closely(place)
        elif not (self._is_small and self._descend(place)):
            eta = self._fit.eta + self._shifts[place]
            self._solve(place, Start(self._fit.family, eta))
        return np.array([place])

    def _advance_lowest(self, place: int) -> IntArray:
        """Refine the next lowest additions along with one, which costs little more."""
        self._is_rough_add[place] = False
        others = np.flatnonzero(self._is_rough_add)
        count = _BATCH_CELLS // len(self._fit.eta)
        lowest = others[np.argsort(self.totals.deviance[others])[:count]]
        self._is_rough_add[lowest] = False
        places = np.append(lowest, place)
        columns = self._space.firsts[self._terms[places]]
        self._raise(places, self._bounds.adding_singly(columns))
        return places

    def _bound_closely(self, place: int) -> None:
        fit = self._fit
        block = self._space.blocks[self._terms[place]]
        steps = None
        if place < self._first_drop:
            steps = self._bounds.adding(block)
        elif self._is_full_rank:
            steps = self._bounds.dropping(block, fit.params)
        if steps is None:  # the rank is in doubt
            self._solve(place, Start(fit.family, fit.eta, fit.moments))
        else:
            self._raise(np.array([place]), steps)

    def _probe(self, place: int) -> None:
        """Find a drop's first step. If that is long, bound it from where it ends."""
        fit = self._fit
        block = self._space.blocks[self._terms[place]]
        shift = self._bounds.without(block, fit.params)
        self._shifts[place] = shift
        if longest_of(shift) > _LEAST_PROBED:
            moments = self._mover.fitter.solver.objective.likelihood(fit.eta + shift)
            bound, step = self._bounds.probe(block, moments)
            if math.isfinite(bound):
                shift += step
                self._lift(place, bound)

    def _lift(self, place: int, bound: float) -> None:
        deviance = self.totals.deviance
        deviance[place] = max(deviance[place], (1 - 1e-9) * bound)

    def _raise(self, places: IntArray, steps: Steps) -> None:
        self._shifts.update(zip(places.tolist(), steps.eta, strict=True))
        bounds = self._after(steps.least_change)
        self.totals.deviance[places] = np.fmax(self.totals.deviance[places], bounds)

    def _descend(self, place: int) -> bool:
        """Take one Newton step towards a move's fit, and say whether that went well."""
        if place not in self._descents:
            columns = self._columns_after(place)
            if not len(columns):
                return False
            eta = self._fit.eta + self._shifts[place]
            self._descents[place] = columns, self._mover.descent(columns, eta)
        columns, descent = self._descents[place]
        bound = descent.advance()
        if bound is None:
            return False
        if not descent.is_converged:
            self._lift(place, bound)
            return True
        fit = self._mover.finish(columns, descent)
        if fit is not None:
            self._settle(place, fit)
        return fit is not None

    def _columns_after(self, place: int) -> IntArray:
        return self._space.columns(moved(self._current, int(self._terms[place])))

    def _solve(self, place: int, start: Start) -> None:
        self._settle(place, self._mover.fitter.solve(self._columns_after(place), start))

    def _settle(self, place: int, fit: Fit) -> None:
        self.totals.deviance[place] = fit.misfit
        self.totals.rank[place] = len(fit.params)
        self._is_sound[place] = fit.is_converged
        self.is_settled[place] = True
