"""Polynomials of rising degree."""

import math
from collections.abc import Sequence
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
from modelsel_sm.design.design import Design
from modelsel_sm.formulas.syntax import Variable, joined
from modelsel_sm.paths.ladder import LadderPath, default_width, fit_default_range
from modelsel_sm.paths.ladder_basis import Ladder, find_variables
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_count, listing

_MOST_COLUMNS = 5000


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
        return LadderPath.fit(sample, self._ladder(sample, state["top"]), state["fits"])

    def _ladder(self, sample: Sample, top: int | None) -> Ladder:
        """Return the basis up to ``top``, or by default over the usual range."""
        readers = find_variables(self.variable, sample.design, "Polynomial")
        expanded = [reader.variable for reader in readers]
        through_origin = _lacks_margin(sample.design, expanded)
        variables = [reader.values(sample.design.rows) for reader in readers]
        distinct = [distinct_values(x) for x in variables]
        limits = [
            highest_degree(values, through_origin and len(expanded) == 1)
            for values, _ in distinct
        ]
        asked = self if top is None else replace(self, max_degree=top)
        degree = asked._degree(sample, expanded, limits)

        def learn(variables: Sequence[FloatArray], distinct: Sequence = ()) -> Poly:
            basis = Poly()
            basis.learn(
                variables,
                distinct or list(map(distinct_values, variables)),
                degree,
                through_origin,
            )
            return basis

        inside = joined(", ", expanded)
        template = "poly({{}}, {}{}{})".format
        keyword = "degree=" if len(expanded) > 1 else ""
        option = ", through_origin=True" if through_origin else ""
        return Ladder(
            "degree",
            readers,
            exponents(len(expanded), degree).sum(axis=1)
            if degree
            else np.empty(0, dtype=int),
            lambda step: inside.inside(template(keyword, step, option)),
            learn(variables, distinct) if degree else None,
            learn,
            is_complete=degree == min(limits),
        )

    def _degree(
        self, sample: Sample, expanded: Sequence[Variable], limits: Sequence[int]
    ) -> int:
        def width(degree: int) -> int:
            return math.comb(degree + len(expanded), degree) - 1

        limit, label = min(
            zip(limits, (variable.label for variable in expanded), strict=True)
        )
        if self.max_degree is None:
            return min(
                limit,
                max(
                    d
                    for d in range(1, 51)
                    if d == 1 or width(d) <= default_width(sample.nobs)
                ),
            )
        if self.max_degree > limit and not sample.is_fold:
            raise ValueError(
                f"max_degree={self.max_degree} needs {self.max_degree + 1} distinct "
                f"values of {label!r}, but there are {limit + 1}. "
                f"Use max_degree={limit} or less."
            )
        if width(self.max_degree) > _MOST_COLUMNS:
            raise ValueError(
                f"max_degree={self.max_degree} makes {width(self.max_degree):,} "
                f"columns, and the limit is {_MOST_COLUMNS:,}. "
                "Use a lower degree or fewer variables."
            )
        return min(self.max_degree, limit)


def _lacks_margin(design: Design, expanded: Sequence[Variable]) -> bool:
    """Whether centring would change the model, as in ``y ~ 0 + x`` or ``y ~ x:g``."""
    terms = [frozenset(term) for term in design.formula.terms]
    partners = [
        {term - {variable} for term in terms if variable in term}
        for variable in expanded
    ]
    if any(others != partners[0] for others in partners):
        raise ValueError(
            f"For a total degree, {listing(f.label for f in expanded)} must enter the "
            "formula alike and never in one term. "
            "Write y ~ x + z: the products come with the degree."
        )
    others = [term for term in terms if term.isdisjoint(expanded)] + [
        frozenset()
    ] * design.formula.intercept
    return not all(
        any(
            margin <= term
            and all(design.readers[f].levels is not None for f in term - margin)
            for term in others
        )
        for margin in partners[0]
    )
