"""The standardised columns that the lasso penalises, and the way back to the design's.

A term with one column is centred, and scaled to variance 1. A factor or a basis becomes
a *block* of uncorrelated columns of variance 1. The length of a block's coefficients is
then the standard deviation of the term's effect, whichever columns the formula wrote.

In ``y ~ x * g``, a new reference level adds a multiple of x to the columns of ``x:g``.
So such an interaction is first regressed on its *margins*, the terms that it contains,
and only what it adds to them is penalised. When it enters, they come with it.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modelsel_sm.design.layout import Layout
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.kernels import qr
from modelsel_sm.kernels.ridge import standardising_scales
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_LEAST_SPREAD = 1e-11
"""A combination of unit columns that is shorter than this is only rounding."""
_NEGLIGIBLE = 1e-9


class Outline:
    """Where the terms lie in one layout. A term goes by its place in the formula."""

    def __init__(self, terms: Terms, layout: Layout) -> None:
        self.terms = terms
        self.layout = layout
        self.columns = [layout.columns[term] for term in terms.all]
        widths = np.fromiter(map(len, self.columns), int, len(self.columns))
        self.term_of = np.full(layout.width, -1)
        """Each column's term, or -1 for the intercept."""
        numbers = np.repeat(np.arange(len(widths)), widths)
        self.term_of[np.concatenate([widths[:0], *self.columns])] = numbers
        self.margins = {
            number: margins
            for number, term in enumerate(terms.all)
            if len(term) > 1 and (margins := self._margins_of(number))
        }
        is_single = widths == 1
        is_single[[*self.margins, *terms.included]] = False
        self.singles = np.flatnonzero(np.append(is_single, False)[self.term_of])
        """The columns that are penalised terms by themselves."""
        self.blocks = np.setdiff1d(np.flatnonzero(~is_single), terms.included).tolist()
        """The other penalised terms."""

    def _margins_of(self, number: int) -> list[int]:
        term = self.terms.all[number]
        readers = [self.terms.design.readers[variable] for variable in term]
        if all(reader.levels is None and reader.width == 1 for reader in readers):
            return []
        contained = np.flatnonzero(self.terms.closure([term])).tolist()
        return [other for other in contained if other != number]

    def on(self, layout: Layout) -> "Outline":
        return self if layout is self.layout else Outline(self.terms, layout)

    def terms_with(self, columns: IntArray) -> list[int]:
        """Return the terms of some columns, with their margins and the included."""
        numbers = set(self.term_of[columns].tolist()) - {-1}
        for number in numbers & self.margins.keys():
            numbers.update(self.margins[number])
        return sorted(numbers.union(self.terms.included))

    def columns_of(self, numbers: Sequence[int]) -> IntArray:
        """Return the columns of some terms, after any intercept's."""
        intercept = np.arange(int(self.terms.design.formula.intercept))
        return np.concatenate([intercept, *(self.columns[term] for term in numbers)])


class Block(NamedTuple):
    """Standardised columns, as combinations of some of the design's centred ones."""

    columns: IntArray
    weights: FloatArray
    """A row for each of those, and a column for each combination."""

    @property
    def size(self) -> int:
        return self.weights.shape[1]


def _side_by_side(blocks: Sequence[Block]) -> Block:
    columns = np.unique(np.concatenate([np.arange(0), *(b.columns for b in blocks)]))
    weights = np.zeros((len(columns), sum(block.size for block in blocks)))
    start = 0
    for block in blocks:
        rows = np.searchsorted(columns, block.columns)
        weights[rows, start : start + block.size] = block.weights
        start += block.size
    return Block(columns, weights)


