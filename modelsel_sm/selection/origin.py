"""Where a selection's candidates came from, in a form to save and fit again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from modelsel_sm import saving
from modelsel_sm.core.abilities import Saved
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.hooks import unwrap
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.criteria.registry import resolve
from modelsel_sm.design.design import Design
from modelsel_sm.families import pack_family, unpack_family
from modelsel_sm.families.losses import resolve_loss
from modelsel_sm.paths.combined import combine
from modelsel_sm.paths.parts import parts_of
from modelsel_sm.selection.members import Member
from modelsel_sm.selection.request import as_structures, scorer_for
from modelsel_sm.selection.scoring import fit_path


def snapshot(frame: pd.DataFrame) -> pd.DataFrame:
    """Share a frame's columns, so that sorting it or replacing one changes nothing."""
    return frame.copy(deep=False)


class Origin(NamedTuple):
    sample: Sample
    structures: Sequence[Structure] = ()
    members: Sequence[Member] = ()
    states: Sequence[saving.State | None] = ()
    """In a loaded selection, what the path of each structure or member kept."""
    data: pd.DataFrame | None = None
    """What the user gave, for columns that are named later. It is not saved."""

    def fit(self) -> Candidates:
        if self.structures:
            return fit_path(self.sample, self.structures, self.states)
        has_foreign_fits = any(member.foreign is not None for member in self.members)
        sample = replace(self.sample, has_foreign_fits=has_foreign_fits)
        states = self.states or [None] * len(self.members)
        pairs = zip(self.members, states, strict=True)
        path = combine(sample, [member.path(sample, state) for member, state in pairs])
        path.name = "compare"
        return path

    def state(self, path: Candidates | None) -> saving.State:
        """``path`` is the fitted one, unless this origin was loaded and not fitted."""
        sample = self.sample
        states = self.states
        if path is not None:
            states = [
                p.state() if isinstance(p, Saved) else None for p in parts_of(path)
            ]
        criteria = tuple(map(unwrap, sample.criteria))
        structures = tuple(map(unwrap, self.structures))
        options = (sample.loss.given, criteria, structures, states)
        return {
            "design": sample.design.state(),
            "family": pack_family(sample.family),
            "sigma": sample.sigma,
            "seed": sample.seed,
            "is_survey": sample.is_survey,
            "members": [member.state() for member in self.members],
            "options": saving.pack_code(options),
        }

    @classmethod
    def from_state(cls, state: saving.State) -> "Origin":
        design = Design.from_state(state["design"])
        family = unpack_family(state["family"])
        loss, criteria, structures, states = saving.unpack_code(state["options"])
        sample = Sample(
            design,
            family,
            resolve_loss(loss, family, design.classes is not None),
            scorer_for,
            sigma=state["sigma"],
            seed=state["seed"],
            is_survey=state["is_survey"],
            criteria=tuple(map(resolve, criteria)),
        )
        members = list(map(Member.from_state, state["members"]))
        return cls(
            sample, as_structures(structures) if structures else (), members, states
        )
