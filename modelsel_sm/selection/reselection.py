"""A selection made again on a bootstrap sample, so that its winners can be compared.

A coefficient of ``ns(x, df=3)`` or ``poly(x, 2)`` means something only with the knots
or the basis behind it. So every resample keeps those of the whole sample, which never
saw the response. All that does depend on the response is done again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.abilities import Coefficients, TermSets
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.paths.combined import POSITION, combine
from modelsel_sm.paths.foreign import ForeignGLM
from modelsel_sm.paths.formula import FORMULA
from modelsel_sm.paths.ladder import LadderPath
from modelsel_sm.paths.lasso import LassoPath
from modelsel_sm.paths.parts import located, parts_of
from modelsel_sm.paths.search import SearchPath
from modelsel_sm.paths.subset_names import label_of
from modelsel_sm.selection.alignment import align
from modelsel_sm.selection.members import Member
from modelsel_sm.selection.origin import Origin
from modelsel_sm.selection.scoring import fit_path
from modelsel_sm.selection.sources import Source
from modelsel_sm.support.arrays import IntArray


def as_refitted(part: Candidates) -> Candidates:
    """Turn a ``Probit``, say, into the GLM that stands for it in a resample."""
    return part.on(part.sample) if isinstance(part, ForeignGLM) else part


def _same_candidates(path: Path, drawn: IntArray | None) -> Path:
    refitted = path.on(path.sample.take(drawn, relearn=False))
    refitted.name = path.name
    return refitted


@dataclass(frozen=True)
class _SameBasis(Structure):
    """Stands for a structure that would learn a basis of its own from each resample."""

    whole: Path

    def fit(self, sample: Sample) -> Path:
        return _same_candidates(self.whole, sample.sources)


class Reselection(NamedTuple):
    """No more than a worker needs to fit a selection's candidates again."""

    sample: Sample
    structures: Sequence[Structure]
    members: Sequence[Member]
    ladders: dict[int, saving.State]
    """What each structure with a nested basis kept, by its place in the list."""

    @classmethod
    def of(cls, origin: Origin, path: Candidates) -> "Reselection":
        parts = parts_of(path)
        for part in parts:
            if not isinstance(part, Path):
                raise ValueError(
                    "stability must fit every model again, and it cannot fit "
                    f"{part.labels[0]!r}. Compare formulas, or OLS, WLS and GLM fits."
                )
        ladders = {
            number: part.state()
            for number, part in enumerate(parts)
            if isinstance(part, LadderPath)
        }
        sample = replace(origin.sample, n_jobs=1)
        return cls(sample, origin.structures, origin.members, ladders)

    def fitter(self) -> Callable[[IntArray], Candidates]:
        """Return what fits the candidates to the rows at some positions."""
        if self.members:
            whole = Origin(self.sample, members=self.members).fit()
            return lambda drawn: _compared_again(whole, drawn)
        structures = list(self.structures)
        for number, state in self.ladders.items():
            ladder = fit_path(self.sample, [structures[number]], [state])
            structures[number] = _SameBasis(ladder)
        sample = self.sample
        return lambda drawn: fit_path(sample.take(drawn, relearn=False), structures)


def _compared_again(whole: Candidates, drawn: IntArray) -> Candidates:
    parts = [_same_candidates(cast(Path, part), drawn) for part in parts_of(whole)]
    sample = whole.sample.take(drawn, relearn=False)
    # Each part now has the resample's rows, and these must point into those.
    sample.design.rows.columns[POSITION] = np.arange(len(drawn))
    return combine(sample, parts)


class Winner(NamedTuple):
    """A chosen candidate, in words that mean the same in every resample."""

    part: int
    candidate: str
    terms: tuple[str, ...]
    params: dict[str | int, float]
    """Those that are not 0: by name, or for a nested basis by column."""

    @classmethod
    def at(cls, path: Candidates, place: int) -> "Winner":
        number, own_place = located(path, place)
        part = as_refitted(parts_of(path)[number])
        terms: tuple[str, ...] = ()
        if isinstance(path, TermSets):  # it has one spelling for all the parts
            terms = path.term_names()[place]
        elif isinstance(part, TermSets):
            terms = part.term_names()[own_place]
        label = part.labels[own_place]
        if isinstance(part, LassoPath):
            # Each resample has its own penalties, but many keep the same terms.
            label = label_of(terms, part.sample.design)
        return cls(number, label, terms, _params(part, own_place))


def _params(part: Candidates, place: int) -> dict[str | int, float]:
    if not isinstance(part, Coefficients):
        return {}
    keys: Sequence[str | int]
    if isinstance(part, LadderPath):
        values = part.coefficients[:, place]
        keys = range(len(values))
    else:
        keys, values = part.params(place)
    return {keys[i]: float(values[i]) for i in np.flatnonzero(values).tolist()}


def shared_names(path: Candidates, winners: Sequence[Winner]) -> dict[str | int, str]:
    """Match the columns of winners that have designs of their own, as an average does.

    Return the name to use for each, or raise ``NotAveragedError`` if they conflict.
    """
    parts = parts_of(path)
    designs = {}
    for one in winners:
        part = parts[one.part]
        if (one.part, one.terms) in designs:
            continue
        if isinstance(part, SearchPath) and part.fitter.design.indicators:
            places = [part.terms.labels.index(term) for term in one.terms]
            designs[one.part, one.terms] = part.terms.design_with(places, part.fitter)
        elif part.name == FORMULA:
            designs[one.part, one.terms] = part.sample.design
    link = path.sample.fitted_family.link
    sources = [
        Source("", design.layout.labels, design, link, lambda _: ())
        for design in designs.values()
    ]
    is_used = [np.ones(len(source.names), dtype=bool) for source in sources]
    names, places_by_source = align(sources, is_used)
    return {
        own: names[place]
        for source, own_places in zip(sources, places_by_source, strict=True)
        for own, place in zip(source.names, own_places, strict=True)
    }


def column_names(part: Candidates, winner: int | None) -> dict[str | int, str]:
    """Name the keys that ``Winner.params`` can have, in the design's order.

    The first column of ``poly(x, 2)`` is also the first of ``poly(x, 3)``. It is named
    as in the ``winner``, or else as in the simplest candidate that has it.
    """
    if not isinstance(part, LadderPath):
        return {label: label for label in part.sample.design.layout.labels}
    places = [*([] if winner is None else [winner]), *range(len(part))]
    names: dict[int, str] = {}
    for place in places:
        columns = np.sort(part.column_sets[place]).tolist()
        names = dict(zip(columns, part.params(place)[0], strict=True)) | names
    return {column: names[column] for column in sorted(names)}
