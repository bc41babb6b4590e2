"""A formula's terms as the space that a search moves in."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from modelsel_sm.core.sample import Sample
from modelsel_sm.design.design import Design
from modelsel_sm.design.layout import Layout
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.fitting.diagnosis import TermDiagnosis
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.formulas.formula import (
    Term,
    Variable,
    parse_terms,
    term_code,
    term_label,
)
from modelsel_sm.kernels import qr
from modelsel_sm.kernels.subsets.space import Space, Subset
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray
from modelsel_sm.support.checks import suggestion


def as_names(names: str | Iterable[object]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def find_terms(names: Sequence[str], design: Design, argument: str) -> list[Term]:
    """Find terms of the formula, each given by its plain name or in formula syntax."""
    by_label = {term_label(term): term for term in design.formula.terms}
    by_variables = {frozenset(term): term for term in design.formula.terms}
    found: list[Term | None] = []
    for name in map(str, names):
        try:
            parsed = (
                [by_label[name]]
                if name in by_label
                else parse_terms(name, design.kinds)
            )
        except ValueError:
            parsed = [()]
        found += [by_variables.get(frozenset(term)) for term in parsed]
        if None in found:
            raise ValueError(
                f"{argument} names {name!r}, which is not a term of the formula. "
                f"{suggestion(name, by_label)}"
            )
    return [term for term in found if term]


class Terms:
    """A formula's terms, split into those always in and those that are searched."""

    def __init__(
        self,
        sample: Sample,
        include: Sequence[str],
        hierarchy: bool,
        max_terms: int | None,
    ) -> None:
        design = sample.design
        self.design = design
        self.all = design.formula.terms
        sets = [frozenset(term) for term in self.all]
        place = {term: i for i, term in enumerate(sets)}
        needs = np.zeros((len(sets), len(sets)), dtype=bool)
        for i, term in enumerate(sets if hierarchy else ()):
            if len(term) > 1:
                needs[i] = [other < term for other in sets]
        self._needs = needs
        self._place = place

        is_included = self.closure(find_terms(include, design, "include"))
        self.included = np.flatnonzero(is_included).tolist()
        self.free = np.flatnonzero(~is_included).tolist()
        if max_terms is not None and max_terms < len(self.included):
            raise ValueError(
                f"max_terms={max_terms} is less than the {len(self.included)} terms "
                f"that include brings in. Use max_terms={len(self.included)} or more."
            )
        self.max_free = len(self.free)
        if max_terms is not None:
            self.max_free = min(max_terms - len(self.included), len(self.free))
        if not self._keeps_coding(sets, hierarchy):
            # patsy recodes a factor whose margin is absent, always to span every level.
            design = design.with_indicators(intercept=design.formula.intercept)
        self.fitter = make_fitter(sample, design)
        self._diagnosis: TermDiagnosis | None = None
        self._spaces: dict[tuple[Layout, int], Space] = {}

    def closure(self, terms: Sequence[Term]) -> BoolArray:
        """Mark some terms and all that they need."""
        is_in = np.zeros(len(self.all), dtype=bool)
        is_in[[self._place[frozenset(term)] for term in terms]] = True
        return is_in | self._needs[is_in].any(axis=0)

    def _keeps_coding(
        self, sets: Sequence[frozenset[Variable]], hierarchy: bool
    ) -> bool:
        """Whether each term has the same columns in every subset that contains it."""
        always: set[frozenset[Variable]] = (
            {frozenset()} if self.design.formula.intercept else set()
        )
        present = always.union(sets) if hierarchy else always
        readers = self.design.readers
        return all(
            term - {variable} in present
            for term in sets
            for variable in term
            if readers[variable].levels is not None
        )

    def space(self, fitter: Fitter) -> Space:
        layout = fitter.design.layout
        key = (layout, self.max_free)
        if key not in self._spaces:
            intercept_width = 1 if self.design.formula.intercept else 0
            fixed: list[IntArray] = [np.arange(intercept_width)]
            fixed += [layout.columns[self.all[i]] for i in self.included]
            blocks = [layout.columns[self.all[i]] for i in self.free]
            needs = np.ascontiguousarray(self._needs[self.free][:, self.free])
            if len(self._spaces) > 2:  # each fold may have a layout of its own
                self._spaces.clear()
            self._spaces[key] = Space(
                np.concatenate(fixed), blocks, needs, self.max_free
            )
        return self._spaces[key]

    def diagnosis(self, fitter: Fitter) -> TermDiagnosis:
        """Return what the full model says of the noise, which every subset shares."""
        if self._diagnosis is None or self._diagnosis.fitter is not fitter:
            self._diagnosis = TermDiagnosis(fitter, self.space(fitter))
        return self._diagnosis

    def ranks(
        self, subsets: Sequence[Subset], fitter: Fitter | None = None
    ) -> IntArray:
        """Return the rank of each subset, by default in the whole sample."""
        fitter = fitter or self.fitter
        space = self.space(fitter)
        return np.array(
            [len(fitter.factorise(space.columns(subset)).columns) for subset in subsets]
        )

    def loses_rank(self, fitter: Fitter) -> bool:
        """Whether another sample determines other coefficients than the whole one."""
        everything = [tuple(range(len(self.free)))]
        return bool(self.ranks(everything, fitter) != self.ranks(everything))

    def sizing_triangle(self, fitter: Fitter) -> FloatArray:
        """Return a fold's triangle, with each term as large as in the whole sample.

        A column that the fold leaves aliased gets a row of its own, with a response of
        0. That only fixes a coefficient that was free, so no fit changes.
        """
        if fitter is self.fitter or not self.loses_rank(fitter):
            return fitter.r
        lost: list[int] = []
        whole_widths = self.space(self.fitter).widths
        space = self.space(fitter)
        for term in np.flatnonzero(whole_widths > 1).tolist():
            margins = tuple(np.flatnonzero(space.needs[term]).tolist())
            steps = [margins, (*margins, term)]
            lacking = int(np.diff(self.ranks(steps) - self.ranks(steps, fitter))[0])
            block = space.blocks[term]
            is_kept = fitter.factorise(space.columns(steps[1])).is_kept
            aliased = block[~is_kept[len(is_kept) - len(block) :]]
            lost += aliased[: max(lacking, 0)].tolist()
        rows = np.zeros((len(lost), len(fitter.norms)))
        norms = fitter.norms[lost]
        rows[np.arange(len(lost)), lost] = np.where(norms > 0, norms, 1)
        return qr.merged([fitter.r, rows]) if lost else fitter.r

    def places(self, subset: Subset) -> list[int]:
        """Return a subset's places in the formula, with the included terms."""
        if not self.included:
            return list(subset)
        return sorted(self.included + [self.free[term] for term in subset])

    @cached_property
    def labels(self) -> list[str]:
        labels = list(map(term_label, self.all))
        if len(set(labels)) == len(labels):
            return labels
        return list(map(term_code, self.all))

    @cached_property
    def columns(self) -> int:
        """The number of columns, as a model would code them, besides the intercept."""
        width = self.design.layout.width
        return width - 1 if self.design.formula.intercept else width

    @property
    def is_wide(self) -> bool:
        return 2 * self.columns > self.fitter.saturation
