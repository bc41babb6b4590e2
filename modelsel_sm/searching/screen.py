"""Rank all the terms by how much each would help one fit."""

from collections import defaultdict

import numpy as np

from modelsel_sm.kernels.local.quadratic import Quadratic, gains
from modelsel_sm.kernels.subsets.space import Space, Subset
from modelsel_sm.support.arrays import FloatArray, IntArray


class Screen:
    """A term is judged with its margins, so that its coding cannot matter."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._unweighted_squares: FloatArray | None = None
        is_plain = (space.widths == 1) & ~space.marked(list(space.margins))
        by_width: dict[int, dict[int, IntArray]] = defaultdict(dict)
        for term in np.flatnonzero(~is_plain & (space.widths > 0)).tolist():
            columns = space.columns(space.closure([term]))[len(space.fixed) :]
            by_width[len(columns)][term] = columns
        # Blocks of one width make a group, which is computed as one stack.
        terms = [np.flatnonzero(is_plain)]
        self._groups = [space.firsts[is_plain, None]]
        for blocks in by_width.values():
            terms.append(np.array(list(blocks)))
            self._groups.append(np.array(list(blocks.values())))
        self._terms = np.concatenate(terms)

    def best(
        self, quadratic: Quadratic, centre: Subset, count: int
    ) -> tuple[IntArray, IntArray]:
        """Return the terms that would gain most for each column, the best first.

        Those that may join the centre come first, and then its rivals. They are ranked
        apart so that many rivals cannot crowd the others out.
        """
        space = self._space
        terms = self._terms
        columns = space.columns(centre)
        by_group = gains(quadratic, columns, self._groups, self._squares(quadratic))
        merits = np.concatenate(by_group) / space.widths[terms]
        if space.rivals is None:
            return _leading(terms, merits, count), terms[:0]
        may_join = ~space.shut_out_by(centre)[terms]
        is_rival = ~may_join & ~space.is_barred[terms]
        return (
            _leading(terms[may_join], merits[may_join], count),
            _leading(terms[is_rival], merits[is_rival], count),
        )

    def _squares(self, quadratic: Quadratic) -> FloatArray:
        rows, weights, _, _ = quadratic
        if weights is not None:
            return np.einsum("ij,ij,j->i", rows, rows, weights)
        if self._unweighted_squares is None:
            self._unweighted_squares = np.einsum("ij,ij->i", rows, rows)
        return self._unweighted_squares


def _leading(terms: IntArray, merits: FloatArray, count: int) -> IntArray:
    if not len(terms):
        return terms
    best = np.argpartition(-merits, min(count, len(terms) - 1))[:count]
    return terms[best[np.lexsort([terms[best], -merits[best]])]]
