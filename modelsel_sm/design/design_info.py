"""A layout as patsy describes it, which is what statsmodels reads from a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import patsy

from modelsel_sm.data.columns import FrameLike, Level
from modelsel_sm.data.rows import read_rows
from modelsel_sm.design.coding import AnyReader
from modelsel_sm.design.levels import Coding
from modelsel_sm.formulas.formula import Term, distinct_variables
from modelsel_sm.formulas.syntax import Variable
from modelsel_sm.support.arrays import FloatArray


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


class _Matrix(NamedTuple):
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
    def factor_contrasts(self) -> dict[_PatsyVariable, _Matrix]:
        return {
            variable: _Matrix(contrast.matrix)
            for term, subterms in self.term_codings.items()
            if len(term.factors) == 1 and subterms
            for variable, contrast in subterms[0].contrast_matrices.items()
        }


def describe(
    terms: Sequence[Term],
    readers: Mapping[str, AnyReader],
    spell: Callable[[Variable], str],
) -> patsy.DesignInfo:
    """Have patsy describe the terms. It sees the levels and widths, never the rows."""
    variables = {
        variable.code: _PatsyVariable(readers[variable.code], spell(variable))
        for variable in distinct_variables(chain.from_iterable(terms))
    }
    described = [_PatsyTerm([variables[v.code] for v in term]) for term in terms]
    nowhere = patsy.EvalEnvironment([])
    (info,) = patsy.design_matrix_builders([described], lambda: iter([None]), nowhere)
    return _DesignInfo(info.column_names, info.factor_infos, info.term_codings)
