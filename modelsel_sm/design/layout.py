"""Which columns each term has, and how to fill them in.

Names and order are those of ``smf.ols``. In ``y ~ x + x:g``, where g has the levels a,
b and c, each term is one *product* of *parts*, and a part has one column for each of
its suffixes::

    Intercept    no parts                    Intercept
    x            x                           x
    x:g          x, and g's reduced coding   x:g[T.b], x:g[T.c]

A term such as ``x`` or ``x:z``, whose variables are one number each, is *simple*. It
has one column, named as it is. Wide formulas have little else, so no parts are made
for those.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import patsy

from modelsel_sm.data.columns import Kind
from modelsel_sm.data.rows import Rows, Values
from modelsel_sm.design.coding import AnyReader, Part, Products, code_terms, whole
from modelsel_sm.design.design_info import describe
from modelsel_sm.design.readers import Reader
from modelsel_sm.formulas.formula import Formula, Term
from modelsel_sm.formulas.syntax import Variable
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_Spelling: TypeAlias = Literal["code", "label", "name"]

_Picks: TypeAlias = list[tuple[Part, int]]
"""For one column of a product, which column of each part it is made from."""


class _Copies(NamedTuple):
    """Columns of the data that go into the matrix as they are, and their terms."""

    names: list[str]
    places: IntArray

    @classmethod
    def of(cls, names: Mapping[int, str]) -> "_Copies":
        return cls(list(names.values()), np.fromiter(names, int, len(names)))


class Layout:
    """The columns of a formula. With ``indicators``, every level has its own."""

    def __init__(
        self,
        formula: Formula,
        readers: Mapping[Variable, AnyReader],
        indicators: bool = False,
    ) -> None:
        self._variables = formula.variables
        self._readers = {v.code: readers[v] for v in self._variables}
        self._written: list[Term] = list(formula.terms)
        if formula.intercept:
            self._written.insert(0, ())
        self._terms, self._products = self._code(indicators)
        widths = np.ones(len(self._terms), dtype=int)
        for place, products in self._products.items():
            widths[place] = sum(map(_product_width, products))
        stops = widths.cumsum()
        self._starts = stops - widths
        self.width = int(widths.sum())
        spans = map(slice, self._starts.tolist(), stops.tolist())
        columns = map(np.arange(self.width).__getitem__, spans)
        self.columns: dict[Term, IntArray] = dict(
            zip(self._terms, columns, strict=True)
        )
        """The columns of each term, in order. The intercept is the empty term."""

    def _code(self, indicators: bool) -> tuple[list[Term], dict[int, Products]]:
        """Order the terms. Return too, by place, the products of all but the simple."""
        terms = self._written
        compound = {
            code: reader
            for code, reader in self._readers.items()
            if reader.width != 1 or reader.levels is not None
        }
        if not compound:
            return terms, {}
        factors = {code for code, one in compound.items() if one.levels is not None}
        coded: dict[Term, Products] = {}
        if factors and not indicators:
            terms, coded = code_terms(terms, self._readers, factors)
        places = {
            place: term
            for place, term in enumerate(terms)
            for variable in term
            if variable.code in compound
        }
        return terms, {
            place: coded[term] if term in coded else self._whole(term)
            for place, term in places.items()
        }

    def _whole(self, term: Term) -> Products:
        return [[whole(self._readers[variable.code]) for variable in term]]

    def _term_names(self, spelling: _Spelling) -> list[str]:
        spell = attrgetter(spelling)
        return [":".join(map(spell, term)) or "Intercept" for term in self._terms]

    def _column_names(self, spelling: _Spelling, term_names: list[str]) -> list[str]:
        spell = attrgetter(spelling)
        names = []
        done = 0
        for place, products in self._products.items():
            names += term_names[done:place]
            names += [_name(picks, spell) for picks in _combinations(products)]
            done = place + 1
        return names + term_names[done:]

    def _unambiguous(self, spelling: _Spelling) -> tuple[_Spelling, list[str]]:
        """Use quoted names where a column is called, say, 'Intercept' or 'x:z'."""
        terms = self._term_names(spelling)
        names = self._column_names(spelling, terms)
        if len(set(terms)) == len(terms) and len(set(names)) == len(names):
            return spelling, names
        return "code", self._column_names("code", self._term_names("code"))

    @cached_property
    def names(self) -> list[str]:
        """The names of a fit's coefficients."""
        return self._unambiguous("name")[1]

    @cached_property
    def labels(self) -> list[str]:
        """The same with plain column names, for tables."""
        return self._unambiguous("label")[1]

    @cached_property
    def design_info(self) -> patsy.DesignInfo:
        """What ``anova_lm`` and the like read from a statsmodels model."""
        spelling, _ = self._unambiguous("name")
        return describe(self._written, self._readers, attrgetter(spelling))

    def positions_in(self, variable: Variable) -> IntArray:
        """For each column, which of the variable's columns it is built on, or -1."""
        if self._variables == [variable]:
            first = -1 if () in self.columns else 0
            return np.arange(first, first + self.width)
        positions = []
        for place, term in enumerate(self._terms):
            products = self._products.get(place, self._whole(term))
            for picks in _combinations(products):
                by_variable = {part.reader.variable: i for part, i in picks}
                positions.append(by_variable.get(variable, -1))
        return np.array(positions)

    def matrix(self, rows: Rows, spare: int = 0) -> FloatArray:
        """Build the matrix, column-major, and then ``spare`` unfilled columns."""
        matrix = np.empty((self.width + spare, len(rows)))
        places = np.flatnonzero(~self._copy_blocks(rows, matrix)).tolist()
        needed = {v.code for place in places for v in self._terms[place]}
        # In the formula's order, so that the first faulty variable takes the blame.
        values = {
            code: self._readers[code].values(rows)
            for code in filter(needed.__contains__, self._readers)
        }
        for place, start in zip(places, self._starts[places].tolist(), strict=True):
            if place not in self._products:
                _multiply(self._terms[place], values, matrix[start])
                continue
            for parts in self._products[place]:
                stop = start + _product_width(parts)
                matrix[start:stop] = _product(parts, values)
                start = stop
        return matrix.T

    def _copy_blocks(self, rows: Rows, matrix: FloatArray) -> BoolArray:
        """Fill in the terms that the rows hold in blocks, and mark those."""
        is_copied = np.zeros(len(self._terms), dtype=bool)
        for block in rows.blocks:
            names, places = self._copies[block.kind]
            is_copied[places] |= block.copy_into(matrix, names, self._starts[places])
        return is_copied

    @cached_property
    def _copies(self) -> dict[Kind, _Copies]:
        numbers: dict[int, str] = {}
        booleans: dict[int, str] = {}
        for place, term in enumerate(self._terms):
            column = term[0].column if len(term) == 1 else None
            if column is None or not isinstance(self._readers[term[0].code], Reader):
                continue
            if place not in self._products:
                numbers[place] = column
            elif _is_indicator_of_true(self._products[place]):
                booleans[place] = column
        return {"numbers": _Copies.of(numbers), "booleans": _Copies.of(booleans)}


