"""The names of subsets, and of their columns."""

from collections.abc import Sequence

from modelsel_sm.core.estimates import NotAveragedError
from modelsel_sm.design.design import Design
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.formulas.formula import Term, term_label
from modelsel_sm.kernels.subsets.space import Space, Subset
from modelsel_sm.support.checks import listing

_PLUS = " + "


def label_of(names: Sequence[str], design: Design) -> str:
    """Return the table's label for a subset with the terms of these names."""
    empty = "(intercept)" if design.formula.intercept else "(empty)"
    return _PLUS.join(names) or empty


def subset_named(label: str, terms: Terms, space: Space) -> Subset | None:
    """Read a label as the table would write it. A term's own may have a plus in it."""
    rest = "" if label == label_of((), terms.design) else label + _PLUS
    places = set()
    for place, name in enumerate(terms.labels):
        if rest.startswith(name + _PLUS):
            rest = rest.removeprefix(name + _PLUS)
            places.add(place)
    if rest or not places.issuperset(terms.included):
        return None
    subset = tuple(term for term, place in enumerate(terms.free) if place in places)
    return subset if _is_admissible(subset, space) else None


def _is_admissible(subset: Subset, space: Space) -> bool:
    """Whether a search could take its terms, one at a time."""
    taken: list[int] = []
    while ready := set(subset).intersection(space.addable(taken).tolist()):
        taken.append(min(ready))
    return len(taken) == len(subset)


def check_coding(terms: Terms, space: Space) -> None:
    """Require that each term has the same columns in every subset that contains it.

    More terms can only take levels from a factor, so the smallest such subset tells.
    """
    design = terms.design
    for subset in [(), *(space.closure([term]) for term in range(len(space)))]:
        smallest = terms.design_with(terms.places(subset), terms.fitter)
        for term in smallest.formula.terms:
            alone = _names(smallest, term)
            if alone != _names(design, term):
                raise NotAveragedError(
                    f"The term {term_label(term)!r} has the columns "
                    f"{listing(_names(design, term), 3)} in the full model, but "
                    f"{listing(alone, 3)} in some subsets, so its coefficients cannot "
                    "be averaged. Keep the intercept and hierarchy=True, or include "
                    "the terms that it is coded against. This average can still "
                    "predict."
                )


def _names(design: Design, term: Term) -> list[str]:
    layout = design.layout
    return [layout.labels[column] for column in layout.columns[term].tolist()]
