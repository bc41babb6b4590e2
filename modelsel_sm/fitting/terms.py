"""A formula's terms as the space that a search moves in."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np

from modelsel_sm.core.sample import Sample
from modelsel_sm.design.design import Design
from modelsel_sm.design.layout import Layout
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.fitting.constraints import (
    UNCONSTRAINED,
    Constraints,
    KeptApart,
    Others,
    all_needs,
    excluded_pairs,
)
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.fitting.term_diagnosis import TermDiagnosis
from modelsel_sm.formulas.formula import (
    Term,
    Variable,
    parse_terms,
    term_code,
    term_label,
)
from modelsel_sm.kernels import qr
from modelsel_sm.kernels.subsets.rivals import Rivals
from modelsel_sm.kernels.subsets.space import Space, Subset
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray
from modelsel_sm.support.checks import suggestion


def as_names(names: str | Iterable[object]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def find_terms(names: Sequence[str], design: Design, argument: str) -> list[Term]:
    """Find terms of the formula, each given by its plain name or in formula syntax."""
    if not names:
        return []
    by_label = {term_label(term): term for term in design.formula.terms}
    by_variables = {frozenset(term): term for term in design.formula.terms}
    found: list[Term | None] = []
    for name in map(str, names):
        try:
            parsed = (
                [by_label[name]]
                if name in by_label
                else parse_terms(name, design.kinds, design.formula.terms)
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
        constraints: Constraints = UNCONSTRAINED,
    ) -> None:
        design = sample.design
        self.design = design
        self.all = design.formula.terms
        self.constraints = constraints
        self._margins: Others = self._contained if hierarchy else {}
        self._needs = self._margins
        if constraints.requires:
            self._needs = all_needs(
                self._margins, constraints.requires, self._find, self.labels
            )

        is_included = self.closure(find_terms(include, design, "include"))
        self.included = np.flatnonzero(is_included).tolist()
        self.free = np.flatnonzero(~is_included).tolist()
        self._excluded = np.empty((0, 2), dtype=int)
        if constraints.exclude:
            self._excluded = excluded_pairs(
                constraints.exclude, self._needs, is_included, self._find, self.labels
            )
        if max_terms is not None and max_terms < len(self.included):
            raise ValueError(
                f"max_terms={max_terms} is less than the {len(self.included)} terms "
                f"that include brings in. Use max_terms={len(self.included)} or more."
            )
        self.max_free = len(self.free)
        if max_terms is not None:
            self.max_free = min(max_terms - len(self.included), len(self.free))
        if not self._keeps_coding(hierarchy):
            # patsy recodes a factor whose margin is absent, always to span every level.
            design = design.with_indicators(intercept=design.formula.intercept)
        self.fitter = make_fitter(sample, design)
        self._diagnosis: TermDiagnosis | None = None
        self._spaces: dict[Layout | Fitter, Space] = {}
        # A fold's correlations differ by chance, which is no fault of the options.
        if constraints.max_correlation is not None and not sample.is_fold:
            self.kept_apart.check_included(np.flatnonzero(is_included), self.labels)

    @cached_property
    def _place(self) -> dict[frozenset[Variable], int]:
        return {frozenset(term): place for place, term in enumerate(self.all)}

    def _find(self, names: Sequence[str], argument: str) -> list[int]:
        found = find_terms(as_names(names), self.design, argument)
        return [self._place[frozenset(term)] for term in found]

    @cached_property
    def _contained(self) -> Others:
        return {
            place: margins
            for place, term in enumerate(self.all)
            if len(term) > 1 and (margins := self._contained_in(term))
        }

    def _contained_in(self, term: Term) -> list[int]:
        """Return the places of the other terms that an interaction contains."""
        if 2 ** len(term) > len(self.all):
            whole = frozenset(term)
            return [place for other, place in self._place.items() if other < whole]
        parts = (
            frozenset(part)
            for count in range(1, len(term))
            for part in combinations(term, count)
        )
        return sorted(self._place[part] for part in parts if part in self._place)

    def closure(self, terms: Sequence[Term]) -> BoolArray:
        """Mark some terms and all that they need."""
        is_in = np.zeros(len(self.all), dtype=bool)
        for term in terms:
            place = self._place[frozenset(term)]
            is_in[[place, *self._needs.get(place, ())]] = True
        return is_in

    def _keeps_coding(self, hierarchy: bool) -> bool:
        """Whether each term has the same columns in every subset that contains it."""
        readers = self.design.readers.items()
        factors = {
            variable for variable, reader in readers if reader.levels is not None
        }

        def is_always_in(margin: frozenset[Variable]) -> bool:
            if not margin:
                return self.design.formula.intercept
            return hierarchy and margin in self._place

        return not factors or all(
            is_always_in(frozenset(term) - {factor})
            for term in self.all
            for factor in factors.intersection(term)
        )

    def space(self, fitter: Fitter) -> Space:
        layout = fitter.design.layout
        # Each fold learns its own correlations, and may have a layout of its own.
        key = layout if self.constraints.max_correlation is None else fitter
        if key not in self._spaces:
            if len(self._spaces) > 2:
                self._spaces.clear()
            space = self._space_of(layout, self._needs)
            self._spaces[key] = replace(space, rivals=self._rivals(fitter, space))
        if self._spaces[key].max_terms != self.max_free:
            self._spaces[key] = replace(self._spaces[key], max_terms=self.max_free)
        return self._spaces[key]

    def _space_of(self, layout: Layout, needs: Others) -> Space:
        intercept_width = 1 if self.design.formula.intercept else 0
        fixed: list[IntArray] = [np.arange(intercept_width)]
        fixed += [layout.columns[self.all[i]] for i in self.included]
        blocks = [layout.columns[self.all[i]] for i in self.free]
        margins = self._among_free(needs)
        return Space(np.concatenate(fixed), blocks, margins, self.max_free)

    def _among_free(self, needs: Others) -> dict[int, Subset]:
        """Return what the free terms need of one another, by number among those."""
        if not needs:
            return {}
        number = {place: term for term, place in enumerate(self.free)}
        margins = {
            number[place]: tuple(number[other] for other in own if other in number)
            for place, own in needs.items()
            if place in number
        }
        return {term: own for term, own in margins.items() if own}

    @cached_property
    def kept_apart(self) -> KeptApart:
        """The pairs that are kept apart in the whole sample."""
        return self._kept_apart_in(self.fitter)

    def _kept_apart_in(self, fitter: Fitter) -> KeptApart:
        limit = self.constraints.max_correlation
        return KeptApart(fitter, self._excluded, limit, self._contained, self._needs)

    def _rivals(self, fitter: Fitter, space: Space) -> Rivals | None:
        if not self.constraints.exclude and self.constraints.max_correlation is None:
            return None
        is_whole = fitter is self.fitter
        apart = self.kept_apart if is_whole else self._kept_apart_in(fitter)
        free = np.array(self.free, dtype=int)
        included = np.array(self.included, dtype=int)
        rivals = Rivals(apart, free, included, space.margins)
        return None if rivals.is_idle else rivals

    def diagnosis(self, fitter: Fitter) -> TermDiagnosis:
        """Return what the full model says of the noise, which every subset shares."""
        if self._diagnosis is None or self._diagnosis.fitter is not fitter:
            space = self.space(fitter)
            if self.constraints.requires:  # which must change no subset's score
                space = self._space_of(fitter.design.layout, self._margins)
            self._diagnosis = TermDiagnosis(fitter, space)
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
        if not self.fitter.has_full_model:
            return True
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
            margins = space.margins.get(term, ())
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

    def design_with(self, places: Sequence[int], fitter: Fitter) -> Design:
        """Return the design of the formula that has just the terms at these places."""
        own = tuple(self.all[place] for place in places)
        return fitter.design.with_formula(replace(fitter.design.formula, terms=own))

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
