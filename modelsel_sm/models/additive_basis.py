"""The columns of an additive model, for any rows.

In ``y ~ x + g``, where x is smoothed, they are a column of ones, an indicator for each
level of g, and then the B-splines of x. They overlap, and only a penalty tells them
apart.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from modelsel_sm import saving
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.formulas.formula import Term
from modelsel_sm.kernels.additive.columns import Block, Spline
from modelsel_sm.kernels.additive.ends import limit_slopes
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray, row_blocks

_BLOCK_ROWS = 4096


class AdditiveBasis:
    """``knots`` and ``thin_ends`` have the smoothed terms, by place in the formula.

    The other terms are *plain*. Their columns are moved into [−1, 1] by ``ranges``, a
    row of centres and one of half-widths, so that their products keep their digits.
    """

    def __init__(
        self,
        design: Design,
        knots: Mapping[int, FloatArray],
        thin_ends: Mapping[int, BoolArray],
        ranges: FloatArray | None = None,
    ) -> None:
        self.design = design
        self.knots = knots
        self._thin_ends = thin_ends
        terms = design.formula.terms
        others = [term for place, term in enumerate(terms) if place not in knots]
        plain = design.with_formula(design.formula.with_terms(others))
        self.layout = plain.with_indicators(intercept=True).layout
        self.width = self.layout.width
        self.splines: dict[Term, Spline] = {}
        for place, own in knots.items():
            columns = slice(self.width, self.width + len(own) + 2)
            self.splines[terms[place]] = Spline(own, columns)
            self.width = columns.stop
        self.centres, self.scales = self._ranges() if ranges is None else ranges

    def _ranges(self) -> FloatArray:
        low = np.full(self.layout.width, np.inf)
        high = -low
        for block in row_blocks(self.design.nobs, len(low), at_least=_BLOCK_ROWS):
            matrix = self.layout.matrix(self.design.rows.take(block))
            low = np.minimum(low, matrix.min(axis=0))
            high = np.maximum(high, matrix.max(axis=0))
        centres = (low + high) / 2
        # A column that varies only by rounding must stay tiny.
        scales = np.maximum((high - low) / 2, 1e-7 * np.abs(centres))
        scales[scales == 0] = 1
        centres[0] = 0
        scales[0] = 1
        return np.array([centres, scales])

    def columns(self, term: Term) -> IntArray:
        if term in self.splines:
            return np.arange(self.width)[self.splines[term].columns]
        return self.layout.columns[term]

    def block(self, rows: Rows) -> Block:
        dense = (self.layout.matrix(rows) - self.centres) / self.scales
        inputs = [self.design.readers[term[0]].values(rows) for term in self.splines]
        return Block.of(dense, list(self.splines.values()), inputs)

    def blocks(self, rows: Rows) -> Iterator[tuple[slice, Block]]:
        """Go through the rows a few at a time. With none, there is one empty block."""
        for start in range(0, max(len(rows), 1), _BLOCK_ROWS):
            positions = slice(start, start + _BLOCK_ROWS)
            yield positions, self.block(rows.take(positions))

    def predict(self, rows: Rows, params: FloatArray) -> FloatArray:
        """Return Xβ for each column of ``params``, as ``ends`` limits it."""
        eta = np.concatenate([block.times(params) for _, block in self.blocks(rows)])
        for place, is_thin in self._thin_ends.items():
            if is_thin.any():
                term = self.design.formula.terms[place]
                x = self.design.readers[term[0]].values(rows).ravel()
                limit_slopes(self.splines[term], is_thin, params, x, eta)
        return eta

    def variances(self, rows: Rows, root: FloatArray) -> FloatArray:
        """Return the variance of Xβ, where β has the covariance root·rootᵀ."""
        products = (block.times(root) for _, block in self.blocks(rows))
        return np.concatenate([np.einsum("ij,ij->i", own, own) for own in products])

    def part(self, place: int) -> tuple["AdditiveBasis", IntArray]:
        """Return the basis of the ones and one term, and where its columns are here."""
        formula = self.design.formula
        term = formula.terms[place]
        alone = self.design.with_formula(replace(formula, terms=(term,), offsets=()))
        columns = np.append(0, self.columns(term))
        plain = columns[columns < self.layout.width]
        knots = {0: self.knots[place]} if place in self.knots else {}
        thin_ends = {0: self._thin_ends[place]} if knots else {}
        ranges = np.array([self.centres[plain], self.scales[plain]])
        return AdditiveBasis(alone, knots, thin_ends, ranges), columns

    @cached_property
    def origin(self) -> FloatArray:
        """The row in which every plain column and every smoothed variable is 0."""
        dense = -self.centres / self.scales
        dense[0] = 1
        zeros = [np.zeros(1)] * len(self.splines)
        block = Block.of(dense[None], list(self.splines.values()), zeros)
        return block.transposed(np.ones(1))

    def state(self) -> saving.State:
        """Return the arguments that follow the design."""
        return {
            "knots": dict(self.knots),
            "thin_ends": dict(self._thin_ends),
            "ranges": np.array([self.centres, self.scales]),
        }
