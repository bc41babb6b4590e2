"""GLMs on ever more of one variable's basis, whose fits may outgrow that basis.

A polynomial in a skewed x can fit its outermost rows exactly, by growing to 10²⁰ there.
No coefficients of orthogonal polynomials hold such a curve, so the usual descent stops
short of it, and reports separation. Each separated fit is therefore tried again, in a
factored basis of its own. If that goes lower, so will all the larger models.

Such a fit still counts as separated. It is scored at its least deviance, and predicts
by Firth's coefficients, which the formula's basis can hold.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias, cast

import numpy as np

from modelsel_sm import saving
from modelsel_sm.bases.factored import Roots
from modelsel_sm.core.sample import Sample
from modelsel_sm.design.design import Design
from modelsel_sm.families import check_response
from modelsel_sm.fitting.chain import Chain, chain_of
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.fitting.factored_design import FactoredDesign
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.fitting.kept import Kept
from modelsel_sm.kernels.columns import Columns
from modelsel_sm.models.interior import Descent, Reached
from modelsel_sm.models.solver import Fit, Solver
from modelsel_sm.support.arrays import FloatArray, IntArray, Positions
from modelsel_sm.support.progress import tracked

_LEAST_USEFUL = 10
_FAINT = 1e-9
"""The share of the barrier that keeps a descent close to where it starts."""

_Reached: TypeAlias = Reached[list[Roots]]


def _is_lower(fit: Fit, other: Fit) -> bool:
    return fit.misfit < other.misfit - 1e-9 * abs(other.deviance)


class GeneralizedCurves(Generalized):
    """Its sets of columns must come in order, each containing the one before."""

    def __init__(self, sample: Sample, r: FloatArray | None = None) -> None:
        super().__init__(sample, r)
        self._roots: dict[bytes, list[Roots]] = {}
        """For the fits whose coefficients are those of a factored basis."""
        self._outgrown: _Reached | None = None
        self._may_outgrow = True

    @cached_property
    def _factored_design(self) -> FactoredDesign | None:
        return FactoredDesign.of(self.design)

    @property
    def _design(self) -> FactoredDesign:
        return cast(FactoredDesign, self._factored_design)

    @cached_property
    def _flat(self) -> Fit:
        """The fit with no column of the basis."""
        return self.scored(np.flatnonzero(self._design.positions < 0))

    @cached_property
    def _open_rows(self) -> Positions:
        """All but the rows that are separated with no curve, as by a pure level."""
        if not self._flat.is_separated:
            return slice(None)
        solver = Solver(self._flat.family, self.sample.response)
        objective = solver.objective
        is_gone = solver.row_deviances(self._flat.eta) < 1e-9 * self._flat.deviance
        return np.flatnonzero(~(is_gone & objective.may_vanish))

    def _fit_next(self, columns: IntArray, chain: Chain | None) -> None:
        if self._outgrown is not None:
            self._go_on_factored(columns, self._outgrown)
            return
        super()._fit_next(columns, chain)
        if self._may_outgrow:
            self._try_factored(columns)

    def useful_count(self, column_sets: Sequence[IntArray]) -> int:
        """Fit sets in order, until one separates the data long after BIC's winner.

        Return how many came before that. The rest are slow to fit, and all but useless.
        """
        self._chain = chain = chain_of(self.solver, column_sets, self._independent)
        bics: list[float] = []
        for columns in tracked(column_sets, "Fitting", "models", len(column_sets)):
            super()._fit_next(columns, chain)
            fit = self._remembered(columns).fit
            if fit.is_separated or not fit.is_converged:
                is_late = len(bics) >= _LEAST_USEFUL and 2 * np.argmin(bics) < len(bics)
                if is_late:
                    return len(bics)
                self._try_factored(columns)
                break
            if chain and not bics:
                chain.start_at(fit)
            bics.append(fit.misfit + len(fit.params) * math.log(self.sample.nobs))
        return len(column_sets)

    def _try_factored(self, columns: IntArray) -> None:
        kept, fit = self._remembered(columns)
        objective = self.solver.objective
        is_sure = fit.is_converged and not fit.is_separated
        is_perfect = fit.deviance < 1e-9 * objective.size
        if is_sure or is_perfect or not objective.may_vanish.any():
            return
        design = self._factored_design
        if design is None or (design.positions[kept] < 0).all():
            return
        if not self._flat.is_converged:
            return
        reached = self._descend(columns, self.scored(columns))
        if reached and _is_lower(reached.fit, fit):
            self._keep(columns, reached)
        elif fit.is_separated and not (reached and reached.fit.is_converged):
            # The separation is true, and so is that of every larger model.
            self._may_outgrow = False

    def _go_on_factored(self, columns: IntArray, smaller: _Reached) -> None:
        reached = self._descend(columns, smaller.fit, smaller.centre)
        if reached is None or _is_lower(smaller.fit, reached.fit):
            # A deviance with several minima may have led to a higher one.
            reached = self._descend(columns, smaller.fit, smaller.eta, _FAINT)
        if reached and reached.fit.is_converged:
            self._keep(columns, reached)
            return
        # Only the usual descent can recognise a true separation.
        kept, usual = self._remembered(columns)
        if reached and _is_lower(reached.fit, usual):
            self._keep(columns, reached)
        elif _is_lower(smaller.fit, usual):
            stuck = usual._replace(is_converged=False)
            self._kept[columns.tobytes()] = Kept(kept, stuck)
        else:
            self._outgrown = None
            self._may_outgrow = False

    def _independent_factored(self, columns: IntArray) -> IntArray:
        """The formula's basis may alias by rounding what the factored one does not."""
        kept = self.factorise(columns).columns
        if len(kept) == len(columns):
            return kept
        return columns[self._design.is_independent(columns, slice(None))]

    def _descend(
        self,
        columns: IntArray,
        near: Fit,
        start: FloatArray | None = None,
        share: float = 1.0,
    ) -> _Reached | None:
        """Descend on the open rows. ``start`` has a value for each of those."""
        rows = self._open_rows
        kept = self._independent_factored(columns)
        is_used = np.ones(len(kept), dtype=bool)
        if self._flat.is_separated:
            is_used = self._design.is_independent(kept, rows)
        importance = np.zeros(self.sample.nobs)
        importance[rows] = 1

        def columns_under(roots: FloatArray) -> tuple[list[Roots], FloatArray]:
            importance[rows] = roots
            recipe, matrix = self._design.fitted(kept[is_used], importance)
            return recipe, matrix[:, rows]

        response = self.sample.response.take(np.flatnonzero(importance))
        descent = Descent(response, near, columns_under)
        if start is None:
            start = descent.nearest(near.eta[rows])
        reached = descent.run(self._flat.eta[rows] if start is None else start, share)
        if reached is None:
            return None
        params = np.zeros(len(kept))
        params[is_used] = reached.fit.params
        return reached._replace(fit=reached.fit._replace(params=params))

    def _keep(self, columns: IntArray, reached: _Reached) -> None:
        kept = self.factorise(columns).columns
        self._kept[columns.tobytes()] = Kept(kept, reached.fit)
        self._roots[columns.tobytes()] = reached.recipe
        self._outgrown = reached
        self._last = None

    def _mend_rises(self, column_sets: Sequence[IntArray]) -> None:
        usual = [one for one in column_sets if one.tobytes() not in self._roots]
        super()._mend_rises(usual)

    def _factored(self, columns: IntArray) -> FloatArray | None:
        roots = self._roots.get(columns.tobytes())
        if roots is None:
            return None
        return self._design.evaluate(self._independent_factored(columns), roots)

    def scored(self, columns: IntArray) -> Fit:
        matrix = self._factored(columns)
        if matrix is None:
            return super().scored(columns)
        fit = self._remembered(columns).fit
        rows = self._open_rows
        eta = self._flat.eta.copy()
        eta[rows] = fit.params @ matrix[:, rows] + self.sample.response.offset[rows]
        return fit._replace(eta=eta)

    def shortfall(self, columns: IntArray) -> float:
        kept, fit = self._remembered(columns)
        if not self._roots or not fit.is_separated:
            return 0.0
        response = self.sample.response
        eta = self._finite_params(columns) @ self._values(kept) + response.offset
        return max(Solver(fit.family, response).deviance_at(eta) - fit.deviance, 0.0)

    def _leverage_under(self, columns: IntArray, weights: FloatArray) -> FloatArray:
        matrix = self._factored(columns)
        if matrix is None:
            return super()._leverage_under(columns, weights)
        matrix *= np.sqrt(weights)
        return Columns.spanning(matrix.T, np.ones(len(weights))).row_squares()

    def state(self, column_sets: Callable[[], Sequence[IntArray]]) -> saving.State:
        roots = [
            (np.frombuffer(key, dtype=int).tolist(), np.array(own).tolist())
            for key, own in self._roots.items()
        ]
        return {**super().state(column_sets), "roots": roots}

    def restore(self, state: saving.State | None) -> None:
        super().restore(state)
        for columns, roots in (state or {}).get("roots", []):
            key = np.array(columns, dtype=int).tobytes()
            self._roots[key] = [Roots(*own) for own in np.array(roots)]


def curve_fitter(sample: Sample, design: Design) -> Fitter:
    """Return the sample's fitter, on a design that has a basis."""
    if sample.is_least_squares:
        return make_fitter(sample, design)
    check_response(sample.design, sample.fitted_family)
    return GeneralizedCurves(sample.with_design(design))
