"""Which terms of an additive model are smoothed, and with how many knots."""

import math
from collections.abc import Collection
from typing import NamedTuple

from modelsel_sm.design.design import Design
from modelsel_sm.formulas.formula import Term
from modelsel_sm.kernels.additive.ends import thin_ends
from modelsel_sm.kernels.additive.knots import distinct_values, place_knots
from modelsel_sm.support.arrays import BoolArray, FloatArray

LEAST_DISTINCT = 5
LEAST_DISTINCT_IF_NAMED = 3
_FEWEST_INTERVALS = 5
_MOST_INTERVALS = 30
_ROWS_PER_INTERVAL = 2
_SHARED_COLUMNS = 160
"""The splines share so many columns, unless that would leave them too few each."""


class Choice(NamedTuple):
    """What the user asked for. Terms go by their place in the formula."""

    smoothed: Collection[int] | None
    included: Collection[int]


class Plan(NamedTuple):
    """What that comes to on some rows."""

    knots: dict[int, FloatArray]
    ranks: dict[int, FloatArray]
    """Of the knots, among the rows."""
    thin_ends: dict[int, BoolArray]
    included: Collection[int]
    plain_width: int
    """The columns of the other terms, and one of ones."""

    @property
    def width(self) -> int:
        return self.plain_width + sum(len(knots) + 2 for knots in self.knots.values())


def is_number(term: Term, design: Design) -> bool:
    """Whether a term is one numeric variable of one column."""
    reader = design.readers[term[0]]
    return len(term) == 1 and reader.levels is None and reader.width == 1


def distinct_of(term: Term, design: Design) -> tuple[FloatArray, FloatArray]:
    return distinct_values(design.readers[term[0]].values(design.rows).ravel())


def make_plan(design: Design, choice: Choice) -> Plan:
    """A variable with too few distinct values, as in some fold, stays a line."""
    terms = design.formula.terms
    places = choice.smoothed
    least = LEAST_DISTINCT_IF_NAMED
    if places is None:
        places = [place for place, term in enumerate(terms) if is_number(term, design)]
        least = LEAST_DISTINCT
    distinct = {}
    for place in sorted(set(places) - set(choice.included)):
        values, ranks = distinct_of(terms[place], design)
        if len(values) >= least:
            distinct[place] = (values, ranks)

    plain = [term for place, term in enumerate(terms) if place not in distinct]
    plain_width = 1 + sum(_width(term, design) for term in plain)
    plan = Plan({}, {}, {}, choice.included, plain_width)
    intervals = _intervals(design.nobs, len(distinct))
    for place, (values, ranks) in distinct.items():
        plan.knots[place], plan.ranks[place] = place_knots(values, ranks, intervals)
        is_thin = thin_ends(values, ranks, design.nobs)
        # With no intercept, the straight line must still reach 0 at the origin.
        plan.thin_ends[place] = is_thin & design.formula.intercept
    return plan


def _intervals(nobs: int, splines: int) -> int:
    """A cubic spline has three more columns than intervals."""
    share = _SHARED_COLUMNS // max(splines, 1) - 3
    most = min(share, nobs // _ROWS_PER_INTERVAL, _MOST_INTERVALS)
    return max(most, _FEWEST_INTERVALS)


def _width(term: Term, design: Design) -> int:
    readers = [design.readers[variable] for variable in term]
    return math.prod(len(own.levels) if own.levels else own.width for own in readers)
