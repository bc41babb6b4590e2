"""The models given to ``compare``: what each is, and the family that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from modelsel_sm import saving
from modelsel_sm.core.candidates import Candidates, Model
from modelsel_sm.core.sample import Sample
from modelsel_sm.design.design import Design
from modelsel_sm.families import (
    LEAST_SQUARES,
    Family,
    Response,
    pack_family,
    resolve_family,
    unpack_family,
)
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.models import compat, foreign
from modelsel_sm.models.api import (
    design_of_fit,
    family_of,
    flaw_of,
    is_plain,
    make_model,
)
from modelsel_sm.models.arguments import GivenAs
from modelsel_sm.models.foreign_design import design_of_foreign
from modelsel_sm.models.foreign_saving import pack_foreign, unpack_foreign
from modelsel_sm.paths.foreign import foreign_candidate
from modelsel_sm.paths.formula import FormulaPath, UsersFit
from modelsel_sm.support.checks import warn


class Member(NamedTuple):
    """One of the models given to ``compare``."""

    label: str
    design: Design
    given_as: GivenAs = "formula"
    family: Family | None = None
    """None stands for the family of the whole comparison."""
    estimates: saving.State | None = None
    """Those of the user's own OLS, WLS or GLM fit, if it is the one that is scored."""
    options: Mapping[str, Any] = {}
    """The options of ``fit`` that it had, in case it must be fitted again."""
    foreign: Model = None
    """Or the fit itself, if it is of any other kind."""

    def path(self, sample: Sample, state: saving.State | None) -> Candidates:
        response = sample.design
        design = replace(self.design, y=response.y, classes=response.classes)
        own = replace(sample, design=design, family=self.family or sample.family)
        if self.foreign is not None:
            return foreign_candidate(own, self.label, self.foreign)
        fitter = make_fitter(own)
        fitter.restore(None if state is None else state["fits"])
        given = UsersFit(self.given_as, self.estimates, self.options)
        return FormulaPath(fitter, self.label, given)

    def measure(self) -> str:
        """Say what kind of number the likelihood is. Only like kinds compare."""
        design = self.design
        if self.foreign is not None:
            return foreign.measure_of(self.foreign, design)
        response = Response.of(design.y, design.weights, design.trials)
        return (self.family or LEAST_SQUARES).measure(response)

    def state(self) -> saving.State:
        return {
            **self._asdict(),
            "design": self.design.state(),
            "family": pack_family(self.family),
            "options": dict(self.options),
            "foreign": self.foreign and pack_foreign(self.foreign),
        }

    @classmethod
    def from_state(cls, state: saving.State) -> "Member":
        design = Design.from_state(state["design"])
        packed = state["foreign"]
        return cls(
            label=state["label"],
            design=design,
            given_as=state["given_as"],
            family=unpack_family(state["family"]),
            estimates=state["estimates"],
            options=state["options"],
            foreign=packed and unpack_foreign(packed, design, state["given_as"]),
        )


def member_of_fit(fit: Model, number: int, namespace: Mapping[str, Any]) -> Member:
    # A scale given as a number is part of the fit, and no family's likelihood has it.
    if is_plain(fit) and not isinstance(getattr(fit.model, "scaletype", None), float):
        return _plain_member(fit, _label(fit, number), namespace)
    foreign.check_has_likelihood(fit)
    return _foreign_member(fit, _label(fit, number), namespace)


def _label(fit: Model, number: int) -> str:
    text = str(getattr(fit.model, "formula", f"model {number}"))
    return " ".join(text.split())


def _foreign_member(fit: Model, label: str, namespace: Mapping[str, Any]) -> Member:
    design, given_as = design_of_foreign(fit, namespace)
    if not foreign.is_converged(fit):
        warn(
            f"The {type(fit.model).__name__} fit {label!r} did not converge, so its "
            "scores may be too high. Fit it with a larger maxiter, or another method."
        )
    return Member(label, design, given_as, foreign.nearest_family(fit), foreign=fit)


def _plain_member(fit: Model, label: str, namespace: Mapping[str, Any]) -> Member:
    design, given_as = design_of_fit(fit, namespace)
    family = family_of(fit.model)
    flaw = flaw_of(fit, make_model(design, family, None, given_as))
    estimates = None if flaw else compat.estimates(fit)
    options = compat.fit_options(fit)
    if family is None:
        return Member(label, design, given_as, LEAST_SQUARES, estimates, options)

    if flaw:
        warn(f"{flaw} So {label!r} is scored by a new, accurate fit.")
    if family.is_least_squares:
        # A normal GLM comes back as least squares, which has no scale option.
        estimates = None
        options.pop("scale", None)
    elif "scale" in options and not family.has_scale:
        family = replace(family, is_quasi=True)
    return Member(label, design, given_as, family, estimates, options)


def shared_family(members: Sequence[Member]) -> tuple[Family, str | None]:
    """Return a family that stands for all members, and a loss if not its deviance."""
    families = [member.family or LEAST_SQUARES for member in members]
    first = families[0]
    generalized = next((one for one in families if not one.is_least_squares), first)
    if LEAST_SQUARES in families:
        return generalized, "squared"
    # A link does not change the deviance of given means.
    if all(
        replace(family, link=first.link).judge == first.judge for family in families
    ):
        return generalized, None
    if any(family.has_scale for family in families):
        return generalized, "squared"
    name = "binomial" if all(family.is_binomial for family in families) else "poisson"
    return resolve_family(f"quasi{name}" if first.is_quasi else name), None
