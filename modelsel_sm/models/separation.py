"""Name the terms and levels that separate the data."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from modelsel_sm.design.design import Design
from modelsel_sm.families import Family, Response
from modelsel_sm.formulas.formula import Term, term_label
from modelsel_sm.kernels.columns import Columns
from modelsel_sm.models.solver import Solver
from modelsel_sm.support.arrays import BoolArray, IntArray
from modelsel_sm.support.checks import listing

_MOST_NAMED = 4


def describe_separation(design: Design | None, family: Family) -> str:
    """Return words such as " by g (y is always 0 at the level 'c')"."""
    if design is None:
        return ""
    response = Response.of(design.y, design.weights, design.trials, design.offset())
    solver = Solver(family, response)
    if _is_pure(solver, np.zeros(design.nobs, dtype=int)).all():
        return f", since {_always(design, design.y[0])}"
    causes = list(_causes(design, solver))
    terms = design.formula.terms
    if not causes and len(terms) > _MOST_NAMED:
        return f" by a combination of some of its {len(terms)} terms"
    if not causes:
        return f" by a combination of {listing(map(term_label, terms), _MOST_NAMED)}"
    named = causes[:_MOST_NAMED]
    if len(causes) > _MOST_NAMED:
        named.append("and others")
    return f" by {', '.join(named)}"


def _causes(design: Design, solver: Solver) -> Iterator[str]:
    """Yield each term that separates the data by itself, unless a part of it does."""
    named: list[Term] = []
    for term in sorted(design.formula.terms, key=len):
        if any(set(part) <= set(term) for part in named):
            continue
        levels = _pure_levels(design, solver, term)
        if levels or _separates_alone(design, solver, term):
            named.append(term)
            yield term_label(term) + (f" ({levels})" if levels else "")


def _always(design: Design, value: float) -> str:
    label = design.formula.response.label
    if design.classes is not None:
        return f"{label} is always {design.classes[int(value)]!r}"
    if value >= 0:
        return f"{label} is always {value:g}"
    return f"{label} is never positive"


def _is_pure(solver: Solver, cells: IntArray) -> BoolArray:
    """Mark the cells whose responses all lie at the same end of the range."""
    counts = np.bincount(cells)
    at_an_end = solver.objective.may_vanish
    at_top = np.bincount(cells, at_an_end & (solver.response.y > 0))
    at_bottom = np.bincount(cells, at_an_end & (solver.response.y <= 0))
    return np.maximum(at_top, at_bottom) == counts


def _pure_levels(design: Design, solver: Solver, term: Term) -> str:
    """Describe the levels of a factor or an indicator where y is always at one end."""
    columns = []
    for variable in term:
        reader = design.readers[variable]
        values = reader.values(design.rows)
        if reader.levels is not None:
            columns.append(np.array(reader.levels, dtype=object)[values.astype(int)])
        elif reader.width == 1 and len(np.unique(values)) == 2:
            columns.append(values)
        else:
            return ""
    cells, levels = pd.factorize(pd.MultiIndex.from_arrays(columns), sort=False)
    by_response: dict[str, list[object]] = {}
    for cell in np.flatnonzero(_is_pure(solver, cells)).tolist():
        level = levels[cell][0] if len(term) == 1 else ":".join(map(str, levels[cell]))
        words = _always(design, design.y[cells == cell][0])
        by_response.setdefault(words, []).append(level)
    phrases = [f"{words} at {listing(found)}" for words, found in by_response.items()]
    return "; ".join(phrases)


def _separates_alone(design: Design, solver: Solver, term: Term) -> bool:
    if design.formula.terms == (term,):
        return True
    alone = design.with_formula(replace(design.formula, terms=(term,)))
    columns = Columns.spanning(alone.matrix(), solver.response.weights)
    return solver.with_fixed_shape().fit(columns).is_separated
