"""The path of one statsmodels fit that is scored by its own likelihood."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from modelsel_sm.core.path import ROBUST_ADVICE, Noise, Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.foreign import formula_text
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.formulas.formula import term_label
from modelsel_sm.models import foreign
from modelsel_sm.paths.formula import FormulaPath
from modelsel_sm.support.arrays import FloatArray


class ForeignPath(Path):
    """A ``Logit``, a ``MixedLM`` and so on. One that is a GLM can be refitted so."""

    structure = "Formula"
    advice = ROBUST_ADVICE

    def __init__(self, sample: Sample, label: str, results: Any) -> None:
        self._results = results
        self._facts = foreign.facts_of(results, sample.design)
        self._equivalent = foreign.equivalent_family(results)
        coefficients = [self._facts.coefficients]
        super().__init__(
            sample, [label], coefficients, None if self._equivalent else [np.nan]
        )

    @cached_property
    def offers(self) -> frozenset[str]:
        # Its error is not that of least squares, whatever the loss.
        return super().offers - {"regression"}

    def own_offers(self) -> set[str]:
        offers = {"likelihood"}
        if self._facts.fitted is not None:
            offers.add("predict")
        if self._equivalent is not None:
            offers |= self._twin.own_offers()
        return offers

    @cached_property
    def _twin(self) -> FormulaPath:
        return self.on(self.sample)

    def on(self, sample: Sample) -> FormulaPath:
        return FormulaPath(
            make_fitter(replace(sample, family=self._equivalent)), self.labels[0]
        )

    def predict(self, rows: Rows) -> FloatArray:
        if self._facts.fitted is None:
            raise ValueError(
                f"This {self._facts.description} fit has no single mean to predict. "
                "Take the fit with sel.best() or sel.model(label), and use its own "
                "predict."
            )
        design = self.sample.design
        return foreign.predict_foreign(
            self._results, design.matrix(rows), design.offset(rows)
        )[:, None]

    def model(self, key: Hashable) -> Any:
        return self._results

    @cached_property
    def empirical_risk(self) -> FloatArray:
        if self._facts.fitted is None:
            return np.array([np.nan])
        return self.sample.losses(slice(None), self._facts.fitted[:, None]).mean(axis=0)

    @cached_property
    def noise(self) -> Noise | None:
        return None if self._equivalent is None else self._twin.noise

    @property
    def log_likelihood(self) -> FloatArray:
        return np.array([self._facts.log_likelihood])

    @property
    def log_evidence(self) -> FloatArray:
        if self._equivalent is None:
            raise ValueError(
                f"The evidence of this {self._facts.description} fit is not known. "
                "Use 'bic'."
            )
        return self._twin.log_evidence

    @property
    def excess_complexity(self) -> FloatArray:
        return self._twin.excess_complexity

    @property
    def overdispersion(self) -> float:
        return self._twin.overdispersion

    @property
    def extra_parameters(self) -> FloatArray:
        return np.array([self._facts.extra_parameters])

    @property
    def has_scale(self) -> bool:
        return self._facts.has_scale

    def families(self) -> list[str]:
        return [self._facts.description]

    def fit_columns(self) -> dict[str, Any]:
        names = list(map(str, self._results.model.exog_names or ()))
        if names[-1:] != ["alpha"] or not self._facts.extra_parameters:
            return {}
        return {"alpha": np.ravel(self._results.params)[-1:]}

    def columns(self) -> dict[str, Any]:
        return {"formula": [formula_text(self.sample.design.formula)]}

    def params(self) -> Iterator[tuple[int, Sequence[str], FloatArray]]:
        values = np.asarray(self._results.params, dtype=float)
        names = list(map(str, self._results.model.data.param_names or ()))
        if values.shape == (len(names),):
            yield 0, names, values

    def term_names(self) -> list[tuple[str, ...]]:
        return [tuple(map(term_label, self.sample.design.formula.terms))]
