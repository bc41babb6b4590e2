"""Polynomials of rising degree."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from modelsel_sm import saving
from modelsel_sm.bases.polynomials import (
    Poly,
    distinct_values,
    exponents,
    highest_degree,
)
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.fitting.margins import lacks_margin
from modelsel_sm.formulas.syntax import Variable, joined
from modelsel_sm.paths.ladder import LadderPath, default_width, fit_default_range
from modelsel_sm.paths.ladder_basis import Ladder, find_variables
from modelsel_sm.support.arrays import FloatArray, IntArray
from modelsel_sm.support.checks import check_count

_MOST_COLUMNS = 5000
_HIGHEST_DEFAULT_DEGREE = 50

_Distinct = tuple[FloatArray, IntArray]
"""A variable's distinct values, and where each starts among the sorted rows."""


@dataclass(frozen=True)
class Polynomial(Structure):
    """Replace a variable by ``poly(variable, d)``, for each degree d from 0.

    Degree 0 deletes the variable's terms, and degree 1 is the formula as written.

    Parameters
    ----------
    variable : str or list of str, optional
        A variable of the formula, such as ``"x"`` or ``"log(x)"``. A list means
        total degree. By default, the formula's only numeric predictor.
    max_degree : int, optional
        By default the basis stops at min(50, 2∛n) columns, or at what the distinct
        values allow. It goes on, up to n/2 columns, while each further degree cuts the
        error by a quarter.

    Examples
    --------
    >>> sel = ms.select(
    ...     "mpg ~ horsepower + C(origin)",
    ...     auto,
    ...     ms.Polynomial("horsepower", max_degree=4),
    ... )
    >>> sel.table.formula[2]
    'mpg ~ poly(horsepower, 2) + C(origin)'
    """

    variable: str | Sequence[str] | None = None
    max_degree: int | None = None

    is_likelihood_based = True

    def __post_init__(self) -> None:
        if isinstance(self.variable, int) and self.max_degree is None:
            raise TypeError(
                f"variable={self.variable} must be text. "
                f"For a degree, write max_degree={self.variable}."
            )
        check_count("max_degree", self.max_degree, 0, optional=True)
        if isinstance(self.variable, list):
            object.__setattr__(self, "variable", tuple(self.variable))

    def fit(self, sample: Sample) -> Path:
        if self.max_degree is None:
            return fit_default_range(sample, self._ladder)
        return LadderPath.fit(sample, self._ladder(sample, self.max_degree))

    def restore(self, sample: Sample, state: saving.State) -> Path:
        return LadderPath.fit(sample, self._ladder(sample, state["top"]), state)

    def _ladder(self, sample: Sample, top: int | None) -> Ladder:
        """Return the basis up to ``top``, or by default over the usual range."""
        readers = find_variables(self.variable, sample.design, "Polynomial")
        expanded = [reader.variable for reader in readers]
        through_origin = lacks_margin(sample.design, expanded)
        variables = [reader.values(sample.design.rows) for reader in readers]
        distinct = [distinct_values(x) for x in variables]
        skips_zero = through_origin and len(expanded) == 1
        limits = [highest_degree(values, skips_zero) for values, _ in distinct]
        asked = self if top is None else replace(self, max_degree=top)
        degree = asked._degree(sample, expanded, limits)

        def learn(
            variables: Sequence[FloatArray], distinct: Sequence[_Distinct] = ()
        ) -> Poly:
            if not distinct:
                distinct = [distinct_values(x) for x in variables]
            basis = Poly()
            basis.learn(variables, distinct, degree, through_origin)
            return basis

        return Ladder(
            word="degree",
            replaced=readers,
            steps=_column_degrees(len(expanded), degree),
            variable_at=_poly_call(expanded, through_origin),
            basis=learn(variables, distinct) if degree > 0 else None,
            relearn=learn,
            is_complete=degree == min(limits),
        )

    def _degree(
        self, sample: Sample, expanded: Sequence[Variable], limits: Sequence[int]
    ) -> int:
        """Return the degree to stop at, given the highest each variable allows."""
        labels = [variable.label for variable in expanded]
        limit, label = min(zip(limits, labels, strict=True))
        if self.max_degree is None:
            return min(limit, _default_degree(len(expanded), sample.nobs))
        if self.max_degree > limit and not sample.is_fold:
            raise ValueError(
                f"max_degree={self.max_degree} needs {self.max_degree + 1} distinct "
                f"values of {label!r}, but there are {limit + 1}. "
                f"Use max_degree={limit} or less."
            )
        width = _width(len(expanded), self.max_degree)
        if width > _MOST_COLUMNS:
            raise ValueError(
                f"max_degree={self.max_degree} makes {width:,} "
                f"columns, and the limit is {_MOST_COLUMNS:,}. "
                "Use a lower degree or fewer variables."
            )
        return min(self.max_degree, limit)


def _width(n_variables: int, degree: int) -> int:
    """Count the products of powers up to a total degree, less the constant."""
    return math.comb(degree + n_variables, degree) - 1


def _default_degree(n_variables: int, nobs: int) -> int:
    """Return the highest degree within the default width, and at least 1."""
    most_columns = default_width(nobs)
    degrees = range(1, _HIGHEST_DEFAULT_DEGREE + 1)
    narrow_enough = [d for d in degrees if _width(n_variables, d) <= most_columns]
    return max(narrow_enough, default=1)


def _column_degrees(n_variables: int, degree: int) -> IntArray:
    """Return the total degree of each column of the basis."""
    if degree == 0:
        return np.empty(0, dtype=int)
    return exponents(n_variables, degree).sum(axis=1)


def _poly_call(
    expanded: Sequence[Variable], through_origin: bool
) -> Callable[[int], Variable]:
    """Spell the basis of each degree for a formula, as in ``poly(x, z, degree=2)``."""
    inputs = joined(", ", expanded)
    keyword = "degree=" if len(expanded) > 1 else ""
    option = ", through_origin=True" if through_origin else ""
    return lambda degree: inputs.inside(f"poly({{}}, {keyword}{degree}{option})")
