"""The path of one formula, which ``compare`` stacks."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

from modelsel_sm.core.path import ROBUST_ADVICE, Noise, Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.design.design import Design
from modelsel_sm.design.foreign import formula_text
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.fitting.diagnosis import candidate_excess
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.formulas.formula import term_label
from modelsel_sm.paths.linear import LinearPath
from modelsel_sm.support.arrays import FloatArray


class AsWritten:
    """The structure whose one candidate is the formula itself."""

    is_likelihood_based = True

    def fit(self, sample: Sample) -> Path:
        return FormulaPath(make_fitter(sample), sample.design.formula.text())


class FormulaPath(LinearPath):
    """``estimates`` are those of the user's own fit, which ``model`` then gives back.

    Where it must be fitted anew, ``options`` keep its kind of scale and covariance.
    """

    structure = "Formula"
    advice = ROBUST_ADVICE

    def __init__(
        self,
        fitter: Fitter,
        label: str,
        source: str = "formula",
        estimates: Any = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(fitter, [label], [fitter.everything])
        self._label, self._source, self._estimates = label, source, estimates
        self._options = options or {}

    def on_fitter(self, fitter: Fitter) -> LinearPath:
        return FormulaPath(fitter, self._label, self._source)

    def design_of(self, place: int) -> Design:
        return self.fitter.design

    def model(self, key: Hashable) -> Any:
        model = self.unfitted(self.fitter.design, self._source)
        if self._estimates is None or self.separation(0) is not None:
            return self.fitter.fitted(model, self.fitter.everything, **self._options)
        return model.adopt(self._estimates)

    def columns(self) -> dict[str, Any]:
        return {"formula": [formula_text(self.fitter.design.formula)]}

    @cached_property
    def excess_complexity(self) -> FloatArray:
        # One formula's own residuals are shrunk where it chases noise, so count it
        # twice.
        return 2 * candidate_excess(
            self.fitter, self.column_sets, self.dispersion.spread
        )

    def term_names(self) -> list[tuple[str, ...]]:
        return [tuple(map(term_label, self.fitter.design.formula.terms))]

    @cached_property
    def noise(self) -> Noise | None:
        return self.fitter.noise(self.fitter.everything, repr(self._label))
