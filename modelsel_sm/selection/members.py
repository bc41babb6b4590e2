"""The models given to ``compare``: what each is, and whether they can be compared."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelsel_sm import saving
from modelsel_sm.checks import listing, warn
from modelsel_sm.design.design import Design
from modelsel_sm.families import (
    LEAST_SQUARES,
    Family,
    Response,
    pack_family,
    resolve_family,
    unpack_family,
)
from modelsel_sm.fitting.foreign_path import ForeignPath
from modelsel_sm.fitting.formula_path import FormulaPath
from modelsel_sm.fitting.linear_path import make_fitter
from modelsel_sm.models import compat, foreign
from modelsel_sm.models.api import design_of_fit, family_of, flaw_of, is_plain, make_model
from modelsel_sm.path import Path
from modelsel_sm.sample import Sample


class Member(NamedTuple):
    """One of the models given to ``compare``."""

    label: str
    design: Design
    source: str = "formula"
    family: Family | None = None
    """None stands for the family of the whole comparison."""
    estimates: saving.State | None = None
    """Those of the user's own OLS, WLS or GLM fit, if it is the one that is scored."""
    options: Mapping[str, Any] = {}
    """The options of ``fit`` that it had, in case it must be fitted again."""
    foreign: Any = None
    """Or the fit itself, if it is of any other kind."""

    def path(self, sample: Sample) -> Path:
        response = sample.design
        design = replace(self.design, y=response.y, classes=response.classes)
        own = replace(sample, design=design, family=self.family or sample.family)
        if self.foreign is not None:
            return ForeignPath(own, self.label, self.foreign)
        return FormulaPath(make_fitter(own), self.label, self.source, self.estimates, self.options)

    def measure(self) -> str:
        if self.foreign is not None:
            return foreign.measure_of(self.foreign, self.design)
        design = self.design
        return (self.family or LEAST_SQUARES).measure(Response.of(design.y, design.weights, design.trials))

    def state(self) -> saving.State:
        return {
            **self._asdict(),
            "design": self.design.state(),
            "family": pack_family(self.family),
            "options": dict(self.options),
            "foreign": self.foreign and foreign.pack_foreign(self.foreign),
        }

    @classmethod
    def from_state(cls, state: saving.State) -> "Member":
        design = Design.from_state(state["design"])
        fit = state["foreign"] and foreign.unpack_foreign(state["foreign"], design, state["source"])
        family = unpack_family(state["family"])
        return cls(state["label"], design, state["source"], family, state["estimates"], state["options"], fit)


def member_of_fit(fit: Any, number: int, namespace: Mapping[str, Any]) -> Member:
    # A scale given as a number is part of the fit, and no family's likelihood has it.
    is_own_kind = is_plain(fit) and not isinstance(getattr(fit.model, "scaletype", None), float)
    if not is_own_kind:
        foreign.check_has_likelihood(fit)
    design, source = design_of_fit(fit, namespace)
    label = " ".join(str(getattr(fit.model, "formula", f"model {number}")).split())
    if not is_own_kind:
        return Member(label, design, source, foreign.nearest_family(fit), foreign=fit)

    family = family_of(fit.model)
    flaw = flaw_of(fit, make_model(design, family, None, source))
    if flaw and family is not None:
        warn(f"{flaw} So {label!r} is scored by a new, accurate fit.")
    is_gaussian_glm = family is not None and family.is_least_squares
    estimates = None if flaw or is_gaussian_glm else compat.estimates(fit)
    options = compat.fit_options(fit)
    if family is not None and "scale" in options and not family.has_scale:
        family = replace(family, is_quasi=True)
    if is_gaussian_glm:
        options.pop("scale", None)
    return Member(label, design, source, family or LEAST_SQUARES, estimates, options)


def shared_family(members: Sequence[Member]) -> tuple[Family, str | None]:
    """Return a family that stands for all the members, and a loss if not its deviance."""
    families = [member.family or LEAST_SQUARES for member in members]
    first = families[0]
    if all(replace(family, link=first.link).judge == first.judge for family in families):
        return next(
            (f for f in families if not f.is_least_squares), first
        ), "squared" if LEAST_SQUARES in families else None
    if not any(family.has_scale for family in families):
        is_binomial = all(family.is_binomial for family in families)
        return resolve_family("quasi" * first.is_quasi + ("binomial" if is_binomial else "poisson")), None
    return next(family for family in families if not family.is_least_squares), "squared"


def check_alike(first: Member, other: Member) -> None:
    """Refuse two members whose scores would not be on one scale."""
    pair = f"{first.label!r} and {other.label!r}"
    a, b = first.design, other.design
    if a.rows is not b.rows or a.formula.response != b.formula.response:
        _check_rows(pair, a, b, has_labels="arrays" not in (first.source, other.source))
        _check_response(pair, a, b)
    measures = first.measure(), other.measure()
    if foreign.REML in measures and (measures[0] != measures[1] or not _has_same_columns(a, b)):
        raise ValueError(
            f"{pair} cannot be compared, because a REML likelihood compares only with another "
            "that has the same fixed effects. Fit them with .fit(reml=False)."
        )
    if measures[0] != measures[1]:
        raise ValueError(
            f"{pair} cannot be compared: their families give {measures[0]} and {measures[1]}. "
            "Compare them by held-out error instead, one family at a time."
        )


def _has_same_columns(a: Design, b: Design) -> bool:
    ours, theirs = (matrix[:, np.lexsort(matrix)] for matrix in (a.matrix(), b.matrix()))
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-9, atol=0)


def _check_rows(pair: str, a: Design, b: Design, has_labels: bool) -> None:
    ours, theirs = pd.Index(a.rows.index), pd.Index(b.rows.index)
    if a.nobs != b.nobs or (has_labels and not ours.equals(theirs)):
        only = ours.symmetric_difference(theirs, sort=False)
        how = f"only one has {listing(only)}" if len(only) else "in another order or number"
        raise ValueError(
            f"{pair} were fitted to different rows ({a.nobs} and {b.nobs}; {how}). "
            "Pass formulas and data, so that all use the same rows."
        )


def _check_response(pair: str, a: Design, b: Design) -> None:
    if not np.allclose(a.y, b.y, rtol=1e-12, atol=0):
        one, other = a.formula.response.label, b.formula.response.label
        how = f"{one} and {other}" if one != other else f"{one} has other values, or other rows"
        raise ValueError(f"{pair} have different responses ({how}), so their scores do not compare.")
    for name in ("weights", "trials"):
        ours, theirs = [1.0 if (own := getattr(design, name)) is None else own for design in (a, b)]
        if not np.allclose(ours, theirs, rtol=1e-12, atol=0):
            raise ValueError(f"{pair} have different {name}, so their scores do not compare.")
