"""The path of one formula. ``compare`` combines several of these."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from modelsel_sm import saving
from modelsel_sm.core.abilities import Saved, TermSets
from modelsel_sm.core.candidates import Model, Noise
from modelsel_sm.core.description import ROBUST_ADVICE, Advice, Columns
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.design.design import Design
from modelsel_sm.design.foreign import formula_text
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.fitting.diagnosis import candidate_excess
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.models.arguments import GivenAs
from modelsel_sm.paths.linear import LinearDescription, LinearPath
from modelsel_sm.support.arrays import FloatArray

FORMULA = "Formula"


@dataclass(frozen=True)
class AsWritten(Structure):
    """The structure whose one candidate is the formula itself.

    It lets :func:`assess` validate a model that was fixed in advance.

    Examples
    --------
    >>> study = ms.assess("mpg ~ weight + year", auto, ms.AsWritten())
    >>> study.table.candidate.unique().tolist()
    ['mpg ~ weight + year']
    """

    is_likelihood_based = True

    def fit(self, sample: Sample) -> Path:
        return FormulaPath(make_fitter(sample), sample.design.formula.text())


class UsersFit(NamedTuple):
    """What to keep of an OLS, WLS or GLM fit that the user made."""

    given_as: GivenAs = "formula"
    estimates: saving.State | None = None
    """Its own, if it is the fit that is scored. ``model`` then gives them back."""
    options: Mapping[str, object] = {}
    """Its kind of scale and covariance, in case it must be fitted again."""


class FormulaPath(LinearPath, TermSets, Saved):
    name = FORMULA

    def __init__(
        self, fitter: Fitter, label: str, given: UsersFit | None = None
    ) -> None:
        self.column_sets = [fitter.everything]
        super().__init__(fitter, [label], fitter.measure(self.column_sets))
        self._label = label
        self._given = given or UsersFit()

    @property
    def has_own_covariance(self) -> bool:
        """Whether the user's fit has a robust covariance, or another kind of scale."""
        options = self._given.options
        is_rescaled = "scale" in options and not self.fitter.family.is_quasi
        return is_rescaled or options.get("cov_type", "nonrobust") != "nonrobust"

    def on_fitter(self, fitter: Fitter) -> "FormulaPath":
        return FormulaPath(fitter, self._label, UsersFit(self._given.given_as))

    def state(self) -> saving.State:
        return {"fits": self.fitter.state(lambda: self.column_sets)}

    def design_of(self, place: int) -> Design:
        return self.fitter.design

    def model(self, key: Hashable) -> Model:
        fitter = self.fitter
        given_as, estimates, options = self._given
        unfitted = self.unfitted(fitter.design, given_as)
        if estimates is None or fitter.is_separated(fitter.everything):
            return fitter.fitted(unfitted, fitter.everything, **options)
        return unfitted.adopt(estimates)

    @cached_property
    def noise(self) -> Noise | None:
        return self.fitter.noise(self.fitter.everything, repr(self._label))

    @cached_property
    def excess_complexity(self) -> FloatArray:
        # A formula's own residuals shrink where it chases noise, so count it twice.
        spread = self.dispersion.spread
        return 2 * candidate_excess(self.fitter, self.column_sets, spread)

    def term_names(self) -> list[tuple[str, ...]]:
        return [tuple(self.all_terms())]

    def describe(self) -> "FormulaDescription":
        return FormulaDescription(self)


class FormulaDescription(LinearDescription[FormulaPath]):
    def advice(self) -> Advice:
        return ROBUST_ADVICE

    def columns(self) -> Columns:
        return {"formula": [formula_text(self.path.fitter.design.formula)]}
