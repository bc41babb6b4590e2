"""Which columns each term has, and how to fill them in.

patsy decides how factors are coded, so names and order are those of ``smf.ols``. It
sees only the levels and widths, never the rows.

In ``y ~ x + x:g``, where g has the levels a, b and c, each term is one *product* of
*parts*, and a part has one column for each of its suffixes::

    Intercept    no parts                    Intercept
    x            x                           x
    x:g          x, and g's reduced coding   x:g[T.b], x:g[T.c]
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import patsy

from modelsel_sm.data.columns import FrameLike, Level
from modelsel_sm.data.rows import Rows, Values, read_rows
from modelsel_sm.design.levels import Coding
from modelsel_sm.design.readers import Expansion, Reader
from modelsel_sm.formulas.formula import Formula, Term
from modelsel_sm.formulas.syntax import Variable
from modelsel_sm.support.arrays import FloatArray, IntArray

AnyReader: TypeAlias = Reader | Expansion

_Spelling: TypeAlias = Literal["code", "label", "name"]
_SPELL: dict[_Spelling, Callable[[Variable], str]] = {
    "code": lambda variable: variable.code,
    "label": lambda variable: variable.label,
    "name": lambda variable: variable.name,
}


class _Part(NamedTuple):
    """One variable's share of a product of columns."""

    reader: AnyReader
    contrast: FloatArray | None
    suffixes: list[str]


@dataclass
class _Contrast:
    """A stored coding, in the form that patsy asks for."""

    codings: list[Coding]

    def code_without_intercept(self, levels: Sequence[Level]) -> patsy.ContrastMatrix:
        return patsy.ContrastMatrix(*self.codings[0])

    def code_with_intercept(self, levels: Sequence[Level]) -> patsy.ContrastMatrix:
        return patsy.ContrastMatrix(*self.codings[1])


@dataclass(eq=False)
class _PatsyVariable:
    """A reader under patsy's protocol for a variable, which it calls a factor."""

    reader: AnyReader
    spelling: str
    origin = None

    def name(self) -> str:
        return self.spelling

    def memorize_passes_needed(self, state: object, eval_env: object) -> int:
        return 0

    def eval(self, state: object, data: FrameLike | None) -> object:
        """Read the data. With none, show patsy only the width or the levels."""
        reader = self.reader
        values = None if data is None else reader.values(read_rows(data, reader.kinds))
        if reader.levels is None:
            return np.zeros((1, reader.width)) if values is None else values
        # The code of a missing level is -1, which picks the None.
        choices = (*reader.levels, None)
        labels = [] if values is None else [choices[code] for code in values]
        contrast = _Contrast(reader.contrasts) if reader.contrasts else None
        return patsy.builtins.C(labels, contrast, reader.levels)


class _PatsyTerm(patsy.Term):
    """A term that statsmodels can also read as one of formulaic's."""

    __hash__ = patsy.Term.__hash__

    def __str__(self) -> str:
        return self.name()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, patsy.Term):
            return super().__eq__(other)
        # formulaic writes the intercept as 1.
        return not self.factors and str(other) == "1"


class _Coding(NamedTuple):
    """A factor's contrast, under formulaic's protocol."""

    matrix: FloatArray

    def get_coding_matrix(self, reduced_rank: bool) -> FloatArray:
        return self.matrix


class _DesignInfo(patsy.DesignInfo):
    """patsy's description of a design, with the names that formulaic has for its parts.

    statsmodels reads a model's spec as that of the engine which is set at the time,
    whichever engine made it.
    """

    get_slice = patsy.DesignInfo.slice
    structure = ()

    @property
    def model_spec(self) -> "_DesignInfo":
        return self

    @property
    def encoder_state(self) -> dict[_PatsyVariable, tuple[str, dict[str, object]]]:
        infos = self.factor_infos.items()
        return {
            variable: (info.type, {"categories": info.categories})
            for variable, info in infos
        }

    @property
    def factor_contrasts(self) -> dict[_PatsyVariable, _Coding]:
        return {
            variable: _Coding(contrast.matrix)
            for term, subterms in self.term_codings.items()
            if len(term.factors) == 1 and subterms
            for variable, contrast in subterms[0].contrast_matrices.items()
        }


