"""Which columns each term has, and how to fill them in.

patsy decides how factors are coded, so names and order are those of ``smf.ols``. It
sees only the levels and widths, never the rows.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import patsy

from modelsel_sm.data.rows import Rows, read_rows
from modelsel_sm.design.readers import Expansion, Reader
from modelsel_sm.formulas.formula import Formula, Term
from modelsel_sm.formulas.syntax import Variable
from modelsel_sm.support.arrays import FloatArray, IntArray

AnyReader: TypeAlias = Reader | Expansion


class _Part(NamedTuple):
    """One variable's share of a product of columns."""

    reader: AnyReader
    contrast: FloatArray | None
    suffixes: list[str]


@dataclass
class _Contrast:
    """A stored coding, in the form that patsy asks for."""

    codings: list[tuple[FloatArray, list[str]]]

    def code_without_intercept(self, levels: Any) -> patsy.ContrastMatrix:
        return patsy.ContrastMatrix(*self.codings[0])

    def code_with_intercept(self, levels: Any) -> patsy.ContrastMatrix:
        return patsy.ContrastMatrix(*self.codings[1])


@dataclass(eq=False)
class _PatsyVariable:
    """A reader under patsy's factor protocol."""

    reader: AnyReader
    spelling: str
    origin = None

    def name(self) -> str:
        return self.spelling

    def memorize_passes_needed(self, state: Any, eval_env: Any) -> int:
        return 0

    def eval(self, state: Any, data: Any) -> Any:
        reader = self.reader
        values = None if data is None else reader.values(read_rows(data, reader.kinds))
        if reader.levels is None:
            return np.zeros((1, reader.width)) if values is None else values
        labels = (
            [] if values is None else [(*reader.levels, None)[code] for code in values]
        )
        contrast = reader.contrasts and _Contrast(reader.contrasts)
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
        self._terms: list[Term] = [()] * formula.intercept + list(formula.terms)
        self._products: list[list[_Part]] = []
        self.columns: dict[Term, IntArray] = {}
        """The columns of each term, in order. The intercept is the empty term."""
        self.width = 0
        if indicators or all(
            readers[variable].levels is None for variable in self._variables
        ):
            for term in self._terms:
                self._add(term, [[_whole(readers[variable]) for variable in term]])
            return
        terms = {frozenset(term): term for term in self._terms}
        for coded, subterms in self._ask_patsy("code").term_codings.items():
            term = terms[
                frozenset(variable.reader.variable for variable in coded.factors)
            ]
            self._add(
                term,
                [
                    [_coded(sub, variable) for variable in sub.factors]
                    for sub in subterms
                ],
            )

    def _add(self, term: Term, products: list[list[_Part]]) -> None:
        start = self.width
        for parts in products:
            self._products.append(parts)
            self.width += _product_width(parts)
        self.columns[term] = np.arange(start, self.width)

    def _ask_patsy(self, spelling: str) -> patsy.DesignInfo:
        variables = {
            f: _PatsyVariable(self._readers[f], getattr(f, spelling))
            for f in self._variables
        }
        terms = [
            _PatsyTerm([variables[variable] for variable in term])
            for term in self._terms
        ]
        nowhere = patsy.EvalEnvironment([])
        return patsy.design_matrix_builders([terms], lambda: iter([None]), nowhere)[0]

    def _combinations(self) -> list[list[tuple[_Part, int]]]:
        """For each column, its column in each variable. The first varies fastest."""
        return [
            list(zip(parts, picks[::-1], strict=True))
            for parts in self._products
            for picks in itertools.product(
                *(range(len(part.suffixes)) for part in parts[::-1])
            )
        ]

    def _spelled(self, spelling: str) -> list[str]:
        return [
            ":".join(
                getattr(p.reader.variable, spelling) + p.suffixes[i]
                for p, i in combination
            )
            or "Intercept"
            for combination in self._combinations()
        ]

    def _unambiguous(self, spelling: str) -> str:
        """Use quoted names where a column is called, say, 'Intercept' or 'x:z'."""
        terms = {
            ":".join(getattr(f, spelling) for f in term) or "Intercept"
            for term in self._terms
        }
        is_clear = (
            len(terms) == len(self._terms)
            and len(set(self._spelled(spelling))) == self.width
        )
        return spelling if is_clear else "code"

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
            return np.arange(self.width) - (() in self.columns)
        picks = [
            {p.reader.variable: i for p, i in columns}
            for columns in self._combinations()
        ]
        return np.array([pick.get(variable, -1) for pick in picks])

    def matrix(self, rows: Rows, spare: int = 0) -> FloatArray:
        """Build the matrix, column-major, and then ``spare`` unfilled columns."""
        matrix = np.empty((self.width + spare, len(rows)))
        values = {
            reader: reader.values(rows)
            for reader in map(self._readers.get, self._variables)
            if reader
        }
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
    return _Part(
        reader, np.eye(len(reader.levels)), [f"[{level}]" for level in reader.levels]
    )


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


def _product(parts: list[_Part], values: Mapping[AnyReader, Any]) -> Any:
    """Multiply out the columns of some variables, one column to a row."""
    product: Any = 1.0
    for order, (reader, contrast, _) in enumerate(parts):
        block = values[reader].T
        if contrast is not None:
            unseen = contrast[0] if reader.shares is None else reader.shares @ contrast
            block = np.vstack([contrast, unseen, np.full_like(unseen, np.nan)]).T.take(
                block, axis=1
            )
        if order:
            pairs = np.atleast_2d(block)[:, None] * np.atleast_2d(product)
            block = pairs.reshape(pairs.shape[0] * pairs.shape[1], pairs.shape[2])
        product = block
    return product