class Basis:
    """In order: any intercept, the included terms, the single columns, the blocks."""

    def __init__(self, outline: Outline, fitter: Fitter) -> None:
        sample = fitter.sample
        self._outline = outline
        self._fitter = fitter
        self._first = first = int(sample.design.formula.intercept)
        self.total = sample.nobs if sample.weights is None else sample.weights.sum()
        r = fitter.r
        self.centre = np.zeros(r.shape[1])
        """With an intercept, the mean of each column and then of the response."""
        if first:
            self.centre[1:] = r[0, 1:] / r[0, 0]
        scales = standardising_scales(r, fitter.norms, self.total, bool(first))
        self._scales = scales[outline.singles - first]

        self._by_term: dict[int, Block] = {}
        included = _side_by_side(list(map(self._block, outline.terms.included)))
        self._included, _ = self._orthonormal(included, _NEGLIGIBLE)
        blocks = {term: self._block(term) for term in outline.blocks}
        blocks = {term: block for term, block in blocks.items() if block.size}
        self._blocks = list(blocks.values())

        self.free = first + self._included.size
        """How many columns have no penalty. Each is a group by itself."""
        ones = np.ones(self.free + len(outline.singles), dtype=int)
        self.sizes = np.append(ones, [b.size for b in self._blocks]).astype(int)
        self.terms = np.full(len(self.sizes), -1)
        """Each group's term, or -1."""
        self.terms[self.free : len(ones)] = outline.term_of[outline.singles]
        self.terms[len(ones) :] = list(blocks)
        self.varies: BoolArray = np.ones(len(self.sizes), dtype=bool)
        self.varies[self.free : len(ones)] = self._scales > 0

    def _values(self, block: Block) -> FloatArray:
        """Return a few rows with the same covariances as a block's columns."""
        centred = self._fitter.r[self._first :, block.columns]
        return centred @ block.weights / math.sqrt(self.total)

    def _block(self, term: int) -> Block:
        if term not in self._by_term:
            columns = self._outline.columns[term]
            sizes = self._fitter.norms[columns] / math.sqrt(self.total)
            sizes[sizes == 0] = sizes.max(initial=0) or 1
            block = Block(columns, np.diag(1 / sizes))
            if margins := self._outline.margins.get(term):
                lower = _side_by_side(list(map(self._block, margins)))
                block = self._beyond(block, lower)
            self._by_term[term] = self._settled(*self._orthonormal(block))
        return self._by_term[term]

    def _beyond(self, block: Block, lower: Block) -> Block:
        """Return the residuals of a block's regression on another."""
        values = self._values(lower)
        slopes = np.linalg.lstsq(values, self._values(block), rcond=_NEGLIGIBLE)[0]
        columns, weights = _side_by_side([lower, block])
        return Block(columns, weights @ np.vstack([-slopes, np.eye(block.size)]))

    def _orthonormal(
        self, block: Block, least: float = _LEAST_SPREAD
    ) -> tuple[Block, FloatArray]:
        """Standardise a block. Return too the weights of combinations that vanish."""
        values = self._values(block)
        if not values.size:
            return Block(block.columns, block.weights[:, :0]), block.weights
        is_wide = len(values) < block.size
        _, singular, vt = np.linalg.svd(values, full_matrices=is_wide)
        rank = np.count_nonzero(singular > least)
        turned = block.weights @ vt.T
        standardised = Block(block.columns, turned[:, :rank] / singular[:rank])
        return standardised, turned[:, rank:]

    def _settled(self, block: Block, vanishing: FloatArray) -> Block:
        """Give a term the least effect that it can have on levels that a fold lacks.

        For a factor that is the mean of the others, as in ``undetermined``.
        """
        if not (self._fitter.sample.is_fold and block.size and vanishing.size):
            return block
        values = self._everywhere[:, block.columns] - self.centre[block.columns]
        u, singular, vt = np.linalg.svd(values @ vanishing, full_matrices=False)
        is_seen = singular > _NEGLIGIBLE * math.sqrt(len(values))
        overlap = u[:, is_seen].T @ values @ block.weights
        steps = vt[is_seen].T @ (overlap / singular[is_seen, None])
        return Block(block.columns, block.weights - vanishing @ steps)

    @cached_property
    def _everywhere(self) -> FloatArray:
        """A fold's columns on the held-out rows too."""
        sample = self._fitter.sample
        return sample.design.matrix((sample.whole or sample.design).rows)

    def _standardised(
        self, matrix: FloatArray, times: float, is_centred: bool
    ) -> FloatArray:
        """Transform a matrix that has a row for each of the design's columns."""
        result = np.empty((self.sizes.sum(), matrix.shape[1]))
        result[: self._first] = times * matrix[: self._first]
        start = self.free + len(self._scales)
        singles = result[self.free : start]
        # In its default mode, take would go through a copy.
        matrix.take(self._outline.singles, axis=0, out=singles, mode="clip")
        if not is_centred:
            singles -= self.centre[self._outline.singles, None]
        singles *= times * self._scales[:, None]
        for rows, block in self._placed_blocks:
            values = matrix[block.columns]
            if not is_centred:
                values -= self.centre[block.columns, None]
            np.matmul(times * block.weights.T, values, out=result[rows])
        return result

    @cached_property
    def _placed_blocks(self) -> list[tuple[slice, Block]]:
        placed = [(slice(self._first, self.free), self._included)]
        start = self.free + len(self._scales)
        for block in self._blocks:
            placed.append((slice(start, start + block.size), block))
            start += block.size
        return placed

    def of_rows(self, matrix: FloatArray) -> FloatArray:
        """Standardise a design matrix that has a column to each row."""
        return self._standardised(matrix, 1.0, is_centred=not self._first)

    def of_triangle(self) -> tuple[FloatArray, FloatArray]:
        """Return unit columns and a centred response that stand in for the rows."""
        r = self._fitter.r
        columns = self._standardised(r.T, 1 / math.sqrt(self.total), is_centred=True)
        response = r[:, -1] / math.sqrt(self.total)
        if self._first:
            # The triangle's first row holds the means, and the others do not.
            columns[1:, 0] = 0
            response[0] = 0
        return columns, response

    def in_design(self, params: FloatArray) -> tuple[IntArray, FloatArray]:
        """Turn columns of coefficients into the design's. Say too which those are."""
        is_used = np.asarray(params.any(axis=1))
        (singles,) = is_used[self.free : self.free + len(self._scales)].nonzero()
        blocks = [(rows, b) for rows, b in self._placed_blocks if is_used[rows].any()]
        own = self._outline.singles[singles]
        lists = [np.arange(self._first), own, *(block.columns for _, block in blocks)]
        columns = np.unique(np.concatenate(lists))

        result = np.zeros((len(columns), params.shape[1]))
        scaled = params[self.free + singles] * self._scales[singles, None]
        result[np.searchsorted(columns, own)] = scaled
        for rows, block in blocks:
            places = np.searchsorted(columns, block.columns)
            result[places] += block.weights @ params[rows]
        if self._first:
            result[0] = params[0] - self.centre[columns] @ result
        return columns, result


def deviations(fitter: Fitter, columns: IntArray) -> FloatArray:
    """Return some columns' standard deviations, about 0 if there is no intercept."""
    sample = fitter.sample
    total = sample.nobs if sample.weights is None else sample.weights.sum()
    centred = fitter.r[int(sample.design.formula.intercept) :, columns]
    return qr.column_norms(centred) / math.sqrt(total)
