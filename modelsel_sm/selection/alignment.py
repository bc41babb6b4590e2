"""Which columns of different designs are the same, so that they can be averaged.

Names cannot tell: x:z is z:x, and an x from one frame may not be the x of another. So
each column is also known by its *mark*: its products with a few fixed random vectors.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modelsel_sm.core.estimates import NotAveragedError
from modelsel_sm.design.design import Design
from modelsel_sm.families.links import Link
from modelsel_sm.formulas.formula import term_label
from modelsel_sm.formulas.syntax import Variable
from modelsel_sm.selection.sources import Source
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray, row_blocks
from modelsel_sm.support.checks import listing

_PROBES = 4
_TOLERANCE = 1e-9
_STILL = "This average can still predict."


class _Column(NamedTuple):
    name: str
    label: str
    """That of the first model that has it."""
    mark: FloatArray | None


def align(
    sources: Sequence[Source], is_used: Sequence[BoolArray]
) -> tuple[list[str], list[IntArray]]:
    """Return the average's names, and the place among them of each source's columns.

    Of several designs, a column that no model uses is left out, and its place is -1.
    """
    _check_links(sources)
    known = _Known(is_compared=len({id(source.design) for source in sources}) > 1)
    places = {}
    # The largest design usually has all the others' columns, in the user's order.
    for i in sorted(range(len(sources)), key=lambda i: -len(sources[i].names)):
        places[i] = known.add(sources[i], is_used[i])
    names = [column.name for column in known.columns]
    return names, [places[i] for i in range(len(sources))]


def _check_links(sources: Sequence[Source]) -> None:
    def words(source: Source) -> str:
        link = source.link
        kind = f"the {link.name} link" if isinstance(link, Link) else f"a {link} model"
        return f"{source.label!r} ({kind})"

    for other in sources[1:]:
        if other.link != sources[0].link:
            raise NotAveragedError(
                f"The coefficients of {words(sources[0])} and {words(other)} are on "
                f"different scales. Compare models of one link and kind. {_STILL}"
            )


class _Known:
    """The distinct columns so far. With one design, their names are enough."""

    def __init__(self, is_compared: bool) -> None:
        self.columns: list[_Column] = []
        self._is_compared = is_compared
        self._by_name: dict[str, int] = {}
        self._by_inputs: dict[frozenset[str], list[int]] = {}
        self._by_term: dict[
            frozenset[Variable], tuple[Source, list[str], set[int]]
        ] = {}

    def add(self, source: Source, is_used: BoolArray) -> IntArray:
        places = np.full(len(source.names), -1)
        design = source.design
        if design is None or not self._is_compared:
            for i, name in enumerate(source.names):
                places[i] = self._place(_Column(name, source.label, None), [])
            return places

        marks = _marks(design)
        for term, columns in design.layout.columns.items():
            if not is_used[columns].any():
                continue
            readers = [design.readers[variable] for variable in term]
            inputs = frozenset(name for reader in readers for name in reader.kinds)
            alike = self._by_inputs.setdefault(inputs, [])
            for i in columns[is_used[columns]].tolist():
                column = _Column(source.names[i], source.label, marks[i])
                places[i] = self._place(column, [k for k in alike if k not in places])
                if places[i] not in alike:
                    alike.append(int(places[i]))
            if is_used[columns].all():
                self._check_coding(source, term, columns, set(places[columns].tolist()))
        return places

    def _place(self, column: _Column, alike: Sequence[int]) -> int:
        """``alike`` has the columns from the same variables of the data."""
        if column.name in self._by_name:
            place = self._by_name[column.name]
            first = self.columns[place]
            if _differ(first.mark, column.mark):
                raise NotAveragedError(
                    f"{column.name!r} is one column in {first.label!r} and another in "
                    f"{column.label!r}, so its coefficients cannot be averaged. Use "
                    f"the same units and contrasts in all the models. {_STILL}"
                )
            return place
        for place in alike:
            if not _differ(self.columns[place].mark, column.mark):
                return place
        self._by_name[column.name] = len(self.columns)
        self.columns.append(column)
        return len(self.columns) - 1

    def _check_coding(
        self,
        source: Source,
        term: tuple[Variable, ...],
        columns: IntArray,
        own: set[int],
    ) -> None:
        names = [source.names[i] for i in columns.tolist()]
        entry = (source, names, own)
        first, first_names, theirs = self._by_term.setdefault(frozenset(term), entry)
        if theirs != own:
            raise NotAveragedError(
                f"The term {term_label(term)!r} has the columns "
                f"{listing(first_names, 3)} in {first.label!r}, but "
                f"{listing(names, 3)} in {source.label!r}, so its coefficients cannot "
                "be averaged. Give every model an intercept, the terms that its "
                f"interactions contain, and the same reference levels. {_STILL}"
            )


def _marks(design: Design) -> FloatArray:
    probes = np.random.default_rng(0).standard_normal((design.nobs, _PROBES))
    blocks = row_blocks(design.nobs, design.layout.width, at_least=256)
    parts = [design.matrix(design.rows.take(rows)).T @ probes[rows] for rows in blocks]
    return np.sum(parts, axis=0)


def _differ(first: FloatArray | None, second: FloatArray | None) -> bool:
    if first is None or second is None:
        return False
    return bool(np.linalg.norm(first - second) > _TOLERANCE * np.linalg.norm(first))
