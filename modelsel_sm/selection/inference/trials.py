"""Repeat a selection, as if the winner's linear predictor had come out otherwise.

Least squares adds the change to y. A GLM's working response is its linear predictor,
less any offset, plus a scaled residual. So taking the change off the offset moves that
response in the same way, while the counts or classes stay valid. Either way a model
with all the winner's terms fits as before, and only its coefficients move.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from modelsel_sm.core.abilities import TermSets
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.criterion import Criterion, Scores
from modelsel_sm.core.structure import Structure
from modelsel_sm.families import Family
from modelsel_sm.models.foreign import equivalent_family
from modelsel_sm.paths.combined import Combined
from modelsel_sm.selection.inference.noise import InvalidInferenceError
from modelsel_sm.selection.inference.region import Verdict
from modelsel_sm.selection.members import Member
from modelsel_sm.selection.origin import Origin
from modelsel_sm.selection.scoring import choose, score
from modelsel_sm.structures.best_subset import BestSubset
from modelsel_sm.support.arrays import FloatArray

# With more terms, a proof takes many times as long as a local search.
_MOST_PROVED = 50
_MOST_PROVED_IN_GLM = 20


class Procedure(NamedTuple):
    """All that led from the data to one winner."""

    origin: Origin
    criterion: Criterion
    rule: str

    def check_repeatable(self) -> None:
        for member in self.origin.members:
            if member.foreign is not None and not equivalent_family(member.foreign):
                raise InvalidInferenceError(
                    f"inference must fit every model again, and {member.label!r} is "
                    "not least squares or a GLM. Compare the models on half of the "
                    "data, and fit the winner to the other half."
                )
        is_adjustable = all(s.is_likelihood_based for s in self.origin.structures)
        if not (is_adjustable or self.origin.sample.is_least_squares):
            raise InvalidInferenceError(
                "inference for a GLM needs every candidate to have a likelihood. "
                "Select again without KNN or Estimators."
            )

    def hastened(self, observed: Verdict) -> "Procedure":
        """Leave out the proofs of a large search, if it finds the same without them."""
        sample, structures, *_ = self.origin
        most_terms = _MOST_PROVED if sample.is_least_squares else _MOST_PROVED_IN_GLM
        local = [_without_proofs(structure) for structure in structures]
        if len(sample.design.formula.terms) <= most_terms or local == list(structures):
            return self
        quick = self._replace(origin=Origin(sample, local))
        return quick if quick._on(quick.origin).chosen == observed.chosen else self

    def _on(self, origin: Origin) -> Verdict:
        path = origin.fit()
        return self.verdict(path, score(path, self.criterion))

    def verdict(self, path: Candidates, scores: Scores) -> Verdict:
        names = _identities(path)
        lowest: dict[Hashable, float] = {}
        for name, value in zip(names, scores.values.tolist(), strict=True):
            if value < lowest.get(name, np.inf):
                lowest[name] = value
        return Verdict(names[choose(path, self.criterion, scores, self.rule)], lowest)

    def trial(self, change: FloatArray, family: Family, means: FloatArray) -> Verdict:
        """``change`` is to the linear predictor of a winner with these means."""
        return self._on(self._moved(change, family, means))

    def _moved(self, change: FloatArray, family: Family, means: FloatArray) -> Origin:
        sample, structures, members, *_ = self.origin
        design = sample.design
        families = [member.family or sample.fitted_family for member in members]
        if all(one.is_least_squares for one in [sample.fitted_family, *families]):
            moved = design.with_rows(design.rows, design.y + change)
            return Origin(sample.with_design(moved), structures, members)
        if structures:
            return Origin(sample.with_design(design.with_offset(-change)), structures)

        def moved_member(member: Member, own: Family) -> Member:
            if member.foreign is not None:
                own = equivalent_family(member.foreign) or own
            offset = -change
            if own.link != family.link:
                offset *= own.link.original.deriv(means)
                offset /= family.link.original.deriv(means)
            return Member(member.label, member.design.with_offset(offset), family=own)

        return Origin(sample, members=list(map(moved_member, members, families)))


def _without_proofs(structure: Structure) -> Structure:
    if not isinstance(structure, BestSubset) or structure.exact != "auto":
        return structure
    if structure.nbest == "all" or structure.prune_by is not None:
        return structure
    return replace(structure, exact=False, max_seconds=None)


def _identities(path: Candidates) -> list[Hashable]:
    """Name each candidate by what stays the same when the data change."""
    if isinstance(path, Combined):
        by_part = [_identities(part) for part in path.parts]
        return path.listed(
            [[(number, name) for name in own] for number, own in enumerate(by_part)]
        )
    return list(path.term_names() if isinstance(path, TermSets) else path.keys)
