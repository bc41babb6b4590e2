"""Give one name to a term that compared formulas spell differently.

``x:z`` is ``z:x``, and if ``g`` holds labels then ``C(g)`` is ``g``.
"""

from collections.abc import Hashable, Sequence

from modelsel_sm.core.abilities import TermSets
from modelsel_sm.design.design import Design
from modelsel_sm.formulas.syntax import Variable, quote


def all_terms(parts: Sequence[TermSets]) -> list[str]:
    """Return every term of any part, once."""
    names = (name for spelling in _spellings(parts) for name in spelling.values())
    return list(dict.fromkeys(names))


def term_names(parts: Sequence[TermSets]) -> list[list[tuple[str, ...]]]:
    """Return the terms of each candidate of each part."""
    return [
        [
            tuple(dict.fromkeys(map(spelling.__getitem__, own)))
            for own in part.term_names()
        ]
        for part, spelling in zip(parts, _spellings(parts), strict=True)
    ]


def _spellings(parts: Sequence[TermSets]) -> list[dict[str, str]]:
    """Map each part's names for its terms to those of the first part that has them."""
    first: dict[Hashable, str] = {}
    spellings = []
    for part in parts:
        design = part.sample.design
        labels = part.all_terms()
        meanings: Sequence[Hashable] = labels
        if len(labels) == len(design.formula.terms):
            meanings = [
                frozenset(_meaning(variable, design) for variable in term)
                for term in design.formula.terms
            ]
        pairs = zip(labels, meanings, strict=True)
        spellings.append({label: first.setdefault(own, label) for label, own in pairs})
    return spellings


def _meaning(variable: Variable, design: Design) -> Hashable:
    reader = design.readers[variable]
    if reader.levels is not None and len(reader.kinds) == 1:
        (column,) = reader.kinds
        calls = (
            f"{function}({quote(column)}{end}"
            for function in ("C", "factor", "relevel")
            for end in "),"
        )
        if variable.column or variable.code.startswith(tuple(calls)):
            return column, frozenset(reader.levels)
    return variable.code
