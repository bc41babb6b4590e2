"""Search by least squares, where no subset needs the rows again."""

from functools import cached_property

import numpy as np

from modelsel_sm.fitting.fitter import Totals
from modelsel_sm.fitting.least_squares import LeastSquares
from modelsel_sm.kernels import qr
from modelsel_sm.kernels.local.quadratic import Quadratic
from modelsel_sm.kernels.steps import Stepper, dropping
from modelsel_sm.kernels.subsets.cases import Case, split
from modelsel_sm.kernels.subsets.shortlist import Shortlist
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.searching.engine import Engine, Moves, Prover
from modelsel_sm.support.arrays import FloatArray, IntArray
from modelsel_sm.support.threads import thread_count

_MOST_PROVED_COLUMNS = 1200
"""Past this, not counting wide terms, the root of the tree alone takes seconds."""


class LeastSquaresEngine(Engine[LeastSquares]):
    is_quadratic = True
    most_enumerated = 2e8
    most_outright = 66

    _cases: dict[frozenset[int], Case] | None = None

    @property
    def rounding(self) -> float:
        return self.fitter.sample.rounding

    def measure(self, subset: Subset) -> tuple[int, float]:
        if self._cases is None:
            fit = self.factorise(subset)
            return len(fit.columns) - self.fixed_rank, fit.rss
        case = self._cases[frozenset(self.space.wide).intersection(subset)]
        rank, rss = case.measure(subset)
        return rank - self.fixed_rank, rss

    def quadratic(self, centre: Subset, anchor: Subset) -> Quadratic:
        # Without the intercept's row, the triangle describes the centred data.
        first = 1 if self.fitter.design.formula.intercept else 0
        rows = self.triangle[first:].T

        def residuals(subset: Subset) -> FloatArray:
            fit = self.factorise(subset)
            return rows[-1] - fit.params @ rows[fit.columns]

        return Quadratic(rows, None, residuals(centre), residuals(anchor))

    @cached_property
    def _stepper(self) -> Stepper:
        return Stepper(self.fitter.r, self.fitter.norms)

    def moves(self, current: Subset, added: IntArray, dropped: IntArray) -> Moves:
        space = self.space
        columns = space.columns(current)
        parts = []
        if len(added):
            parts.append(self._stepper.adding(columns, space, added))
        if len(dropped):
            blocks = [space.blocks[term] for term in dropped.tolist()]
            parts.append(dropping(columns, blocks, self.fitter.factorise))
        rss, rank = map(np.concatenate, zip(*parts, strict=True))
        return Moves(Totals(self.fitter.sample.floored(rss), rank))

    @property
    def may_prove(self) -> bool:
        widths = self.space.widths
        narrow_columns = widths.sum() - widths[list(self.space.wide)].sum()
        return bool(narrow_columns <= _MOST_PROVED_COLUMNS)

    def prover(self, shortlist: Shortlist) -> Prover:
        # Imported here because numba is slow to import.
        from modelsel_sm.kernels.subsets.search import Tree

        r = self.triangle
        if len(r) > r.shape[1]:
            r = qr.upper(r.copy(order="F"))
        cases = split(r, self.space)
        if cases[frozenset()].r is not r:
            self._cases = cases  # with many columns projected out, they fit faster
        threads = thread_count(self.fitter.sample.n_jobs)
        return Tree(list(cases.values()), self.fitter.saturation, shortlist, threads)
