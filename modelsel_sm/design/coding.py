"""The order of a formula's terms, and how each codes its factors, as patsy has them.

Terms with the same numeric variables form a *group*. A factor drops a level only where
the rest of its group already spans it, so groups never affect one another, and patsy
is asked only where factors interact. ``y ~ x:g + z + g + x`` becomes::

    no numbers    Intercept, g[T.b], g[T.c]
    x             x, x:g[T.b], x:g[T.c]
    z             z
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import patsy

from modelsel_sm.bases.patsy_internals import contrast_matrix, pick_codings
from modelsel_sm.design.levels import Coding
from modelsel_sm.design.readers import Expansion, Reader
from modelsel_sm.formulas.formula import Term, TermKey, term_key
from modelsel_sm.support.arrays import FloatArray

AnyReader: TypeAlias = Reader | Expansion


class Part(NamedTuple):
    """One variable's share of a product of columns."""

    reader: AnyReader
    contrast: FloatArray | None
    suffixes: list[str]


Products: TypeAlias = list[list[Part]]
"""The columns of one term: one or more products of parts."""


def whole(reader: AnyReader) -> Part:
    """Return all of a variable's columns, which for a factor are its indicators."""
    if reader.levels is None:
        suffixes = [f"[{i}]" for i in range(reader.width)] if reader.width > 1 else [""]
        return Part(reader, None, suffixes)
    if reader.contrasts and reader.contrasts[1][0].shape[1] < len(reader.levels):
        return Part(reader, *reader.contrasts[1])
    suffixes = [f"[{level}]" for level in reader.levels]
    return Part(reader, np.eye(len(reader.levels)), suffixes)


def code_terms(
    terms: Sequence[Term], readers: Mapping[str, AnyReader], factors: set[str]
) -> tuple[list[Term], dict[Term, Products]]:
    """Return the terms in order, and the products of those that have a factor.

    ``readers`` go by the variables' codes, and ``factors`` are the categorical ones.
    """
    ordered = []
    products = {}
    coder = _Coder(readers, factors)
    for group in _groups(terms, factors):
        if len(group) > 1 or _has_factor(group[0], factors):
            group.sort(key=len)
            products.update(coder.code(group))
        ordered += group
    return ordered, products


def _has_factor(term: Term, factors: Collection[str]) -> bool:
    if len(term) == 1:
        return term[0].code in factors
    return any(variable.code in factors for variable in term)


def _groups(terms: Sequence[Term], factors: Collection[str]) -> list[list[Term]]:
    """Group terms by their numeric variables. The group that has none comes first."""
    groups: dict[TermKey, list[Term]] = {term_key(()): []}
    for term in terms:
        numbers = term
        if _has_factor(term, factors):
            numbers = tuple(v for v in term if v.code not in factors)
        groups.setdefault(term_key(numbers), []).append(term)
    return [group for group in groups.values() if group]


def _pick(factors: list[list[str]]) -> Iterable[list[dict[str, bool]]]:
    """For each term of a group, say which factors keep every level in each product."""
    if any(len(own) > 1 for own in factors):
        return pick_codings(factors)
    # Lone factors share only the constant, which the group's first term spans.
    return ([dict.fromkeys(own, not place)] for place, own in enumerate(factors))


class _Coder:
    """Codes groups, and shares each contrast among factors with the same levels."""

    def __init__(self, readers: Mapping[str, AnyReader], factors: set[str]) -> None:
        self._readers = readers
        self._factors = factors
        self._treatments: dict[tuple[str, bool], Coding] = {}

    def code(self, group: Sequence[Term]) -> dict[Term, Products]:
        factors = [[v.code for v in term if v.code in self._factors] for term in group]
        picks = zip(group, factors, _pick(factors), strict=True)
        return {
            term: [self._parts(term, is_full) for is_full in codings]
            for term, own_factors, codings in picks
            if own_factors
        }

    def _parts(self, term: Term, is_full: Mapping[str, bool]) -> list[Part]:
        parts = []
        for variable in term:
            reader = self._readers[variable.code]
            if reader.levels is None:
                parts.append(whole(reader))
            elif variable.code in is_full:
                coding = self._coding(reader, is_full[variable.code])
                parts.append(Part(reader, *coding))
        return parts

    def _coding(self, reader: AnyReader, is_full: bool) -> Coding:
        if reader.contrasts:
            return reader.contrasts[is_full]
        # The levels (0, 1) and (False, True) are equal, but are not spelt alike.
        key = (repr(reader.levels), is_full)
        if key not in self._treatments:
            levels = reader.levels or ()
            coded = contrast_matrix(patsy.Treatment, levels, is_full=is_full)
            self._treatments[key] = (coded.matrix, coded.column_suffixes)
        return self._treatments[key]
