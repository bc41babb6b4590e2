"""Where a selection's candidates came from, in a form to save and fit again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from modelsel_sm import saving
from modelsel_sm.core.path import ROBUST_ADVICE, Path, Structure
from modelsel_sm.core.sample import Sample
from modelsel_sm.design.design import Design
from modelsel_sm.families import pack_family, unpack_family
from modelsel_sm.families.losses import resolve_loss
from modelsel_sm.paths.combined import Stack
from modelsel_sm.selection.members import Member
from modelsel_sm.selection.request import guide
from modelsel_sm.selection.scoring import fit_path


class Source(NamedTuple):
    sample: Sample
    structures: Sequence[Structure] = ()
    members: Sequence[Member] = ()
    found: Sequence[Any] = ()

    def fit(self) -> Path:
        if self.structures:
            return fit_path(self.sample, self.structures, self.found)
        stack = Stack(
            self.sample, [member.path(self.sample) for member in self.members]
        )
        stack.structure, stack.advice = "compare", ROBUST_ADVICE
        return stack

    def state(self, path: Path | None) -> saving.State:
        """``path`` is the fitted one, unless this source was loaded and not fitted."""
        sample, found = self.sample, self.found
        if path is not None and self.structures:
            found = [
                part.found
                for part in (path.parts if isinstance(path, Stack) else [path])
            ]
        return {
            "design": sample.design.state(),
            "family": pack_family(sample.family),
            "sigma": sample.sigma,
            "seed": sample.seed,
            "members": [member.state() for member in self.members],
            "options": saving.pack_code(
                (sample.loss.given, sample.criteria, self.structures, found)
            ),
        }

    @classmethod
    def from_state(cls, state: saving.State) -> "Source":
        design, family = (
            Design.from_state(state["design"]),
            unpack_family(state["family"]),
        )
        loss, criteria, structures, found = saving.unpack_code(state["options"])
        loss = resolve_loss(loss, family, design.classes is not None)
        sample = Sample(
            design, family, loss, guide, state["sigma"], state["seed"], None, criteria
        )
        members = list(map(Member.from_state, state["members"]))
        return cls(sample, structures, members, found)
