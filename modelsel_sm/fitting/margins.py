"""Whether a basis may be shifted by a constant, and leave its model as it was."""

from collections.abc import Sequence

from modelsel_sm.design.design import Design
from modelsel_sm.formulas.syntax import Variable
from modelsel_sm.support.checks import listing

_Term = frozenset[Variable]


def lacks_margin(design: Design, expanded: Sequence[Variable]) -> bool:
    """Whether centring would change the model, as in ``y ~ 0 + x`` or ``y ~ x:g``."""
    terms = [frozenset(term) for term in design.formula.terms]
    # Centring x in the term x:g adds a multiple of g, which is called its margin.
    margins = [
        {term - {variable} for term in terms if variable in term}
        for variable in expanded
    ]
    if any(others != margins[0] for others in margins):
        raise ValueError(
            f"For a total degree, {listing(f.label for f in expanded)} must enter the "
            "formula alike and never in one term. "
            "Write y ~ x + z: the products come with the degree."
        )
    untouched = [term for term in terms if term.isdisjoint(expanded)]
    if design.formula.intercept:
        untouched.append(frozenset())
    return not all(_is_spanned(margin, untouched, design) for margin in margins[0])


def _is_spanned(margin: _Term, terms: Sequence[_Term], design: Design) -> bool:
    """Whether some term is the margin, alone or crossed with factors."""

    def is_factor(variable: Variable) -> bool:
        return design.readers[variable].levels is not None

    return any(margin <= term and all(map(is_factor, term - margin)) for term in terms)