class Layout:
    """The columns of a formula. With ``indicators``, every level has its own."""

    def __init__(
        self,
        formula: Formula,
        readers: Mapping[Variable, AnyReader],
        indicators: bool = False,
    ) -> None:
        self._readers = readers
        self._variables = formula.variables
        self._terms: list[Term] = list(formula.terms)
        if formula.intercept:
            self._terms.insert(0, ())
        self._products: list[list[_Part]] = []
        self.columns: dict[Term, IntArray] = {}
        """The columns of each term, in order. The intercept is the empty term."""
        self.width = 0
        is_numeric = all(readers[v].levels is None for v in self._variables)
        # patsy is slow with many terms, and is needed only to choose contrasts.
        if indicators or is_numeric:
            for term in self._terms:
                self._add(term, [[_whole(readers[variable]) for variable in term]])
        else:
            self._add_as_patsy_codes()

    def _add_as_patsy_codes(self) -> None:
        terms = {frozenset(term): term for term in self._terms}
        for coded, subterms in self._ask_patsy("code").term_codings.items():
            variables = frozenset(each.reader.variable for each in coded.factors)
            products = [
                [_coded(subterm, each) for each in subterm.factors]
                for subterm in subterms
            ]
            self._add(terms[variables], products)

    def _add(self, term: Term, products: list[list[_Part]]) -> None:
        start = self.width
        for parts in products:
            self._products.append(parts)
            self.width += _product_width(parts)
        self.columns[term] = np.arange(start, self.width)

    def _ask_patsy(self, spelling: _Spelling) -> patsy.DesignInfo:
        spell = _SPELL[spelling]
        variables = {
            variable: _PatsyVariable(self._readers[variable], spell(variable))
            for variable in self._variables
        }
        terms = [
            _PatsyTerm([variables[variable] for variable in term])
            for term in self._terms
        ]
        nowhere = patsy.EvalEnvironment([])
        return patsy.design_matrix_builders([terms], lambda: iter([None]), nowhere)[0]

    def _combinations(self) -> list[list[tuple[_Part, int]]]:
        """For each column, its column in each variable. The first varies fastest."""
        combinations = []
        for parts in self._products:
            # itertools varies the last fastest, so the parts go in backwards.
            ranges = [range(len(part.suffixes)) for part in reversed(parts)]
            for picks in itertools.product(*ranges):
                combinations.append(list(zip(parts, picks[::-1], strict=True)))
        return combinations

    def _spelled(self, spelling: _Spelling) -> list[str]:
        spell = _SPELL[spelling]
        names = []
        for combination in self._combinations():
            words = [spell(p.reader.variable) + p.suffixes[i] for p, i in combination]
            names.append(":".join(words) or "Intercept")
        return names

    def _unambiguous(self, spelling: _Spelling) -> _Spelling:
        """Use quoted names where a column is called, say, 'Intercept' or 'x:z'."""
        spell = _SPELL[spelling]
        terms = {":".join(map(spell, term)) or "Intercept" for term in self._terms}
        if len(terms) < len(self._terms):
            return "code"
        return spelling if len(set(self._spelled(spelling))) == self.width else "code"

    @cached_property
    def names(self) -> list[str]:
        """The names of a fit's coefficients."""
        return self._spelled(self._unambiguous("name"))

    @cached_property
    def labels(self) -> list[str]:
        """The same with plain column names, for tables."""
        return self._spelled(self._unambiguous("label"))

    @cached_property
    def design_info(self) -> patsy.DesignInfo:
        """What ``anova_lm`` and the like read from a statsmodels model."""
        info = self._ask_patsy(self._unambiguous("name"))
        return _DesignInfo(info.column_names, info.factor_infos, info.term_codings)

    def positions_in(self, variable: Variable) -> IntArray:
        """For each column, which of the variable's columns it is built on, or -1."""
        if self._variables == [variable]:
            first = -1 if () in self.columns else 0
            return np.arange(first, first + self.width)
        picks = [
            {p.reader.variable: i for p, i in columns}
            for columns in self._combinations()
        ]
        return np.array([pick.get(variable, -1) for pick in picks])

    def matrix(self, rows: Rows, spare: int = 0) -> FloatArray:
        """Build the matrix, column-major, and then ``spare`` unfilled columns."""
        matrix = np.empty((self.width + spare, len(rows)))
        readers = [self._readers[variable] for variable in self._variables]
        values = {reader: reader.values(rows) for reader in readers}
        start = 0
        for parts in self._products:
            stop = start + _product_width(parts)
            matrix[start:stop] = _product(parts, values)
            start = stop
        return matrix.T


def _whole(reader: AnyReader) -> _Part:
    if reader.levels is None:
        suffixes = [f"[{i}]" for i in range(reader.width)] if reader.width > 1 else [""]
        return _Part(reader, None, suffixes)
    if reader.contrasts and reader.contrasts[1][0].shape[1] < len(reader.levels):
        return _Part(reader, *reader.contrasts[1])
    suffixes = [f"[{level}]" for level in reader.levels]
    return _Part(reader, np.eye(len(reader.levels)), suffixes)


def _coded(subterm: patsy.SubtermInfo, variable: _PatsyVariable) -> _Part:
    if variable.reader.levels is None:
        return _whole(variable.reader)
    coding = subterm.contrast_matrices[variable]
    return _Part(variable.reader, coding.matrix, coding.column_suffixes)


def _product_width(parts: list[_Part]) -> int:
    width = 1
    for part in parts:
        width *= len(part.suffixes)
    return width


def _product(
    parts: list[_Part], values: Mapping[AnyReader, Values]
) -> FloatArray | float:
    """Multiply out the columns of some variables, one column to a row."""
    product: FloatArray | float = 1.0
    for order, (reader, contrast, _) in enumerate(parts):
        block = values[reader].T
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