def _is_indicator_of_true(products: Products) -> bool:
    """Whether a lone factor has just the column that a boolean has by default."""
    if len(products) != 1:
        return False
    ((reader, _, suffixes),) = products[0]
    return suffixes == ["[T.True]"] and isinstance(reader, Reader) and reader.is_boolean


def _combinations(products: Products) -> Iterator[_Picks]:
    """Yield the picks of each column. The first part varies fastest."""
    for parts in products:
        # itertools varies the last fastest, so the parts go in backwards.
        ranges = [range(len(part.suffixes)) for part in reversed(parts)]
        for picks in itertools.product(*ranges):
            yield list(zip(parts, picks[::-1], strict=True))


def _name(picks: _Picks, spell: Callable[[Variable], str]) -> str:
    words = [spell(part.reader.variable) + part.suffixes[i] for part, i in picks]
    return ":".join(words) or "Intercept"


def _product_width(parts: list[Part]) -> int:
    return math.prod([len(part.suffixes) for part in parts])


def _multiply(term: Term, values: Mapping[str, Values], out: FloatArray) -> None:
    """Write the one column of a simple term."""
    # A basis of one column has two dimensions.
    columns = [values[variable.code].ravel() for variable in term]
    if len(columns) < 2:
        out[:] = columns[0] if columns else 1.0
        return
    product = columns[0]
    for column in columns[1:]:
        product = np.multiply(product, column, out=out)


def _product(parts: list[Part], values: Mapping[str, Values]) -> FloatArray | float:
    """Multiply out the columns of some variables, one column to a row."""
    product: FloatArray | float = 1.0
    for order, (reader, contrast, _) in enumerate(parts):
        block = values[reader.variable.code].T
        if contrast is not None:
            # Two more rows: for the code of an unseen level, and for -1, a missing one.
            unseen = contrast[0] if reader.shares is None else reader.shares @ contrast
            coding = np.vstack([contrast, unseen, np.full_like(unseen, np.nan)])
            block = coding.T.take(block, axis=1)
        if order:
            # pairs[j, i] is column j of this part times column i of the product so far.
            pairs = np.atleast_2d(block)[:, None] * np.atleast_2d(product)
            new_width, old_width, nobs = pairs.shape
            block = pairs.reshape(new_width * old_width, nobs)
        product = block
    return product
